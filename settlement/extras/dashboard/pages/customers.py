"""Find a customer, see all of their account, and see who owes what."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from settlement.accounts import accounts, agreements
from settlement.billing.segments import resolved
from settlement.bills import service
from settlement.extras.dashboard import overview, search
from settlement.extras.dashboard.pages.needs import page_number
from settlement.extras.dashboard.site import Site, download, or_not_found
from settlement.extras.receivables import debt
from settlement.extras.receivables.statement import statement
from settlement.extras.receivables.statement_pdf import statement_pdf
from settlement.reports import needs, status

_MOST_FOUND, _DEBTS_A_PAGE = 30, 50


async def search_page(site: Site, request: Request) -> Response:
    words = request.query_params.get("q", "").strip()
    async with site.database.snapshot() as sql:
        found = await search.search(sql, words, most=_MOST_FOUND + 1) if words else None
        return await site.page(
            request, sql, "search.html", period=None, words=words, found=found, most=_MOST_FOUND
        )


async def page(site: Site, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        with or_not_found():
            account = await accounts.load(sql, request.query_params.get("account", ""))
        rows = await agreements.load(sql, agreements.Subscription, [account.id])
        return await site.page(
            request,
            sql,
            "customer.html",
            period=None,
            account=account,
            hold=await overview.hold(sql, account.id),
            subscriptions=resolved([row.priced for row in rows]),
            service=await service.billed(sql, account.id),
            adjustments=await agreements.load(sql, agreements.Adjustment, [account.id]),
            charges=await agreements.load(sql, agreements.Charge, [account.id]),
            bills=await status.of_account(sql, account.id),
            papers=await search.papers(sql, account.id),
            statement=await statement(sql, account.id),
            needs=await needs.needs(sql, account=account.id),
        )


async def pdf(site: Site, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        with or_not_found():
            found = await statement(sql, request.query_params.get("account", ""))
        content = await statement_pdf(sql, site.workspace_now(), found)
    return download(content, f"statement-{found.account}")


async def debt_page(site: Site, request: Request) -> Response:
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
            "debt.html",
            period=None,
            aged=aged,
            debts=debts,
            rows=rows,
            names=await overview.names(sql, shown),
            page=number,
            has_more=max(map(len, lists)) > rows.stop,
        )
