"""What a change to an account's subscription rows stops billing. None of it may be silent."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise

from settlement.billing.inputs import Adjustment, Inputs, Subscription
from settlement.billing.periods import DAY
from settlement.billing.segments import changed_rows


def superseded(rows: Sequence[Subscription]) -> Iterator[tuple[Subscription, Subscription]]:
    """Each row that a later one cuts short, with that later one."""
    for row, later in pairwise(sorted(rows, key=lambda row: (row.name, row.start))):
        if row.name == later.name and (row.end or date.max) >= later.start:
            yield row, later


def takeover(row: Subscription, later: Subscription) -> str:
    return f"{row} ends on {later.start - DAY}, because {later} takes over"


def last_day(rows: Sequence[Subscription]) -> date:
    """The last day of any subscription: `date.max` if one runs on, `date.min` if there is none."""
    latest = {row.name: row for row in sorted(rows, key=lambda row: row.start)}
    return max((row.end or date.max for row in latest.values()), default=date.min)


def of_month(inputs: Inputs) -> Iterator[str]:
    """What ends in this month, or with the day before it."""
    month, rows = inputs.month, inputs.subscriptions
    for row, later in superseded(rows):
        if month.first_day <= later.start <= month.next.first_day:
            yield f"{takeover(row, later)}."
    if month.first_day <= (day := last_day(rows)) <= month.last_day:
        yield f"It stops being billed after {day}."


def of_changes(inputs: Inputs, adjustments: Sequence[Adjustment]) -> Iterator[str]:
    """What a note's changes mean for later months."""
    rows = changed_rows(inputs.subscriptions, inputs.month, adjustments)
    if new := [row for row in rows if row not in inputs.subscriptions]:
        yield f"Once this bill is charged, later ones follow it: {'; '.join(map(str, new))}."
        later = (
            row for row in rows if row.start > inputs.month.last_day or row.name != new[0].name
        )
        if others := [row for row in later if (row.end or date.max) > inputs.month.last_day]:
            yield f"The change leaves these as they are: {'; '.join(map(str, others))}."
