"""A Stripe price as a plan: the one in the config that matches it, or one to add there."""

import json
from collections.abc import Mapping
from decimal import Decimal

from settlement.billing.money import CURRENCIES
from settlement.billing.plans import Plan
from settlement.extras.from_stripe.objects import (
    Meter,
    NotCarried,
    Price,
    Subscription,
    SubscriptionItem,
)
from settlement.importing.cells import key

INTERVALS = {
    ("month", 1): "month",
    ("month", 3): "quarter",
    ("month", 12): "year",
    ("year", 1): "year",
}
AGGREGATES = {"sum": "sum", "count": "count", "last": "latest"}
TIERS_MODES = ("graduated", "volume")
TAX_BEHAVIORS = {"exclusive": False, "inclusive": True, "unspecified": False}

_BY_HAND = "give it a plan of your own, and import it from a file"


class Plans:
    """Finds each item's plan, and keeps those that the config lacks."""

    def __init__(self, configured: Mapping[str, Plan], meters: Mapping[str, Meter]) -> None:
        self._configured = configured
        self._meters = meters
        self.offered: dict[str, Plan] = {}

    def of(self, subscription: Subscription, item: SubscriptionItem) -> tuple[str, Plan]:
        """Our name for it, and the plan that Stripe's price amounts to."""
        price = item.price
        if price.currency != subscription.currency:
            currency = subscription.currency.upper()
            raise NotCarried(f"{price.id} is charged in {currency}, a second currency; {_BY_HAND}")
        if (includes_tax := TAX_BEHAVIORS.get(price.tax_behavior or "unspecified")) is None:
            raise NotCarried(f"{price.id} has the tax_behavior {price.tax_behavior}; {_BY_HAND}")
        own_name = price.id
        rates = item.tax_rates or subscription.default_tax_rates
        if rates and any(rate.inclusive for rate in rates) != includes_tax:
            includes_tax = not includes_tax
            own_name += "_with_tax" if includes_tax else "_before_tax"
        plan = as_plan(price, self._meters, includes_tax=includes_tax)

        product = price.of_product
        for known_as in (own_name, price.lookup_key, price.nickname, product.id, product.name):
            for name, ours in self._configured.items():
                if known_as and key(name) == key(known_as) and _pricing(ours) == _pricing(plan):
                    return name, plan
        if own_name in self._configured:
            raise NotCarried(
                f"[plans.{own_name}] has another currency, interval, tax or usage price than "
                "Stripe's; correct it, or remove it to be offered one that matches"
            )
        self.offered[own_name] = plan
        return own_name, plan

    def offer(self) -> str:
        """For settlement.toml."""
        tables = []
        for name, plan in sorted(self.offered.items()):
            settings = plan.model_dump(mode="json", exclude_defaults=True)
            lines = [f"{setting} = {_toml(value)}" for setting, value in settings.items()]
            is_bare = name.replace("_", "").isalnum() and name.isascii()
            tables.append("\n".join([f"[plans.{name if is_bare else _toml(name)}]", *lines]))
        return "\n\n".join(tables)


def as_plan(price: Price, meters: Mapping[str, Meter], *, includes_tax: bool = False) -> Plan:
    recurring, currency = price.recurring, price.currency.upper()
    if currency not in CURRENCIES:
        raise NotCarried(f"{price.id} is in {currency}, which Settlement doesn't bill in")
    if not (interval := INTERVALS.get((recurring.interval, recurring.interval_count))):
        every = f"{recurring.interval_count} × {recurring.interval}"
        raise NotCarried(f"{price.id} renews every {every}, not by the month, quarter or year")
    common = {"label": price.of_product.name, "currency": currency, "includes_tax": includes_tax}
    if price.is_metered:
        charge = _charge(price, meters.get(recurring.meter or ""))
        if interval != "month" and charge["model"] != "per_unit":
            raise NotCarried(f"{price.id} counts usage over a {interval}, not a month; {_BY_HAND}")
        return Plan.model_validate(common | {"charges": [charge]})
    kind = f"{recurring.usage_type} and {price.billing_scheme}"
    if kind != "licensed and per_unit" or price.unit_amount_decimal is None:
        raise NotCarried(f"{price.id} is {kind}, so it has no one fee for a seat; {_BY_HAND}")
    fee = _major(price.unit_amount_decimal, price)
    return Plan.model_validate(common | {"fee": fee, "billed": "advance", "interval": interval})


def _charge(price: Price, meter: Meter | None) -> dict[str, object]:
    aggregate = meter and AGGREGATES.get(meter.default_aggregation.formula)
    if not meter or not aggregate or meter.event_time_window:
        raise NotCarried(f"{price.id} has no meter that sums, counts or reads last; {_BY_HAND}")
    charge: dict[str, object] = {"meter": meter.event_name, "aggregate": aggregate}
    if price.billing_scheme == "tiered" and price.tiers and price.tiers_mode in TIERS_MODES:
        tiers = [
            {
                "up_to": tier.up_to,
                "unit_price": _major(tier.unit_amount_decimal, price),
                "flat_fee": _major(tier.flat_amount_decimal, price),
            }
            for tier in price.tiers
        ]
        return charge | {"model": price.tiers_mode, "tiers": tiers}
    amount, packs = _major(price.unit_amount_decimal, price), price.transform_quantity
    if price.billing_scheme == "per_unit" and not packs:
        return charge | {"model": "per_unit", "unit_price": amount}
    if price.billing_scheme == "per_unit" and packs and packs.round == "up":
        size = packs.divide_by
        return charge | {"model": "package", "package_size": size, "package_price": amount}
    raise NotCarried(f"{price.id} prices usage as none of Settlement's models does; {_BY_HAND}")


def _major(amount_minor: Decimal | None, price: Price) -> Decimal:
    """Even Stripe's decimal amounts are in minor units."""
    return (amount_minor or Decimal(0)).scaleb(-CURRENCIES[price.currency.upper()].places)


def _pricing(plan: Plan) -> object:
    """All that a row can't override."""
    charges = [charge.model_dump(exclude={"label"}) for charge in plan.charges]
    return plan.currency, plan.cadence, plan.includes_tax, plan.minimum, charges


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
