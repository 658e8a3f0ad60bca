"""Back up and restore the local database."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("backup", f"{__name__}.command:backup", "Close the month"),
        Command("restore", f"{__name__}.command:restore", "Clear what is stuck"),
    ]
