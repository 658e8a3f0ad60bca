"""The dashboard's form for mailing a bill's document again."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from settlement.bills import bills
from settlement.errors import SettlementError
from settlement.extras.dashboard import search
from settlement.extras.dashboard.additions import Form, Link, Pages
from settlement.extras.dashboard.deciding import answer
from settlement.extras.dashboard.rendering import bill_link
from settlement.extras.dashboard.site import Site, or_not_found
from settlement.extras.paperwork.decisions import resend
from settlement.gate import Signature


def pages(site: Site) -> Pages:
    return Pages(
        routes=[Route("/resend", partial(_page, site), methods=["GET", "POST"])],
        links=[Link("Send a document again", "/resend", "bill")],
    )


async def _page(site: Site, request: Request) -> Response:
    is_sent = request.method == "POST"
    asked = await site.form(request) if is_sent else request.query_params
    account, period = asked.get("account", ""), asked.get("period", "")
    show = partial(_show, site, request, account, period)
    if not is_sent:
        return await show()
    send = partial(_resend, site, asked)
    return await answer(site, request, send, back=bill_link(account, period), show_again=show)


async def _show(site: Site, request: Request, account: str, period: str) -> Response:
    async with site.database.snapshot() as sql:
        with or_not_found():
            bill = await bills.find(sql, account, period)
        papers = await search.papers(sql, account, period)
        return await site.page(
            request, sql, "paperwork/dashboard.html", period=period, bill=bill, papers=papers
        )


async def _resend(site: Site, form: Form, signature: Signature) -> str:
    number, to = form.get("number", ""), form.get("to", "").strip()
    thread_id = await resend(site.database, number, to or None, signature)
    async with site.database.session() as sql:
        mail = await sql.one("SELECT status FROM messages WHERE thread_id = %(id)s", id=thread_id)
    whom = to or "the account's address"
    match mail.status:
        case "pending" | "sending":
            return f"The next run, or a worker, sends {number} to {whom}."
        case "sent":
            return f"{number} has been sent to {whom} today, and goes only once a day."
    raise SettlementError(
        f"A copy of {number} for {whom} was tried today, and is in doubt, refused or dropped. "
        "See the timeline."
    )
