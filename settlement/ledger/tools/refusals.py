"""The ways in which a guarded call ends without a result: for code, and in words for a model."""

import json

from settlement.ledger.attempts import Attempt, Outcome


class Declined(Exception):
    """This call did nothing, and asking again would get the same answer."""


class AlreadyDone(Declined):
    """An earlier call has acted for this identity, in another conversation or on other values."""


class TryLater(Exception):
    """This call did nothing, and may be made again."""


class Unknown(Exception):
    """The call may or may not have acted, and a person has to check."""


class Refusal(Exception):
    """Its text is what a model is told. Code gets `error` raised at it."""

    def __init__(self, words: str, error: Exception | None = None) -> None:
        super().__init__(words)
        self.error = error or Declined(words)


class Unapproved(Refusal):
    def __init__(self, call_id: str, note: str) -> None:
        words = f"Not done yet: it waits for a person to approve {call_id}."
        super().__init__(words, TryLater(f"{words} {note}".strip()))
        self.call_id = call_id
        self.note = note


class InDoubt(Refusal):
    def __init__(self, call_id: str) -> None:
        super().__init__(
            "The outcome is unknown: it may or may not have happened. Don't say that it worked or "
            "that it failed, and don't do it another way. A person has to check.",
            Unknown(f"{call_id} may or may not have happened. A person must settle or retry it."),
        )
        self.call_id = call_id


def not_done(outcome: Outcome) -> Refusal:
    """The tool raised `Declined` or `TryLater`, now or earlier."""
    why = json.loads(outcome.detail)
    if outcome.status == "rejected":
        return Refusal(f"Not done: it was declined. {why}", Declined(why))
    return Refusal(f"Not done, but it can be tried again later. {why}", TryLater(why))


def taken_by(earlier: Attempt) -> Refusal:
    words = (
        "This call was refused, because it can be made only once, and was made with other values. "
        f"That one had the arguments {earlier.request['arguments']}, and was done, with the "
        f"result: {json.loads(earlier.outcome.detail)}"
    )
    return Refusal(words, AlreadyDone(words))


def made_elsewhere(outcome: Outcome) -> Refusal:
    """All that one conversation learns of another's call."""
    if outcome.status != "succeeded":
        return Refusal("Not done: it was declined, in another conversation.")
    words = "It was already done, in another conversation, so this call did nothing more."
    return Refusal(words, AlreadyDone(words))
