"""The books for an accountant: every entry between two days, and the release of deferred fees.

Deferring is worked out here from the items, which never change, so no job has to run at a
month's end for the books to be right.
"""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date
from decimal import Decimal

from settlement.billing.drafts import Document
from settlement.billing.money import home_currency
from settlement.billing.periods import Period
from settlement.config import Settings
from settlement.documents import documents
from settlement.extras.accountant import deferral
from settlement.extras.accountant.entries import Entry
from settlement.extras.accountant.home import Rates
from settlement.extras.accountant.pennies import cleared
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
    "paid_back": "Credit paid back",
    "stripe_fees": "Stripe's fee",
    "in_transit": "In transit at Stripe",
    "disputed": "Held for a dispute",
    "converted": "Given in exchange",
    "exchanged": "Received in exchange",
    "payout": "Payout",
    "payout_arrived": "Payout arrived",
    "payout_failed": "Payout failed",
    "suspense": "Not caused by Settlement",
    "opening_stripe": "Opening balance at Stripe",
}
# `i` is the bill's first invoice, whose rate all of the bill's entries take.
_RATE = """i.body -> 'exchange' AS printed, i.issued_on AS first_issued_on,
    i.body -> 'seller' ->> 'country' AS country"""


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
    first, last = first_day or date.min, last_day or date.max
    entries = await posted(sql, settings, rates, seller, first, last)
    entries += await _deferrals(sql, rates, seller, last_day or today)
    entries = [
        each.made_positive()
        for each in entries
        if first <= each.day <= last and (each.amount_minor or each.day <= (last_day or today))
    ]
    return sorted(entries, key=lambda entry: entry.day)


async def posted(
    sql: Sql, settings: Settings, rates: Rates, seller: str | None, first: date, last: date
) -> list[Entry]:
    """The stored entries of those days, and all in other currencies, whose pennies run on."""
    homes = {name: home_currency(each.country) for name, each in settings.sellers.items()}
    rows = await sql.all(
        f"""SELECT j.*, {_RATE}, d.number AS document_number,
                d.body -> 'draft' -> 'taxes' AS taxes,
                coalesce(d.body ->> 'corrects', CASE d.kind WHEN 'invoice' THEN d.number END,
                         {documents.INVOICE_THEN}) AS invoice
            FROM journal j LEFT JOIN documents i ON i.cause = j.bill_id
                LEFT JOIN documents d ON d.cause = j.document AND j.kind IN ('invoiced', 'credited')
            WHERE j.seller = coalesce(%(seller)s, j.seller) AND (
                day BETWEEN %(first)s AND %(last)s OR currency <> %(homes)s::jsonb ->> j.seller)
            ORDER BY j.id""",
        seller=seller,
        first=first,
        last=last,
        homes=json.dumps(homes),
    )
    entries = [_entry(row, settings, rates) for row in rows]
    # A card is charged just before its invoice is issued, and still takes the invoice's penny.
    entries.sort(key=lambda each: each.cause != f"{each.bill_id} invoiced")
    entries = cleared(entries, "receivable", lambda each: each.bill_id)
    return _converted(cleared(entries, "balance", lambda each: each.account))


def _entry(row: Row, settings: Settings, rates: Rates) -> Entry:
    seller, rate_day = settings.sellers.get(row.seller), row.first_issued_on or row.day
    country = row.country or (seller.country if seller else "")
    is_reversal = row.amount_minor < 0 and row.event in ("received", "withheld", "written_off")
    exchange = rates.of(row.exchange or row.printed, row.currency, country, rate_day)
    vat = (Decimal(tax["percent"]) for tax in row.taxes or () if tax["name"] == "VAT")
    return Entry(
        id=row.id,
        day=row.day,
        cause=f"{row.cause} {row.kind}",
        description=_WORDS.get(row.event, row.event) + " reversed" * is_reversal,
        seller=row.seller,
        account=row.account or "",
        bill_id=row.bill_id,
        invoice=row.invoice,
        document=row.document_number,
        reference=row.reference,
        debit=row.debit,
        credit=row.credit,
        currency=row.currency,
        amount_minor=row.amount_minor,
        exchange=exchange,
        rate_day=rate_day,
        home_minor=exchange.convert(row.amount_minor, row.currency) if exchange else None,
        has_own_rate=bool(row.exchange or row.printed),
        clears_from=row.clears_from,
        vat_percent=next(vat, Decimal(0)) if row.document_number else None,
    )


