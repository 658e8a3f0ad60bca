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
    reader: str = ""
    """For subscriptions: the "module:name" of a `Reader` that knows what its rows mean."""


_CLOUD_EVENT = {"account": "subject", "meter": "type", "source": "source", "properties": "data"}

SYSTEMS = [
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
