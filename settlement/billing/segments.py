"""Which plan, with how many seats, each of an account's subscriptions is on for each day."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import zip_longest
from typing import NamedTuple

from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import MAIN, Adjustment, Subscription
from settlement.billing.periods import DAY, Period, days_between

CHANGES = ("change_plan", "change_seats", "end_subscription")
INHERITED = ("plan", "seats", "fee", "end", "trial_end")


class Segment(NamedTuple):
    """A run of days on one plan. The first and the last day both count."""

    plan: str
    seats: int
    first_day: date
    last_day: date
    start: date
    """When its row began, which tells one row's segments from the next row's."""
    name: str = MAIN
    fee: Decimal | None = None
    trial_end: date | None = None

    @property
    def days(self) -> list[date]:
        return days_between(self.first_day, self.last_day)

    def covers(self, day: date) -> bool:
        return self.first_day <= day <= self.last_day

    def follows(self, other: "Segment") -> bool:
        return self.name == other.name and (self.first_day - other.last_day).days == 1

    def within(self, first_day: date, last_day: date) -> "Segment | None":
        if first_day <= self.first_day <= self.last_day <= last_day:
            return self
        first_day, last_day = max(first_day, self.first_day), min(last_day, self.last_day)
        return (
            self._replace(first_day=first_day, last_day=last_day) if first_day <= last_day else None
        )


def segments(
    subscriptions: Sequence[Subscription], period: Period, changes: Sequence[Adjustment] = ()
) -> list[Segment]:
    """The month's segments, by subscription and then by date."""
    found = list(_imported(subscriptions, period.first_day, period.last_day))
    for change in _in_order(changes):
        found = _changed(found, change, _target(found, change))
    return found


def all_segments(
    rows: Sequence[Subscription], until: date, passing: Sequence[Adjustment]
) -> list[Segment]:
    """Every segment up to `until`. A passing change whose days have lost their row is dropped."""
    found = list(_imported(rows, date.min, until))
    for change in _in_order(passing):
        with suppress(Unbillable):
            month = Period.of(change.first_day or until)
            found = _changed(found, change, _target(segments(rows, month), change))
    return found


def resolved(rows: Sequence[Subscription]) -> list[Subscription]:
    """The rows in order, each with what it keeps of the one that is in force when it starts."""
    keyed = {(row.name != MAIN, row.name, row.start): row for row in rows}  # The later import wins.
    found: list[Subscription] = []
    for row in map(keyed.__getitem__, sorted(keyed)):
        before = found[-1] if row.inherits and found and found[-1].name == row.name else None
        if before and (before.end or date.max) >= row.start:
            kept = {field: getattr(before, field) for field in row.inherits}
            if kept.get("plan", row.plan) != before.plan:
                kept.pop("fee", None)  # It was agreed for the other plan.
            found.append(row.model_copy(update=kept))
        elif "plan" not in row.inherits:  # Else it is a change to a subscription that has ended.
            found.append(row)
    return found


def changed_rows(
    rows: Sequence[Subscription], month: Period, adjustments: Sequence[Adjustment]
) -> list[Subscription]:
    """The rows once the month's lasting changes are among them. Twice is the same as once."""
    keyed = {(row.name, row.start): row for row in rows}
    for change in _in_order([each for each in adjustments if each.lasts]):
        found = segments(list(keyed.values()), month)
        name = _target(found, change)
        if change.kind == "end_subscription":
            day = change.ends_on or month.last_day
            for segment in (
                segment for segment in found if segment.name == name and segment.last_day >= day
            ):
                row = keyed.pop((name, segment.start))
                if row.start <= day:
                    keyed[name, row.start] = _given(row, end=day)
            continue
        segment = _first_touched(found, change, name)
        if (new := _with(segment, change)) != segment:
            start = max(segment.first_day, change.first_day or date.min)
            row = keyed.get((name, start)) or Subscription(
                plan=segment.plan, start=start, name=name, inherits=INHERITED
            )
            is_plan = change.kind == "change_plan"
            keyed[name, start] = (
                _given(row, plan=new.plan, fee=None) if is_plan else _given(row, seats=new.seats)
            )
    return list(keyed.values())


