"""The shape of invoice and credit note numbers. The store hands out the sequence."""

import re
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from settlement.billing.parties import Seller

Kind = Literal["invoice", "credit_note"]

GST_CHARACTERS = 16
_MOST_DIGITS = 18  # what a bigint holds

_PATTERNS = {"invoice": "{prefix}-{number:06}", "credit_note": "{prefix}-CN-{number:06}"}
# These two are equally long, so a prefix that fits one fits the other.
_GST_PATTERNS = {
    "invoice": "{prefix}/{fy}/{number:06}",
    "credit_note": "{prefix}/C{fy}/{number:05}",
}


@dataclass(frozen=True)
class Series:
    """A number is `before`, then the sequence padded with zeros to `width`, then `after`."""

    before: str
    width: int
    after: str
    most: int
    """The largest sequence that still makes a legal number."""

    def number(self, sequence: int) -> str:
        return f"{self.before}{sequence:0{self.width}}{self.after}"

    def sequence(self, number: str) -> int | None:
        """The inverse of `number`, or None if that isn't one of this series."""
        digits = number.removeprefix(self.before).removesuffix(self.after)
        found = int(digits) if re.fullmatch("[0-9]{1,18}", digits) else 0
        return found if 0 < found <= self.most and self.number(found) == number else None


def series(seller: "Seller", kind: Kind, day: date) -> Series:
    """The series of a document issued on the seller's local `day`. ValueError for a bad pattern."""
    gst = seller.tax.scheme == "gst"
    chosen = seller.invoice_pattern if kind == "invoice" else seller.credit_note_pattern
    pattern = chosen or (_GST_PATTERNS if gst else _PATTERNS)[kind]
    field = f"{kind}_pattern" if chosen else "invoice_prefix"

    opened = day.year if day.month >= 4 else day.year - 1
    filled = (
        pattern.replace("{prefix}", seller.invoice_prefix)
        .replace("{year}", str(day.year))
        .replace("{fy}", f"{opened % 100:02}{(opened + 1) % 100:02}")
    )
    match = re.fullmatch(r"([^{}]*)\{number(?::0([1-9]|1[0-8])d?)?\}([^{}]*)", filled)
    if not match:
        raise ValueError(
            f"{field}: {filled!r} is not a number pattern; use {{number}} or {{number:06}} once, "
            "with any of {prefix}, {year} and {fy}"
        )
    before, width, after = match[1], int(match[2] or 1), match[3]
    digits = GST_CHARACTERS - len(before + after) if gst else _MOST_DIGITS
    found = Series(before, width, after, most=10 ** max(digits, 0) - 1)

    first, marks = found.number(1), "/-" if gst else "/_.-"
    if not re.fullmatch(f"[A-Za-z0-9][A-Za-z0-9{marks}]{{0,39}}", first):
        raise ValueError(
            f"{field}: {first!r} is not a usable number; start with a letter or a digit, and "
            f"use at most 40 letters, digits and {' '.join(marks)}"
        )
    if width > digits:
        raise ValueError(
            f"{field}: {first!r} has {len(first)} characters and GST allows {GST_CHARACTERS}; "
            "shorten the prefix or the pattern"
        )
    return found
