"""Ask for a refund. The ticket is its identity, so asking twice is asking once."""

from settlement.billing.money import parse_amount, spoken
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.config import Settings
from settlement.corrections import credit_notes, from_credit, limits, refunds, reversals
from settlement.corrections.refunds import Ticket
from settlement.errors import SettlementError
from settlement.gate import Signature, one_line
from settlement.job import Services
from settlement.ledger import grants, leases
from settlement.ledger.sql import Database, Sql
from settlement.notes.answers import MOST_CHARACTERS
from settlement.payments import incidents


async def request(
    database: Database,
    invoice: str,
    ticket: str,
    signature: Signature,
    *,
    amount: str | None = None,
    message: str | None = None,
) -> str:
    """Give an amount, or a support message for the model to read. Returns the refund's thread."""
    ticket = one_line(ticket, "ticket", most=100)
    if message is not None:
        message = one_line(message.replace("\0", ""), "message", most=MOST_CHARACTERS)
    thread_id = refunds.thread_of(ticket)
    async with database.transaction() as sql:
        bill = await invoiced_bill(sql, invoice)
        amount_minor = None if amount is None else parse_amount(amount, bill.currency)
        await leases.enqueue(sql, "refund", thread_id)
        await leases.lock(sql, thread_id)
        earlier = next(iter(await refunds.select(sql, "r.id = %(id)s", id=thread_id)), None)
        if earlier and await is_used(sql, earlier, amount_minor):
            await ask_again(sql, earlier, bill, amount_minor, signature)
            return thread_id
        if await journal.entered(sql, thread_id, "returned"):
            raise SettlementError(f"The ticket {ticket} has paid credit back. Give another.")
        _check_refundable(bill)
        await refunds.open_ticket(
            sql, ticket, bill.id, amount_minor, by=signature.by, why=signature.why, message=message
        )
        signature.log(sql, thread_id, "refund_requested", ticket)
    return thread_id


async def adopt_by_invoice(
    database: Database,
    services: Services,
    invoice: str,
    refund_id: str,
    ticket: str,
    signature: Signature,
) -> str:
    async with database.session() as sql:
        bill = await invoiced_bill(sql, invoice)
    if payments := services.payments.get(bill.seller):
        await reversals.catch_up(database, payments, bill)
    async with database.transaction() as sql:
        return await adopt(sql, services.workspace.settings, bill.id, refund_id, ticket, signature)


async def adopt(
    sql: Sql, settings: Settings, bill_id: str, refund_id: str, ticket: str, signature: Signature
) -> str:
    """Give a refund that was made at the provider its credit note. Returns its ticket's thread."""
    bill, ticket = await bills.lock(sql, bill_id), one_line(ticket, "ticket", most=100)
    if done := await refunds.select(sql, "adopted = %(id)s", id=refund_id):
        return done[0].id
    if not (amount_minor := (await incidents.open_on(sql, bill, "stray_refund")).get(refund_id)):
        raise SettlementError(
            f"Stripe has no refund {refund_id} of {bill.invoice} that lacks a credit note. "
            "To see which do, run: settlement reconcile"
        )
    signature.need_approver_if_large(settings, amount_minor, bill.currency)
    if await refunds.select(sql, "ticket = %(ticket)s", ticket=ticket):
        raise SettlementError(f"The ticket {ticket} has been used. Give another, or none.")
    incidents.dismiss(sql, "stray_refund", refund_id, f"Adopted by {signature.by}.")
    # The refund stands as a debt until now. Any credit that the invoice gave pays that first.
    debt_minor = max(-await limits.owed_back(sql, bill), 0)
    credit_minor = min(await from_credit.available(sql, bill, of_any_kind=True), debt_minor)
    noted_minor = min(max(amount_minor - credit_minor, 0), await limits.creditable(sql, bill))
    signature.log(sql, bill.id, "resolved", f"adopt {refund_id}")
    opened = await refunds.open_ticket(
        sql, ticket, bill.id, amount_minor, by=signature.by, why=signature.why, adopted=refund_id
    )
    from_credit.take(sql, bill, opened, amount_minor - noted_minor)
    await credit_notes.issue(sql, settings, await refunds.load(sql, opened.id))
    return opened.id


async def is_used(sql: Sql, earlier: Ticket, amount_minor: int | None) -> bool:
    """Whether an earlier request has used this ticket up.

    A refusal that granted nothing hasn't, and nor has a message that is still unread.
    """
    if earlier.state == "refused":
        return await grants.find(sql, earlier.subject) is not None
    return bool(earlier.amount_minor) or amount_minor is None


async def ask_again(
    sql: Sql, earlier: Ticket, bill: Bill, amount_minor: int | None, signature: Signature
) -> None:
    if (
        not earlier.moves_money
        or earlier.bill_id != bill.id
        or amount_minor not in (None, earlier.amount_minor)
    ):
        part = spoken(earlier.amount_minor, earlier.currency) if earlier.amount_minor else "part"
        raise SettlementError(
            f"The ticket {earlier.ticket} is for {part} of {earlier.invoice}. "
            "Another refund needs another ticket."
        )
    if earlier.state == "failed":
        await refunds.set_state(sql, earlier.id, "requested")
        signature.log(sql, earlier.id, "refund_requested", f"{earlier.ticket}, again")
        await leases.wake(sql, earlier.id)
    else:
        await leases.recheck(sql, [earlier.id])


async def invoiced_bill(sql: Sql, invoice: str) -> Bill:
    row = await sql.one(
        "SELECT bill_id FROM documents WHERE number = %(number)s AND kind = 'invoice'",
        number=invoice,
    )
    if row is None:
        raise SettlementError(
            f"There is no invoice {invoice!r}. `settlement status MONTH` lists the numbers."
        )
    if (bill := await bills.load(sql, row.bill_id)).invoice != invoice:
        raise SettlementError(f"{invoice} has been replaced by {bill.invoice}. Use that number.")
    bill.check_is_ours()
    return bill


def _check_refundable(bill: Bill) -> None:
    if bill.unwinding:
        raise SettlementError(f"{bill.invoice} was cancelled, which refunds what was paid.")
    if not bill.collection or bill.collection.status != "succeeded":
        raise SettlementError(
            f"Nothing has been collected through Stripe for {bill.invoice}, so there is nothing "
            "to refund. Use `settlement credit-note`, or `settlement cancel`. To return credit "
            "by transfer, use `settlement pay-back`."
        )
