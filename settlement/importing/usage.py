"""Store usage. Rows stream into Postgres, and everything that compares rows happens there.

Temporary tables, in the order in which they are filled:

    staged     every valid row of the file
    zones      the time zone of each account in it
    incoming   the same rows, with each id once
    removed    with --replace, the stored rows that give way
    fresh      the incoming rows that are not stored yet
"""

from datetime import UTC

from settlement.errors import SettlementError
from settlement.importing.batch import Batch, Directory
from settlement.importing.events import Events
from settlement.importing.report import MOST_LISTED, Problem, counted, listed, quoted
from settlement.ledger.sql import Sql

_EVENT = "account, meter, quantity, at, event_id"


async def store(batch: Batch) -> None:
    sql, report = batch.sql, batch.report
    await sql.run("SET LOCAL work_mem = '64MB'")
    rows = await _stage(batch)
    await _choose_among_repeats(sql)
    earlier = await _earlier_imports(batch)
    await _scratch(sql, "removed", f"SELECT {_EVENT} FROM usage LIMIT 0")
    replacing = batch.options.overlap == "replace"
    if replacing:
        await _remove_replaced(batch, earlier)
    await _find_fresh(sql, match_without_ids=replacing or bool(earlier))
    if batch.options.overlap == "refuse":
        await _refuse_overlap(batch, earlier)
    added = await sql.run(
        f"""INSERT INTO usage ({_EVENT}, import_id)
            SELECT {_EVENT}, %(id)s FROM fresh ORDER BY account COLLATE "C", at""",
        id=batch.id,
    )
    report.new = added - report.updated
    report.duplicate = rows - added
    await _record_changes(batch)
    await batch.refresh_statistics("usage")
    if report.duplicate:
        await _tell_of_conflicts(batch)
    await _tell_of_late_usage(batch)


async def _scratch(sql: Sql, name: str, query: str, **params: object) -> None:
    await sql.run(f"CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS {query}", **params)
    await sql.run(f"ANALYZE {name}")


async def _stage(batch: Batch) -> int:
    sql = batch.sql
    directory = await Directory.load(batch)
    events = Events(batch.settings, directory)
    await _scratch(sql, "staged", f"SELECT 0 AS line, {_EVENT} FROM usage LIMIT 0")
    rows, accounts = 0, set()
    async with sql.connection.cursor() as cursor, cursor.copy("COPY staged FROM STDIN") as copy:
        for record, event in batch.rows.read(events.read):
            await copy.write_row((record.line, *event))
            accounts.add(event.account)
            rows += 1
    await sql.run("ANALYZE staged")
    await _scratch(
        sql,
        "zones",
        "SELECT * FROM unnest(%(accounts)s::text[], %(zones)s::text[]) AS z (account, zone)",
        accounts=list(accounts),
        zones=[directory.zones[account].key for account in accounts],
    )
    batch.report.notices += events.notices()
    return rows


async def _choose_among_repeats(sql: Sql) -> None:
    """The earliest counts, and then the smallest, so that the order of rows decides nothing."""
    await _scratch(
        sql,
        "incoming",
        f"""(SELECT DISTINCT ON (account COLLATE "C", event_id COLLATE "C") {_EVENT}
             FROM staged WHERE event_id IS NOT NULL
             ORDER BY account COLLATE "C", event_id COLLATE "C", at, quantity, meter COLLATE "C")
            UNION ALL SELECT {_EVENT} FROM staged WHERE event_id IS NULL""",
    )


