"""A refund by ticket: reserve it, have it approved, spend the grant, and account for it."""

from providers.contracts import Refund
from settlement.billing.money import spoken
from settlement.bills import approval, bills
from settlement.bills.bills import Bill
from settlement.corrections import credit_notes, from_credit, limits, refunds, reversals, send_back
from settlement.corrections.refunds import State, Ticket
from settlement.job import Job
from settlement.ledger import attempts, leases
from settlement.ledger.attempts import Outcome
from settlement.ledger.killpoints import reach
from settlement.ledger.pauses import Hold, Wait
from settlement.ledger.sql import Sql
from settlement.notes import ask
from settlement.notes.proposals import propose_refund
from settlement.payments import incidents


async def load(job: Job) -> tuple[Ticket, Bill]:
    async with job.claim.database.session() as sql:
        ticket = await refunds.load(sql, job.id)
        return ticket, await bills.load(sql, ticket.bill_id)


async def propose(job: Job) -> None:
    """Have the model read the support message, if that is all that the ticket has."""
    ticket, bill = await load(job)
    if ticket.amount_minor or ticket.state != "requested":
        return
    await reversals.catch_up(job.claim.database, job.payments(bill.seller), bill)
    async with job.claim.database.session() as sql:
        left_minor = await _refundable(sql, ticket, await bills.load(sql, bill.id))
    try:
        proposal = await ask.ask(
            job,
            bill.period,
            lambda model: propose_refund(
                model, ticket.message or "", currency=bill.currency, refundable_minor=left_minor
            ),
        )
    except Hold as hold:
        problem = hold.reason
    else:
        problem = proposal.problem
    async with job.claim.transaction() as sql:
        if await refunds.load(sql, job.id) != ticket:  # A person has given an amount meanwhile.
            return
        if problem:
            await refunds.set_state(sql, job.id, "refused", f"{problem} Ask again with --amount.")
        else:
            await refunds.store_proposal(
                sql, job.id, proposal.amount_minor, ticket.reason or proposal.reason, proposal.quote
            )
    reach(job.id, "model", "after_outcome")


async def check_entitlement(job: Job) -> State:
    """Reserve the amount against the payment and mint the grant, or refuse."""
    ticket, bill = await load(job)
    if ticket.state != "requested" or not ticket.amount_minor:
        return ticket.state
    at_provider = await reversals.catch_up(job.claim.database, job.payments(bill.seller), bill)
    async with job.claim.transaction() as sql:
        bill = await bills.lock(sql, bill.id)
        if (ticket := await refunds.load(sql, job.id)).state != "requested":
            return ticket.state
        if why := await _objection(sql, ticket, bill, at_provider):
            await credit_notes.refuse(sql, ticket, why)
            return "refused"
        if not ticket.is_credited:
            refunds.set_from_credit(sql, job.id, await _from_credit(sql, ticket, bill))
        pause = await approval.seek(
            sql, job.settings.approval, ticket.subject, ticket.question(job.settings)
        )
        state: State = "awaiting_approval" if pause else "granted"
        await refunds.set_state(sql, job.id, state)
    return state


async def _objection(sql: Sql, ticket: Ticket, bill: Bill, at_provider: list[Refund]) -> str:
    # A ticket with a credit note failed late, and is owed whatever became of the bill.
    if bill.unwinding and not ticket.is_credited:
        return refunds.CANCELLED
    for refund in at_provider:
        if refund.metadata.get("settlement_refund") != ticket.id or refund.status == "failed":
            continue
        for other in await refunds.select(sql, "adopted = %(id)s", id=refund.id):
            return f"Stripe has already made this refund, and it is on record as {other.ticket}."
        if refund.amount_minor == ticket.amount_minor:  # A restore has forgotten it.
            return ""
        return (
            f"Stripe has already refunded {spoken(refund.amount_minor, bill.currency)} for "
            f"{ticket.ticket} ({refund.id}). Ask with that amount to put it on record."
        )
    if not (ticket.is_credited or ticket.pays_back):
        for other in await refunds.of_bill(sql, bill.id):
            if other.corrects and other.state == "awaiting_approval":
                return (
                    f"A credit note on {bill.invoice} waits for approval ({other.ticket}), and may "
                    "be the same money. Approve or reject that, and then ask again."
                )
    left_minor = await _refundable(sql, ticket, bill)
    if ticket.amount_minor <= left_minor:
        return ""
    if ticket.pays_back:
        return f"Only {spoken(left_minor, bill.currency)} of credit can go back to that card."
    if not left_minor:
        return f"Nothing is left of {bill.invoice} to refund."
    return f"Only {spoken(left_minor, bill.currency)} of {bill.invoice} is left to refund."


