"""When a reminder is due.

Each reminder lists all of a customer's overdue invoices. So an invoice needs one only if none has
gone to that customer since the latest of its own reminder days.
"""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from settlement.bills.bills import Bill
from settlement.database import old_copy
from settlement.documents.documents import day_of_issue
from settlement.ledger.sql import Sql
from settlement.mail import outbox

_LOCK_SPACE = 0x5E7C

# A notice of a failed payment asks for that invoice too. A reminder that was dropped because its
# own invoice was settled has told nobody of the others.
_HAS_BEEN_ASKED = """
    SELECT FROM messages m JOIN bills b ON b.id = m.bill_id
    WHERE (b.account, b.seller) = (%(account)s, %(seller)s)
      AND (m.kind = 'reminder' OR m.kind = 'payment_failed' AND b.id = %(id)s)
      AND (m.status <> 'dropped' OR b.state IN ('invoiced', 'unpaid') AND b.closing IS NULL)
      AND (m.status = 'pending' OR %(since)s <= greatest(
          m.created_at, (SELECT max(sent_at) FROM effects WHERE identity = m.id)))"""


async def remind_if_due(sql: Sql, bill: Bill, reminder_days: Sequence[int]) -> None:
    """Only the latest that is due, so that a pause in running doesn't end in a burst of mail."""
    if bill.account_hold is not None:
        return
    invoice = await sql.one(
        """SELECT coalesce(due_on, issued_on) AS due_on, issued_at FROM documents
           WHERE cause = %(cause)s""",
        cause=bill.invoice_cause,
    )
    seller = bill.inputs.seller
    days_late = (day_of_issue(bill, seller) - invoice.due_on).days
    days = max((each for each in reminder_days if each <= days_late), default=None)
    if days is None or await _any_unsent(sql, bill.id):  # Never ahead of the invoice itself.
        return
    midnight = datetime.combine(invoice.due_on + timedelta(days), time(), ZoneInfo(seller.timezone))
    since = max(midnight, invoice.issued_at)  # Another system's invoice may be imported late.

    sql.queue(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, hashtext(%(id)s))", id=bill.account)
    about = {"id": bill.id, "account": bill.account, "seller": bill.seller}
    if await sql.run(_HAS_BEEN_ASKED, since=since, **about):
        return
    restored_at = await old_copy.noticed_at(sql)
    status: outbox.Status = "unknown" if restored_at and midnight <= restored_at else "pending"
    thread_id = f"{bill.id}/reminder-{days}"
    await outbox.notify(sql, thread_id, "reminder", bill.id, bill.invoice_cause, status=status)


async def _any_unsent(sql: Sql, bill_id: str) -> bool:
    query = "SELECT FROM messages WHERE bill_id = %(id)s AND status IN ('pending', 'sending')"
    return bool(await sql.run(query, id=bill_id))
