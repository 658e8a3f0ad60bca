"""Everything that a bill's amount depends on. A run freezes this before it prices anything."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import Field

from settlement.billing.drafts import Unbillable
from settlement.billing.items import Billed
from settlement.billing.parties import Customer, Seller
from settlement.billing.periods import Period, day_in
from settlement.billing.plans import Cadence, Plan
from settlement.billing.values import Value

AdjustmentKind = Literal[
    "waive_days", "percent_off", "amount_off", "change_plan", "change_seats", "end_subscription"
]

MAIN = "main"
"""The subscription of a row that names none."""


class Subscription(Value):
    plan: str
    start: date
    end: date | None = None
    seats: int = 1
    name: str = MAIN
    fee: Decimal | None = None
    """Negotiated, in place of the plan's."""
    trial_end: date | None = None
    billed_through: date | None = None
    """Another system has billed its fees up to this day."""
    inherits: tuple[str, ...] = ()
    """The fields that its file had no column for, which follow the row before it."""

    def __str__(self) -> str:
        name = "" if self.name == MAIN else f" ({self.name})"
        fee = "" if self.fee is None else f" at {self.fee:f}"
        until = f" to {self.end}" if self.end else ""
        return f"{self.plan} × {self.seats}{fee}{name} from {self.start}{until}"


class DailyUsage(Value):
    """One meter on one of the account's local days: enough for any aggregate over any days."""

    meter: str
    day: date
    sum: Decimal
    count: int
    max: Decimal
    latest: Decimal
    subscription: str | None = None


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
    id: int | None = None
    """Of its row, if it was imported."""
    months: int | None = None
    """How long it lasts, from the first paid month. Then `last_day` is the soonest that it ends."""
    reach: Literal["term", "dates"] | None = None
    """Whether a discount covers all of a term that begins between its dates, once that is known."""

    def covers(self, day: date) -> bool:
        """Whether the day is within its dates. A missing date leaves that end open."""
        return (self.first_day or day) <= day <= (self.last_day or day)

    def overlaps(self, month: Period) -> bool:
        first, last = self.first_day or date.min, self.last_day or date.max
        return first <= month.last_day and last >= month.first_day

    @property
    def number(self) -> Decimal:
        # Stricter than Decimal, which also takes NaN, 1e999999 and a minus sign.
        if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18})?", self.value or ""):
            raise Unbillable(
                f"{self.kind} has the value {(self.value or '')[:40]!r}, which is not a number. "
                "Give digits only, like 10 or 12.50."
            )
        return Decimal(self.value or "")

    @property
    def ends_on(self) -> date | None:
        """The last day billed under `end_subscription`, whose one date may be in either field."""
        return self.last_day or self.first_day

    @property
    def lasts(self) -> bool:
        """Whether it changes the subscription for later months too."""
        is_change = self.kind in ("change_plan", "change_seats")
        return self.kind == "end_subscription" or (is_change and not self.last_day)

    def within(self, month: Period) -> "Adjustment":
        """A copy limited to that month, whose notes say nothing of other days."""
        first_day, last_day = self.first_day or month.first_day, self.last_day or month.last_day
        dated = {"first_day": first_day, "last_day": last_day, "reach": "dates", "quote": ""}
        return self.model_copy(update=dated)


class Charge(Value):
    """A one-off."""

    id: int
    day: date
    description: str
    amount: Decimal
    quantity: Decimal = Decimal(1)
    currency: str | None = None
    """By default, the bill's."""


class BilledMonth(Value):
    """A month that has been run."""

    plans: dict[str, Plan] = Field(default={})
    """As they were when the month first used them."""
    usage: tuple[DailyUsage, ...] = ()
    """As it stands today."""
    timezone: str = "UTC"
    usage_from: datetime | None = None
    usage_until: datetime | None = None


class Timing(Value):
    """How a plan was billed, up to the end of one term."""

    subscription: str
    plan: str
    cadence: Cadence
    until: date


class History(Value):
    """What has been billed, as far back as anything may have changed."""

    since: date | None = None
    """Only the terms and months that end on or after this are rated. By default, the bill's."""
    first_period: str | None = None
    """The config's, or else the first month that was run."""
    has_first_period: bool = True
    months: dict[str, BilledMonth] = Field(default={})
    open_months: tuple[str, ...] = ()
    """Those whose own bills are still to be drafted."""
    billed: tuple[Billed, ...] = ()
    noted: tuple[Adjustment, ...] = ()
    """What other months' notes were read to mean, apart from changes that became rows."""
    timings: tuple[Timing, ...] = ()
    """Oldest first, and only if a plan's timing has been edited since it was billed."""
    anchors: dict[date, date] = Field(default={})
    """By a first paid day, the other day from which its terms were counted when invoiced."""
    unseen: tuple[str, ...] = ()
    """Months with service that was left unbilled, as before an upgrade, which a person must see."""


class Inputs(Value):
    account: str
    period: str
    """A month, or a day."""
    timezone: str
    usage_from: datetime | None = None
    usage_until: datetime | None = None
    """The instants between which usage was read."""
    seller: Seller
    customer: Customer
    subscriptions: tuple[Subscription, ...]
    """All of the account's rows, oldest import first."""
    plans: dict[str, Plan]
    """The plans it subscribes to; with notes, every plan that a note could move it to."""
    usage: tuple[DailyUsage, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    notes: tuple[str, ...] = ()
    charges: tuple[Charge, ...] = ()
    history: History = Field(default_factory=History)

    @property
    def month(self) -> Period:
        return Period.holding(self.period)

    @property
    def day(self) -> date | None:
        """The bill's day, or None if it is for a month."""
        return day_in(self.period)

    def kept_plans(self, month: Period) -> dict[str, Plan]:
        kept = self.history.months.get(str(month))
        return kept.plans if kept else {}
