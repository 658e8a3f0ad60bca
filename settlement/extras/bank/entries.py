"""What the readers of OFX, MT940 and CAMT.053 give back."""

from typing import NamedTuple


class Entry(NamedTuple):
    """One row, under the names of a statement's columns."""

    date: str
    amount: str
    """With a decimal point, and a minus sign for money going out."""
    currency: str
    id: str
    reference: str
    status: str = ""


class Unreadable(Exception):
    """Says what is wrong with the file."""
