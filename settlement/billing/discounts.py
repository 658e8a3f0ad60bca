"""Discounts, as items of their own: percentages first, and then fixed amounts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import groupby

from settlement.billing import wording
from settlement.billing.drafts import Line
from settlement.billing.inputs import MAIN, Adjustment
from settlement.billing.items import Group, Item, rounded_together, total
from settlement.billing.money import round_half_up, to_major, to_minor
from settlement.billing.periods import Period, days_between
from settlement.billing.plans import MONTHS, Plan
from settlement.billing.terms import Part


class Discounts:
    """An account's discounts, beside the main subscription that says how they are counted."""

    def __init__(
        self, adjustments: Sequence[Adjustment], parts: Sequence[Part], plans: dict[str, Plan]
    ) -> None:
        given = [each for each in adjustments if each.kind in ("percent_off", "amount_off")]
        first = min(parts, key=lambda p: (p.segment.name != MAIN, p.segment.start), default=None)
        self._main = [part for part in parts if first and part.segment.name == first.segment.name]
        self._plans = plans
        self.dated = [found for each in given if (found := self._dated(each))]
        self._percentages = [each for each in self.dated if each.kind == "percent_off"]
        self._amounts = [each for each in self.dated if each.kind == "amount_off"]
        self.unused: list[tuple[Adjustment, Period, int]] = []
        """What is left of each fixed amount, by the month or the term that it was for."""

    def on(self, items: Sequence[Item]) -> list[Item]:
        found = self._percentages_on(items) if self._percentages else []
        for each in self._amounts:
            for month, pot in self._pots(each, [*items, *found]):
                found += self._amount_off(each, month, pot)
        return found

    def reaching(self, fees: Sequence[Item]) -> list[Adjustment]:
        """The discounts that cover some of these days only because the term began in time."""
        long = [fee for fee in fees if MONTHS[fee.cadence] > 1 and fee.amount_minor]
        return [
            each
            for each in self._percentages
            if each.reach is None
            if any(each.covers(fee.term_start) and not each.covers(fee.last_day) for fee in long)
        ]

    def _dated(self, discount: Adjustment) -> Adjustment | None:
        """The discount with its real dates.

        `months` are counted from the first paid day, if they would start in a trial.
        """
        if not discount.months or not (day := discount.first_day):
            return discount
        onward = [part for part in self._main if part.segment.last_day >= day]
        if onward and not onward[0].term and onward[0].segment.first_day <= Period.of(day).last_day:
            if not (paid := [part.segment.first_day for part in onward if part.term]):
                return None
            day = paid[0]
        first, last = Period.of(day), Period.of(day).plus(discount.months - 1)
        return discount.model_copy(update={"first_day": first.first_day, "last_day": last.last_day})

    def _percentages_on(self, items: Sequence[Item]) -> list[Item]:
        bases: dict[tuple[Group, Decimal], list[tuple[Item, Fraction]]] = defaultdict(list)
        for item in (each for each in items if each.kind != "charge" and each.amount_minor):
            for applied, days in self._runs(item):
                percent = min(sum((each.number for each in applied), Decimal(0)), Decimal(100))
                base = item.worth_on(set(days))
                discount = _discount(item, applied, f"{wording.number(percent)}% discount").but(
                    first_day=days[0],
                    last_day=days[-1],
                    price=percent,
                    quantity=to_major(round_half_up(base), item.currency),
                )
                bases[item.group, percent].append((discount, -base * Fraction(percent) / 100))
        return [
            discount.but(amount_minor=amount_minor)
            for alike in bases.values()
            for (discount, _), amount_minor in zip(
                alike, rounded_together(exact for _, exact in alike), strict=True
            )
        ]

    def _runs(self, item: Item) -> Iterator[tuple[list[Adjustment], list[date]]]:
        """The item's days, in runs that have the same percentages."""

        def applied(day: date) -> list[Adjustment]:
            return [each for each in self._percentages if _covers(each, item, day)]

        return ((found, list(days)) for found, days in groupby(item.days, applied) if found)

    def _pots(
        self, discount: Adjustment, items: Sequence[Item]
    ) -> Iterator[tuple[Period, list[Item]]]:
        """The items of each month, or of each long term, that a fixed amount comes off once."""
        is_noted = discount.id is None and discount.reach == "dates"
        months = {e.group.month for e in items if MONTHS[e.cadence] == 1}
        if is_noted:
            months = {Period.of(discount.first_day or date.min)}
        for month in sorted(filter(discount.overlaps, months)):
            pot = [e for e in items if e.group.month == month and MONTHS[e.cadence] == 1]
            if is_noted:  # It comes off the month's share of a longer term too.
                yield month, pot + _in_month(month, [e for e in items if MONTHS[e.cadence] > 1])
            elif not self._is_long_in(month):
                yield month, pot
        if is_noted:
            return
        parts = [(p.term, p.segment) for p in self._main if p.term and p.term.is_long]
        first, last = discount.first_day or date.min, discount.last_day or date.max
        terms = dict.fromkeys(term for term, _ in parts if discount.covers(term.first_day))
        for term in terms or [term for term, days in parts if days.within(first, last)][:1]:
            own = (term.subscription, term.cadence, term.first_day)
            pot = [e for e in items if (e.subscription, e.cadence, e.term_start) == own]
            yield Period.of(term.first_day), pot

    def _is_long_in(self, month: Period) -> bool:
        for part in self._main:
            plan = self._plans.get(part.segment.plan)
            is_long = part.term.is_long if part.term else plan and plan.interval != "month"
            if is_long and part.segment.within(month.first_day, month.last_day):
                return True
        return False

    def _amount_off(self, discount: Adjustment, month: Period, pot: list[Item]) -> list[Item]:
        """Spread a fixed discount over these items.

        Fees in advance take it first: the one that ends last, since it is rated longest.
        """
        found: list[Item] = []
        if not pot:
            return found
        left_minor = to_minor(discount.number, pot[0].currency)
        in_turn = sorted(pot, key=lambda e: (e.cadence != "arrears", e.term_end), reverse=True)
        for share in dict.fromkeys((each.group, each.subscription) for each in in_turn):
            own = [each for each in pot if (each.group, each.subscription) == share]
            first_day, last_day = min(e.first_day for e in own), max(e.last_day for e in own)
            if MONTHS[own[0].cadence] > 1:  # It says nothing of the days before it.
                first_day = min(max(first_day, discount.first_day or first_day), last_day)
            if (taken_minor := min(left_minor, total(own))) > 0:
                left_minor -= taken_minor
                found.append(
                    _discount(own[0], [discount], "Discount").but(
                        first_day=first_day,
                        last_day=last_day,
                        price=discount.number,
                        amount_minor=-taken_minor,
                    )
                )
        if left_minor:
            self.unused.append((discount, month, left_minor))
        return found


