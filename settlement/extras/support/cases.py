"""Whose ticket it is, and what the books say of its refund. The model decides neither."""

from dataclasses import dataclass
from logging import getLogger

from settlement.accounts import accounts
from settlement.billing.money import spoken
from settlement.bills import bills
from settlement.corrections import refunds
from settlement.corrections.refunds import State, Ticket
from settlement.errors import SettlementError
from settlement.gate import Signature
from settlement.ledger.sql import Database, Sql
from settlement.payments.settle import TAKEN_BACK

log = getLogger(__name__)

# For the customer, so without the name or the reasons of whoever decided.
_STATE_WORDS: dict[State, str] = {
    "requested": "has been requested, and has not been paid",
    "awaiting_approval": "waits for approval, and has not been paid",
    "granted": "is approved, and has not been paid yet",
    "processing": "is approved and under way, but is not yet confirmed",
    "refunded": "has been paid",
    "failed": "was approved but failed, so it has not been paid",
    "refused": "was refused",
}


@dataclass(frozen=True)
class Case:
    """The agent's runtime context."""

    ticket: str
    account: str
    message: str
    by: str


def thread_of(ticket: str) -> str:
    return f"support/{bills.key_part(ticket)}"


async def open_case(sql: Sql, ticket: str, account: str | None, message: str, by: str) -> Case:
    """A ticket stays with the account that it first had, whatever later messages say."""
    opened = await sql.one(
        "SELECT detail FROM thread_log WHERE thread_id = %(id)s AND event = 'opened'",
        id=thread_of(ticket),
    )
    owners = {opened.detail} if opened else set()
    for refund in await refunds.select(sql, "ticket = %(ticket)s", ticket=ticket):
        if not refund.moves_money:
            raise SettlementError(f"The ticket {ticket} is a credit note's. Give another ticket.")
        owners.add((await bills.load(sql, refund.bill_id)).account)
    if account:
        await accounts.check_exists(sql, account)
        owners.add(account)
    if len(owners) > 1:
        raise SettlementError(
            f"The ticket {ticket} can't be for both {' and '.join(sorted(owners))}. "
            "Give another ticket."
        )
    account = owners.pop() if owners else await _quoted_account(sql, message)
    if not opened:
        Signature(by).log(sql, thread_of(ticket), "opened", account)
    return Case(ticket, account, message, by)


async def _quoted_account(sql: Sql, message: str) -> str:
    rows = await sql.all(
        """SELECT DISTINCT b.account FROM documents d JOIN bills b ON b.id = d.bill_id
           WHERE d.kind = 'invoice' AND d.number = ANY(%(words)s)""",
        words=[word.strip(".,;:!?()'\"#") for word in message.split()],
    )
    if len(rows) != 1:
        raise SettlementError("Can't tell whose ticket this is. Say so with --account ACCOUNT.")
    log.warning(
        "The message quotes an invoice of %s, so this ticket is now theirs. Check that they sent "
        "it before you reply, or next time give --account.",
        rows[0].account,
    )
    return str(rows[0].account)


async def refund_of(database: Database, case: Case) -> Ticket | None:
    async with database.session() as sql:
        return next(iter(await refunds.select(sql, "ticket = %(name)s", name=case.ticket)), None)


def in_words(refund: Ticket | None) -> str:
    if refund is None:
        return "No refund has been requested on this ticket."
    amount = f" of {spoken(refund.amount_minor, refund.currency)}" if refund.amount_minor else ""
    return f"On record: A refund{amount} on {refund.invoice} {_state_in_words(refund)}."


def _state_in_words(refund: Ticket) -> str:
    if refund.detail == refunds.CANCELLED:
        return "is no longer needed: the invoice was cancelled, which refunds what was paid"
    if refund.detail == TAKEN_BACK:
        return "is no longer due: the payment was disputed, and the bank has returned it"
    if refund.is_credited and refund.detail.endswith(refunds.CLOSED):
        return "failed at first, and has been paid back another way"
    return _STATE_WORDS[refund.state]
