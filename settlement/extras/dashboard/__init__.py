"""The dashboard: server-rendered pages over the same operations as the command line.

Where a page uses another extra, it imports that as it is asked for, so that the rest work without.
"""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("dashboard", f"{__name__}.command:dashboard", "Every month")]
