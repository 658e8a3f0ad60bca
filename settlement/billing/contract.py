"""What an account's contract and usage come to, as items. docs/pricing.md states the rules."""

from collections.abc import Iterator, Sequence
from datetime import date
from fractions import Fraction
from functools import cached_property

from settlement.billing import usage, wording
from settlement.billing.discounts import Discounts
from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Adjustment, Charge, Inputs, Subscription
from settlement.billing.items import Item, unreversed
from settlement.billing.money import home_currency, to_minor
from settlement.billing.periods import Period
from settlement.billing.plans import MONTHS, Plan
from settlement.billing.segments import all_segments, changed_rows, resolved
from settlement.billing.terms import Schedule, Term, priced


class Contract:
    """An account's fees, usage, charges and discounts, up to the period of one bill.

    `read` holds what the bill's own notes were read to mean.
    """

    def __init__(self, inputs: Inputs, read: Sequence[Adjustment] = ()) -> None:
        self.inputs, history, month = inputs, inputs.history, inputs.month
        passing = [each.within(month) for each in read if not each.lasts]
        self.adjustments = [*inputs.adjustments, *history.noted, *passing]
        self.first_day = Period.parse(history.first_period or str(month)).first_day
        """The first that is ours to bill."""
        self._last_day = inputs.day or month.last_day
        self.months = {Period.parse(each): kept.usage for each, kept in history.months.items()}
        """Those whose arrears are rated, with their usage."""
        if not inputs.day:
            self.months[month] = inputs.usage
        ends = [each.term_end.replace(day=1) for each in history.billed]
        # The days after `billed_through` are ours, even if they come before the first month.
        ends += [r.billed_through.replace(day=1) for r in inputs.subscriptions if r.billed_through]
        earliest = min([self.first_day, *ends, *(each.first_day for each in self.months)])
        self._since = max(history.since or month.first_day, earliest)
        self._plans = {n: p for kept in history.months.values() for n, p in kept.plans.items()}
        self._plans |= inputs.plans

        rows = changed_rows(inputs.subscriptions, month, read)
        self.schedule = self._schedule(rows, self.adjustments)
        self.terms = list(self._reached(self.schedule))
        self._fees = [item for term in self.terms for item in self._fees_of(term)]
        self.periods = {each: self._usage_periods(each) for each in sorted(self.months)}
        self.discounts = Discounts(self.adjustments, self.schedule.parts, self._plans)

    @cached_property
    def due(self) -> list[Item]:
        periods = (each for of_month in self.periods.values() for each in of_month)
        items = self._fees + [item for each in periods for item in each.items(self._fees)]
        items += [self._charge(each) for each in self.inputs.charges if self._has_come(each)]
        items += self._withdrawn_but_settled()
        return items + self.discounts.on(items)

    @cached_property
    def elsewhere(self) -> list[Item]:
        """The fees that another system billed, as the rows from before our time describe them."""
        rows = [
            row.model_copy(update={"end": row.end if _is_before(row.end, self.first_day) else None})
            for row in resolved(self.inputs.subscriptions)
            if row.start < self.first_day or row.billed_through
        ]
        if not any(row.billed_through or self._is_ahead(row) for row in rows):
            return []
        agreed = [e for e in self.inputs.adjustments if _is_before(e.first_day, self.first_day)]
        schedule, items = self._schedule(rows, agreed), list[Item]()
        waivers = [each for each in agreed if each.kind == "waive_days"]
        for term in self._reached(schedule):
            through = self._billed_elsewhere_through(term, schedule, rows)
            for fee in (e for e in schedule.fees(term, ()) if e.first_day <= through):
                items += priced(fee.but(last_day=min(fee.last_day, through)), waivers)
        return items + Discounts(agreed, schedule.parts, self._plans).on(items)

    @cached_property
    def currency(self) -> str:
        """The currency of the month's plans and unbilled charges.

        If it has neither, that of the latest plan to have begun.
        """
        inputs, last_day = self.inputs, self._last_day
        own = [e for e in inputs.charges if inputs.month.first_day <= e.day <= last_day]
        own = [each for each in own if each.currency and not self._currency_billed(each)]
        sources = {each.currency: f"the charge {each.description!r}" for each in own}
        for each in self.periods.get(inputs.month, ()):
            sources[each.plan.currency] = f"the plan {each.plan_name!r}"
        if len(sources) > 1:
            mixed = " and ".join(f"{source} is in {code}" for code, source in sources.items())
            raise Unbillable(
                f"One bill has one currency, but {mixed}. Bill the new currency to a new account."
            )
        rows = sorted(inputs.subscriptions, key=lambda r: (r.start > last_day, last_day - r.start))
        plans = (self._plans[row.plan].currency for row in rows if row.plan in self._plans)
        return next(filter(None, [*sources, *plans, home_currency(inputs.seller.country)]), "")

    def plans_in(self, month: Period) -> dict[str, Plan]:
        """The plans that the month uses, to be stored with it."""
        plans = self._plans | self.inputs.kept_plans(month)
        return {each.plan_name: plans[each.plan_name] for each in self.periods[month]}

    def _schedule(self, rows: Sequence[Subscription], agreed: Sequence[Adjustment]) -> Schedule:
        # Far enough to see the whole of a term that is billed now, and the start of the next.
        history = self.inputs.history
        latest = max([self.inputs.month, *self.months, *(e.group.month for e in history.billed)])
        cadences = [e.cadence for e in self._plans.values()] + [e.cadence for e in history.timings]
        longest = max((MONTHS[each] for each in cadences), default=1)
        segments = all_segments(rows, latest.plus(longest + 2).last_day, agreed)
        return Schedule(self.inputs, segments, self._plans, self._since)

    def _reached(self, schedule: Schedule) -> Iterator[Term]:
        """The terms that this bill adds, and those that have been billed already."""
        day, month = self.inputs.day, self.inputs.month
        for term in dict.fromkeys(part.term for part in schedule.parts):
            if term is None or term.last_day < self._since:
                continue
            if term.cadence == "arrears":
                is_reached = term.billing_month in self.months
            else:
                is_reached = term.begins <= day if day else term.billing_month <= month
            starts = {each.group.month for each in schedule.billed_in(term)}
            if is_reached or Period.of(term.first_day) in starts:
                yield term

    def _fees_of(self, term: Term) -> list[Item]:
        return self.schedule.fees(term, [e for e in self.adjustments if e.kind == "waive_days"])

    def _usage_periods(self, month: Period) -> list[usage.UsagePeriod]:
        segments = [part.segment for part in self.schedule.parts]
        periods = usage.usage_periods(month, segments, self._plans | self.inputs.kept_plans(month))
        names = {row.name for row in self.inputs.subscriptions}
        usage.hand_out(self.months[month], periods, names)
        return periods

    def _is_ahead(self, row: Subscription) -> bool:
        plan = self._plans.get(row.plan)
        return bool(self.inputs.history.timings or (plan and plan.billed == "advance"))

    def _billed_elsewhere_through(
        self, term: Term, schedule: Schedule, rows: Sequence[Subscription]
    ) -> date:
        given = [r.billed_through for r in rows if r.name == term.subscription and r.billed_through]
        through = max(given, default=term.last_day if term.begins < self.first_day else date.min)
        if schedule.billed_in(term, "document", "draft", "cancelled", "rejected", "upgrade"):
            # Days that we have invoiced or settled never count as billed elsewhere.
            opening = unreversed(schedule.billed_in(term, "elsewhere"))
            return min(through, max((each.last_day for each in opening), default=date.min))
        return through

    def _withdrawn_but_settled(self) -> list[Item]:
        """The cancelled charges whose rows have gone.

        They still count as due, or they would pay for the next charge.
        """
        billed = [each for each in self.inputs.history.billed if each.kind == "charge"]
        settled = {each.subject for each in billed if each.is_settled}
        settled -= {str(each.id) for each in self.inputs.charges}
        replaced = {(Period.of(e.day), e.description.casefold()) for e in self.inputs.charges}
        return [
            each
            for each in unreversed(billed)
            if each.subject in settled and (each.group.month, each.label.casefold()) not in replaced
        ]

    def _has_come(self, charge: Charge) -> bool:
        return charge.day <= self._last_day or self._currency_billed(charge) is not None

    def _currency_billed(self, charge: Charge) -> str | None:
        charges = (each for each in self.inputs.history.billed if each.kind == "charge")
        return next((each.currency for each in charges if each.subject == str(charge.id)), None)

    def _charge(self, charge: Charge) -> Item:
        if not (currency := charge.currency or self._currency_billed(charge) or self.currency):
            raise Unbillable("Its charges have no currency. Import them again with one.")
        price = wording.rate(charge.amount, currency)
        return Item.in_arrears(
            Period.of(charge.day),
            kind="charge",
            subject=str(charge.id),
            label=charge.description,
            quantity=charge.quantity,
            price=charge.amount,
            working=f"{wording.number(charge.quantity, currency)} × {price}",
            first_day=charge.day,
            last_day=charge.day,
            currency=currency,
            amount_minor=to_minor(Fraction(charge.amount) * Fraction(charge.quantity), currency),
        )


def _is_before(day: date | None, first_day: date) -> bool:
    return day is not None and day < first_day
