"""What waits for a person, each with what they need to see to decide."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from settlement.billing.drafts import Draft, Unbillable
from settlement.billing.periods import Period
from settlement.billing.pricing import price
from settlement.bills import bills
from settlement.corrections import refunds
from settlement.corrections.refunds import Ticket
from settlement.decisions import approvals
from settlement.decisions.approvals import Approval
from settlement.extras.dashboard import choices, overview
from settlement.extras.dashboard.overview import Evidence
from settlement.extras.dashboard.rendering import bill_link, customer_link
from settlement.extras.dashboard.site import Site
from settlement.gate import Target
from settlement.ledger.sql import Sql
from settlement.reports import needs
from settlement.reports.choices import Choice
from settlement.reports.needs import Need

_CARDS_A_PAGE, _APPROVALS_AT_ONCE = 20, 100


@dataclass(frozen=True)
class Card:
    need: Need
    name: str
    approval: Approval | None
    evidence: Evidence | None
    refund: Ticket | None
    plans: Sequence[str]
    choices: Mapping[str, Choice]
    link: str | None
    """To its bill, or else to its customer."""
    without_note: Draft | None
    more_fields: Markup | None

    @property
    def adjustable(self) -> Period | None:
        """The month of a bill whose notes a person may read for themselves."""
        has_notes = self.need.note or (self.approval and self.approval.notes)
        return Period.parse(self.need.period) if has_notes and not self.refund else None

    @property
    def version(self) -> str:
        """Changes whenever a decision made on this card would be about something else."""
        return self.approval.draft if self.approval else choices.version(self.need)


def page_number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,6}", text):
        raise HTTPException(404, "Pages are numbered from 1.")
    return int(text)


async def page(site: Site, request: Request) -> Response:
    asked = request.query_params
    return await show(site, request, asked.get("kind", ""), page_number(asked.get("page", "1")))


async def show(site: Site, request: Request, kind: str, number: int) -> Response:
    async with site.database.snapshot() as sql:
        found = await needs.needs(
            sql, kind=kind or None, limit=_CARDS_A_PAGE + 1, skip=(number - 1) * _CARDS_A_PAGE
        )
        return await site.page(
            request,
            sql,
            "needs.html",
            period=None,
            cards=await cards_for(site, request, sql, found[:_CARDS_A_PAGE]),
            kind=kind,
            page=number,
            has_more=len(found) > _CARDS_A_PAGE,
        )


async def approvals_page(site: Site, request: Request) -> Response:
    async with site.database.snapshot() as sql:
        found = await approvals.pending(sql, limit=_APPROVALS_AT_ONCE)
        totals: Counter[tuple[str, str]] = Counter()
        for each in found:
            totals["charge" if each.refund is None else "give back", each.currency] += (
                each.amount_minor
            )
        return await site.page(
            request, sql, "approvals.html", period=None, approvals=found, totals=totals
        )


async def cards_for(site: Site, request: Request, sql: Sql, found: Sequence[Need]) -> list[Card]:
    evidence = await overview.evidence(sql, [need.subject for need in found])
    names = await overview.names(sql, [need.account for need in found])
    plans = await overview.plans(sql, [need.subject for need in found])
    typed, cards = getattr(request.state, "typed", {}), []
    settings = site.workspace.settings
    for need in found:
        buttons, approval, fields = choices.buttons(need, site.added_cards), None, None
        if need.kind == "approval":
            approval = await choices.approval_of(
                sql, Target(need.account, need.period, need.ticket)
            )
            if not approval:  # It changed as we looked.
                continue
            buttons |= await choices.objections(sql, settings, approval)
        if (added := site.added_cards.get(need.kind)) and added.fields:
            fields = await added.fields(sql, need, typed if typed.get("need") == need.id else {})
        cards.append(
            Card(
                need,
                names.get(need.account, need.account),
                approval,
                evidence.get(need.subject),
                await refunds.find(sql, need.ticket) if need.ticket else None,
                plans.get(need.subject, ()),
                buttons,
                _link(need, is_customer=need.account in names),
                await _without_note(sql, need),
                fields,
            )
        )
    return cards


def _link(need: Need, *, is_customer: bool) -> str | None:
    if need.bill_id:
        return bill_link(need.account, need.period)
    return customer_link(need.account) if is_customer else None


async def _without_note(sql: Sql, need: Need) -> Draft | None:
    with suppress(Unbillable):
        return price((await bills.load(sql, need.subject)).inputs) if need.note else None
    return None
