"""Numbers, names and dates as they read on an invoice line or in a message."""

import re
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from functools import lru_cache

from settlement.billing.money import CURRENCIES, to_major
from settlement.billing.periods import DAY

_CAPITALS = {"ai", "api", "cpu", "gb", "gpu", "mb", "sms", "tb", *map(str.lower, CURRENCIES)}
_THOUSANDS = re.compile(r"(?<=\d)(?=(?:\d{3})+$)")
_LAKHS = re.compile(r"(?<=\d)(?=(?:\d{2})*\d{3}$)")


def number(value: Decimal | int, currency: str = "", places: int = 0) -> str:
    """Every digit that matters, grouped as people who pay in that currency group them."""
    whole, _, fraction = f"{Decimal(value):f}".partition(".")
    fraction = fraction.rstrip("0").ljust(places, "0")
    whole = (_LAKHS if currency == "INR" else _THOUSANDS).sub(",", whole)
    return f"{whole}.{fraction}" if fraction else whole


def rate(major: Decimal, currency: str) -> str:
    """`29.00` or `0.0015`: a price is padded, never rounded."""
    return number(major, currency, CURRENCIES[currency].places)


def amount(amount_minor: int, currency: str) -> str:
    return rate(to_major(amount_minor, currency), currency)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


@lru_cache(1024)
def title(name: str) -> str:
    """`api_calls` as `API calls`."""
    words = re.split(r"[-_ ]+", name)
    text = " ".join(word.upper() if word in _CAPITALS else word for word in words).strip()
    return text[:1].upper() + text[1:]


def prorated(price: Decimal, currency: str, days: int, of: int, seats: int = 1) -> str:
    each = "" if seats == 1 else f" × {number(seats, currency)} seats"
    return f"{rate(price, currency)}{each} × {days}/{of} days"


def with_reasons(reasons: Iterable[str]) -> str:
    """` (Outage; Goodwill)`, to follow a description."""
    given = "; ".join(dict.fromkeys(filter(None, reasons)))
    return f" ({given})" if given else ""


def days(chosen: Iterable[date]) -> str:
    """`3 to 5, 9 and 20 October 2026`, or `1 September 2026 to 28 February 2027`."""
    return _days(frozenset(chosen))


@lru_cache(1024)  # Most of a month's lines are for the same days.
def _days(found: frozenset[date]) -> str:
    starts = sorted(day for day in found if day - DAY not in found)
    ends = sorted(day for day in found if day + DAY not in found)
    pairs = zip(starts, ends, strict=True)
    if (starts[0].year, starts[0].month) == (ends[-1].year, ends[-1].month):
        runs = [f"{a.day}" if a == b else f"{a.day} to {b.day}" for a, b in pairs]
        runs[-1] += f" {ends[-1]:%B %Y}"
    else:
        runs = [span(a, b) for a, b in pairs]
    return " and ".join(filter(None, [", ".join(runs[:-1]), runs[-1]]))


def span(first: date, last: date) -> str:
    start = (
        f"{first.day}"
        if first.replace(day=1) == last.replace(day=1)
        else f"{first.day} {first:%B %Y}"
    )
    return f"{start} to " * (first != last) + f"{last.day} {last:%B %Y}"
