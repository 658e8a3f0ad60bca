"""Post what the books should hold for each subject, less what they hold already.

Since that is a subtraction, under a lock, it can be repeated or killed at any point.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from zoneinfo import ZoneInfo

from settlement.billing.drafts import Exchange
from settlement.billing.parties import Seller
from settlement.books import journal
from settlement.config import Settings
from settlement.database import old_copy
from settlement.documents import exchange
from settlement.extras.payouts import moves
from settlement.extras.payouts.moves import Move, Ours, State, Theirs
from settlement.ledger import killpoints
from settlement.ledger.sql import Database, Row, Sql
from settlement.payments.transfers import PAID_OUTSIDE

OPENING = "opening/"
"""Begins the subject of all that happened before a seller's first month."""

_AT_ONCE = 200

# A payment made outside Settlement becomes ours once a person records it under its id.
_DUE = f"""SELECT DISTINCT subject FROM balance_transactions
    WHERE state IN ('new', 'waiting') OR subject IN (SELECT {PAID_OUTSIDE} FROM transfers)
       OR state = 'suspense' AND subject IN (SELECT intent_id FROM payments)"""

_OURS = f"""
    SELECT intent_id AS subject, j.id, cause, day, 'stripe' AS till, j.currency,
           CASE debit WHEN 'stripe' THEN 1 ELSE -1 END * j.amount_minor AS amount_minor
    FROM payments p JOIN bills b ON b.id = p.bill_id JOIN journal j ON j.account = b.account
    WHERE intent_id = ANY(%(subjects)s::text[]) AND 'stripe' IN (debit, credit)
      AND (coalesce(j.bill_id, document) = b.id OR j.bill_id IS NULL AND split_part(cause, '/', 1)
           IN (SELECT source FROM balance_transactions WHERE subject = intent_id))
    UNION ALL
    SELECT {PAID_OUTSIDE}, id, cause, day, 'bank', currency, amount_minor FROM journal
    WHERE kind = 'received' AND debit = 'bank' AND (bill_id, reference) IN (
        SELECT bill_id, reference FROM transfers WHERE {PAID_OUTSIDE} = ANY(%(subjects)s::text[])
          AND NOT EXISTS (SELECT FROM payments WHERE intent_id = {PAID_OUTSIDE}))"""


def lock(sql: Sql) -> None:
    """Two runs take turns. An old copy has forgotten payments, and would call them another's."""
    sql.queue("LOCK TABLE balance_transactions IN EXCLUSIVE MODE")
    old_copy.refuse(sql)


async def book(database: Database, settings: Settings) -> None:
    async with database.session() as sql:
        subjects = [row.subject for row in await sql.all(_DUE)]
    for start in range(0, len(subjects), _AT_ONCE):
        killpoints.reach("payouts", "payouts", "before_intent")
        async with database.transaction() as sql:
            lock(sql)
            await _book(sql, settings, subjects[start : start + _AT_ONCE])
            await sql.flush()
            killpoints.reach("payouts", "payouts", "reply_held")
        killpoints.reach("payouts", "payouts", "after_outcome")


async def _book(sql: Sql, settings: Settings, subjects: list[str]) -> None:
    transactions = await sql.all(
        """SELECT t.*, b.seller AS bills_seller, l.day AS banked_on FROM balance_transactions t
               LEFT JOIN payments p ON intent_id = subject LEFT JOIN bills b ON b.id = p.bill_id
               LEFT JOIN bank_lines l ON l.id = bank_line
           WHERE subject = ANY(%(subjects)s::text[]) ORDER BY created_at, t.amount_minor""",
        subjects=subjects,
    )
    entries = await sql.all(
        """SELECT document AS subject, seller, coalesce(happened_on, day) AS day, event, debit,
                  credit, currency, amount_minor
           FROM journal WHERE kind = 'cash' AND document = ANY(%(subjects)s::text[])
             AND event <> 'converted'""",
        subjects=subjects,
    )
    billed, posted = _by_subject(await sql.all(_OURS, subjects=subjects)), _by_subject(entries)
    earliest = await _earliest_day(sql)
    rates: dict[tuple[str, str, date], Exchange | None] = {}

    for subject, rows in _by_subject(transactions).items():
        seller = rows[0].bills_seller or rows[0].seller
        company = settings.sellers.get(seller)  # It may have left the config.
        zone = ZoneInfo((company or next(iter(settings.sellers.values()))).timezone)
        ours = [
            Ours(row.id, row.cause, row.day, row.till, row.amount_minor, row.currency)
            for row in billed[subject]
        ]
        wanted, state = _wanted(rows, zone, ours)
        missing = Counter[tuple[str, Move]]()
        for move, minor in wanted.items():
            missing[seller, move._replace(day=max(move.day, earliest))] += minor
        for row in posted[subject]:
            move = Move(row.day, row.event, row.debit, row.credit, row.currency)
            missing[row.seller, move] -= row.amount_minor
        due = [(key, minor) for key, minor in missing.items() if minor]
        for number, ((whose, move), minor) in enumerate(due, start=len(posted[subject]) + 1):
            if (key := (whose, move.currency, move.day)) not in rates:
                rates[key] = await _rate(sql, settings.sellers.get(whose), move)
            _post(sql, whose, subject, f"{subject}/{number}", move, minor, rates[key])
        # The customer's currency leaves at just the value at which it came in.
        for entry in (each for each in ours if each.currency != rows[0].currency):
            move = Move(
                max(entry.day, earliest), "converted", entry.till, "exchange", entry.currency
            )
            _post(sql, seller, subject, f"converted/{entry.id}", move, -entry.amount_minor, None)
        sql.queue(
            """UPDATE balance_transactions SET state = %(state)s, seller = %(seller)s
               WHERE subject = %(subject)s""",
            state=state,
            seller=seller,
            subject=subject,
        )


async def _rate(sql: Sql, company: Seller | None, move: Move) -> Exchange | None:
    return await exchange.on(sql, company, move.currency, move.day) if company else None


async def _earliest_day(sql: Sql) -> date:
    """Months before an upgrade to 0.3.0 have been exported with no fees, and stay as they were."""
    row = await sql.one(
        "SELECT (clears_from - interval '1 month')::date AS day FROM journal ORDER BY id LIMIT 1"
    )
    return (row and row.day) or date.min


def _wanted(rows: list[Row], zone: ZoneInfo, ours: list[Ours]) -> tuple[Counter[Move], State]:
    theirs = [
        Theirs(
            kind=row.kind,
            source=row.source,
            day=row.created_at.astimezone(zone).date(),
            amount_minor=row.amount_minor,
            fee_minor=row.fee_minor,
            currency=row.currency,
            source_minor=row.source_minor,
            arrived_on=row.arrived_on,
            banked_on=row.banked_on,
        )
        for row in rows
    ]
    first = rows[0]
    if first.subject.startswith(OPENING):
        return moves.for_opening(theirs)
    if first.bills_seller or sum(each.amount_minor for each in ours):
        return moves.for_payment(theirs, ours)
    if first.kind == "payout":
        return moves.for_payout(theirs)
    return moves.for_other(theirs, "stripe_fees" if first.kind == "fee" else "suspense")


def _post(
    sql: Sql, seller: str, subject: str, cause: str, move: Move, minor: int, rate: Exchange | None
) -> None:
    journal.post_cash(
        sql,
        seller,
        minor,
        move.currency,
        debit=move.till,
        credit=move.book,
        cause=cause,
        event=move.event,
        subject=subject,
        day=move.day,
        exchange=rate,
    )


def _by_subject(rows: Iterable[Row]) -> defaultdict[str, list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row.subject].append(row)
    return found
