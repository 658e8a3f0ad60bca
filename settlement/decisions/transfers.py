"""Record a payment that reached the bank, or take back one that was entered wrongly."""

from datetime import date, timedelta

from settlement.billing.money import parse_amount, spoken
from settlement.billing.periods import Period
from settlement.billing.remittance import Phrases
from settlement.bills import bills
from settlement.config import Settings
from settlement.corrections import limits
from settlement.decisions.collection import state_in_words
from settlement.documents.documents import day_of_issue
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.gate import Overtaken, Signature, Target, deciding, one_line
from settlement.ledger import leases
from settlement.ledger.sql import Database
from settlement.payments import transfers
from settlement.payments.transfers import Transfer


async def record(
    database: Database,
    settings: Settings,
    target: Target,
    reference: str,
    signature: Signature,
    *,
    amount: str | None = None,
    withheld: str | None = None,
    fee: str | None = None,
    day: date | None = None,
) -> str:
    """Record a payment by transfer, and say so in words. With no amount, it is all that is owed."""
    reference = one_line(reference, "reference", most=1000)
    async with deciding(database, target, signature, "paid_elsewhere", reference) as (sql, bill):
        if bill.unwinding or not bill.invoice:
            raise SettlementError(
                f"The {target} is {state_in_words(bill)}, so it has no invoice to pay. For money "
                "paid ahead, use `settlement credit`."
            )
        currency, today = bill.currency, day_of_issue(bill, bill.inputs.seller)
        withheld_minor = parse_amount(withheld, currency) if withheld else 0
        fee_minor = parse_amount(fee, currency) if fee else 0
        given_minor = parse_amount(amount, currency) if amount else None
        for _, earlier in await transfers.of_month(sql, target.account, target.period):
            # A bank statement's line has the reference among other words.
            is_imported = earlier.import_id and given_minor in (None, earlier.amount_minor)
            if earlier.reference.casefold() == reference.casefold() or (
                is_imported and Phrases([(reference, "same")]).find(earlier.reference)
            ):
                said = f"{reference} is already recorded: {spoken(earlier.amount_minor, currency)}."
                is_same = given_minor in (None, earlier.amount_minor) and day in (None, earlier.day)
                kept_back = (earlier.withheld_minor, earlier.fee_minor)
                if not is_same or (withheld_minor, fee_minor) != kept_back:
                    raise SettlementError(
                        f"{said} Another payment needs another reference. To correct this one, "
                        f"use `settlement reverse-payment` first, with --date {earlier.day}."
                    )
                if bill.collection and bill.collection.is_open:  # Its card is still to be stopped.
                    await leases.recheck(sql, [bill.id])
                    return said
                raise AlreadyRecorded(said)
        if given_minor is None and not transfers.outstanding(bill):
            raise Overtaken(
                f"The {target} is {state_in_words(bill)}. If more has come in, give its --amount, "
                "and it becomes credit."
            )
        if day and day > today + timedelta(days=1):
            raise SettlementError(f"{day} is in the future. Give the day that the money came in.")
        # A standing order can come a little before its invoice. Any earlier day is a slip.
        if day and day < Period.holding(bill.period).previous.first_day:
            raise SettlementError(
                f"{day} is long before {bill.invoice}. Check the day, and give its year in full."
            )
        amount_minor = given_minor or transfers.outstanding(bill) - withheld_minor - fee_minor
        if fee_minor and (amount_minor <= 0 or fee_minor >= transfers.outstanding(bill)):
            raise SettlementError(
                f"{bill.invoice} has {spoken(transfers.outstanding(bill), currency)} left to pay, "
                "so a bank can't have taken that much of it. Check the --fee."
            )
        transfer = Transfer(
            reference, reference, day or today, amount_minor, withheld_minor, fee_minor
        )
        surplus_minor = await transfers.receive(sql, bill, transfer)
        signature.need_approver_if_large(
            settings, surplus_minor + withheld_minor + fee_minor, currency
        )
        surplus = f" {spoken(surplus_minor, currency)} of it is more than was owed, and is credit."
        charges = f", and {spoken(fee_minor, currency)} in bank charges" if fee_minor else ""
        return (
            f"Recorded {spoken(amount_minor, currency)}{charges}.{surplus if surplus_minor else ''}"
        )


async def reverse(
    database: Database,
    settings: Settings,
    target: Target,
    reference: str,
    signature: Signature,
    day: date | None = None,
) -> str:
    """Take back a recorded transfer.

    `reference` may be the transfer's key, which tells two with the same words apart.
    """
    signature.need_reason()
    reference = one_line(reference, "reference", most=1000)
    async with deciding(database, target, signature, "payment_reversed", reference) as (sql, _):
        entered = await transfers.of_month(sql, target.account, target.period)
        named = [pair for pair in entered if pair[1].reference.casefold() == reference.casefold()]
        named += [pair for pair in entered if pair[1].key == reference]
        if not named:
            others = "; ".join(each.reference for _, each in entered) or "none"
            raise Overtaken(f"The {target} has no payment {reference!r}. It has: {others}.")
        bill_id, transfer = named[-1]
        bill = await bills.lock(sql, bill_id)
        signature.need_approver_if_large(settings, transfer.amount_minor, bill.currency)
        if day and day > day_of_issue(bill, bill.inputs.seller) + timedelta(days=1):
            raise SettlementError(f"{day} is in the future. Give the day that the money went back.")
        promised_minor = await limits.awaiting_refund(sql, bill)
        await transfers.reverse(
            sql, bill, transfer, day and max(day, transfer.day), promised_minor=promised_minor
        )
        return f"Reversed {spoken(transfer.amount_minor, bill.currency)}."
