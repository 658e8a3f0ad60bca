"""Settle every unknown that a provider can answer, and look for what happened behind our back."""

from settlement.ledger import leases
from settlement.operations import watching
from settlement.operations.working import Shift
from settlement.steps import strays


async def reconcile(shift: Shift) -> int:
    """Return how many outcomes were settled. Bills that haven't begun are left for a run."""
    await shift.check_payments()
    before = await _unsettled(shift)
    async with shift.database.session() as sql:
        await leases.recheck(sql, list(before.values()))
        first = await sql.one("SELECT min(period) AS period FROM bills")
    if first.period:
        since = strays.earliest_payment(first.period)
        for seller, payments in shift.services.payments.items():
            await strays.sweep(shift.database, payments, seller, since, thorough=True)
    if before:
        await shift.work(*before.values())
    await watching.notice_reversals(shift.database, shift.services.payments)
    return len(before.keys() - (await _unsettled(shift)).keys())


async def _unsettled(shift: Shift) -> dict[str, str]:
    """Each such effect's thread, by key."""
    async with shift.database.session() as sql:
        rows = await sql.all(
            """SELECT key, thread_id FROM effects
               WHERE status IN ('unknown', 'pending') AND NOT superseded"""
        )
    return dict(rows)
