"""Temporal's development server on loopback, for a drill to use, restart and wipe."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from settlement.database.local.download import fetch
from settlement.errors import SettlementError

_START_SECONDS = 90
# The shell kills the server when its input closes, as it does however this process ends.
_UNTIL_DISMISSED = '"$@" & read _; kill -9 $!; wait'


class TemporalServer:
    def __init__(self, folder: Path, *namespaces: str) -> None:
        self._program = (
            fetch("temporalio-cli", 1, "Temporal", "or drill without --temporal") / "temporal"
        )
        self._folder = folder
        self._namespaces = namespaces
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def env(self, task_queue: str) -> dict[str, str]:
        return {
            "SETTLEMENT_TEMPORAL_ADDRESS": self.address,
            "SETTLEMENT_TEMPORAL_TASK_QUEUE": task_queue,
        }

    def start(self) -> None:
        self._folder.mkdir(exist_ok=True)
        command = [str(self._program), "server", "start-dev", "--headless", "--ip=127.0.0.1"]
        command += [f"--port={self.port}", f"--db-filename={self._folder / 'history.db'}"]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL"]
        command += [f"--namespace={name}" for name in self._namespaces]
        log = self._folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _UNTIL_DISMISSED, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={"HOME": str(self._folder)},
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while "Server:" not in (said := log.read_text("utf-8")):
            if time.monotonic() > deadline or "Error:" in said:
                self.kill()
                raise SettlementError(f"Temporal's server did not start. {said[-500:]}")
            time.sleep(0.05)

    def kill(self) -> None:
        if self.process.returncode is None:
            self.process.communicate()

    def restart(self, *, forgetting: bool = False) -> None:
        """With SIGKILL. If `forgetting`, it comes back with no workflows and no history."""
        self.kill()
        for file in self._folder.glob("history.db*") if forgetting else ():
            file.unlink()
        self.start()


@contextmanager
def temporal_server(folder: Path, *namespaces: str) -> Iterator[TemporalServer]:
    if not find_spec("temporalio"):
        raise SettlementError("Temporal's SDK is not installed. Run: uv sync --extra temporal")
    server = TemporalServer(folder, *namespaces)
    server.start()
    try:
        yield server
    finally:
        server.kill()
