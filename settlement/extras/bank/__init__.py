"""Match a bank statement's lines to invoices, each once, and pay an account's credit back."""

from typing import TYPE_CHECKING

from settlement.plugins import Command, hookimpl

if TYPE_CHECKING:
    from settlement.ledger.sql import Sql
    from settlement.reports.needs import Need


@hookimpl
def file_kinds() -> dict[str, str]:
    return {"payments": f"{__name__}.statement:STATEMENT"}


@hookimpl
def commands() -> list[Command]:
    return [
        Command("match-line", f"{__name__}.command:match_line", "Get paid"),
        Command("dismiss-line", f"{__name__}.command:dismiss_line", "Get paid"),
        Command("pay-back", f"{__name__}.command:pay_back", "Refund or correct an invoice"),
    ]


@hookimpl
async def needs(sql: "Sql") -> "list[Need]":
    from settlement.extras.bank.waiting import needs

    return await needs(sql)


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
