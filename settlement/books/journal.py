"""Each entry moves one amount between two books, in the transaction of the fact that it records.

An invoice's `receivable` is what it still owes. An account's `balance` waits for its next bill:
credit, or an amount that was too small to collect. Nothing is edited: a negative entry undoes one.
"""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, cast

from psycopg.types.json import Jsonb

from settlement.billing.drafts import Document, Exchange
from settlement.ledger.sql import Sql

Kind = Literal[
    "invoiced",
    "credited",
    "received",
    "returned",
    "withheld",
    "written_off",
    "credit_used",
    "carried",
]
Till = Literal["stripe", "bank"]

RAISES_WHAT_IS_OWED: tuple[Kind, ...] = ("invoiced", "returned")
_OTHER_BOOK = {
    "withheld": "withheld",
    "written_off": "bad_debt",
    "credit_used": "balance",
    "carried": "balance",
}
_LOCK_SPACE = 0x5E79

BALANCE = """SELECT sum(CASE debit WHEN 'balance' THEN amount_minor ELSE -amount_minor END)::bigint
    FROM journal j WHERE 'balance' IN (debit, credit)"""
"""Add conditions on `j`. Positive is owed to us, negative is credit, and null is no entries."""


@dataclass(frozen=True)
class Position:
    """One invoice's entries, summed by kind, in minor units."""

    invoiced: int = 0
    credited: int = 0
    received: int = 0
    returned: int = 0
    withheld: int = 0
    written_off: int = 0
    credit_used: int = 0
    """Negative where what was paid has become credit."""
    carried: int = 0
    """To a later invoice. Negative where it was brought forward from an earlier one."""
    owed: int = 0
    entries: int = 0


def post(
    sql: Sql,
    bill_id: str,
    kind: Kind,
    amount_minor: int,
    *,
    cause: str,
    book: str = "",
    event: str = "",
    reference: str = "",
    document: str | None = None,
    day: date | None = None,
) -> None:
    """Enter an amount in a bill's books, once for each `cause`.

    `book` is the other side, where the kind leaves that open.

    `event` says what happened, where `kind` is too broad. `document` is the cause of the invoice or
    credit note that goes with it.
    """
    if not amount_minor:
        return
    sides = ("receivable", book or _OTHER_BOOK[kind])
    debit, credit = sides if kind in RAISES_WHAT_IS_OWED else reversed(sides)
    sql.queue(
        """INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, reference,
                                document, bill_id, seller, account, currency, day)
           SELECT %(cause)s, %(kind)s, %(event)s, %(debit)s, %(credit)s, %(amount)s, %(reference)s,
               %(document)s, id, seller, account, currency,
               coalesce(%(day)s, (now() AT TIME ZONE (inputs -> 'seller' ->> 'timezone'))::date)
           FROM bills WHERE id = %(id)s
           ON CONFLICT DO NOTHING""",
        id=bill_id,
        cause=cause,
        kind=kind,
        event=event or kind,
        debit=debit,
        credit=credit,
        amount=amount_minor,
        reference=reference,
        document=document,
        day=day,
    )


def post_document(sql: Sql, bill_id: str, cause: str, document: Document) -> None:
    kind: Kind = "invoiced" if document.kind == "invoice" else "credited"
    draft, day = document.draft, document.issued_on
    parts = {"revenue": draft.net_minor} | {f"tax:{t.name}": t.amount_minor for t in draft.taxes}
    for book, amount_minor in parts.items():
        post(sql, bill_id, kind, amount_minor, cause=cause, book=book, document=cause, day=day)


def post_overpaid(sql: Sql, bill_id: str, amount_minor: int, *, cause: str, till: Till) -> None:
    """Enter money that went back beyond what was paid, as when a refunded payment is disputed."""
    sql.queue(
        """INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, document, seller,
                                account, currency, day)
           SELECT %(cause)s, 'returned', 'overpaid', 'balance', %(till)s, %(amount)s, id, seller,
                  account, currency, now()::date
           FROM bills WHERE id = %(id)s AND %(amount)s > 0""",
        id=bill_id,
        cause=cause,
        till=till,
        amount=amount_minor,
    )


def post_paid_back(
    sql: Sql, account: str, amount_minor: int, currency: str, cause: str, reference: str
) -> None:
    """Credit that has been returned by transfer."""
    sql.queue(
        """INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, reference, seller,
                                account, currency, day)
           SELECT %(cause)s, 'returned', 'paid_back', 'balance', 'bank', %(amount)s, %(reference)s,
                  seller, id, %(currency)s, now()::date
           FROM accounts WHERE id = %(account)s
           ON CONFLICT DO NOTHING""",
        cause=cause,
        amount=amount_minor,
        reference=reference,
        account=account,
        currency=currency,
    )


