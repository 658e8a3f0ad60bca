"""Notice payments that the provider knows and the ledger doesn't, as after a restored backup."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime, time, timedelta

from providers.contracts import Payment, Payments
from settlement.billing.money import CURRENCIES, spoken
from settlement.billing.periods import Period
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Database, Sql
from settlement.store import incidents

_BATCH = 500


class StrayWatch:
    """Sweeps once for each seller and month before a worker charges, not once for each bill."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._sweeps: dict[tuple[str, str], asyncio.Task[int]] = {}

    def forget(self) -> None:
        """Call this whenever the database could have been swapped for an older one."""
        self._sweeps = {}

    async def look(self, payments: Payments, seller: str, period: str) -> None:
        task = self._sweeps.get((seller, period))
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = self._sweeps[seller, period] = asyncio.create_task(
                sweep(self._database, payments, seller, earliest_payment(period), thorough=False)
            )
        await asyncio.shield(task)  # One bill's timeout must not end it for the others.


def earliest_payment(period: str) -> datetime:
    """A month is charged only after it has ended, which is at most 14 hours before UTC's end."""
    return datetime.combine(Period.parse(period).next.first_day, time(), UTC) - timedelta(days=1)


async def hold_if_any(sql: Sql, seller: str) -> None:
    """The whole seller waits: any invoice number that it issues now may have been used."""
    if await incidents.open_strays(sql, seller):
        raise Hold(
            "stray",
            "Stripe has payments of this seller's that the database doesn't know, as after a "
            "restored backup. Their invoice numbers may have been used.",
        )


async def sweep(
    database: Database, payments: Payments, seller: str, since: datetime, *, thorough: bool
) -> int:
    """Report strays as incidents, and return how many are new.

    What a restore loses is the newest work, and lists come newest first. So a quick sweep stops
    after a whole batch of our own payments that are all known, with no stray before it.
    """
    new, any_stray = 0, False
    async for batch in _batches(payments, seller, since):
        async with database.transaction() as sql:
            for stray in await _unknown_to_ledger(sql, batch):
                any_stray = True
                new += await _report(sql, stray)
        if not (thorough or any_stray):
            break
    return new


async def _batches(
    payments: Payments, seller: str, since: datetime
) -> AsyncIterator[list[Payment]]:
    batch: list[Payment] = []
    async for payment in payments.payments(since=since):
        # An intent that was never confirmed moved no money and led to no invoice.
        ours = "settlement_bill" in payment.metadata and payment.metadata.get("seller") == seller
        if ours and payment.status != "open":
            batch.append(payment)
        if len(batch) == _BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


async def _unknown_to_ledger(sql: Sql, batch: list[Payment]) -> list[Payment]:
    """We commit before we confirm or cancel, so a payment of ours always has such a row first."""
    rows = await sql.all(
        """SELECT intent_id FROM payments p
           WHERE intent_id = ANY(%(ids)s) AND EXISTS (
               SELECT FROM effects
               WHERE thread_id = p.bill_id AND kind IN ('confirm', 'cancel'))""",
        ids=[payment.id for payment in batch],
    )
    known = {row.intent_id for row in rows}
    rows = await sql.all(
        """SELECT key FROM effects WHERE key = ANY(%(keys)s)""",
        keys=[p.metadata.get("settlement_key") for p in batch if p.status == "cancelled"],
    )
    # Somebody tidied away an unconfirmed intent that we did make.
    tidied = {row.key for row in rows}
    return [
        p for p in batch if p.id not in known and p.metadata.get("settlement_key") not in tidied
    ]


async def _report(sql: Sql, stray: Payment) -> bool:
    known = stray.currency in CURRENCIES
    amount = spoken(stray.amount_minor, stray.currency) if known else stray.currency
    return await incidents.report(
        sql,
        "stray_payment",
        stray.id,
        seller=stray.metadata["seller"],
        account=stray.metadata.get("account", ""),
        period=stray.metadata.get("period", ""),
        detail=f"Stripe has {stray.id} ({amount}, {stray.status}, made "
        f"{stray.created_at:%Y-%m-%d}), which the database doesn't know.",
    )
