"""The journal as CSV, as Xero's manual journal import, and as Beancount."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import TextIO

from providers.text import one_line
from settlement.billing.money import plain, to_major
from settlement.billing.periods import Period
from settlement.config import Settings
from settlement.config.settings import XeroSettings
from settlement.extras.accountant.home import need_rates
from settlement.extras.accountant.journal import Entry
from settlement.extras.accountant.sheets import Cell, write_sheet

XERO_MOST_LINES = 300

_BOOKS = {
    "receivable": "Assets:Receivable",
    "stripe": "Assets:Stripe",
    "bank": "Assets:Bank",
    "withheld": "Assets:TaxWithheld",
    "balance": "Liabilities:CustomerCredit",
    "deferred": "Liabilities:DeferredRevenue",
    "revenue": "Income:Revenue",
    "bad_debt": "Expenses:BadDebt",
    "goodwill": "Expenses:Goodwill",
    "opening": "Equity:OpeningBalances",
}
_COLUMNS = (
    *("date", "seller", "account", "invoice", "document", "description", "debit", "credit"),
    *("currency", "amount", "home_currency", "home_amount", "reference"),
)
_XERO_COLUMNS = (
    *("*Narration", "*Date", "Description", "*AccountCode", "*TaxRate", "*Amount"),
    *("TrackingName1", "TrackingOption1", "TrackingName2", "TrackingOption2"),
)


def book_name(book: str) -> str:
    return _BOOKS.get(book) or f"Liabilities:Tax:{book.removeprefix('tax:').replace(' ', '-')}"


def write_csv(target: TextIO, entries: list[Entry]) -> None:
    def row(e: Entry) -> list[Cell]:
        home = e.exchange.currency if e.exchange else None
        return [
            *(e.day, e.seller, e.account, e.invoice, e.document, e.description),
            *(book_name(e.debit), book_name(e.credit), e.currency),
            to_major(e.amount_minor, e.currency),
            home,
            to_major(e.home_minor or 0, home) if home else None,
            e.reference,
        ]

    write_sheet(target, _COLUMNS, map(row, entries), "csv")


def write_beancount(target: TextIO, entries: list[Entry]) -> None:
    transactions = defaultdict(list)
    for each in entries:
        transactions[each.day, each.cause].append(each)
    for book in sorted({book_name(book) for e in entries for book in (e.debit, e.credit)}):
        target.write(f"{entries[0].day} open {book}\n")
    for own in transactions.values():
        first, postings = own[0], Counter[str]()
        for each in own:
            postings.update({each.debit: each.amount_minor, each.credit: -each.amount_minor})
        target.write(f"\n{first.day} * {_quoted(first.account)} {_quoted(first.description)}\n")
        for name in ("seller", "invoice", "document", "reference"):
            if value := getattr(first, name):
                target.write(f"  {name}: {_quoted(value)}\n")
        for book, amount_minor in postings.items():
            amount = plain(amount_minor, first.currency)
            target.write(f"  {book_name(book):<30} {amount:>12} {first.currency}\n")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", one_line(text)) + '"'


def write_xero(target: TextIO, entries: list[Entry], settings: Settings, seller: str) -> int:
    """One journal for each month, in the seller's currency. Returns the number of lines."""
    country = settings.sellers[seller].country
    need_rates([(e.currency, e.rate_day) for e in entries if not e.exchange], country, "Xero")
    codes = settings.xero.get(seller, XeroSettings())
    tax_rate = codes.tax_rate or ("No VAT" if country == "GB" else "Tax Exempt")
    rows: list[list[Cell]] = [
        [narration, f"{day:%d/%m/%Y}", words, codes.code(book), tax_rate, amount, "", "", "", ""]
        for narration, day, words, book, amount in _by_month(entries, seller)
    ]
    write_sheet(target, _XERO_COLUMNS, rows, "csv")
    return len(rows)


def _by_month(entries: list[Entry], seller: str) -> Iterator[tuple[str, date, str, str, Decimal]]:
    """Xero takes only 300 lines at a time, so each book gets one for each kind of entry."""
    months = defaultdict(list)
    for each in entries:
        months[Period.of(each.day)].append(each)
    for own in months.values():
        sums = Counter[tuple[str, str]]()
        for each in own:
            sums[each.description, each.debit] += each.home_minor or 0
            sums[each.description, each.credit] -= each.home_minor or 0
        narration = f"Billing for {seller}, {own[0].day} to {own[-1].day}"
        home = own[0].exchange.currency if own[0].exchange else own[0].currency
        for (words, book), amount_minor in sums.items():
            if amount_minor:
                amount = to_major(amount_minor, home)
                yield narration, own[-1].day, f"{words} ({book_name(book)})", book, amount
