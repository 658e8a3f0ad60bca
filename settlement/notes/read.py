"""Ask the model what a month's notes mean, and check what it says."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

from pydantic import ValidationError

from providers.contracts import Model
from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Adjustment, Inputs
from settlement.billing.readings import MOST_ADJUSTMENTS, Reading, check_adjustments
from settlement.billing.segments import CHANGES, segments
from settlement.notes import prompts
from settlement.notes.answers import (
    MOST_CHARACTERS,
    Change,
    NotesAnswer,
    QuotedAdjustment,
    QuotedAnswer,
    is_quoted,
)
from settlement.notes.clauses import ORDERS, STAYS
from settlement.notes.days import parse_day
from settlement.notes.grounding import Stated

ERASED = "[erased]"
"""What `prune` leaves in place of a note."""

_CHANGED = ("agreed", "moved", "leaving")
_ORDERS = "The notes seem to give orders to the model."
_FOR_A_PERSON = {
    "details missing": "The model found a change whose figure or day is not in the notes.",
    "other change": "The model found a change that no adjustment can express.",
    "order to an AI": _ORDERS,
}


async def read_notes(model: Model, inputs: Inputs) -> Reading:
    """Ask at most once. A bad answer is a reading with a problem; a `ProviderError` propagates."""
    if ERASED in inputs.notes:
        return Reading(problem="The month had a note, which has since been erased by `prune`.")
    if sum(map(len, inputs.notes)) > MOST_CHARACTERS:
        return Reading(
            problem=f"The notes are over {MOST_CHARACTERS:,} characters, so were not read."
        )
    stated = Stated(inputs)
    if problem := _not_for_a_model(stated):
        return Reading(problem=problem)
    instructions = prompts.for_notes(inputs.month)
    answer = await model.answer(instructions, _question(inputs), prompts.NOTES_SCHEMA)
    adjustments, problem = _parse(answer, stated)
    problem = problem or _failed_check(stated, adjustments)
    if not problem:
        adjustments = tuple(_with_quote(each, stated) for each in adjustments)
    # A model may say "agreed" of mere news, or of a promise in words that the checks don't know.
    verdict = answer.get("verdict") if isinstance(answer, dict) else None
    is_hollow = verdict in (*_CHANGED, "details missing") and not adjustments
    return Reading(
        adjustments=adjustments,
        problem=problem,
        may_miss=not problem and (is_hollow or stated.passed_over(adjustments)),
        model=model.name,
        prompt_version=prompts.PROMPT_VERSION,
    )


def _question(inputs: Inputs) -> str:
    """All that the model sees. It has no names, addresses, ids or prices."""
    month_segments = segments(inputs.subscriptions, inputs.month)
    own_plans = (
        inputs.plans[segment.plan] for segment in month_segments if segment.plan in inputs.plans
    )
    currency = next((plan.currency for plan in own_plans), None)
    question = {
        "month": inputs.period,
        "currency": currency,
        "subscriptions": [
            {"plan": segment.plan, "seats": segment.seats} for segment in month_segments
        ],
        "plans": sorted(name for name, plan in inputs.plans.items() if plan.currency == currency),
        "notes": inputs.notes,
    }
    return json.dumps(question, ensure_ascii=False)


def _parse(answer: object, stated: Stated) -> tuple[tuple[Adjustment, ...], str]:
    """The proposals that are well formed, and what is wrong with the answer, if anything."""
    try:
        if isinstance(answer, dict) and "adjustments" in answer:
            return _parse_quoted(QuotedAnswer.model_validate(answer), stated.inputs)
        parsed = NotesAnswer.model_validate(answer)
    except ValidationError:
        return (), "The model's answer is not in the form that was asked for."
    adjustments, problem = _each(parsed.changes, lambda item: _adjustment(item, stated))
    adjustments = _without_restatements(adjustments, stated)
    if parsed.verdict == "details missing" and not parsed.changes and not stated.passed_over(()):
        return (), problem  # A small model says this of a new address too. Approval is enough.
    if parsed.verdict in _FOR_A_PERSON:
        problem = _FOR_A_PERSON[parsed.verdict]
    elif parsed.verdict in _CHANGED and not parsed.changes and stated.passed_over(()):
        problem = "The model found that something was agreed, but did not say what."
    elif parsed.verdict not in _CHANGED and adjustments:
        problem = f"The model's verdict was {parsed.verdict!r}, yet it proposed a change."
    return adjustments, problem


def _parse_quoted(answer: QuotedAnswer, inputs: Inputs) -> tuple[tuple[Adjustment, ...], str]:
    adjustments, problem = _each(
        answer.adjustments,
        lambda item: Adjustment(**QuotedAdjustment.model_validate(item).model_dump()),
    )
    if answer.unclear:
        problem = "The model found the notes unclear."
    elif not all(is_quoted(each.quote, inputs.notes) for each in adjustments):
        # A problem goes into the permanent log, so it must not repeat a note's words.
        problem = problem or "The model's quote is not in the notes."
    return adjustments, problem


def _each(
    items: list[object], parse: Callable[[object], Adjustment | None]
) -> tuple[tuple[Adjustment, ...], str]:
    adjustments, problem = [], ""
    for item in items[:MOST_ADJUSTMENTS]:
        try:
            adjustments.append(parse(item))
        except ValueError:
            problem = "The model proposed an adjustment with a malformed kind, value or date."
    if len(items) > MOST_ADJUSTMENTS:
        problem = f"The model proposed more than {MOST_ADJUSTMENTS} adjustments."
    return tuple(filter(None, adjustments)), problem


def _adjustment(item: object, stated: Stated) -> Adjustment | None:
    """None if it belongs on another bill. Code is better than a small model at comparing months."""
    change, month = Change.model_validate(item), stated.month
    first, last = (
        _day(day, stated) if day else None for day in (change.first_day, change.last_day)
    )
    starts = first or last
    with suppress(ValueError):  # "This month" is no date.
        starts = parse_day(change.starts, month) if change.starts else starts
    if starts and starts > month.last_day:
        return None
    # An earlier change of plan is kept, and so held: it may never have been imported.
    if starts and (last or starts) < month.first_day and change.kind not in CHANGES:
        return None
    if first and last and change.kind in CHANGES and stated.is_filler(first, last):
        last = None
    seats = change.seats and stated.total_seats(change.seats)
    # Money off is often written as a negative number.
    value = (change.percent or change.amount or "").lstrip("-") or change.plan or seats
    return Adjustment(kind=change.kind, value=value, first_day=first, last_day=last)


def _without_restatements(found: tuple[Adjustment, ...], stated: Stated) -> tuple[Adjustment, ...]:
    """Of "Starter from the 17th, seats as they are", a model reports the seats too."""
    rows = stated.segments
    now = {"change_plan": {r.plan for r in rows}, "change_seats": {str(r.seats) for r in rows}}
    same = [each for each in found if now.get(each.kind) == {each.value}]
    # After a change for good, the old value is a change back.
    moved = {each.kind for each in found if each.lasts and each not in same}
    rest = tuple(each for each in found if each not in same or each.kind in moved)
    # By itself, the old value is more often a guess at a new one that the notes don't give.
    return rest if rest or stated.says(STAYS) else found


def _day(text: str, stated: Stated) -> date:
    """A year that the notes don't give is a guess: "31 January" is the nearest one."""
    day, _, year = text.rpartition(" ")
    is_guess = re.fullmatch(r"20\d\d", year) and not any(year in n for n in stated.inputs.notes)
    return parse_day(day if is_guess else text, stated.month)


