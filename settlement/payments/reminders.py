"""Remind a customer who pays on terms that an invoice is overdue."""

from collections.abc import Sequence
from datetime import timedelta

from settlement.bills.bills import Bill
from settlement.database import old_copy
from settlement.documents.documents import day_of_issue
from settlement.ledger.sql import Sql
from settlement.mail import outbox


async def send_due(sql: Sql, bill: Bill, reminder_days: Sequence[int]) -> None:
    """Only the latest that is due, so that a pause in running doesn't end in a burst of mail."""
    if bill.due_on is None or bill.account_hold is not None:
        return
    days_late = (day_of_issue(bill, bill.inputs.seller) - bill.due_on).days
    due = [days for days in reminder_days if days <= days_late]
    if due and not await outbox.any_unsent(sql, bill.id):  # Never ahead of the invoice itself.
        thread_id = f"{bill.id}/reminder-{max(due)}"
        restored_at = await old_copy.noticed_at(sql)
        maybe_sent = restored_at and bill.due_on + timedelta(max(due)) <= restored_at.date()
        status: outbox.Status = "unknown" if maybe_sent else "pending"
        await outbox.notify(sql, thread_id, "reminder", bill.id, bill.invoice_cause, status=status)
