"""The headings of Stripe's exported files, and what a row of its subscriptions means."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from zoneinfo import ZoneInfo

from settlement.accounts.agreements import Subscription
from settlement.billing.periods import DAY, Period, months_after
from settlement.billing.plans import MONTHS, Plan
from settlement.config import Settings
from settlement.importing.cells import key
from settlement.importing.rows import Invalid, Row, Skipped
from settlement.importing.subscription_rows import ENDED, Reader, check_status, read_fee, read_seats
from settlement.importing.systems import System


def _address(prefix: str) -> str:
    parts = ("line1", "line2", "city", "state", "postal_code", "zip")
    return "+".join(f"{prefix}_{part}" for part in parts)


SYSTEMS = [
    System(
        "accounts",
        "id email created_utc",
        {
            "account": "account|id",
            "stripe_customer": "stripe_customer|id",
            "name": "business_name|name|description|card_name",
            "address": f"address|{_address('address')}|{_address('card_address')}",
            "country": "country|address_country|card_address_country",
            "state": "state|address_state|card_address_state",
            "tax_id": "tax_id|business_vat_id",
        },
    ),
    System(  # What `customers.py` writes
        "accounts",
        "customer_at_stripe",
        {"account": "account|customer_at_stripe", "stripe_customer": "customer_at_stripe"},
    ),
    System(
        "subscriptions",
        "id customer_id plan status created_utc",
        {
            "subscription": "id",
            "account": "customer_id",
            "plan": "plan|product_id|product",
            "start": "start_date_utc|start_utc|created_utc",
            "end": "ended_at_utc|cancel_at_utc",
            "trial_end": "trial_end_utc",
            "amount": "amount",
            "interval_count": "interval_count",
            "canceled_at": "canceled_at_utc",
            "period_start": "current_period_start_utc",
            "period_end": "current_period_end_utc",
            "ends_with_period": "cancel_at_period_end",
        },
        harmless="trial_start_utc application_fee_percent tax_percent exclusive_tax_rate",
        reader=f"{__name__}:ExportReader",
    ),
]

_INTERVALS = {1: "month", 3: "quarter", 12: "year"}
_LIVE = "Cancel these at Stripe, at the end of the period, or the customers will be billed twice:"
_NOW_ENDS = (
    "These have been cancelled at Stripe since they were imported, and so end here too. If you "
    "cancelled them only to move in, undo this import:"
)


class ExportReader(Reader):
    """Stripe's trial end and period end are each the first day of what follows."""

    def __init__(
        self, settings: Settings, stored: Mapping[str, list[Subscription]], *, replacing: bool
    ) -> None:
        super().__init__(settings, stored, replacing=replacing)
        self._first_plans: dict[str, str] = {}

    def read(self, row: Row, account: str, zone: ZoneInfo) -> Subscription:
        name = row.text("subscription", 100).casefold()
        if key(row.cell("status")).startswith("incomplete"):
            raise Skipped("These subscriptions never began at Stripe:", name)
        start = row.day("start", zone)
        end = _end(row, zone, start)
        first_period = self._settings.first_period
        if end and first_period and Period.of(end) < Period.parse(first_period):
            raise Skipped(f"These subscriptions ended before {first_period}:", name)
        months = _months(row, zone)
        plan_name = self._plan_name(row, months)
        if self._first_plans.setdefault(name, plan_name) != plan_name:  # A further item.
            name = f"{name}/{row.cell('plan')}".casefold()
        plan = self._plan(row, plan_name)
        if months and months != MONTHS[plan.interval]:
            raise Invalid(
                "interval",
                f"Stripe bills it every {months} month{'s' * (months > 1)}, but {plan_name} is by "
                f"the {plan.interval}; {_offer(row, months)}",
            )
        seats, trial_end = read_seats(row), _day_before(row, "trial_end", zone)
        check_status(row, end, trial_end)
        if key(row.cell("status")) == "unpaid":
            raise Invalid("status", "Stripe has stopped collecting it; settle that there first")
        fee = _fee(row, plan, seats, is_length_known=months is not None)
        through = _day_before(row, "period_end", zone)
        through = through and min(through, end or through)
        if not end:
            row.remark(_LIVE, row.cell("subscription"))
        found = Subscription(account, plan_name, start, end, seats, name, fee, trial_end, through)
        latest = None if self._replacing else self._in_force(account, name, date.max)
        return _updated(row, latest, found) if latest else found

    def _plan_name(self, row: Row, months: int | None) -> str:
        try:
            return row.choice("plan", self._settings.plans, "a plan in settlement.toml")
        except Invalid as invalid:
            cause = invalid.reason.partition(";")[0]
            raise Invalid("plan", f"{cause}; {_offer(row, months)}") from None

    def _is_billed_by(self, plan: Plan, interval: str) -> bool:
        return key(interval) == "month" or super()._is_billed_by(plan, interval)  # See `_months`.


