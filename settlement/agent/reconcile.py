"""Settle every unknown that a provider can answer, and look for what happened behind our back."""

from settlement.agent.worker import Worker
from settlement.ledger import leases
from settlement.payments import strays


async def settle_all(worker: Worker) -> int:
    """Return how many outcomes were settled. Bills that haven't begun are left for a run."""
    await worker.check_payments()
    await strays.sweep(worker.database, worker.services.payments, thorough=True)
    before = await _unsettled(worker)
    if threads := list(before.values()):
        async with worker.database.session() as sql:
            await leases.recheck(sql, threads)
        await worker.work(*threads)
    await worker.watch()
    return len(before.keys() - (await _unsettled(worker)).keys())


async def _unsettled(worker: Worker) -> dict[tuple[str, str], str]:
    """Each such effect's thread, by its key and status."""
    async with worker.database.session() as sql:
        rows = await sql.all(
            """SELECT key, status, thread_id FROM effects
               WHERE status IN ('unknown', 'pending') AND NOT superseded"""
        )
    return {(row.key, row.status): row.thread_id for row in rows}
