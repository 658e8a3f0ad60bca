"""The dashboard's page of opening balances, to compare with the old system's own list."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from settlement.extras.balances.balances import CREDIT
from settlement.extras.dashboard.additions import Link, Pages
from settlement.extras.dashboard.pages.needs import page_number
from settlement.extras.dashboard.site import Site

_ROWS_A_PAGE = 100
_BALANCES = f"""(
    SELECT j.account, j.currency, d.number, j.day, d.due_on, j.amount_minor, b.period,
        p.owed AS owed_minor
    FROM journal j JOIN bills b ON b.id = j.bill_id JOIN documents d ON d.cause = b.id
        JOIN positions p ON p.bill_id = b.id
    WHERE event = 'opening_debt' AND amount_minor > 0
  UNION ALL
    SELECT account, currency, reference, day, NULL, -amount_minor, NULL, NULL FROM journal j
    WHERE event = '{CREDIT}' AND amount_minor > 0
      AND NOT EXISTS (SELECT FROM journal WHERE cause = 'undone/' || j.cause))"""


def pages(site: Site) -> Pages:
    return Pages(
        routes=[Route("/opening-balances", partial(_page, site))],
        links=[Link("Opening balances", "/opening-balances")],
    )


async def _page(site: Site, request: Request) -> Response:
    number = page_number(request.query_params.get("page", "1"))
    async with site.database.snapshot() as sql:
        totals = await sql.all(
            f"""SELECT currency, sum(greatest(amount_minor, 0))::bigint AS debt_minor,
                    coalesce(sum(owed_minor), 0)::bigint AS owed_minor,
                    sum(greatest(-amount_minor, 0))::bigint AS credit_minor
                FROM {_BALANCES} opening GROUP BY 1 ORDER BY 1"""
        )
        rows = await sql.all(
            f"""SELECT opening.*, name FROM {_BALANCES} opening JOIN accounts a ON a.id = account
                ORDER BY account, day, number LIMIT %(limit)s OFFSET %(skip)s""",
            limit=_ROWS_A_PAGE + 1,
            skip=(number - 1) * _ROWS_A_PAGE,
        )
        return await site.page(
            request,
            sql,
            "balances/dashboard.html",
            period=None,
            totals=totals,
            rows=rows[:_ROWS_A_PAGE],
            page=number,
            has_more=len(rows) > _ROWS_A_PAGE,
        )
