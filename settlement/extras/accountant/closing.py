"""Close a month: show what doesn't yet agree, and then fix its journal and returns for good.

A trigger on the journal does the fixing, by dating every later entry after the month. Documents
need none, since they are dated when issued, and only a month that has ended can be closed.
"""

from dataclasses import dataclass, replace
from datetime import datetime, time
from zoneinfo import ZoneInfo

from settlement.billing.money import spoken
from settlement.billing.periods import Period
from settlement.billing.wording import count
from settlement.books.journal import close_books
from settlement.config import Settings
from settlement.database import old_copy
from settlement.errors import SettlementError
from settlement.extras.accountant.entries import Entry, balances
from settlement.extras.accountant.home import fixed_key, need_rates
from settlement.extras.accountant.journal import journal
from settlement.extras.accountant.journal_formats import book_name
from settlement.gate import Signature
from settlement.ledger.sql import Database, Sql
from settlement.reports.needs import needs

_NOT_FINAL = {
    "suspense": "moved at Stripe, and Settlement didn't cause it. It is in suspense",
    "disputed": "is held by Stripe for disputes that are still open",
    "in_transit": "is on its way between Stripe, customers and the bank",
}


@dataclass(frozen=True)
class Closing:
    by: str
    at: datetime


@dataclass(frozen=True)
class OpenItem:
    kind: str
    detail: str
    command: str | None = None
    blocks: bool = False
    """The month can't be fixed until this is dealt with. Any other can follow in a later month."""


@dataclass(frozen=True)
class Balance:
    book: str
    currency: str
    amount_minor: int
    """Debits less credits, at the month's end."""


@dataclass(frozen=True)
class Review:
    seller: str
    month: Period
    closed: Closing | None
    open_items: list[OpenItem]
    balances: list[Balance]


async def review(sql: Sql, settings: Settings, seller: str, month: Period) -> Review:
    """This changes nothing."""
    entries = await journal(sql, settings, seller, None, month.last_day)
    return await _review(sql, settings, seller, month, entries)


async def close(
    database: Database, settings: Settings, seller: str, month: Period, signature: Signature
) -> Review:
    """Earlier months close with it. Closing one that is closed changes nothing."""
    async with database.long_transaction() as sql:
        old_copy.refuse(sql)
        counted = await _count(sql, seller, month)
        entries = await journal(sql, settings, seller, None, month.last_day)
        # Entries that are being made finish first, and the next will find the month closed.
        sql.queue("LOCK TABLE journal IN SHARE ROW EXCLUSIVE MODE")
        if await _count(sql, seller, month) != counted:
            entries = await journal(sql, settings, seller, None, month.last_day)
        found = await _review(sql, settings, seller, month, entries)
        if found.closed:
            return found
        if blocks := [each for each in found.open_items if each.blocks]:
            remedy = f" Run: {blocks[0].command}" if blocks[0].command else ""
            raise SettlementError(f"{month.name} can't be closed yet. {blocks[0].detail}{remedy}")
        rates = {
            fixed_key(each.currency, each.exchange.currency, each.rate_day): str(each.exchange.rate)
            for each in entries
            if each.exchange and each.is_foreign and not each.has_own_rate
        }
        at = await close_books(sql, seller, month.last_day, signature.by, rates)
        signature.log(sql, "books", "closed", f"{seller} {month}")  # So a restore shows its loss.
        return replace(found, closed=Closing(signature.by, at))


async def _count(sql: Sql, seller: str, month: Period) -> int:
    query = "SELECT count(*) AS n FROM journal WHERE seller = %(seller)s AND day <= %(day)s"
    return int((await sql.one(query, seller=seller, day=month.last_day)).n)


async def _review(
    sql: Sql, settings: Settings, seller: str, month: Period, entries: list[Entry]
) -> Review:
    closed = await sql.one(
        """SELECT closed_by, at FROM closings WHERE seller = %(seller)s AND last_day >= %(day)s
           ORDER BY last_day LIMIT 1""",
        seller=seller,
        day=month.last_day,
    )
    zone = ZoneInfo(settings.sellers[seller].timezone)
    ended_at = datetime.combine(month.next.first_day, time(), zone)
    sums = {key: minor for key, minor in balances(entries).items() if minor}
    # Suspense is cleared in the accountant's books, not ours, so only this month's is news.
    recent = [each for each in entries if each.day >= month.first_day]
    unsettled = balances([e for e in entries if "suspense" not in (e.debit, e.credit)])
    unsettled |= {key: minor for key, minor in balances(recent).items() if key[0] == "suspense"}
    items = [
        *await _blocking(sql, settings, seller, month, ended_at, entries),
        *await _at_stripe(sql, seller, month, ended_at, entries),
        *await _at_the_bank(sql, seller, month),
        *(
            OpenItem(book, f"{spoken(abs(minor), currency)} {_NOT_FINAL[book]}.")
            for (book, currency), minor in unsettled.items()
            if minor and book in _NOT_FINAL
        ),
    ]
    if waiting := await _waiting(sql, seller, month):
        detail = f"{count(waiting, 'item')} of this month or earlier must wait for a person."
        items.append(OpenItem("waiting", detail, "settlement check"))
    named = sorted((book_name(book), currency, minor) for (book, currency), minor in sums.items())
    return Review(
        seller, month, Closing(*closed) if closed else None, items, [Balance(*b) for b in named]
    )


