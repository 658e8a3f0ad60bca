"""Book what happens at the provider without us: disputes, outside refunds, refunds that fail."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from logging import getLogger

from providers.contracts import Dispute, Payments, Refund
from settlement.billing.money import spoken
from settlement.bills import bills, states
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.corrections import credit_notes, limits, refunds
from settlement.corrections.send_back import post_return
from settlement.ledger import attempts, leases
from settlement.ledger.sql import Database, Sql
from settlement.payments import incidents
from settlement.payments.settle import TAKEN_BACK

log = getLogger(__name__)

# Card disputes come within about 120 days, and take up to 90 more to decide.
_DISPUTE_WINDOW = timedelta(days=240)
# A refund can fail for 30 days, after days of pending.
_REFUND_WINDOW = timedelta(days=45)


async def notice_reversals(database: Database, by_seller: Mapping[str, Payments]) -> None:
    now = datetime.now(UTC)
    for payments in set(by_seller.values()):
        await _note_refunds(
            database, [r async for r in payments.refunds(since=now - _REFUND_WINDOW)]
        )
        async for dispute in payments.disputes(since=now - _DISPUTE_WINDOW):
            async with database.transaction() as sql:
                if bill := await _locked_bill(sql, dispute.payment_id):
                    await _disputed(sql, bill, dispute)


async def catch_up(database: Database, payments: Payments, bill: Bill) -> list[Refund]:
    """Bring one bill's books up to date with its refunds at the provider, and return those."""
    if not bill.collection or not bill.collection.intent_id or bill.collection.given_up:
        return []
    made = [each async for each in payments.refunds(payment_id=bill.collection.intent_id)]
    await _note_refunds(database, made)
    return made


async def _note_refunds(database: Database, made: list[Refund]) -> None:
    async with database.session() as sql:
        query = "SELECT cause FROM journal WHERE cause = ANY(%(ids)s::text[])"
        booked = {row.cause for row in await sql.all(query, ids=[each.id for each in made])}
    for refund in sorted(made, key=lambda each: each.status != "failed"):  # Failures free room.
        if refund.status == "failed" or refund.id not in booked:
            async with database.transaction() as sql:
                if bill := await _locked_bill(sql, refund.payment_id):
                    await (_failed if refund.status == "failed" else _stray)(sql, bill, refund)


async def _locked_bill(sql: Sql, payment_id: str) -> Bill | None:
    """With its thread and its tickets', in the order that a worker takes them."""
    query = "SELECT bill_id FROM payments WHERE intent_id = %(id)s AND status = 'succeeded'"
    if (row := await sql.one(query, id=payment_id)) is None:
        return None
    for thread_id in (row.bill_id, *(each.id for each in await refunds.of_bill(sql, row.bill_id))):
        await leases.lock(sql, thread_id)
    return await bills.lock(sql, row.bill_id)


async def _report(
    sql: Sql, bill: Bill, kind: incidents.Kind, about: Refund | Dispute, detail: str
) -> None:
    if await incidents.report_on(sql, bill, kind, about.id, detail, about.amount_minor):
        _announce(sql, bill, bill.id, kind, detail)


def _announce(sql: Sql, bill: Bill, thread_id: str, event: str, detail: str) -> None:
    """It is logged too, since its month may be long out of sight."""
    leases.log(sql, thread_id, event, detail=detail)
    log.warning("%s %s: %s See: settlement resolve", bill.account, bill.period, detail)


async def _disputed(sql: Sql, bill: Bill, dispute: Dispute) -> None:
    amount = spoken(dispute.amount_minor, bill.currency)
    # An inquiry is an incident of its own, so that closing it hides no dispute that follows.
    inquiry = f"{dispute.id}/inquiry"
    if dispute.status.startswith("warning_") and dispute.status != "warning_closed":
        detail = (
            f"The customer's bank asks about {amount} ({dispute.reason}). This is no dispute yet, "
            f"and no money has gone back. {_what_to_do(dispute)}"
        )
        await _report(sql, bill, "dispute", replace(dispute, id=inquiry), detail)
        incidents.reword(sql, "dispute", inquiry, detail)
        return
    incidents.dismiss(sql, "dispute", inquiry, "The inquiry is over.")
    if dispute.status in ("won", "warning_closed"):
        incidents.dismiss(sql, "dispute", dispute.id, "It was won.")
        if await _undo_return(sql, bill, dispute.id, "dispute_won"):  # A bank can change its mind.
            await credit_notes.absorb(
                sql, bill, await journal.entered(sql, dispute.id, "returned"), dispute.id
            )
            await leases.wake(sql, bill.id)
        return
    if dispute.status != "lost":
        detail = f"{amount} is disputed ({dispute.reason}). {_what_to_do(dispute)}"
        await _report(sql, bill, "dispute", dispute, detail)
        incidents.reword(sql, "dispute", dispute.id, detail)
        return
    if await journal.entered(sql, dispute.id, "returned"):
        return

    await post_return(sql, bill.id, dispute.amount_minor, dispute.id, event="dispute")
    await leases.wake(sql, bill.id)
    detail = f"The dispute {dispute.id} was lost, and {amount} has gone back. It can't be answered."
    if bill.state != "cancelling":  # Or the cancel works out what is left.
        await _owed_again(sql, bill, dispute)
    if not bill.unwinding:
        detail += " What is owed again can be recorded as paid another way, or written off."
    await incidents.report_on(sql, bill, "dispute", dispute.id, detail, dispute.amount_minor)
    incidents.reword(sql, "dispute", dispute.id, detail)
    _announce(sql, bill, bill.id, "dispute_lost", detail)


