"""Apply the retention periods. Each starts when a thread finishes, so a parked one never ages."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta

from settlement.accounts import agreements
from settlement.bills import bills, draft
from settlement.bills.bills import Bill
from settlement.config.settings import RetentionSettings
from settlement.corrections import refunds
from settlement.ledger import checkpoints
from settlement.ledger.sql import Database, Sql
from settlement.notes.read import ERASED

_BATCH = 200

_IS_OLD = "finished_at <= now() - %(age)s"
_HAS_CHECKPOINTS = "EXISTS (SELECT FROM checkpoints WHERE thread_id = t.id)"
_HAS_HISTORY = "EXISTS (SELECT FROM checkpoints WHERE thread_id = t.id OFFSET 1)"

# An account's notes for a month are kept for as long as its latest revision needs them.
_ITS_NOTES = """n.account = b.account AND n.period = b.period AND NOT EXISTS (
    SELECT FROM bills WHERE account = b.account AND period = b.period AND revision > b.revision)"""
_HAS_NOTES = f"""EXISTS (SELECT FROM bills b WHERE b.id = t.id AND (
    inputs -> 'notes' ->> 0 <> %(erased)s OR inputs -> 'notes' ->> 1 IS NOT NULL
    OR EXISTS (SELECT FROM notes n WHERE {_ITS_NOTES} AND note <> %(erased)s)))"""
# A failed refund still waits for a person.
_HAS_MESSAGE = """EXISTS (
    SELECT FROM refunds WHERE id = t.id AND message <> %(erased)s AND state <> 'failed')"""


@dataclass
class Pruned:
    emptied: int = 0
    """Threads that lost every checkpoint."""
    trimmed: int = 0
    """Threads that kept only their last."""
    checkpoints: int = 0
    noted_bills: int = 0
    refund_messages: int = 0


async def prune(database: Database, retention: RetentionSettings, *, dry_run: bool) -> Pruned:
    """Safe beside running workers. A dry run does the same work, and rolls each batch back."""

    def finished(condition: str, days: float) -> AsyncIterator[tuple[Sql, list[str]]]:
        return _batches(database, condition, timedelta(days=days), dry_run)

    pruned = Pruned()
    async for sql, ids in finished(f"{_IS_OLD} AND {_HAS_CHECKPOINTS}", retention.checkpoint_days):
        pruned.emptied += len(ids)
        pruned.checkpoints += await checkpoints.drop(sql, ids, keep_last=False)
    async for sql, ids in finished(f"NOT {_IS_OLD} AND {_HAS_HISTORY}", retention.checkpoint_days):
        pruned.trimmed += len(ids)
        pruned.checkpoints += await checkpoints.drop(sql, ids, keep_last=True)
    async for sql, ids in finished(f"{_IS_OLD} AND {_HAS_NOTES}", retention.note_days):
        pruned.noted_bills += len(ids)
        for bill_id in ids:
            await _erase_notes(sql, await bills.load(sql, bill_id))
    async for sql, ids in finished(f"{_IS_OLD} AND {_HAS_MESSAGE}", retention.note_days):
        pruned.refund_messages += await refunds.erase_messages(sql, ids)

    if not dry_run and pruned != Pruned():
        # The local server never runs for long enough to get round to this by itself.
        async with database.session() as sql:
            await sql.run(
                "VACUUM (SKIP_LOCKED, TRUNCATE false)"
                " checkpoints, checkpoint_blobs, checkpoint_writes, notes, bills, refunds"
            )
    return pruned


async def _batches(
    database: Database, condition: str, age: timedelta, dry_run: bool
) -> AsyncIterator[tuple[Sql, list[str]]]:
    """Each comes locked in its own transaction, so none of its threads can be woken meanwhile."""
    after = ""
    while True:
        async with (
            database.transaction() as sql,
            sql.connection.transaction(force_rollback=dry_run),
        ):
            rows = await sql.all(
                f"""SELECT id FROM threads t
                    WHERE id > %(after)s AND finished_at IS NOT NULL AND {condition}
                    ORDER BY id LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED""",
                after=after,
                age=age,
                erased=ERASED,
            )
            if not rows:
                return
            yield sql, [row.id for row in rows]
        after = rows[-1].id


async def _erase_notes(sql: Sql, bill: Bill) -> None:
    """A mark takes their place, so a month billed again is held, not billed as if unnoted."""
    if (await bills.find(sql, bill.account, bill.period)).id == bill.id:
        await agreements.erase_notes(sql, bill.account, bill.period, ERASED)
    await draft.erase_notes(sql, bill)
