"""Put a worker together, and have it bill a month."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from logging import getLogger
from typing import TypeVar

import uvloop

from settlement import telemetry, wiring
from settlement.agent import added_steps
from settlement.agent.flow import Flow
from settlement.agent.worker import FLOWS, Worker
from settlement.config import Settings, Workspace
from settlement.config.workspace import read_settings
from settlement.database import admission, pins
from settlement.database.connect import Server, find_server, pool_for
from settlement.errors import SettlementError
from settlement.ledger.sql import Database

log = getLogger(__name__)
Result = TypeVar("Result")

_CHECK_EVERY_SECONDS = 5


@asynccontextmanager
async def start_worker(
    workspace: Workspace, flows: Mapping[str, Flow] = FLOWS
) -> AsyncIterator[Worker]:
    added_steps.declared_by(workspace.plugins, workspace)  # A bad one stops us before any bill.
    engine = workspace.plugins.hook.engine(workspace=workspace) or Worker
    with telemetry.exporting(workspace), find_server(workspace) as server:
        async with (
            pool_for(workspace, server) as database,
            wiring.connect(workspace, database) as services,
            AsyncExitStack() as companions,
        ):
            async with database.session() as sql:
                await pins.check_sellers(sql, workspace.settings)
                await pins.pin_mode(sql, services.payments)
            worker = engine(database, services, _Keeper(workspace, server, database).refresh, flows)
            for companion in workspace.plugins.hook.beside_worker(worker=worker):
                await companions.enter_async_context(companion)
            yield worker


def run(work: Coroutine[None, None, Result]) -> Result:
    """`asyncio.run`, tuned for a process that is a worker."""
    gc.freeze()  # The imports are here to stay, so the collector needn't walk them again.
    gc.set_threshold(20_000)
    return uvloop.run(work)


class _Keeper:
    """Keeps a worker up to date with the config, the schema and the server, over months."""

    def __init__(self, workspace: Workspace, server: Server, database: Database) -> None:
        self._workspace = workspace
        self._server = server
        self._database = database
        self._settings = workspace.settings
        self._edited_at = self._config_edited_at()
        self._checked_at = time.monotonic()

    async def refresh(self) -> Settings:
        if (edited_at := self._config_edited_at()) != self._edited_at:
            self._edited_at = edited_at
            try:
                self._settings = read_settings(self._workspace.config_path)
                self._checked_at = 0
            except SettlementError as error:
                log.error("Keeping the last good config. %s", error)
        if time.monotonic() - self._checked_at > _CHECK_EVERY_SECONDS:
            self._checked_at = time.monotonic()
            await asyncio.to_thread(self._server.revive)
            async with self._database.session() as sql:
                await admission.admit(sql, self._settings.region)
                await pins.check_sellers(sql, self._settings)
        return self._settings

    def _config_edited_at(self) -> int:
        try:
            return self._workspace.config_path.stat().st_mtime_ns
        except OSError:
            return 0
