"""The dashboard's page. An audit can take minutes, so it runs on request, in the background."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from logging import getLogger

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from providers.contracts import ProviderError
from settlement import wiring
from settlement.bills.bills import IN_PERIOD
from settlement.errors import SettlementError
from settlement.extras.audit.month import Audit, audit
from settlement.extras.dashboard import overview
from settlement.extras.dashboard.additions import Link, Pages
from settlement.extras.dashboard.site import Site, period_in
from settlement.ledger.sql import Sql

log = getLogger(__name__)

_FRESH_FOR = timedelta(hours=1)  # We can't see what changes at Stripe.


@dataclass(frozen=True)
class Mark:
    """How far the records had got."""

    entry: int
    log: int


@dataclass(frozen=True)
class Run:
    """Still going while it has neither a result nor a problem.

    Frozen, because an audit can end while its page is being put together.
    """

    mark: Mark
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    result: Audit | None = None
    problem: str = ""


def pages(site: Site) -> Pages:
    audits, path = Audits(site), "/months/{period}/audit"
    site.closing.push_async_callback(audits.aclose)
    return Pages(
        routes=[Route(path, audits.page), Route(path, audits.start, methods=["POST"])],
        links=[Link("Audit", "/months/{month}/audit", "tab")],
    )


class Audits:
    """Keeps each month's last audit for as long as the dashboard runs."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._runs: dict[str, Run] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def aclose(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def page(self, request: Request) -> Response:
        period = period_in(request)
        async with self._site.database.snapshot() as sql:
            run = self._runs.get(period)
            named = (
                [each.account or "" for each in run.result.findings] if run and run.result else []
            )
            return await self._site.page(
                request,
                sql,
                "audit/dashboard.html",
                period=period,
                run=run,
                names=await overview.names(sql, named),
                is_overtaken=run and await _has_changed(sql, period, run.mark),
                is_old=run and datetime.now(UTC) - run.started_at > _FRESH_FOR,
            )

    async def start(self, request: Request) -> Response:
        await self._site.form(request)
        period = period_in(request)
        async with self._site.database.session() as sql:
            mark = await _mark(sql)
        if period not in self._tasks or self._tasks[period].done():
            self._runs[period] = Run(mark)
            self._tasks[period] = asyncio.create_task(self._audit(period))
        return RedirectResponse(f"/months/{period}/audit", 303)

    async def _audit(self, period: str) -> None:
        database, result, problem = self._site.database, None, ""
        try:
            workspace = self._site.workspace_now()
            async with wiring.payments_by_seller(workspace, database) as payments:
                result = await audit(database, workspace.settings, payments, period)
        except (SettlementError, ProviderError) as error:
            problem = str(error)
        except Exception as error:
            log.debug("The traceback:", exc_info=True)
            problem = f"Unexpected {type(error).__name__}. Try: settlement audit {period}"
        self._runs[period] = replace(self._runs[period], result=result, problem=problem)


async def _mark(sql: Sql) -> Mark:
    row = await sql.one(
        """SELECT (SELECT coalesce(max(id), 0) FROM journal) AS entry,
                  (SELECT coalesce(max(id), 0) FROM thread_log) AS log"""
    )
    return Mark(**row._asdict())


async def _has_changed(sql: Sql, period: str, since: Mark) -> bool:
    """Whether money has been booked for the month, or anyone has worked on one of its bills."""
    return bool(
        await sql.run(
            f"""SELECT FROM (SELECT bill_id FROM journal WHERE id > %(entry)s UNION ALL
                            SELECT thread_id FROM thread_log WHERE id > %(log)s) news
               WHERE (SELECT {IN_PERIOD} FROM bills WHERE id = bill_id) LIMIT 1""",
            period=period,
            **vars(since),
        )
    )