async def _earlier_imports(batch: Batch) -> list[int]:
    """Imports of this same file, even if it has been sorted or saved another way since."""
    mine = await batch.sql.one(
        """UPDATE imports SET fingerprint = (
               SELECT count(*) || ':' || sum(hashtextextended(concat_ws(E'\\n', account, meter,
                          trim_scale(quantity), extract(epoch FROM at)), 0))
               FROM incoming WHERE event_id IS NULL)
           WHERE id = %(id)s RETURNING digest, fingerprint""",
        id=batch.id,
    )
    if mine.fingerprint is None:
        return []
    found = await batch.sql.all(
        """SELECT id FROM imports WHERE kind = 'usage' AND id <> %(id)s
               AND (digest = %(digest)s OR fingerprint = %(fingerprint)s)""",
        id=batch.id,
        digest=mine.digest,
        fingerprint=mine.fingerprint,
    )
    return [row.id for row in found]


async def _find_covered(sql: Sql, rows: str, earlier: list[int]) -> None:
    """Fill `covered` with the stored rows that share an account, a meter and a day with `rows`.

    What this same file stored counts too: it may have been read with another --date-order.
    """
    await _scratch(
        sql,
        "spans",
        f"""SELECT account, meter, zone, min(at) AS first_at, max(at) AS last_at,
                   array_agg(DISTINCT (at AT TIME ZONE zone)::date) AS days,
                   array_agg(DISTINCT (at AT TIME ZONE zone)::date)
                       FILTER (WHERE event_id IS NULL) AS days_without_ids
            FROM {rows} JOIN zones USING (account) GROUP BY account, meter, zone""",
    )
    stored = f"""SELECT u.ctid AS place, {_EVENT}, (at AT TIME ZONE zone)::date AS day
                 FROM usage u JOIN spans USING (account, meter)"""
    query = f"""{stored}
                WHERE at BETWEEN first_at - interval '2 days' AND last_at + interval '2 days'
                AND (at AT TIME ZONE zone)::date = ANY(days)"""
    if earlier:
        query += f" UNION {stored} WHERE import_id = ANY(%(earlier)s) AND event_id IS NULL"
    await _scratch(sql, "covered", query, earlier=earlier)


async def _remove_replaced(batch: Batch, earlier: list[int]) -> None:
    """Rows that the file repeats exactly stay, so replacing twice changes nothing."""
    sql = batch.sql
    await _find_covered(sql, "incoming", earlier)
    nth = "row_number() OVER (PARTITION BY account, meter, quantity, at, event_id) AS nth"
    removed = await sql.run(
        f"""WITH candidates AS (
                SELECT place, {_EVENT} FROM covered
                UNION SELECT ctid, {_EVENT} FROM usage
                      WHERE (account, event_id) IN (SELECT account, event_id FROM incoming)
                            AND event_id IS NOT NULL
            ), stale AS (
                SELECT place FROM (SELECT *, {nth} FROM candidates) c
                WHERE NOT EXISTS (
                    SELECT FROM (SELECT *, {nth} FROM incoming) i
                    WHERE (i.account, i.meter, i.quantity, i.at, coalesce(i.event_id, ''), i.nth)
                        = (c.account, c.meter, c.quantity, c.at, coalesce(c.event_id, ''), c.nth))
            ), gone AS (
                DELETE FROM usage WHERE ctid = ANY(ARRAY(SELECT place FROM stale))
                RETURNING {_EVENT}
            ) INSERT INTO removed SELECT * FROM gone"""
    )
    await sql.run("ANALYZE removed")
    again = await sql.one(
        "SELECT count(*) AS n FROM removed JOIN incoming USING (account, event_id)"
    )
    batch.report.updated = again.n
    batch.report.removed = removed - again.n
    between = await sql.one(
        """SELECT count(*) AS n FROM usage JOIN spans USING (account, meter)
           WHERE at BETWEEN first_at AND last_at AND (at AT TIME ZONE zone)::date <> ALL(days)"""
    )
    if between.n:
        batch.report.notices.append(
            f"Kept {counted(between.n, 'stored row')} on days that the file passes over. To clear "
            "a day, give it a row with the quantity 0."
        )


