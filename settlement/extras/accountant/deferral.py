"""When a fee that was billed in advance is earned: month by month, by the days of its items."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from typing import NamedTuple

from settlement.billing.drafts import Document
from settlement.billing.money import round_half_up
from settlement.billing.periods import Period

Schedule = dict[date, int]
"""What is earned on the last day of each month still to come."""


class Span(NamedTuple):
    """An item of a term in advance."""

    net_minor: int
    first_day: date
    last_day: date


@dataclass(frozen=True)
class Issued:
    document: Document
    spans: Sequence[Span]
    has_items: bool
    """Otherwise it is money alone, like a refund, and says nothing of which days it is for."""
    ends_service: date | None = None
    """If it takes back the account's last days, the last that is left."""


def schedules(issued: Sequence[Issued]) -> Iterator[tuple[Document, Schedule]]:
    """For one bill's documents, in order of issue. A credit note's amounts are negative."""
    unearned, net_minor, last = Counter[date](), 0, Schedule()
    for each in issued:
        document, draft, day = each.document, each.document.draft, each.document.issued_on
        if document.replaces:  # It takes over what the credit note just before it reversed.
            last = {end: -amount_minor for end, amount_minor in last.items()}
        elif document.kind == "invoice":
            last = _by_month(each.spans, day)
        elif each.has_items and draft.net_minor < net_minor:
            # An earlier credit note may have taken part of those days already.
            back = _by_month(each.spans, day)
            last = {end: max(minor, -max(unearned[end], 0)) for end, minor in back.items()}
            if each.ends_service:  # So that no penny of rounding is earned after the end.
                over = max(Period.of(each.ends_service).last_day, day)
                last |= {end: -minor for end, minor in unearned.items() if end > over}
        else:  # Any other credit comes off all of the invoice alike.
            share = Fraction(draft.net_minor, net_minor) if net_minor else Fraction(0)
            later = ((end, amount_minor) for end, amount_minor in unearned.items() if end > day)
            last = {end: -round_half_up(share * amount_minor) for end, amount_minor in later}
        net_minor += draft.net_minor if document.kind == "invoice" else -draft.net_minor
        unearned.update(last)
        yield document, last


def _by_month(spans: Iterable[Span], issued_on: date) -> Schedule:
    """Days in a month that has ended by the day of issue are earned at once."""
    exact: dict[date, Fraction] = {}
    for amount_minor, first_day, last_day in spans:
        month = Period.of(max(first_day, issued_on))
        while month.first_day <= last_day:
            days = (min(last_day, month.last_day) - max(first_day, month.first_day)).days + 1
            share = Fraction(amount_minor * days, (last_day - first_day).days + 1)
            exact[month.last_day] = exact.get(month.last_day, Fraction(0)) + share
            month = month.next
    # Rounding what is left after each month keeps the balance right to the penny.
    schedule, left = Schedule(), Fraction(0)
    for end in sorted((end for end in exact if end > issued_on), reverse=True):
        schedule[end] = round_half_up(left + exact[end]) - round_half_up(left)
        left += exact[end]
    return schedule
