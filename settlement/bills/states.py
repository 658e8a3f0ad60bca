"""A bill's state machine. This is the only place that changes a bill's state."""

from typing import Literal

from settlement.ledger.sql import Sql

State = Literal[
    "pending",
    "awaiting_approval",
    "invoiced",
    "processing",
    "unpaid",
    "paid",
    "carried",
    "written_off",
    "cancelling",
    "cancelled",
]

TRANSITIONS: dict[State, tuple[State, ...]] = {
    "pending": (
        "awaiting_approval",
        "invoiced",
        "processing",
        "unpaid",
        "paid",
        "carried",
        "cancelling",
    ),
    "awaiting_approval": ("pending", "cancelling"),
    "invoiced": ("paid", "written_off", "cancelling"),
    "processing": ("unpaid", "paid", "carried", "written_off", "cancelling"),
    "unpaid": ("processing", "paid", "carried", "written_off", "cancelling"),
    "paid": ("invoiced", "unpaid", "cancelling"),  # A lost dispute, or a payment reversed.
    "carried": ("cancelling",),
    "written_off": ("paid", "cancelling"),
    "cancelling": ("cancelled",),
    "cancelled": (),
}

OWING: tuple[State, ...] = ("invoiced", "processing", "unpaid")

Closing = Literal["paid", "written_off"]


class IllegalTransition(Exception):
    """A move that the table doesn't allow. It is a bug, and its transaction is rolled back."""


def move(sql: Sql, bill_id: str, to: State, reason: str = "") -> None:
    """Change the bill's state. Staying in one is always allowed, since any step may run again."""
    sql.queue(
        """UPDATE bills SET state = %(to)s, reason = %(reason)s,
               unwinding = coalesce(unwinding, CASE WHEN %(to)s = 'cancelling' THEN %(reason)s END)
           WHERE id = %(id)s AND state = ANY(%(sources)s)""",
        or_else=IllegalTransition(f"{bill_id} can't become {to}"),
        id=bill_id,
        to=to,
        reason=reason,
        sources=[to, *(state for state, onward in TRANSITIONS.items() if to in onward)],
    )


def begin_closing(sql: Sql, bill_id: str, how: Closing | None) -> None:
    """Record how the bill is to be closed.

    The bill keeps its state until its intent is cancelled, so the card can't pay it as well.
    """
    sql.queue("UPDATE bills SET closing = %(how)s WHERE id = %(id)s", id=bill_id, how=how)
