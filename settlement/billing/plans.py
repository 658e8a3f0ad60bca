"""Plans, and the pricing models that turn a metered quantity into an amount.

A plug-in adds a model by subclassing `MeteredCharge` and writing its `price`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from itertools import pairwise
from math import ceil
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    model_validator,
)

from settlement.billing import wording
from settlement.billing.drafts import Unbillable
from settlement.billing.values import Amount, CurrencyCode, Value
from settlement.errors import SettlementError
from settlement.plugins import describe

Aggregate = Literal["sum", "count", "max", "latest"]
Interval = Literal["month", "quarter", "year"]
Cadence = Literal["arrears"] | Interval
"""Monthly in arrears, or an interval in advance."""

MONTHS: dict[Cadence, int] = {"arrears": 1, "month": 1, "quarter": 3, "year": 12}

# Python's default of 28 digits would round the product of two 30-digit amounts.
EXACT = Context(prec=200)


@dataclass(frozen=True)
class Rating:
    quantity: Decimal
    unit_price: Decimal | None
    amount: Decimal | Fraction
    """In major units, and not yet rounded."""
    working: str


class MeteredCharge(Value):
    meter: Annotated[str, Field(min_length=1)]
    label: str | None = None
    """What the invoice calls it. By default, the meter's name."""
    aggregate: Aggregate = "sum"
    included: Amount = Decimal(0)

    @abstractmethod
    def price(self, units: Decimal, currency: str) -> Rating:
        """Price and explain the units that are left once the included ones have come off."""

    def rate(self, used: Decimal, currency: str) -> Rating:
        with localcontext(EXACT):
            rating = self.price(max(used - self.included, Decimal(0)), currency)
        verb = {"sum": "used", "count": "counted", "max": "at peak", "latest": "at last reading"}
        measured = f"{wording.number(used, currency)} {verb[self.aggregate]}"
        if self.included:
            measured += f", {wording.number(self.included, currency)} included"
        return replace(rating, working=f"{measured}: {rating.working}")


def _times(units: Decimal, unit_price: Decimal, currency: str) -> str:
    return f"{wording.number(units, currency)} × {wording.rate(unit_price, currency)}"


class PerUnit(MeteredCharge):
    model: Literal["per_unit"]
    unit_price: Amount

    def price(self, units: Decimal, currency: str) -> Rating:
        working = _times(units, self.unit_price, currency)
        return Rating(units, self.unit_price, units * self.unit_price, working)


class Package(MeteredCharge):
    model: Literal["package"]
    package_size: Annotated[Amount, Field(gt=0)]
    package_price: Amount

    def price(self, units: Decimal, currency: str) -> Rating:
        packages = Decimal(ceil(Fraction(units) / Fraction(self.package_size)))
        working = (
            f"{wording.number(packages, currency)} {'package' if packages == 1 else 'packages'} "
            f"of {wording.number(self.package_size, currency)} "
            f"× {wording.rate(self.package_price, currency)}"
        )
        return Rating(packages, self.package_price, packages * self.package_price, working)


class Tier(Value):
    up_to: Amount | None = None
    unit_price: Amount = Decimal(0)
    flat_fee: Amount = Decimal(0)

    def holds(self, units: Decimal) -> bool:
        return self.up_to is None or units <= self.up_to

    def price(self, units: Decimal, currency: str) -> Rating:
        working = _times(units, self.unit_price, currency)
        if not self.flat_fee:
            return Rating(units, self.unit_price, units * self.unit_price, working)
        working += f" + {wording.rate(self.flat_fee, currency)} tier fee"
        return Rating(units, None, units * self.unit_price + self.flat_fee, working)


def _cover_every_quantity(tiers: Sequence[Tier]) -> Sequence[Tier]:
    if not tiers or tiers[-1].up_to is not None:
        raise ValueError("large quantities have no price; end with a tier that has no up_to")
    limits = [tier.up_to for tier in tiers if tier.up_to is not None]
    if len(limits) < len(tiers) - 1:
        raise ValueError("only the last tier may be open; give each of the others an up_to")
    for lower, upper in pairwise(limits):
        if upper <= lower:
            raise ValueError(f"up_to {upper:f} follows {lower:f}; list the tiers in rising order")
    return tiers


Tiers = Annotated[tuple[Tier, ...], AfterValidator(_cover_every_quantity)]


class Graduated(MeteredCharge):
    """Each unit costs the price of the tier that it falls in."""

    model: Literal["graduated"]
    tiers: Tiers

    def price(self, units: Decimal, currency: str) -> Rating:
        parts, priced = [], Decimal(0)
        for tier in self.tiers:
            reached = units if tier.up_to is None else min(units, tier.up_to)
            parts.append(tier.price(reached - priced, currency))
            priced = reached
            if tier.holds(units):
                break
        if len(parts) == 1:
            return parts[0]
        amount = sum((Fraction(part.amount) for part in parts), Fraction(0))
        return Rating(units, None, amount, " + ".join(part.working for part in parts))


class Volume(MeteredCharge):
    """Every unit costs the price of the tier that the whole quantity falls in."""

    model: Literal["volume"]
    tiers: Tiers

    def price(self, units: Decimal, currency: str) -> Rating:
        return next(tier for tier in self.tiers if tier.holds(units)).price(units, currency)


