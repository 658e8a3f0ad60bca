"""Whether the database is an old copy of itself, as after a restored backup.

`look` is the one check. It compares the database with the workspace's mark, and with its own
record of where it lives. What it finds goes in the `restores` table, where every machine sees it,
and stays open until a person has been through recovery.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import psycopg

from settlement.billing import numbering
from settlement.config import Settings, Workspace
from settlement.database import mark as marks
from settlement.database.mark import Mark
from settlement.errors import Cause, SettlementError
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Database, Row, Sql

IDENTITY = """concat_ws('/', (pg_control_system()).system_identifier,
    greatest((pg_control_checkpoint()).timeline_id,
             (pg_control_recovery()).min_recovery_end_timeline),
    'installation'::regclass::oid)"""
"""Changes with a new cluster, a new timeline or a table made afresh, and not with a restart."""

IS_OLD_COPY = "EXISTS (SELECT FROM restores WHERE closed_by IS NULL)"

# The last number of each series, lost ones included.
_NUMBERS = """(SELECT coalesce(jsonb_object_agg(name, last), '{}') FROM (
    SELECT name, max(last) AS last FROM (
        SELECT concat_ws(' ', kind, name, seller) AS name, last FROM series
        UNION ALL SELECT key, value::bigint FROM restores, jsonb_each_text(numbers)) known
    GROUP BY 1) highest)"""
# Whatever a command or a worker changes, it adds a row to one of these.
_HISTORY = ("thread_log", "effect_log", "journal", "imports", "restores")
_NEWEST = " UNION ALL ".join(
    f"(SELECT '{table}' AS name, id, at FROM {table} ORDER BY id DESC LIMIT 1)"
    for table in _HISTORY
)
_LACKS_A_MARKED_ROW = " OR ".join(
    f"""%({table})s::bigint IS NOT NULL AND NOT EXISTS (
        SELECT FROM {table} WHERE id = %({table})s AND at = %({table}_at)s)"""
    for table in _HISTORY
)
_EVIDENCE = f"""
    SELECT workspace AS id, {IS_OLD_COPY} AS is_old_copy,
        identity <> {IDENTITY} AS has_moved, {_LACKS_A_MARKED_ROW} AS is_behind,
        current_setting('transaction_read_only')::bool AS is_read_only,
        (SELECT coalesce(json_object_agg(name, json_build_array(id, at)), '{{}}')
         FROM ({_NEWEST}) newest) AS history,
        {_NUMBERS} AS numbers,
        ARRAY(SELECT period FROM months UNION SELECT period FROM bills WHERE length(period) = 10
              UNION SELECT period FROM restores WHERE period IS NOT NULL ORDER BY 1) AS months,
        r.at AS restored_at,
        CASE WHEN r.closed_by IS NOT NULL THEN r.numbers END AS numbers_at_recovery
    FROM installation LEFT JOIN (SELECT * FROM restores ORDER BY id DESC LIMIT 1) r ON true"""

_MOVED = (
    "It has been restored, moved, failed over or given a new major version of Postgres. Even if "
    "that lost nothing, only a person can say so, since another machine may have used it."
)
_NO_MARK = (
    "This machine has no mark of how far it had got, so look up the last invoice and credit note "
    "that customers were sent, and give each with --last-number."
)


class Verdict(NamedTuple):
    """Which database this is, and whether it has gone back in time."""

    database_id: str
    is_old_copy: bool
    restored_at: datetime | None


class OldCopy(Hold, SettlementError):
    """Holds a thread, and refuses a command."""

    def __init__(self) -> None:
        super().__init__(
            Cause.RESTORED,
            "The database is an old copy, so it charges, refunds, numbers and mails nothing. "
            "To see what it has lost, run: settlement check",
        )


async def is_old_copy(sql: Sql) -> bool:
    """Ask this before telling the outside world anything on the database's word."""
    return bool(await sql.run(f"SELECT WHERE {IS_OLD_COPY}"))


def refuse(sql: Sql) -> None:
    """Make this transaction fail with `OldCopy` if the database is one."""
    sql.queue(f"SELECT WHERE NOT {IS_OLD_COPY}", or_else=OldCopy())


@asynccontextmanager
async def watching(database: Database, workspace: Workspace) -> AsyncIterator[None]:
    """Look before some work, and again after it, so that the mark covers what it did."""
    before = await look(database, workspace)
    try:
        yield
    finally:
        with suppress(psycopg.Error, TimeoutError):  # The work's own ending matters more.
            await asyncio.wait_for(look(database, workspace, before.database_id), 5)


