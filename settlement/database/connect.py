"""Reach a workspace's database: the one its URL names, or else its own local server."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from logging import getLogger

import psycopg

from settlement.config import Workspace
from settlement.database import admission, faults, old_copy, pins
from settlement.database.local import has_database, local_postgres
from settlement.errors import SettlementError
from settlement.ledger.sql import Database

log = getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Server:
    url: str
    revive: Callable[[], None] = lambda: None
    """Starts the local server again if it has died."""


@contextmanager
def find_server(workspace: Workspace, *, create: bool = False) -> Iterator[Server]:
    settings = workspace.settings
    url = workspace.variable("SETTLEMENT_DATABASE_URL")
    try:
        if url:
            plaintext = settings.database.allow_plaintext
            yield Server(admission.vetted(url, settings.region, allow_plaintext=plaintext))
        elif create or has_database(workspace.folder):
            with local_postgres(workspace.folder) as server:
                yield Server(server.url, server.ensure_running)
        else:
            raise SettlementError(
                "This workspace has no database yet. Run `settlement init`, or set "
                "SETTLEMENT_DATABASE_URL."
            )
    except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction) as error:
        if fault := faults.named(error):
            raise SettlementError(f"{fault} Nothing is lost: run the command again.") from None
        fix = "Check SETTLEMENT_DATABASE_URL and the server, then run" if url else "Run"
        cause = str(error).partition("\n")[0].rstrip(".")
        raise SettlementError(
            f"Can't reach the database: {cause}. Nothing is lost. {fix} the command again."
        ) from None
    except psycopg.errors.InsufficientPrivilege as error:
        raise SettlementError(
            f"The database refused: {error.diag.message_primary}. Let the user in "
            "SETTLEMENT_DATABASE_URL own the database."
        ) from None


@asynccontextmanager
async def pool_for(workspace: Workspace, server: Server) -> AsyncIterator[Database]:
    settings = workspace.settings
    database = Database(
        server.url,
        connections=settings.worker.connections,
        lease_seconds=settings.worker.lease_seconds,
        admit=partial(admission.admit, region=settings.region),
    )
    async with database:
        for prepared in workspace.plugins.hook.database_opened(
            workspace=workspace, database=database
        ):
            await prepared
        async with old_copy.watching(database, workspace):
            yield database


@asynccontextmanager
async def open_database(workspace: Workspace) -> AsyncIterator[Database]:
    with find_server(workspace) as server:
        async with pool_for(workspace, server) as database:
            async with database.session() as sql:
                await pins.check_sellers(sql, workspace.settings)
            yield database
