"""A month at a glance, and its bills."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from settlement.extras.dashboard import overview
from settlement.extras.dashboard.chart import History
from settlement.extras.dashboard.search import bills_matching
from settlement.extras.dashboard.site import Site, period_in
from settlement.ledger.sql import Sql
from settlement.reports import status
from settlement.reports.status import Summary

_ROWS_AT_A_GLANCE, _ROWS_A_PAGE = 15, 50
_CLEARED_DOUBTS_STAY = timedelta(minutes=15)


@dataclass(frozen=True)
class Listing:
    bills: Sequence[Summary]
    has_more: bool
    state: str
    search: str
    after: str


async def overview_page(site: Site, history: History, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        if request.path_params:
            period = period_in(request)
        elif months := await overview.months(sql):
            period = months[0]
        else:
            return await site.page(request, sql, "month.html", period=None, counts={})
        totals = await status.totals(sql, period)
        return await site.page(
            request,
            sql,
            "month.html",
            period=period,
            counts=await status.counts(sql, period),
            totals=totals,
            days=await overview.days(sql, period),
            charts=await history.charts(sql, period, totals),
            workers=await overview.workers(sql, most_gone=4),
            interruptions=await overview.interruptions(sql, period),
            doubts=await overview.doubts(sql, period, cleared_within=_CLEARED_DOUBTS_STAY),
            outages=await status.outages(sql),
            listing=await _listing(request, sql, period, _ROWS_AT_A_GLANCE),
        )


async def bills_page(site: Site, request: Request) -> Response:
    period = period_in(request)
    async with site.database.snapshot() as sql:
        return await site.page(
            request,
            sql,
            "bills.html",
            period=period,
            states=status.STATES,
            days=await overview.days(sql, period),
            listing=await _listing(request, sql, period, _ROWS_A_PAGE),
        )


async def _listing(request: Request, sql: Sql, period: str, rows: int) -> Listing:
    asked = request.query_params
    state, search, after = (
        asked.get("state", ""),
        asked.get("q", "").strip(),
        asked.get("after", ""),
    )
    if state not in ("", *status.STATES):
        raise HTTPException(404, f"Choose a state from {', '.join(status.STATES)}.")
    narrowed = await bills_matching(sql, search) if search else None
    found = await status.summaries(
        sql, period, state=state, narrowed=narrowed, after=after, limit=rows + 1
    )
    # The next page starts after an account, so one account's bills stay together.
    shown = [each for each in found[:rows] if not found[rows:] or each.account != found[-1].account]
    return Listing(shown or found[:rows], len(found) > rows, state, search, after)
