"""The sales side of a tax return, from the documents issued in its months. Nothing is filed."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal

from settlement.billing import deadlines
from settlement.billing.drafts import Document
from settlement.billing.money import home_currency, to_major
from settlement.billing.periods import Period
from settlement.billing.tax import HOME_TAXES
from settlement.config import Settings
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.extras.accountant import gstr1
from settlement.extras.accountant.home import FIRST_ISSUED, Rates, need_rates
from settlement.extras.accountant.sheets import Cell, Sheet
from settlement.extras.accountant.supplies import Supply
from settlement.ledger.sql import Sql

_TRACE = (
    *("number", "kind", "issued_on", "corrects", "account", "customer", "customer_tax_id"),
    *("country", "section", "currency", "net", "tax", "exchange_rate", "home_net", "home_tax"),
)
_ABROAD = ("country", "percent", "currency", "net", "tax", "documents")


@dataclass(frozen=True)
class TaxReturn:
    seller: str
    scheme: str
    first: Period
    last: Period
    currency: str
    figures: dict[str, int]
    """In minor units: `box_1` and `box_6`, or `taxable_value` and each of the GST taxes."""
    sheets: dict[str, Sheet]
    """`documents` traces every figure. The rest are the return's own sections."""
    warnings: list[str]


async def tax_return(
    sql: Sql, settings: Settings, seller: str, first: Period, last: Period
) -> TaxReturn:
    settings.check_seller(seller)
    company = settings.sellers[seller]
    if company.tax.scheme == "flat":
        raise SettlementError(
            f"The seller {seller} has no VAT or GST return. For its tax register, run: "
            f"settlement export {first} --seller {seller} --by-issue-date --only tax"
        )
    if last < first:
        raise SettlementError(f"{last} comes before {first}. Give the earlier month first.")
    supplies = await _supplies(sql, seller, first, last)
    missing = [(s.document.draft.currency, s.rate_day) for s in supplies if not s.document.exchange]
    need_rates(missing, company.country, "The return")
    currency = home_currency(company.country) or _only_currency(supplies, seller)

    net_minor, taxes = sum(each.net_minor for each in supplies), Counter[str]()
    for each in supplies:
        taxes.update(each.taxes_minor)
    if company.tax.scheme == "vat":
        figures, sheets, section = {"box_1": taxes["VAT"], "box_6": net_minor}, {}, _vat_section
    else:
        figures = {"taxable_value": net_minor} | {n.lower(): taxes[n] for n in HOME_TAXES[1:]}
        sheets, section = gstr1.sheets(supplies), gstr1.section
    trace = Sheet(_TRACE, [_traced(each, section(each)) for each in supplies])
    sheets |= {"consumers_abroad": _consumers_abroad(supplies), "documents": trace}
    warnings = _warnings(company.tax_id, supplies) + [
        f"The seller {name} issued documents under the same tax id. They aren't included."
        for name in await _sharing_a_tax_id(sql, seller, company.tax_id, first, last)
    ]
    return TaxReturn(seller, company.tax.scheme, first, last, currency, figures, sheets, warnings)


async def _supplies(sql: Sql, seller: str, first: Period, last: Period) -> list[Supply]:
    rates = await Rates.load(sql)
    rows = await sql.all(
        f"""SELECT {documents.COLUMNS}, series, {FIRST_ISSUED},
                (SELECT total_minor FROM documents
                 WHERE number = coalesce(d.body ->> 'corrects', d.number)) AS invoice_minor
            FROM documents d
            WHERE seller = %(seller)s AND issued_on BETWEEN %(first)s AND %(last)s
              AND {documents.IS_OURS}
            ORDER BY kind DESC, series, sequence""",
        seller=seller,
        first=first.first_day,
        last=last.last_day,
    )
    return [
        Supply(
            rates.fill(documents.from_row(row), row.first_issued_on),
            row.series,
            row.first_issued_on,
            row.invoice_minor,
        )
        for row in rows
    ]


async def _sharing_a_tax_id(
    sql: Sql, seller: str, tax_id: str | None, first: Period, last: Period
) -> list[str]:
    rows = await sql.all(
        """SELECT DISTINCT seller FROM documents
           WHERE seller <> %(seller)s AND issued_on BETWEEN %(first)s AND %(last)s
             AND body -> 'seller' ->> 'tax_id' = %(tax_id)s ORDER BY 1""",
        seller=seller,
        tax_id=tax_id,
        first=first.first_day,
        last=last.last_day,
    )
    return [row.seller for row in rows]


def _only_currency(supplies: list[Supply], seller: str) -> str:
    """For a seller whose country's own currency can't be billed in."""
    if len(found := {each.document.draft.currency for each in supplies}) != 1:
        raise SettlementError(
            f"The documents of {seller} are not in one currency, and its country's isn't "
            "supported. Use `settlement export --by-issue-date`, and convert them yourself."
        )
    return found.pop()


def _vat_section(supply: Supply) -> str:
    return "boxes 1 and 6" if "VAT" in supply.taxes_minor else "box 6"


def _traced(supply: Supply, section: str) -> list[Cell]:
    document, draft, customer = supply.document, supply.document.draft, supply.document.customer
    return [
        *(document.number, document.kind, document.issued_on, document.corrects),
        *(document.account, customer.name, customer.tax_id, customer.country, section),
        draft.currency,
        to_major(supply.sign * draft.net_minor, draft.currency),
        to_major(supply.sign * draft.tax_minor, draft.currency),
        supply.exchange.rate,
        supply.major(supply.net_minor),
        supply.major(sum(supply.taxes_minor.values())),
    ]


def _consumers_abroad(supplies: list[Supply]) -> Sheet:
    """Other countries' tax is declared to them, so it stays in the currency of its invoices."""
    groups: dict[tuple[str, Decimal, str], list[Supply]] = defaultdict(list)
    for each in supplies:
        draft = each.document.draft
        for tax in (tax for tax in draft.taxes if tax.name not in HOME_TAXES):
            groups[each.document.customer.country, tax.percent, draft.currency].append(each)
    rows: list[list[Cell]] = []
    for (country, percent, currency), own in sorted(groups.items()):
        net_minor = sum(each.sign * each.document.draft.net_minor for each in own)
        tax_minor = sum(each.sign * each.document.draft.tax_minor for each in own)
        amounts = (to_major(minor, currency) for minor in (net_minor, tax_minor))
        rows.append([country, percent, currency, *amounts, len(own)])
    return Sheet(_ABROAD, rows)


def _is_late(document: Document) -> bool:
    month = Period.holding(document.period)
    is_new = document.kind == "invoice" and not document.replaces
    return is_new and deadlines.is_late(document.seller, month, document.issued_on)


def _warnings(tax_id: str | None, supplies: list[Supply]) -> list[str]:
    issued = [each.document for each in supplies]
    late = sorted({Period.holding(each.period) for each in issued if _is_late(each)})
    warnings = [deadlines.late_invoices(month) for month in late]
    warnings += dict.fromkeys(filter(None, map(deadlines.late_credit_note, issued)))
    if others := [each.number for each in issued if each.seller.tax_id != tax_id]:
        warnings.append(f"{others[0]} and perhaps more were issued under another tax id.")
    return warnings
