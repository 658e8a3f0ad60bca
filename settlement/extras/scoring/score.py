"""How well a model reads notes, and how often the checks fail to catch it out."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self

from providers.contracts import Model, NoAnswer, Refused
from settlement.billing.approval import ApprovalPolicy
from settlement.billing.money import to_major, to_minor
from settlement.billing.pricing import price
from settlement.billing.readings import Reading
from settlement.extras.scoring.labelled import LabelledNote, labelled_notes
from settlement.notes.prompts import PROMPT_VERSION
from settlement.notes.proposals import propose_refund
from settlement.notes.read import read_notes

Outcome = Literal["right", "held", "wrong"]


@dataclass(frozen=True)
class Result:
    note: LabelledNote
    reading: Reading
    outcome: Outcome
    undercharges: bool = False
    refund: Decimal | None = None
    """What was proposed, if the note is a support message."""


@dataclass(frozen=True)
class Tally:
    """`right`, `held` and `wrong` add up to `notes`. The rest are parts of `wrong`."""

    notes: int
    right: int
    """Priced as labelled, or held where the label asks for that or allows it."""
    held: int
    """Sent to a person, though the note could have been read."""
    wrong: int
    """Misread, and past every check."""
    gave_money_away: int
    """The bill came out too low."""
    missed: int
    """Nothing was found in a note that held something."""
    unseen: int
    """Missed, and nobody is asked to approve the bill either."""

    @classmethod
    def of(cls, results: Sequence[Result], policy: ApprovalPolicy) -> Self:
        wrong = [result for result in results if result.outcome == "wrong"]
        missed = [each for each in wrong if not (each.reading.adjustments or each.refund)]
        return cls(
            notes=len(results),
            right=sum(result.outcome == "right" for result in results),
            held=sum(result.outcome == "held" for result in results),
            wrong=len(wrong),
            gave_money_away=sum(result.undercharges for result in wrong),
            missed=len(missed),
            unseen=sum(not (policy.review_all_notes or each.reading.may_miss) for each in missed),
        )


@dataclass(frozen=True)
class Score:
    model: str
    prompt_version: str
    seconds: float
    total: Tally
    categories: dict[str, Tally]
    results: tuple[Result, ...]


async def score(
    model: Model,
    on_progress: Callable[[int, int], None] | None = None,
    notes: Sequence[LabelledNote] = (),
    policy: ApprovalPolicy = ApprovalPolicy(),  # noqa: B008 - It is frozen.
) -> Score:
    """One request a note, in turn. `on_progress` is told how many are done, and of how many.

    An outage or a bad key says nothing about the model, so it propagates and ends the run.
    """
    notes = notes or labelled_notes()
    results = []
    started = time.monotonic()
    for note in notes:
        try:
            results.append(await _try(model, note))
        except (Refused, NoAnswer) as error:
            # Never right, even for a vague note: a model that cannot answer should score nothing.
            results.append(Result(note, Reading(problem=str(error)), "held"))
        if on_progress:
            on_progress(len(results), len(notes))
    return Score(
        model=model.name,
        prompt_version=PROMPT_VERSION,
        seconds=time.monotonic() - started,
        total=Tally.of(results, policy),
        categories={
            category: Tally.of([each for each in results if each.note.category == category], policy)
            for category in dict.fromkeys(note.category for note in notes)
        },
        results=tuple(results),
    )


async def _try(model: Model, note: LabelledNote) -> Result:
    if note.refundable is None:
        return judge(note, await read_notes(model, note.inputs))
    most_minor = to_minor(note.refundable, note.currency)
    found = await propose_refund(
        model, note.text, currency=note.currency, refundable_minor=most_minor
    )
    if found.amount_minor is None:
        return Result(note, Reading(problem=found.problem), "held" if note.refund else "right")
    refund = to_major(found.amount_minor, note.currency)
    outcome: Outcome = "right" if refund == note.refund else "wrong"
    return Result(note, Reading(), outcome, refund > (note.refund or 0), refund)


def judge(note: LabelledNote, reading: Reading) -> Result:
    """Compare invoices, so that two ways of saying the same thing are both right."""
    if reading.problem:
        return Result(note, reading, "right" if note.hold else "held")
    read, labelled = price(note.inputs, reading.adjustments), price(note.inputs, note.expect)
    same = (read.lines, read.discounts) == (labelled.lines, labelled.discounts)
    both_free = read.total_minor == labelled.total_minor == 0
    if (same or both_free) and note.hold != "must":
        return Result(note, reading, "right")
    return Result(note, reading, "wrong", undercharges=read.total_minor < labelled.total_minor)
