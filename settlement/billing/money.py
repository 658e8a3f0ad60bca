"""Exact money. Amounts are integers of a currency's minor unit; rates are decimals."""

import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import cache

from settlement.errors import SettlementError


@dataclass(frozen=True)
class Currency:
    places: int
    minimum_charge_minor: int


# An explicit table, because Stripe's exponents differ from ISO's for some currencies (ISK, UGX).
CURRENCIES = {
    "AUD": Currency(2, 50),
    "CAD": Currency(2, 50),
    "CHF": Currency(2, 50),
    "EUR": Currency(2, 50),
    "GBP": Currency(2, 30),
    "INR": Currency(2, 50),
    "JPY": Currency(0, 50),
    "NZD": Currency(2, 50),
    "SGD": Currency(2, 50),
    "USD": Currency(2, 50),
}


@cache
def home_currency(country: str) -> str | None:
    """A country's own currency, or None if it isn't one that we support."""
    from babel.numbers import get_territory_currencies

    return next((code for code in get_territory_currencies(country) if code in CURRENCIES), None)


def round_half_up(value: Fraction) -> int:
    return scale(value, 1)


def scale(amount: int | Decimal | Fraction, times: int, over: int = 1) -> int:
    """Multiply by a fraction exactly, and then round.

    Halves go away from zero, so a negative line mirrors the positive one.
    """
    top, bottom = amount.as_integer_ratio()  # Whole numbers are many times quicker than Fractions.
    top, bottom = top * times, bottom * over
    whole = (2 * abs(top) + bottom) // (2 * bottom)
    return whole if top >= 0 else -whole


def to_minor(major: Decimal | Fraction, currency: str) -> int:
    return scale(major, 10 ** CURRENCIES[currency].places)


def to_major(amount_minor: int, currency: str) -> Decimal:
    return Decimal(f"{amount_minor}e-{CURRENCIES[currency].places}")


def plain(amount_minor: int, currency: str) -> str:
    """`43.20`: the form for JSON and CSV."""
    return f"{to_major(amount_minor, currency):f}"


def figure(amount_minor: int, currency: str) -> str:
    """`1,440.00`: the form for tables."""
    return f"{to_major(amount_minor, currency):,f}"


def spoken(amount_minor: int, currency: str) -> str:
    """`GBP 1,440.00`: the form for messages."""
    return f"{currency} {figure(amount_minor, currency)}"


def ungrouped(text: str) -> str:
    """`1,000.00` or `1,00,000` without its commas. Any other comma may be a decimal one."""
    is_grouped = re.fullmatch(r"[1-9](\d{0,2}(,\d{3})*|\d?(,\d\d)+),\d{3}(\.\d*)?", text)
    return text.replace(",", "") if is_grouped else text


def parse_amount(text: str, currency: str) -> int:
    """A positive amount that a person typed, which is never rounded."""
    places = CURRENCIES[currency].places
    try:
        major = Decimal(ungrouped(text.strip()))
        if 0 < major < 10**12 and major == round(major, places):
            return to_minor(major, currency)
    except InvalidOperation:
        pass
    raise SettlementError(
        f"{text!r} is not an amount of {currency}. Give a positive number with at most "
        f"{places} decimal places, like {plain(1000, currency)}."
    )
