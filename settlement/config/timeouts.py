"""How long each kind of node may take. A node that times out leaves its effect unknown."""

from dataclasses import dataclass
from typing import Self

from settlement.config.settings import Settings


@dataclass(frozen=True)
class Timeouts:
    """In seconds."""

    database: float
    payments: float
    model: float
    mail: float

    @classmethod
    def of(cls, settings: Settings) -> Self:
        # Any node may queue behind a frozen worker's lock, which lasts one lease.
        database = settings.worker.lease_seconds + 15
        return cls(
            database,
            payments=database + 3 * settings.stripe.timeout_seconds,  # Look up, create, confirm.
            model=database + settings.model.timeout_seconds,
            mail=database + 2 * settings.receipts.timeout_seconds,  # The envelope, the message.
        )

    @property
    def grace_seconds(self) -> float:
        """A drain waits for the slowest node, which is tried once, and for its checkpoint."""
        return max(self.payments, self.model, self.mail) + 10
