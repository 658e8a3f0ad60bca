"""`settlement crash-test`. The test itself is in `harness/`, which stands alone."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("crash-test", f"{__name__}.command:crash_test", "For engineers")]
