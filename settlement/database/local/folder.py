"""What is kept in a workspace's `.settlement` folder.

The data never lives anywhere else, so it is moved, copied and deleted with the workspace.
"""

import hashlib
import os
import secrets
import shutil
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from logging import getLogger
from pathlib import Path

from settlement.database.local.accounts import is_root
from settlement.database.local.files import FileLock, explaining_disk_errors, flush, rename_durably
from settlement.errors import SettlementError

log = getLogger(__name__)

MARK_FOLDER = ".settlement-mark"


class Folder:
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace.resolve()
        self.path = self.workspace / ".settlement"
        self.data = self.path / "postgres"
        self.unfinished_data = self.path / "postgres.unfinished"
        self.finished_data = self.path / "postgres.finished"
        self.log = self.path / "postgres.log"
        self.last_seen_at = self.path / "last-seen-at"
        # Shared by every process that uses the server.
        self.users_lock = self.path / "users.lock"
        # Held by the one process that is starting or restarting it.
        self.control_lock = self.path / "control.lock"
        # Held by Postgres's own processes.
        self.server_lock = self.path / "server.lock"

    def explaining_errors(self) -> AbstractContextManager[None]:
        return explaining_disk_errors(
            f"Cannot use the local database in {self.path}",
            "It needs a writable disk with free space, and the user who created it. "
            "Put that right, or set SETTLEMENT_DATABASE_URL.",
        )

    def create(self) -> None:
        if is_root() and not Path("/proc/self/fd").is_dir():
            raise SettlementError(
                "Root can run the local database only on Linux, with /proc mounted. "
                "Run as an ordinary user, or set SETTLEMENT_DATABASE_URL."
            )
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        keep_from_git(self.path)

    def has_had_data(self) -> bool:
        signs = {self.data, self.finished_data, self.last_seen_at}
        return self.path.exists() and not signs.isdisjoint(self.path.iterdir())

    def is_settled(self) -> bool:
        """Whether it was last used right here, and no change of data was left half done."""
        half_done = self.unfinished_data.exists() or self.finished_data.exists()
        return not half_done and self._last_workspace() == self.workspace

    def data_major(self) -> int:
        try:
            return int((self.data / "PG_VERSION").read_text())
        except (FileNotFoundError, ValueError):
            raise SettlementError(
                f"The billing ledger in {self.data} is missing or damaged, and an empty one could "
                "charge customers again. Put the folder back or restore a backup. If nothing real "
                f"was ever billed here, delete {self.path} to begin again."
            ) from None

    def socket_directory(self, server_lock: FileLock) -> Path:
        """A short path, the same for every user of this folder and different for any other.

        The lock's inode tells a copy from its original and survives a move. The server and its
        users keep that file open, so even once it is deleted no other can be given its inode.
        The random token keeps the machine's other users from guessing the name and taking it.
        """
        status = os.fstat(server_lock.descriptor)
        with FileLock(self.path / "socket-token") as token:
            if not token.path.read_text():
                token.take()
                if not token.path.read_text():
                    token.path.write_text(secrets.token_hex(16))
            identity = f"{token.path.read_text()} {status.st_dev} {status.st_ino}"
        # Not TMPDIR, which differs between a shell and cron and may be too long for a socket.
        return Path("/tmp", f"settlement-{hashlib.sha256(identity.encode()).hexdigest()[:20]}")

    def put_finished_data_in_place(self) -> Path | None:
        """Swap in new data, and return where the old went. After a kill, the next start does it."""
        if not self.finished_data.exists():
            return None
        replaced = None
        if self.data.exists():
            replaced = self.path / f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
            rename_durably(self.data, replaced)
        rename_durably(self.finished_data, self.data)
        flush(self.workspace)
        return replaced

    def note_whereabouts(self) -> None:
        """Remember where the workspace is, and speak up once if it was last used elsewhere."""
        before = self._last_workspace()
        if before and before != self.workspace:
            log.warning(
                "This workspace and its ledger were moved or copied from %s. "
                "If it is a copy, bill from only one of the two: neither sees the other's charges.",
                before,
            )
            # If the original has gone on since, its mark shows this to be an old copy.
            with suppress(OSError):
                for mark in (before / MARK_FOLDER).glob("*.json"):
                    (self.workspace / MARK_FOLDER).mkdir(exist_ok=True)
                    keep_from_git(self.workspace / MARK_FOLDER)
                    shutil.copy(mark, self.workspace / MARK_FOLDER)
        self.last_seen_at.write_bytes(os.fsencode(self.workspace))

    def _last_workspace(self) -> Path | None:
        written = self.last_seen_at.read_bytes() if self.last_seen_at.exists() else b""
        return Path(os.fsdecode(written)) if written else None


def keep_from_git(folder: Path) -> None:
    """Have git neither commit a folder nor delete it.

    `git clean -xfd` deletes whatever is ignored, unless it is a repository. So the folder becomes
    an empty one, which only the `.gitignore` above it can then hide.
    """
    if not (head := folder / ".git/HEAD").exists():
        for name in ("objects", "refs"):
            (head.parent / name).mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        head.write_text("ref: refs/heads/main\n")
    ignore, line = folder.with_name(".gitignore"), os.fsencode(f"{folder.name}/")
    with suppress(OSError):  # A service may be let write to nothing but the folder.
        rules = ignore.read_bytes() if ignore.exists() else b""
        if line not in rules.splitlines():
            with ignore.open("ab") as file:
                file.write(b"\n" * (rules[-1:] not in b"\n") + line + b"\n")
