"""The accountant's pages in the dashboard."""

from starlette.routing import Route

from settlement.extras.accountant.revenue_page import Revenues
from settlement.extras.dashboard.additions import Link, Pages
from settlement.extras.dashboard.site import Site


def pages(site: Site) -> Pages:
    return Pages(
        routes=[Route("/months/{period}/revenue", Revenues(site).page)],
        links=[Link("Recurring revenue", "/months/{month}/revenue")],
    )
