"""The parts of Stripe Billing's objects that we read. A test holds them to the SDK's types."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from providers.stripe_objects import Page, StripeCustomer, StripeObject, Text
from settlement.billing.periods import DAY

OVER = ("canceled", "incomplete_expired")
"""With any other status, Stripe may charge for it again."""


class NotCarried(Exception):
    """Says what Settlement can't bill as Stripe does. `--ignore` takes its topic, if it has one."""

    def __init__(self, reason: str, topic: str = "") -> None:
        super().__init__(f"{reason}, or add --ignore {topic}" if topic else reason)
        self.reason = reason
        self.topic = topic


def day_of(timestamp: int, zone: ZoneInfo) -> date:
    """As in a file, midnight in UTC stands for that date, wherever the customer is."""
    moment = datetime.fromtimestamp(timestamp, UTC)
    return (moment if moment.time() == time() else moment.astimezone(zone)).date()


def source_of(name: str) -> str:
    """`sub_1a` for both `sub_1a` and its further item `sub_1a/price_2b`."""
    return name.partition("/")[0]


class AppliesTo(BaseModel):
    products: list[Text]


class Coupon(StripeObject):
    name: Text | None = None
    duration: Text
    percent_off: Decimal | None = None
    amount_off: int | None = None
    currency: Text | None = None
    applies_to: AppliesTo | None = None


class Source(BaseModel):
    type: Text
    coupon: Coupon | None = None


class Discount(StripeObject):
    start: int
    end: int | None = None
    source: Source


class Customer(StripeCustomer):
    currency: Text | None = None
    discount: Discount | None = None

    @property
    def owed_minor(self) -> dict[str, int]:
        """By currency. Credit is negative in `balance`, but positive in the other."""
        credit = self.invoice_credit_balance or {}
        owed = {code.upper(): -amount for code, amount in credit.items()}
        if self.balance:
            owed[(self.currency or "").upper()] = self.balance
        return {code: amount for code, amount in owed.items() if amount}


class Product(StripeObject):
    name: Text | None = None


class Recurring(BaseModel):
    interval: Text
    interval_count: int
    usage_type: Text
    meter: Text | None = None


class Tier(BaseModel):
    up_to: int | None = None
    unit_amount_decimal: Decimal | None = None
    flat_amount_decimal: Decimal | None = None


class TransformQuantity(BaseModel):
    divide_by: int
    round: Text


class Price(StripeObject):
    currency: Text
    billing_scheme: Text
    recurring: Recurring
    product: Product | Text
    lookup_key: Text | None = None
    nickname: Text | None = None
    tax_behavior: Text | None = None
    unit_amount_decimal: Decimal | None = None
    tiers: list[Tier] | None = None
    tiers_mode: Text | None = None
    transform_quantity: TransformQuantity | None = None

    @property
    def is_metered(self) -> bool:
        return self.recurring.usage_type == "metered"

    @property
    def of_product(self) -> Product:
        return Product(id=self.product) if isinstance(self.product, str) else self.product


class DefaultAggregation(BaseModel):
    formula: Text


class Meter(StripeObject):
    event_name: Text
    default_aggregation: DefaultAggregation
    event_time_window: Text | None = None


class TaxRate(StripeObject):
    inclusive: bool


class SubscriptionItem(StripeObject):
    created: int
    price: Price
    quantity: int | None = None
    current_period_start: int
    current_period_end: int
    billed_until: int | None = None
    discounts: tuple[Discount | Text, ...] = ()
    tax_rates: list[TaxRate] | None = None
    billing_thresholds: object = None
    current_trial: object = None

    @property
    def renews_at(self) -> int:
        return max(self.current_period_end, self.billed_until or 0)


class EndBehavior(BaseModel):
    missing_payment_method: Text


class TrialSettings(BaseModel):
    end_behavior: EndBehavior


class ManagedPayments(BaseModel):
    enabled: bool


class Subscription(StripeObject):
    customer: Text
    status: Text
    currency: Text
    start_date: int
    items: Page[SubscriptionItem]
    trial_end: int | None = None
    trial_settings: TrialSettings | None = None
    cancel_at: int | None = None
    cancel_at_period_end: bool = False
    discounts: tuple[Discount | Text, ...] = ()
    default_tax_rates: list[TaxRate] | None = None
    collection_method: Text
    days_until_due: int | None = None
    default_payment_method: Text | None = None
    default_source: Text | None = None
    managed_payments: ManagedPayments | None = None
    # Only whether these are set matters.
    application_fee_percent: object = None
    billing_schedules: object = None
    billing_thresholds: object = None
    on_behalf_of: object = None
    pause_collection: object = None
    pending_update: object = None
    schedule: object = None
    transfer_data: object = None

    @property
    def name(self) -> str:
        return self.id.casefold()

    @property
    def renews_at(self) -> int:
        return min(item.renews_at for item in self.items.data)

    @property
    def ends_at(self) -> int | None:
        """When it is set to be cancelled."""
        return self.cancel_at or (self.renews_at if self.cancel_at_period_end else None)

    @property
    def will_renew(self) -> bool:
        return self.status not in OVER and (self.ends_at is None or self.ends_at > self.renews_at)

    def billed_through(self, item: SubscriptionItem, zone: ZoneInfo) -> date:
        """The end of Stripe's period is the first day of what follows."""
        return day_of(min(item.renews_at, self.ends_at or item.renews_at), zone) - DAY


class Invoice(StripeObject):
    customer: Text | None = None
    number: Text | None = None
    currency: Text
    total: int
    amount_remaining: int = 0
    created: int
    effective_at: int | None = None
    due_date: int | None = None


class Leftover(StripeObject):
    """Any object of a customer's that we only name."""

    customer: Text | None = None
    voided_at: int | None = None
    expires_at: int | None = None
