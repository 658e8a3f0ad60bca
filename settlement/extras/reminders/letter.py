"""What a reminder says. It is worked out as the mail is sent, so it asks for what is owed then."""

from collections import Counter
from dataclasses import replace

from providers.text import one_line
from settlement.bills.bills import INVOICE_CAUSE
from settlement.documents import figures
from settlement.documents.view import Entry, LineView, View, view_of
from settlement.ledger.sql import Row, Sql
from settlement.mail.outbox import Message

_MOST_NUMBERS = 3

# The reminder's own invoice, and the customer's others that are owed with no payment under way.
_OWED = f"""
    SELECT number, issued_on, due, b.currency, owed, b.id = own.id AS is_own,
        body -> 'customer' ->> 'po_number' AS po_number,
        a.collection = 'automatic' AND pay.status = 'declined' AS waits_for_a_card,
        due < (now() AT TIME ZONE %(timezone)s)::date AS is_late
    FROM messages m JOIN bills own ON own.id = m.bill_id JOIN accounts a ON a.id = own.account
        JOIN bills b ON (b.account, b.seller) = (own.account, own.seller)
        JOIN positions p ON p.bill_id = b.id JOIN payments pay ON pay.bill_id = b.id
        JOIN documents d ON d.cause = {INVOICE_CAUSE}, coalesce(due_on, issued_on) due
    WHERE m.id = %(id)s AND owed > 0 AND (
        b.id = own.id
        OR b.state IN ('invoiced', 'unpaid') AND b.closing IS NULL AND pay.status <> 'new')
    ORDER BY due, number"""


async def with_all_overdue(sql: Sql, message: Message) -> Message:
    invoice = message.document
    owed = await sql.all(_OWED, id=message.id, timezone=invoice.seller.timezone)
    if not (own := next((each for each in owed if each.is_own), None)):
        return message  # It has been settled, so the outbox is about to drop this.
    overdue = [each for each in owed if each.is_late or each.due <= own.due]
    settled_minor = invoice.draft.total_minor + invoice.balance_minor - own.owed
    invoice = invoice.model_copy(update={"settled_since_minor": settled_minor})
    # With a due date, a declined invoice also says how to pay by transfer.
    view = view_of(invoice.model_copy(update={"due_on": own.due}))
    if not any(each.waits_for_a_card for each in overdue):
        view = replace(view, portal_url="")
    if len(overdue) > 1:
        view = _of_several(view, overdue, invoice.seller.bank_details)
    return replace(message, document=invoice, view=view)


def _of_several(view: View, overdue: list[Row], bank_details: str | None) -> View:
    """Shaped like an invoice with a line for each, so that any layout can show it."""
    owed: Counter[str] = Counter()
    for each in overdue:
        owed[each.currency] += each.owed
    total = " and ".join(figures.money(minor, currency) for currency, minor in owed.items())
    numbers = ", ".join(one_line(each.number) for each in overdue[:_MOST_NUMBERS])
    if more := len(overdue[_MOST_NUMBERS:]):
        numbers += f" and {more} more"
    issued = sorted(each.issued_on for each in overdue)
    bank = ", ".join(filter(None, map(one_line, (bank_details or "").splitlines())))
    return replace(
        view,
        kind="overdue",
        title="Invoices",
        number=numbers,
        issued_on=" to ".join(dict.fromkeys(map(figures.day, (issued[0], issued[-1])))),
        period=f"{len(overdue)} invoices",
        due_on=figures.day(overdue[0].due),
        po_number="",
        lines=tuple(map(_line, overdue)),
        totals=(),
        outcome=Entry("Total overdue", total, strong=True),
        notes=(
            "Please pay by bank transfer, quoting each invoice's number. "
            + (bank or "Write to us for our bank details."),
        ),
    )


def _line(invoice: Row) -> LineView:
    order = f" (purchase order {invoice.po_number})" if invoice.po_number else ""
    description = one_line(f"{invoice.number}{order}, due {figures.day(invoice.due)}")
    return LineView(description, "", "", "", figures.money(invoice.owed, invoice.currency))
