"""Who owes what: aged debt, and each customer's statement."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("debt", f"{__name__}.debt_command:debt", "Get paid"),
        Command("statement", f"{__name__}.statement_command:statement", "Answer a customer"),
    ]


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
