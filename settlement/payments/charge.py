"""Commit to an amount: check the authority, apply the balance, spend the budget. Then collect."""

from contextlib import suppress
from dataclasses import replace

from providers.contracts import largest_payment_minor
from settlement.billing.approval import limit_minor
from settlement.billing.money import CURRENCIES, spoken
from settlement.bills import approval, bills, draft, record, states
from settlement.bills.bills import Bill, Collection
from settlement.books import journal
from settlement.documents import documents, exchange
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger import budgets
from settlement.ledger.grants import Subject
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Sql
from settlement.payments import incidents, intents, methods, payments


async def charge_once(job: Job, pinned: Subject, *, is_checked: bool = False) -> Bill:
    """Fix the amount to collect, if that hasn't been done, and try to collect it.

    Return the bill as it was found: only one that has a collection has been acted on.

    `pinned` comes from the checkpoint. It can stop a charge, but never decide its amount.
    """
    intent, checks = None, []
    with suppress(approval.NotApproved):
        async with bills.locked(job) as (sql, bill):
            if not _is_as_pinned(bill, pinned):
                return bill
            is_new = not bill.collection and not bill.adopted
            if is_new and not is_checked:
                checks = job.services.workspace.plugins.hook.check_before_charge(bill=bill)
            if is_new and not checks:
                collection = await _fix_amount(sql, job, bill)
                if not any(line.amount_minor for line in bill.draft.lines):
                    return await _drop(sql, bill)
                documents.check_next_invoice_number(sql, bill)
                payments.commit(sql, bill.id, collection)
                bill = replace(bill, collection=collection)
                intent = await intents.intend_to_create(sql, job, bill)
                _spend(sql, job, bill)
    if checks:  # They may call out, so they wait until the transaction is over.
        for check in checks:
            await check(job, bill)
        return await charge_once(job, pinned, is_checked=True)
    if bill.adopted and not bill.invoice:
        return await _take_over(job, bill, pinned)
    await intents.collect(job, bill, intent)
    return bill


def _is_as_pinned(bill: Bill, pinned: Subject) -> bool:
    return not bill.unwinding and bill.is_priced and bill.subject == pinned


async def _fix_amount(sql: Sql, job: Job, bill: Bill) -> Collection:
    """Spend the approval and the account's balance, and return what is left to collect."""
    intents.check_may_charge(job, bill)
    policy = job.settings.approval
    if bill.balance_minor is not None:
        balance_minor = await journal.locked_balance(sql, bill.account, bill.currency)
        bill = replace(bill, balance_minor=balance_minor)
        if balance_minor < 0 and bill.total_minor:
            await _check_credit_is_unspent(sql, bill)
    if approval.is_needed(policy, bill):
        await approval.spend(sql, policy, approval.subject(bill), approval.question(policy, bill))

    today = documents.day_of_issue(bill, bill.inputs.seller)
    if why := await exchange.objection(sql, bill.inputs, bill.draft, today):
        raise Hold(Cause.INPUTS, why)
    await draft.keep_changes(sql, bill)
    return _apply_balance(sql, job, bill)


async def _check_credit_is_unspent(sql: Sql, bill: Bill) -> None:
    if outside_minor := await incidents.refunded_outside(sql, bill.account, bill.currency):
        raise Hold(
            Cause.INPUTS,
            f"{spoken(outside_minor, bill.currency)} was refunded at Stripe, and may have paid out "
            "the credit that this bill would use. Adopt that refund first: see `settlement check`.",
        )


def _apply_balance(sql: Sql, job: Job, bill: Bill) -> Collection:
    if not bill.total_minor:
        return Collection(0, 0, "not_needed")
    applied_minor = max(bill.balance_minor or 0, -bill.total_minor)
    due_minor = bill.total_minor + applied_minor
    kind: journal.Kind = "carried" if applied_minor > 0 else "credit_used"
    journal.post(sql, bill.id, kind, -applied_minor, cause=f"{bill.id}/applied")
    if bill.balance_minor is not None:
        bills.take_over_carried(sql, bill)

    if due_minor == 0:
        return Collection(0, applied_minor, "not_needed")
    if bill.on_terms or due_minor > largest_payment_minor(job.payments(bill.seller), bill.currency):
        return Collection(due_minor, applied_minor, "on_terms")
    if due_minor < CURRENCIES[bill.currency].minimum_charge_minor:
        intents.carry(sql, bill, due_minor)
        return Collection(due_minor, applied_minor, "carried")
    method = methods.imported(bill)
    mandate = methods.mandate_for(bill, method)
    return Collection(due_minor, applied_minor, "new", bill.stripe_customer, method, mandate)


def _spend(sql: Sql, job: Job, bill: Bill) -> None:
    """Count the charge against the month's cap.

    Call this last: all of the month's bills queue for its row until the commit.
    """
    if bill.collection and bill.collection.status == "new":
        cap = limit_minor(job.settings.budgets.charged_per_month, bill.currency)
        budgets.spend(
            sql,
            "charged_per_month",
            f"{bill.inputs.month} {bill.currency}",
            cap=cap,
            amount=bill.collection.amount_minor,
            shown=spoken(cap or 0, bill.currency),
        )


# The rare paths


async def _drop(sql: Sql, bill: Bill) -> Bill:
    """Cancel a bill that has nothing to charge.

    A bill that was opened for a note, or whose lines another has taken, is never issued.
    """
    record.drop(sql, bill)
    states.move(sql, bill.id, "cancelling", "There was nothing to charge.")
    return await bills.load(sql, bill.id)


async def _take_over(job: Job, bill: Bill, pinned: Subject) -> Bill:
    """Commit to a payment that a lost run made, in place of making one. See `adopt.py`."""
    payment = await job.payments(bill.seller).fetch(bill.adopted or "")
    if bill.collection is None:
        with suppress(approval.NotApproved):
            async with bills.locked(job) as (sql, bill):
                if not _is_as_pinned(bill, pinned):
                    return bill
                due = await _fix_amount(sql, job, bill)
                intents.check_is_for(payment, due.amount_minor, bill.currency, Cause.DRAFT)
                collection = replace(due, status="new", intent_id=payment.id)
                payments.commit(sql, bill.id, collection)
                bill = replace(bill, collection=collection)
                _spend(sql, job, bill)
    if bill.is_being_tried:
        await intents.observe(job, bill, payment)
    return bill
