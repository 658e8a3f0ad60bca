"""What Settlement needs from a payment provider, a mail relay and a model.

An adapter's one duty is to be honest about what it knows. Every failure is one of the four
errors below, and the difference between them decides whether money may move again.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Literal, Protocol, runtime_checkable


class ProviderError(Exception):
    """The message names the service and the cause, and holds no secret and no NUL."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Unavailable(ProviderError):
    """This request was certainly not acted on (no connection, 429, SMTP 4xx). Try later."""


class Misconfigured(ProviderError):
    """This request was not acted on, and none will be until a key or an address is fixed."""


class Refused(ProviderError):
    """The receiver understood this request and definitely will not carry it out."""


class NoAnswer(ProviderError):
    """The receiver may or may not have acted: a timeout, a dropped connection, a 409, a 5xx.

    `key_spent` says that it saved this failure under the key, so a resend can only replay it.
    """

    def __init__(self, message: str, *, key_spent: bool = False) -> None:
        super().__init__(message)
        self.key_spent = key_spent


# Payments

AMOUNT_TOO_SMALL = "amount_too_small"
"""The `Refused.code` for a payment under the provider's minimum."""

UNUSABLE_METHOD = "payment_method_unsupported_type"
"""The code of a `Refused` from `default_method`: none that is saved can be charged unattended."""
SEVERAL_METHODS = "several_methods"
"""The `Refused.code` for a customer who has saved several payment methods, and chosen none."""

NOT_FOUND = "resource_missing"
"""The `Refused.code` for an id that the provider doesn't know."""

METHOD_REMOVED = "method_removed"
"""The `Decline.code` for a payment method that its customer has removed."""

PaymentStatus = Literal["open", "processing", "succeeded", "declined", "cancelled", "unrecognised"]
RefundStatus = Literal["pending", "succeeded", "failed"]


@dataclass(frozen=True)
class Decline:
    code: str
    message: str
    retryable: bool
    """False when trying the same payment method again is pointless or forbidden."""


@dataclass(frozen=True)
class Payment:
    """One intent to collect an amount. It can be tried many times and succeeds at most once."""

    id: str
    status: PaymentStatus
    amount_minor: int
    currency: str
    """The ISO code, in upper case."""
    created_at: datetime
    metadata: Mapping[str, str] = field(default_factory=dict)
    last_try: str | None = None
    """Changes each time a payment method is tried, which tells a new decline from an old one."""
    decline: Decline | None = None
    """Set exactly when the status is `declined`."""
    replayed: bool = False
    customer: str | None = None


@dataclass(frozen=True)
class Refund:
    id: str
    payment_id: str
    status: RefundStatus
    amount_minor: int
    metadata: Mapping[str, str] = field(default_factory=dict)
    failure: str = ""
    replayed: bool = False


@dataclass(frozen=True)
class Dispute:
    id: str
    payment_id: str
    amount_minor: int
    reason: str
    status: str
    """`won` or `lost` once it is decided. Any other word means that no money is lost yet.

    One that starts with `warning_` is only an inquiry from the customer's bank.
    """


class Payments(Protocol):
    """Writes take an idempotency key. Lists are consistent, newest first, and read every page."""

    @property
    def live(self) -> bool:
        """Whether real money moves."""

    @property
    def key_lifetime(self) -> timedelta:
        """How long after its first use a key is sure to be honoured."""

    async def check(self) -> None:
        """Raise unless the provider answers and accepts our credentials."""

    async def default_method(self, customer: str) -> str | None:
        """The one that they chose, or else the only one that they have saved."""

    async def create(
        self,
        key: str,
        *,
        customer: str,
        amount_minor: int,
        currency: str,
        description: str,
        metadata: Mapping[str, str],
    ) -> Payment:
        """Prepare a payment. This must move no money."""

    async def confirm(
        self, key: str, payment_id: str, *, method: str, mandate: str | None
    ) -> Payment:
        """Try to collect. A decline is a value, and so is a payment that had already ended."""

    async def cancel(self, key: str, payment_id: str) -> Payment:
        """Cancel if that is still possible, and return the payment as it now stands."""

    async def fetch(self, payment_id: str) -> Payment: ...

    async def refund(
        self, key: str, payment_id: str, *, amount_minor: int, metadata: Mapping[str, str]
    ) -> Refund: ...

    def payments(self, *, since: datetime, customer: str | None = None) -> AsyncIterator[Payment]:
        """Every payment created since then, whoever made it."""

    def refunds(
        self, *, payment_id: str | None = None, since: datetime | None = None
    ) -> AsyncIterator[Refund]: ...

    def disputes(self, *, since: datetime) -> AsyncIterator[Dispute]: ...

    async def close(self) -> None: ...


