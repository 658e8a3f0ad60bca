"""What the sandbox saw and did. Times are seconds since 1970 on the sandbox's clock.

Statuses are Stripe's own words, such as `requires_payment_method` and `canceled`.
"""

from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path


@dataclass(frozen=True)
class Intent:
    id: str
    at: float
    stripe_account: str
    customer: str | None
    amount_minor: int
    currency: str
    """The ISO code, in upper case."""
    description: str | None
    metadata: dict[str, str]
    method_types: list[str]
    key: str | None
    status: str = "requires_payment_method"
    method: str | None = None
    latest_charge: str | None = None


@dataclass(frozen=True)
class Charge:
    """One try of a payment method: `pending`, `succeeded` or `failed`."""

    id: str
    at: float
    intent: str
    customer: str | None
    amount_minor: int
    currency: str
    metadata: dict[str, str]
    method: str
    mandate: str | None
    key: str | None
    status: str
    decline_code: str | None = None
    due: float | None = None
    """When the status changes by itself."""


@dataclass(frozen=True)
class Refund:
    id: str
    at: float
    intent: str
    customer: str | None
    amount_minor: int
    currency: str
    metadata: dict[str, str]
    key: str | None
    status: str
    due: float | None = None


@dataclass(frozen=True)
class Dispute:
    id: str
    at: float
    intent: str
    amount_minor: int
    currency: str
    reason: str
    status: str = "needs_response"


@dataclass(frozen=True)
class BalanceTransaction:
    id: str
    stripe_account: str
    type: str
    category: str
    at: float
    available_at: float
    currency: str
    amount_minor: int
    source_minor: int
    """Before any exchange."""
    fee_minor: int = 0
    source: str = ""
    intent: str | None = None

    @property
    def net_minor(self) -> int:
        return self.amount_minor - self.fee_minor


@dataclass(frozen=True)
class Mail:
    id: str
    at: float
    sender: str
    recipient: str
    headers: dict[str, str]
    path: str
    """The message as an .eml file. It stays on disk because attachments add up."""

    @property
    def raw(self) -> bytes:
        return Path(self.path).read_bytes()

    @property
    def message(self) -> EmailMessage:
        return message_from_bytes(self.raw, policy=policy.default)

    @property
    def subject(self) -> str:
        return self.header("Subject") or ""

    @property
    def kind(self) -> str | None:
        return self.header("X-Settlement-Kind")

    @property
    def key(self) -> str | None:
        return self.header("X-Settlement-Key")

    def header(self, name: str) -> str | None:
        """Decoded, and whatever the case of the name."""
        for found, value in self.headers.items():
            if found.lower() == name.lower():
                return str(policy.default.header_fetch_parse("Subject", value)).strip()
        return None


@dataclass(frozen=True)
class ModelCall:
    """Recorded on arrival, answered or not, since that is when a real one starts to cost."""

    id: str
    at: float
    model: str
    instructions: str
    text: str
    answer: str | None
    fault: str | None


@dataclass(frozen=True)
class Request:
    id: str
    at: float
    operation: str
    subject: str | None
    """The customer or the recipient."""
    key: str | None
    fault: str | None
    status: int | None = None
    """The HTTP or SMTP reply, even one that was then lost. None if it never got that far."""
    replayed: bool = False


@dataclass(frozen=True)
class Records:
    """Everything, oldest first."""

    intents: tuple[Intent, ...]
    charges: tuple[Charge, ...]
    refunds: tuple[Refund, ...]
    disputes: tuple[Dispute, ...]
    mails: tuple[Mail, ...]
    model_calls: tuple[ModelCall, ...]
    requests: tuple[Request, ...]

    @property
    def paid(self) -> tuple[Charge, ...]:
        """The charges that took money."""
        return tuple(charge for charge in self.charges if charge.status == "succeeded")

    @property
    def rate_limited(self) -> tuple[Request, ...]:
        return tuple(request for request in self.requests if request.status == 429)
