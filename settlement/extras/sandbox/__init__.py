"""The command that serves `providers/sandbox`."""

from importlib.util import find_spec

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    spec = find_spec("providers.sandbox")
    is_there = spec is not None and spec.origin is not None
    return [Command("sandbox", f"{__name__}.command:sandbox", "Start here")] if is_there else []
