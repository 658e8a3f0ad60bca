"""Send money back. Unlike a charge this has no prepare step, so a repeat would go through."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from providers.contracts import Refund
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.calls import call
from settlement.job import Job
from settlement.ledger.attempts import Outcome
from settlement.ledger.effects import Effect
from settlement.ledger.pauses import Wait
from settlement.ledger.sql import Sql
from settlement.payments import incidents

MADE_EARLIER = "made_earlier"
"""The outcome's code when the refund was there before the ledger knew of any send."""


async def send_back(
    job: Job,
    bill: Bill,
    kind: str,
    amount_minor: int,
    *,
    authorise: Callable[[Sql], Awaitable[None]] | None = None,
    record: Callable[[Sql, Outcome], Awaitable[None]] | None = None,
) -> Outcome:
    """Return once it has succeeded or been rejected, and raise `Wait` while it is pending."""
    provider = job.payments(bill.seller)
    intent_id = (bill.collection and bill.collection.intent_id) or ""
    made = provider.refunds(payment_id=intent_id)
    ours = [each async for each in made if each.metadata.get("settlement_refund") == job.id]

    async def look_up(key: str) -> Outcome | None:
        """This attempt's refund, or an earlier attempt's that turned up after all."""
        found = [r for r in ours if r.status != "failed"] or [
            r for r in ours if r.metadata.get("settlement_key") == key
        ]
        return _outcome(found[0]) if found else None

    async def send(key: str) -> Outcome:
        # A restored database has forgotten its refunds, so look even before a first send.
        if found := await look_up(key):
            return replace(found, code=MADE_EARLIER)
        metadata = {"settlement_key": key, "settlement_refund": job.id, "settlement_bill": bill.id}
        return _outcome(
            await provider.refund(key, intent_id, amount_minor=amount_minor, metadata=metadata)
        )

    async def book(sql: Sql, outcome: Outcome) -> None:
        if outcome.status == "succeeded" and (refund_id := outcome.provider_id):
            await post_return(
                sql, bill.id, amount_minor, refund_id, document=credit_note_of(job.id, bill.id)
            )
            incidents.dismiss(sql, "stray_refund", refund_id, "It is on record again.")
        if record:
            await record(sql, outcome)

    outcome = await call(
        job,
        Effect(
            subject=job.id,
            kind=kind,
            request={"intent": intent_id, "amount_minor": amount_minor},
            send=send,
            look_up=look_up,
            resend_within=provider.key_lifetime,
            authorise=authorise,
            record=book,
        ),
    )
    if outcome.status == "pending":
        raise Wait("The refund is pending at the bank.", seconds=job.poll_seconds)
    return outcome


async def post_return(
    sql: Sql,
    bill_id: str,
    amount_minor: int,
    cause: str,
    *,
    till: journal.Till = "stripe",
    event: str = "refund",
    document: str | None = None,
) -> None:
    """Book money that has gone back.

    That can't be refused, so any part beyond what was received joins the account's balance.
    """
    position = (await bills.lock(sql, bill_id)).position
    if amount_minor <= 0 or await journal.entered(sql, cause, "returned"):
        return
    within_minor = min(amount_minor, position.received - position.returned)
    reference = cause if till == "stripe" else ""
    about = {"cause": cause, "book": till, "event": event, "reference": reference}
    journal.post(sql, bill_id, "returned", within_minor, document=document, day=None, **about)
    journal.post_overpaid(sql, bill_id, amount_minor - within_minor, cause=cause, till=till)


def credit_note_of(thread_id: str, bill_id: str) -> str:
    """The cause of the credit note that goes with this thread's refund."""
    return f"{bill_id}/cancelled" if thread_id == bill_id else thread_id


def _outcome(refund: Refund) -> Outcome:
    if refund.status == "failed":
        return Outcome("rejected", refund.id, detail=f"The refund failed ({refund.failure}).")
    return Outcome(refund.status, refund.id, replayed=refund.replayed)
