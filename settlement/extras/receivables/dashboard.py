"""The dashboard's page of who owes what, and the statement on each customer's page."""

from collections.abc import Sequence
from functools import partial

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from settlement.extras.dashboard import overview
from settlement.extras.dashboard.additions import Link, Pages
from settlement.extras.dashboard.pages.needs import page_number
from settlement.extras.dashboard.rendering import fragment
from settlement.extras.dashboard.site import Site, download, or_not_found
from settlement.extras.receivables import debt
from settlement.extras.receivables.statement import statement
from settlement.extras.receivables.statement_pdf import statement_pdf
from settlement.ledger.sql import Sql

_DEBTS_A_PAGE = 50


def pages(site: Site) -> Pages:
    return Pages(
        routes=[
            Route("/debt", partial(_debt_page, site)),
            Route("/statement", partial(_pdf, site)),
        ],
        links=[Link("Owed", "/debt", "tab")],
        customer_panel=_statement,
    )


async def _statement(sql: Sql, account: str) -> Markup:
    return fragment("receivables/statement_panel.html", statement=await statement(sql, account))


async def _pdf(site: Site, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        with or_not_found():
            found = await statement(sql, request.query_params.get("account", ""))
        content = await statement_pdf(sql, site.workspace_now(), found)
    return download(content, f"statement-{found.account}")


async def _debt_page(site: Site, request: Request) -> Response:
    number = page_number(request.query_params.get("page", "1"))
    rows = slice((number - 1) * _DEBTS_A_PAGE, number * _DEBTS_A_PAGE)
    async with site.database.snapshot() as sql:
        aged = await debt.aged_debt(sql)
        debts = {
            total.currency: [each for each in aged.accounts if each.currency == total.currency]
            for total in aged.totals
        }
        lists: list[Sequence[debt.Debt | debt.Balance]]
        lists = [*debts.values(), aged.balances, aged.owed_back]
        shown = [each.account or "" for each_list in lists for each in each_list[rows]]
        return await site.page(
            request,
            sql,
            "receivables/debt_page.html",
            period=None,
            aged=aged,
            debts=debts,
            rows=rows,
            names=await overview.names(sql, shown),
            page=number,
            has_more=max(map(len, lists)) > rows.stop,
        )
