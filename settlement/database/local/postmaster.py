"""Create, start and stop Postgres itself.

Postgres is handed a lock that all of its processes inherit, so "is any of it alive?" is a question
for the kernel. A pid file cannot answer it: it outlives a kill, is copied with the workspace, and
may by now name another program.
"""

import errno
import os
import shutil
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from settlement.database.local.accounts import Account, is_root
from settlement.database.local.files import FileLock, flush_tree
from settlement.database.local.folder import Folder
from settlement.errors import SettlementError

ROLE = "settlement"
PORT = 5432  # Only a part of the socket's name: nothing listens on TCP.
POLL_SECONDS = 0.002
PATIENCE_SECONDS = 60  # Room for crash recovery, or a last checkpoint, on a slow disk.
START_ATTEMPTS = 3  # A server can be killed while it starts, too.
LOG_LIMIT_BYTES = 1_000_000
SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": 200,
    "jit": "off",
    "log_checkpoints": "off",
    # Statements and the details of their errors quote customers' data.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


class Postmaster:
    """Whoever calls a method that changes anything holds the control lock or is the only user."""

    def __init__(self, folder: Folder, server_lock: FileLock) -> None:
        self._folder = folder
        self._server_lock = server_lock
        self._sockets = folder.socket_directory(server_lock)
        self._socket = self._sockets / f".s.PGSQL.{PORT}"
        host = quote(str(self._sockets), safe="")
        self.url = f"postgresql://{ROLE}@/postgres?host={host}&port={PORT}"

    def initialise(self, data: Path, binaries: Path, account: Account) -> None:
        """Make an empty cluster, in place of whatever an interrupted attempt left there."""
        self.stop()
        if data.exists():
            shutil.rmtree(data)
        data.mkdir(mode=0o700)
        creator = account.with_a_name()
        creator.own(data)
        # The C locale sorts alike on every machine, so the indexes survive a move or an upgrade.
        options = [f"--username={ROLE}", "--encoding=UTF8", "--locale=C"]
        options += ["--auth-local=trust", "--auth-host=reject", "--no-sync"]
        with self._handing_over(data) as (address, descriptors):
            command = [str(binaries / "initdb"), "-D", address, *options]
            result = creator.run(command, descriptors=descriptors)
        if result.returncode:
            raise SettlementError(
                f"Could not create the local database in {self._folder.path}:\n"
                f"{_last_lines(result.stdout)}\nPut that right, or set SETTLEMENT_DATABASE_URL."
            )
        account.own(data)
        flush_tree(data)  # Quicker than initdb's own sync, which takes one file at a time.

    def start(self, data: Path, binaries: Path, account: Account) -> None:
        """Start a server on data that none is running on, and wait until it answers."""
        account.own(data)
        for _ in range(START_ATTEMPTS):
            log_start = self._launch(data, binaries, account)
            if self.comes_up(data):
                return
        said = self._folder.log.read_bytes()[log_start:].decode(errors="replace")
        raise SettlementError(
            f"The local database in {data} did not start:\n{_last_lines(said)}\n"
            f"Put that right and try again. The whole log is in {self._folder.log}."
        )

    def answers(self) -> bool:
        from psycopg import pq

        if not self._socket.exists() or not self._server_lock.is_taken():
            return False
        return pq.PGconn.ping(f"{self.url}&connect_timeout=2".encode()) == pq.Ping.OK

    def comes_up(self, data: Path) -> bool:
        """Wait until the server answers (True) or the last of its processes is gone (False)."""
        return any(_announces_ready(data) and self.answers() for _ in self._while_alive())

    def stop(self, *, immediate: bool = False) -> None:
        """Return once every process is gone."""
        signalled = False
        for _ in self._while_alive():
            if not signalled and self._is_listening():
                # It listens, so the pid that it wrote beside its socket is still its own.
                with suppress(FileNotFoundError, ProcessLookupError):
                    pid = int(Path(f"{self._socket}.lock").read_bytes().split()[0])
                    os.kill(pid, signal.SIGQUIT if immediate else signal.SIGINT)
                signalled = True
        shutil.rmtree(self._sockets, ignore_errors=True)

    def _launch(self, data: Path, binaries: Path, account: Account) -> int:
        """Return the offset in the log at which this server's lines begin."""
        self._prepare_socket_directory(account)
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = SETTINGS | {"unix_socket_directories": self._sockets}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with self._folder.log.open("ab") as log, self._handing_over(data) as (address, descriptors):
            if log.tell() > LOG_LIMIT_BYTES:
                log.truncate(0)
            log_start = log.seek(0, os.SEEK_END)
            # The shell exits at once, so the server is not our child and can outlive us.
            detach = ["/bin/sh", "-c", '"$@" &', "sh"]
            command = [*detach, str(binaries / "postgres"), "-D", address, *options]
            account.run(command, descriptors=descriptors, output=log)
        return log_start

    def _while_alive(self) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._server_lock.is_taken():
            if time.monotonic() > deadline:
                raise SettlementError(
                    f"The local database in {self._folder.path} is running but has not responded "
                    f"for {PATIENCE_SECONDS} seconds. See {self._folder.log}, end the processes "
                    f"that have {self._folder.server_lock} open, and try again."
                )
            if self._is_out_of_reach():
                _quit_postgres_processes_in(self._folder.data)
            yield
            time.sleep(POLL_SECONDS)

    def _is_out_of_reach(self) -> bool:
        """The server was killed and left a busy backend, or /tmp was cleaned under it."""
        return (
            self._server_lock.is_still_in_place()
            and _announces_ready(self._folder.data)
            and not self._is_listening()
        )

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(str(self._socket)) in (0, errno.EAGAIN)

    def _prepare_socket_directory(self, account: Account) -> None:
        # Made afresh, which fails if the name is someone else's and clears a killed server's files.
        shutil.rmtree(self._sockets, ignore_errors=True)
        self._sockets.mkdir(mode=0o700)
        account.own(self._sockets)

    @contextmanager
    def _handing_over(self, data: Path) -> Iterator[tuple[str, list[int]]]:
        """The data's address as Postgres must spell it, and the descriptors it is to inherit."""
        with FileLock(self._folder.server_lock) as lock:
            lock.take()
            if not is_root():
                yield str(data), [lock.descriptor]
                return
            # The server's account may have no way down to the data, as under /root. An open
            # descriptor gives it that one directory, and nobody's permissions have to change.
            directory = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
            try:
                yield f"/proc/self/fd/{directory}", [lock.descriptor, directory]
            finally:
                os.close(directory)


def _announces_ready(data: Path) -> bool:
    try:
        return (data / "postmaster.pid").read_bytes().split()[-1:] == [b"ready"]
    except FileNotFoundError:
        return False


def _quit_postgres_processes_in(data: Path) -> None:
    """Linux only. Elsewhere a killed server's backends leave when their statements end."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_bytes() == b"postgres\n" and data.samefile(process / "cwd"):
                os.kill(int(process.name), signal.SIGQUIT)


def _last_lines(output: str) -> str:
    return "\n".join(f"  {line}" for line in output.strip().splitlines()[-5:] if line)
