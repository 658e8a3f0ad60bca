"""Recurring revenue. It prices every contract, so it is worked out in the background."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from heapq import nlargest

from starlette.requests import Request
from starlette.responses import Response

from settlement.billing.periods import Period
from settlement.extras.accountant.recurring import Recurring, recurring_revenue
from settlement.extras.dashboard import overview
from settlement.extras.dashboard.site import Site, period_in

_MONTHS, _MOST_MOVES = 3, 10
_PATIENCE_SECONDS = 1
_KEEP_FACTOR = 20  # A result is kept for this many times as long as it took.


@dataclass(frozen=True)
class Result:
    revenue: Recurring
    as_of: datetime
    keep_until: datetime


class Revenues:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._tasks: dict[str, asyncio.Task[Result]] = {}

    async def page(self, request: Request) -> Response:
        period = str(Period.holding(period_in(request)))
        result = await self._result(period)
        moves = [each for each in result.revenue.moves if each.period == period] if result else []
        largest = [
            move
            for currency in sorted({each.currency for each in moves})
            for move in nlargest(
                _MOST_MOVES,
                (each for each in moves if each.currency == currency),
                key=lambda each: abs(each.amount_minor),
            )
        ]
        reductions = result.revenue.waiting[:_MOST_MOVES] if result else []
        named = [each.account for each in largest] + [each.account for each in reductions]
        async with self._site.database.snapshot() as sql:
            return await self._site.page(
                request,
                sql,
                "accountant/revenue_page.html",
                period=period,
                result=result,
                moves=largest,
                waiting_reductions=reductions,
                names=await overview.names(sql, named),
            )

    async def _result(self, period: str) -> Result | None:
        """None while it is still being worked out."""
        task = self._tasks.get(period)
        is_made = task and task.done() and not task.exception()
        if not task or (is_made and task.result().keep_until < datetime.now(UTC)):
            task = self._tasks[period] = asyncio.create_task(self._work_out(Period.parse(period)))
        await asyncio.wait([task], timeout=_PATIENCE_SECONDS)
        if task.done() and task.exception():
            self._tasks.pop(period, None)  # It is raised once, and the next visit tries again.
        return task.result() if task.done() else None

    async def _work_out(self, last: Period) -> Result:
        started, settings = datetime.now(UTC), self._site.workspace_now().settings
        async with self._site.database.snapshot() as sql:
            revenue = await recurring_revenue(sql, settings, last.plus(1 - _MONTHS), last)
        return Result(revenue, started, started + _KEEP_FACTOR * (datetime.now(UTC) - started))
