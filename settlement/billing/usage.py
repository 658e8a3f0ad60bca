"""What a month's usage costs, and any top-up to its minimum."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import reduce

from settlement.billing import wording
from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import MAIN, DailyUsage
from settlement.billing.items import Item, total
from settlement.billing.money import round_half_up, to_major, to_minor
from settlement.billing.periods import DAY, Period, days_between
from settlement.billing.plans import EXACT, Aggregate, MeteredCharge, Plan
from settlement.billing.segments import Segment, unknown_plan


def measure(aggregate: Aggregate, usage: Sequence[DailyUsage]) -> Decimal:
    if not usage:
        return Decimal(0)
    match aggregate:
        case "sum":
            return reduce(EXACT.add, (day.sum for day in usage))
        case "count":
            return Decimal(sum(day.count for day in usage))
        case "max":
            return max(day.max for day in usage)
        case "latest":
            return max(usage, key=lambda day: day.day).latest


@dataclass
class UsagePeriod:
    """Unbroken days of a month on one plan. They share included units, tiers and a minimum."""

    subscription: str
    plan_name: str
    plan: Plan
    """At the month's prices."""
    first_day: date
    last_day: date
    usage: list[DailyUsage] = field(default_factory=list)

    def covers(self, usage: DailyUsage) -> bool:
        is_ours = usage.subscription in (None, self.subscription)
        return is_ours and self.first_day <= usage.day <= self.last_day

    def items(self, fees: Sequence[Item]) -> list[Item]:
        """The period's metered charges, and any top-up to the plan's minimum.

        The account's `fees` for these days count towards the minimum, whenever billed.
        """
        items = [e for e in map(self._metered, self.plan.charges) if e is not None]
        if self.plan.minimum and (top_up := self._top_up(fees, total(items))).amount_minor > 0:
            items.append(top_up)
        return items

    def _metered(self, charge: MeteredCharge) -> Item | None:
        used = measure(charge.aggregate, [day for day in self.usage if day.meter == charge.meter])
        rating = charge.rate(used, self.plan.currency)
        if not used and not rating.amount:
            return None
        return self._item(
            charge.label or wording.title(charge.meter),
            kind="usage",
            subject=charge.meter,
            quantity=rating.quantity,
            price=rating.unit_price,
            amount_minor=to_minor(rating.amount, self.plan.currency),
            working=rating.working,
        )

    def _top_up(self, fees: Sequence[Item], usage_minor: int) -> Item:
        minimum, currency, month = self.plan.minimum, self.plan.currency, Period.of(self.first_day)
        days = set(days_between(self.first_day, self.last_day))
        own = [each for each in fees if each.subscription == self.subscription]
        spent_minor = usage_minor + sum(round_half_up(each.worth_on(days)) for each in own)
        paid = {day for each in own if each.kind == "fee" for day in days.intersection(each.days)}
        paid -= {day for each in own if each.kind == "waiver" for day in each.days}
        amount_minor = to_minor(Fraction(minimum) * len(paid) / month.days, currency) - spent_minor
        spent = (
            "billed above" if self.plan.billed == "arrears" else "of usage and fees for these days"
        )
        return self._item(
            "Top-up to the minimum spend",
            kind="minimum",
            price=to_major(amount_minor, currency),
            amount_minor=amount_minor,
            working=f"{wording.prorated(minimum, currency, len(paid), month.days)}, "
            f"less {wording.amount(spent_minor, currency)} {spent}",
        )

    def _item(self, label: str, **fields: object) -> Item:
        return Item.in_arrears(
            Period.of(self.first_day),
            label=label if self.subscription == MAIN else f"{label} ({self.subscription})",
            subscription=self.subscription,
            plan=self.plan_name,
            first_day=self.first_day,
            last_day=self.last_day,
            currency=self.plan.currency,
            includes_tax=self.plan.includes_tax,
            **fields,
        )


def usage_periods(
    month: Period, segments: Sequence[Segment], plans: Mapping[str, Plan]
) -> list[UsagePeriod]:
    found: list[UsagePeriod] = []
    for each in filter(None, (s.within(month.first_day, month.last_day) for s in segments)):
        if each.plan not in plans:
            raise unknown_plan(each.plan)
        last = found[-1] if found else None
        is_same = last and (last.subscription, last.plan_name) == (each.name, each.plan)
        if last and is_same and last.last_day + DAY == each.first_day:
            last.last_day = each.last_day
        else:
            plan = plans[each.plan].on(month.first_day)
            found.append(UsagePeriod(each.name, each.plan, plan, each.first_day, each.last_day))
    return found


def hand_out(usage: Sequence[DailyUsage], periods: Sequence[UsagePeriod], names: set[str]) -> None:
    """Give each period the usage that it prices. `names` are all the account's subscriptions."""
    metered = defaultdict[str, list[UsagePeriod]](list)
    for each in periods:
        for meter in {charge.meter for charge in each.plan.charges}:
            metered[meter].append(each)
    for day in usage:
        if day.subscription is not None and day.subscription not in names:
            raise _unnamed(day, f"is for {day.subscription!r}, and no subscription has that name")
        takers = [each for each in metered[day.meter] if each.covers(day)]
        if len(takers) > 1:
            both = " and ".join(each.subscription for each in takers[:2])
            raise _unnamed(day, f"is priced by the subscriptions {both}")
        for each in takers:
            each.usage.append(day)


def _unnamed(usage: DailyUsage, cause: str) -> Unbillable:
    return Unbillable(
        f"The usage of {usage.meter} on {wording.days([usage.day])} {cause}. Name the right one "
        "in the column `subscription`, and import the usage again with --replace."
    )


def warnings(
    month: Period, usage: Sequence[DailyUsage], periods: Sequence[UsagePeriod]
) -> Iterator[str]:
    unbilled: dict[tuple[str, str], list[DailyUsage]] = defaultdict(list)
    priced = {id(day) for each in periods for day in each.usage}
    for day in (each for each in usage if id(each) not in priced):
        if not (covering := [each for each in periods if each.covers(day)]):
            unbilled[day.meter, "no subscription covers it"].append(day)
        else:
            plan = covering[0].plan_name
            unbilled[day.meter, f"the plan {plan!r} has no price for it"].append(day)
    for (meter, cause), days in sorted(unbilled.items()):
        yield (
            f"Unpriced usage: {wording.number(measure('sum', days))} {meter} on "
            f"{wording.days(day.day for day in days)} is not billed, because {cause}."
        )
    metered = {each.plan_name for each in periods if each.plan.charges}
    if metered and not usage:
        yield (
            f"No usage in {month.name}, though the plan {min(metered)!r} is metered. "
            "Check that it was imported."
        )
