"""The dashboard's page for paying an account's credit back."""

from functools import partial

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from settlement.billing.money import parse_amount, spoken
from settlement.books import journal
from settlement.corrections import refunds
from settlement.extras.bank import pay_back
from settlement.extras.dashboard.additions import Form
from settlement.extras.dashboard.deciding import NEXT, Outdated, answer
from settlement.extras.dashboard.previews import previewing
from settlement.extras.dashboard.rendering import customer_link, fragment
from settlement.extras.dashboard.site import Site
from settlement.gate import Signature
from settlement.ledger.sql import Row, Sql

_MOST_LISTED = 200


async def page(site: Site, request: Request) -> Response:
    if request.method != "POST":
        return await _show(site, request, request.query_params)
    form = await site.form(request)
    pay, show = partial(_pay_back, site, form), partial(_show, site, request, form)
    back = customer_link(form.get("account", ""))
    return await answer(site, request, pay, back=back, show_again=show)


async def panel(sql: Sql, account: str) -> Markup:
    return fragment("bank/credit_panel.html", credits=await _credits(sql, account))


async def _show(site: Site, request: Request, asked: Form) -> Response:
    """The form for one account's credit in one currency, or else a list of all that have any."""
    account = asked.get("account")
    async with site.database.snapshot() as sql:
        found = await _credits(sql, account)
        chosen = next((e for e in found if account and e.currency == asked.get("currency")), None)
        return await site.page(
            request, sql, "bank/pay_back_page.html", period=None, credits=found, chosen=chosen
        )


async def _credits(sql: Sql, account: str | None) -> list[Row]:
    """The largest first, in each currency."""
    return await sql.all(
        f"""SELECT * FROM (
                SELECT account, name, currency, -({journal.BALANCE}
                    AND (j.account, j.currency) = (c.account, c.currency)) AS amount_minor
                FROM (SELECT DISTINCT account, currency FROM journal
                      WHERE 'balance' IN (debit, credit)
                        {"AND account = %(account)s" if account else ""}) c
                    JOIN accounts a ON a.id = account) balances
            WHERE amount_minor > 0 ORDER BY currency, amount_minor DESC LIMIT %(most)s""",
        account=account,
        most=_MOST_LISTED,
    )


async def _pay_back(site: Site, form: Form, signature: Signature) -> str:
    settings = site.workspace_now().settings
    account, currency, amount = (form.get(each, "") for each in ("account", "currency", "amount"))
    ticket, reference = (form.get(each, "").strip() for each in ("ticket", "reference"))
    async with previewing(site.database, form) as preview:
        sql = preview.database.sql
        if await refunds.select(sql, "ticket = %(ticket)s", ticket=ticket):
            raise Outdated(f"The ticket {ticket} has been used. Give another.")
        before = {each.currency: each.amount_minor for each in await _credits(sql, account)}
        if str(before.get(currency)) != form.get("version"):
            raise Outdated(
                "This form is out of date: their credit has changed since you opened it."
            )
        thread_id = await pay_back.request(
            preview.database,
            settings,
            account,
            amount,
            ticket,
            signature,
            reference=reference or None,
            currency=currency,
        )
        amount_minor = parse_amount(amount, currency)
        opened = await refunds.load(sql, thread_id) if thread_id else None
        where = f"the card that paid {opened.invoice}" if opened and not reference else ""
        preview.show("To pay back", amount_minor, currency)
        preview.show("Their credit afterwards", before[currency] - amount_minor, currency)
        preview.notes.append(f"It goes to {where}." if where else "It is booked. Nothing is sent.")
        if needs_approval := bool(opened and opened.question(settings)):
            preview.notes.append("Someone else must approve it first.")
    what = spoken(amount_minor, currency)
    if needs_approval:
        return f"Paying back {what} will wait for someone else's approval."
    return (
        f"{what} is to go back to {where}. {NEXT}" if where else f"{what} is booked as paid back."
    )
