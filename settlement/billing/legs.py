"""Which plan, with how many seats, an account is on for each day of a month."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Adjustment, Subscription
from settlement.billing.periods import Period

CHANGES = ("change_plan", "change_seats", "end_subscription")
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Leg:
    """A run of days on one plan. The first and the last day both count."""

    plan: str
    seats: int
    first_day: date
    last_day: date
    start: date
    """When its subscription began, which tells one row's legs from the next row's."""

    @property
    def days(self) -> list[date]:
        ordinals = range(self.first_day.toordinal(), self.last_day.toordinal() + 1)
        return [date.fromordinal(ordinal) for ordinal in ordinals]

    def covers(self, day: date) -> bool:
        return self.first_day <= day <= self.last_day


def legs(
    subscriptions: Sequence[Subscription], period: Period, changes: Sequence[Adjustment] = ()
) -> list[Leg]:
    """The month's legs in date order. No day is in two of them."""
    found = list(_imported(subscriptions, period))
    for change in sorted(changes, key=_takes_effect):
        if change.kind in CHANGES:
            found = _joined(_changed(found, change))
    return found


def _imported(subscriptions: Sequence[Subscription], period: Period) -> Iterator[Leg]:
    by_start = {row.start: row for row in subscriptions}  # the later import wins
    rows = [by_start[start] for start in sorted(by_start)]
    for index, row in enumerate(rows, start=1):
        replaced = rows[index].start - _DAY if index < len(rows) else date.max
        first_day = max(row.start, period.first_day)
        last_day = min(row.end or date.max, replaced, period.last_day)
        if first_day <= last_day:
            yield Leg(row.plan, row.seats, first_day, last_day, row.start)


def _takes_effect(change: Adjustment) -> date:
    return date.max if change.kind == "end_subscription" else change.first_day or date.min


def _changed(found: list[Leg], change: Adjustment) -> Iterator[Leg]:
    if change.kind == "end_subscription":
        for leg in found:
            yield replace(leg, last_day=min(leg.last_day, change.ends_on or date.max))
        return
    touched = [leg for leg in found if any(map(change.covers, leg.days))]
    if not touched:
        raise Unbillable(
            f"{change.kind} falls on days when the account has no subscription. "
            "Correct its dates, or import the subscription."
        )
    for leg in found:
        # Like an imported row, a change gives way to a row that starts after it.
        if leg not in touched or leg.start != touched[0].start:
            yield leg
            continue
        first_day = max(leg.first_day, change.first_day or date.min)
        last_day = min(leg.last_day, change.last_day or date.max)
        during = replace(leg, first_day=first_day, last_day=last_day)
        yield replace(leg, last_day=first_day - _DAY)
        if change.kind == "change_plan":
            yield replace(during, plan=change.value or "")
        else:
            yield replace(during, seats=int(change.number))
        yield replace(leg, first_day=last_day + _DAY)


def _joined(pieces: Iterator[Leg]) -> list[Leg]:
    """A needless cut would give the plan's included units a second time."""
    joined: list[Leg] = []
    for leg in pieces:
        if leg.first_day > leg.last_day:
            continue
        last = joined[-1] if joined else None
        if last and (last.plan, last.seats, last.start) == (leg.plan, leg.seats, leg.start):
            joined[-1] = replace(last, last_day=leg.last_day)
        else:
            joined.append(leg)
    return joined