async def _blocking(
    sql: Sql,
    settings: Settings,
    seller: str,
    month: Period,
    ended_at: datetime,
    entries: list[Entry],
) -> list[OpenItem]:
    """Whatever would otherwise change the month's journal later."""
    items = []
    if (await sql.one("SELECT now()")).now < ended_at:
        detail = f"It doesn't end until {month.last_day} is over, in {ended_at.tzinfo}."
        items.append(OpenItem("not_ended", detail, blocks=True))
    try:
        missing = [(each.currency, each.rate_day) for each in entries if not each.exchange]
        need_rates(missing, settings.sellers[seller].country, "The journal")
    except SettlementError as error:
        items.append(OpenItem("rates", str(error), blocks=True))
    for bill in await sql.all(
        """SELECT account, period FROM bills WHERE id = ANY(%(ids)s::text[])
             AND state NOT IN ('cancelling', 'cancelled') ORDER BY period, account""",
        ids=list({each.bill_id for each in entries if each.bill_id and not each.invoice}),
    ):
        detail = f"Money has moved for {bill.account}, whose invoice is still to be issued."
        items.append(OpenItem("unissued", detail, f"settlement run {bill.period}", blocks=True))
    return items


async def _at_stripe(
    sql: Sql, seller: str, month: Period, ended_at: datetime, entries: list[Entry]
) -> list[OpenItem]:
    check = await sql.one("SELECT * FROM balance_checks WHERE seller = %(seller)s", seller=seller)
    if not check and not any("stripe" in (each.debit, each.credit) for each in entries):
        return []
    if not check or check.at < ended_at:
        detail = f"Stripe's fees and payouts haven't been fetched since {month.name} ended."
        return [OpenItem("stripe", detail, "settlement payouts")]
    return [OpenItem("stripe", check.problem, "settlement payouts")] if check.problem else []


async def _at_the_bank(sql: Sql, seller: str, month: Period) -> list[OpenItem]:
    """The month's payouts that only one of Stripe and the bank statement has."""
    days = {"first": month.first_day, "last": month.last_day}
    payouts = await sql.all(
        """SELECT -amount_minor AS minor, currency, arrived_on FROM balance_transactions t
           WHERE seller = %(seller)s AND arrived_on BETWEEN %(first)s AND %(last)s
             AND subject = source AND bank_line IS NULL AND NOT EXISTS (
                 SELECT FROM balance_transactions WHERE subject = t.subject AND amount_minor > 0)
           ORDER BY arrived_on""",
        seller=seller,
        **days,
    )
    lines = await sql.all(
        """SELECT day, amount FROM bank_lines l WHERE kind = 'payout' AND closed_by IS NULL
             AND day BETWEEN %(first)s AND %(last)s
             AND NOT EXISTS (SELECT FROM balance_transactions WHERE bank_line = l.id) ORDER BY 1""",
        **days,
    )
    items = []
    if sent := [f"{spoken(each.minor, each.currency)} on {each.arrived_on}" for each in payouts]:
        detail = f"No bank statement shows {count(len(sent), 'payout')}: {'; '.join(sent)}."
        items.append(OpenItem("payout", detail, "settlement import payments FILE"))
    if banked := [f"{each.amount:,f} on {each.day}" for each in lines]:
        detail = f"No payout matches what the bank had from Stripe: {'; '.join(banked)}."
        items.append(OpenItem("bank_line", detail, "settlement payouts"))
    return items


async def _waiting(sql: Sql, seller: str, month: Period) -> int:
    """Held bills, approvals, incidents, and bank lines that matched nothing."""
    rows = await sql.all("SELECT id FROM accounts WHERE seller <> %(seller)s", seller=seller)
    others = {row.id for row in rows}
    return sum(need.account not in others for need in await needs(sql, through=str(month)))