async def look(database: Database, workspace: Workspace, database_id: str = "") -> Verdict:
    """Record any sign that the database is an old copy, or else move the mark up to it.

    Giving the id that the last look returned saves a query.
    """
    mark = marks.read(workspace.folder, database_id)  # First, so that it can't be the newer.
    async with database.session() as sql:
        row = await _evidence(sql, mark)
    if row.id != database_id:
        return await look(database, workspace, row.id)
    if row.is_read_only:  # It can do no harm, and a replica is allowed to lag.
        return Verdict(row.id, row.is_old_copy, row.restored_at)

    now = Mark(history=row.history, numbers=row.numbers, months=row.months)
    if findings := _findings(workspace, mark, now, row):
        async with database.transaction() as sql:
            await declare(sql, findings, mark.numbers)
        with suppress(OSError):
            marks.restore_flag(workspace.folder).unlink()
    elif now != mark:
        marks.write(workspace.folder, row.id, now)
    return Verdict(row.id, row.is_old_copy or bool(findings), row.restored_at)


def _findings(workspace: Workspace, mark: Mark, now: Mark, row: Row) -> dict[str, str | None]:
    findings: dict[str, str | None] = {}
    if (was_restored := marks.restore_flag(workspace.folder).exists()) or row.has_moved:
        findings["It was restored from a backup." if was_restored else _MOVED] = None
        if not mark.at:
            findings[_NO_MARK] = None
    # A restore that another machine has noticed explains lost history, but not lost numbers.
    is_known = bool(row.restored_at and mark.at and row.restored_at > mark.at)
    if row.is_behind and not is_known:
        findings[f"Its history ends {_when(now.at)}, and should end {_when(mark.at)}."] = None
    for month in sorted({*mark.months} - {*now.months}):
        findings[f"It has forgotten that {month} was run."] = month
    had = now.numbers
    if is_known and row.numbers_at_recovery is not None:
        had = row.numbers_at_recovery
    for name, last in mark.numbers.items():
        if last >= (first := had.get(name, 0) + 1):
            findings[_lost_numbers(workspace.settings, name, first, last, now.numbers)] = None
    return findings


async def _evidence(sql: Sql, mark: Mark) -> Row:
    marked: dict[str, object] = {}
    for table in _HISTORY:
        marked[table], marked[f"{table}_at"] = mark.history.get(table, (None, None))
    return await sql.one(_EVIDENCE, **marked)


def _when(at: datetime | None) -> str:
    return f"at {at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if at else "before its first import"


def _lost_numbers(
    settings: Settings, name: str, first: int, last: int, now: Mapping[str, int]
) -> str:
    noun, pattern, seller = name.split(" ", 2)
    kind: numbering.Kind = "invoice" if noun == "invoice" else "credit_note"
    width = 1
    if details := settings.sellers.get(seller):
        width = numbering.series(details, kind, datetime.now(UTC).date()).width
    span = [pattern.replace("#", f"{number:0{width}}") for number in sorted({first, last})]
    again = " It has since given some of them out again." if now.get(name, 0) >= first else ""
    return f"It has lost the {kind.replace('_', ' ')} numbers {' to '.join(span)}.{again}"


async def declare(
    sql: Sql, findings: Mapping[str, str | None], numbers: Mapping[str, int] | None = None
) -> None:
    """Make the database an old copy.

    Each finding is a sentence, with the month that it lost if any. `numbers` are as in a mark.
    """
    await sql.run(f"UPDATE installation SET identity = {IDENTITY}")  # Also makes us take turns.
    if not await is_old_copy(sql):
        months = await sql.all(
            """SELECT DISTINCT period FROM bills WHERE state IN ('pending', 'awaiting_approval')
               ORDER BY 1"""
        )
        findings = {**findings, **{f"{month} was still under way.": month for (month,) in months}}
    for finding, period in findings.items():
        sql.queue(
            """INSERT INTO restores (finding, period, numbers)
               VALUES (%(finding)s, %(period)s, %(numbers)s) ON CONFLICT DO NOTHING""",
            numbers=json.dumps(numbers or {}),
            finding=finding,
            period=period,
        )


async def last_numbers(sql: Sql) -> dict[str, int]:
    return dict((await sql.one(f"SELECT {_NUMBERS} AS numbers")).numbers)


async def close(sql: Sql, by: str, why: str) -> bool:
    """Record a person's word that billing may go on. False if nothing was open."""
    return bool(
        await sql.run(
            f"""UPDATE restores SET closed_by = %(by)s, closed_why = %(why)s, numbers = {_NUMBERS}
                WHERE closed_by IS NULL""",
            by=by,
            why=why,
        )
    )


async def noticed_at(sql: Sql) -> datetime | None:
    """When the latest restore came to light. Whatever fell due before then may have been done."""
    at: datetime | None = (await sql.one("SELECT max(at) AS at FROM restores")).at
    return at


async def has_lost(sql: Sql, period: str) -> bool:
    """Whether a restore has lost any of this month's billing."""
    return bool(await sql.run("SELECT FROM restores WHERE period = %(p)s LIMIT 1", p=period))