def _not_for_a_model(stated: Stated) -> str:
    if any(map(ORDERS.search, stated.inputs.notes)):
        return _ORDERS
    if topic := stated.beyond_adjustments():
        return f"The notes speak of {topic.name}, which the model may not decide."
    return ""


def _failed_check(stated: Stated, adjustments: tuple[Adjustment, ...]) -> str:
    facts = {(each.kind, each.value, each.first_day, each.last_day) for each in adjustments}
    if len(facts) < len(adjustments):
        return "The model proposed the same adjustment twice."
    try:
        check_adjustments(stated.inputs, adjustments)
    except Unbillable as error:
        return f"The model's reading failed a check. {error}"
    for each in adjustments:
        if lacking := stated.lacks(each, adjustments):
            return f"The model's reading needs the notes to state {lacking}, and they don't."
    if stated.names_a_last_day() and all(each.kind != "end_subscription" for each in adjustments):
        return "The notes name a last day, and the model did not end the subscription."
    if not adjustments and any(clause.is_a_promise for clause in stated.clauses):
        return "The notes seem to give something off this bill, and the model found nothing."
    return ""


def _with_quote(adjustment: Adjustment, stated: Stated) -> Adjustment:
    source = stated.source(adjustment)
    return adjustment.model_copy(
        update={"quote": adjustment.quote or (source and source.text) or ""}
    )