async def grant(
    sql: Sql,
    account: str,
    amount_minor: int,
    currency: str,
    *,
    cause: str,
    why: str,
    event: str = "granted",
    book: str = "goodwill",
    day: date | None = None,
    exchange: Exchange | None = None,
) -> bool:
    """Give credit that we weren't paid for. False if this cause has given some other credit."""
    sql.queue(
        """INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, reference, seller,
                                account, currency, day, exchange)
           SELECT %(cause)s, 'granted', %(event)s, %(book)s, 'balance', %(amount)s, %(why)s,
                  seller, id, %(currency)s, coalesce(%(day)s, now()::date), %(exchange)s::jsonb
           FROM accounts WHERE id = %(account)s
           ON CONFLICT DO NOTHING""",
        cause=cause,
        amount=amount_minor,
        why=why,
        exchange=exchange and exchange.model_dump_json(),
        event=event,
        book=book,
        day=day,
        account=account,
        currency=currency,
    )
    row = await sql.one("SELECT * FROM journal WHERE cause = %(cause)s", cause=cause)
    return (row.account, row.currency, row.amount_minor) == (account, currency, amount_minor)


def post_cash(
    sql: Sql,
    seller: str,
    amount_minor: int,
    currency: str,
    *,
    debit: str,
    credit: str,
    cause: str,
    event: str,
    subject: str,
    day: date,
    exchange: Exchange | None,
) -> None:
    """Money that moves with no customer, like a fee or a payout. `subject` is the provider's id."""
    sql.queue(
        """INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, reference,
                                document, seller, currency, day, exchange)
           VALUES (%(cause)s, 'cash', %(event)s, %(debit)s, %(credit)s, %(amount)s, %(subject)s,
                   %(subject)s, %(seller)s, %(currency)s, %(day)s, %(exchange)s::jsonb)
           ON CONFLICT DO NOTHING""",
        cause=cause,
        event=event,
        debit=debit,
        credit=credit,
        amount=amount_minor,
        subject=subject,
        seller=seller,
        currency=currency,
        day=day,
        exchange=exchange and exchange.model_dump_json(),
    )


async def entered(sql: Sql, cause: str, kind: Kind) -> int:
    """How much is in the books for this cause."""
    row = await sql.one(
        """SELECT coalesce(sum(amount_minor), 0)::bigint AS minor FROM journal
           WHERE cause = %(cause)s AND kind = %(kind)s""",
        cause=cause,
        kind=kind,
    )
    return int(row.minor)


async def held_at_stripe(sql: Sql, bill_id: str) -> int:
    """What came in for this invoice through Stripe, less what has gone back that way."""
    row = await sql.one(
        """SELECT coalesce(sum(CASE debit WHEN 'stripe' THEN amount_minor ELSE -amount_minor END),
                           0)::bigint AS minor
           FROM journal WHERE bill_id = %(id)s AND 'stripe' IN (debit, credit)""",
        id=bill_id,
    )
    return int(row.minor)


async def close_books(
    sql: Sql, seller: str, last_day: date, by: str, rates: dict[str, str]
) -> datetime:
    """Have every later entry dated after `last_day`. `rates` fixes those that entries lack."""
    row = await sql.one(
        """INSERT INTO closings (seller, last_day, closed_by, rates)
           VALUES (%(seller)s, %(last_day)s, %(by)s, %(rates)s) RETURNING at""",
        seller=seller,
        last_day=last_day,
        by=by,
        rates=Jsonb(rates),
    )
    return cast(datetime, row.at)


def lock_account(sql: Sql, account: str) -> None:
    """An account's bills take turns at its balance and its corrections."""
    sql.queue(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, hashtext(%(id)s))", id=account)


async def locked_balance(sql: Sql, account: str, currency: str) -> int:
    lock_account(sql, account)
    row = await sql.one(
        f"SELECT ({BALANCE} AND account = %(account)s AND currency = %(currency)s) AS minor",
        account=account,
        currency=currency,
    )
    return int(row.minor or 0)


async def anyone_has_credit(sql: Sql) -> bool:
    query = f"SELECT FROM ({BALANCE} GROUP BY account, currency) b WHERE sum < 0 LIMIT 1"
    return bool(await sql.run(query))