def _covers(discount: Adjustment, item: Item, day: date) -> bool:
    if MONTHS[item.cadence] == 1:
        return discount.overlaps(item.group.month)
    return discount.covers(day) or (discount.reach != "dates" and discount.covers(item.term_start))


def _discount(item: Item, applied: Sequence[Adjustment], label: str) -> Item:
    return item.but(
        kind="discount",
        subject=applied[0].kind,
        label=label + wording.with_reasons(each.reason for each in applied),
        remark="",
        working="",
        quantity=Decimal(1),
        negotiated=False,
    )


def _in_month(month: Period, items: Sequence[Item]) -> list[Item]:
    days = set(days_between(month.first_day, month.last_day))
    return [
        each.but(
            first_day=max(each.first_day, month.first_day),
            last_day=min(each.last_day, month.last_day),
            amount_minor=round_half_up(each.worth_on(days)),
        )
        for each in items
        if each.first_day <= month.last_day and each.last_day >= month.first_day
    ]


def discount_lines(items: Sequence[Item]) -> Iterator[Line]:
    """A line for each discount among these items. A negative one takes an earlier one back."""
    alike: dict[tuple[str, str, Decimal], list[Item]] = defaultdict(list)
    for item in (each for each in items if each.kind == "discount"):
        alike[item.subject, item.label, item.price or Decimal(0)].append(item)
    for (kind, label, figure), own in sorted(alike.items(), key=lambda e: e[0][0] == "amount_off"):
        currency, off_minor = own[0].currency, -total(own)
        if kind == "percent_off":
            base = abs(sum((each.quantity * each.sign for each in own), Decimal(0)))
            working = f"{wording.number(figure)}% of {wording.rate(base, currency)}"
        else:
            working = f"{wording.rate(figure, currency)} off"
            if len({each.group.month for each in own}) > 1 or any(e.sign < 0 for e in own):
                working += " for each month or term, as far as it is still to be given"
            elif abs(off_minor) < to_minor(figure, currency):
                working += (
                    f", limited to the {wording.amount(abs(off_minor), currency)} left to pay"
                )
        if off_minor:
            yield Line.single("discount", label, off_minor, currency, working)
