"""Documents as rows for an accountant. Credit notes are negative, so that columns add up."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from settlement.billing.drafts import Document, TaxLine
from settlement.billing.money import to_major
from settlement.documents.view import place_of_supply
from settlement.extras.accountant.sheets import Cell

Row = tuple[Cell, ...]

IDENTITY_COLUMNS = (
    "number",
    "kind",
    "issued_on",
    "period",
    "seller",
    "account",
    "customer",
    "currency",
)
HOME_COLUMNS = ("home_currency", "exchange_rate")
INVOICE_COLUMNS = (
    *IDENTITY_COLUMNS,
    "subtotal",
    "discount",
    "net",
    "tax",
    "total",
    "balance",
    "due",
    "corrects",
    "reason",
    *HOME_COLUMNS,
    "home_net",
    "home_tax",
    "home_total",
)
LINE_COLUMNS = (
    *IDENTITY_COLUMNS,
    "line",
    "line_kind",
    "description",
    "quantity",
    "unit_price",
    "amount",
    "working",
    "first_day",
    "last_day",
    *HOME_COLUMNS,
    "home_amount",
)
TAX_COLUMNS = (
    *IDENTITY_COLUMNS,
    "seller_tax_id",
    "customer_tax_id",
    "customer_country",
    "place_of_supply",
    "sac",
    "taxable_value",
    "tax_name",
    "tax_percent",
    "tax_amount",
    "tax_note",
    "corrects",
    *HOME_COLUMNS,
    "home_taxable_value",
    "home_tax_amount",
)

NO_TAX = TaxLine(name="", percent=Decimal(0), amount_minor=0)


def invoice_rows(document: Document) -> list[Row]:
    draft = document.draft
    amounts_minor = (
        draft.subtotal_minor,
        draft.discount_minor,
        draft.net_minor,
        draft.tax_minor,
        draft.total_minor,
        document.balance_minor,
        document.due_minor,
    )
    amounts = (_signed(document, amount_minor) for amount_minor in amounts_minor)
    net, taxes = [draft.net_minor], [tax.amount_minor for tax in draft.taxes]
    home = _at_home(document, net, taxes, net + taxes)
    return [(*_identity(document), *amounts, document.corrects, document.reason, *home)]


def line_rows(document: Document) -> list[Row]:
    """Discounts are negative lines, so a document's rows add up to its net amount."""
    draft = document.draft
    lines = [(line, 1) for line in draft.lines] + [(line, -1) for line in draft.discounts]
    return [
        (
            *_identity(document),
            position,
            line.kind,
            line.description,
            line.quantity,
            line.unit_price,
            _signed(document, sign * line.amount_minor),
            line.working,
            line.first_day,
            line.last_day,
            *_at_home(document, [sign * line.amount_minor]),
        )
        for position, (line, sign) in enumerate(lines, start=1)
    ]


def tax_rows(document: Document) -> list[Row]:
    """One row for each tax. A return reports untaxed supplies too, so they get a row of zero."""
    return [
        (
            *_identity(document),
            document.seller.tax_id,
            document.customer.tax_id,
            document.customer.country,
            place_of_supply(document),
            document.seller.tax.sac,
            _signed(document, document.draft.net_minor),
            tax.name,
            tax.percent,
            _signed(document, tax.amount_minor),
            document.draft.tax_note,
            document.corrects,
            *_at_home(document, [document.draft.net_minor], [tax.amount_minor]),
        )
        for tax in document.draft.taxes or (NO_TAX,)
    ]


@dataclass(frozen=True)
class Register:
    columns: tuple[str, ...]
    rows: Callable[[Document], list[Row]]


REGISTERS = {
    "invoices": Register(INVOICE_COLUMNS, invoice_rows),
    "lines": Register(LINE_COLUMNS, line_rows),
    "tax": Register(TAX_COLUMNS, tax_rows),
}


def _identity(document: Document) -> Row:
    return (
        document.number,
        document.kind,
        document.issued_on,
        document.period,
        document.seller.name,
        document.account,
        document.customer.name,
        document.draft.currency,
    )


def _at_home(document: Document, *sums: list[int]) -> Row:
    """Each part of a sum is converted by itself, as it is on the document and in the journal."""
    if (exchange := document.exchange) is None:
        return (None,) * (len(HOME_COLUMNS) + len(sums))
    totals = (sum(exchange.convert(part, document.draft.currency) for part in s) for s in sums)
    return (
        exchange.currency,
        exchange.rate,
        *(_signed(document, t, exchange.currency) for t in totals),
    )


def _signed(document: Document, amount_minor: int, currency: str = "") -> Decimal:
    sign = -1 if document.kind == "credit_note" else 1
    return to_major(sign * amount_minor, currency or document.draft.currency)
