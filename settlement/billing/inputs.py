"""Everything that a bill's amount depends on. A run freezes this before it prices anything."""

from datetime import date
from decimal import Decimal
from typing import Literal

from settlement.billing.parties import Customer, Seller
from settlement.billing.periods import Period
from settlement.billing.plans import Plan
from settlement.billing.values import Value

AdjustmentKind = Literal[
    "waive_days", "percent_off", "amount_off", "change_plan", "change_seats", "end_subscription"
]


class Subscription(Value):
    plan: str
    start: date
    end: date | None = None
    seats: int = 1


class DailyUsage(Value):
    """One meter on one of the account's local days: enough for any aggregate over any leg."""

    meter: str
    day: date
    sum: Decimal
    count: int
    max: Decimal
    latest: Decimal


class Adjustment(Value):
    kind: AdjustmentKind
    value: str | None = None
    """A decimal, or a plan's name."""
    first_day: date | None = None
    last_day: date | None = None
    reason: str = ""
    """Printed on the invoice."""
    quote: str = ""
    """The words of the note that it was read from. Never shown to the customer."""


class LateUsage(Value):
    """What another month comes to now, less what has been billed for it. Before tax."""

    period: str
    amount_minor: int
    currency: str


class Inputs(Value):
    account: str
    period: str
    timezone: str
    seller: Seller
    customer: Customer
    subscriptions: tuple[Subscription, ...]
    """All of the account's rows, oldest import first."""
    plans: dict[str, Plan]
    """The plans it subscribes to; with notes, every plan that a note could move it to."""
    usage: tuple[DailyUsage, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    notes: tuple[str, ...] = ()
    late: tuple[LateUsage, ...] = ()

    @property
    def month(self) -> Period:
        return Period.parse(self.period)
