"""The part of a refund that pays out the account's credit, and so needs no credit note.

It leaves the account's balance as the refund is sent, so that no bill can spend it as well.
"""

from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.corrections import refunds
from settlement.corrections.refunds import IS_CREDITED, Ticket
from settlement.ledger.sql import Sql


async def unspent(sql: Sql, account: str, currency: str, other_than: str = "") -> int:
    """The account's credit, less what other tickets are about to take. This locks the account."""
    balance_minor = await journal.locked_balance(sql, account, currency)
    row = await sql.one(
        f"""SELECT coalesce(sum(from_credit_minor), 0)::bigint AS minor
            FROM refunds r JOIN bills b ON b.id = r.bill_id
            WHERE (account, currency) = (%(account)s, %(currency)s) AND r.id <> %(own)s
              AND r.state IN ('awaiting_approval', 'granted') AND NOT {IS_CREDITED}""",
        account=account,
        currency=currency,
        own=other_than,
    )
    return max(-balance_minor - int(row.minor), 0)


async def available(sql: Sql, bill: Bill, other_than: str = "", *, of_any_kind: bool) -> int:
    """How much credit a refund of this invoice pays out.

    For a customer who is leaving, or with `of_any_kind`, that is all but goodwill. Otherwise it is
    what corrections to this invoice have left, since other credit is for the next bill.
    """
    if not (unspent_minor := await unspent(sql, bill.account, bill.currency, other_than)):
        return 0
    row = await sql.one(
        """WITH given AS (
               SELECT id, bill_id, debit, abs(amount_minor) AS minor FROM journal
               WHERE (account, currency) = (%(account)s, %(currency)s)
                 AND CASE WHEN amount_minor > 0 THEN credit ELSE debit END = 'balance'),
           own AS (SELECT max(id) AS last, sum(minor) AS minor FROM given WHERE bill_id = %(id)s)
           SELECT coalesce(own.minor, 0)::bigint AS own,
               (SELECT coalesce(sum(minor), 0) FROM given WHERE id > own.last)::bigint AS later,
               (SELECT coalesce(sum(minor), 0) FROM given WHERE debit = 'goodwill')::bigint
                   AS goodwill,
               (SELECT coalesce(sum(CASE WHEN corrects IS NULL THEN -from_credit_minor
                                         ELSE amount_minor END), 0)
                FROM refunds WHERE bill_id = %(id)s AND id <> %(own)s
                  AND state IN ('processing', 'refunded'))::bigint AS corrected,
               NOT EXISTS (SELECT FROM (SELECT DISTINCT ON (subscription) last_day
                                        FROM subscriptions WHERE account = %(account)s
                                        ORDER BY subscription, first_day DESC) latest
                           WHERE last_day IS NULL) AS is_leaving
           FROM own""",
        account=bill.account,
        currency=bill.currency,
        id=bill.id,
        own=other_than,
    )
    own_minor = min(row.own, unspent_minor - row.later)  # The oldest credit is spent first.
    if row.is_leaving or (of_any_kind and row.own):
        return int(max(own_minor, unspent_minor - row.goodwill, 0))
    return int(max(min(own_minor, row.corrected), 0))


def take(sql: Sql, bill: Bill, ticket: Ticket, amount_minor: int) -> None:
    """Take this much of the account's credit for a refund.

    From here until the refund is booked, its invoice owes this much back.
    """
    refunds.set_from_credit(sql, ticket.id, amount_minor)
    journal.post(sql, bill.id, "credit_used", amount_minor, cause=f"{bill.next_cause}/paid out")
