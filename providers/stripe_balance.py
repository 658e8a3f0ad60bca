"""Stripe's balance, and what each of its transactions means to us."""

from collections import Counter
from datetime import UTC, datetime

from pydantic import BaseModel, StrictInt

from providers.contracts import BalanceKind, BalanceTransaction
from providers.stripe_objects import Money, StripeObject, Text

_KINDS: dict[str, BalanceKind] = {
    **dict.fromkeys(("charge", "charge_failure", "refund", "refund_failure"), "payment"),
    **dict.fromkeys(("dispute", "dispute_reversal"), "dispute"),
    **dict.fromkeys(("fee", "tax"), "fee"),
    **dict.fromkeys(("payout", "payout_reversal"), "payout"),
}
"""By reporting category. The list is open, so any other is left to a person."""

KNOWN_TYPES = frozenset(
    {
        *("charge", "payment", "payment_failure_refund", "payment_reversal"),
        *("refund", "payment_refund", "refund_failure", "adjustment"),
        *("stripe_fee", "stripe_fx_fee", "tax_fee"),
        *("payout", "payout_cancel", "payout_failure"),
    }
)
"""A transaction of any other type is left to a person too, whatever its category."""


class Source(StripeObject):
    """The charge, refund, dispute or payout that moved the money."""

    amount: StrictInt | None = None
    currency: Text | None = None
    payment_intent: Text | None = None
    status: Text | None = None
    arrival_date: StrictInt | None = None


class StripeTransaction(StripeObject):
    amount: StrictInt
    fee: StrictInt
    currency: Text
    created: StrictInt
    type: Text
    reporting_category: Text
    balance_type: Text = "payments"
    description: Text | None = None
    source: Source | Text | None = None

    def transaction(self) -> BalanceTransaction:
        source = self.source if isinstance(self.source, Source) else Source(id=self.source or "")
        kind = _KINDS.get(self.reporting_category) if self.type in KNOWN_TYPES else None
        source_minor = self.amount
        if source.amount and source.currency not in (None, self.currency):
            source_minor = source.amount if self.amount > 0 else -source.amount
        arrival = source.arrival_date if source.status == "paid" else None
        return BalanceTransaction(
            id=self.id,
            kind=kind or "other",
            created_at=datetime.fromtimestamp(self.created, UTC),
            amount_minor=self.amount,
            fee_minor=self.fee,
            currency=self.currency.upper(),
            description=": ".join(filter(None, (self.reporting_category, self.description))),
            source=source.id,
            source_minor=source_minor,
            payment_id=source.payment_intent,
            arrived_on=datetime.fromtimestamp(arrival, UTC).date() if arrival else None,
        )


class StripeBalance(BaseModel):
    available: list[Money]
    pending: list[Money]

    def by_currency(self) -> dict[str, int]:
        sums = Counter[str]()
        for each in self.available + self.pending:
            sums[each.currency.upper()] += each.amount
        return dict(sums)
