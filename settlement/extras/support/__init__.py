"""The support agent: a tool-calling `create_agent`, on the API in `ledger/tools`."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("support", f"{__name__}.command:support", "Answer a customer")]
