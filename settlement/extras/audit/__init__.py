"""Check a month against Stripe's own records."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("audit", f"{__name__}.command:audit", "Close the month")]


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
