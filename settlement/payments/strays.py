"""Find strays: payments of ours that the provider has, and the database doesn't.

They are the last sign of a restore, and the only one when a whole machine has gone back in time.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from providers.contracts import Payment, Payments, Refund
from settlement.billing.money import CURRENCIES, spoken
from settlement.bills.bills import IS_OPENING
from settlement.database import old_copy
from settlement.ledger.sql import Database, Sql
from settlement.payments import incidents, owners
from settlement.payments.payments import earliest_payment

_BATCH = 500
_CLOCK_SLACK = timedelta(days=1)
_THOROUGH_LOOK_BACK = timedelta(days=90)  # At least: the workspace may have been made afresh.


async def sweep(
    database: Database,
    by_seller: Mapping[str, Payments],
    *,
    period: str | None = None,
    thorough: bool = False,
) -> list[str]:
    """Report strays as incidents, and return the ids of the successful payments that it saw.

    It looks back to our newest payment, and over all of `period`. If `thorough`, to our first.
    """
    async with database.session() as sql:
        since = await _since(sql, period, thorough)
    seen = []
    for payments in set(by_seller.values()):  # An account may have moved to another seller.
        seen += await _sweep(database, payments, by_seller, since, thorough)
    return [payment.id for payment in seen if payment.status == "succeeded"]


async def _since(sql: Sql, period: str | None, thorough: bool) -> datetime:
    row = await sql.one(
        f"""SELECT (SELECT sent_at FROM effect_log l JOIN effects USING (key)
                   WHERE kind = 'create' ORDER BY l.id DESC LIMIT 1) AS newest_payment,
                  (SELECT coalesce(min(at), now()) FROM imports) AS first_import,
                  (SELECT left(min(period), 7) || '-01' FROM bills WHERE NOT {IS_OPENING})
                      AS first_period"""
    )
    months, times = [period], [(row.newest_payment or row.first_import) - _CLOCK_SLACK]
    if thorough or not row.newest_payment:
        months.append(row.first_period)
    if thorough:
        times.append(datetime.now(UTC) - _THOROUGH_LOOK_BACK)
    return min([*times, *map(earliest_payment, filter(None, months))])


async def _sweep(
    database: Database,
    payments: Payments,
    sellers: Collection[str],
    since: datetime,
    thorough: bool,
) -> list[Payment]:
    """Look under one key, and return the payments of ours that were seen.

    What a restore loses is the newest work, and lists come newest first. So a quick sweep stops
    after a whole batch of our own payments with no stray in it or before it.
    """
    seen: list[Payment] = []
    strays: list[Payment] = []
    accounts: dict[str, str] = {}
    async for batch in _batches(payments, since):
        async with database.session() as sql:
            accounts |= await owners.of(sql, batch, sellers)
            seen += (ours := [payment for payment in batch if payment.id in accounts])
            strays += await _unknown_to_ledger(sql, ours)
        if len(seen) >= _BATCH and not (thorough or strays):
            break
    if not strays:
        return seen

    refunds = defaultdict(list)
    async for refund in payments.refunds(since=since):
        if refund.status != "failed":
            refunds[refund.payment_id].append(refund)
    # All or nothing, since a later sweep passes over strays that have been reported.
    async with database.transaction() as sql:
        if sum([await _report(sql, p, accounts[p.id], refunds[p.id]) for p in strays]):
            for each in await _not_invoiced(sql, seen):
                await _report(sql, each, accounts[each.id], refunds[each.id])
            months = sorted({payment.metadata.get("period", "") for payment in strays})
            await old_copy.declare(
                sql, {f"Stripe has payments for {month} that it lacks.": month for month in months}
            )
    return seen


async def _batches(payments: Payments, since: datetime) -> AsyncIterator[list[Payment]]:
    batch: list[Payment] = []
    async for payment in payments.payments(since=since):
        # An intent that was never confirmed moved no money and led to no invoice.
        if "settlement_bill" in payment.metadata and payment.status != "open":
            batch.append(payment)
        if len(batch) == _BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


async def _unknown_to_ledger(sql: Sql, batch: list[Payment]) -> list[Payment]:
    """We commit before we confirm or cancel, so a payment of ours always has such a row first.

    An intent that we never tried can also be paid, or tidied away, in the provider's dashboard.
    """
    rows = await sql.all(
        """SELECT intent_id AS name FROM payments p
           WHERE intent_id = ANY(%(ids)s) AND (
               EXISTS (SELECT FROM documents WHERE cause = p.bill_id)
               OR EXISTS (SELECT FROM effects
                          WHERE thread_id = p.bill_id AND kind IN ('confirm', 'cancel')))
           UNION ALL SELECT key FROM effects WHERE key = ANY(%(cancelled_keys)s)
           UNION ALL SELECT provider_id FROM incidents
                     WHERE kind = 'stray_payment' AND provider_id = ANY(%(ids)s)""",
        ids=[payment.id for payment in batch],
        cancelled_keys=[p.metadata.get("settlement_key") for p in batch if p.status == "cancelled"],
    )
    known = {row.name for row in rows}
    return [
        p
        for p in batch
        if p.id not in known
        and not (p.status == "cancelled" and p.metadata.get("settlement_key") in known)
    ]


async def _not_invoiced(sql: Sql, seen: list[Payment]) -> list[Payment]:
    """Under way when the backup was made, so the forgotten run will have numbered them."""
    rows = await sql.all(
        """SELECT intent_id FROM payments JOIN bills b ON b.id = bill_id
           WHERE intent_id = ANY(%(ids)s) AND unwinding IS NULL
             AND NOT EXISTS (SELECT FROM documents WHERE cause = b.id)""",
        ids=[payment.id for payment in seen],
    )
    behind = {row.intent_id for row in rows}
    return [payment for payment in seen if payment.id in behind]


async def _report(sql: Sql, stray: Payment, account: str, refunds: list[Refund]) -> bool:
    def amount(amount_minor: int) -> str:
        known = stray.currency in CURRENCIES
        return spoken(amount_minor, stray.currency) if known else stray.currency

    refunded = "".join(f" {amount(r.amount_minor)} went back {_cause(r)}." for r in refunds)
    return await incidents.report_stray(
        sql,
        stray,
        account,
        f"Stripe has {stray.id} ({amount(stray.amount_minor)}, {stray.status}, made "
        f"{stray.created_at:%Y-%m-%d}), and the database has no invoice for it.{refunded}",
    )


def _cause(refund: Refund) -> str:
    if not (thread_id := refund.metadata.get("settlement_refund")):
        return "from Stripe's dashboard"
    if thread_id == refund.metadata.get("settlement_bill"):
        return "when the bill was cancelled"
    return f"under the ticket {unquote(thread_id.removeprefix('refund/'))}"
