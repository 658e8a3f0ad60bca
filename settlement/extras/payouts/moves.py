"""What the books should hold for one payment, payout or fee at Stripe. There is no I/O here.

Billing books a payment when it succeeds and a dispute when it is lost, in the customer's currency.
Stripe moves the money on days of its own, in the currency that it pays out. These moves are the
difference, so where the two agree there is nothing to add but the fee.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

State = Literal["waiting", "suspense", "settled"]


class Move(NamedTuple):
    """A positive amount goes from `book` into `till`."""

    day: date
    event: str
    till: str
    book: str
    currency: str


@dataclass(frozen=True)
class Theirs:
    """A transaction in Stripe's balance."""

    kind: str
    source: str
    day: date
    amount_minor: int
    fee_minor: int
    currency: str
    source_minor: int
    arrived_on: date | None = None
    banked_on: date | None = None
    """The day of a payout's line on the bank statement."""


@dataclass(frozen=True)
class Ours:
    """An entry that billing made for the same money. It is positive if money came in."""

    id: int
    cause: str
    day: date
    till: str
    amount_minor: int
    currency: str


def for_payment(theirs: Sequence[Theirs], ours: Sequence[Ours]) -> tuple[Counter[Move], State]:
    """One of ours, with its refunds and disputes. For another currency's side, see `booking`."""
    moves, disputes = _fees(theirs), {each.source for each in theirs if each.kind == "dispute"}
    lost = [each for each in ours if each.cause.partition("/")[0] in disputes]
    rest = [each for each in ours if each not in lost]
    agreed = [
        _hold(moves, "disputed", [each for each in theirs if each.kind == "dispute"], lost),
        _hold(moves, "in_transit", [each for each in theirs if each.kind != "dispute"], rest),
    ]
    return moves, "settled" if all(agreed) else "waiting"


def _hold(moves: Counter[Move], book: str, theirs: list[Theirs], ours: list[Ours]) -> bool:
    """Keep in `book` what only one side has counted yet. Return whether they agree in the end."""
    currency = (theirs or ours)[0].currency if theirs or ours else ""
    held_minor = gap_minor = 0
    for day in sorted({each.day for each in theirs} | {each.day for each in ours}):
        for moved in (each for each in theirs if each.day == day):
            moves[Move(day, book, "stripe", book, currency)] += moved.amount_minor
            held_minor += moved.amount_minor
            gap_minor += moved.source_minor
        for entry in (each for each in ours if each.day == day):
            gap_minor -= entry.amount_minor
            if entry.currency == currency:
                moves[Move(day, book, entry.till, book, currency)] -= entry.amount_minor
                held_minor -= entry.amount_minor
        if not gap_minor:  # Whatever is still held is what the customer's currency fetched.
            moves[Move(day, book, "stripe", book, currency)] -= held_minor
            moves[Move(day, "exchanged", "stripe", "exchange", currency)] += held_minor
            held_minor = 0
    return not gap_minor


def for_payout(theirs: Sequence[Theirs]) -> tuple[Counter[Move], State]:
    """It is in transit until the bank statement or Stripe says that it has arrived."""
    sent, *failures = theirs
    if sent.amount_minor > 0 and not failures:  # A debit of the bank account, or an old failure.
        return for_other(theirs, "suspense")
    moves, currency = _fees(theirs), sent.currency
    moves[Move(sent.day, "payout", "stripe", "in_transit", currency)] += sent.amount_minor
    if day := sent.banked_on or (None if failures else sent.arrived_on):
        arrival = Move(max(day, sent.day), "payout_arrived", "bank", "in_transit", currency)
        moves[arrival] -= sent.amount_minor
    for each in failures:
        book = "bank" if sent.banked_on else "in_transit"
        moves[Move(each.day, "payout_failed", "stripe", book, currency)] += each.amount_minor
    return moves, "settled" if day or failures else "waiting"


def for_other(theirs: Sequence[Theirs], book: str) -> tuple[Counter[Move], State]:
    """A fee by itself, or something that isn't ours."""
    moves = _fees(theirs)
    for each in theirs:
        moves[Move(each.day, book, "stripe", book, each.currency)] += each.amount_minor
    left_minor = sum(each.amount_minor for each in theirs)
    return moves, "suspense" if book == "suspense" and left_minor else "settled"


def for_opening(theirs: Sequence[Theirs]) -> tuple[Counter[Move], State]:
    """All that happened before our first month is one balance for each currency."""
    moves, day = Counter[Move](), max(each.day for each in theirs)
    for each in theirs:
        opening = Move(day, "opening_stripe", "stripe", "opening", each.currency)
        moves[opening] += each.amount_minor - each.fee_minor
    return moves, "settled"


def _fees(theirs: Sequence[Theirs]) -> Counter[Move]:
    moves = Counter[Move]()
    for each in theirs:
        fee = Move(each.day, "stripe_fees", "stripe", "stripe_fees", each.currency)
        moves[fee] -= each.fee_minor
    return moves
