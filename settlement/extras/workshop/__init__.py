"""`settlement demo`: a sample month that is killed and resumed, and the lessons of the workshop."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("demo", f"{__name__}.command:demo", "Start here")]
