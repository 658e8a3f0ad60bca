"""Monthly recurring revenue: the fees in force on each month's last day, and how they moved."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

from settlement.accounts import accounts, agreements
from settlement.accounts.accounts import Account
from settlement.billing.drafts import Unbillable
from settlement.billing.parties import Customer
from settlement.billing.periods import Period
from settlement.billing.tax import levy
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.extras.accountant.monthly_fees import monthly_fees
from settlement.ledger.sql import Sql

MOST_MONTHS = 120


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
    accounts: int = 0


@dataclass(frozen=True)
class Move:
    period: str
    account: str
    kind: str
    currency: str
    amount_minor: int


@dataclass
class Recurring:
    months: list[Month] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    unknown_plans: set[str] = field(default_factory=set)
    """No longer in the config, so left out."""


async def recurring_revenue(
    sql: Sql, settings: Settings, first: Period, last: Period, seller: str | None = None
) -> Recurring:
    count = (last.year - first.year) * 12 + last.month - first.month + 1
    if not 0 < count <= MOST_MONTHS:
        raise SettlementError(f"Give the earlier month first, and {MOST_MONTHS} months at most.")
    settings.check_seller(seller)
    ours = {n: a for n, a in (await accounts.load_all(sql)).items() if seller in (None, a.seller)}
    days = [first.plus(n).last_day for n in range(-1, count)]
    found, rows = Recurring(), defaultdict(list)
    for row in await agreements.load(sql, agreements.Subscription, list(ours)):
        rows[row.account].append(row.priced)
        if row.plan not in settings.plans and (row.last_day or days[0]) >= days[0]:
            found.unknown_plans.add(row.plan)

    months: dict[tuple[str, str], Month] = {}
    for account in sorted(rows):
        await asyncio.sleep(0)  # So that a dashboard goes on answering meanwhile.
        worth = monthly_fees(rows[account], settings.plans, days, _percent(settings, ours[account]))
        for before, day in pairwise(days):
            for currency in {*+worth[before], *+worth[day]}:
                key = (str(Period.of(day)), currency)
                month = months.setdefault(key, Month(*key))
                found.moves += _add(month, account, worth[before][currency], worth[day][currency])
    found.months = [months[key] for key in sorted(months)]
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


def _percent(settings: Settings, account: Account) -> Fraction:
    with suppress(KeyError, Unbillable):  # Its bill would be held, and say why.
        customer = Customer.model_validate(account, from_attributes=True)
        return Fraction(sum(levy(settings.sellers[account.seller], customer).percents.values()))
    return Fraction(0)
