"""What can be done about each thing that waits for a person: its words, command and result.

The command line and the dashboard both read this one table.
"""

from dataclasses import dataclass, replace

from settlement.errors import Cause


@dataclass(frozen=True)
class Choice:
    action: str
    """The flag of `resolve`, or else the command's name."""
    label: str
    result: str
    """What will happen. It is shown before the decision, and again to confirm it."""
    command: str

    @property
    def is_resolve(self) -> bool:
        return self.command.startswith(("resolve ", "settlement resolve "))

    def filled(self, **facts: object) -> "Choice":
        command = f"settlement {self.command.format(**facts)}"
        return replace(self, result=self.result.format(**facts), command=command)


def _resolve(action: str, label: str, result: str) -> Choice:
    return Choice(action, label, result, f"resolve {{target}} --{action} --by NAME --reason WHY")


def _reset(options: str) -> Choice:
    command = f"budgets {{period}} {options} --by NAME"
    return Choice("budgets", "Reset the budget", "The next run goes on with it.", command)


_RUN = Choice("run", "Run it again", "It goes on, if the cause has gone.", "run {period}")
_CANCEL = Choice(
    "cancel",
    "Cancel the bill",
    "It is not billed, and whatever was paid goes back.",
    "cancel {bill} --reason WHY",
)
_REDRAFT = Choice(
    "redraft",
    "Work it out again",
    "The draft is dropped, and made again from today's usage, prices and notes.",
    "redraft {bill} --by NAME",
)
_PAID_BACK = "It was paid back another way", "{amount} is booked as returned. Nothing is sent."
_SEND_AGAIN = "Send the refund again", "Stripe is asked to return {amount} to the same card."
_REFUND_AGAIN = Choice("refund_again", *_SEND_AGAIN, "refund {invoice} --amount {figure} {target}")
_HAPPENED = "It is recorded as done, and won't be sent again."
_CHARGE_AFRESH = _resolve(
    "close",
    "Ignore it, and charge again",
    "The month is charged afresh. Unless the {amount} was refunded, the customer pays twice.",
)
_IGNORE_UNPAID = _resolve("close", "Ignore it", "It took no money. The month is charged afresh.")
_IGNORE = _resolve("close", "Ignore it", "The bill stays as it is. Nothing is charged or refunded.")


def _adopt(label: str, result: str) -> Choice:
    return _resolve("adopt", label, f"{result} The customer isn't charged again.")


CHOICES: dict[str, tuple[Choice, ...]] = {
    "approval": (Choice("approve", "Approve", "It goes ahead.", "approve {target} --by NAME"),),
    "old_copy": (
        Choice(
            "restored",
            "Recovery is done",
            "Billing goes on, and each series of numbers carries on after the lost ones. First "
            "enter again the imports, holds, write-offs and payments that the backup lacks.",
            "resolve --restored --by NAME --reason WHY",
        ),
    ),
    # Holds
    "held": (_RUN,),
    Cause.INPUTS: (_RUN, _CANCEL),
    Cause.DRAFT: (_REDRAFT, _CANCEL),
    Cause.REJECTED: (
        _REDRAFT,
        _CANCEL,
        Choice(
            "revoke",
            "Withdraw the rejection",
            "The same draft waits for approval again.",
            "revoke {target} --by NAME",
        ),
    ),
    Cause.NOTE: (
        Choice(
            "dismiss_note",
            "Bill without the note",
            "It is billed as if the note asked for nothing.",
            "dismiss-note {bill} --by NAME",
        ),
    ),
    Cause.ACCOUNT: (
        Choice("release", "Release the account", "It is charged.", "release {account} --by NAME"),
    ),
    "budget": (_reset("--reset {account}"),),
    "model_calls_per_month": (_reset("--reset-month model_calls_per_month"),),
    "charged_per_month": (_reset("--reset-month charged_per_month --currency {currency}"),),
    Cause.PAYMENT: (
        _resolve(
            "close",
            "Give this payment up, and charge again",
            "What is owed is charged afresh. If this payment took money, the customer pays twice.",
        ),
    ),
    Cause.UNWIND: (_RUN, _resolve("done", *_PAID_BACK)),
    Cause.REFUSED: (
        _resolve("done", "It has been done another way", _HAPPENED),
        _resolve("retry", "Try again", "A new attempt is made."),
    ),
    # Calls and mail in doubt
    "unasked": (Choice("reconcile", "Ask Stripe", "Its answer is recorded.", "reconcile"),),
    "unknown": (
        _resolve("done", "It did happen", _HAPPENED),
        _resolve(
            "retry",
            "It didn't happen: try again",
            "It is sent again. If the first one did happen, it happens twice.",
        ),
    ),
    "mail": (
        _resolve(
            "resend",
            "Send it again",
            "It is sent again, if it is still true. If an earlier one arrived, they get two.",
        ),
        _resolve("dismiss", "Don't send it", "It won't be sent, so the customer may have none."),
    ),
    # Refunds that failed, and incidents
    "refund_owed": (_REFUND_AGAIN, _resolve("close", *_PAID_BACK)),
    "refund_unpaid": (
        _REFUND_AGAIN,
        _resolve(
            "close",
            "Give the refund up",
            "The customer doesn't get the {amount}, and no credit note is issued.",
        ),
    ),
    "refund_failed": (_resolve("retry", *_SEND_AGAIN), _resolve("close", *_PAID_BACK)),
    "paid_twice": (_resolve("close", *_PAID_BACK),),
    "stray_refund": (
        _resolve("adopt", "Issue its credit note", "The {amount} is credited. No money moves."),
    ),
    "incident": (
        _resolve("close", "Close it as dealt with", "It leaves this list. No money moves."),
    ),
    # A payment that a restore has lost
    "stray_with_no_bill": (
        Choice("run", "Open its month", "The bill is made, and nobody is charged.", "run {period}"),
        _resolve("close", "Ignore it", "If its month is run, the account is charged afresh."),
    ),
    "stray": (
        _adopt("It pays this bill", "It pays the bill, which is held unless it comes to {amount}."),
        _CHARGE_AFRESH,
    ),
    "stray_for_another_amount": (
        _adopt(
            "It is this bill's, for another amount",
            "The bill is held, until you redraft it to {amount}, or cancel it to refund that.",
        ),
        _CHARGE_AFRESH,
    ),
    "stray_processing": (
        _adopt("It is this bill's payment", "It pays the bill if the bank confirms it."),
        _CHARGE_AFRESH,
    ),
    "stray_unpaid": (
        _resolve(
            "adopt",
            "It was this bill's attempt",
            "It took no money, so the bill is unpaid, and is followed up like any other.",
        ),
        _IGNORE_UNPAID,
    ),
    "stray_under_way": (_adopt("It is this bill's payment", "The bill goes on with it."),),
    "stray_of_a_rebill": (
        _adopt("It pays a corrected bill", "This bill is cancelled, and made again with it."),
        _IGNORE,
    ),
    "stray_beside_another": (_IGNORE,),
}
"""By situation, in the order to offer them. `needs.py` says which situation a need is in."""
