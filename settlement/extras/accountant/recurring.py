"""Monthly recurring revenue: the fees in force on each month's last day, and how they moved."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from itertools import pairwise

from settlement.accounts import accounts, sources
from settlement.accounts.sources import Gathered
from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Inputs
from settlement.billing.items import Item
from settlement.billing.money import to_minor
from settlement.billing.periods import Period
from settlement.billing.plans import MONTHS
from settlement.billing.segments import all_segments
from settlement.billing.tax import levy
from settlement.billing.terms import Schedule
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.extras.accountant import renewals
from settlement.ledger.sql import Sql

MOST_MONTHS = 120
_BATCH = 200


@dataclass
class Month:
    """In one currency. What shrank and what left are negative, so the row adds up."""

    period: str
    currency: str
    opening_minor: int = 0
    new_minor: int = 0
    grew_minor: int = 0
    shrank_minor: int = 0
    left_minor: int = 0
    closing_minor: int = 0
    coming_minor: int = 0
    """The closing figure, once the reductions that wait for a renewal have come."""
    accounts: int = 0


@dataclass(frozen=True)
class Move:
    period: str
    account: str
    kind: str
    currency: str
    amount_minor: int


@dataclass(frozen=True)
class Waiting:
    """A reduction that takes effect when its term ends."""

    account: str
    subscription: str
    day: str
    currency: str
    paid_seats: int
    coming_seats: int
    paid_minor: int
    coming_minor: int


@dataclass
class Recurring:
    months: list[Month] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    waiting: list[Waiting] = field(default_factory=list)
    """At the end of the last month."""
    unknown_plans: set[str] = field(default_factory=set)
    """No longer in the config, so left out."""


async def recurring_revenue(
    sql: Sql, settings: Settings, first: Period, last: Period, seller: str | None = None
) -> Recurring:
    count = (last.year - first.year) * 12 + last.month - first.month + 1
    if not 0 < count <= MOST_MONTHS:
        raise SettlementError(f"Give the earlier month first, and {MOST_MONTHS} months at most.")
    settings.check_seller(seller)
    ours = [n for n, a in (await accounts.load_all(sql)).items() if seller in (None, a.seller)]
    days = [first.plus(n).last_day for n in range(-1, count)]
    found, months = Recurring(), dict[tuple[str, str], Month]()
    for start in range(0, len(ours), _BATCH):
        await asyncio.sleep(0)  # So that a dashboard goes on answering meanwhile.
        batch = ours[start : start + _BATCH]
        gathered = await sources.gather(
            sql, settings, str(last), batch, since=days[0], is_bill=False, with_usage=False
        )
        for inputs in (each.inputs for each in gathered.values() if isinstance(each, Gathered)):
            rows = (row for row in inputs.subscriptions if (row.end or days[0]) >= days[0])
            found.unknown_plans |= {row.plan for row in rows} - settings.plans.keys()
            worth = _monthly_fees(inputs, days)
            for before, day in pairwise(days):
                waiting = _waiting(inputs, day)
                found.waiting += waiting if day == days[-1] else []
                for currency in {*+worth[before], *+worth[day]}:
                    key = (str(Period.of(day)), currency)
                    month = months.setdefault(key, Month(*key))
                    change = worth[before][currency], worth[day][currency]
                    found.moves += _add(month, inputs.account, *change)
                    own = (each for each in waiting if each.currency == currency)
                    month.coming_minor += change[1] + sum(
                        e.coming_minor - e.paid_minor for e in own
                    )
    found.months = [months[key] for key in sorted(months)]
    found.waiting.sort(key=lambda each: (each.day, each.account))
    found.moves.sort(key=lambda move: (move.period, move.account, move.currency))
    return found


def _add(month: Month, account: str, was_minor: int, now_minor: int) -> list[Move]:
    month.opening_minor += was_minor
    month.closing_minor += now_minor
    month.accounts += bool(now_minor)
    if not (change_minor := now_minor - was_minor):
        return []
    kind = (
        ("grew" if was_minor else "new") if change_minor > 0 else "shrank" if now_minor else "left"
    )
    setattr(month, f"{kind}_minor", getattr(month, f"{kind}_minor") + change_minor)
    return [Move(month.period, account, kind, month.currency, change_minor)]


def _monthly_fees(inputs: Inputs, days: list[date]) -> dict[date, Counter[str]]:
    """On each day, by currency: as billed if its month has been run, and else as the rows say."""
    history = inputs.history
    segments = all_segments(inputs.subscriptions, days[-1], history.noted)
    schedule = Schedule(inputs, segments, inputs.plans, days[0].replace(day=1))
    due: list[Item] = []
    for term in dict.fromkeys(part.term for part in schedule.parts):
        with suppress(Unbillable):  # Its plan has left the config, which the report says.
            due += schedule.fees(term, ()) if term and term.last_day >= days[0] else []
    billed = [each for each in history.billed if each.kind == "fee"]
    found = {day: Counter[str]() for day in days}
    for day in days:
        kept = history.months.get(str(Period.of(day)))
        own = [each for each in billed if each.first_day <= day <= each.last_day]
        for fee in own if kept and kept.plans and own else due:
            if fee.first_day <= day <= fee.last_day:
                found[day][fee.currency] += fee.sign * _monthly_minor(inputs, fee)
    return found


def _waiting(inputs: Inputs, day: date) -> list[Waiting]:
    with suppress(Unbillable):
        return [
            Waiting(
                inputs.account,
                each.paid.subscription,
                str(each.day),
                each.paid.currency,
                each.paid_seats,
                each.coming_seats,
                _monthly_minor(inputs, each.paid),
                _monthly_minor(inputs, each.coming) if each.coming else 0,
            )
            for each in renewals.waiting(inputs, day)
        ]
    return []


def _monthly_minor(inputs: Inputs, fee: Item) -> int:
    monthly = Fraction((fee.price or 0) * fee.quantity) / MONTHS[fee.cadence]
    if fee.includes_tax:
        with suppress(Unbillable):  # Its bill would be held, and say why.
            percent = sum(levy(inputs.seller, inputs.customer).percents.values())
            monthly /= 1 + Fraction(percent) / 100
    return to_minor(monthly, fee.currency)
