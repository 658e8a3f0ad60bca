"""With `reductions = "at_renewal"`: what is paid for now, and the smaller fee that follows."""

from dataclasses import dataclass
from datetime import date

from settlement.billing.inputs import Inputs
from settlement.billing.items import Item
from settlement.billing.periods import DAY, Period
from settlement.billing.plans import MONTHS
from settlement.billing.segments import all_segments
from settlement.billing.terms import Schedule


@dataclass(frozen=True)
class Renewal:
    paid: Item
    coming: Item | None
    """The next term's fee, as the rows now stand. None if the subscription ends."""

    @property
    def day(self) -> date:
        return self.paid.term_end + DAY

    @property
    def paid_seats(self) -> int:
        return int(self.paid.quantity)

    @property
    def coming_seats(self) -> int:
        return int(self.coming.quantity) if self.coming else 0

    @property
    def is_less(self) -> bool:
        if self.coming is None or self.coming_seats < self.paid_seats:
            return True
        paid, coming = (
            (each.price or 0) * each.quantity / MONTHS[each.cadence]
            for each in (self.paid, self.coming)
        )
        return coming < paid


def waiting(inputs: Inputs, day: date) -> list[Renewal]:
    """The terms in force that day which will renew for less, or not at all."""
    plans, history = inputs.plans.values(), inputs.history
    if not any(p.reductions == "at_renewal" for p in plans) and not any(
        each.at_renewal for each in history.billed
    ):
        return []
    segments = all_segments(inputs.subscriptions, Period.of(day).plus(13).last_day, history.noted)
    schedule = Schedule(inputs, segments, inputs.plans, day.replace(day=1))
    terms = [term for term in dict.fromkeys(part.term for part in schedule.parts) if term]

    def fee(subscription: str, on: date) -> Item | None:
        own = (e for e in terms if e.subscription == subscription and e.begins <= on <= e.last_day)
        fees = (fee for term in own for fee in schedule.fees(term, ()))
        return next((each for each in fees if each.first_day <= on <= each.last_day), None)

    found = [
        Renewal(paid, fee(term.subscription, term.last_day + DAY))
        for term in terms
        if term.at_renewal and term.begins <= day <= term.last_day
        if (paid := fee(term.subscription, day))
    ]
    return [each for each in found if each.is_less]
