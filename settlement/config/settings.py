"""Everything that `settlement.toml` can say, with its default."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import Field, NonNegativeInt, field_validator

from providers.addresses import is_loopback, split_url
from settlement.billing.approval import ApprovalPolicy, Limits
from settlement.billing.parties import Seller
from settlement.billing.plans import Plan
from settlement.billing.values import Value
from settlement.errors import SettlementError

Seconds = Annotated[float, Field(gt=0, le=3600)]
Days = Annotated[float, Field(ge=0, le=36500)]
Count = Annotated[NonNegativeInt, Field(le=10**9)]
Region = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")]


class WorkerSettings(Value):
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 32
    connections: Annotated[int, Field(ge=1, le=100)] = 10
    lease_seconds: Annotated[Seconds, Field(ge=0.5)] = 30
    patience_seconds: Annotated[float, Field(ge=0)] = 20
    """How long `run` keeps trying through an outage before it leaves the rest for later."""


class StripeSettings(Value):
    requests_per_second: Annotated[float, Field(ge=0.1)] | None = None
    timeout_seconds: Seconds = 20


class PaymentSettings(Value):
    retry_days: Annotated[tuple[Days, ...], Field(max_length=10)] = (3, 5, 7)
    reminder_days: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=10)] = (
        3,
        14,
        30,
    )
    poll_minutes: Annotated[float, Field(ge=0.01, le=10080)] = 60


class ReceiptSettings(Value):
    attach_pdf: bool = True
    idempotency_header: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9-]*$")] | None = None
    timeout_seconds: Seconds = 20
    connections: Annotated[int, Field(ge=1, le=100)] = 8
    """For each process."""
    messages_per_second: Annotated[float, Field(ge=0.01)] | None = None
    """For all workers together."""


class ModelSettings(Value):
    region: Region | None = None
    allow_other_region: bool = False
    timeout_seconds: Seconds = 60
    max_tokens: Annotated[int, Field(ge=1, le=10**6)] = 4096
    """Far more than an answer needs, because reasoning models spend tokens on thinking first."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """Sent only if it is set, because reasoning models refuse any but their own."""


class BudgetSettings(Value):
    model_calls_per_bill: Count = 3
    model_calls_per_month: Count = 10_000
    steps_per_thread: Count = 500
    entries_per_thread: Count = 100
    deadline_days: Days = 90
    charged_per_month: Limits = Field(default={})


class DatabaseSettings(Value):
    allow_plaintext: bool = False


class RetentionSettings(Value):
    checkpoint_days: Days = 30
    note_days: Days = 400


class PreviewSettings(Value):
    swing_percent: Annotated[Decimal, Field(ge=0)] = Decimal(50)


class TelemetrySettings(Value):
    langsmith: bool = False


class AlertSettings(Value):
    to: tuple[str, ...] = ()

    @field_validator("to", mode="before")
    @classmethod
    def _are_addresses(cls, given: object) -> object:
        addresses = given if isinstance(given, list | tuple) else [given]
        if not all(re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", str(each)) for each in addresses):
            raise ValueError('write it like ["finance@example.com", "ops@example.com"]')
        return addresses


class WebhookSettings(Value):
    url: str | None = Field(default=None, repr=False)

    @field_validator("url")
    @classmethod
    def _is_private(cls, url: str) -> str:
        parts = split_url(url, "http", "https")
        if not parts or "@" in parts.netloc or " " in url or not url.isprintable():
            raise ValueError("write it like https://app.example.com/hooks, with no password")
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ValueError("use https://, since http:// is only for this machine")
        return url


class XeroSettings(Value):
    """Account codes. Xero takes no manual journal on some of its own, such as receivables."""

    tax_rate: str | None = None
    sales_rates: dict[str, str] = Field(default={})
    """Xero's name for each percentage of VAT, like "20", where it isn't the usual one."""
    revenue: str = "200"
    bad_debt: str = "405"
    goodwill: str = "406"
    opening: str = "840"
    receivable: str = "612"
    stripe: str = "613"
    bank: str = "614"
    withheld: str = "615"
    in_transit: str = "616"
    disputed: str = "617"
    stripe_fees: str = "404"
    bank_fees: str = "404"
    exchange: str = "407"
    suspense: str = "850"
    deferred: str = "806"
    customer_credit: str = "807"
    tax: str = "821"
    taxes: dict[str, str] = Field(default={})
    """By name, in place of `tax`."""

    def code(self, book: str) -> str:
        if book.startswith("tax:"):
            return self.taxes.get(book.removeprefix("tax:"), self.tax)
        return self.customer_credit if book == "balance" else str(getattr(self, book))


class Settings(Value):
    region: Region
    first_period: Annotated[str, Field(pattern=r"^20\d\d-(0[1-9]|1[0-2])$")] | None = None
    """Earlier months were billed elsewhere."""
    plugins: tuple[str, ...] = ()
    """Modules to load, found beside settlement.toml or installed."""
    sellers: Annotated[dict[str, Seller], Field(min_length=1)]
    plans: dict[str, Plan] = Field(default={})
    approval: ApprovalPolicy = ApprovalPolicy()
    worker: WorkerSettings = WorkerSettings()
    stripe: StripeSettings = StripeSettings()
    payments: PaymentSettings = PaymentSettings()
    receipts: ReceiptSettings = ReceiptSettings()
    model: ModelSettings = ModelSettings()
    budgets: BudgetSettings = BudgetSettings()
    database: DatabaseSettings = DatabaseSettings()
    retention: RetentionSettings = RetentionSettings()
    preview: PreviewSettings = PreviewSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    alerts: AlertSettings = AlertSettings()
    webhooks: WebhookSettings = WebhookSettings()
    xero: dict[str, XeroSettings] = Field(default={})
    """By seller."""

    def check_seller(self, name: str | None) -> None:
        if name is not None and name not in self.sellers:
            raise SettlementError(
                f"There is no seller {name!r}. Choose from {', '.join(self.sellers)}."
            )
