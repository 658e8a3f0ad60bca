"""What waits, for a person to read or for a script."""

import json
import shlex
from dataclasses import asdict
from datetime import UTC, datetime

from settlement.ledger.tools import Call, Ledger


def show(ledger: Ledger, *, declined: bool) -> None:
    lists = [
        ("Waiting for approval", ledger.waiting(), ["approve {}", "reject {} --why TEXT"]),
        (
            "Unknown: look at the receiver first",
            ledger.unknown(),
            ["settle {} --result TEXT", "retry {}"],
        ),
        ("Declined", ledger.declined() if declined else [], ["retry {}"]),
    ]
    for title, calls, commands in lists:
        if calls:
            say(f"{title}:")
        for call in calls:
            _show_call(call, commands)
    if stopped := ledger.over_budget():
        say("Over budget:")
    for thread_id in stopped:
        say(f"  settlement-ledger reset-budget {shlex.quote(thread_id)} --by NAME")
    if not (stopped or any(calls for _, calls, _ in lists)):
        say("Nothing waits for a person.")
    if decided := ledger.resumable():
        say(f"Decided, and not yet resumed: {', '.join(decided)}")


def _show_call(call: Call, commands: list[str]) -> None:
    place = ", ".join(threads_of(call)) or "no conversation"
    say(f"  {call.tool}, in {place}, since {call.since.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
    for name, value in call.arguments.items():
        say(f"    {name} = {json.dumps(value, ensure_ascii=False)}")
    if call.note:
        say(f"    {call.note}")
    for command in commands:
        say(f"    $ settlement-ledger {command.format(shlex.quote(call.id))} --by NAME")
    say("")


def as_json(ledger: Ledger) -> str:
    lists = {
        "waiting": [asdict(call) for call in ledger.waiting()],
        "unknown": [asdict(call) for call in ledger.unknown()],
        "declined": [asdict(call) for call in ledger.declined()],
        "over_budget": ledger.over_budget(),
        "resumable": ledger.resumable(),
    }
    return json.dumps(lists, indent=2, default=datetime.isoformat)


def threads_of(call: Call) -> list[str]:
    return [each for each in (call.thread_id, *call.other_thread_ids) if each]


def say(line: str) -> None:
    print(printable(line))


def printable(line: str) -> str:
    """A model wrote much of this, and a control character could hide an amount from a reviewer."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
