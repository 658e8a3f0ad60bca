"""What a step has to work with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from providers.contracts import Mailer, Model, Payments
from settlement.config import Settings, Workspace
from settlement.errors import Cause
from settlement.ledger.leases import Claim
from settlement.ledger.pauses import Hold, Wait

if TYPE_CHECKING:
    from settlement.payments.restore import RestoreGuard


@dataclass(frozen=True)
class Services:
    """The outside world. `wiring.connect` builds it; none of it is ever checkpointed."""

    payments: Mapping[str, Payments]
    """By seller."""
    mailer: Mailer
    model: Model | None
    restores: "RestoreGuard"
    workspace: Workspace
    """For its templates and variables."""
    key_scope: str
    """Ends every key, so that workspaces can share a Stripe account or a mail relay."""


@dataclass
class Job:
    """One worker's work on one thread. It is the graph's runtime context."""

    claim: Claim
    settings: Settings
    services: Services
    node: str | None = None
    """The node that began last."""
    pause: Wait | None = None
    """Why it interrupted. The words may quote a note, so they stay out of the checkpoint."""

    @property
    def id(self) -> str:
        return self.claim.thread_id

    @property
    def poll_seconds(self) -> float:
        return self.settings.payments.poll_minutes * 60

    def payments(self, seller: str) -> Payments:
        if seller not in self.services.payments:
            raise Hold(
                Cause.INPUTS,
                f"This worker has no Stripe key for the seller {seller!r}. Check that it is under "
                "[sellers] and that its key is set, then start again.",
            )
        return self.services.payments[seller]
