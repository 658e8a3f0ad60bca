"""Check and store adjustments and notes, without ever stacking a correction."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from functools import partial
from typing import TypeVar
from zoneinfo import ZoneInfo

from settlement.accounts.agreements import Adjustment, Note
from settlement.billing.money import CURRENCIES
from settlement.billing.periods import Period
from settlement.billing.plans import Plan
from settlement.billing.wording import quoted
from settlement.importing.batch import Batch
from settlement.importing.comparison import (
    Comparison,
    by_account,
    compare,
    refuse_rivals,
    tell_of_pinned,
    write,
)
from settlement.importing.numbers import split_unit
from settlement.importing.rows import Invalid, Row

MOST_NOTE_CHARACTERS = 10_000
MOST_MONTHS = 1200

Additive = TypeVar("Additive", Adjustment, Note)


async def plans_by_account(batch: Batch) -> defaultdict[str, list[Plan]]:
    plans = defaultdict[str, list[Plan]](list)
    for row in await batch.sql.all("SELECT DISTINCT account, plan FROM subscriptions"):
        if plan := batch.settings.plans.get(row.plan):
            plans[row.account].append(plan)
    return plans


async def store_adjustments(batch: Batch) -> None:
    parse = partial(_read_adjustment, await plans_by_account(batch))
    await _add(batch, await compare(batch, Adjustment, parse))


async def store_notes(batch: Batch) -> None:
    await _add(batch, await compare(batch, Note, _read_note))


async def _add(batch: Batch, change: Comparison[Additive]) -> None:
    if batch.options.overlap == "refuse":
        refuse_rivals(batch, change)
    dropped: list[Additive] = change.unmentioned if batch.options.overlap == "replace" else []
    await write(batch, change, dropped, set())
    changed = by_account(dropped + change.added)
    await tell_of_pinned(
        batch,
        set(changed),
        lambda account, month: any(row.touches(month) for row in changed[account]),
    )


def _read_adjustment(
    plans: dict[str, list[Plan]], row: Row, account: str, zone: ZoneInfo
) -> Adjustment:
    kind = row.choice("kind", ("waive_days", "percent_off", "amount_off"), "an adjustment")
    first_day = row.day("first_day", zone)
    months = None if row.is_empty("months") else _months(row, kind, first_day)
    if months:
        last_day = Period.of(first_day).plus(months - 1).last_day
    else:
        last_day = row.last_day("last_day", zone, first_day)
    value = None
    if kind == "percent_off":
        value = _percentage(row)
    elif kind == "amount_off":
        value = row.money("value", {p.currency for p in plans[account]} or set(CURRENCIES))
    elif not row.is_empty("value"):
        days = (last_day - first_day).days + 1
        if row.number("value") not in (0, days):
            raise Invalid("value", f"the dates waive {days}; correct them, or leave this empty")
    reason = row.optional("reason") or ""
    return Adjustment(account, kind, value, first_day, last_day, reason, months)


def _months(row: Row, kind: str, first: date) -> int:
    months = row.number("months", places=0)
    if kind == "waive_days" or not row.is_empty("last_day"):
        raise Invalid("months", "it is for a discount with no last_day; leave one of them empty")
    if not 1 <= months <= MOST_MONTHS or months != int(months):
        raise Invalid("months", f"it is {months:f}; give a whole number from 1 to {MOST_MONTHS:,}")
    if first.year > 2999:
        raise Invalid("first_day", f"it is in the year {first.year}; correct it")
    return int(months)


def _read_note(row: Row, account: str, zone: ZoneInfo) -> Note:
    period = row.month("period", zone)
    return Note(account, str(period), row.text("note", MOST_NOTE_CHARACTERS, lines=True))


def _percentage(row: Row) -> Decimal:
    value = row.number("value", with_unit=True)
    if value > 100 or split_unit(row.text("value"))[1] not in ("", "%"):
        raise Invalid("value", f"{quoted(row.text('value'))} is not a percentage; give 0 to 100")
    return value
