"""The journal as Xero's manual journal import: one a month, in the seller's currency.

Xero builds the VAT return from each line's tax rate, and books the tax itself. So a sale is one
line with its VAT included, and the VAT has no line of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import TextIO

from settlement.billing.money import round_half_up, to_major
from settlement.billing.periods import Period
from settlement.config import Settings
from settlement.config.settings import XeroSettings
from settlement.errors import SettlementError
from settlement.extras.accountant.entries import Entry
from settlement.extras.accountant.home import need_rates
from settlement.extras.accountant.journal_formats import book_name
from settlement.extras.accountant.sheets import Cell, write_sheet

MOST_LINES = 300

_COLUMNS = (
    *("*Narration", "*Date", "Description", "*AccountCode", "*TaxRate", "*Amount"),
    *("TrackingName1", "TrackingOption1", "TrackingName2", "TrackingOption2"),
)
_UK_RATES = {"20": "20% (VAT on Income)", "5": "5% (VAT on Income)", "0": "Zero Rated Income"}
_NO_VAT = Decimal(0)

Line = tuple[str, str, Decimal | None]
"""Its words, its book, and the percentage of VAT if it is a sale."""


def has_sales_rates(settings: Settings, seller: str) -> bool:
    """Xero's rates differ by country, so outside the UK they have to be named."""
    company, codes = settings.sellers[seller], settings.xero.get(seller, XeroSettings())
    return company.tax.scheme == "vat" and (company.country == "GB" or bool(codes.sales_rates))


def write(target: TextIO, entries: list[Entry], settings: Settings, seller: str) -> int:
    """Return the number of lines."""
    country = settings.sellers[seller].country
    need_rates([(e.currency, e.rate_day) for e in entries if not e.exchange], country, "Xero")
    codes = settings.xero.get(seller, XeroSettings())
    untaxed = codes.tax_rate or ("No VAT" if country == "GB" else "Tax Exempt")
    names = (_UK_RATES if country == "GB" else {"0": untaxed}) | codes.sales_rates
    months, rows = defaultdict(list), list[list[Cell]]()
    for each in entries:
        months[Period.of(each.day)].append(each)
    for own in months.values():
        narration, day = f"Billing for {seller}, {own[0].day} to {own[-1].day}", own[-1].day
        home = own[0].exchange.currency if own[0].exchange else own[0].currency
        for (words, book, percent), minor in _lines(own, has_sales_rates(settings, seller)).items():
            if minor:
                rate = untaxed if percent is None else _rate_name(names, percent, seller)
                about = (f"{day:%d/%m/%Y}", f"{words} ({book_name(book)})", codes.code(book), rate)
                rows.append([narration, *about, to_major(minor, home), "", "", "", ""])
    write_sheet(target, _COLUMNS, rows, "csv")
    return len(rows)


def _lines(entries: list[Entry], with_rates: bool) -> Counter[Line]:
    """Xero takes only 300 lines at a time, so each book gets one for each kind of entry."""
    sums = Counter[Line]()
    for each in entries:
        for book, sign in ((each.debit, 1), (each.credit, -1)):
            is_sale = with_rates and book in ("revenue", "tax:VAT")
            line = (each.description, book, each.vat_percent if is_sale else None)
            sums[line] += sign * (each.home_minor or 0)
    for words, percent in {(words, percent) for words, _, percent in sums if percent}:
        vat_minor = sums.pop((words, "tax:VAT", percent), 0)
        net_minor = sums.pop((words, "revenue", percent), 0)
        for rate, minor in _with_vat(net_minor, vat_minor, percent):
            sums[words, "revenue", rate] += minor
    return Counter(dict(sorted(sums.items(), key=lambda line: (line[0][:2], line[0][2] or 0))))


def _with_vat(net_minor: int, vat_minor: int, percent: Decimal) -> Iterator[tuple[Decimal, int]]:
    """Each invoice's VAT was rounded, and Xero rounds once. Odd pennies get a line with none."""
    gross_minor, share = net_minor + vat_minor, Fraction(percent) / (100 + Fraction(percent))
    is_same = round_half_up(gross_minor * share) == vat_minor
    taxed_minor = gross_minor if is_same else round_half_up(vat_minor / share)
    yield percent, taxed_minor
    yield _NO_VAT, gross_minor - taxed_minor


def _rate_name(names: dict[str, str], percent: Decimal, seller: str) -> str:
    if (key := f"{percent.normalize():f}") not in names:
        raise SettlementError(
            f"Xero's name for {key}% VAT isn't known. Put it under [xero.{seller}] in "
            f'settlement.toml, like: sales_rates = {{ "{key}" = "{key}% (VAT on Income)" }}'
        )
    return names[key]
