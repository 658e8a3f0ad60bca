"""One bill's story, and its documents."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from settlement.bills import bills
from settlement.documents.pdf import render_pdf
from settlement.extras.dashboard import overview, search
from settlement.extras.dashboard.diagram import Diagram
from settlement.extras.dashboard.pages.needs import cards_for, page_number
from settlement.extras.dashboard.site import Site, download, or_not_found, period_in
from settlement.gate import Target
from settlement.payments import transfers
from settlement.reports import status, timeline


async def page(site: Site, diagram: Diagram, request: Request) -> Response:
    asked = request.query_params
    target = Target(asked.get("account", ""), period_in(request))
    revision = page_number(asked["revision"]) if "revision" in asked else None
    return await show(site, diagram, request, target, form=asked.get("form", ""), revision=revision)


async def show(
    site: Site,
    diagram: Diagram,
    request: Request,
    target: Target,
    *,
    form: str,
    revision: int | None = None,
) -> Response:
    """`form` names the one that is open, if any."""
    async with site.database.snapshot() as sql:
        with or_not_found():
            told = await timeline.tell(sql, target.account, target.period, revision)
        latest = await bills.find(sql, target.account, target.period)
        return await site.page(
            request,
            sql,
            "bill.html",
            period=target.period,
            story=told,
            in_detail="detail" in request.query_params,
            form=form,
            latest=latest,
            today=await overview.today(sql, site.workspace.settings, told.bill.seller),
            papers=await search.papers(sql, target.account, target.period),
            transfers=await transfers.unreversed(sql, told.bill.id),
            position=status.sum_of(told.bill.position),
            holder=await overview.holder(sql, told.bill.id),
            cards=await cards_for(
                site, request, sql, told.needs if latest.id == told.bill.id else []
            ),
            diagram=diagram,
        )


async def pdf(site: Site, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        with or_not_found():
            document = await overview.document(sql, request.query_params.get("number", ""))
    content = await asyncio.to_thread(render_pdf, document, site.workspace.templates)
    return download(content, document.number)
