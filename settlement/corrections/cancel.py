"""Cancel a bill at any stage, by undoing what has been done."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from settlement.billing.money import spoken
from settlement.bills import bills, draft, states
from settlement.books import journal
from settlement.corrections import credit_notes, limits, refunds, reversals, send_back
from settlement.documents import documents, figures
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger import attempts, leases, saga
from settlement.ledger.pauses import Hold, Wait
from settlement.ledger.sql import Sql
from settlement.mail import outbox
from settlement.payments import adopt, follow, incidents

Undo = Callable[[Job], Awaitable[None]]


async def unwind(job: Job, undos: Sequence[Undo]) -> None:
    """Undo a cancelled bill.

    `undos` are in the order of the steps that they undo, and run from the last to the first.

    Each is a keyed effect, so the saga keeps no cursor that could be rolled back. One that can't
    finish raises, and those behind it wait.
    """
    bill = await bills.of(job)
    if not bill.unwinding:
        return
    is_repeat = await _settle_unknowns(job, bill)
    await _end_tickets(job)
    for undo in reversed(undos):
        await undo(job)
    async with bills.locked(job) as (sql, bill):
        if bill.state == "cancelled":
            return
        await draft.settle_cancelled(sql, job, bill)
        # What no card can take back, such as a transfer, stays with the account.
        left_minor = await limits.owed_back(sql, bill)
        journal.post(sql, bill.id, "credit_used", -left_minor, cause=bill.next_cause)
        credit = f" {spoken(left_minor, bill.currency)} is now credit." if left_minor > 0 else ""
        states.move(sql, bill.id, "cancelled", f"{bill.unwinding}{credit}")
        await _tell(sql, bill, left_minor, is_repeat)
        await adopt.open_successor(sql, bill)


async def _tell(sql: Sql, bill: bills.Bill, credit_minor: int, is_repeat: bool) -> None:
    """Send the credit note to a customer who had the invoice, once the money is dealt with."""
    cause = f"{bill.id}/cancelled"
    if not (await outbox.has_told(sql, bill.id) and await documents.caused_by(sql, cause)):
        return
    refund = await attempts.current(sql, f"{bill.id}/refund_rest")
    said = []
    if refund and refund.outcome.status == "succeeded":
        amount = figures.money(int(refund.request["amount_minor"] or 0), bill.currency)
        said.append(f"We have refunded {amount}. It can take several working days to reach you.")
    if credit_minor > 0:
        amount = figures.money(credit_minor, bill.currency)
        said.append(f"The {amount} that you paid comes off your next invoices.")
    maybe_sent = is_repeat or await incidents.had_stray(sql, bill)
    status: outbox.Status = "unknown" if maybe_sent else "pending"
    await outbox.notify(
        sql, cause, "credit_note", bill.id, cause, detail=" ".join(said), status=status
    )


async def undo_charge(job: Job) -> None:
    await saga.once(job.claim, "restore_balance", partial(_restore_balance, job.id))
    await _return_payment(job)


async def _restore_balance(bill_id: str, sql: Sql) -> None:
    """Undo all that settled the invoice without money, so that only money is left to return."""
    bill, cause = await bills.lock(sql, bill_id), f"{bill_id}/cancelled"
    journal.post(sql, bill.id, "written_off", -bill.position.written_off, cause=cause)
    journal.post(sql, bill.id, "withheld", -bill.position.withheld, cause=cause)
    journal.post(sql, bill.id, "credit_used", -max(bill.position.credit_used, 0), cause=cause)
    await credit_notes.take_back_credit(sql, bill, cause)
    await credit_notes.uncarry(sql, bill, bill.position.carried, cause)
    bills.hand_back_carried(sql, bill)
    for refund_id in await incidents.open_on(sql, bill, "stray_refund"):
        incidents.dismiss(sql, "stray_refund", refund_id, "The whole invoice was credited.")
    if bill.collection and bill.collection.intent_id:
        incidents.dismiss(sql, "paid_twice", bill.collection.intent_id, "The bill was cancelled.")


async def _return_payment(job: Job) -> None:
    """Cancel the intent, or if it is too late for that, refund whatever is left of it."""
    await follow.cancel_intent(job, await bills.of(job))
    bill = await bills.of(job)
    if not bill.collection or not bill.collection.intent_id:
        return
    if bill.collection.status == "processing":
        raise Wait(f"Being cancelled. {follow.TOO_LATE_TO_STOP}", seconds=job.poll_seconds)
    if bill.collection.status != "succeeded":
        return

    await reversals.catch_up(job.claim.database, job.payments(bill.seller), bill)
    async with bills.locked(job) as (sql, bill):
        await attempts.supersede(sql, f"{bill.id}/refund_rest")  # If rejected, try again.
        if attempt := await attempts.current(sql, f"{bill.id}/refund_rest"):
            left_minor = int(attempt.request["amount_minor"] or 0)
        else:
            left_minor = min(await limits.owed_back(sql, bill), await limits.returnable(sql, bill))
    if left_minor > 0:
        outcome = await send_back.send_back(job, bill, "refund_rest", left_minor)
        if outcome.status == "rejected":
            raise Hold(
                Cause.UNWIND,
                f"Cancelling it needs a refund of {spoken(left_minor, bill.currency)}. "
                f"{outcome.detail} Each run tries again, and a dispute that is lost ends it. "
                "If you have sent the money by transfer, use --done.",
            )


async def credit_invoice(job: Job) -> None:
    async def issue(sql: Sql) -> None:
        bill = await bills.lock(sql, job.id)
        await documents.issue_credit_note(
            sql,
            bill,
            job.settings,
            cause=f"{bill.id}/cancelled",
            amount_minor=None,
            reason="Invoice cancelled",
            ends="cancelled",
        )

    await saga.once(job.claim, "credit_invoice", issue)


async def drop_mail(job: Job) -> None:
    await saga.once(job.claim, "drop_mail", lambda sql: outbox.withdraw(sql, job.id))


async def _settle_unknowns(job: Job, bill: bills.Bill) -> bool:
    """Find out what has happened before undoing any of it. Nothing is sent again from here.

    True if a run that a restore has forgotten made this cancel's refund, and so perhaps its mail.
    """
    await adopt.commit_to_cancel(job, bill)
    await follow.refresh(job, await bills.of(job))
    if not (bill := await bills.of(job)).collection or bill.collection.status != "succeeded":
        return False
    made = await reversals.catch_up(job.claim.database, job.payments(bill.seller), bill)
    keys = [
        r.metadata.get("settlement_key")
        for r in made
        if r.metadata.get("settlement_refund") == job.id
    ]
    async with job.claim.database.session() as sql:
        return await sql.run("SELECT FROM effects WHERE key = ANY(%(k)s::text[])", k=keys) < len(
            keys
        )


async def _end_tickets(job: Job) -> None:
    """The unwind refunds all that is left, so it stands in for tickets that haven't been paid."""
    async with job.claim.transaction() as sql:
        rest = await attempts.current(sql, f"{job.id}/refund_rest")
        if rest and rest.outcome.status not in ("rejected", "unsent"):
            return  # That sum is fixed. A ticket that has failed since is owed on top of it.
        await bills.lock(sql, job.id)
        tickets = [each for each in await refunds.of_bill(sql, job.id) if not each.reference]
        unspent = [t.id for t in tickets if t.state in ("awaiting_approval", "granted", "failed")]
        for refund_id in unspent:
            await refunds.set_state(sql, refund_id, "refused", refunds.CANCELLED)
    async with job.claim.transaction() as sql:
        await leases.wake(sql, *unspent)
    if under_way := [ticket.ticket for ticket in tickets if ticket.state == "processing"]:
        raise Wait(
            f"Being cancelled, once the refund {under_way[0]} has ended.", seconds=job.poll_seconds
        )
