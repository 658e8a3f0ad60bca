"""Reduce an invoice with a credit note, which moves no money."""

from settlement.billing.money import parse_amount, spoken
from settlement.config import Settings
from settlement.corrections import credit_notes, limits, refunds, tickets
from settlement.errors import SettlementError
from settlement.gate import Signature, Target, deciding, one_line
from settlement.ledger.sql import Database, Row


async def credit_note(
    database: Database,
    settings: Settings,
    invoice: str,
    amount: str,
    ticket: str,
    signature: Signature,
) -> str:
    """Ask for a credit note, and return its ticket's thread. Asking twice is asking once."""
    signature.need_reason()
    ticket, found = (
        one_line(ticket, "ticket", most=100),
        await find_document(database, invoice, "invoice"),
    )
    async with deciding(database, month_of(found), signature, "credit_requested", ticket) as (
        sql,
        _,
    ):
        bill = await tickets.invoiced_bill(sql, invoice)
        amount_minor = parse_amount(amount, bill.currency)
        for earlier in await refunds.select(sql, "ticket = %(ticket)s", ticket=ticket):
            if earlier.noun != "credit note" or (earlier.bill_id, earlier.amount_minor) != (
                bill.id,
                amount_minor,
            ):
                raise SettlementError(f"The ticket {ticket} has been used. Give another.")
            return earlier.id
        if bill.unwinding:
            raise SettlementError(f"{invoice} was cancelled, which credits all of it.")
        if amount_minor > (left_minor := await limits.creditable(sql, bill)):
            left = spoken(left_minor, bill.currency)
            raise SettlementError(f"Only {left} of {invoice} is left to credit.")
        opened = await refunds.open_ticket(
            sql,
            ticket,
            bill.id,
            amount_minor,
            by=signature.by,
            why=signature.why,
            moves_money=False,
        )
        await credit_notes.issue_or_ask(sql, settings, opened)
        return opened.id


async def find_document(database: Database, number: str, kind: str | None = None) -> Row:
    async with database.session() as sql:
        row = await sql.one(
            """SELECT kind, cause, bill_id, account, period
               FROM documents JOIN bills ON id = bill_id WHERE number = %(number)s""",
            number=number,
        )
    if row is None or kind not in (None, row.kind):
        raise SettlementError(
            f"There is no {kind or 'invoice or credit note'} {number!r}. "
            "`settlement statement ACCOUNT` lists the numbers."
        )
    return row


def month_of(document: Row) -> Target:
    return Target(document.account, document.period)
