"""The dashboard's page for closing a month."""

from contextlib import suppress
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from providers.contracts import ProviderError
from settlement.billing.periods import Period
from settlement.errors import SettlementError
from settlement.extras.accountant import closing
from settlement.extras.dashboard.additions import Form
from settlement.extras.dashboard.deciding import Outdated, answer
from settlement.extras.dashboard.previews import previewing
from settlement.extras.dashboard.rendering import link
from settlement.extras.dashboard.site import Site, or_not_found, period_in
from settlement.gate import Signature


async def page(site: Site, request: Request) -> Response:
    is_sent, settings = request.method == "POST", site.workspace_now().settings
    asked = await site.form(request) if is_sent else request.query_params
    month = Period.holding(period_in(request))
    seller = asked.get("seller") or next(iter(settings.sellers))
    with or_not_found():
        settings.check_seller(seller)

    async def show() -> Response:
        async with site.database.snapshot() as sql:
            return await site.page(
                request,
                sql,
                "accountant/closing_page.html",
                period=str(month),
                sellers=settings.sellers,
                review=await closing.review(sql, settings, seller, month),
            )

    if not is_sent:
        return await show()
    close = partial(_close, site, seller, month, asked)
    back = link(f"/months/{month}/close", seller=seller)
    return await answer(site, request, close, back=back, show_again=show)


async def _close(site: Site, seller: str, month: Period, form: Form, signature: Signature) -> str:
    workspace, database = site.workspace_now(), site.database
    if "seen" not in form:
        steps = workspace.plugins.hook.before_closing
        with suppress(ProviderError):  # The review says what is missing.
            for step in steps(workspace=workspace, database=database, seller=seller):
                await step
    async with previewing(database, form) as preview:
        found = await closing.review(preview.database.sql, workspace.settings, seller, month)
        if found.closed:
            raise Outdated(f"{month.name} has been closed by {found.closed.by}.")
        if blocks := [each.detail for each in found.open_items if each.blocks]:
            raise SettlementError(f"{month.name} can't be closed yet. {blocks[0]}")
        preview.basis = repr(found)
        preview.notes.append(
            f"{month.name} and all earlier months close with the balances above, and can't be "
            "opened again."
        )
    await closing.close(database, workspace.settings, seller, month, signature)
    return f"{month.name} is closed. Anything later is dated after it."
