"""Every route, and the gate in front of them all."""

from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from settlement import plugins
from settlement.extras.dashboard import diagram
from settlement.extras.dashboard.chart import History
from settlement.extras.dashboard.pages import bill, customers, decisions, month, needs
from settlement.extras.dashboard.problems import explain
from settlement.extras.dashboard.site import Site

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


def build(site: Site) -> Starlette:
    history, drawing = History(), diagram.of_billing(site.workspace.settings)
    added = plugins.answers(plugins.installed(), "dashboard_pages", resolve_name)
    site.added.extend(pages(site) for pages in added.values())
    return Starlette(
        routes=[
            Route("/", partial(month.overview_page, site, history)),
            Route("/months/{period}", partial(month.overview_page, site, history)),
            Route("/months/{period}/bills", partial(month.bills_page, site)),
            Route("/months/{period}/bill", partial(bill.page, site, drawing)),
            Route("/document", partial(bill.pdf, site)),
            Route("/needs", partial(needs.page, site)),
            Route("/decide", partial(decisions.one, site, drawing), methods=["POST"]),
            Route("/approvals", partial(needs.approvals_page, site)),
            Route("/approvals", partial(decisions.many, site), methods=["POST"]),
            Route("/search", partial(customers.search_page, site)),
            Route("/customer", partial(customers.page, site)),
            *(route for pages in site.added for route in pages.routes),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=partial(_guard, site))],
        exception_handlers={HTTPException: partial(explain, site)},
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
        response = await explain(site, request, error)
    response.headers.update(_HEADERS)
    return response
