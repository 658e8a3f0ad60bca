"""Which database to use: the user's own, or the full project's local Postgres in this folder."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

_SET_IT = "Set DATABASE_URL to the URL that your agent gives to `Ledger`."


class CannotRun(Exception):
    """Its message names the cause and the fix."""


def run(program: list[str]) -> int:
    """Run it on the local database, which is made if need be. Return its exit code."""
    program = program[1:] if program[:1] == ["--"] else program
    if not program:
        raise CannotRun("Name a program, as in `settlement-ledger local python first.py`.")
    with _local_url(create=True) as url:
        try:
            child = subprocess.Popen(program, env=os.environ | {"DATABASE_URL": url})
        except OSError as error:
            raise CannotRun(f"Can't run {program[0]}: {error.strerror}.") from None
        # The database must outlast the program, which gets the terminal's Ctrl-C itself.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        code = child.wait()
    return code if code >= 0 else 128 - code


@contextmanager
def database_url(given: str | None) -> Iterator[str]:
    if not given:
        with _local_url(create=False) as url:
            yield url
        return
    try:
        conninfo_to_dict(given)
    except psycopg.ProgrammingError:  # Its message would quote the password.
        raise CannotRun("DATABASE_URL is not like postgresql://USER@HOST/DATABASE.") from None
    yield given


@contextmanager
def _local_url(*, create: bool) -> Iterator[str]:
    if not find_spec("settlement.database"):
        lacking = "Only the full project, `settlement`, has a local database. "
        raise CannotRun(lacking + _SET_IT if create else _SET_IT)
    from settlement.database.local import has_database, local_postgres
    from settlement.errors import SettlementError

    try:
        if not (create or has_database(Path.cwd())):
            raise CannotRun(f"This folder has no local database. {_SET_IT}")
        with local_postgres(Path.cwd()) as server:
            yield server.url
    except SettlementError as error:
        raise CannotRun(str(error)) from None
