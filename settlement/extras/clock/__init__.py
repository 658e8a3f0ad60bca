"""The rehearsal clock, which moves the day forward in a sandbox workspace."""

from typing import Any

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("clock", f"{__name__}.command:clock", "Start here")]


@hookimpl
async def database_opened(workspace: Any, database: Any) -> None:
    from settlement.extras.clock.shift import keep_in_rehearsal

    await keep_in_rehearsal(workspace, database)
