"""One month as each side has it: the provider's lists, and our tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from providers.contracts import Misconfigured, Payment, Payments, Refund, Refused
from settlement.billing.periods import covers, day_in
from settlement.bills.bills import IN_PERIOD
from settlement.ledger.sql import Sql
from settlement.payments import owners
from settlement.payments.payments import earliest_payment
from settlement.reports.timeline import THREADS


@dataclass
class Theirs:
    payments: dict[str, Payment] = field(default_factory=dict)
    refunds: dict[str, list[Refund]] = field(default_factory=lambda: defaultdict(list))
    """Those that haven't failed, by payment."""
    lost_minor: Counter[str] = field(default_factory=Counter)
    """In disputes, by payment."""
    outside: dict[str, Payment] = field(default_factory=dict)
    """Taken from any customer since the month ended, with none of our metadata."""
    accounts: dict[str, str] = field(default_factory=dict)
    """Whose each payment is."""
    unread: list[str] = field(default_factory=list)

    def kept_minor(self, payment: Payment) -> int:
        """How much of it has left the customer, or is leaving, and has not gone back."""
        if payment.status not in ("succeeded", "processing"):
            return 0
        refunded_minor = sum(each.amount_minor for each in self.refunds[payment.id])
        return payment.amount_minor - refunded_minor - self.lost_minor[payment.id]


class SentBack(NamedTuple):
    """The current attempt at a refund."""

    thread_id: str
    status: str
    amount_minor: int
    by_hand: bool
    """The provider refused it, and a person said that it was returned another way."""


class Entry(NamedTuple):
    """A bill that has reached the point of charging."""

    id: str
    account: str
    seller: str
    state: str
    currency: str
    amount_minor: int
    status: str
    intent_id: str | None
    adopted: bool
    given_up: bool
    unwinding: bool
    moved: bool
    """It changed while the provider's lists were being read, so they may be behind."""
    at_stripe_minor: int
    """By the books."""
    booked: list[str]
    """The causes of its entries."""
    invoice: str | None
    keys: list[str]
    sent_back: list[SentBack]


async def read_theirs(by_seller: Mapping[str, Payments], period: str, stored: set[str]) -> Theirs:
    """The payments that say they are for this month, or whose ids are `stored` by its bills.

    Refunds are listed second, so a bill's second revision is never seen without the refund of
    its first.
    """
    theirs, since = Theirs(), earliest_payment(str(day_in(period) or f"{period}-01"))
    for provider in set(by_seller.values()):
        async for payment in provider.payments(since=since):
            about = payment.metadata
            if payment.id in stored or (
                "settlement_bill" in about and covers(period, about.get("period", ""))
            ):
                theirs.payments[payment.id] = payment
            elif "settlement_bill" not in about and payment.created_at >= earliest_payment(period):
                theirs.outside[payment.id] = payment
    # Two keys may open one Stripe account, and then both list the same refund.
    refunds = {
        refund.id: refund
        for provider in set(by_seller.values())
        async for refund in provider.refunds(since=since)
        if refund.status != "failed"
        and (refund.payment_id in theirs.payments or refund.payment_id in theirs.outside)
    }
    for refund in refunds.values():
        theirs.refunds[refund.payment_id].append(refund)
    for provider in set(by_seller.values()):
        try:
            disputes = [each async for each in provider.disputes(since=since)]
        except (Misconfigured, Refused) as error:  # The key may not be allowed to read them.
            theirs.unread.append(f"Disputes. {error}")
        else:
            lost: Counter[str] = Counter()
            for dispute in disputes:  # One payment can have several.
                lost[dispute.payment_id] += dispute.amount_minor * (dispute.status == "lost")
            theirs.lost_minor |= lost  # Two keys may open the same account.
    return theirs


async def keep_ours(sql: Sql, theirs: Theirs, ours: list[Entry], sellers: Collection[str]) -> None:
    """Say whose each payment is, and drop those that other workspaces made."""
    theirs.accounts = await owners.of(sql, list(theirs.payments.values()), sellers)
    theirs.accounts |= {entry.intent_id: entry.account for entry in ours if entry.intent_id}
    for payment_id in theirs.payments.keys() - theirs.accounts.keys():
        del theirs.payments[payment_id]
        theirs.refunds.pop(payment_id, None)


async def stored_intents(sql: Sql, period: str) -> set[str]:
    rows = await sql.all(
        f"SELECT intent_id FROM payments JOIN bills ON id = bill_id WHERE {IN_PERIOD}",
        period=period,
    )
    return {row.intent_id for row in rows}


async def read_ours(sql: Sql, period: str, began_at: datetime) -> list[Entry]:
    effects = await sql.all(
        f"""SELECT bill_id, thread_id, key, kind, status, superseded,
                   (request ->> 'amount_minor')::bigint AS amount_minor, l.moved, l.refused
            FROM {THREADS} t JOIN effects e ON e.thread_id = t.id,
                LATERAL (SELECT bool_or(at >= %(began_at)s) AS moved,
                                bool_or(event = 'rejected') AS refused
                         FROM effect_log WHERE key = e.key) l
            WHERE kind IN ('create', 'confirm', 'cancel', 'refund', 'refund_rest')""",
        period=period,
        began_at=began_at,
    )
    moved = {row.bill_id for row in effects if row.moved}
    keys: dict[str, list[str]] = defaultdict(list)
    sent_back: dict[str, list[SentBack]] = defaultdict(list)
    for row in effects:
        keys[row.bill_id].append(row.key)
        if row.kind.startswith("refund") and not row.superseded:
            by_hand = row.status == "succeeded" and bool(row.refused)
            sent_back[row.bill_id].append(
                SentBack(row.thread_id, row.status, row.amount_minor, by_hand)
            )
    rows = await sql.all(
        f"""SELECT id, account, seller, state, currency, amount_minor, status, intent_id, given_up,
                  adopted_payment IS NOT NULL AS adopted, unwinding IS NOT NULL AS unwinding,
                  changed_at >= %(began_at)s OR id = ANY(%(moved)s::text[]) OR j.moved AS moved,
                  at_stripe_minor, booked,
                  (SELECT number FROM documents WHERE cause = coalesce(reissued_as, id)) AS invoice
           FROM bills b JOIN payments ON bill_id = id, LATERAL (
               SELECT coalesce(sum(CASE debit WHEN 'stripe' THEN amount_minor
                                   ELSE -amount_minor END), 0)::bigint AS at_stripe_minor,
                      coalesce(array_agg(cause), '{{}}') AS booked,
                      coalesce(bool_or(at >= %(began_at)s), false) AS moved
               FROM journal WHERE account = b.account AND coalesce(bill_id, document) = b.id
                 AND 'stripe' IN (debit, credit)) j
           WHERE {IN_PERIOD}""",
        period=period,
        began_at=began_at,
        moved=list(moved),
    )
    return [Entry(**row._asdict(), keys=keys[row.id], sent_back=sent_back[row.id]) for row in rows]


async def reported_strays(sql: Sql, period: str) -> set[str]:
    """Payments that a person has been told about, and may have dealt with."""
    rows = await sql.all(
        f"SELECT provider_id FROM incidents WHERE kind = 'stray_payment' AND {IN_PERIOD}",
        period=period,
    )
    return {row.provider_id for row in rows}
