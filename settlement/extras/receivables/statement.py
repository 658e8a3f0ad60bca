"""One customer's account, entry by entry, with a running balance."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date

from settlement.accounts import accounts
from settlement.billing.periods import period_name
from settlement.bills.bills import IS_OPENING
from settlement.books.journal import RAISES_WHAT_IS_OWED
from settlement.documents.documents import INVOICE_THEN
from settlement.ledger.sql import Row, Sql

_KINDS = ("invoiced", "credited", "received", "returned", "withheld", "written_off", "granted")

# By event: what to call it, and what to call a negative one.
_WORDS = {
    "invoiced": ("Invoice for {month}",) * 2,
    "credited": ("Credit note against {invoice}",) * 2,
    "received": ("Payment for {invoice}", "Payment for {invoice} reversed"),
    "refund": ("Refund of {invoice}",) * 2,
    "refund_failed": ("Refund of {invoice} failed",) * 2,
    "dispute": ("Payment for {invoice} taken back in a dispute",) * 2,
    "dispute_won": ("Dispute over {invoice} overturned",) * 2,
    "paid_back": ("Credit paid back by transfer",) * 2,
    "overpaid": ("Refund beyond what was paid",) * 2,
    "withheld": ("Tax withheld from {invoice}", "Tax withheld from {invoice} reversed"),
    "written_off": ("{invoice} written off", "Write-off of {invoice} reversed"),
    "granted": ("Credit given",) * 2,
    "opening_debt": ("Unpaid balance of invoice {invoice}",) * 2,
    "opening_credit": ("Credit brought forward", "Credit brought forward, reversed"),
}


@dataclass(frozen=True)
class Entry:
    date: date
    kind: str
    description: str
    period: str | None
    invoice: str | None
    document: str | None
    reference: str
    currency: str
    amount_minor: int
    """Positive raises what the customer owes."""
    balance_minor: int


@dataclass(frozen=True)
class Balance:
    currency: str
    invoiced_minor: int
    credited_minor: int
    received_minor: int
    returned_minor: int
    withheld_minor: int
    written_off_minor: int
    granted_minor: int
    owed_minor: int


@dataclass(frozen=True)
class Statement:
    account: str
    name: str
    entries: list[Entry]
    balances: list[Balance]


async def statement(sql: Sql, account: str) -> Statement:
    """Credit that is used, and amounts that are carried, don't change what is owed in all."""
    await accounts.check_exists(sql, account)
    rows = await sql.all(
        f"""SELECT day, j.kind, event, j.currency, period, reference, i.number AS invoice,
               d.number AS document, sum(amount_minor)::bigint AS amount_minor,
               min(i.body ->> 'term') AS term,
               -- A card is charged just before its invoice is numbered.
               greatest(min(at), i.issued_at) AS at, min(j.id) AS id
           FROM journal j LEFT JOIN bills b ON b.id = j.bill_id
               LEFT JOIN documents d ON d.cause = j.cause
               LEFT JOIN documents i ON i.number = coalesce(d.body ->> 'corrects', d.number,
                                                           {INVOICE_THEN})
           WHERE j.account = %(account)s AND j.kind = ANY(%(kinds)s)
             -- Each of these comes to nothing: see `payments/opening.py`, and an undone import.
             AND event <> 'elsewhere' AND NOT coalesce({IS_OPENING} AND state = 'cancelled', false)
           GROUP BY j.cause, 1, 2, 3, 4, 5, 6, 7, 8, i.issued_at
         UNION ALL
           SELECT issued_on, 'invoiced', 'invoiced', currency, period, '', number, number, 0,
                  NULL, issued_at, 0
           FROM documents d JOIN bills b ON b.id = d.cause
           WHERE account = %(account)s AND d.total_minor = 0""",
        account=account,
        kinds=list(_KINDS),
    )
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    entries = []
    for row in sorted(rows, key=lambda row: (row.day, row.at, row.kind not in _KINDS[:2], row.id)):
        change_minor = row.amount_minor * (1 if row.kind in RAISES_WHAT_IS_OWED else -1)
        sums[row.currency].update({row.kind: row.amount_minor, "owed": change_minor})
        entries.append(_entry(row, change_minor, sums[row.currency]["owed"]))
    balances = [
        Balance(currency, **{f"{kind}_minor": each[kind] for kind in (*_KINDS, "owed")})
        for currency, each in sorted(sums.items())
    ]
    name = (await sql.one("SELECT name FROM accounts WHERE id = %(id)s", id=account)).name
    return Statement(account, name, entries, balances)


def _entry(row: Row, change_minor: int, balance_minor: int) -> Entry:
    month = row.period and period_name(row.period)
    words = _WORDS[row.event][row.amount_minor < 0]
    invoice = f"the invoice for {row.term}" if row.term else row.invoice
    return Entry(
        date=row.day,
        kind=row.kind,
        description=words.format(month=month, invoice=invoice or month),
        period=row.period,
        invoice=row.invoice,
        document=row.document,
        reference=row.reference,
        currency=row.currency,
        amount_minor=change_minor,
        balance_minor=balance_minor,
    )
