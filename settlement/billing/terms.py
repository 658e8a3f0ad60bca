"""Terms, the periods that fees are for, and what each term's days cost."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from settlement.billing import wording
from settlement.billing.inputs import Adjustment, Inputs
from settlement.billing.items import Billed, Item, Source, rounded_together, unreversed
from settlement.billing.money import CURRENCIES, to_minor
from settlement.billing.periods import DAY, Period, months_after, runs_of
from settlement.billing.plans import MONTHS, Cadence, Plan
from settlement.billing.segments import Segment, unknown_plan


class Term(NamedTuple):
    """A month, a quarter or a year of one subscription. In arrears, it is the calendar month."""

    subscription: str
    first_day: date
    last_day: date
    cadence: Cadence
    begins: date
    """Its first paid day, which is later than `first_day` for one who joins in mid-month."""
    billing_month: Period
    at_renewal: bool = False

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def is_long(self) -> bool:
        return MONTHS[self.cadence] > 1


class Part(NamedTuple):
    """A segment's days in one term. In a trial, or on a plan that nobody knows, it has no term."""

    segment: Segment
    term: Term | None = None


class Schedule:
    """An account's segments, cut into terms. Months that ended before `since` are passed over."""

    def __init__(
        self, inputs: Inputs, segments: Sequence[Segment], plans: Mapping[str, Plan], since: date
    ) -> None:
        self._inputs, self._plans, self._since = inputs, plans, since
        self._in_use = {(each.name, each.plan) for each in segments}
        self._in_use |= {(row.name, row.plan) for row in inputs.subscriptions}
        self._fees = [each for each in inputs.history.billed if each.kind == "fee"]
        self._starts = defaultdict[str, set[date]](set)
        self.parts = [
            part
            for _, own in groupby(segments, lambda each: each.name)
            for part in self._cut(deque(own))
        ]

    def fees(self, term: Term, waivers: Sequence[Adjustment]) -> list[Item]:
        """The term's fee for each run of days at one price, less its waived days."""
        fees: list[Item] = []
        for part in (each for each in self.parts if each.term is term):
            fee = self._fee(part.segment, term)
            if fees and term.at_renewal and _whole_term(fee) < _whole_term(fees[-1]):
                fee = fees[-1].but(first_day=fee.first_day, last_day=fee.last_day)
            if fees and (fees[-1].rate, fees[-1].negotiated) == (fee.rate, fee.negotiated):
                fee = fees.pop().but(last_day=fee.last_day)
            fees.append(fee)
        return [item for fee in fees for item in priced(fee, waivers)]

    def billed_in(self, term: Term, *sources: Source) -> list[Billed]:
        """The fees on record for this term, even if it has been renamed or moved a few days."""
        starts = self._starts[term.subscription]  # An earlier term that still stands is another.
        middle = term.first_day + (term.last_day - term.first_day) / 2
        return [
            each
            for each in self._fees
            if each.cadence == term.cadence and each.term_start <= middle <= each.term_end
            if self._is_same(each.subscription, each.plan, term.subscription)
            if each.term_start == term.first_day or each.term_start not in starts
            if not sources or each.source in sources
        ]

    def _is_same(self, billed_as: str, plan: str, name: str) -> bool:
        is_renamed = (billed_as, plan) not in self._in_use and (name, plan) in self._in_use
        return billed_as == name or is_renamed

    def _cut(self, queue: deque[Segment]) -> Iterator[Part]:
        before: Part | None = None
        anchor = date.min
        while (segment := _next(queue, before, self._cadence)) is not None:
            day, cadence = segment.first_day, self._cadence(segment)
            last = before.term if before and segment.follows(before.segment) else None
            if cadence is None or (segment.trial_end or date.min) >= day:
                term, until = None, segment.trial_end if cadence else None
            elif last and last.cadence == cadence and day <= last.last_day:
                term, until = last, last.last_day
            else:
                if not last or last.cadence != cadence:
                    anchor = self._anchor(segment, cadence)
                term = self._term(segment, cadence, anchor, is_first=last is None)
                if term.is_long:
                    self._starts[segment.name].add(term.first_day)
                until = term.last_day
                if not term.is_long and not self._inputs.history.timings:
                    until = max(until, self._since - DAY)  # Old months, all at once.
            until = min(until or segment.last_day, segment.last_day)
            if rest := segment.within(until + DAY, date.max):
                queue.appendleft(rest)
            yield (before := Part(segment._replace(last_day=until), term))

    def _cadence(self, segment: Segment) -> Cadence | None:
        """How often the segment is billed.

        Editing a plan's timing leaves the terms that were billed as they were.
        """
        for each in self._inputs.history.timings:
            is_its = self._is_same(each.subscription, each.plan, segment.name)
            if is_its and each.plan == segment.plan and each.until >= segment.first_day:
                return each.cadence
        plan = self._plans.get(segment.plan)
        return plan.cadence if plan else None

    def _anchor(self, segment: Segment, cadence: Cadence) -> date:
        """A day on which a term starts."""
        day = segment.first_day
        if MONTHS[cadence] == 1:
            return day.replace(day=1)
        anchor = self._inputs.history.anchors.get(day, day)
        # One who comes back to this interval in our time starts afresh, whatever an older row says.
        is_ours = str(Period.of(day)) >= (self._inputs.history.first_period or "")
        since = segment.start if is_ours and segment.trial_end != day - DAY else date.min
        for row in reversed([each for each in self._inputs.subscriptions if each.start >= since]):
            if row.name == segment.name and (through := row.billed_through) and through >= day:
                is_in_step = _around(through, anchor, cadence)[1] == through
                return anchor if is_in_step else through + DAY
        return anchor

    def _term(self, segment: Segment, cadence: Cadence, anchor: date, *, is_first: bool) -> Term:
        day = segment.first_day
        billed_by = day if is_first or cadence == "arrears" else day - DAY
        term = Term(
            segment.name, *_around(day, anchor, cadence), cadence, day, Period.of(billed_by)
        )
        if kept := [each for each in self.billed_in(term) if each.keeps_price]:
            return term._replace(at_renewal=kept[-1].at_renewal)
        plan = self._plans.get(segment.plan)
        return term._replace(at_renewal=bool(plan and plan.reductions == "at_renewal"))

    def _fee(self, segment: Segment, term: Term) -> Item:
        """The segment's fee, with no amount yet. A term keeps the prices of its first bill."""
        kept = [e for e in self.billed_in(term) if e.plan == segment.plan and e.keeps_price]
        at_list = [each for each in kept if not each.negotiated]
        listed = [each.price for each in unreversed(at_list) or at_list]
        plans = self._plans
        if term.cadence == "arrears":
            plans = {**plans, **self._inputs.kept_plans(term.billing_month)}
        if (plan := plans.get(segment.plan)) is None and kept and (listed or segment.fee):
            plan = Plan(currency=kept[-1].currency, label=kept[-1].label)  # It has been retired.
        if plan is None:
            raise unknown_plan(segment.plan)
        price = listed[-1] if listed else plan.on(term.first_day).fee
        is_after_trial = segment.trial_end == segment.first_day - DAY
        return Item(
            kind="fee",
            subscription=segment.name,
            plan=segment.plan,
            label=plan.title(segment.plan),
            remark=", after the free trial" * is_after_trial,
            quantity=Decimal(segment.seats),
            price=price if segment.fee is None else segment.fee,
            negotiated=segment.fee is not None,
            first_day=segment.first_day,
            last_day=segment.last_day,
            cadence=term.cadence,
            term_start=term.first_day,
            term_end=term.last_day,
            at_renewal=term.at_renewal,
            currency=kept[-1].currency if kept else plan.currency,
            includes_tax=kept[-1].includes_tax if kept else plan.includes_tax,
            amount_minor=0,
        )


