"""Credit for days that the system before ours billed, whose invoice we know only by its term."""

from collections.abc import Sequence

from settlement.billing import wording
from settlement.billing.differences import Difference
from settlement.billing.drafts import Document, Draft, Line
from settlement.billing.inclusive import Priced, taxed
from settlement.billing.pricing import Pricing
from settlement.billing.tax import levy
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.corrections.refunds import Ticket
from settlement.documents import exchange
from settlement.ledger.sql import Sql
from settlement.payments import opening


async def stand_in(
    sql: Sql, pricing: Pricing, difference: Difference, waiting: Sequence[Ticket]
) -> str:
    """The id of a bill for a credit note to be against. Hold the account's lock."""
    inputs, draft = pricing.inputs, _draft(pricing, difference)
    for ticket in waiting:
        if (await bills.load(sql, ticket.bill_id)).draft == draft:
            return ticket.bill_id
    day = min(each.term_start for each in difference.items)
    period = await opening.next_period(sql, inputs.account, day)
    invoice = Document(
        kind="invoice",
        number=f"OLD-{bills.key_part(inputs.account)}-{period}",
        term=_term(difference),
        issued_on=day,
        account=inputs.account,
        period=period,
        seller=inputs.seller,
        customer=inputs.customer,
        draft=draft,
        exchange=await exchange.on(sql, inputs.seller, draft.currency, day),
    )
    row = await sql.one("SELECT seller FROM accounts WHERE id = %(id)s", id=inputs.account)
    return await opening.add_paid(sql, row.seller, invoice)


def stands_for(bill: Bill, pricing: Pricing) -> list[Difference]:
    """The reduction that this stand-in was made for, unless that has changed."""
    return [each for each in pricing.owed_elsewhere if _draft(pricing, each) == bill.draft]


async def question(sql: Sql, bill: Bill, difference: Difference) -> str:
    unpaid = await opening.unpaid(sql, bill.account, bill.currency)
    numbers = ", ".join(each.invoice or "" for each in unpaid)
    return (
        f"{_term(difference)} was billed before Settlement. Check that it was invoiced as the rows "
        "describe it, and hasn't been credited there."
        + f" It will come off what is unpaid from then ({numbers})."
        * bool(unpaid)
    )


def _term(difference: Difference) -> str:
    fee = [e for e in difference.billed if e.source == "elsewhere" and e.kind == "fee"][-1]
    return f"{fee.label}, {wording.span(fee.term_start, fee.term_end)}"


def _draft(pricing: Pricing, difference: Difference) -> Draft:
    """Taxed as the account is today, since we have no record of how it was."""
    group, words = difference.group, f"Part of {_term(difference)}"
    line = Line.single("fee", words, difference.shares["elsewhere"], group.currency)
    tax = levy(pricing.inputs.seller, pricing.inputs.customer)
    return taxed(group.currency, [Priced(line, group.includes_tax)], [], tax)
