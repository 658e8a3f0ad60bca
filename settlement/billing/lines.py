"""What one leg costs: its fee, its waived days, its usage and its minimum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, reduce

from settlement.billing import wording
from settlement.billing.drafts import Line
from settlement.billing.inputs import Adjustment, DailyUsage
from settlement.billing.legs import Leg
from settlement.billing.money import to_minor
from settlement.billing.periods import Period
from settlement.billing.plans import EXACT, Aggregate, MeteredCharge, Plan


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


def with_reasons(description: str, adjustments: Iterable[Adjustment]) -> str:
    reasons = "; ".join(dict.fromkeys(each.reason for each in adjustments if each.reason))
    return f"{description} ({reasons})" if reasons else description


@dataclass(frozen=True)
class PricedLeg:
    leg: Leg
    plan: Plan
    month: Period
    usage: Sequence[DailyUsage]
    waivers: Sequence[Adjustment]

    def lines(self) -> list[Line]:
        lines = []
        if self.plan.fee or not self.plan.charges:
            lines.append(self._fee())
        if self.plan.fee and self._waived:
            lines.append(self._waiver())
        lines += map(self._usage, self.plan.charges)
        if self.plan.minimum:
            top_up = self._top_up(sum(line.amount_minor for line in lines))
            if top_up.amount_minor > 0:
                lines.append(top_up)
        return lines

    @cached_property
    def _dates(self) -> str:
        return wording.days(self.leg.days)

    @cached_property
    def _waived(self) -> list[date]:
        return sorted({day for each in self.waivers for day in filter(each.covers, self.leg.days)})

    def _prorate(self, monthly: Decimal, days: int, seats: int = 1) -> tuple[int, str]:
        share = Fraction(seats * days, self.month.days)
        working = wording.rate(monthly, self.plan.currency)
        if seats != 1:
            working += f" × {wording.number(seats, self.plan.currency)} seats"
        working += f" × {days}/{self.month.days} days"
        return to_minor(Fraction(monthly) * share, self.plan.currency), working

    def _fee(self) -> Line:
        amount_minor, working = self._prorate(self.plan.fee, len(self.leg.days), self.leg.seats)
        name = self.plan.label or f"{wording.title(self.leg.plan)} plan"
        return Line(
            kind="fee",
            description=f"{name}, {self._dates}",
            quantity=Decimal(self.leg.seats),
            unit_price=self.plan.fee,
            amount_minor=amount_minor,
            working=working,
        )

    def _waiver(self) -> Line:
        amount_minor, working = self._prorate(self.plan.fee, len(self._waived), self.leg.seats)
        applied = (each for each in self.waivers if any(map(each.covers, self._waived)))
        return Line(
            kind="waiver",
            description=with_reasons(f"Fee waived, {wording.days(self._waived)}", applied),
            quantity=Decimal(self.leg.seats),
            unit_price=self.plan.fee.copy_negate(),
            amount_minor=-amount_minor,
            working=working,
        )

    def _usage(self, charge: MeteredCharge) -> Line:
        own = [day for day in self.usage if day.meter == charge.meter and self.leg.covers(day.day)]
        rating = charge.rate(measure(charge.aggregate, own), self.plan.currency)
        return Line(
            kind="usage",
            description=f"{charge.label or wording.title(charge.meter)}, {self._dates}",
            quantity=rating.quantity,
            unit_price=rating.unit_price,
            amount_minor=to_minor(rating.amount, self.plan.currency),
            working=rating.working,
            meter=charge.meter,
        )

    def _top_up(self, billed_minor: int) -> Line:
        days = len(self.leg.days) - len(self._waived)
        minimum_minor, working = self._prorate(self.plan.minimum, days)
        billed = wording.amount(billed_minor, self.plan.currency)
        return Line.single(
            "minimum",
            f"Top-up to the minimum spend, {self._dates}",
            minimum_minor - billed_minor,
            self.plan.currency,
            working=f"{working}, less {billed} billed above",
        )
