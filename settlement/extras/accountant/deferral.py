"""When a fee that was billed in advance is earned: month by month, by days."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from fractions import Fraction

from settlement.billing.drafts import Document
from settlement.billing.money import round_half_up
from settlement.billing.periods import Period
from settlement.billing.terms import Billed

Schedule = dict[date, int]
"""What is earned on the last day of each month still to come."""

_FEES = ("fee", "unused", "waiver")
_UNDISCOUNTED = ("charge", "late_usage")


def schedules(
    documents: Sequence[Document], unused: Mapping[str, Sequence[Billed]]
) -> Iterator[tuple[Document, Schedule]]:
    """For one bill's documents in order of issue. A credit note's amounts are negative.

    `unused` has, by number, the terms that a run's own credit notes gave back: none, for usage.
    """
    unearned, net_minor, last = Counter[date](), 0, Schedule()
    for document in documents:
        draft, day = document.draft, document.issued_on
        if document.replaces:  # It takes over what the credit note just before it reversed.
            last = {end: -amount_minor for end, amount_minor in last.items()}
        elif document.kind == "invoice":
            last = _by_month(_fees(document), day)
        elif document.number in unused and draft.net_minor < net_minor:
            back = _by_month(_given_back(document, unused[document.number]), day)
            # An earlier credit note may have taken part of those days already.
            last = {end: max(minor, -max(unearned[end], 0)) for end, minor in back.items()}
        else:  # Any other credit comes off all of the invoice alike.
            share = Fraction(draft.net_minor, net_minor) if net_minor else Fraction(0)
            later = ((end, amount_minor) for end, amount_minor in unearned.items() if end > day)
            last = {end: -round_half_up(share * amount_minor) for end, amount_minor in later}
        net_minor += draft.net_minor if document.kind == "invoice" else -draft.net_minor
        unearned.update(last)
        yield document, last


Span = tuple[Fraction, date, date]


def _fees(invoice: Document) -> Iterator[Span]:
    draft = invoice.draft
    base_minor = sum(line.amount_minor for line in draft.lines if line.kind not in _UNDISCOUNTED)
    kept = max(1 - Fraction(draft.discount_minor, base_minor), Fraction(0)) if base_minor > 0 else 1
    for line in draft.lines:
        if line.kind in _FEES and line.first_day and line.last_day:
            yield Fraction(line.amount_minor) * kept, line.first_day, line.last_day


def _given_back(note: Document, entries: Sequence[Billed]) -> Iterator[Span]:
    total_minor = sum(each.paid_minor for each in entries)
    for each in entries:
        first_day, last_day = each.days or (each.term.first_day, each.term.last_day)
        yield Fraction(-note.draft.net_minor * each.paid_minor, total_minor), first_day, last_day


def _by_month(spans: Iterable[Span], issued_on: date) -> Schedule:
    """Days in a month that has ended by the day of issue are earned at once."""
    exact: dict[date, Fraction] = {}
    for amount, first_day, last_day in spans:
        month = Period.of(max(first_day, issued_on))
        while month.first_day <= last_day:
            days = (min(last_day, month.last_day) - max(first_day, month.first_day)).days + 1
            share = amount * days / ((last_day - first_day).days + 1)
            exact[month.last_day] = exact.get(month.last_day, Fraction(0)) + share
            month = month.next
    # Rounding what is left after each month keeps the balance right to the penny.
    schedule, left = Schedule(), Fraction(0)
    for end in sorted((end for end in exact if end > issued_on), reverse=True):
        schedule[end] = round_half_up(left + exact[end]) - round_half_up(left)
        left += exact[end]
    return schedule