def largest_payment_minor(payments: Payments, currency: str) -> int:
    """Eight digits, unless the adapter has a mapping `largest_minor` that names the currency."""
    limits: Mapping[str, int] = getattr(payments, "largest_minor", {})
    return limits.get(currency, 99_999_999)


@dataclass(frozen=True)
class Customer:
    """As the provider has them. What it doesn't know is empty."""

    id: str
    name: str
    email: str
    address: str
    country: str
    state: str
    tax_id: str
    metadata: Mapping[str, str]
    tax_ids: tuple[tuple[str, str], ...] = ()
    """Each with its type first, in place of `tax_id`, where there may be several."""
    tax_exempt: str = "none"
    has_balance: bool = False
    has_discount: bool = False


@dataclass(frozen=True)
class SavedMethod:
    kind: str
    currencies: tuple[str, ...] | None
    """Those that we can charge it in. None if it takes any."""
    expires: date | None = None
    """The first day on which it no longer works."""
    needs_mandate: bool = False


@runtime_checkable
class Directory(Protocol):
    """What a payments adapter may also offer, for `doctor` and for importing customers."""

    async def missing_permissions(self) -> list[str]:
        """What a run needs and our key may not do. Finding out must change nothing."""

    def customers(self) -> AsyncIterator[Customer]: ...

    async def customer(self, customer_id: str) -> Customer: ...

    async def saved_method(self, customer: str, method: str) -> SavedMethod:
        """Raise `Refused` unless it is this customer's."""

    async def mandate_covers(self, mandate: str, method: str) -> bool:
        """Whether it is active, and for this method."""


BalanceKind = Literal["payment", "dispute", "fee", "payout", "other"]
"""Each goes both ways: a refund is a `payment` that is negative."""


@dataclass(frozen=True)
class BalanceTransaction:
    """The balance goes up by `amount_minor`, and down by `fee_minor`. Either may be negative."""

    id: str
    kind: BalanceKind
    created_at: datetime
    amount_minor: int
    fee_minor: int
    currency: str
    description: str
    source: str
    """The id of its charge, refund, dispute or payout."""
    source_minor: int
    """The amount before any exchange, in the currency that the customer paid in."""
    payment_id: str | None = None
    arrived_on: date | None = None
    """Of a payout, once it has reached the bank."""


@runtime_checkable
class Balances(Protocol):
    """What a payments adapter may also offer, for `payouts`."""

    async def balance(self) -> Mapping[str, int]:
        """By currency, with what isn't yet available."""

    def balance_transactions(self, *, since: datetime | None) -> AsyncIterator[BalanceTransaction]:
        """Everything that has moved the balance, whoever caused it."""


QUEUE_FULL = "queue_full"
"""The `Unavailable.code` from a throttle that has too many requests waiting. Nothing is down."""


class Throttle(Protocol):
    """Paces an adapter's requests. An endpoint is a short fixed name, such as `confirm`."""

    async def wait(self, endpoint: str) -> None:
        """Return when the next request may go. May raise `Unavailable`."""

    async def slow_down(self, endpoint: str) -> None:
        """The provider refused a request for coming too fast."""


# Mail

RECIPIENT_DEFERRED = "recipient_deferred"
"""The `Unavailable.code` when the relay works, but won't take mail for this address yet."""


class Envelope(Protocol):
    async def send(self, key: str, message: bytes) -> str:
        """Hand the message over and return the relay's reply. This cannot be taken back."""


class Mailer(Protocol):
    @property
    def key_lifetime(self) -> timedelta | None:
        """How long the relay drops repeats of a key. None if it doesn't."""

    async def check(self) -> None:
        """Raise unless the relay answers and accepts our credentials."""

    def envelope(self, sender: str, recipient: str) -> AbstractAsyncContextManager[Envelope]:
        """Do everything that is safe to repeat: connect, sign in, name sender and recipient.

        Entering never raises `NoAnswer`, and leaving never raises.
        """

    async def close(self) -> None: ...


# The model

TURNED_AWAY = "turned_away"
"""The `Unavailable.code` for a request that was never served, and so cost nothing."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def check(self) -> None:
        """Raise `Unavailable` in an outage and `Misconfigured` for a bad key. Costs nothing."""

    async def answer(self, instructions: str, text: str, schema: Mapping[str, object]) -> object:
        """Make exactly one request, and return the JSON value that the model gave.

        Prose, a refusal or a cut-off answer is `Refused`; a timeout is `NoAnswer`; no
        connection, 429 and 5xx are `Unavailable`. The caller validates the value.
        """

    async def close(self) -> None: ...


@runtime_checkable
class Catalogue(Protocol):
    """What a model's adapter may also offer, for `doctor`."""

    async def names(self) -> list[str]:
        """The models that the server lists. Empty if it won't say."""
