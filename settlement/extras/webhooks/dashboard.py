"""The dashboard's page of webhooks that haven't got through, and the buttons on their card."""

from functools import partial

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from settlement.billing.wording import count
from settlement.errors import SettlementError
from settlement.extras.dashboard.additions import Cards, Form, Link, Pages
from settlement.extras.dashboard.deciding import NEXT, Outdated, answer
from settlement.extras.dashboard.site import Site
from settlement.extras.webhooks import events
from settlement.gate import Signature
from settlement.ledger.sql import Sql
from settlement.reports.needs import Need


def pages(site: Site) -> Pages:
    return Pages(
        routes=[Route("/webhooks", partial(_page, site), methods=["GET", "POST"])],
        links=[Link("Webhooks", "/webhooks")],
        cards={"webhook": Cards("Webhooks", partial(_press, site), _link_to_the_list)},
    )


async def _page(site: Site, request: Request) -> Response:
    if request.method != "POST":
        return await _show(site, request)
    form = await site.form(request)
    ticked = [value for name, value in form.items() if name.startswith("tick-")]
    decide, show = partial(_decide, site, form, ticked), partial(_show, site, request)
    return await answer(site, request, decide, back="/webhooks", show_again=show)


async def _show(site: Site, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        return await site.page(
            request,
            sql,
            "webhooks/dashboard.html",
            period=None,
            is_on=bool(site.workspace_now().settings.webhooks.url),
            counts=await events.counts(sql),
            failed=await events.listed(sql, "failed"),
            pending=await events.listed(sql, "pending"),
            choices=events.CHOICES,
        )


async def _link_to_the_list(sql: Sql, need: Need, typed: Form) -> Markup:
    return Markup('<p><a href="/webhooks">See them, and choose among them</a></p>')


async def _press(site: Site, need: Need, signature: Signature, form: Form) -> str:
    return await _decide(site, form, None, signature)


async def _decide(site: Site, form: Form, ids: list[str] | None, signature: Signature) -> str:
    """With no `ids`, it is for all that were given up on."""
    action = form.get("action", "")
    if ids == [] or action not in ("retry", "dismiss"):
        raise SettlementError("Tick some webhooks, and use one of the buttons.")
    if action == "retry" and not site.workspace_now().settings.webhooks.url:
        raise SettlementError("Webhooks are off. Set url under [webhooks] in settlement.toml.")
    async with site.database.transaction() as sql:
        still_failed = await sql.run(
            """SELECT FROM webhook_events
               WHERE id = ANY(%(ids)s::text[]) AND status = 'failed' FOR UPDATE""",
            ids=ids or [],
        )
        if still_failed < len(ids or []):
            raise Outdated("Some of those have been dealt with since you looked. Look again.")
        changed = await (events.retry if action == "retry" else events.dismiss)(sql, ids)
        them = count(changed, "webhook")
        signature.log(sql, "webhooks", "resolved", f"{action} {them}")
    return f"{them} will be sent again. {NEXT}" if action == "retry" else f"{them} won't be sent."