def _next(
    queue: deque[Segment], before: Part | None, cadence_of: Callable[[Segment], Cadence | None]
) -> Segment | None:
    """Take the next segment from the queue.

    With `at_renewal`, an end or a shorter interval waits for the end of the term.
    """
    term = before and before.term
    if before and term and term.at_renewal and before.segment.last_day < term.last_day:
        while queue and queue[0].first_day <= term.last_day:
            if MONTHS[cadence_of(queue[0]) or term.cadence] >= MONTHS[term.cadence]:
                break
            if rest := queue.popleft().within(term.last_day + DAY, date.max):
                queue.appendleft(rest)
        until = min(term.last_day, queue[0].first_day - DAY) if queue else term.last_day
        if until > before.segment.last_day:
            return before.segment._replace(first_day=before.segment.last_day + DAY, last_day=until)
    return queue.popleft() if queue else None


def _around(day: date, anchor: date, cadence: Cadence) -> tuple[date, date]:
    """The first and last day of the term that holds `day`."""
    months = MONTHS[cadence]
    passed = ((day.year - anchor.year) * 12 + day.month - anchor.month) // months * months
    if months_after(anchor, passed) > day:
        passed -= months
    return months_after(anchor, passed), months_after(anchor, passed + months) - DAY


def _whole_term(fee: Item) -> Decimal:
    return (fee.price or 0) * fee.quantity


def prorated(fee: Item, first_day: date, last_day: date) -> Item:
    """The fee, or the waiver, for those days."""
    price, seats, days = fee.price or Decimal(0), int(fee.quantity), (last_day - first_day).days + 1
    amount_minor = to_minor(Fraction(price) * seats * days / fee.term_days, fee.currency)
    return fee.but(
        first_day=first_day,
        last_day=last_day,
        amount_minor=-amount_minor if fee.kind == "waiver" else amount_minor,
        sign=1,
        working=wording.prorated(price, fee.currency, days, fee.term_days, seats),
    )


def priced(fee: Item, waivers: Sequence[Adjustment]) -> list[Item]:
    """The fee for its days, and a waiver for each run of them that is waived."""
    items = [prorated(fee, fee.first_day, fee.last_day)]
    runs = runs_of(day for each in waivers for day in fee.days if each.covers(day))
    daily = Fraction(_whole_term(fee)) * 10 ** CURRENCIES[fee.currency].places / fee.term_days
    amounts = rounded_together(-daily * len(run) for run in runs)
    for run, amount_minor in zip(runs, amounts, strict=True):
        remark = wording.with_reasons(w.reason for w in waivers if any(map(w.covers, run)))
        waiver = prorated(fee.but(kind="waiver", label="Fee waived"), run[0], run[-1])
        items.append(waiver.but(amount_minor=amount_minor, remark=remark))
    return items
