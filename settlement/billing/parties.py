"""Who sells and who buys."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from settlement.billing.values import Percent, Value, Zone


class TaxRule(Value):
    scheme: Literal["vat", "gst", "flat"]
    percent: Percent = Decimal(0)
    sac: str | None = None
    lut: str | None = None
    consumers_abroad: dict[str, Percent] = Field(default={})
    """By country."""


class Seller(Value):
    name: str
    address: str
    country: str
    state: str | None = None
    timezone: Zone
    email: str
    tax_id: str | None = None
    tax: TaxRule
    invoice_prefix: str
    invoice_pattern: str | None = None
    credit_note_pattern: str | None = None
    first_invoice_number: PositiveInt = 1
    provider: str | None = None
    """A plug-in's payment provider, in place of Stripe."""
    stripe_key_env: str = "STRIPE_API_KEY"
    region: str | None = None
    bank_details: str | None = None
    terms_days: Annotated[int, Field(ge=0, le=365)] = 30
    portal_url: Annotated[str, Field(pattern=r'^https?://[^\s"<>]+$')] | None = None


class Customer(Value):
    name: str
    email: str
    address: str
    country: str
    state: str | None = None
    tax_id: str | None = None
    business: bool | None = None
    """None leaves it to `tax_id`."""
    sez: bool = False
    """In one of India's special economic zones."""
    po_number: str | None = None

    @property
    def is_business(self) -> bool:
        return bool(self.tax_id) if self.business is None else self.business


def real_tax_id(text: str | None) -> str | None:
    """The tax id, or None for a placeholder like `TBC`, which would make a consumer a business."""
    return text if text and re.search("[1-9]", text) else None
