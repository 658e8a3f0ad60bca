"""Mail staff when something waits for a person, or a run is stopped."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from settlement.plugins import Check, hookimpl


@hookimpl
def around_billing(workspace: Any, is_service: bool) -> AbstractAsyncContextManager[None] | None:
    if not workspace.settings.alerts.to:
        return None
    from settlement.extras.alerts.watch import watching

    return watching(workspace, is_service=is_service)


@hookimpl
async def doctor_checks(workspace: Any) -> list[Check]:
    if to := workspace.settings.alerts.to:
        return [Check("alerts", "ok", f"They go to {', '.join(to)}.")]
    sellers = workspace.settings.sellers.values()
    if any("_live_" in (workspace.variable(each.stripe_key_env) or "") for each in sellers):
        advice = 'Put to = ["finance@example.com"] under [alerts].'
        return [Check("alerts", "warn", f"Nobody is told when a bill waits for a person. {advice}")]
    return []
