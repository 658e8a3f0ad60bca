"""What an account's subscriptions are worth a month."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from fractions import Fraction

from settlement.billing import fees
from settlement.billing.inputs import Subscription
from settlement.billing.legs import all_legs
from settlement.billing.money import to_minor
from settlement.billing.plans import MONTHS, Plan


def monthly_fees(
    rows: Sequence[Subscription], plans: Mapping[str, Plan], days: Sequence[date], tax: Fraction
) -> dict[date, Counter[str]]:
    """On each of the days, by currency. `tax` is the percentage inside prices that include it."""
    legs = (
        # Only quarters and years need to be traced back to their start.
        leg if plans[leg.plan].interval != "month" else leg.within(min(days), date.max)
        for leg in all_legs(rows, max(days), ())
        if leg.plan in plans
    )
    found = {day: Counter[str]() for day in days}
    for term, due in fees.schedule(list(filter(None, legs)), plans).items():
        for fee in fees.fees_of(term, due.legs, plans, ()):
            monthly = Fraction(fee.price) * fee.seats / MONTHS[plans[fee.plan].interval]
            if term.includes_tax:
                monthly /= 1 + tax / 100
            for day in (day for day in days if fee.first_day <= day <= fee.last_day):
                found[day][term.currency] += to_minor(monthly, term.currency)
    return found
