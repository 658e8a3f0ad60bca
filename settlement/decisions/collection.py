"""Decisions about a bill that is under way or over. Each returns the threads that must now run."""

from settlement.bills import states
from settlement.bills.bills import Bill
from settlement.bills.open import open_next_revision
from settlement.config import Settings
from settlement.corrections import refunds
from settlement.errors import SettlementError
from settlement.gate import Overtaken, Signature, Target, deciding
from settlement.ledger import leases
from settlement.ledger.sql import Database
from settlement.payments import follow, payments, transfers


async def cancel(
    database: Database, settings: Settings, account: str, period: str, signature: Signature
) -> list[str]:
    """Have a bill cancelled and unwound.

    Asking again is harmless, and tries a compensation that failed once more.
    """
    signature.need_reason()
    async with deciding(database, Target(account, period), signature, "cancelled") as (sql, bill):
        bill.check_is_ours()
        if bill.adopted and not bill.is_priced:
            raise SettlementError(
                f"The bill for {account} in {period} has adopted {bill.adopted}, and has "
                f"no amount yet. Finish the recovery, then run: settlement run {period}"
            )
        if not bill.unwinding:
            if bill.collection or bill.adopted:
                left_minor = (bill.position.invoiced or bill.total_minor) - bill.position.credited
                signature.need_approver_if_large(settings, left_minor, bill.currency)
            states.move(sql, bill.id, "cancelling", signature.why)
        await leases.wake(sql, bill.id)
        return [bill.id, *(ticket.id for ticket in await refunds.of_bill(sql, bill.id))]


async def rebill(database: Database, account: str, period: str, signature: Signature) -> list[str]:
    """Open the next revision of a bill that has been wholly unwound."""
    async with deciding(database, Target(account, period), signature, "rebilled") as (sql, bill):
        bill.check_is_ours()
        if bill.state != "cancelled":
            raise Overtaken(
                f"The bill for {account} in {period} is {state_in_words(bill)}. Only one that "
                "has been cancelled, and wholly unwound, can be billed again."
            )
        return [await open_next_revision(sql, bill)]


async def write_off(
    database: Database, settings: Settings, account: str, period: str, signature: Signature
) -> list[str]:
    signature.need_reason()
    async with deciding(database, Target(account, period), signature, "written_off") as (sql, bill):
        if bill.closing == "paid" or bill.state not in (*states.OWING, "written_off"):
            raise Overtaken(
                f"The bill for {account} in {period} is {state_in_words(bill)}. "
                "Only one that is still owed can be written off."
            )
        signature.need_approver_if_large(settings, bill.position.owed, bill.currency)
        await transfers.stop_collecting(sql, bill, "written_off")
        return [bill.id]


async def retry(
    database: Database, settings: Settings, account: str, period: str, signature: Signature
) -> list[str]:
    """Bring the next try of a declined payment forward to now, or replace a cancelled one."""
    target = Target(account, period)
    async with deciding(database, target, signature, "retry_requested") as (sql, bill):
        is_unpaid = bill.state == "unpaid" and not bill.closing
        if is_unpaid and bill.collection and bill.collection.status == "cancelled":
            await follow.collect_the_rest(sql, bill)
            await payments.retry_now(sql, bill.id)
        elif not (is_unpaid and await payments.retry_now(sql, bill.id)):
            raise Overtaken(
                f"The bill for {account} in {period} has no decline that may be tried again. "
                "For a hard decline, import the account with a new payment_method."
            )
        signature.need_approver(settings, bill.position.owed, bill.currency)
        await leases.wake(sql, bill.id)
        return [bill.id]


def state_in_words(bill: Bill) -> str:
    if bill.unwinding:
        return "cancelled" if bill.state == "cancelled" else "still being cancelled"
    return "paid another way" if bill.closing == "paid" else bill.state.replace("_", " ")
