"""Remove a former customer's personal data, as far as the law lets a seller."""

from settlement.accounts import accounts, agreements
from settlement.bills import bills, draft
from settlement.corrections import refunds
from settlement.errors import SettlementError
from settlement.gate import Signature
from settlement.ledger import checkpoints
from settlement.ledger.sql import Database, Sql
from settlement.mail import outbox
from settlement.notes.read import ERASED
from settlement.reports import needs, timeline

GONE = (
    "The account's name, address, email, copies, tax id, purchase order and payment method.",
    "Its notes, the reasons for its discounts, and its support messages and conversations.",
    "Earlier versions of those from imports, and the addresses that mail was sent to.",
)
KEPT = (
    "Invoices and credit notes as they were issued, with the name and addresses on them. Tax law "
    "makes a seller keep these: usually six years in the UK and India.",
    "The books, payments, subscriptions and usage, which show how those were worked out.",
    "The account's id and its Stripe customer id, which tie the books to Stripe.",
    "Who decided what and why, as the record of authority. Reasons stay as they were typed.",
    "Whatever is in backups, in your own files, at Stripe and at the mail relay. Erase it there.",
)


async def erase(database: Database, account: str, signature: Signature) -> None:
    async with database.transaction() as sql:
        await accounts.check_exists(sql, account)
        rows = await sql.all("SELECT id FROM bills WHERE account = %(id)s", id=account)
        its_bills = [await bills.lock(sql, row.id) for row in rows]
        periods = {bill.period for bill in its_bills}
        threads = [t for period in periods for t in await timeline.threads(sql, account, period)]
        await _check_has_left(sql, account, threads)
        await accounts.erase(sql, account, ERASED, f"Erased ({signature.by})")
        await agreements.erase_words(sql, account, ERASED)
        for bill in its_bills:
            draft.erase_customer(sql, bill)
            await draft.erase_notes(sql, await bills.load(sql, bill.id))
            outbox.erase_addresses(sql, bill.id)
            signature.log(sql, bill.id, "erased")
        asked = await refunds.select(sql, "account = %(id)s AND message IS NOT NULL", id=account)
        await refunds.erase_messages(sql, [ticket.id for ticket in asked])
        conversations = await sql.all(
            "SELECT thread_id FROM thread_log WHERE event = 'opened' AND detail = %(id)s",
            id=account,
        )
        await checkpoints.drop(sql, threads + [c.thread_id for c in conversations], keep_last=False)


async def _check_has_left(sql: Sql, account: str, threads: list[str]) -> None:
    if await sql.run(
        """SELECT FROM (SELECT DISTINCT ON (subscription) last_day FROM subscriptions
                        WHERE account = %(id)s ORDER BY subscription, first_day DESC) latest
           WHERE last_day IS NULL OR to_char(last_day, 'YYYY-MM')
                 > (SELECT coalesce(max(period), '') FROM months)""",
        id=account,
    ):
        raise SettlementError(
            f"{account} is still to be billed, which needs its details. Import an end for each of "
            "its subscriptions, bill its last month, and then erase it."
        )
    query = "SELECT FROM threads WHERE id = ANY(%(ids)s::text[]) AND finished_at IS NULL"
    if await sql.run(query, ids=threads) or await needs.needs(sql, account=account):
        raise SettlementError(
            f"{account} has a bill, a refund or mail that isn't finished. Collect it, write it off "
            f"or resolve it first. To see which, run: settlement statement {account}"
        )
