"""Issue the invoice, and keep the bill's state and its mail in step with the payment."""

from dataclasses import replace

from settlement.bills import bills, states
from settlement.bills.bills import Bill, Collection
from settlement.bills.states import State
from settlement.books import journal
from settlement.database import old_copy
from settlement.documents import documents
from settlement.job import Job
from settlement.ledger import leases
from settlement.ledger.killpoints import reach
from settlement.ledger.sql import Sql
from settlement.mail import outbox
from settlement.payments import incidents

TAKEN_BACK = "The customer disputed the payment, and their bank has taken it back."


async def invoice_once(job: Job) -> Bill:
    """Issue the invoice if there is none yet, and bring the books up to date.

    If no invoice can be issued, the bill is cancelled, which gives the payment back.
    """
    reach(job.id, "invoice", "before_intent")
    try:
        async with bills.locked(job) as (sql, bill):
            reach(job.id, "invoice", "after_intent")
            if bill.unwinding or not bill.collection or bill.is_being_tried:
                return bill
            if bill.invoice:
                return await book(sql, bill, bill.collection)
            bill = await _issue(sql, bill, bill.collection)
            reach(job.id, "invoice", "reply_held", "after_reply")
    except documents.CannotIssue as problem:
        async with job.claim.transaction() as sql:
            states.move(sql, job.id, "cancelling", f"No invoice could be issued. {problem}")
            leases.log(sql, job.id, "cancelled", detail=str(problem))
        return await bills.of(job)
    reach(job.id, "invoice", "after_outcome")
    return bill


async def _issue(sql: Sql, bill: Bill, collection: Collection) -> Bill:
    # A forgotten run may have mailed this bill already. One with no charge left no trace of that.
    maybe_mailed = bill.adopted is not None or (
        collection.status in ("not_needed", "carried", "on_terms")
        and await old_copy.has_lost(sql, bill.period)
    )
    status: outbox.Status = "unknown" if maybe_mailed else "pending"
    booked = await book(sql, bill, collection, status=status)
    if booked.state == "invoiced":
        await outbox.notify(sql, f"{bill.id}/issued", "invoice", bill.id, bill.id, status=status)
    await documents.issue_invoice(sql, bill, collection)
    return booked


async def book(
    sql: Sql, bill: Bill, collection: Collection, *, status: outbox.Status = "pending"
) -> Bill:
    """Move the bill to the state that its books imply, and buffer the mail to go with it."""
    if bill.state == "paid":  # Only a lost dispute or a reversed payment changes that.
        return bill
    position = bill.position
    owed_minor = position.owed + (0 if bill.invoice else bill.total_minor)
    state, reason = _implied_state(bill, collection, owed_minor)
    states.move(sql, bill.id, state, reason)
    if state == "written_off":
        journal.post(sql, bill.id, "written_off", max(owed_minor, 0), cause=bill.next_cause)
    elif state == "paid" and owed_minor < 0:
        if collection.status == "succeeded" and position.received > collection.amount_minor:
            await incidents.report_paid_twice(sql, bill, collection.intent_id or "", -owed_minor)
        else:  # It was reduced while the payment was on its way.
            journal.post(sql, bill.id, "credit_used", owed_minor, cause=bill.next_cause)

    if state in ("paid", "carried"):
        paid_minor = collection.amount_minor if state == "carried" else position.received
        settled_minor = max(bill.total_minor + collection.balance_minor - paid_minor, 0)
        about = (bill.id, bill.invoice_cause)
        outbox.buffer(sql, bill.id, "receipt", *about, status=status, settled_minor=settled_minor)
    elif collection.status == "declined" and _is_told(bill, collection):
        await outbox.notify(
            sql,
            f"{bill.id}/failure-{collection.failures}",
            "payment_failed",
            bill.id,
            bill.invoice_cause,
            detail=f"{collection.failure} {_what_next(collection)}".strip(),
            status=status,
        )
    if bill.state in states.OWING and state in ("paid", "written_off"):
        await outbox.drop_unsent(sql, bill.id, *outbox.DEMANDS)
    return replace(bill, state=state)


def _implied_state(bill: Bill, collection: Collection, owed_minor: int) -> tuple[State, str]:
    match collection.status:
        case "processing":
            return "processing", "The bank has not answered yet."
        case "carried":
            return "carried", "Too small to collect by itself, so it joins the next payment."
        case "new" | "declined" if collection.failure_is_ours:
            return "unpaid", f"{collection.failure} Put that right, then use `settlement retry`."
        case "new" | "declined":
            return "unpaid", collection.failure
        case _ if bill.closing == "written_off" and (owed_minor > 0 or bill.state == "written_off"):
            return "written_off", ""
        case "on_terms" if owed_minor > 0:
            return "invoiced", ""
        case "cancelled" if owed_minor > 0:
            return (
                "unpaid",
                "Its payment was cancelled at Stripe. `settlement retry` makes another.",
            )
        case "on_terms":
            return "paid", ""
        case _ if owed_minor > 0:
            return "unpaid", TAKEN_BACK
        case _ if bill.closing == "paid":
            return "paid", "Paid another way."
    return "paid", "Credit notes have left nothing to pay." * (collection.status == "cancelled")


def _is_told(bill: Bill, collection: Collection) -> bool:
    return bool(collection.failures) and not (bill.must_stop or collection.failure_is_ours)


def _what_next(collection: Collection) -> str:
    if collection.retry_in_seconds is None:
        return ""
    days = round(collection.retry_in_seconds / 86400)
    when = "shortly" if days < 1 else "tomorrow" if days == 1 else f"in {days} days"
    return f"We will try again {when}."
