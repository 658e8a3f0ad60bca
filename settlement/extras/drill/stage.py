"""A throwaway folder with its own Postgres and sandbox. Nothing of the user's is read or used."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from providers.sandbox import Sandbox
from settlement.config import Workspace
from settlement.config.parsing import parse_settings
from settlement.database import schema
from settlement.database.local import LocalServer, local_postgres
from settlement.extras.drill import DRILLED_PLUGINS, forks
from settlement.extras.drill.temporal_server import TemporalServer, temporal_server

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STAND_IN = "SETTLEMENT_DRILL_"
"""A variable with this prefix reaches the workspaces without it, for a plug-in's own service."""


class Stage:
    def __init__(
        self,
        folder: Path,
        postgres: LocalServer,
        sandbox: Sandbox,
        stand_ins: dict[str, str],
        temporal: TemporalServer | None = None,
    ) -> None:
        self.folder = folder
        self.postgres = postgres
        self.sandbox = sandbox
        self.temporal = temporal
        self._stand_ins = stand_ins
        self._numbers = itertools.count(1)
        self._templates: dict[str, str] = {}

    def workspace(self, config_text: str) -> Workspace:
        """One with an empty, migrated database. The sandbox keeps its records until `reset()`."""
        region = parse_settings(config_text, "settlement.toml").region
        if region not in self._templates:
            template = self._create_database("template0")
            asyncio.run(schema.upgrade(self._url(template), region))
            self._templates[region] = template
        name = self._create_database(self._templates[region])
        folder = self.folder / name
        folder.mkdir()
        (folder / "settlement.toml").write_text(config_text, encoding="utf-8")
        environment = self.sandbox.env | {"SETTLEMENT_DATABASE_URL": self._url(name)}
        if self.temporal:
            environment |= self.temporal.env(task_queue=name)
        return Workspace.load(folder, self._stand_ins | environment)

    def discard(self, workspace: Workspace) -> None:
        """Free its disk space before the stage ends."""
        self._administer(f"DROP DATABASE {workspace.folder.name} WITH (FORCE)")
        shutil.rmtree(workspace.folder)

    def _create_database(self, template: str) -> str:
        name = f"workspace_{next(self._numbers)}"
        self._administer(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def _administer(self, statement: str) -> None:
        with psycopg.connect(self.postgres.url, autocommit=True) as admin:
            admin.execute(statement)

    def _url(self, database: str) -> str:
        server = urlsplit(self.postgres.url)
        return f"postgresql://{server.netloc}/{database}?{server.query}"


@contextmanager
def stage(*, on_temporal: bool = False, steps_of: Workspace | None = None) -> Iterator[Stage]:
    """Enter from the main thread, outside any event loop. Leaving also kills every fork."""
    with ExitStack() as stack:
        for number in _ENDINGS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        _on_ending(lambda number, _: sys.exit(128 + number))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="settlement-stage-")))
        forks.warm_up()
        # Before the proxy is forgotten, since a first run may have to fetch Postgres.
        postgres = stack.enter_context(local_postgres(folder))
        temporal = (
            stack.enter_context(temporal_server(folder / "temporal")) if on_temporal else None
        )
        stand_ins = {
            name.removeprefix(_STAND_IN): value
            for name, value in os.environ.items()
            if name.startswith(_STAND_IN)
        }
        if steps_of and steps_of.settings.plugins:
            stand_ins[DRILLED_PLUGINS] = json.dumps(
                [steps_of.settings.plugins, str(steps_of.folder)]
            )
        stack.callback(os.environ.update, forks.forget_the_outside())
        sandbox = stack.enter_context(Sandbox.start(folder / "sandbox"))
        stack.callback(forks.kill_all)
        stack.callback(_on_ending, lambda *_: None)  # A second Ctrl-C must not leave a mess.
        yield Stage(folder, postgres, sandbox, stand_ins, temporal)


def _on_ending(handler: Callable[[int, object], None]) -> None:
    for number in _ENDINGS:
        signal.signal(number, handler)
