"""The command line, typed line by line into one process, which is quicker than one for each."""

import gc
import io
import json
import multiprocessing
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from typing import Any
from unittest.mock import patch

import typer.main

from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.drill.forks import PATIENCE_SECONDS, Fork

Main = Callable[[], None]
"""The command line's entry point."""


@dataclass(frozen=True)
class Reply:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)


class Terminal:
    def __init__(self, main: Main, workspace: Workspace) -> None:
        self._main = main
        self._workspace = workspace
        self._open()

    def type(self, line: str) -> Reply:
        self._pipe.send(line)
        if not self._pipe.poll(PATIENCE_SECONDS):
            raise SettlementError(f"`{line}` was still running after {PATIENCE_SECONDS} seconds.")
        reply: Reply = self._pipe.recv()
        return reply

    def type_and_kill(self, line: str, after_seconds: float) -> Reply | None:
        """None if it was killed, and its reply if it ended first."""
        self._pipe.send(line)
        if self._pipe.poll(after_seconds):
            reply: Reply = self._pipe.recv()
            return reply
        self.close()
        self._open()
        return None

    def close(self) -> None:
        self._process.kill()
        self._pipe.close()

    def _open(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = Fork(_serve, self._main, self._workspace, theirs)


def _serve(main: Main, workspace: Workspace, pipe: Connection) -> None:
    os.chdir(workspace.folder)
    os.environ.update(workspace.environment)
    # Building the parser takes longer than most commands do.
    with patch.object(typer.main, "get_command", cache(typer.main.get_command)):
        while True:
            sys.argv = ["settlement", *shlex.split(pipe.recv())]
            code = 0
            with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
                try:
                    main()
                except SystemExit as ending:
                    code = int(ending.code or 0)
            pipe.send(Reply(code, out.getvalue(), err.getvalue()))
            gc.collect(1)  # Or the next command would freeze this one's garbage for good.
