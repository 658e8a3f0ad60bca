"""Stripe Billing's objects, in the shapes of its SDK's types, for `Sandbox.add_billing`.

Each function takes any further field by its name at Stripe. Run as a module, it adds an example
company to the sandbox at STRIPE_API_BASE.
"""

import os
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from providers.sandbox.handle import Sandbox

Json = dict[str, Any]

VAT = {"id": "txr_vat", "object": "tax_rate", "percentage": 20.0, "inclusive": False}


def noon(day: date | str) -> int:
    return int(datetime.combine(date.fromisoformat(str(day)), time(12), UTC).timestamp())


def price(name: str, amount_minor: int | str | None, every: str = "1 month", **more: Any) -> Json:
    """With `meter`, it is a price for usage."""
    count, interval = every.split()
    meter = more.pop("meter", None)
    return {
        "id": f"price_{name}",
        "object": "price",
        "billing_scheme": "tiered" if "tiers" in more else "per_unit",
        "currency": "gbp",
        "product": {"id": f"prod_{name}", "object": "product", "name": name.title()},
        "recurring": {
            "interval": interval,
            "interval_count": int(count),
            "meter": meter,
            "usage_type": "metered" if meter else "licensed",
        },
        "tax_behavior": "unspecified",
        "unit_amount": amount_minor if isinstance(amount_minor, int) else None,
        "unit_amount_decimal": None if amount_minor is None else str(amount_minor),
    } | more


def meter(event_name: str, formula: str = "sum", **more: Any) -> Json:
    return {
        "id": f"mtr_{event_name}",
        "object": "billing.meter",
        "default_aggregation": {"formula": formula},
        "event_name": event_name,
    } | more


def discount(name: str, start: date | str, end: date | str | None = None, **coupon: Any) -> Json:
    """Further fields are its coupon's."""
    usual: Json = {"id": name, "object": "coupon", "amount_off": None, "percent_off": None}
    usual |= {"duration": "repeating" if end else "forever"}
    return {
        "id": f"di_{name}",
        "object": "discount",
        "start": noon(start),
        "end": end and noon(end),
        "source": {"type": "coupon", "coupon": usual | coupon},
    }


def item(price: Json, quantity: int = 1, **more: Any) -> Json:
    counted = {} if price["recurring"]["meter"] else {"quantity": quantity}
    return {"object": "subscription_item", "price": price, "discounts": [], **counted} | more


def subscription(
    name: str, *items: Json, period: tuple[date | str, date | str], **more: Any
) -> Json:
    """`sub_Name`, of the customer `cus_name`. `period` is the current one."""
    began, renews = map(noon, period)
    dates = {"created": began, "current_period_start": began, "current_period_end": renews}
    own = [{"id": f"si_{name}{n}", **dates} | each for n, each in enumerate(items)]
    return {
        "id": f"sub_{name.title()}",
        "object": "subscription",
        "cancel_at": None,
        "cancel_at_period_end": False,
        "collection_method": "charge_automatically",
        "currency": "gbp",
        "customer": f"cus_{name}",
        "default_tax_rates": [VAT],
        "discounts": [],
        "items": {"object": "list", "data": own, "has_more": False},
        "start_date": began,
        "status": "active",
    } | more


def invoice(name: str, number: str, amount_minor: int, day: date | str, **more: Any) -> Json:
    return {
        "id": f"in_{number}",
        "object": "invoice",
        "amount_remaining": amount_minor,
        "created": noon(day),
        "currency": "gbp",
        "customer": f"cus_{name}",
        "number": number,
        "status": "open",
        "total": amount_minor,
    } | more


def add_company(sandbox: Sandbox, today: date) -> None:
    """An annual customer with a coupon, a monthly one who renews today, a trial and a debt."""

    def ago(days: int) -> date:
        return today - timedelta(days)

    for name in ("annual", "monthly", "trial", "debtor"):
        sandbox.set_customer(
            f"cus_{name}",
            methods=["pm_card_visa"],
            name=f"{name.title()} Example Ltd",
            email=f"{name}@example.com",
            address={"line1": "1 Example Street", "city": "Leeds", "country": "GB"},
            balance=-1500 if name == "monthly" else 0,
            currency="gbp",
        )
    team, yearly = price("team", 3100), price("yearly", 36000, "1 year")
    coupon = discount("LOYAL", ago(100), percent_off=25)
    in_trial: Json = {"status": "trialing", "trial_end": noon(ago(-10))}
    on_terms: Json = {"collection_method": "send_invoice", "days_until_due": 30}
    sandbox.add_billing(
        subscription("annual", item(yearly, 10), period=(ago(100), ago(-265)), discounts=[coupon]),
        subscription("monthly", item(team, 3), period=(ago(30), today)),
        subscription("trial", item(team), period=(ago(4), ago(-10)), **in_trial),
        subscription("debtor", item(yearly), period=(ago(60), ago(-305)), **on_terms),
        invoice("debtor", "OLD-0042", 43200, ago(60), due_date=noon(ago(30))),
    )


if __name__ == "__main__":
    add_company(Sandbox.attach(os.environ.get("STRIPE_API_BASE", "")), datetime.now(UTC).date())
