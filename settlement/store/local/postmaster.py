"""Create, start and stop Postgres itself.

Postgres is handed a lock that all of its processes inherit, so "is any of it alive?" is a question
for the kernel. A pid file cannot answer it: it outlives a kill, is copied with the workspace, and
may by now name another program.
"""

import os
import shutil
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from settlement.errors import SettlementError
from settlement.store.local.accounts import Account, is_root
from settlement.store.local.binaries import Binaries
from settlement.store.local.files import FileLock
from settlement.store.local.folder import Folder

ROLE = "settlement"
PORT = 5432  # Only a part of the socket's name: nothing listens on TCP.
POLL_SECONDS = 0.002
PATIENCE_SECONDS = 60  # Room for crash recovery, or a last checkpoint, on a slow disk.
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
        self._sockets = folder.socket_directory()
        self._socket = self._sockets / f".s.PGSQL.{PORT}"
        host = quote(str(self._sockets), safe="")
        self.url = f"postgresql://{ROLE}@/postgres?host={host}&port={PORT}"

    def initialise(self, data: Path, binaries: Binaries, account: Account) -> None:
        """Make an empty cluster, in place of whatever an interrupted attempt left there."""
        self.stop()
        if data.exists():
            shutil.rmtree(data)
        data.mkdir(mode=0o700)
        account.own(data)
        # The C locale sorts alike on every machine, so the indexes survive a move or an upgrade.
        options = [f"--username={ROLE}", "--encoding=UTF8", "--locale=C"]
        options += ["--auth-local=trust", "--auth-host=reject"]
        with self._handing_over(data) as (address, descriptors):
            command = [str(binaries.directory / "initdb"), "-D", address, *options]
            result = account.run(command, descriptors=descriptors)
        if result.returncode:
            raise SettlementError(
                f"Could not create the local database in {self._folder.path}:\n"
                f"{_last_lines(result.stdout)}\nPut that right, or set SETTLEMENT_DATABASE_URL."
            )

    def start(self, data: Path, binaries: Binaries, account: Account) -> None:
        """Start a server on data that none is running on, and wait until it answers."""
        account.own(data)
        self._prepare_socket_directory(account)
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = SETTINGS | {"unix_socket_directories": self._sockets}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with self._folder.log.open("ab") as log:
            if log.tell() > LOG_LIMIT_BYTES:
                log.truncate(0)
            log_start = log.seek(0, os.SEEK_END)
            with self._handing_over(data) as (address, descriptors):
                # The shell exits at once, so the server is not our child and can outlive us.
                detach = ["/bin/sh", "-c", '"$@" &', "sh"]
                command = [*detach, str(binaries.directory / "postgres"), "-D", address, *options]
                account.run(command, descriptors=descriptors, output=log)
        if not self.comes_up(data):
            said = self._folder.log.read_bytes()[log_start:].decode(errors="replace")
            raise SettlementError(
                f"The local database in {data} did not start:\n{_last_lines(said)}\n"
                f"Put that right, or restore a backup. The whole log is in {self._folder.log}."
            )

    def answers(self) -> bool:
        from psycopg import pq

        if not self._socket.exists() or self._server_lock.is_free():
            return False
        return pq.PGconn.ping(f"{self.url}&connect_timeout=2".encode()) == pq.Ping.OK

    def comes_up(self, data: Path) -> bool:
        """Wait until the server answers (True) or the last of its processes is gone (False)."""
        for _ in self._while_alive():
            if _announces_ready(data) and self.answers():
                return True
        return False

    def has_lost_its_socket(self) -> bool:
        return (
            not self._server_lock.is_free()
            and _announces_ready(self._folder.data)
            and not self._socket.exists()
        )

    def stop(self, *, immediate: bool = False) -> None:
        """Return once every process is gone. Those of a killed server leave by themselves."""
        signalled = False
        for _ in self._while_alive():
            if not signalled and (pid := self._proven_pid()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGQUIT if immediate else signal.SIGINT)
                signalled = True
        shutil.rmtree(self._sockets, ignore_errors=True)

    def _while_alive(self) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._server_lock.is_free():
            if time.monotonic() > deadline:
                raise SettlementError(
                    f"The local database in {self._folder.path} is running but has not responded "
                    f"for {PATIENCE_SECONDS} seconds. See {self._folder.log}, end the processes "
                    f"that have {self._folder.server_lock} open, and try again."
                )
            yield
            time.sleep(POLL_SECONDS)

    def _proven_pid(self) -> int | None:
        """The server's pid, only if it listens on our socket or works in our data directory."""
        with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(str(self._socket))
            return _pid_in(Path(f"{self._socket}.lock"))
        with suppress(OSError, ValueError):
            pid = _pid_in(self._folder.data / "postmaster.pid")
            if _announces_ready(self._folder.data) and self._is_postgres_on_our_data(pid):
                return pid
        return None

    def _is_postgres_on_our_data(self, pid: int) -> bool:
        process = Path("/proc", str(pid))
        named_postgres = (process / "comm").read_text() == "postgres\n"
        return named_postgres and self._folder.data.samefile(process / "cwd")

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


def _pid_in(lock_file: Path) -> int:
    return int(lock_file.read_bytes().partition(b"\n")[0])


def _last_lines(output: str) -> str:
    return "\n".join(f"  {line}" for line in output.strip().splitlines()[-5:] if line)
