"""Move a database's clock.

Billing takes the time from Postgres's `now()`. A rehearsal puts another `now()` before that one on
the database's search path. So no row is rewritten, and billing has no code for rehearsals. What
needs the real time asks for `pg_catalog.now()` or `clock_timestamp()`.
"""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from psycopg.sql import SQL, Identifier

from providers.addresses import is_loopback
from settlement.config import Workspace
from settlement.database import mark
from settlement.database.local.folder import MARK_FOLDER
from settlement.errors import SettlementError
from settlement.ledger.sql import Database, Sql

_SANDBOX_KEY = "sk_test_sandbox"
_LOCK = 0x5E7E


def what_is_real(workspace: Workspace) -> str | None:
    """Name any setting that could reach a real customer. It connects to nothing."""
    for seller in workspace.settings.sellers.values():
        if workspace.variable(seller.stripe_key_env) not in (None, _SANDBOX_KEY):
            return f"{seller.stripe_key_env} is a real key"
    for name in ("STRIPE_API_BASE", "SETTLEMENT_SMTP_URL"):
        try:
            host = urlsplit(workspace.variable(name) or "//localhost").hostname
        except ValueError:
            host = None
        if not is_loopback(host or ""):
            return f"{name} is not on this machine"
    # A seller with no cards has no key, and its relay may well be on this machine.
    if workspace.variable("SETTLEMENT_SMTP_URL") and not workspace.variable("STRIPE_API_BASE"):
        return "SETTLEMENT_SMTP_URL is set with no sandbox"
    return None


async def keep_in_rehearsal(workspace: Workspace, database: Database) -> None:
    """A database whose dates are in the future must never bill anybody real, or go back in time."""
    async with database.session() as sql:
        row = await sql.one(
            """SELECT to_regproc('rehearsal.now') IS NOT NULL AS is_rehearsed,
                      now() - pg_catalog.now() AS ahead, workspace AS id FROM installation"""
        )
    reached = _reached(workspace, row.id)
    if not (row.is_rehearsed or reached):
        return
    if real := what_is_real(workspace):
        raise SettlementError(
            f"This database's clock was moved for a rehearsal, and {real}. Use the sandbox's "
            "variables, or run `settlement init` in another folder for real billing."
        )
    if not row.ahead or row.ahead < reached:  # A backup has an older clock, and no search path.
        async with database.transaction() as sql:
            if row.is_rehearsed:
                saved = await sql.one("SELECT rehearsal.now() - pg_catalog.now() AS by")
                reached = max(reached, saved.by)
            await set_ahead(sql, reached)
        await database.pool.drain()


def _record(workspace: Workspace, database_id: str) -> Path:
    return workspace.folder / MARK_FOLDER / f"{database_id}.clock"


def _reached(workspace: Workspace, database_id: str) -> timedelta:
    try:
        return timedelta(seconds=int(_record(workspace, database_id).read_text()))
    except (OSError, ValueError):
        return timedelta()


def remember(workspace: Workspace, database_id: str, by: timedelta) -> None:
    """Outside the database, so that restoring a backup leaves the day as it is."""
    with suppress(OSError):
        mark.folder_in(workspace.folder)
        _record(workspace, database_id).write_text(f"{by.total_seconds():.0f}")


async def ahead(sql: Sql) -> timedelta:
    by: timedelta = (await sql.one("SELECT now() - pg_catalog.now() AS by")).by
    return by


async def set_ahead(sql: Sql, by: timedelta) -> None:
    """Call it in a transaction."""
    await sql.run(f"SELECT pg_advisory_xact_lock({_LOCK})")
    was_ahead = await ahead(sql)
    await sql.run(
        f"""CREATE SCHEMA IF NOT EXISTS rehearsal;
            CREATE OR REPLACE FUNCTION rehearsal.now() RETURNS timestamptz LANGUAGE sql STABLE
            RETURN pg_catalog.now() + interval '{by.total_seconds():.0f} seconds'"""
    )
    if not was_ahead:
        await _put_on_search_path(sql)
        await _rebind_defaults(sql)
        # A session reads its search path as it connects. Ours all reconnect by themselves.
        await sql.run(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND usename = session_user
                 AND pid <> pg_backend_pid() AND application_name ~ 'settlement lease='"""
        )


async def _put_on_search_path(sql: Sql) -> None:
    row = await sql.one(
        """SELECT current_database() AS name, current_schema() AS schema, source
           FROM pg_settings WHERE name = 'search_path'"""
    )
    if row.source not in ("default", "configuration file", "database"):
        raise SettlementError(
            "The clock can't be moved while SETTLEMENT_DATABASE_URL or its user sets a "
            "search_path. Unset that variable, and rehearse on the workspace's own database."
        )
    statement = SQL("ALTER DATABASE {} SET search_path = {}, rehearsal, pg_catalog")
    await sql.run(statement.format(Identifier(row.name), Identifier(row.schema)).as_string())


async def _rebind_defaults(sql: Sql) -> None:
    """A column's default keeps the `now()` that it was declared with."""
    columns = await sql.all(
        """SELECT table_name, column_name FROM information_schema.columns
           WHERE table_schema = current_schema() AND column_default IN ('now()', 'CURRENT_DATE')"""
    )
    statement = SQL("ALTER TABLE {} ALTER {} SET DEFAULT rehearsal.now()")
    for table, column in columns:
        await sql.run(statement.format(Identifier(table), Identifier(column)).as_string())
