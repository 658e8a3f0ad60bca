"""Real processes to kill, forked from a warm one so that each skips seconds of imports.

The warm process is multiprocessing's fork server, so a child inherits no event loop, thread or
connection of ours.
"""

import asyncio
import inspect
import multiprocessing
import os
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any
from unittest.mock import patch

from settlement.errors import SettlementError

PATIENCE_SECONDS = 120

_OUTSIDE = ("STRIPE_", "SETTLEMENT_", "OPENAI_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "PG")

_running: set["Fork"] = set()


def warm_up() -> None:
    """Begin the imports in the background. The first fork waits for them."""
    forkserver.set_forkserver_preload(["settlement.extras.drill.warm"])
    # Its socket goes in the temporary folder, and a socket's whole path must fit in 104 bytes.
    folder = tempfile.gettempdir()
    with patch.object(tempfile, "tempdir", folder if len(os.fsencode(folder)) < 64 else "/tmp"):
        forkserver.ensure_running()


def forget_the_outside() -> dict[str, str]:
    """Take out, and return, the variables that could lead a library to a real service."""
    return {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if (name.upper().startswith(_OUTSIDE) or name.upper().endswith("_PROXY"))
        and name != "SETTLEMENT_POSTGRES_BIN"
    }


class Fork:
    """`function(*arguments)` in a new process. All must pickle; the function may be async.

    What it prints or logs is appended to `log`, or dropped.
    """

    def __init__(
        self, function: Callable[..., object], *arguments: object, log: Path | None = None
    ) -> None:
        warm_up()
        self._answers, sender = multiprocessing.Pipe(duplex=False)
        self._answer: object = None
        self.error: str | None = None
        """The traceback, if the function raised. Known once the process has been waited for."""
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_main, args=(function, arguments, sender, log), daemon=True
        )
        with sender:
            self._process.start()
        self.pid = self._process.pid or 0
        _running.add(self)

    @property
    def exit_code(self) -> int | None:
        """None while it runs, and minus the signal's number if one ended it."""
        return self._process.exitcode

    @property
    def running(self) -> bool:
        return self.exit_code is None

    def signal(self, number: int) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> int:
        self.signal(signal.SIGKILL)
        return self.wait()

    def wait(self, timeout_seconds: float | None = PATIENCE_SECONDS) -> int:
        """Return the exit code. A process that overstays is killed, and that is an error."""
        if not self._answers.closed:
            if not self._answers.poll(timeout_seconds):
                self.kill()
                raise SettlementError(
                    f"Process {self.pid} was still running after {timeout_seconds} seconds."
                )
            with self._answers, suppress(EOFError, OSError):
                self._answer, self.error = self._answers.recv()
        self._process.join()
        _running.discard(self)
        return self.exit_code or 0

    def result(self, timeout_seconds: float | None = PATIENCE_SECONDS) -> Any:
        """What the function returned."""
        if code := self.wait(timeout_seconds):
            cause = self.error.strip() if self.error else f"It ended with code {code}."
            raise SettlementError(f"Process {self.pid} failed. {cause}")
        return self._answer


def kill_all() -> None:
    for fork in list(_running):
        fork.kill()


def _main(
    function: Callable[..., object],
    arguments: tuple[object, ...],
    answers: Connection,
    log: Path | None,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command, which then ends us.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    forget_the_outside()
    output = os.open(log or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    try:
        answer = function(*arguments)
        answers.send((asyncio.run(answer) if inspect.iscoroutine(answer) else answer, None))
    except Exception:
        answers.send((None, traceback.format_exc()))
        raise


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os.kill(os.getpid(), signal.SIGKILL)
