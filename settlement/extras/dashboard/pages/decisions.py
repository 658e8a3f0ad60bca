"""A card's form, or a bill's, was sent: carry it out, and answer where the person was."""

import json
from contextlib import suppress
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from settlement.billing.periods import parse_period
from settlement.billing.wording import count
from settlement.decisions import approvals
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.extras.dashboard import bill_forms, card_forms
from settlement.extras.dashboard.deciding import NEXT, PartlyDone, answer
from settlement.extras.dashboard.diagram import Diagram
from settlement.extras.dashboard.pages import bill, needs
from settlement.extras.dashboard.rendering import bill_link, link
from settlement.extras.dashboard.site import Site
from settlement.gate import Signature, Target


async def one(site: Site, diagram: Diagram, request: Request) -> Response:
    form = await site.form(request)
    period = form.get("period", "")
    target = Target(form.get("account", ""), period and parse_period(period), form.get("ticket"))
    carry_out = card_forms.carry_out if "need" in form else bill_forms.carry_out
    if form.get("from") == "bill":
        back = bill_link(target.account, period)
        show = partial(bill.show, site, diagram, request, target, form=form.get("action", ""))
    else:
        kind, page = form.get("kind", ""), needs.page_number(form.get("page", "1"))
        back = link("/needs", kind=kind, page=page if page > 1 else None)
        show = partial(needs.show, site, request, kind, page)
    decide = partial(carry_out, site, target, form)
    return await answer(site, request, decide, back=back, show_again=show)


async def many(site: Site, request: Request) -> Response:
    form = await site.form(request, most_kb=256)
    ticked = [_ticked(value) for name, value in form.items() if name.startswith("tick-")]
    decide, show = partial(_approve, site, ticked), partial(needs.approvals_page, site, request)
    return await answer(site, request, decide, back="/approvals", show_again=show)


async def _approve(site: Site, ticked: list[tuple[Target, str]], signature: Signature) -> str:
    """Each is a decision of its own, on the draft that was shown. A refusal stops no other."""
    if not ticked:
        raise SettlementError("Tick what you want to approve.")
    settings, refusals = site.workspace_now().settings, []
    for target, draft in ticked:
        target = await card_forms.named(site, target)
        try:
            with suppress(AlreadyRecorded):
                await approvals.decide(
                    site.database, settings, target, "approved", signature, draft=draft
                )
        except SettlementError as refusal:
            refusals.append(f"Not the {target}: {refusal}")
    if not refusals:
        return f"Recorded {count(len(ticked), 'approval')}. {NEXT}"
    approved = len(ticked) - len(refusals)
    said = f"Approved {approved} of {len(ticked)}." if approved else "Nothing was recorded."
    raise PartlyDone("\n".join([said, *refusals]))


def _ticked(value: str) -> tuple[Target, str]:
    try:
        account, period, ticket, draft = map(str, json.loads(value))
    except (ValueError, TypeError):
        raise HTTPException(400, "That form is damaged. Open the page afresh.") from None
    return Target(account, period, ticket or None), draft
