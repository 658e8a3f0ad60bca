"""The journal as CSV and as Beancount."""

import re
from collections import Counter, defaultdict
from typing import TextIO

from providers.text import one_line
from settlement.billing.money import plain, to_major
from settlement.extras.accountant.entries import Entry
from settlement.extras.accountant.sheets import Cell, write_sheet

_BOOKS = {
    "receivable": "Assets:Receivable",
    "stripe": "Assets:Stripe",
    "bank": "Assets:Bank",
    "in_transit": "Assets:InTransit",
    "disputed": "Assets:Disputed",
    "suspense": "Liabilities:Suspense",
    "stripe_fees": "Expenses:StripeFees",
    "bank_fees": "Expenses:BankFees",
    "exchange": "Expenses:Exchange",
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
    entries = [each for each in entries if each.amount_minor]  # It has no home values.
    transactions = defaultdict(list)
    for each in entries:
        transactions[each.day, each.cause].append(each)
    for book in sorted({book_name(book) for e in entries for book in (e.debit, e.credit)}):
        target.write(f"{entries[0].day} open {book}\n")
    for own in transactions.values():
        first, postings = own[0], Counter[str]()
        for each in own:
            postings.update({each.debit: each.amount_minor, each.credit: -each.amount_minor})
        payee = _quoted(first.account or "Stripe")
        target.write(f"\n{first.day} * {payee} {_quoted(first.description)}\n")
        for name in ("seller", "invoice", "document", "reference"):
            if value := getattr(first, name):
                target.write(f"  {name}: {_quoted(value)}\n")
        for book, amount_minor in postings.items():
            amount = plain(amount_minor, first.currency)
            target.write(f"  {book_name(book):<30} {amount:>12} {first.currency}\n")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", one_line(text)) + '"'
