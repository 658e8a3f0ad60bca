"""Show and reset the budgets. The ledger enforces them with or without this."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("budgets", f"{__name__}.command:budgets", "Clear what is stuck")]
