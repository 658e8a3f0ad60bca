"""How much of an invoice can still be credited or returned. All of it is read from the books."""

from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.corrections.refunds import IS_CREDITED
from settlement.ledger.sql import Sql
from settlement.payments import incidents


async def creditable(sql: Sql, bill: Bill, other_than: str = "") -> int:
    """How much of the invoice can still be credited.

    That leaves out what other tickets, and refunds that are still to be adopted, have spoken for.
    """
    row = await sql.one(
        """SELECT coalesce(sum(amount_minor - from_credit_minor), 0)::bigint AS minor FROM refunds r
           WHERE bill_id = %(id)s AND reserved AND id <> %(own)s
             AND NOT EXISTS (SELECT FROM documents WHERE cause = r.id)""",
        id=bill.id,
        own=other_than,
    )
    strays = await incidents.open_on(sql, bill, "stray_refund")
    left_minor = bill.position.invoiced - bill.position.credited
    return max(left_minor - int(row.minor) - sum(strays.values()), 0)


async def returnable(sql: Sql, bill: Bill, other_than: str = "") -> int:
    """What can go back to the card, less what other tickets are about to send."""
    if bill.collection and bill.collection.given_up:
        return 0
    row = await sql.one(
        """SELECT coalesce(sum(amount_minor), 0)::bigint AS minor FROM refunds r
           WHERE bill_id = %(id)s AND reserved AND moves_money AND id <> %(own)s
             AND state NOT IN ('refunded', 'refused')
             AND NOT EXISTS (SELECT FROM effects WHERE thread_id = r.id AND kind = 'refund'
                             AND status = 'succeeded')""",
        id=bill.id,
        own=other_than,
    )
    kept_minor = bill.position.received - bill.position.returned
    return max(min(kept_minor, await journal.held_at_stripe(sql, bill.id)) - int(row.minor), 0)


async def owed_back(sql: Sql, bill: Bill) -> int:
    """What we owe the customer on this invoice, apart from the tickets that will pay their own."""
    return -bill.position.owed - await _promised(sql, bill)


async def awaiting_refund(sql: Sql, bill: Bill) -> int:
    """What refunds are still to pay. Of a cancelled bill, that is all that it owes back."""
    return max(-bill.position.owed, 0) if bill.state == "cancelled" else await _promised(sql, bill)


async def _promised(sql: Sql, bill: Bill) -> int:
    """What the invoice's books owe the customer for tickets that are still to be paid."""
    row = await sql.one(
        f"""SELECT coalesce(sum(CASE WHEN {IS_CREDITED} THEN amount_minor
                                     WHEN state = 'processing' THEN from_credit_minor END),
                            0)::bigint AS minor
            FROM refunds r WHERE bill_id = %(id)s AND state NOT IN ('refunded', 'refused')""",
        id=bill.id,
    )
    return int(row.minor)
