"""The dashboard's cards for bank lines that wait, and its page for paying credit back."""

from functools import partial

from markupsafe import Markup
from starlette.routing import Route

from settlement.billing.money import to_major
from settlement.bills import bills
from settlement.bills.bills import INVOICE_CAUSE
from settlement.errors import SettlementError
from settlement.extras.bank import decisions, pay_back_page
from settlement.extras.dashboard.additions import Cards, Form, Link, Pages
from settlement.extras.dashboard.previews import previewing
from settlement.extras.dashboard.rendering import fragment
from settlement.extras.dashboard.site import Site
from settlement.gate import Signature
from settlement.ledger.sql import Sql
from settlement.reports.needs import Need

_MOST_SUGGESTED = 5


def pages(site: Site) -> Pages:
    return Pages(
        routes=[Route("/pay-back", partial(pay_back_page.page, site), methods=["GET", "POST"])],
        links=[Link("Bank lines", "/needs?kind=bank"), Link("Pay credit back", "/pay-back")],
        cards={"bank": Cards("Bank line", partial(_press, site), _fields)},
        customer_panel=pay_back_page.panel,
    )


async def _fields(sql: Sql, need: Need, typed: Form) -> Markup:
    """The invoices that it pays, beside the unpaid ones that are for its amount."""
    if need.cause != "unmatched":
        return Markup()
    line = await sql.one("SELECT * FROM bank_lines WHERE id = %(id)s", id=int(need.subject))
    rows = await sql.all(
        f"""SELECT number, account, name, period, currency, d.total_minor
            FROM bills b JOIN documents d ON d.cause = {INVOICE_CAUSE}
                JOIN accounts a ON a.id = account
            WHERE b.state IN ('invoiced', 'unpaid') AND coalesce(currency = %(currency)s, true)
              AND b.total_minor IN (%(amount)s::numeric, %(amount)s::numeric * 100)
            ORDER BY issued_on LIMIT {_MOST_SUGGESTED}""",
        amount=line.amount,
        currency=line.currency,
    )
    alike = [row for row in rows if to_major(row.total_minor, row.currency) == line.amount]
    return fragment("bank/line_fields.html", kept=typed, alike=alike)


async def _press(site: Site, need: Need, signature: Signature, form: Form) -> str:
    settings, line_id = site.workspace_now().settings, int(need.subject)
    if form["action"] == "dismiss_line":
        if form.get("invoices", "").strip():
            raise SettlementError("You have typed an invoice. Match it, or clear it.")
        return await decisions.dismiss(site.database, settings, line_id, signature)
    async with previewing(site.database, form) as preview:
        if form["action"] == "reverse_line":
            news = await decisions.reverse(preview.database, settings, line_id, signature)
        else:
            news = await decisions.match(
                preview.database,
                settings,
                line_id,
                form.get("invoices", "").replace(",", " ").split(),
                signature,
                fee=form.get("fee", "").strip() or None,
                amount=form.get("amount", "").strip() or None,
            )
        for row in await preview.database.sql.all(
            """SELECT DISTINCT bill_id, name FROM bank_lines l
                   JOIN transfers t ON t.line_id = l.id AND NOT reversed OR t.id = ANY(undoes)
                   JOIN bills b ON b.id = bill_id JOIN accounts a ON a.id = b.account
               WHERE l.id = %(id)s ORDER BY 1""",
            id=line_id,
        ):
            bill = await bills.load(preview.database.sql, row.bill_id)
            owed = f"{row.name} then owes on {bill.invoice}"
            preview.show(owed, bill.position.owed, bill.currency)
            if (credit_minor := -(bill.balance_minor or 0)) > 0:
                preview.show(f"{row.name} then has in credit", credit_minor, bill.currency)
    return news
