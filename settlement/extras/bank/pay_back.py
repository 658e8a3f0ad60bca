"""Return an account's credit. It is a refund's ticket, which the credit pays for in full."""

from settlement.accounts import accounts
from settlement.billing.money import parse_amount, spoken
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.config import Settings
from settlement.corrections import credit_notes, from_credit, limits, refunds, tickets
from settlement.corrections.refunds import Ticket
from settlement.database import old_copy
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.gate import Signature, one_line
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql
from settlement.payments import incidents

_BY_TRANSFER = "send it by transfer, and give that transfer's --reference"


async def request(
    database: Database,
    settings: Settings,
    account: str,
    amount: str,
    ticket: str,
    signature: Signature,
    *,
    reference: str | None = None,
    currency: str | None = None,
) -> str | None:
    """With a `reference`, it has been sent by transfer. Returns the ticket's thread, if any."""
    ticket = one_line(ticket, "ticket", most=100)
    reference = None if reference is None else one_line(reference, "reference", most=1000)
    thread_id = refunds.thread_of(ticket)
    async with database.transaction() as sql:
        if not reference:  # A transfer that a restore lost must go back in before bills run.
            old_copy.refuse(sql)
        await accounts.check_exists(sql, account)
        if await _is_asked_again(sql, account, amount, ticket, signature, reference, currency):
            return thread_id
        currency = await _currency(sql, account, currency)
        amount_minor = parse_amount(amount, currency)
        if reference:
            bill = await _latest(sql, account, currency)
            await _check_credit(sql, account, currency, amount_minor)
        else:
            bill = await _paid_by_card(sql, account, currency, amount_minor)
        if bill is None:  # With no bill to wait on, a large one must be an approver's own.
            signature.need_approver_if_large(settings, amount_minor, currency)
            journal.post_paid_back(sql, account, amount_minor, currency, thread_id, reference or "")
            signature.log(sql, "accounts", "pay_back_requested", ticket)
            return None
        opened = await refunds.open_ticket(
            sql,
            ticket,
            bill.id,
            amount_minor,
            by=signature.by,
            why=signature.why,
            moves_money=not reference,
            pays_back=True,
            reference=reference,
        )
        signature.log(sql, thread_id, "pay_back_requested", ticket)
        if reference:
            await credit_notes.issue_or_ask(sql, settings, opened)
    return thread_id


async def _is_asked_again(
    sql: Sql,
    account: str,
    amount: str,
    ticket: str,
    signature: Signature,
    reference: str | None,
    currency: str | None,
) -> bool:
    """The ticket is its identity. Two that ask at once take turns here."""
    thread_id = refunds.thread_of(ticket)
    await sql.run("SELECT pg_advisory_xact_lock(hashtextextended(%(id)s, 0))", id=thread_id)
    await leases.lock(sql, thread_id)
    used = SettlementError(f"The ticket {ticket} has been used for something else. Give another.")
    for earlier in await refunds.select(sql, "r.id = %(id)s", id=thread_id):
        amount_minor = parse_amount(amount, earlier.currency)
        if not await tickets.is_used(sql, earlier, amount_minor):
            return False
        bill = await bills.load(sql, earlier.bill_id)
        asked = (account, amount_minor, currency or earlier.currency, reference)
        if not _is_same(earlier, bill, asked):
            raise used
        if earlier.moves_money:
            await tickets.ask_again(sql, earlier, bill, amount_minor, signature)
        return True
    for row in await sql.all("SELECT * FROM journal WHERE cause = %(id)s", id=thread_id):
        booked = (row.account, row.amount_minor, row.reference)
        if booked != (account, parse_amount(amount, row.currency), reference):
            raise used
        raise AlreadyRecorded(f"{ticket} is already recorded.")
    return False


def _is_same(earlier: Ticket, bill: Bill, asked: tuple[object, ...]) -> bool:
    is_of_credit = earlier.pays_back or earlier.from_credit_minor == earlier.amount_minor
    return is_of_credit and asked == (
        bill.account,
        earlier.amount_minor,
        earlier.currency,
        earlier.reference,
    )


async def _currency(sql: Sql, account: str, given: str | None) -> str:
    rows = await sql.all(
        f"""SELECT currency FROM (SELECT DISTINCT currency FROM journal WHERE account = %(id)s) c
            WHERE ({journal.BALANCE} AND account = %(id)s AND j.currency = c.currency) < 0
              AND coalesce(currency = %(given)s::text, true) ORDER BY 1""",
        id=account,
        given=given,
    )
    if not rows:
        raise SettlementError(
            f"{account} has no credit{f' in {given}' if given else ''} to pay back. "
            "To give back part of an invoice, use `settlement refund`."
        )
    if len(rows) > 1:
        both = " and ".join(row.currency for row in rows)
        raise SettlementError(f"{account} has credit in {both}. Choose with --currency.")
    return str(rows[0].currency)


async def _check_credit(sql: Sql, account: str, currency: str, amount_minor: int) -> None:
    outside_minor = await incidents.refunded_outside(sql, account, currency)
    left_minor = max(await from_credit.unspent(sql, account, currency) - outside_minor, 0)
    if amount_minor > left_minor:
        adopt = " A refund at Stripe may have paid some of it. See: settlement check"
        raise SettlementError(
            f"{account} has only {spoken(left_minor, currency)} of credit to pay back."
            + (adopt if outside_minor else "")
        )


async def _paid_by_card(sql: Sql, account: str, currency: str, amount_minor: int) -> Bill:
    """The newest invoice whose card payment became credit, and has this much left."""
    rows = await sql.all(
        """SELECT b.id FROM bills b JOIN payments p ON p.bill_id = b.id
           WHERE (account, currency) = (%(account)s, %(currency)s) AND unwinding IS NULL
             AND p.status = 'succeeded'
             AND EXISTS (SELECT FROM journal WHERE bill_id = b.id AND kind = 'credit_used'
                                               AND amount_minor < 0)
           ORDER BY period DESC""",
        account=account,
        currency=currency,
    )
    found = [await bills.load(sql, row.id) for row in rows]
    for bill in found:  # A restore may have forgotten this very ticket, which its thread will see.
        if amount_minor in (await incidents.open_on(sql, bill, "stray_refund")).values():
            return bill
    most_minor = 0
    for bill in found:
        credit_minor = await from_credit.available(sql, bill, of_any_kind=True)
        most_minor = max(most_minor, min(credit_minor, await limits.returnable(sql, bill)))
        if most_minor >= amount_minor:
            return bill
    await _check_credit(sql, account, currency, amount_minor)
    if not most_minor:
        raise SettlementError(f"No card paid for {account}'s credit. To return it, {_BY_TRANSFER}.")
    raise SettlementError(
        f"At most {spoken(most_minor, currency)} can go back to any one of {account}'s card "
        f"payments. Pay that much, and the rest under another ticket. Or {_BY_TRANSFER}."
    )


async def _latest(sql: Sql, account: str, currency: str) -> Bill | None:
    """A transfer is the account's, but its ticket is listed and approved with a bill."""
    row = await sql.one(
        f"""SELECT b.id FROM bills b JOIN documents d ON d.cause = b.id
            WHERE (b.account, b.currency) = (%(account)s, %(currency)s)
            ORDER BY {bills.IS_OPENING}, period DESC, revision DESC LIMIT 1""",
        account=account,
        currency=currency,
    )
    return await bills.lock(sql, row.id) if row else None
