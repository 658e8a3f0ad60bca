"""Drills, chaos and the workshop. They only ever talk to a sandbox that they start themselves."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from settlement.plugins import Command, hookimpl, load

DRILLED_PLUGINS = "SETTLEMENT_DRILLED_PLUGINS"
"""A variable with the names of the plug-ins to drill, and their folder, as JSON."""


@hookimpl
def commands() -> list[Command]:
    return [Command("drill", f"{__name__}.command:drill", "For engineers")]


@hookimpl
def steps_after_payment(workspace: Any) -> dict[Any, Any]:
    """In a drill's own workspace: the steps of the one that the drill was started in."""
    if not (config := workspace.variable(DRILLED_PLUGINS)):
        return {}
    from settlement.agent.added_steps import declared_by

    names, folder = json.loads(config)
    unnamed = replace(workspace, environment={**workspace.environment, DRILLED_PLUGINS: ""})
    found = declared_by(load(tuple(names), Path(folder)), unnamed)  # Which asks this hook too.
    return {step.action: step.undo for step in found.values()}
