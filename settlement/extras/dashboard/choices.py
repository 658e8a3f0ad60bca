"""What each button on a card says, what pressing it does, and how that is confirmed."""

from typing import NamedTuple

from settlement.corrections.refunds import Ticket
from settlement.errors import Cause
from settlement.reports.needs import Need


class Choice(NamedTuple):
    label: str
    effect: str
    done: str
    """Both take `{amount}`, and this one `{target}`."""


_PAID_BACK = Choice(
    "It was paid back another way",
    "Books {amount} as returned from the bank. Nothing is sent.",
    "Booked the money for the {target} as paid back from the bank.",
)
_HAPPENED = Choice(
    "It did happen",
    "Records it as done, and doesn't send it again.",
    "Recorded that it did happen, for the {target}. It won't be sent again.",
)
_REFUND_AGAIN = Choice(
    "Send the refund again",
    "Asks Stripe to return {amount} to the same card.",
    "The refund of {amount} will be tried again.",
)
_REDRAFT = Choice(
    "Work it out again",
    "Drops the draft, and reads today's usage, prices and notes.",
    "The {target} will be worked out again from today's data.",
)

# By the need's cause, or else its kind, and the action.
_CHOICES: dict[tuple[str, str], Choice] = {
    ("mail", "resend"): Choice(
        "Send it again",
        "To the address shown. If an earlier one did arrive, the customer gets two.",
        "The mail about the {target} will be sent again.",
    ),
    ("mail", "dismiss"): Choice(
        "Don't send it",
        "Nothing more is sent, so the customer may have none.",
        "The mail about the {target} won't be sent again.",
    ),
    ("unknown", "done"): _HAPPENED,
    ("unknown", "retry"): Choice(
        "It didn't happen: try again",
        "Look at Stripe first. If the first one did happen, it now happens twice.",
        "Recorded that it didn't happen, for the {target}. It will be tried again.",
    ),
    (Cause.REFUSED, "done"): _HAPPENED._replace(label="It has been done another way"),
    (Cause.REFUSED, "retry"): Choice(
        "Try again",
        "Makes a new attempt.",
        "What was refused for the {target} will be tried again.",
    ),
    (Cause.PAYMENT, "close"): Choice(
        "Give this payment up, and charge again",
        "Charges what is owed afresh. If this payment did take money, the customer pays twice.",
        "Gave up the payment for the {target}. What is owed will be charged afresh.",
    ),
    (Cause.UNWIND, "done"): _PAID_BACK._replace(
        effect="Books the refund as paid from the bank, and lets the cancellation finish."
    ),
    (Cause.NOTE, "dismiss_note"): Choice(
        "Bill without the note",
        "Bills as if the note asked for nothing.",
        "Set aside the note on the {target}.",
    ),
    (Cause.REJECTED, "revoke"): Choice(
        "Withdraw the rejection",
        "The same draft waits for approval again.",
        "Withdrew the rejection. The {target} waits for approval again.",
    ),
    (Cause.REJECTED, "redraft"): _REDRAFT,
    (Cause.DRAFT, "redraft"): _REDRAFT,
    ("stray_payment", "adopt"): Choice(
        "It pays this bill",
        "Counts the {amount} towards this bill. The customer isn't charged again.",
        "The {amount} now pays the {target}. The customer isn't charged again.",
    ),
    ("stray_payment", "close"): Choice(
        "Ignore it, and charge again",
        "Charges the month afresh. Unless the {amount} was refunded, the customer pays twice.",
        "Ignored the payment of {amount}. The {target} will be charged afresh.",
    ),
    ("stray_refund", "adopt"): Choice(
        "Issue its credit note",
        "Credits the {amount} that was refunded at Stripe. No money moves.",
        "Credited the refund of {amount} on the {target}.",
    ),
    ("refund_failed", "retry"): _REFUND_AGAIN,
    ("refund_failed", "close"): _PAID_BACK,
    ("paid_twice", "close"): _PAID_BACK,
    ("refund", "refund_again"): _REFUND_AGAIN,
    ("refund", "close"): _PAID_BACK,
    ("incident", "close"): Choice(
        "Close it as dealt with",
        "Takes it off this list. No money moves.",
        "Closed the incident on the {target}.",
    ),
}
_GIVE_UP_REFUND = Choice(
    "Give the refund up",
    "The customer doesn't get the {amount}, and no credit note is issued.",
    "Gave up the {target}.",
)
# Cleared by a command other than `resolve`, so not among a need's own actions.
_OTHER_ACTIONS = ("refund_again", "dismiss_note", "revoke", "redraft")


def for_need(need: Need, refund: Ticket | None) -> dict[str, Choice]:
    """By action, in the order to offer them."""
    about = (need.cause, need.kind) if need.kind in ("held", "incident") else (need.kind,)
    others = () if need.kind == "held" and refund else _OTHER_ACTIONS
    found = {}
    for action in (*others, *need.actions):
        if known := [_CHOICES[each, action] for each in about if (each, action) in _CHOICES]:
            found[action] = known[0]
    if need.kind == "refund" and refund and not refund.credit_note:
        found["close"] = _GIVE_UP_REFUND
    return found
