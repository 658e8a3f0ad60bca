"""The dashboard: server-rendered pages over the same operations as the command line.

Other extras add theirs through the hook `dashboard_pages`: see `additions.py`.
"""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("dashboard", f"{__name__}.command:dashboard", "Every month")]
