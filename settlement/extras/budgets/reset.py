"""Hand a budget back."""

from settlement.bills import bills
from settlement.errors import SettlementError
from settlement.extras.budgets.spending import MONTH_WIDE, held_by
from settlement.gate import Signature
from settlement.ledger import budgets, leases
from settlement.ledger.sql import Database
from settlement.reports.timeline import THREADS


async def reset_bill(database: Database, account: str, period: str, signature: Signature) -> int:
    """For the bill, its refunds and its notices. Returns how many of them will now go on."""
    async with database.transaction() as sql:
        await bills.find(sql, account, period)  # Says so if there is none.
        threads = await sql.all(
            f"""SELECT id, finished_at FROM threads
                WHERE id IN (SELECT id FROM {THREADS} m WHERE account = %(account)s)
                ORDER BY id FOR NO KEY UPDATE""",
            period=period,
            account=account,
        )
        for thread in threads:
            await budgets.reset_thread(sql, thread.id)
            signature.log(sql, thread.id, "budget_reset")
        unfinished = [thread.id for thread in threads if thread.finished_at is None]
        await leases.wake(sql, *unfinished)
    return len(unfinished)


async def reset_for_all(
    database: Database, name: str, period: str, signature: Signature, *, currency: str | None = None
) -> int:
    """With no currency, `charged_per_month` is reset in all. Returns how many bills were held."""
    if name not in MONTH_WIDE:
        raise SettlementError(f"{name!r} is not month-wide. Use {' or '.join(MONTH_WIDE)}.")
    async with database.transaction() as sql:
        # Threads before budgets, which is the order that a worker locks them in.
        held = await held_by(sql, name, period, currency)
        await leases.wake(sql, *held)
        scopes = await sql.all(
            """SELECT scope FROM budgets
               WHERE name = %(name)s AND split_part(scope, ' ', 1) = %(period)s
                 AND coalesce(split_part(scope, ' ', 2) = %(currency)s::text, true)""",
            name=name,
            period=period,
            currency=currency,
        )
        for row in scopes:
            await budgets.reset(sql, name, row.scope)
        # The month has no thread, but the decision must be on record even if no bill was held.
        for thread_id in (f"budgets/{period}", *held):
            signature.log(sql, thread_id, "budget_reset", f"{name} {currency or ''}".strip())
    return len(held)
