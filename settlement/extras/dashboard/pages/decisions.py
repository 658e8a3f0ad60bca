"""A form was sent: carry it out, and answer where the person was, with what they had typed."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from settlement.billing.periods import parse_period
from settlement.billing.wording import count
from settlement.database import old_copy
from settlement.decisions import approvals
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.extras.dashboard.actions import NEXT, Form, carry_out
from settlement.extras.dashboard.diagram import Diagram
from settlement.extras.dashboard.pages import bill, needs
from settlement.extras.dashboard.rendering import bill_link, link
from settlement.extras.dashboard.site import NAME_COOKIE, Outcome, Site
from settlement.gate import Signature, Target
from settlement.reports.needs import OLD_COPY

_A_YEAR_SECONDS = 365 * 86400


class Decisions:
    def __init__(self, site: Site, diagram: Diagram) -> None:
        self._site, self._diagram = site, diagram
        # A person's forms take turns, so that a second click finds the first one recorded.
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def one(self, request: Request) -> Response:
        site = self._site
        request.state.typed = form = await site.form(request)
        period = "" if form.get("need") == OLD_COPY else parse_period(form.get("period", ""))
        target = Target(form.get("account", ""), period, form.get("ticket") or None)
        on_bill, kind = form.get("from") == "bill", form.get("kind", "")
        page = needs.page_number(form.get("page", "1"))
        request.state.back = (
            bill_link(target.account, period)
            if on_bill
            else link("/needs", kind=kind, page=page if page > 1 else None)
        )
        try:
            signature = self._signature(request, form)
            async with self._turn(signature):
                news = await carry_out(site, target, signature, form)
        except AlreadyRecorded as repeat:
            news = str(repeat)
        except SettlementError as refusal:
            request.state.outcome = Outcome(
                f"Nothing was recorded. {refusal}", form.get("at"), True
            )
            if on_bill:
                asked = form.get("action", "")
                return await bill.show(site, self._diagram, request, target, form=asked)
            return await needs.show(site, request, kind, page)
        return self._confirm(request, form, news)

    async def many(self, request: Request) -> Response:
        """Each is a decision of its own, on the draft that was shown. A refusal stops no other."""
        site = self._site
        request.state.typed = form = await site.form(request, most_kb=256)
        request.state.back = "/approvals"
        ticked = [_ticked(value) for name, value in form.items() if name.startswith("tick-")]
        approved, refusals = 0, []
        try:
            signature, settings = self._signature(request, form), site.workspace_now().settings
            if not ticked:
                raise SettlementError("Tick what you want to approve.")
            async with self._turn(signature):
                for target, draft in ticked:
                    try:
                        await approvals.decide(
                            site.database, settings, target, "approved", signature, draft=draft
                        )
                    except AlreadyRecorded:
                        pass
                    except SettlementError as refusal:
                        refusals.append(f"Not the {target}: {refusal}")
                        continue
                    approved += 1
        except SettlementError as refusal:
            refusals.append(str(refusal))
        if not refusals:
            return self._confirm(request, form, f"Recorded {count(approved, 'approval')}. {NEXT}")
        said = f"Approved {approved} of {len(ticked)}." if approved else "Nothing was recorded."
        request.state.outcome = Outcome("\n".join([said, *refusals]), is_refusal=True)
        return await needs.approvals_page(site, request)

    @asynccontextmanager
    async def _turn(self, signature: Signature) -> AsyncIterator[None]:
        site = self._site
        async with self._turns[signature.by], old_copy.watching(site.database, site.workspace):
            yield

    def _signature(self, request: Request, form: Form) -> Signature:
        name = self._site.gate.signed_in(request) or form.get("by", "")
        return Signature(name, form.get("why", ""))

    def _confirm(self, request: Request, form: Form, news: str) -> Response:
        response = RedirectResponse(request.state.back, 303)
        Outcome(news, form.get("at")).leave_for_next_page(response)
        if not self._site.gate.signed_in(request):
            name = quote(self._signature(request, form).by)
            response.set_cookie(NAME_COOKIE, name, _A_YEAR_SECONDS, httponly=True)
        return response


def _ticked(value: str) -> tuple[Target, str]:
    try:
        account, period, ticket, draft = map(str, json.loads(value))
    except (ValueError, TypeError):
        raise HTTPException(400, "That form is damaged. Open the page afresh.") from None
    return Target(account, period, ticket or None), draft
