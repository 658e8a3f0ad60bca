"""The account that Postgres runs as. It refuses to run as root."""

import grp
import os
import pwd
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_NOBODY = 65534
_PRIVATE_IDS = range(60706, 61184)  # No distribution hands these out, and a container has them.


def is_root() -> bool:
    return os.geteuid() == 0


def clean_environment() -> dict[str, str]:
    """Keep our secrets from Postgres's programs, and stray PG* variables from redirecting them."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return kept | {"LC_ALL": "C", "TZ": "UTC"}


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    def run(
        self,
        command: Sequence[str | Path],
        *,
        descriptors: Sequence[int] = (),
        output: int | IO[bytes] = subprocess.PIPE,
    ) -> subprocess.CompletedProcess[str]:
        """Run a program as this account, out of reach of the terminal's Ctrl-C."""
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd="/",
            env=clean_environment(),
            pass_fds=descriptors,
            start_new_session=True,
            user=self.uid if is_root() else None,
            group=self.gid if is_root() else None,
            extra_groups=[] if is_root() else None,
        )

    def own(self, directory: Path) -> None:
        """Make one of our directories this account's alone, as a copy may not have left it."""
        if is_root() and directory.stat().st_uid != self.uid:
            # The top goes last, so that an interrupted handover is done again.
            for path in [*directory.rglob("*"), directory]:
                os.chown(path, self.uid, self.gid, follow_symlinks=False)
        directory.chmod(0o700)

    def with_a_name(self) -> "Account":
        """For initdb, which insists on a named user. Keeping our group shuts out that user's other
        programs: the kernel lets a process look into another only if both ids match."""
        users = {user.pw_uid for user in pwd.getpwall()}
        if not is_root() or self.uid in users:
            return self
        return Account(_NOBODY if _NOBODY in users else max(users), self.gid)


def server_account(folder: Path) -> Account:
    """Ourselves. For root: the folder's owner, or else ids that no other program runs under."""
    if not is_root():
        return Account(os.geteuid(), os.getegid())
    if (status := folder.stat()).st_uid != 0:
        return Account(status.st_uid, status.st_gid)
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    private = next(number for number in _PRIVATE_IDS if number not in taken)
    return Account(private, private)
