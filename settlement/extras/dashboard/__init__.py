"""The dashboard: server-rendered pages over the same operations as the command line."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("dashboard", f"{__name__}.command:dashboard", "Every month")]
