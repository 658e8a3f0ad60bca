"""What a month's notes were read to mean, and the checks that any reading must pass."""

from collections.abc import Sequence

from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Adjustment, Inputs
from settlement.billing.money import parse_amount
from settlement.billing.periods import Period
from settlement.billing.pricing import price
from settlement.billing.segments import CHANGES, segments
from settlement.billing.values import Value
from settlement.errors import SettlementError

MOST_ADJUSTMENTS = 10
MOST_SEATS = 1_000_000


class Reading(Value):
    adjustments: tuple[Adjustment, ...] = ()
    problem: str = ""
    """Why the bill must be held. With a problem, the adjustments are only there to be seen."""
    may_miss: bool = False
    """The notes may promise more than was read, so a person must approve the bill."""
    model: str | None = None
    prompt_version: str | None = None
    by: str | None = None
    """Set when a person entered it."""


def check_adjustments(inputs: Inputs, adjustments: Sequence[Adjustment]) -> None:
    """Raise `Unbillable` unless these make sense for this bill, whoever proposed them."""
    if len(adjustments) > MOST_ADJUSTMENTS:
        raise Unbillable(
            f"There are {len(adjustments)} adjustments and a bill takes {MOST_ADJUSTMENTS} at "
            "most. Combine some, or import them as adjustments."
        )
    currency = price(inputs).currency
    for adjustment in adjustments:
        _check_dates(adjustment, inputs.month)
        _check_value(adjustment, inputs, currency)
    _check_together(inputs, adjustments)
    price(inputs, adjustments)


def _check_dates(adjustment: Adjustment, month: Period) -> None:
    kind, first_day, last_day = adjustment.kind, adjustment.first_day, adjustment.last_day
    for day in (first_day, last_day):
        if day and Period.of(day) != month:
            raise Unbillable(f"{kind} names {day}, which is not in {month.name}. Correct the date.")
    if first_day and last_day and last_day < first_day:
        raise Unbillable(f"{kind} ends on {last_day}, before it starts. Correct the dates.")
    if kind == "waive_days" and not (first_day and last_day):
        raise Unbillable(f"{kind} does not say which days. Give its first and last day.")
    if kind in ("change_plan", "change_seats") and not first_day:
        raise Unbillable(f"{kind} does not say from when. Give its first day.")
    if kind == "end_subscription" and (
        not adjustment.ends_on or first_day not in (None, month.first_day, adjustment.ends_on)
    ):
        raise Unbillable(f"{kind} needs one date. Give the last day to be billed.")


def _check_value(adjustment: Adjustment, inputs: Inputs, currency: str) -> None:
    kind, value = adjustment.kind, adjustment.value
    if kind in ("waive_days", "end_subscription") and value:
        raise Unbillable(f"{kind} takes no value, but has {value!r}. Give only its dates.")
    if kind == "percent_off" and not 0 < adjustment.number <= 100:
        raise Unbillable(f"{kind} is {value}. Give a percentage above 0 and up to 100.")
    if kind == "amount_off":
        try:
            parse_amount(f"{adjustment.number:f}", currency)
        except SettlementError as error:
            raise Unbillable(str(error)) from None
    if kind == "change_seats":
        seats = adjustment.number
        if seats != int(seats) or not 1 <= seats <= MOST_SEATS:
            raise Unbillable(f"{kind} is {value}. Give a whole number from 1 to {MOST_SEATS:,}.")
    if kind == "change_plan":
        choices = sorted(name for name, plan in inputs.plans.items() if plan.currency == currency)
        if value not in choices:
            raise Unbillable(
                f"{kind} names {value!r}, which is not a plan in {currency}. "
                f"Choose from {', '.join(choices)}."
            )


def _check_together(inputs: Inputs, adjustments: Sequence[Adjustment]) -> None:
    """Refuse what would be silently ignored, or would depend on the order of the list."""
    days = [day for each in segments(inputs.subscriptions, inputs.month) for day in each.days]
    seen = set()
    for each in adjustments:
        if each.kind == "waive_days" and not any(map(each.covers, days)):
            raise Unbillable(
                f"{each.kind} falls on days when the account has no subscription. "
                "Correct its dates."
            )
        if each.kind == "end_subscription" and not (
            days and each.ends_on and days[0] <= each.ends_on
        ):
            raise Unbillable(f"{each.kind} comes before the subscription starts. Correct its date.")
        if each.kind in CHANGES:
            change = (each.kind, None if each.kind == "end_subscription" else each.first_day)
            if change in seen:
                raise Unbillable(f"Two {each.kind} adjustments clash. Keep one.")
            seen.add(change)
