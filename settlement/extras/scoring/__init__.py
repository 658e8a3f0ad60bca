"""Measure how well a model reads notes."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [Command("score-model", f"{__name__}.command:score_model", "For engineers")]
