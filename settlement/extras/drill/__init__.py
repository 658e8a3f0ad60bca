"""Drills, chaos and the workshop. They only ever talk to a sandbox that they start themselves."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("drill", f"{__name__}.command:drill", "For engineers")]
