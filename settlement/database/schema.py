"""Create and upgrade the schema, and stamp the region."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

import psycopg
from alembic import command
from alembic.config import Config
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.errors import DuplicateFunction, DuplicateObject, DuplicateTable
from psycopg.rows import dict_row
from sqlalchemy import Engine, MetaData, NullPool, create_engine, text
from sqlalchemy.exc import ProgrammingError

from settlement.config import Settings
from settlement.database import admission, old_copy
from settlement.errors import SettlementError
from settlement.ledger.sql import Database, Sql
from settlement.ledger.tables import metadata

_LOCK = 0x5E78


def migrations_directory() -> Path:
    """In the package when installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "migrations"
    return installed if installed.is_dir() else package.parent / "migrations"


def declared_tables() -> MetaData:
    """The schema as it is today: every folder's `tables.py`."""
    for path in Path(__file__).parents[1].glob("*/tables.py"):
        import_module(f"settlement.{path.parent.name}.tables")
    return metadata


def engine(url: str) -> Engine:
    return create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, prepare_threshold=None),
        poolclass=NullPool,
    )


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(migrations_directory()).replace("%", "%%"))
    return config


async def upgrade(
    url: str, region: str, *, moving_from: str | None = None, settings: Settings | None = None
) -> list[str]:
    """Return what the migrations have to tell. Safe to repeat, and to run twice at once."""
    sql = await Database(url).connect()
    async with sql.connection, _our_turn(sql):
        await asyncio.to_thread(_refuse_a_stranger, url, region, moving_from)
        try:
            return await asyncio.to_thread(_migrate, url, region, settings)
        except ProgrammingError as error:  # The migrations are one transaction, now undone.
            if isinstance(error.orig, DuplicateTable | DuplicateFunction | DuplicateObject):
                raise _clash(str(error.orig.diag.message_primary)) from None
            raise


@asynccontextmanager
async def _our_turn(sql: Sql) -> AsyncIterator[None]:
    """Each try is a transaction of its own: the checkpointer's CREATE INDEX CONCURRENTLY waits for
    any that it finds in a statement, so one that waited for the lock would deadlock with it."""
    while True:
        async with sql.connection.transaction():
            if (await sql.one(f"SELECT pg_try_advisory_xact_lock({_LOCK}) AS taken")).taken:
                yield
                return
        await asyncio.sleep(0.05)


def _refuse_a_stranger(url: str, region: str, moving_from: str | None) -> None:
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        try:
            stamp = connection.execute(admission.STAMP).fetchone()
        except psycopg.errors.UndefinedTable:
            stamp = None
        if not stamp and (taken := _names_taken(connection)):
            raise _clash(f"it already has {', '.join(taken)}")
    if stamp:
        admission.check_not_newer(stamp[1])
        admission.check_region(stamp[0], region if stamp[0] == region else moving_from or region)


def _names_taken(connection: psycopg.Connection) -> list[str]:
    """In a database that we have never set up. Empty checkpoint tables are a killed `init`'s."""
    rows = connection.execute(
        """SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
           WHERE nspname = current_schema() AND relname = ANY(%s) ORDER BY 1""",
        [[*declared_tables().tables, "checkpoints"]],
    )
    taken = [name for (name,) in rows]
    if (
        "checkpoints" in taken
        and not connection.execute("SELECT FROM checkpoints LIMIT 1").rowcount
    ):
        taken.remove("checkpoints")
    return taken


def _clash(what: str) -> SettlementError:
    return SettlementError(
        f"Another application in this database uses a name that Settlement needs: {what}. Nothing "
        "of it was changed. Give Settlement a database of its own, or create a schema and add "
        "options=-csearch_path%3DSCHEMA to SETTLEMENT_DATABASE_URL."
    )


def _migrate(url: str, region: str, settings: Settings | None) -> list[str]:
    # The checkpointer's tables come first, so that a stamped database is a complete one.
    with psycopg.connect(
        url, autocommit=True, prepare_threshold=None, row_factory=dict_row
    ) as connection:
        PostgresSaver(connection).setup()
    with engine(url).begin() as transaction:
        config = alembic_config()
        notices: list[str] = []
        config.attributes.update(connection=transaction, settings=settings, notices=notices)
        command.upgrade(config, "head")
        transaction.execute(
            text(f"""INSERT INTO installation AS i (region, workspace, identity)
                    VALUES (:region, left(md5(random()::text), 8), {old_copy.IDENTITY})
                    ON CONFLICT (only_row) DO UPDATE SET region = excluded.region,
                        identity = coalesce(i.identity, excluded.identity)"""),
            {"region": region},
        )
    return notices
