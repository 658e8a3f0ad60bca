"""Make a payment that a restored database has forgotten its bill's payment again."""

from typing import Literal

from settlement.bills import bills, states
from settlement.bills.bills import Bill, Collection
from settlement.bills.open import open_next_revision
from settlement.config import Settings
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.job import Job
from settlement.ledger import attempts, leases
from settlement.ledger.sql import Row, Sql
from settlement.payments import payments


async def adopt(sql: Sql, settings: Settings, stray: Row, invoice: str | None) -> None:
    """Attach a stray payment to its bill.

    `stray` is the incident, and `invoice` the number that the forgotten run gave the bill.
    """
    bill, payment_id = await _locked(sql, stray.account, stray.period), stray.provider_id
    if stray.customer not in (None, bill.stripe_customer):
        raise SettlementError(
            f"{payment_id} was paid by {stray.customer}, who isn't {bill.account}'s Stripe "
            "customer. If it was then, import the account with that stripe_customer, adopt it, and "
            "change it back. If it is somebody else's, use --close."
        )
    if (place := place_of(bill, payment_id, stray.revision)) == "none":
        why = "was cancelled" if bill.unwinding else f"already has {_stored(bill) or bill.invoice}"
        raise SettlementError(
            f"The bill for {bill.account} in {bill.period} {why}. Check {payment_id} in Stripe, "
            "refund whatever it still holds, then use --close."
        )
    sequence = await documents.reserve_number(sql, settings, bill, invoice) if invoice else None
    if place == "next":  # The lost run cancelled this bill and billed the month again. Follow it.
        bills.note_successor(sql, bill.id, payment_id, sequence)
        if bill.state == "cancelled":
            await open_successor(sql, await bills.load(sql, bill.id))
        else:
            states.move(sql, bill.id, "cancelling", "It was billed again before a restore.")
            await leases.wake(sql, bill.id)
        return
    bills.note_adoption(sql, bill.id, payment_id, sequence)
    payments.store_intent(sql, bill.id, payment_id)
    # The backup may have caught it being created.
    await attempts.supersede(sql, f"{bill.id}/create", even_if_unknown=True)


def place_of(bill: Bill, payment_id: str, revision: int | None) -> Literal["this", "next", "none"]:
    """Which revision of the bill can take a stray payment that was made for `revision`."""
    if not (bill.unwinding or bill.invoice or _stored(bill) not in (None, payment_id)):
        return "this"
    return "next" if (revision or 0) > bill.revision and not bill.adopted else "none"


def _stored(bill: Bill) -> str | None:
    return bill.adopted or (bill.collection.intent_id if bill.collection else None)


async def open_successor(sql: Sql, cancelled: Bill) -> None:
    """Open the next revision of a cancelled bill, if a stray payment is waiting for it."""
    query = "SELECT successor, adopted_number FROM bills WHERE id = %(id)s"
    payment_id, sequence = await sql.one(query, id=cancelled.id)
    if payment_id:
        bills.note_adoption(sql, await open_next_revision(sql, cancelled), payment_id, sequence)


async def commit_to_cancel(job: Job, bill: Bill) -> None:
    """Record the payment of a bill that was adopted and then cancelled before any run."""
    if bill.adopted and not bill.collection:
        payment = await job.payments(bill.seller).fetch(bill.adopted)
        async with job.claim.transaction() as sql:
            adopted = Collection(payment.amount_minor, 0, "new", intent_id=payment.id)
            payments.commit(sql, bill.id, adopted)


async def _locked(sql: Sql, account: str, period: str) -> Bill:
    try:
        bill_id = (await bills.find(sql, account, period)).id
    except SettlementError:
        raise SettlementError(
            f"There is no bill for {account!r} in {period} to adopt it. Import whatever the "
            f"backup lacks, then run: settlement run {period}. It charges nobody meanwhile."
        ) from None
    await leases.lock(sql, bill_id)
    return await bills.load(sql, bill_id)
