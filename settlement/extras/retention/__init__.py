"""Remove what need not be kept: old checkpoints, old notes and personal data."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("erase", f"{__name__}.command:erase", "Answer a customer"),
        Command("prune", f"{__name__}.command:prune", "For engineers"),
    ]