def _updated(row: Row, latest: Subscription, found: Subscription) -> Subscription:
    if (latest.plan, latest.seats, latest.fee) != (found.plan, found.seats, found.fee):
        raise Invalid(
            "subscription",
            "its plan, seats or price has changed, and the export doesn't say since when; "
            "import the change with its start, or use --replace if it was always so",
        )
    if found.last_day and found.last_day < latest.first_day:
        raise Invalid("end", f"a stored row starts after it, on {latest.first_day}; remove that")
    if found.last_day and not latest.last_day:
        row.remark(_NOW_ENDS, row.cell("subscription"))
    return replace(found, first_day=latest.first_day, inherits=latest.inherits)


def _months(row: Row, zone: ZoneInfo) -> int | None:
    """The length of its period. A quarter's interval is `month` too, so its dates must tell."""
    unit = {"month": 1, "year": 12}.get(key(row.cell("interval")))
    if unit and not row.is_empty("interval_count"):
        return unit * int(row.number("interval_count", places=0))
    is_trial = row.cell("period_end") == row.cell("trial_end")
    if is_trial or row.is_empty("period_start") or row.is_empty("period_end"):
        return 12 if unit == 12 else None
    began, renews = row.day("period_start", zone), row.day("period_end", zone)
    months = round((renews - began).days / 30.4)
    # A first period may be cut short. The margin is for one that is anchored to a month's end.
    is_whole = months and abs((months_after(began, months) - renews).days) <= 3
    if unit == 12:
        return max(months, 12)
    return months if is_whole else 3 if (renews - began).days > 32 else None


def _offer(row: Row, months: int | None) -> str:
    if not (interval := _INTERVALS.get(months or 1)):
        return "Settlement bills by the month, quarter or year, so change it at Stripe"
    fee = f'fee = "{row.cell("amount")}", ' if read_seats(row) == 1 else "its fee for a seat, "
    return (
        f'add [plans.{row.cell("plan")}] with currency = "{row.cell("currency").upper()}", {fee}'
        f'billed = "advance" and interval = "{interval}"'
    )


def _day_before(row: Row, column: str, zone: ZoneInfo) -> date | None:
    return None if row.is_empty(column) else row.day(column, zone) - DAY


def _end(row: Row, zone: ZoneInfo, start: date) -> date | None:
    """`Canceled At` is when the customer gave notice, which may be long before the end."""
    column = "end"
    if row.is_empty("end") and key(row.cell("status")) in ENDED:
        column = "canceled_at"
    elif row.is_empty("end") and (row.yes_or_no("ends_with_period") or row.cell("canceled_at")):
        column = "period_end"
    if row.is_empty(column):
        return None
    if row.cell(column) == row.cell("period_end"):
        return max(start, row.day(column, zone) - DAY)
    day = row.last_day(column, zone, start)
    return None if day == date.max else day


def _fee(row: Row, plan: Plan, seats: int, *, is_length_known: bool) -> Decimal | None:
    if row.has("fee") or row.is_empty("amount"):
        return read_fee(row, plan)
    amount = row.money("amount", {plan.currency})
    if amount in (plan.fee, plan.fee * seats):
        return None  # So that it follows the plan when the plan's price changes.
    if seats > 1 or not plan.fee or not is_length_known:
        raise Invalid(
            "amount",
            f"the plan's fee is {plan.fee:f}; if this is the fee for one seat and one "
            f"{plan.interval}, add --map fee=Amount, and to charge the plan's, add --ignore Amount",
        )
    row.remark(
        "These keep their price at Stripe, in place of the plan's fee:",
        f"{row.cell('account')}, {amount:f}",
    )
    return amount
