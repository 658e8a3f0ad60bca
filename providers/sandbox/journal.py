"""The sandbox's memory: rows in dictionaries, and every change appended to one file.

A line holds all the changes of one request and is written before the reply, so a SIGKILL
loses a request whole or not at all. There is no fsync: this outlives the process, not the machine.
"""

import fcntl
import json
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from providers.contracts import ProviderError
from providers.sandbox.records import (
    BalanceTransaction,
    Charge,
    Dispute,
    Intent,
    Mail,
    ModelCall,
    Records,
    Refund,
    Request,
)

KEY_LIFETIME_SECONDS = 24 * 3600
_FILE = "journal.jsonl"


class SandboxError(ProviderError):
    """The sandbox could not start, or could not do what it was asked."""


@dataclass(frozen=True)
class Customer:
    id: str
    default_method: str | None
    other_methods: Sequence[str] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """Such as `name` and `address`, in Stripe's shapes."""
    at: float = 0


@dataclass(frozen=True)
class Mandate:
    id: str
    method: str | None = None
    """None for one that suits any."""
    active: bool = True


@dataclass(frozen=True)
class BillingObject:
    """A subscription, a price or another of Stripe Billing's objects."""

    id: str
    json: dict[str, Any]
    at: float = 0


@dataclass(frozen=True)
class SavedReply:
    id: str
    at: float
    generation: int
    request: str
    status: int
    body: str


@dataclass(frozen=True)
class Clock:
    id: str = "clock"
    ahead_seconds: float = 0
    key_generation: int = 0


_RECORDS = (Intent, Charge, Refund, Dispute, Mail, ModelCall, Request)
_OTHERS = (BalanceTransaction, Customer, Mandate, BillingObject, SavedReply, Clock)
_KINDS = {kind.__name__: kind for kind in (*_RECORDS, *_OTHERS)}
Row = TypeVar("Row")
Tables = defaultdict[type, dict[str, Any]]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


class Journal:
    def __init__(self, directory: Path) -> None:
        self.mail_directory = directory / "mail"
        try:
            self.mail_directory.mkdir(parents=True, exist_ok=True)
            self._file = (directory / _FILE).open("ab")
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise SandboxError(
                f"Another sandbox is using {directory}. Stop it, or choose another folder."
            ) from None
        except OSError as error:
            raise SandboxError(
                f"The sandbox cannot write to {directory}: {error.strerror}. Choose another folder."
            ) from None
        self._tables, whole_bytes = _replay(directory)
        self._file.truncate(whole_bytes)
        self._unwritten: list[object] = []

    def table(self, kind: type[Row]) -> dict[str, Row]:
        return self._tables[kind]

    def put(self, row: Row) -> Row:
        self._tables[type(row)][vars(row)["id"]] = row
        self._unwritten.append(row)
        return row

    def commit(self) -> None:
        if self._unwritten:
            changes = [(type(row).__name__, vars(row)) for row in self._unwritten]
            self._unwritten.clear()
            self._file.write(json.dumps(changes).encode() + b"\n")
            self._file.flush()

    def now(self) -> float:
        return time.time() + self._clock.ahead_seconds

    def advance(self, seconds: float) -> None:
        self.put(replace(self._clock, ahead_seconds=self._clock.ahead_seconds + seconds))

    def expire_keys(self) -> None:
        self.put(replace(self._clock, key_generation=self._clock.key_generation + 1))

    def save_reply(self, key: str, request: str, status: int, body: str) -> None:
        self.put(SavedReply(key, self.now(), self._clock.key_generation, request, status, body))

    def saved_reply(self, key: str) -> SavedReply | None:
        saved = self.table(SavedReply).get(key)
        if saved is None or saved.generation != self._clock.key_generation:
            return None
        return saved if self.now() - saved.at < KEY_LIFETIME_SECONDS else None

    def erase(self) -> None:
        self._tables.clear()
        self._unwritten.clear()
        self._file.truncate(0)
        shutil.rmtree(self.mail_directory)
        self.mail_directory.mkdir()

    def close(self) -> None:
        self._file.close()

    @property
    def _clock(self) -> Clock:
        return self.table(Clock).get(Clock.id) or Clock()


def read_records(directory: Path) -> Records:
    """From the file, so it works whether the sandbox is running, stopped or killed."""
    tables, _ = _replay(directory)
    return Records(*(tuple(tables[kind].values()) for kind in _RECORDS))


def _replay(directory: Path) -> tuple[Tables, int]:
    tables: Tables = defaultdict(dict)
    path, whole_bytes = directory / _FILE, 0
    try:
        with path.open("rb") as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                for name, fields in json.loads(line):
                    tables[_KINDS[name]][fields["id"]] = _KINDS[name](**fields)
                whole_bytes += len(line)
    except (OSError, ValueError, KeyError, TypeError):
        raise SandboxError(
            f"{path} is missing or is not a sandbox's journal. Start a sandbox in an empty folder."
        ) from None
    return tables, whole_bytes