def _what_to_do(dispute: Dispute) -> str:
    if dispute.status.endswith("needs_response"):
        return f"Answer {dispute.id} in Stripe."
    if dispute.status.endswith("under_review"):
        return f"The bank is considering your answer to {dispute.id}."
    return f"Look at {dispute.id} in Stripe, where it is {dispute.status.replace('_', ' ')}."


async def _owed_again(sql: Sql, bill: Bill, dispute: Dispute) -> None:
    """The bank has repaid any refund that was still to be paid, so those tickets end.

    The rest is a debt, which any credit that this invoice gave pays first.
    """
    for ticket in await refunds.of_bill(sql, bill.id):
        if ticket.moves_money and ticket.state in ("awaiting_approval", "granted", "failed"):
            await credit_notes.refuse(sql, ticket, TAKEN_BACK)
            await leases.wake(sql, ticket.id)
    incidents.dismiss(sql, "paid_twice", _intent(bill), TAKEN_BACK)
    bill = await bills.load(sql, bill.id)
    debt_minor = min(-await limits.owed_back(sql, bill), dispute.amount_minor)
    if debt_minor >= 0:
        for refund_id in await incidents.open_on(sql, bill, "refund_failed"):
            incidents.dismiss(sql, "refund_failed", refund_id, TAKEN_BACK)
    if bill.unwinding:  # Nothing collects a cancelled bill, so the debt is the account's.
        journal.post(sql, bill.id, "credit_used", max(debt_minor, 0), cause=f"{dispute.id}/lost")
        return
    await credit_notes.take_back_credit(sql, bill, f"{dispute.id}/lost", debt_minor)
    bill = await bills.load(sql, bill.id)
    if bill.state == "paid" and bill.position.owed > 0:
        states.begin_closing(sql, bill.id, None)
        states.move(sql, bill.id, "unpaid", TAKEN_BACK)


async def _stray(sql: Sql, bill: Bill, refund: Refund) -> None:
    """Made in the provider's dashboard, or by a run that a restore has forgotten."""
    if await sql.run(
        """SELECT FROM effects WHERE thread_id = %(thread)s AND kind IN ('refund', 'refund_rest')
             AND (provider_id = %(id)s OR NOT superseded AND status IN ('unknown', 'succeeded')
                                          AND provider_id IS NULL)""",
        thread=refund.metadata.get("settlement_refund"),
        id=refund.id,
    ):
        return  # Its own thread books it.
    await post_return(sql, bill.id, refund.amount_minor, refund.id)
    if bill.unwinding or not await journal.entered(sql, refund.id, "returned"):
        return
    if 0 < refund.amount_minor <= await limits.owed_back(sql, bill):
        incidents.dismiss(sql, "paid_twice", _intent(bill), f"Refunded by {refund.id}.")
        return
    detail = (
        f"{spoken(refund.amount_minor, bill.currency)} of {bill.invoice} was refunded at Stripe "
        f"({refund.id}), and has no credit note. Adopting it issues one, and moves no money."
    )
    await _report(sql, bill, "stray_refund", refund, detail)


async def _failed(sql: Sql, bill: Bill, refund: Refund) -> None:
    effect = await sql.one(
        """SELECT identity, thread_id, request FROM effects
           WHERE thread_id = %(thread)s AND status = 'succeeded'
             AND (provider_id = %(id)s OR key = %(key)s AND provider_id IS NULL)
             AND NOT EXISTS (SELECT FROM effect_log
                             WHERE key = effects.key AND event = 'rejected')""",
        thread=refund.metadata.get("settlement_refund"),
        id=refund.id,
        key=refund.metadata.get("settlement_key"),
    )
    was_booked = await _undo_return(sql, bill, refund.id, "refund_failed")
    if effect and not was_booked:  # A person vouched for it.
        was_booked = await _undo_return(sql, bill, f"{effect.identity}/vouched", "refund_failed")
    if not was_booked:  # Its own thread saw it fail, or will.
        return
    incidents.dismiss(sql, "stray_refund", refund.id, "It failed.")
    why = (
        f"The refund of {spoken(refund.amount_minor, bill.currency)} ({refund.id}) failed after "
        f"it had succeeded ({refund.failure}). The customer is still owed it."
    )
    if effect:
        await attempts.overrule(sql, effect.identity, "rejected", why)
    thread_id = effect and effect.thread_id
    tickets = await refunds.of_bill(sql, bill.id)
    if ticket := next((t for t in tickets if t.id == thread_id or t.adopted == refund.id), None):
        await refunds.reopen(sql, ticket, why)
        _announce(sql, bill, ticket.id, "refund_failed", why)
    elif await limits.owed_back(sql, await bills.load(sql, bill.id)) > 0:
        await _report(sql, bill, "refund_failed", refund, why)


async def _undo_return(sql: Sql, bill: Bill, cause: str, event: str) -> bool:
    """True the first time, if the money was ever booked as returned."""
    amount_minor, undone = await journal.entered(sql, cause, "returned"), f"{cause}/undone"
    if not amount_minor or await journal.entered(sql, undone, "returned"):
        return False
    about = {"book": "stripe", "event": event, "reference": cause}
    journal.post(sql, bill.id, "returned", -amount_minor, cause=undone, day=None, **about)
    return True


def _intent(bill: Bill) -> str:
    return (bill.collection and bill.collection.intent_id) or ""
