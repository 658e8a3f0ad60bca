"""The words of a timeline. What a customer might ask about is told plainly; the rest is detail."""

import re
from collections.abc import Callable
from typing import NamedTuple

from settlement.billing import wording
from settlement.ledger.sql import Row


class Said(NamedTuple):
    text: str
    is_detail: bool = False


Narrator = Callable[[Row], Said]

_DECISIONS = {
    "approved": "{it} approved",
    "rejected": "{it} rejected",
    "revoked": "Decision withdrawn",
    "adjusted": "Adjusted",
    "note_dismissed": "Notes set aside",
    "discount_limited": "Its discount was limited to its dates",
    "redrafted": "To be worked out again from today's data",
    "cancelled": "Bill cancelled",
    "rebilled": "Month to be billed again",
    "written_off": "Write-off asked for",
    "retry_requested": "Another try at the payment asked for",
    "paid_elsewhere": "Payment recorded",
    "payment_reversed": "Recorded payment taken back",
    "refund_requested": "Refund asked for",
    "pay_back_requested": "Credit to be paid back",
    "credit_requested": "Credit note asked for",
    "reissued": "New invoice asked for",
    "resent": "Another copy asked for",
    "account_held": "Account put on hold",
    "account_released": "Account's hold lifted",
    "held": "Held for a person",
    "failed": "Stopped by an error",
    "dispute": "Dispute",
    "brought_in": "Imported as an unpaid invoice of the system before",
}
_RESOLUTIONS = {
    "resend": "Decided to send the mail again",
    "dismiss": "Decided not to send the mail",
    "done": "Confirmed as done",
    "retry": "Decided to try again",
    "adopt": "Matched with Stripe's record",
    "close": "Closed",
}
# The books tell the last three, with their amounts.
_TURNS = {
    "claimed": "{it} picked up",
    "waiting": "{it} waiting",
    "retrying": "{it} to be tried again",
    "drained": "{it} paused by an orderly stop",
    "finished": "{it} finished",
    "step_begun": "Added step begun",
    "step_done": "Added step done",
    "undo_noted": "Added step can be undone",
    "undo_done": "Added step undone",
    "dispute_lost": "Seen at Stripe",
    "refund_failed": "Seen at Stripe",
    "stray_refund": "Seen at Stripe",
}

MAIL = {
    "receipt": "receipt",
    "invoice_mail": "invoice",
    "reminder": "reminder",
    "payment_failed": "failed-payment notice",
    "credit_note": "credit note",
}
_CALLS = {
    "create": "payment set-up",
    "confirm": "charge",
    "cancel": "payment cancellation",
    "refund_rest": "refund",
    "restore_balance": "undoing of credit and write-offs",
    "credit_invoice": "crediting of the invoice",
    "drop_mail": "withdrawal of unsent mail",
}
_STEPS = {
    "claimed": "{it} started",
    "succeeded": "{it} done",
    "pending": "{it} sent, and waiting for the bank",
    "rejected": "{it} failed",
    "unknown": "{it} got no answer, so it may or may not have gone through",
    "unsent": "{it} couldn't be sent",
    "replayed": "{it} already on record, so not repeated",
    "superseded": "{it} may be tried afresh",
}

# By event: what to call it, and what to call a negative one.
_ENTRIES = {
    "received": ("Payment received", "Payment reversed"),
    "refund": ("Refunded",) * 2,
    "refund_failed": ("The refund failed, and the money came back",) * 2,
    "dispute": ("Dispute lost, and the payment taken back",) * 2,
    "dispute_won": ("Dispute overturned, and the payment restored",) * 2,
    "withheld": ("Tax withheld by the customer", "Tax withheld reversed"),
    "written_off": ("Written off", "Write-off reversed"),
    "credit_used": ("Paid from the account's credit", "Added to the account's credit"),
    "carried": ("Carried to a later invoice", "Carried amount added to this invoice"),
}


def call_name(kind: str) -> str:
    """What to call an effect, even one that a fork has added."""
    return f"{MAIL[kind]} mail" if kind in MAIL else _CALLS.get(kind, kind.replace("_", " "))


def of_thread(row: Row) -> Said:
    if row.event == "taken_over":
        return Said("Interrupted, and picked up where it had stopped")
    words, detail = (_DECISIONS | _TURNS).get(row.event, row.event.replace("_", " ")), row.detail
    if row.event == "resolved" and (parts := re.fullmatch(r"(\w+):? ?(.*)", detail)):
        words, detail = _RESOLUTIONS.get(parts[1], parts[1]), parts[2]
    it = "mail" if row.kind == "notice" else row.kind.replace("_", " ")
    return _said(words.format(it=it), detail, is_detail=row.event in _TURNS)


def of_question(row: Row) -> Said:
    return _said("Approval asked for", row.question)


def of_effect(row: Row) -> Said:
    it, detail = call_name(row.kind), "" if row.event == "succeeded" else row.detail
    match row.event:
        case "succeeded" if row.kind in MAIL:
            is_itself = row.kind in ("invoice_mail", "credit_note")
            about = f"{MAIL[row.kind]} {'' if is_itself else 'for '}{row.document}"
            return _said(f"{about} emailed{f' to {row.recipient}' if row.recipient else ''}")
        case "succeeded" if row.kind == "cancel":
            return Said("Payment cancelled at Stripe")
        case "succeeded" if row.replayed:
            words = f"{it} found to have gone through, so not repeated"
            return _said(words, is_detail=row.kind == "create")
        case "claimed" if row.replayed:
            return _said(f"{it} sent again, with the same key", is_detail=True)
        case "rejected" if row.previous == "succeeded":  # The books tell of the money's return.
            return _said(f"{it} failed afterwards", is_detail=True)
    is_news = row.event in ("pending", "rejected", "unknown") and row.kind != "cancel"
    return _said(_STEPS[row.event].format(it=it), detail, is_detail=not is_news)


def of_entry(row: Row) -> Said:
    words = _ENTRIES.get(row.event, (row.event.replace("_", " "),) * 2)[row.amount_minor < 0]
    way = " outside Stripe" if row.by_bank and row.amount_minor > 0 else ""
    way += f", dated {wording.span(row.other_day, row.other_day)}" if row.other_day else ""
    return _said(f"{words}{way}{f' ({row.reference})' if row.reference else ''}")


def of_document(row: Row) -> Said:
    against = f" against {row.corrects}" if row.corrects else ""
    instead = f" in place of {row.replaces}" if row.replaces else ""
    return _said(f"{row.kind.replace('_', ' ')} {row.number} issued{against}{instead}")


def _said(words: str, detail: str = "", *, is_detail: bool = False) -> Said:
    text = f"{words}: {detail}" if detail else words
    return Said(text[:1].upper() + text[1:], is_detail)
