"""What a step has to work with."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from providers.contracts import Mailer, Model, Payments
from settlement.billing.drafts import Draft, Line
from settlement.billing.money import to_major
from settlement.config import Settings, Workspace
from settlement.errors import Cause
from settlement.ledger.leases import Claim
from settlement.ledger.pauses import Hold, Wait


class Restores(Protocol):
    """What a step asks of `payments.restore.RestoreGuard`: whether the database is an old copy."""

    @property
    def key_suffix(self) -> str: ...
    def forget(self) -> None: ...
    async def check(self, period: str | None = None) -> None: ...


@dataclass(frozen=True)
class Services:
    """The outside world. `wiring.connect` builds it; none of it is ever checkpointed."""

    payments: Mapping[str, Payments]
    """By seller."""
    mailer: Mailer
    model: Model | None
    restores: Restores
    workspace: Workspace
    """For its templates and variables."""
    key_scope: str
    """Ends every key, so that workspaces can share a Stripe account or a mail relay."""


@dataclass(frozen=True)
class BillView:
    """A bill as a plug-in's step reads it. Until it is priced, it has no currency or lines."""

    account: str
    period: str
    invoice: str | None
    currency: str
    total: Decimal
    """In major units, with tax."""
    lines: tuple[Line, ...]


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

    async def bill(self) -> BillView:
        async with self.claim.database.session() as sql:
            row = await sql.one(
                """SELECT account, period, number, b.draft, b.currency, b.total_minor FROM bills b
                   LEFT JOIN documents ON cause = coalesce(reissued_as, id) WHERE id = %(id)s""",
                id=self.id,
            )
        if row.draft is None:
            return BillView(row.account, row.period, None, "", Decimal(0), ())
        total, lines = (
            to_major(row.total_minor, row.currency),
            Draft.model_validate(row.draft).lines,
        )
        return BillView(row.account, row.period, row.number, row.currency, total, lines)

    def payments(self, seller: str) -> Payments:
        if seller not in self.services.payments:
            raise Hold(
                Cause.INPUTS,
                f"This worker has no Stripe key for the seller {seller!r}. Check that it is under "
                "[sellers] and that its key is set, then start again.",
            )
        return self.services.payments[seller]
