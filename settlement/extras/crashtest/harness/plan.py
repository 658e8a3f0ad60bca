"""What to test, and the faults that it is put through."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from settlement.extras.crashtest.harness.effects import Effect, Rules
from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.services import Service

Fault = Literal["request_held", "reply_held", "after_reply", "two_resumes", "frozen"]
KeyMode = Literal["honoured", "forgotten"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
KEY_MODES: tuple[KeyMode, ...] = get_args(KeyMode)

KEY_HEADER = "Idempotency-Key"
TIMEOUT = 30
FREEZE = 5
REPORTED = 3
"""The exit code of a program that has stopped to tell a person."""


@dataclass(frozen=True)
class Plan:
    command: Sequence[str]
    resume: Sequence[str]
    services: Sequence[Service]
    rules: Rules
    key_header: str
    timeout: float
    freeze: float
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Strike:
    """One fault, at one effect."""

    effect: Effect
    fault: Fault
    keys: KeyMode

    def __str__(self) -> str:
        return f"{self.effect.number}:{self.fault}:{self.keys}"


def words(command: str | Sequence[object]) -> list[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError:
        raise NoVerdict("A quotation mark in the command is never closed.") from None
