"""For an accountant: registers, the journal, tax returns, closing and recurring revenue."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("export", f"{__name__}.export_command:export", "Close the month"),
        Command("journal", f"{__name__}.command:journal", "Close the month"),
        Command("tax-return", f"{__name__}.command:tax_return", "Close the month"),
        Command("close", f"{__name__}.close_command:close", "Close the month"),
        Command("mrr", f"{__name__}.command:mrr", "Close the month"),
    ]


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
