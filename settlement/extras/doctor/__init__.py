"""Rehearse a run, to find what would stop it."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("doctor", f"{__name__}.command:doctor", "Start here")]
