"""The workshop: `demo`, with its sample month and live lessons, and `lab`."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("demo", f"{__name__}.command:demo", "Start here"),
        Command("lab", f"{__name__}.lab.command:lab", "For engineers"),
    ]
