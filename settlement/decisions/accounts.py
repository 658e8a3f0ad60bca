"""Decisions about a whole account: a hold on its charges, and credit."""

from settlement.accounts import accounts
from settlement.billing.money import CURRENCIES, parse_amount
from settlement.books import journal
from settlement.config import Settings
from settlement.documents import exchange
from settlement.errors import SettlementError
from settlement.gate import Signature, one_line
from settlement.ledger import leases
from settlement.ledger.sql import Database


async def set_hold(database: Database, account: str, signature: Signature, *, held: bool) -> None:
    """Hold or release an account.

    A hold stops every charge that has not left yet, approved or not. Refunds go on.
    """
    if held:
        signature.need_reason()
    async with database.transaction() as sql:
        await accounts.check_exists(sql, account)
        await accounts.set_hold(sql, account, f"{signature.why} ({signature.by})" if held else None)
        unfinished = await sql.all(
            """SELECT id FROM bills JOIN threads USING (id)
               WHERE account = %(id)s AND finished_at IS NULL""",
            id=account,
        )
        await leases.wake(sql, *(bill.id for bill in unfinished))
        event = "account_held" if held else "account_released"
        for bill in unfinished:
            signature.log(sql, bill.id, event)
        if not unfinished:  # It must still leave a trace, or a restore could lose it unnoticed.
            leases.log(sql, "accounts", event, person=signature.by)


async def give_credit(
    database: Database,
    settings: Settings,
    account: str,
    amount: str,
    currency: str,
    ticket: str,
    signature: Signature,
) -> int:
    """Return the balance. The ticket is the credit's identity, so repeating it adds nothing."""
    signature.need_reason()
    if currency not in CURRENCIES:
        raise SettlementError(f"{currency!r} is not a currency here. Use {', '.join(CURRENCIES)}.")
    amount_minor = parse_amount(amount, currency)
    signature.need_approver_if_large(settings, amount_minor, currency)
    cause, why = (
        f"credit/{one_line(ticket, 'ticket', most=100)}",
        f"{signature.why} ({signature.by})",
    )
    async with database.transaction() as sql:
        await accounts.check_exists(sql, account)
        row = await sql.one(
            "SELECT seller, now()::date AS day FROM accounts WHERE id = %(id)s", id=account
        )
        seller = settings.sellers.get(row.seller)
        rate = await exchange.on(sql, seller, currency, row.day) if seller else None
        if not await journal.grant(
            sql, account, amount_minor, currency, cause=cause, why=why, exchange=rate
        ):
            raise SettlementError(f"The ticket {ticket} gave another credit. Use a new ticket.")
        return await journal.locked_balance(sql, account, currency)