def _converted(entries: list[Entry]) -> list[Entry]:
    """What Stripe has exchanged leaves at the home value of the entry that brought it in."""
    by_cause = {f"converted/{each.id} cash": each for each in entries if each.amount_minor}

    def valued(entry: Entry) -> Entry:
        if not (paid := by_cause.get(entry.cause)):
            return entry
        sign = entry.amount_minor // paid.amount_minor
        return replace(
            entry,
            exchange=paid.exchange,
            rate_day=paid.rate_day,
            home_minor=paid.home_minor and sign * paid.home_minor,
            has_own_rate=paid.has_own_rate,
        )

    return list(map(valued, entries))


async def _deferrals(sql: Sql, rates: Rates, seller: str | None, until: date) -> list[Entry]:
    rows = await sql.all(
        f"""SELECT * FROM (
                SELECT {documents.COLUMNS}, bill_id, cause, seller, issued_at, kind,
                    EXISTS (SELECT FROM refunds WHERE id = d.cause AND corrects IS NOT NULL)
                        AS has_items
                FROM documents d WHERE seller = coalesce(%(seller)s, seller)
                  AND bill_id IN (SELECT bill_id FROM items WHERE cadence <> 'arrears')) d,
                LATERAL (SELECT {_RATE} FROM documents i WHERE i.cause = d.bill_id) rate,
                LATERAL (SELECT account FROM bills WHERE id = d.bill_id) b,
                LATERAL (SELECT max(clears_from) AS clears_from FROM journal
                         WHERE bill_id = d.bill_id) j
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


def _of_bill(rows: list[Row], items: list[Row], rates: Rates, until: date) -> list[Entry]:
    first, releases, entries = rows[0], Counter[date](), []
    issued = [_issued(row, items) for row in rows]
    currency = issued[0].document.draft.currency
    exchange = rates.of(first.printed, currency, first.country, first.first_issued_on)

    def entry(day: date, cause: str, words: str, amount_minor: int, about: Document) -> Entry:
        return Entry(
            id=0,
            day=day,
            cause=cause,
            description=words,
            seller=first.seller,
            account=about.account,
            bill_id=first.bill_id,
            invoice=about.corrects or about.number,
            document=None,
            reference="",
            debit="revenue",
            credit="deferred",
            currency=currency,
            amount_minor=amount_minor,
            exchange=exchange,
            rate_day=first.first_issued_on,
            home_minor=exchange.convert(amount_minor, currency) if exchange else None,
            has_own_rate=bool(first.printed),
            clears_from=first.clears_from,
        )

    for document, schedule in deferral.schedules(issued):
        releases.update(schedule)
        words = "Fees deferred" if document.kind == "invoice" else "Deferred fees credited"
        cause, amount_minor = f"{document.number} deferred", sum(schedule.values())
        deferred = entry(document.issued_on, cause, words, amount_minor, document)
        entries.append(replace(deferred, document=document.number))
    for day, amount_minor in releases.items():
        if day <= until:
            # A later reissue must not rename what was earned before it.
            then = [each.document for each in issued if each.document.issued_on <= day][-1]
            words = f"Fees earned in {Period.of(day).name}"
            entries.append(entry(day, f"{first.bill_id} earned", words, -amount_minor, then))
    entries = sorted((each for each in entries if each.amount_minor), key=lambda each: each.day)
    return cleared(entries, "deferred", lambda each: each.bill_id)
