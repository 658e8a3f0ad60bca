"""The ways in which a payer may write an invoice's number, or their own name."""

import re
from collections.abc import Iterator

from settlement.billing.remittance import words_in

_LEGAL_FORMS = {"ltd", "limited", "plc", "llp", "llc", "inc", "pvt", "private", "gmbh", "bv", "sa"}


def of_invoice(number: str) -> Iterator[str]:
    """Each way to write an invoice's number.

    A short number with no letters could be anything, so only counts after a word.
    """
    if len(number) > 5 or not number.isdecimal():
        yield number
    yield from (f"{word}{number}" for word in ("inv", "invoice", "invno", "invoiceno"))


def of_account(account: str, name: str) -> Iterator[str]:
    words = words_in(name)
    while words and words[-1] in _LEGAL_FORMS:
        words.pop()
    for spelling in (account, name, " ".join(words)):
        if len(re.findall(r"[^\W\d_]", spelling)) > 2:
            yield spelling
