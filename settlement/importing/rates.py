"""Check and store exchange rates."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

from settlement.accounts import rates
from settlement.accounts.rates import Rate
from settlement.billing.money import CURRENCIES
from settlement.errors import SettlementError
from settlement.importing.batch import Batch
from settlement.importing.numbers import currencies_of
from settlement.importing.report import Change, listed
from settlement.importing.rows import Invalid, Row, Skipped

_BIG_MOVE = Decimal("1.15")
_PER_UNIT = re.compile(r"(?:\b|_)per[ _]?(?:1 ?|one )?([a-z]{3}(?![a-z])|[£€₹$])", re.IGNORECASE)
_UTC = ZoneInfo("UTC")


async def store(batch: Batch) -> None:
    """A row replaces the stored rate for its day. Invoices keep the rate that they were given."""
    report, stored = batch.report, {rate.key: rate for rate in await rates.load_all(batch.sql)}
    found: dict[rates.Key, tuple[Rate, int]] = {}
    rows = batch.read_all(_read_rate)
    for record, rate in rows:
        first, line = found.setdefault(rate.key, (rate, record.line))
        if first != rate:
            raise SettlementError(
                f"{report.file}: lines {line} and {record.line} give different rates for "
                f"{rate.key}. Remove one of them."
            )
    changed = {key: rate for key, (rate, _) in found.items() if stored.get(key) != rate}
    await rates.save(batch.sql, list(changed.values()), batch.id)
    report.updated = sum(key in stored for key in changed)
    report.new = len(changed) - report.updated
    report.duplicate = len(rows) - len(changed)
    report.changes += [
        Change("updated", f"{key}: {_shown(stored[key])} → {_shown(rate)}")
        if key in stored
        else Change("new", f"{key}: {_shown(rate)}")
        for key, rate in changed.items()
    ]
    if moves := list(_big_moves((stored | changed).values(), set(changed.values()))):
        report.notices.append(
            "These rates are far from the one before. A rate is what one `currency` is worth in "
            f"`to`, so check that they aren't upside down.\n{listed(moves)}"
        )


def _shown(rate: Rate) -> str:
    return f"{rate.rate:f} until {rate.until}" if rate.until else f"{rate.rate:f}"


def _big_moves(known: Iterable[Rate], new: set[Rate]) -> Iterator[str]:
    in_order = sorted(known, key=lambda rate: (rate.pair, rate.day, rate in new))
    for before, rate in pairwise(in_order):
        if rate in new and rate.pair == before.pair:
            was = before.worth_of(rate.currency)
            if max(was / rate.rate, rate.rate / was) > _BIG_MOVE:
                yield f"{rate.key}: {rate.rate:f}, after {was:f}"


def _read_rate(row: Row) -> Rate:
    currency, to = _direction(row)
    if currency == to:
        raise Invalid("to", f"it is {to} as well; give the seller's own currency")
    if not (rate := row.number("rate")):
        raise Invalid("rate", f"it is 0; give what one {currency} is worth in {to}")
    day = row.day("date", _UTC)
    until = None if row.is_empty("until") else row.last_day("until", _UTC, day)
    return Rate(currency, to, day, rate, until)


def _direction(row: Row) -> tuple[str, str]:
    """Which currency the rate prices, and in which. A heading like `Units per £1` decides it."""
    layout = row.record.layout
    if layout.from_a_system and row.text("currency") not in CURRENCIES:
        raise Skipped("Nothing can be billed in their currencies.")
    currency = row.choice("currency", CURRENCIES, "a currency")
    per = _PER_UNIT.search(layout.heading("rate"))
    units = currencies_of(per[1]) if per else set()
    if len(units) == 1 and not row.has("to") and currency not in units:
        return units.pop(), currency
    to = row.choice("to", CURRENCIES, "a currency")
    if units and (currency in units) == (to in units):
        reason = f"its heading doesn't say if that is one {currency} or one {to}; correct it"
        raise Invalid("rate", reason)
    return (to, currency) if to in units else (currency, to)