async def _find_fresh(sql: Sql, *, match_without_ids: bool) -> None:
    """Rows without ids match stored ones only when they are known to be the same events."""
    without_ids = f"SELECT {_EVENT} FROM incoming WHERE event_id IS NULL"
    if match_without_ids:
        without_ids += f"""
            EXCEPT ALL SELECT {_EVENT} FROM usage JOIN zones USING (account)
            WHERE event_id IS NULL
              AND at BETWEEN (SELECT min(at) FROM incoming) AND (SELECT max(at) FROM incoming)"""
    await _scratch(
        sql,
        "fresh",
        f"""SELECT {_EVENT} FROM incoming i WHERE event_id IS NOT NULL AND NOT EXISTS (
                SELECT FROM usage u WHERE (u.account, u.event_id) = (i.account, i.event_id))
            UNION ALL ({without_ids})""",
    )


async def _refuse_overlap(batch: Batch, earlier: list[int]) -> None:
    """Where either side has no ids, nothing can tell a repeated event from another one."""
    await _find_covered(batch.sql, "fresh", earlier)
    overlaps = await batch.sql.all(
        """SELECT account, meter, min(day) AS first_day, max(day) AS last_day, count(*) AS stored,
                  count(*) OVER () AS total
           FROM covered JOIN spans USING (account, meter)
           WHERE event_id IS NULL OR day = ANY(days_without_ids)
           GROUP BY account, meter ORDER BY account, meter LIMIT %(most)s""",
        most=MOST_LISTED,
    )
    if overlaps:
        lines = [
            f"{o.account}, {o.meter}: {counted(o.stored, 'stored row')}, "
            + (
                f"on {o.first_day}"
                if o.first_day == o.last_day
                else f"{o.first_day} to {o.last_day}"
            )
            for o in overlaps
        ]
        raise SettlementError(
            f"{batch.report.file} overlaps usage that is already stored, and without ids the same "
            f"events could count twice. Nothing was imported.\n{listed(lines, overlaps[0].total)}\n"
            "Say --add if these are further events, or --replace if the file is the whole truth "
            "for its accounts, meters and days."
        )


_CHANGED = "(SELECT account, at FROM fresh UNION ALL SELECT account, at FROM removed) AS changed"


async def _record_changes(batch: Batch) -> None:
    await batch.sql.run(
        f"""INSERT INTO usage_changes (account, import_id, first_at, last_at)
            SELECT account, %(id)s, min(at), max(at) FROM {_CHANGED} GROUP BY account""",
        id=batch.id,
    )


async def _tell_of_conflicts(batch: Batch) -> None:
    conflicts = await batch.sql.all(
        """SELECT s.line, event_id, u.meter, u.quantity, u.at, count(*) OVER () AS total
           FROM staged s JOIN usage u USING (account, event_id)
           WHERE (s.meter, s.quantity, s.at) <> (u.meter, u.quantity, u.at)
           ORDER BY s.line LIMIT %(most)s""",
        most=MOST_LISTED,
    )
    for kept in conflicts:
        at = kept.at.astimezone(UTC).isoformat().replace("+00:00", "Z")
        reason = f"{quoted(kept.event_id)} counts once, as {kept.quantity:f} {kept.meter} at {at}"
        batch.report.conflicts.append(Problem(kept.line, "id", reason))
        batch.report.conflicting = kept.total


async def _tell_of_late_usage(batch: Batch) -> None:
    late = await batch.sql.all(
        f"""WITH months AS (
                SELECT DISTINCT account, date_trunc('month', at AT TIME ZONE zone) AS month
                FROM {_CHANGED} JOIN zones USING (account)
                WHERE account IN (SELECT account FROM bills))
            SELECT account, period FROM bills JOIN months USING (account)
            WHERE period = to_char(month, 'YYYY-MM') AND inputs IS NOT NULL AND state <> 'cancelled'
            ORDER BY period DESC, account"""
    )
    if late:
        batch.report.notices.append(
            "These bills are already pinned, and stay as they are. The difference goes on each "
            "account's next invoice as late usage.\n"
            + listed([f"{bill.account} {bill.period}" for bill in late])
        )
