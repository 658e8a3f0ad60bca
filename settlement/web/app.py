"""Every route, the gate in front of them all, and what a person sees when one goes wrong."""

import asyncio
from contextlib import suppress
from functools import partial
from logging import getLogger
from pathlib import Path

import psycopg
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from settlement.errors import SettlementError
from settlement.web import diagram
from settlement.web.chart import History
from settlement.web.pages import bill, decisions, month, needs
from settlement.web.pages.audit import Audits
from settlement.web.rendering import render
from settlement.web.site import Site

log = getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TITLES = {
    401: "You aren't signed in",
    404: "Not found",
    409: "Nothing was recorded",
    503: "Can't reach the database",
}


def build(site: Site, audits: Audits) -> Starlette:
    history, drawing = History(), diagram.of_billing(site.workspace.settings)
    return Starlette(
        routes=[
            Route("/", partial(month.overview_page, site, history)),
            Route("/months/{period}", partial(month.overview_page, site, history)),
            Route("/months/{period}/bills", partial(month.bills_page, site)),
            Route("/months/{period}/bill", partial(bill.page, site, drawing)),
            Route("/months/{period}/audit", audits.page),
            Route("/months/{period}/audit", audits.start, methods=["POST"]),
            Route("/document", partial(bill.pdf, site)),
            Route("/needs", partial(needs.page, site)),
            Route("/decide", partial(decisions.decide, site), methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=partial(_guard, site))],
        exception_handlers={HTTPException: partial(_explain, site)},
    )


async def _guard(site: Site, request: Request, route: RequestResponseEndpoint) -> Response:
    gate = site.gate
    try:
        gate.check_host(request)
        if (response := gate.trade_token(request)) is None:
            gate.check_token(request)
            gate.signed_in(request)
            request.state.is_admitted = True
            response = await route(request)
    except Exception as error:
        response = await _explain(site, request, error)
    response.headers.update(_HEADERS)
    return response


async def _explain(site: Site, request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            status, message = 404, "There is no page at this address."
        case HTTPException():
            status, message = error.status_code, error.detail
        case SettlementError():
            status, message = 409 if request.method == "POST" else 404, str(error)
        case psycopg.DataError():
            status, message = 400, "That has a character that can't be stored. Type it again."
        case psycopg.OperationalError():
            with suppress(SettlementError):
                await asyncio.to_thread(site.revive_database)
            await site.database.pool.check()
            status = 503
            message = "Reload in a moment. If it goes on, run `settlement doctor` to see why."
        case _:
            log.error("Unexpected %s in the dashboard.", type(error).__name__)
            log.debug("The traceback:", exc_info=error)
            status = 500
            message = "To see where it came from, restart with `settlement --debug dashboard`."
    page = render(
        "error.html",
        title=_TITLES.get(status, "That didn't work"),
        message=message,
        is_admitted=hasattr(request.state, "is_admitted"),
        back=getattr(request.state, "back", None),
    )
    return HTMLResponse(page, status)
