"""The audit reads Stripe, which can take minutes, so it runs on request and in the background."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from logging import getLogger

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from providers.contracts import ProviderError
from settlement import wiring
from settlement.errors import SettlementError
from settlement.extras.audit.month import Audit, audit
from settlement.extras.dashboard import overview
from settlement.extras.dashboard.site import Site, period_in

log = getLogger(__name__)

_FRESH_FOR = timedelta(hours=1)  # We can't see what changes at Stripe.


@dataclass
class Run:
    """Still going while it has neither a result nor a problem."""

    mark: overview.Mark
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    result: Audit | None = None
    problem: str = ""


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
            return await self._site.page(
                request,
                sql,
                "audit.html",
                period=period,
                run=run,
                is_overtaken=run and await overview.has_changed(sql, period, run.mark),
                is_old=run and datetime.now(UTC) - run.started_at > _FRESH_FOR,
            )

    async def start(self, request: Request) -> Response:
        await self._site.form(request)
        period = period_in(request)
        async with self._site.database.session() as sql:
            mark = await overview.mark(sql)
        if period not in self._tasks or self._tasks[period].done():
            self._runs[period] = Run(mark)
            self._tasks[period] = asyncio.create_task(self._audit(period, self._runs[period]))
        return RedirectResponse(f"/months/{period}/audit", 303)

    async def _audit(self, period: str, run: Run) -> None:
        database = self._site.database
        try:
            workspace = self._site.workspace_now()
            async with wiring.payments_by_seller(workspace, database) as payments:
                run.result = await audit(database, workspace.settings, payments, period)
        except (SettlementError, ProviderError) as error:
            run.problem = str(error)
        except Exception as error:
            log.debug("The traceback:", exc_info=True)
            run.problem = f"Unexpected {type(error).__name__}. Try: settlement audit {period}"
