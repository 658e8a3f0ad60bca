"""Find a customer, and see all of their account."""

from starlette.requests import Request
from starlette.responses import Response

from settlement.accounts import accounts, agreements
from settlement.billing.segments import resolved
from settlement.bills import service
from settlement.extras.dashboard import contract, overview, search
from settlement.extras.dashboard.site import Site, or_not_found
from settlement.reports import needs, status

_MOST_FOUND = 30


async def search_page(site: Site, request: Request) -> Response:
    words = request.query_params.get("q", "").strip()
    async with site.database.snapshot() as sql:
        found = await search.search(sql, words, most=_MOST_FOUND + 1) if words else None
        return await site.page(
            request, sql, "search.html", period=None, words=words, found=found, most=_MOST_FOUND
        )


async def page(site: Site, request: Request) -> Response:
    settings = site.workspace_now().settings
    async with site.database.snapshot() as sql:
        with or_not_found():
            account = await accounts.load(sql, request.query_params.get("account", ""))
        rows = await agreements.load(sql, agreements.Subscription, [account.id])
        today = await overview.today(sql, settings, account.seller)
        panels = [each.customer_panel for each in site.added if each.customer_panel]
        return await site.page(
            request,
            sql,
            "customer.html",
            period=None,
            account=account,
            hold=await overview.hold(sql, account.id),
            subscriptions=resolved([row.priced for row in rows]),
            service=await service.billed(sql, account.id),
            today=today,
            seller=settings.sellers.get(account.seller),
            plans=settings.plans,
            owed=await overview.owed(sql, account.id),
            charges=await agreements.load(sql, agreements.Charge, [account.id]),
            bills=await status.of_account(sql, account.id),
            papers=await search.papers(sql, account.id),
            panels=[await panel(sql, account.id) for panel in panels],
            needs=await needs.needs(sql, account=account.id),
            contract=await contract.summary(sql, settings, account.id, today),
        )
