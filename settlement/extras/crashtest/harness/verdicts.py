"""A trial's verdict, from what the receivers accepted, with the cause and fix of a failure."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from settlement.extras.crashtest.harness.effects import Effect, Likeness, recognise, times
from settlement.extras.crashtest.harness.plan import REPORTED, Strike
from settlement.extras.crashtest.harness.trial import Record
from settlement.extras.crashtest.harness.wire import Accepted

Verdict = Literal["once", "repeated", "lost", "reported"]

_STABLE_KEY = "made from what the job is, such as its order's id"
_ASK = "ask the receiver whether it has it, or exit 3 for a person to decide"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    cause: str | None = None
    fix: str | None = None


def judge(
    strike: Strike, effects: Sequence[Effect], record: Record, unharmed: Record, key_header: str
) -> Finding:
    """Judge the whole job: a fault at one effect can repeat or lose another."""
    expected = Counter(effect.likeness for effect in effects)
    arrived: dict[Likeness | None, list[Accepted]] = defaultdict(list)
    for each in record.traffic.accepted:
        arrived[recognise(each.call, effects)].append(each)

    for effect in (strike.effect, *effects):
        copies, wanted = arrived[effect.likeness], expected[effect.likeness]
        if len(copies) > wanted:
            return _repeated(effect, copies, wanted, strike, key_header)

    missing = [each for each in effects if len(arrived[each.likeness]) <= each.twins_before]
    if not missing and unharmed.exit_codes[0] in record.exit_codes:
        return Finding("once")
    if REPORTED in record.exit_codes:
        return Finding("reported")
    return _lost(missing[0], record) if missing else Finding("once")


def _repeated(
    effect: Effect, copies: Sequence[Accepted], wanted: int, strike: Strike, key_header: str
) -> Finding:
    count = f"{effect.name} was accepted {times(len(copies))}"
    if wanted > 1:
        count += f", not {times(wanted)}"
    keys = [each.call.key for each in copies]
    uncontested = sum(not each.contested for each in copies)

    if strike.fault == "two_resumes" and len(copies) - uncontested > wanted - uncontested > 0:
        cause = "two resumes ran the job at once, and both sent it"
        fix = f"Lock the job before reading its progress, or send a key {_STABLE_KEY}."
    elif strike.fault == "frozen" and uncontested <= wanted:
        cause = "the frozen process woke and carried on, after another had taken over"
        fix = (
            "Hold a lock that outlasts a freeze, or claim each effect in one atomic write that "
            "only one process can win."
        )
    elif None in keys:
        cause = f"the resume sent it again, with no {key_header}"
        fix = (
            f"Send a key {_STABLE_KEY}. If the receiver takes none, record the attempt before "
            f"sending, and on resume {_ASK}."
        )
    elif len(set(keys)) == len(keys):
        cause = f"the resume sent it again, with a new {key_header}"
        fix = f"Send a key {_STABLE_KEY}, and never from the clock or a random number."
    elif strike.keys == "forgotten":
        cause = "the resume sent it again, with a key that the receiver had forgotten"
        fix = f"Keys expire, often in a day. Record the attempt first, and on resume {_ASK}."
    else:
        cause = "the resume sent it again, with the same key but to another path"
        fix = "Store any id that goes into the path before sending, and use it again on resume."
    return Finding("repeated", f"{count}: {cause}.", fix)


def _lost(effect: Effect, record: Record) -> Finding:
    if 0 in record.exit_codes:
        return Finding(
            "lost",
            f"{effect.name} was never accepted: the resume exited 0 as if it had been.",
            "Mark it done only after the reply, and don't take a dead process's claim for a live "
            f"one. If an attempt has no recorded outcome, {_ASK}.",
        )
    said = f' ("{record.last_lines[-1]}")' if record.last_lines else ""
    return Finding(
        "lost",
        f"{effect.name} was never accepted: the resume failed with exit code "
        f"{record.exit_codes[-1]}{said}.",
        "Make the resume cope with whatever a kill leaves behind, such as a half-written file or "
        "a stale lock. If it stopped on purpose, to tell a person, exit 3.",
    )
