"""The books for an accountant: every entry between two days, and the release of deferred fees.

Deferring is worked out here from the items, which never change, so no job has to run at a
month's end for the books to be right.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

from settlement.billing.drafts import Exchange
from settlement.billing.periods import Period
from settlement.config import Settings
from settlement.documents import documents
from settlement.extras.accountant import deferral
from settlement.extras.accountant.home import Rates
from settlement.ledger.sql import Row, Sql

_WORDS = {
    "invoiced": "Invoice",
    "credited": "Credit note",
    "received": "Payment",
    "refund": "Refund",
    "refund_failed": "Refund failed",
    "dispute": "Dispute lost",
    "dispute_won": "Dispute overturned",
    "overpaid": "Returned beyond what was paid",
    "withheld": "Tax withheld by the customer",
    "written_off": "Write-off",
    "granted": "Credit given",
    "opening_debt": "Opening balance",
    "opening_credit": "Opening credit",
    "elsewhere": "Billed and paid before Settlement",
    "credit_used": "Customer credit",
    "carried": "Carried between invoices",
}
# `i` is the bill's first invoice, whose rate all of the bill's entries take.
_RATE = """i.body -> 'exchange' AS exchange, i.issued_on AS first_issued_on,
    i.body -> 'seller' ->> 'country' AS country"""


@dataclass(frozen=True)
class Entry:
    """One amount, from one book to another. Those with one `cause` and day are a transaction."""

    day: date
    cause: str
    description: str
    seller: str
    account: str
    invoice: str | None
    document: str | None
    reference: str
    debit: str
    credit: str
    currency: str
    amount_minor: int
    exchange: Exchange | None
    """To the seller's own currency. None if no rate is known for `rate_day`."""
    rate_day: date

    @property
    def home_minor(self) -> int | None:
        return self.exchange.convert(self.amount_minor, self.currency) if self.exchange else None

    def made_positive(self) -> "Entry":
        if self.amount_minor > 0:
            return self
        return replace(self, debit=self.credit, credit=self.debit, amount_minor=-self.amount_minor)


async def journal(
    sql: Sql,
    settings: Settings,
    seller: str | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
) -> list[Entry]:
    """By date. With no last day, fees are released up to today."""
    settings.check_seller(seller)
    rates, today = await Rates.load(sql), (await sql.one("SELECT now()::date AS day")).day
    rows = await sql.all(
        f"""SELECT j.*, {_RATE}, d.number AS document_number,
                coalesce(d.body ->> 'corrects', CASE d.kind WHEN 'invoice' THEN d.number END,
                         {documents.INVOICE_THEN}) AS invoice
            FROM journal j LEFT JOIN documents i ON i.cause = j.bill_id
                LEFT JOIN documents d ON d.cause = j.document AND j.kind IN ('invoiced', 'credited')
            WHERE j.seller = coalesce(%(seller)s, j.seller)
              AND day BETWEEN %(first)s AND %(last)s ORDER BY j.id""",
        seller=seller,
        first=first_day or date.min,
        last=last_day or date.max,
    )
    entries = [_entry(row, settings, rates) for row in rows]
    for entry in await _deferrals(sql, rates, seller, last_day or today):
        if (first_day or date.min) <= entry.day <= (last_day or date.max):
            entries.append(entry)
    return sorted((entry.made_positive() for entry in entries), key=lambda entry: entry.day)


def balances(entries: list[Entry]) -> dict[tuple[str, str], int]:
    """Debits less credits, by book and currency."""
    sums = Counter[tuple[str, str]]()
    for each in entries:
        sums[each.debit, each.currency] += each.amount_minor
        sums[each.credit, each.currency] -= each.amount_minor
    return dict(sorted(sums.items()))


def _entry(row: Row, settings: Settings, rates: Rates) -> Entry:
    seller, rate_day = settings.sellers.get(row.seller), row.first_issued_on or row.day
    country = row.country or (seller.country if seller else "")
    is_reversal = row.amount_minor < 0 and row.event in ("received", "withheld", "written_off")
    return Entry(
        day=row.day,
        cause=f"{row.cause} {row.kind}",
        description=_WORDS.get(row.event, row.event) + " reversed" * is_reversal,
        seller=row.seller,
        account=row.account,
        invoice=row.invoice,
        document=row.document_number,
        reference=row.reference,
        debit=row.debit,
        credit=row.credit,
        currency=row.currency,
        amount_minor=row.amount_minor,
        exchange=rates.of(row.exchange, row.currency, country, rate_day),
        rate_day=rate_day,
    )


async def _deferrals(sql: Sql, rates: Rates, seller: str | None, until: date) -> list[Entry]:
    rows = await sql.all(
        f"""SELECT * FROM (
                SELECT {documents.COLUMNS}, bill_id, cause, seller, issued_at, kind,
                    EXISTS (SELECT FROM refunds WHERE id = d.cause AND corrects IS NOT NULL)
                        AS has_items
                FROM documents d WHERE seller = coalesce(%(seller)s, seller)
                  AND bill_id IN (SELECT bill_id FROM items WHERE cadence <> 'arrears')) d,
                LATERAL (SELECT {_RATE} FROM documents i WHERE i.cause = d.bill_id) rate,
                LATERAL (SELECT account FROM bills WHERE id = d.bill_id) b
            ORDER BY issued_at, kind, number""",
        seller=seller,
    )
    items, by_bill = defaultdict(list), defaultdict(list)
    for item in await sql.all(
        """SELECT account, cause, kind, sign, net_minor, first_day, last_day FROM items
           WHERE cadence <> 'arrears' ORDER BY id"""
    ):
        items[item.account].append(item)
    for row in rows:
        by_bill[row.bill_id].append(row)
    return [
        entry
        for own in by_bill.values()
        for entry in _of_bill(own, items[own[0].account], rates, until)
    ]


def _issued(row: Row, items: list[Row]) -> deferral.Issued:
    own = [each for each in items if each.cause == row.cause]
    spans = [deferral.Span(each.net_minor, each.first_day, each.last_day) for each in own]
    ends = None
    if any(each.kind == "fee" and each.sign < 0 for each in own):
        so_far = items[: max(n for n, each in enumerate(items) if each.cause == row.cause) + 1]
        fees = Counter[date]()
        for each in (each for each in so_far if each.kind == "fee"):
            fees[each.last_day] += each.sign
        ends = max(+fees, default=date.min)
    return deferral.Issued(documents.from_row(row), spans, row.has_items, ends)


def _of_bill(rows: list[Row], items: list[Row], rates: Rates, until: date) -> Iterator[Entry]:
    first, releases = rows[0], Counter[date]()
    for document, schedule in deferral.schedules([_issued(row, items) for row in rows]):
        currency = document.draft.currency
        entry = Entry(
            day=document.issued_on,
            cause=f"{document.number} deferred",
            description="Fees deferred" if document.kind == "invoice" else "Deferred fees credited",
            seller=first.seller,
            account=document.account,
            invoice=document.corrects or document.number,
            document=document.number,
            reference="",
            debit="revenue",
            credit="deferred",
            currency=currency,
            amount_minor=sum(schedule.values()),
            exchange=rates.of(first.exchange, currency, first.country, first.first_issued_on),
            rate_day=first.first_issued_on,
        )
        releases.update(schedule)
        if entry.amount_minor:
            yield entry
    for day, amount_minor in sorted(releases.items()):
        if amount_minor and day <= until:
            yield replace(
                entry,
                day=day,
                cause=f"{first.bill_id} earned",
                description=f"Fees earned in {Period.of(day).name}",
                document=None,
                amount_minor=-amount_minor,
            )
