"""Small bills, written in a line or two. The month is October 2026 unless a test says otherwise."""

from datetime import date

from hypothesis import settings

from settlement.billing.inputs import Adjustment, DailyUsage, Inputs, Subscription
from settlement.billing.money import plain
from settlement.billing.parties import Customer, Seller

quickly = settings(derandomize=True, max_examples=60, deadline=None, database=None)

UK = Seller(
    name="Example Software Ltd",
    address="1 Example Street\nBirmingham",
    country="GB",
    timezone="Europe/London",
    email="billing@example.com",
    tax_id="GB999999973",
    tax={"scheme": "vat", "percent": "20"},
    invoice_prefix="UK",
)


def but(value, **changes):
    return type(value).model_validate(value.model_dump() | changes)


INDIA = but(
    UK,
    country="IN",
    state="KA",
    tax_id="29AAACE0001A1ZP",
    tax={"scheme": "gst", "percent": "18", "sac": "998315"},
    invoice_prefix="IN",
)
CUSTOMER = Customer(
    name="Sample Ltd", email="sample@example.com", address="2 Sample Road", country="GB"
)


def flat(percent):
    return but(UK, tax={"scheme": "flat", "percent": percent})


def day(when):
    return date(2026, 10, when) if isinstance(when, int) else when


def plan(fee="0", *charges, currency="GBP", **fields):
    return {"currency": currency, "fee": fee, "charges": charges, **fields}


def per_unit(unit_price, meter="calls", **fields):
    return {"meter": meter, "model": "per_unit", "unit_price": unit_price, **fields}


def row(plan="basic", start="2020-01-01", end=None, seats=1, **fields):
    return Subscription(plan=plan, start=day(start), end=day(end), seats=seats, **fields)


def used(quantity, on=1, meter="calls", **fields):
    figures = {"sum": quantity, "count": 1, "max": quantity, "latest": quantity} | fields
    return DailyUsage(meter=meter, day=day(on), **figures)


def adjust(kind, value=None, first=None, last=None, **fields):
    return Adjustment(kind=kind, value=value, first_day=day(first), last_day=day(last), **fields)


def bill(basic=None, *, rows=None, plans=None, **fields):
    """By default, all month on `basic`, which costs 1.00 a day."""
    defaults = {"period": "2026-10", "seller": UK, "customer": CUSTOMER}
    return Inputs(
        account="acct-7",
        timezone="Europe/London",
        subscriptions=[row()] if rows is None else rows,
        plans={"basic": basic or plan("31.00")} | (plans or {}),
        **defaults | fields,
    )


def amounts(lines):
    return [plain(line.amount_minor, "GBP") for line in lines]
