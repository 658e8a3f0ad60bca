"""List the imported files, and take a wrong one back."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("imports", f"{__name__}.command:imports", "Change a bill before it is charged"),
        Command(
            "undo-import", f"{__name__}.command:undo_import", "Change a bill before it is charged"
        ),
    ]
