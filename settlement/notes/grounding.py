"""Compare a reading with the words of its notes: nothing invented, and nothing passed over.

A problem goes into the permanent log, so it never repeats a note's words.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal

from settlement.billing.inputs import MAIN, Adjustment, Inputs
from settlement.billing.pricing import price
from settlement.billing.segments import CHANGES, segments
from settlement.notes import clauses, figures
from settlement.notes.clauses import Clause, Topic
from settlement.notes.days import Span


class Stated:
    """What a bill's notes state, leaving out what they plainly refuse."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.month = inputs.month
        self.currency = price(inputs).currency
        self.clauses = clauses.unrefused(inputs.notes, self.month)
        self.spans = [span for clause in self.clauses for span in clause.spans]
        self.steps = [n for clause in self.clauses for n in figures.seat_steps(clause.words)]
        self.segments = [
            segment
            for segment in segments(inputs.subscriptions, self.month)
            if segment.name == MAIN
        ]

    def says(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(clause.words) for clause in self.clauses)

    def values(self, kind: str, clause: Clause) -> set[Decimal] | set[str]:
        """The values that this clause could give to an adjustment of this kind."""
        match kind:
            case "percent_off":
                return clause.percentages()
            case "amount_off":
                return clause.amounts(self.currency)
            case "change_seats":
                return figures.seat_counts(clause.words) or set(self._stepped(clause).values())
            case "change_plan":
                return {plan for plan in self.inputs.plans if self._names(plan, clause.words)}
        return set()

    def total_seats(self, count: str) -> str:
        """Of "add 3 seats", a model may report the 3. Code does the sum."""
        totals = {str(n) for clause in self.clauses for n in self.values("change_seats", clause)}
        steps = {str(abs(n)): total for c in self.clauses for n, total in self._stepped(c).items()}
        return count if count in totals else str(steps.get(count, count))

    def source(self, adjustment: Adjustment) -> Clause | None:
        """The clause that states its value, or with none, its last day.

        A customer may change their plan by asking, but only the seller can give something away.
        """
        kind = adjustment.kind
        for n, clause in enumerate(self.clauses):
            if adjustment.value:
                states = _value(adjustment) in self.values(kind, clause)
            else:
                states = any(adjustment.ends_on in s.days_in(self.month) for s in clause.spans)
            if not states:
                continue
            if kind in CHANGES:
                fits = not clauses.UNSETTLED.search(clause.words) or clause.is_settled
            else:
                nearby = self.clauses[max(n - 1, 0) : n + 2] if adjustment.value else self.clauses
                fits = clause.is_settled and any(clauses.GIVES.search(c.words) for c in nearby)
            if fits:
                return clause
        return None

    def lacks(self, adjustment: Adjustment, together: Sequence[Adjustment]) -> str:
        """What the notes would have to state, and don't, for this adjustment to come from them."""
        kind, value = adjustment.kind, adjustment.value
        if not (source := self.source(adjustment)):
            return {
                "waive_days": f"that the days to {adjustment.last_day} are free",
                "percent_off": f"that {value}% is given off this month's bill",
                "amount_off": f"that {self.currency} {value} is given off this month's bill",
                "change_plan": f"a move to the plan {value}",
                "change_seats": f"a total of {value} seats",
                "end_subscription": f"a last day of {adjustment.ends_on}",
            }[kind]
        if kind == "end_subscription" and not self.says(clauses.ENDS):
            return "that the subscription ends"
        if kind == "waive_days":
            # Whole runs only: neither "3 and 9 October" nor "3 to 12 October" is 3 to 9 October.
            waived = self._waived(together)
            runs = (span.days_in(self.month) for span in self.spans)
            stated = {day for run in runs if run <= waived for day in run}
            if not self._waived([adjustment]) <= stated:
                return f"the days from {adjustment.first_day} to {adjustment.last_day}"
            return ""
        firsts, lasts = {span.first for span in self.spans}, {span.last for span in self.spans}
        if kind in ("change_plan", "change_seats"):
            # Of "7 seats on the 8th, then 9 seats on the 22nd", each count has its own day.
            own = [part for part in source.parts() if _value(adjustment) in self.values(kind, part)]
            firsts = {span.first for part in own for span in part.spans} or firsts
            ends = {span.last for span in self.spans if span.first == adjustment.first_day}
            if ends and not adjustment.last_day and adjustment.first_day not in ends:
                return "that the change is for good"
        else:
            # These take the month's own bounds to mean the same as no date.
            firsts |= lasts | ({self.month.first_day} if adjustment.last_day or value else set())
            lasts |= {self.month.last_day} if value else set()
        for day, known in ((adjustment.first_day, firsts), (adjustment.last_day, lasts)):
            if day and day not in known:
                return f"the day {day}"
        return ""

    def is_filler(self, first: date, last: date) -> bool:
        """Asked when a change ends, a small model may repeat its first day, or a month's end."""
        if last == first:
            return not self.says(clauses.BRIEFLY)
        is_bound = last in (self.month.first_day, self.month.last_day)
        return is_bound and all(span.last != last for span in self.spans)

    def names_a_last_day(self) -> bool:
        return any(
            clause.is_settled and clauses.LAST_DAY.search(clause.words) and span.days_in(self.month)
            for clause in self.clauses
            for span in clause.spans
        )

    def beyond_adjustments(self) -> Topic | None:
        # An adjustment names no subscription, so a change to an add-on would fall on the main one.
        rows = [r for r in self.inputs.subscriptions if (r.end or date.max) >= self.month.first_day]
        if len({row.name for row in rows}) > 1:
            names = {name for row in rows if row.name != MAIN for name in (row.name, row.plan)}
            words = re.compile("|".join(map(self._pattern, names)), re.I)
            if self.says(words):
                return Topic("one of several subscriptions", "subscriptions", words)
        return next((each for each in clauses.BEYOND_ADJUSTMENTS if self.says(each.words)), None)

    def passed_over(self, adjustments: Sequence[Adjustment]) -> bool:
        """Whether the notes may hold a promise that these adjustments leave out."""
        if not adjustments:
            return self.says(clauses.ABOUT_THE_BILL) or any(self.figures())
        used = {(each.kind, _value(each)) for each in adjustments if each.value}
        if ("percent_off", Decimal(100)) in used:
            return False
        days = {day for each in adjustments for day in (each.first_day, each.last_day)}
        return any(figure not in used for figure in self.figures()) or any(
            span.days_in(self.month) and not days & {span.first, span.last} for span in self.spans
        )

    def figures(self) -> Iterator[tuple[str, Decimal | str]]:
        """Each value that the notes state, with the kind of adjustment that could take it."""
        own = {row.plan for row in self.inputs.subscriptions}
        for kind in ("percent_off", "amount_off", "change_seats", "change_plan"):
            for clause in self.clauses:
                yield from ((kind, each) for each in self.values(kind, clause) if each not in own)

    def _stepped(self, clause: Clause) -> dict[int, Decimal]:
        """The total after the notes' only step. A row from this month may hold it already."""
        is_old = len(self.segments) == 1 and self.segments[0].start < self.month.first_day
        if not is_old or len(self.steps) != 1 or figures.seat_counts(clause.words):
            return {}
        return {n: Decimal(self.segments[0].seats + n) for n in figures.seat_steps(clause.words)}

    def _waived(self, adjustments: Sequence[Adjustment]) -> set[date]:
        month = Span(self.month.first_day, self.month.last_day).days_in(self.month)
        waivers = [each for each in adjustments if each.kind == "waive_days"]
        return {day for day in month if any(each.covers(day) for each in waivers)}

    def _names(self, plan: str, text: str) -> bool:
        """ "Pro Plus" does not name `pro` as the new plan, and nor does "from Pro"."""
        plans = [name for name, each in self.inputs.plans.items() if each.currency == self.currency]
        own = self._pattern(plan)
        for longer in (each for each in map(self._pattern, plans) if len(each) > len(own)):
            text = re.sub(longer, "…", text, flags=re.I)
        return plan in plans and bool(re.search(f"(?<!from )(?<!from the ){own}", text, re.I))

    def _pattern(self, name: str) -> str:
        """People write `pro-plus-inr` as "Pro Plus"."""
        words = [word for word in re.split(r"[-_ ]+", name) if word.upper() != self.currency]
        words = figures.in_digits(" ".join(words)).split()
        return rf"(?<!\w){'[-_ ]?'.join(map(re.escape, words or [name]))}(?!\w)"


def _value(adjustment: Adjustment) -> Decimal | str | None:
    return adjustment.value if adjustment.kind == "change_plan" else adjustment.number
