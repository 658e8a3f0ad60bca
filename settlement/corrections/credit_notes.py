"""Issue a ticket's credit note, and decide where the amount goes when no money goes with it."""

from settlement.billing.money import spoken
from settlement.bills import approval, bills
from settlement.bills.bills import Bill
from settlement.bills.states import OWING
from settlement.books import journal
from settlement.config import Settings
from settlement.corrections import limits, refunds
from settlement.corrections.refunds import Ticket
from settlement.documents import documents
from settlement.ledger import leases
from settlement.ledger.sql import Sql
from settlement.mail import outbox
from settlement.payments import incidents

CREDIT_SPENT = "A bill has used that credit since this was asked for, so nothing was paid."

# Credit that has gone back by transfer, though the books have it until that is approved.
_SENT = """reference IS NOT NULL AND r.state = 'awaiting_approval'
    AND (b.account, b.currency) = (%(account)s, %(currency)s)"""


async def issue(sql: Sql, settings: Settings, ticket: Ticket) -> None:
    """Issue a ticket's credit note, which its thread then mails. Safe to repeat."""
    bill = await bills.lock(sql, ticket.bill_id)
    await refunds.set_state(sql, ticket.id, "refunded")
    buffer_mail(sql, ticket, "pending")
    if ticket.is_credited:  # A refund that failed late, and has now been paid.
        return
    if ticket.reference:
        # It has been sent, so if a bill has used the credit meanwhile, the next one collects it.
        about = (bill.account, ticket.amount_minor, bill.currency, ticket.id, ticket.reference)
        journal.post_paid_back(sql, *about)
    if not ticket.noted_minor:
        return
    if not ticket.moves_money:
        await absorb(sql, bill, ticket.amount_minor, ticket.id)
    elif not bill.unwinding:
        await _absorb_if_settled(sql, bill, ticket)
    await documents.issue_credit_note(
        sql,
        bill,
        settings,
        cause=ticket.id,
        amount_minor=ticket.noted_minor,
        # The model's words are for the approver, and never reach the customer.
        reason=(ticket.message is None and ticket.reason) or "Refund",
        is_refunded=ticket.moves_money,
    )


async def _absorb_if_settled(sql: Sql, bill: Bill, ticket: Ticket) -> None:
    """Until its credit note, a refund is a debt, which may have been paid or written off."""
    debt_minor = max(-await limits.owed_back(sql, bill), 0)
    if debt_minor < ticket.noted_minor and not await incidents.is_paid_twice(sql, bill):
        # Of a bill that is owing, `absorb` takes the debt first by itself.
        settled_minor = ticket.noted_minor - (0 if bill.state in OWING else debt_minor)
        await absorb(sql, bill, settled_minor, ticket.id)


async def issue_or_ask(sql: Sql, settings: Settings, ticket: Ticket) -> None:
    """Issue the credit note of a ticket that moves no money, or ask for approval first."""
    if await approval.seek(sql, settings.approval, ticket.subject, ticket.question(settings)):
        await refunds.set_state(sql, ticket.id, "awaiting_approval")
    else:
        await issue(sql, settings, ticket)


async def refuse(sql: Sql, ticket: Ticket, why: str) -> None:
    """End a ticket. If its refund failed late, what is still owed for it becomes credit."""
    await refunds.set_state(sql, ticket.id, "refused", why)
    bill = await bills.lock(sql, ticket.bill_id)
    if ticket.is_credited and bill.state != "cancelling":  # Which returns all that is owed.
        left_minor = min(await limits.owed_back(sql, bill), ticket.amount_minor)
        if left_minor > 0:
            journal.post(sql, bill.id, "credit_used", -left_minor, cause=bill.next_cause)
            why = f"{why} {spoken(left_minor, bill.currency)} is credit on the account instead."
            await refunds.set_state(sql, ticket.id, "refused", why)


def buffer_mail(sql: Sql, ticket: Ticket, status: outbox.Status) -> None:
    if ticket.noted_minor:
        outbox.buffer(sql, ticket.id, "credit_note", ticket.bill_id, ticket.id, status=status)


async def absorb(sql: Sql, bill: Bill, amount_minor: int, cause: str) -> None:
    """Reduce what is owed, was written off or was carried. Only what was paid becomes credit."""
    position, left_minor = bill.position, amount_minor
    if bill.state in OWING:
        left_minor -= min(left_minor, max(position.owed, 0))
        await leases.wake(sql, bill.id)
    recovered_minor = min(left_minor, position.written_off)
    journal.post(sql, bill.id, "written_off", -recovered_minor, cause=cause)
    uncarried_minor = min(left_minor - recovered_minor, max(position.carried, 0))
    await uncarry(sql, bill, uncarried_minor, cause)
    paid_minor = left_minor - recovered_minor - uncarried_minor
    kept_minor = position.received - position.returned + position.credit_used
    unwithheld_minor = min(max(paid_minor - kept_minor, 0), position.withheld)
    journal.post(sql, bill.id, "withheld", -unwithheld_minor, cause=cause)
    journal.post(sql, bill.id, "credit_used", unwithheld_minor - paid_minor, cause=cause)


async def uncarry(sql: Sql, bill: Bill, amount_minor: int, cause: str) -> None:
    """Take back a carried amount: from the account's balance, or from the bill that it joined."""
    journal.post(sql, bill.id, "carried", -amount_minor, cause=cause)
    if bill.joined and amount_minor > 0:
        later, cause = await bills.lock(sql, bill.joined), f"{cause}/joined"
        journal.post(sql, later.id, "carried", amount_minor, cause=cause)
        await absorb(sql, later, amount_minor, cause)


async def take_back_credit(sql: Sql, bill: Bill, cause: str, most_minor: int | None = None) -> None:
    """The credit that this invoice's payments were turned into, as far as it is still unspent."""
    given_minor = -bill.position.credit_used
    if most_minor is not None:
        given_minor = min(given_minor, most_minor)
    if given_minor > 0:
        balance_minor = await journal.locked_balance(sql, bill.account, bill.currency)
        sent = await refunds.select(sql, _SENT, account=bill.account, currency=bill.currency)
        unspent_minor = max(-balance_minor - sum(each.amount_minor for each in sent), 0)
        journal.post(sql, bill.id, "credit_used", min(given_minor, unspent_minor), cause=cause)
