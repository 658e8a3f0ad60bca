"""The collection of one bill: a fixed amount, one intent at the provider, and how it stands."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta

from settlement.billing.periods import Period, day_in
from settlement.bills.bills import Collection, PaymentStatus
from settlement.ledger.sql import Sql


def earliest_payment(period: str) -> datetime:
    """A moment before any payment for this period can have been made.

    A month is charged only after it has ended, which is at most 14 hours before UTC's end.
    """
    day = day_in(period) or Period.parse(period).next.first_day
    return datetime.combine(day, time(), UTC) - timedelta(days=1)


def commit(sql: Sql, bill_id: str, collection: Collection) -> None:
    sql.queue(
        """INSERT INTO payments
               (bill_id, amount_minor, balance_minor, status, customer, method, mandate, intent_id)
           VALUES (%(id)s, %(amount_minor)s, %(balance_minor)s, %(status)s, %(customer)s,
                   %(method)s, %(mandate)s, %(intent_id)s)""",
        id=bill_id,
        **vars(collection),
    )


def prepare_try(
    sql: Sql, bill_id: str, *, customer: str, method: str | None, mandate: str | None
) -> None:
    """Pin who pays and how, so that a resend is the same request whatever is imported next."""
    sql.queue(
        """UPDATE payments SET status = 'new', method = %(method)s, mandate = %(mandate)s,
               customer = CASE WHEN intent_id IS NULL THEN %(customer)s ELSE customer END,
               retry_at = NULL
           WHERE bill_id = %(id)s AND status IN ('new', 'declined')""",
        id=bill_id,
        customer=customer,
        method=method,
        mandate=mandate,
    )


def store_intent(sql: Sql, bill_id: str, intent_id: str) -> None:
    """Store the intent's id, unless there is one.

    Only this id is ever confirmed, and one intent succeeds at most once.
    """
    sql.queue(
        "UPDATE payments SET intent_id = %(intent)s WHERE bill_id = %(id)s AND intent_id IS NULL",
        id=bill_id,
        intent=intent_id,
    )


def advance(sql: Sql, bill_id: str, status: PaymentStatus) -> None:
    """Record a payment's new status.

    An ended payment stays as it is, so stale news changes nothing.
    """
    sql.queue(
        """UPDATE payments SET status = %(status)s, changed_at = now(),
               retry_at = CASE %(status)s WHEN 'cancelled' THEN retry_at END
           WHERE bill_id = %(id)s AND status IN ('new', 'processing', 'declined')
             AND status <> %(status)s""",
        id=bill_id,
        status=status,
    )


def give_up(sql: Sql, bill_id: str) -> None:
    advance(sql, bill_id, "cancelled")
    sql.queue(
        """UPDATE payments SET given_up = true, retry_at = CASE WHEN retryable THEN now() END
           WHERE bill_id = %(id)s""",
        id=bill_id,
    )


def start_again(sql: Sql, bill_id: str, amount_minor: int, status: PaymentStatus) -> None:
    """Collect another amount in place of a cancelled intent's, when its next try was due."""
    sql.queue(
        """UPDATE payments SET amount_minor = %(amount)s, status = %(status)s, intent_id = NULL,
               given_up = false, round = round + 1,
               retry_at = CASE failures WHEN 0 THEN now() ELSE retry_at END
           WHERE bill_id = %(id)s AND status = 'cancelled'""",
        id=bill_id,
        amount=amount_minor,
        status=status,
    )


def decline(
    sql: Sql,
    bill_id: str,
    why: str,
    *,
    last_try: str | None = None,
    retry_days: Sequence[float] = (),
    ours: bool = False,
) -> None:
    """Count a failure, once. With no `retry_days`, the same method is never tried again.

    A failure that is `ours`, not the card's, is tried again when a person asks.
    """
    sql.queue(
        """UPDATE payments SET status = 'declined', failures = failures + 1, failure = %(why)s,
               last_try = coalesce(%(last_try)s, last_try), retryable = %(retryable)s,
               retry_at = now() + (%(days)s::float8[])[failures + 1] * interval '1 day',
               failure_is_ours = %(ours)s, changed_at = now()
           WHERE bill_id = %(id)s AND status IN ('new', 'processing')""",
        id=bill_id,
        why=why,
        last_try=last_try,
        retryable=ours or bool(retry_days),
        ours=ours,
        days=[float(days) for days in retry_days],
    )


async def retry_now(sql: Sql, bill_id: str) -> bool:
    """Make a declined payment due now. False if there is none that may be tried again."""
    return bool(
        await sql.run(
            """UPDATE payments SET retry_at = now()
               WHERE bill_id = %(id)s AND status = 'declined' AND retryable""",
            id=bill_id,
        )
    )
