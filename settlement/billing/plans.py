"""Plans, and the pricing models that turn a metered quantity into an amount."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from settlement.billing.values import Amount, CurrencyCode, Value

Aggregate = Literal["sum", "count", "max", "latest"]


class MeteredCharge(Value):
    meter: str
    aggregate: Aggregate = "sum"
    included: Amount = Decimal(0)


class PerUnit(MeteredCharge):
    model: Literal["per_unit"]
    unit_price: Amount


class Package(MeteredCharge):
    model: Literal["package"]
    package_size: Annotated[Amount, Field(gt=0)]
    package_price: Amount


class Tier(Value):
    up_to: Amount | None = None
    unit_price: Amount = Decimal(0)
    flat_fee: Amount = Decimal(0)


class Graduated(MeteredCharge):
    model: Literal["graduated"]
    tiers: tuple[Tier, ...]


class Volume(MeteredCharge):
    model: Literal["volume"]
    tiers: tuple[Tier, ...]


Charge = Annotated[PerUnit | Package | Graduated | Volume, Field(discriminator="model")]


class Plan(Value):
    currency: CurrencyCode
    fee: Amount = Decimal(0)
    minimum: Amount = Decimal(0)
    charges: tuple[Charge, ...] = ()