def unknown_plan(name: str) -> Unbillable:
    return Unbillable(
        f"The plan {name!r} is not in the config. "
        "Add it under [plans], or import the subscription with the right plan."
    )


def _given(row: Subscription, **fields: object) -> Subscription:
    inherits = tuple(each for each in row.inherits if each not in fields)
    return row.model_copy(update=fields | {"inherits": inherits})


def _imported(rows: Sequence[Subscription], first_day: date, last_day: date) -> Iterator[Segment]:
    ordered = resolved(rows)
    for row, later in zip_longest(ordered, ordered[1:]):
        replaced = later.start - DAY if later and later.name == row.name else date.max
        end = min(row.end or date.max, replaced)
        whole = Segment(
            row.plan, row.seats, row.start, end, row.start, row.name, row.fee, row.trial_end
        )
        if segment := whole.within(first_day, last_day):
            yield segment


def _in_order(adjustments: Sequence[Adjustment]) -> list[Adjustment]:
    def takes_effect(change: Adjustment) -> date:
        return date.max if change.kind == "end_subscription" else change.first_day or date.min

    return sorted((each for each in adjustments if each.kind in CHANGES), key=takes_effect)


def _target(found: list[Segment], change: Adjustment) -> str:
    """The subscription that a change is for: the main one, or the only one."""
    names = sorted({segment.name for segment in found})
    if len(names) > 1 and MAIN not in names:
        raise Unbillable(
            f"{change.kind} could be for any of the subscriptions {', '.join(names)}. "
            "Import the change as a subscription row, and dismiss the note."
        )
    return names[0] if len(names) == 1 else MAIN


def _first_touched(found: list[Segment], change: Adjustment, name: str) -> Segment:
    for segment in found:
        if segment.name == name and segment.within(
            change.first_day or date.min, change.last_day or date.max
        ):
            return segment
    raise Unbillable(
        f"{change.kind} falls on days when the account has no subscription. "
        "Correct its dates, or import the subscription."
    )


def _with(segment: Segment, change: Adjustment) -> Segment:
    if change.kind == "change_seats":
        return segment._replace(seats=int(change.number))
    # A negotiated fee was for the plan that it was agreed on.
    return (
        segment
        if change.value == segment.plan
        else segment._replace(plan=change.value or "", fee=None)
    )


def _changed(found: list[Segment], change: Adjustment, name: str) -> list[Segment]:
    if change.kind == "end_subscription":
        until = change.ends_on or date.max
        return _joined(
            [
                segment.within(date.min, until) if segment.name == name else segment
                for segment in found
            ]
        )
    # Like an imported row, a change gives way to a row that starts after it.
    start = _first_touched(found, change, name).start
    first_day, last_day = change.first_day or date.min, change.last_day or date.max
    pieces: list[Segment | None] = []
    for segment in found:
        during = segment.within(first_day, last_day)
        if during and (segment.name, segment.start) == (name, start):
            pieces.append(segment.within(date.min, during.first_day - DAY))
            pieces += [_with(during, change), segment.within(during.last_day + DAY, date.max)]
        else:
            pieces.append(segment)
    return _joined(pieces)


def _joined(pieces: list[Segment | None]) -> list[Segment]:
    """Join neighbouring segments that differ only in their days."""
    joined: list[Segment] = []
    for segment in filter(None, pieces):
        if (
            joined
            and joined[-1]._replace(first_day=segment.first_day, last_day=segment.last_day)
            == segment
        ):
            joined[-1] = joined[-1]._replace(last_day=segment.last_day)
        else:
            joined.append(segment)
    return joined
