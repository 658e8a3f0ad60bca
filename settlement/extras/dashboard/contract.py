"""An account's contract as a caller would ask about it. Every figure comes from the pricing."""

from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from settlement.accounts import sources
from settlement.billing.contract import Contract
from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Adjustment
from settlement.billing.items import Item
from settlement.billing.periods import Period
from settlement.billing.plans import MONTHS, Plan
from settlement.billing.terms import Part, Term
from settlement.config import Settings
from settlement.extras.dashboard.previews import Within
from settlement.ledger.sql import Sql
from settlement.reports.preview import Preview, preview


@dataclass(frozen=True)
class Current:
    """One subscription's term: the one that holds today, or else its first."""

    term: Term
    fees: list[Item]
    """What its days cost, which with `at_renewal` can be more than the rows say."""
    renewal: Item | None
    """The first fee of the term that follows."""
    plan: Plan | None


@dataclass(frozen=True)
class Discount:
    agreed: Adjustment
    first_day: date
    last_day: date
    """The days that it covers, which can run past those agreed."""


@dataclass
class Summary:
    current: list[Current] = field(default_factory=list)
    discounts: list[Discount] = field(default_factory=list)
    waivers: list[Adjustment] = field(default_factory=list)
    currency: str = ""
    next_period: str | None = None
    next_bill: Preview | None = None
    problem: str = ""


async def summary(sql: Sql, settings: Settings, account: str, today: date) -> Summary:
    try:
        gathered = await sources.gather(
            sql,
            settings,
            str(Period.of(today)),
            [account],
            since=date(2000, 1, 1),
            is_bill=False,
            with_usage=False,
        )
        if isinstance(found := gathered[account], Unbillable):
            raise found
        contract = Contract(found.inputs)
        by_name = groupby(contract.schedule.parts, lambda part: part.segment.name)
        current = [_current(contract, list(parts), today) for _, parts in by_name]
        summed = Summary(
            current=list(filter(None, current)),
            discounts=[_covered(contract, each) for each in contract.discounts.dated],
            waivers=[each for each in contract.adjustments if each.kind == "waive_days"],
            currency=contract.currency,
        )
    except Unbillable as problem:
        return Summary(problem=str(problem))
    for period in await _coming_months(sql, settings, contract, today):
        bills = [each async for each in preview(Within(sql), settings, period, account)]
        if bills and bills[0].subscribed:
            summed.next_period, summed.next_bill = str(period), bills[0]
            break
    return summed


def _current(contract: Contract, parts: list[Part], today: date) -> Current | None:
    coming = (part.term for part in parts if part.term and part.segment.last_day >= today)
    if not (terms := list(dict.fromkeys(coming))[:2]):
        return None
    fees, *later = (contract.schedule.fees(term, ()) for term in terms)
    plan = contract.inputs.plans.get(next(each.plan for each in fees if each.last_day >= today))
    is_renewed = later and (later[0][0].first_day - fees[-1].last_day).days == 1
    return Current(terms[0], fees, later[0][0] if is_renewed else None, plan and plan.on(today))


def _covered(contract: Contract, discount: Adjustment) -> Discount:
    """A month's fee is discounted whole. So is a term that begins in time, unless it is limited."""
    days = [discount.first_day or date.min, discount.last_day or date.max]
    for part in contract.schedule.parts:
        if (term := part.term) is None or discount.kind == "amount_off":
            continue
        if MONTHS[term.cadence] == 1 and discount.overlaps(Period.of(term.first_day)):
            days += [term.first_day, term.last_day]
        elif term.is_long and discount.reach != "dates" and discount.covers(term.first_day):
            days.append(term.last_day)
    return Discount(discount, min(days), max(days))


async def _coming_months(
    sql: Sql, settings: Settings, contract: Contract, today: date
) -> list[Period]:
    """The first whose run hasn't invoiced it, and the first after that in which a fee is billed."""
    row = await sql.one(
        """SELECT (SELECT min(period) FROM bills WHERE account = %(account)s AND length(period) = 7
                     AND state IN ('pending', 'awaiting_approval')) AS open,
                  greatest((SELECT max(period) FROM months), (
                      SELECT max(period) FROM bills
                      WHERE account = %(account)s AND length(period) = 7)) AS last""",
        account=contract.inputs.account,
    )
    first = Period.parse(row.open or row.last or settings.first_period or str(Period.of(today)))
    first = first.next if row.last and not row.open else first
    months = {part.term.billing_month for part in contract.schedule.parts if part.term}
    return [first, *sorted(each for each in months if each > first)[:2]]
