"""Billed against collected for recent months, one chart for each currency."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from settlement.billing.periods import Period
from settlement.ledger.sql import Sql
from settlement.reports import status
from settlement.reports.status import Totals

_MONTHS = 6
_TALLEST = 84
# Adding up a month reads all its bills, and earlier months seldom change. Their sums are kept for
# this many times as long as they took: a second or two for a small month, minutes for a large one.
_KEEP_FACTOR = 1000
_LONGEST_KEEP_SECONDS = 600


@dataclass(frozen=True)
class Column:
    period: str
    billed_minor: int
    collected_minor: int
    billed_height: int
    collected_height: int


class History:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[float, Sequence[Totals]]] = {}

    async def charts(
        self, sql: Sql, period: str, totals: Sequence[Totals]
    ) -> Mapping[str, Sequence[Column]]:
        """By currency, oldest month first. `totals` are those of `period`, the last column."""
        by_month, month = {period: totals}, Period.holding(period)
        for _ in range(_MONTHS - 1):
            month = month.previous
            by_month[str(month)] = await self._totals(sql, str(month))
        return {each.currency: _columns(by_month, each.currency) for each in totals}

    async def _totals(self, sql: Sql, period: str) -> Sequence[Totals]:
        started = time.monotonic()
        if period not in self._kept or self._kept[period][0] < started:
            totals = await status.totals(sql, period)
            keep_seconds = min(_KEEP_FACTOR * (time.monotonic() - started), _LONGEST_KEEP_SECONDS)
            self._kept[period] = started + keep_seconds, totals
        return self._kept[period][1]


def _columns(by_month: Mapping[str, Sequence[Totals]], currency: str) -> list[Column]:
    amounts = dict.fromkeys(sorted(by_month), (0, 0)) | {
        period: (each.billed_minor, each.collected_minor)
        for period, totals in by_month.items()
        for each in totals
        if each.currency == currency
    }
    most_minor = max(1, *(max(pair) for pair in amounts.values()))

    def height(amount_minor: int) -> int:
        return max(1, amount_minor * _TALLEST // most_minor) if amount_minor > 0 else 0

    return [
        Column(period, billed, collected, height(billed), height(collected))
        for period, (billed, collected) in amounts.items()
    ]
