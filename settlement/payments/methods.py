"""Which payment method to try: the one that was imported, until the customer replaces it."""

from contextlib import suppress

from providers.contracts import SEVERAL_METHODS, UNUSABLE_METHOD, Refused
from settlement.bills.bills import Bill, Collection
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Sql


def imported(bill: Bill) -> str | None:
    return None if bill.method_is_replaced else bill.payment_method


def mandate_for(bill: Bill, method: str | None) -> str | None:
    """The account's mandate, if it can be this method's.

    A mandate belongs to one method. If it was imported alone, the provider knows which.
    """
    return bill.mandate if bill.payment_method in (None, method) else None


async def current(job: Job, bill: Bill) -> str | None:
    return imported(bill) or await _default(job, bill) or bill.payment_method


async def after_decline(job: Job, bill: Bill) -> str | None:
    """The method for the next try."""
    tried = bill.collection
    if tried and tried.failures and (new := await note_decline(job, bill, tried.method)):
        return new
    return await current(job, bill)


async def note_decline(job: Job, bill: Bill, declined: str | None) -> str | None:
    """Return the customer's default if it has changed since the imported method first failed.

    A change is their answer to our notice, and holds for later bills too. A default that was
    there all along is one that the operator chose not to use.
    """
    if not declined or declined != imported(bill):
        return None
    default = None
    with suppress(Hold):
        default = await _default(job, bill)
    async with job.claim.transaction() as sql:
        noted = await sql.one(
            """INSERT INTO declined_methods AS d (customer, method, default_then)
               VALUES (%(customer)s, %(method)s, %(default)s)
               ON CONFLICT (customer, method) DO UPDATE SET replaced = d.replaced
                   OR excluded.default_then NOT IN ('', d.method, d.default_then)
               RETURNING replaced""",
            customer=bill.stripe_customer,
            method=declined,
            default=default or "",
        )
    return default if noted.replaced else None


def note_removal(sql: Sql, collection: Collection) -> None:
    """Record that the customer has removed this method, so that their default replaces it."""
    sql.queue(
        """INSERT INTO declined_methods (customer, method, default_then, replaced)
           VALUES (%(customer)s, %(method)s, '', true)
           ON CONFLICT (customer, method) DO UPDATE SET replaced = true""",
        customer=collection.customer,
        method=collection.method,
    )


async def _default(job: Job, bill: Bill) -> str | None:
    try:
        return await job.payments(bill.seller).default_method(bill.stripe_customer)
    except Refused as refusal:
        if refusal.code in (SEVERAL_METHODS, UNUSABLE_METHOD):
            raise Hold(Cause.INPUTS, str(refusal), seconds=job.poll_seconds) from None
        return None
