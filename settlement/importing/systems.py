"""Files as other systems write them, which need no flags."""

from dataclasses import dataclass

from settlement.importing.options import Kind


@dataclass(frozen=True)
class System:
    kind: Kind
    signs: str
    """The headings that give it away."""
    columns: dict[str, str]
    """As in --map. After a bar comes where to look next."""
    harmless: str = ""
    """Headings that sound as if they would change a bill, and don't."""


def _address(prefix: str) -> str:
    parts = ("line1", "line2", "city", "state", "postal_code", "zip")
    return "+".join(f"{prefix}_{part}" for part in parts)


_CLOUD_EVENT = {"account": "subject", "meter": "type", "source": "source", "properties": "data"}

SYSTEMS = [
    System(  # Stripe's export of customers
        "accounts",
        "id email created_utc",
        {
            "account": "account|id",
            "stripe_customer": "stripe_customer|id",
            "name": "business_name|name|description|card_name",
            "address": f"address|{_address('address')}|{_address('card_address')}",
            "country": "country|address_country|card_address_country",
            "state": "state|address_state|card_address_state",
            "tax_id": "tax_id|business_vat_id",
        },
    ),
    System(  # What --from-stripe reads from the API
        "accounts",
        "customer_at_stripe",
        {"account": "account|customer_at_stripe", "stripe_customer": "customer_at_stripe"},
    ),
    System(  # Stripe's export of subscriptions
        "subscriptions",
        "id customer_id plan status created_utc",
        {
            "subscription": "id",
            "account": "customer_id",
            "plan": "plan|product_id|product",
            "start": "start_date_utc|start_utc|created_utc",
            "end": "ended_at_utc|cancel_at_utc",
            "trial_end": "trial_end_utc",
            "amount": "amount",
            "canceled_at": "canceled_at_utc",
            "period_end": "current_period_end_utc",
            "ends_with_period": "cancel_at_period_end",
        },
        harmless="trial_start_utc application_fee_percent tax_percent exclusive_tax_rate",
    ),
    System(  # Stripe's meter events, as CSV
        "usage",
        "payload_stripe_customer_id",
        {"account": "payload_stripe_customer_id", "quantity": "payload_value"},
    ),
    System(  # Stripe's meter events, as JSON
        "usage",
        "event_name payload",
        {
            "account": "payload.stripe_customer_id",
            "timestamp": "timestamp|created",
            "properties": "payload",
        },
    ),
    System(  # Lago's events
        "usage",
        "code transaction_id",
        {
            "account": "external_subscription_id|external_customer_id",
            "meter": "code",
            "id": "transaction_id",
        },
    ),
    System("usage", "source type id time", _CLOUD_EVENT),
    System("usage", "source type id specversion", _CLOUD_EVENT),  # Its time is optional.
    System(  # HMRC's monthly exchange rates
        "rates",
        "currency_code currency_units_per_£1",
        {"currency": "currency_code", "rate": "currency_units_per_£1"},
    ),
]
