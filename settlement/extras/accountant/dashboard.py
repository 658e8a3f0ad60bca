"""The accountant's pages in the dashboard."""

from functools import partial

from starlette.routing import Route

from settlement.extras.accountant import closing_page
from settlement.extras.accountant.revenue_page import Revenues
from settlement.extras.dashboard.additions import Link, Pages
from settlement.extras.dashboard.site import Site


def pages(site: Site) -> Pages:
    closing = partial(closing_page.page, site)
    return Pages(
        routes=[
            Route("/months/{period}/revenue", Revenues(site).page),
            Route("/months/{period}/close", closing, methods=["GET", "POST"]),
        ],
        links=[
            Link("Recurring revenue", "/months/{month}/revenue"),
            Link("Close the month", "/months/{month}/close"),
        ],
    )