ADDED = "from a plug-in"
_BUILT_IN = ("per_unit", "package", "graduated", "volume")
_added: dict[str, type[MeteredCharge]] = {}


def add_model(model: type[MeteredCharge]) -> tuple[str, type[MeteredCharge]]:
    """Make a plug-in's model known to this process, and return it with its name."""
    field = model.model_fields.get("model") if issubclass(model, MeteredCharge) else None
    names = get_args(field.annotation) if field else ()
    if len(names) != 1 or names[0] in _BUILT_IN:
        raise SettlementError(
            f'{model.__name__} must subclass MeteredCharge, with `model: Literal["a_new_name"]`.'
        )
    _added[names[0]] = model
    return names[0], model


class AddedCharge(MeteredCharge):
    """A charge with a plug-in's model. It keeps the settings, so a bill opens without the code."""

    model_config = ConfigDict(extra="allow")

    model: str
    plugin: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_in_config(cls, given: Any, info: ValidationInfo) -> Any:
        """Only the config is read with a context, which has the models that its plug-ins add."""
        if info.context is None:
            return given
        if given["model"] not in info.context:
            raise ValueError(
                f"there is no model {given['model']!r}; use "
                f"{', '.join([*_BUILT_IN, *info.context])}, or name its plug-in in `plugins`"
            )
        plugin, model = info.context[given["model"]]
        return model.model_validate(given).model_dump(mode="json") | {"plugin": plugin}

    def price(self, units: Decimal, currency: str) -> Rating:
        plugin = self.plugin or self.model
        if self.model not in _added:
            raise Unbillable(
                f"It is priced with the model {self.model!r}, from the plug-in {plugin!r}, which "
                "is missing. Put it back in `plugins`, and run the month again."
            )
        try:
            charge = _added[self.model].model_validate(self.model_dump(exclude={"plugin"}))
            rating = charge.price(units, currency)
            if not isinstance(rating.amount, Decimal | Fraction) or rating.amount < 0:
                raise SettlementError("An amount must be a Decimal or a Fraction, and not below 0.")
        except Exception as error:
            raise Unbillable(describe(plugin, f"in the model {self.model!r}", error)) from None
        return rating


def _model_of(charge: Any) -> str | None:
    name = charge.get("model") if isinstance(charge, dict) else getattr(charge, "model", None)
    return None if not isinstance(name, str) else name if name in _BUILT_IN else ADDED


Charge = Annotated[
    Annotated[PerUnit, Tag("per_unit")]
    | Annotated[Package, Tag("package")]
    | Annotated[Graduated, Tag("graduated")]
    | Annotated[Volume, Tag("volume")]
    | Annotated[AddedCharge, Tag(ADDED)],
    Discriminator(_model_of),
]


def _whole_date(given: object) -> object:
    return f"{given}-01" if isinstance(given, str) and len(given) == len("2027-01") else given


class PriceChange(Value):
    model_config = ConfigDict(serialize_by_alias=True)

    first_day: Annotated[date, BeforeValidator(_whole_date)] = Field(alias="from")
    fee: Amount | None = None
    minimum: Amount | None = None
    charges: tuple[Charge, ...] | None = None
    """In place of all the plan's."""

    @model_validator(mode="after")
    def _starts_a_month(self) -> Self:
        if self.first_day.day != 1:
            raise ValueError(f"from is {self.first_day}; prices change on the first of a month")
        return self


class Plan(Value):
    currency: CurrencyCode
    label: str | None = None
    """What the invoice calls it. By default, the plan's name."""
    billed: Literal["arrears", "advance"] = "arrears"
    interval: Interval = "month"
    includes_tax: bool = False
    reductions: Literal["credit", "at_renewal"] = "credit"
    """Whether fewer seats, a cheaper plan or an end are credited, or wait for the term to end."""
    fee: Amount = Decimal(0)
    """For one seat and one interval."""
    minimum: Amount = Decimal(0)
    charges: tuple[Charge, ...] = ()
    changes: tuple[PriceChange, ...] = ()

    @model_validator(mode="after")
    def _can_be_billed(self) -> Self:
        if self.interval != "month" and self.billed == "arrears":
            raise ValueError(f'a {self.interval} is billed at its start; add billed = "advance"')
        if len({change.first_day for change in self.changes}) < len(self.changes):
            raise ValueError("two changes have the same from; make them one")
        return self

    @property
    def cadence(self) -> Cadence:
        return "arrears" if self.billed == "arrears" else self.interval

    @property
    def every_charge(self) -> list[Charge]:
        """Every metered charge that the plan has at any date."""
        return [*self.charges, *(c for change in self.changes for c in change.charges or ())]

    def title(self, name: str) -> str:
        return self.label or f"{wording.title(name)} plan"

    def on(self, day: date) -> Self:
        """The plan with the prices that are in force that day."""
        prices: dict[str, object] = {}
        for change in sorted(self.changes, key=lambda change: change.first_day):
            if change.first_day <= day:
                prices |= {k: v for k, v in change if k != "first_day" and v is not None}
        return self.model_copy(update=prices) if prices else self
