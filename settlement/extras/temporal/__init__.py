"""The same graphs on Temporal, which is used only if SETTLEMENT_TEMPORAL_ADDRESS is set.

Temporal decides where and when a node runs. Whether it may run is still the ledger's decision,
because an activity runs at least once: each one claims its thread in Postgres, as any worker does.
"""

from typing import TYPE_CHECKING

from settlement.errors import SettlementError
from settlement.plugins import Check, hookimpl

if TYPE_CHECKING:
    from settlement.agent.worker import Worker
    from settlement.config import Workspace


@hookimpl
def engine(workspace: "Workspace") -> "type[Worker] | None":
    if not workspace.variable("SETTLEMENT_TEMPORAL_ADDRESS"):
        return None
    try:
        from settlement.extras.temporal.worker import TemporalWorker
    except ModuleNotFoundError:
        raise SettlementError(
            "SETTLEMENT_TEMPORAL_ADDRESS is set, but Temporal's SDK is not installed. Unset it, or "
            "install the `temporal` extra: uv sync --extra temporal"
        ) from None
    return TemporalWorker


@hookimpl
async def doctor_checks(workspace: "Workspace") -> list[Check]:

    try:
        if not engine(workspace):
            return []
        from settlement.extras.temporal.client import connect

        namespace = (await connect(workspace)).namespace
    except SettlementError as error:
        return [Check("temporal", "fail", str(error))]
    address = workspace.variable("SETTLEMENT_TEMPORAL_ADDRESS")
    return [Check("temporal", "ok", f"{address}, in the namespace {namespace}.")]