async def _refundable(sql: Sql, ticket: Ticket, bill: Bill) -> int:
    left_minor = await limits.returnable(sql, bill, ticket.id)
    if ticket.is_credited:
        return min(left_minor, max(-bill.position.owed, 0))
    credit_minor = await from_credit.available(sql, bill, ticket.id, of_any_kind=ticket.pays_back)
    outside_minor = await incidents.refunded_outside(sql, bill.account, bill.currency)
    notable_minor = 0 if ticket.pays_back else await limits.creditable(sql, bill, ticket.id)
    return min(left_minor, max(credit_minor - outside_minor, 0) + notable_minor)


async def _from_credit(sql: Sql, ticket: Ticket, bill: Bill) -> int:
    credit_minor = await from_credit.available(sql, bill, ticket.id, of_any_kind=ticket.pays_back)
    return min(credit_minor, ticket.amount_minor)


class _CreditSpent(Exception):
    """A bill has used the credit since the ticket was granted."""


async def _take_credit(sql: Sql, ticket: Ticket) -> None:
    """Take the part of a refund that comes from the account's credit.

    It is worked out again, since a run may have given credit or used it while the ticket waited.
    """
    bill = await bills.load(sql, ticket.bill_id)
    credit_minor = await _from_credit(sql, ticket, bill)
    planned_minor = ticket.amount_minor if ticket.pays_back else ticket.from_credit_minor
    if credit_minor < planned_minor:
        raise _CreditSpent
    from_credit.take(sql, bill, ticket, credit_minor)


async def seek_approval(job: Job) -> Wait | None:
    """Return what the refund waits for, or None once there is nothing to wait for."""
    async with job.claim.transaction() as sql:
        ticket = await _locked(sql, job)
        if ticket.state not in ("awaiting_approval", "granted"):
            return None
        pause = await approval.seek(
            sql, job.settings.approval, ticket.subject, ticket.question(job.settings)
        )
        if isinstance(pause, Hold):
            await credit_notes.refuse(sql, ticket, pause.reason)
            return None
        await refunds.set_state(sql, job.id, "awaiting_approval" if pause else "granted")
    return pause


async def _locked(sql: Sql, job: Job) -> Ticket:
    """Load the ticket, with its bill locked.

    A cancel refuses unspent refunds from the bill's thread, under the same lock.
    """
    await bills.lock(sql, (await refunds.load(sql, job.id)).bill_id)
    return await refunds.load(sql, job.id)


async def pay(job: Job) -> State:
    ticket, bill = await load(job)
    if ticket.state not in ("granted", "processing"):
        return ticket.state

    async def authorise(sql: Sql) -> None:
        if (now := await _locked(sql, job)).state not in ("granted", "processing"):
            raise approval.NotApproved
        await approval.spend(
            sql, job.settings.approval, ticket.subject, ticket.question(job.settings)
        )
        if now.state == "granted" and not now.is_credited:
            await _take_credit(sql, now)
        await refunds.set_state(sql, job.id, "processing")

    async def record(sql: Sql, outcome: Outcome) -> None:
        if outcome.status == "rejected":
            await refunds.reopen(sql, ticket, outcome.detail)
        elif outcome.code == send_back.MADE_EARLIER and outcome.status == "succeeded":
            credit_notes.buffer_mail(sql, await refunds.load(sql, job.id), "unknown")

    try:
        outcome = await send_back.send_back(
            job, bill, "refund", ticket.amount_minor, authorise=authorise, record=record
        )
    except approval.NotApproved:
        return "awaiting_approval"
    except _CreditSpent:
        async with job.claim.transaction() as sql:
            await _locked(sql, job)
            await refunds.set_state(sql, job.id, "refused", credit_notes.CREDIT_SPENT)
        return "refused"
    if outcome.status == "succeeded":
        return "processing"
    await _wake_unwind(job)
    return "failed"


async def issue_credit_note(job: Job) -> None:
    reach(job.id, "credit", "before_intent")
    async with job.claim.transaction() as sql:
        reach(job.id, "credit", "after_intent")
        ticket = await _locked(sql, job)
        attempt = await attempts.current(sql, f"{job.id}/refund")
        if not attempt or attempt.outcome.status != "succeeded":
            return
        await credit_notes.issue(sql, job.settings, ticket)
        reach(job.id, "credit", "reply_held", "after_reply")
    reach(job.id, "credit", "after_outcome")
    await _wake_unwind(job)


async def _wake_unwind(job: Job) -> None:
    """A cancel waits for refunds under way. Wake it holding no lock, or the two could deadlock."""
    _, bill = await load(job)
    if bill.unwinding and bill.state != "cancelled":
        async with job.claim.database.session() as sql:
            await leases.wake(sql, bill.id)
