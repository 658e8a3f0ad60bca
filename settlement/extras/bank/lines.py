"""The lines that statements have brought, and which of a new file's lines are among them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, fields
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from settlement.billing.wording import quoted
from settlement.importing.cells import key
from settlement.ledger.sql import Sql

Kind = Literal["payment", "return", "payout"]

REDATED_WITHIN = timedelta(days=14)
"""How far a bank may move a line, as when it clears. Beyond that, an id may have been reused."""


@dataclass
class Line:
    day: date
    amount: Decimal
    """Negative for money going out."""
    reference: str
    currency: str | None = None
    withheld: Decimal = Decimal(0)
    invoice: str | None = None
    account: str | None = None
    bank_id: str | None = None
    id_kind: str = ""
    """The heading of its id. One line has different ids in a bank's different exports."""
    balance: str = ""
    in_doubt: bool = False
    """It may be an earlier line again, so it is never matched without a person."""
    reason: str = ""
    """Why it waits, if it does."""
    kind: Kind = "payment"
    undoes: list[int] = field(default_factory=list)
    """Of a return: the transfers that it takes back."""
    import_id: int = 0
    # These are not given when it is stored.
    id: int = 0
    at: datetime | None = None
    closed_by: str | None = None
    closed_why: str = ""
    number: int = 0
    """Its place in the file."""

    @property
    def words(self) -> str:
        return key(self.reference)

    def __str__(self) -> str:
        amount = f"{self.currency or ''} {abs(self.amount):f}".strip()
        return f"{amount} on {self.day}, {quoted(self.reference)}"

    def is_told_from(self, other: "Line") -> bool:
        """Whether the bank, or the file's own columns, say that they are two lines."""
        pairs = [(self.account, other.account), (self.currency, other.currency)]
        if self.id_kind == other.id_kind:
            pairs.append((self.bank_id, other.bank_id))
        return any(mine and theirs and mine != theirs for mine, theirs in pairs)

    def doubt(self, reason: str) -> None:
        self.in_doubt, self.reason = True, reason


_STORED = [each.name for each in fields(Line)][:-5]


async def select(sql: Sql, condition: str, **params: object) -> list[Line]:
    query = f"SELECT * FROM bank_lines l WHERE {condition} ORDER BY day, id"
    return [Line(**row._asdict()) for row in await sql.all(query, **params)]


async def add(sql: Sql, line: Line) -> None:
    values = ", ".join(f"%({name})s" for name in _STORED)
    query = f"INSERT INTO bank_lines ({', '.join(_STORED)}) VALUES ({values}) RETURNING id"
    line.id = (await sql.one(query, **{name: getattr(line, name) for name in _STORED})).id


def update(sql: Sql, line: Line, **changes: Any) -> None:
    vars(line).update(changes)
    assignments = ", ".join(f"{name} = %({name})s" for name in changes)
    sql.queue(f"UPDATE bank_lines SET {assignments} WHERE id = %(id)s", id=line.id, **changes)


async def like(sql: Sql, lines: list[Line]) -> list[Line]:
    """The stored lines that any of these could be."""
    return await select(
        sql,
        "day = ANY(%(days)s::date[]) OR bank_id = ANY(%(ids)s::text[])",
        days=list({line.day for line in lines}),
        ids=[line.bank_id for line in lines if line.bank_id],
    )


def recognise(lines: list[Line], stored: list[Line], waiting: Collection[int]) -> dict[int, Line]:
    """By position in `lines`, the stored line that each one is. No stored line serves twice.

    A line that can't be told from a stored one, and can't be shown to be it, is put in doubt.
    """
    known: dict[int, Line] = {}

    def pair(by: Callable[[Line], Hashable], fits: Callable[[Line, Line], bool]) -> dict[int, Line]:
        taken, free, found = {each.id for each in known.values()}, defaultdict(list), {}
        for each in stored:
            if each.id not in taken:
                free[by(each)].append(each)
        for index, line in enumerate(lines):
            alike = [] if index in known or by(line) is None else free[by(line)]
            if twin := next((each for each in alike if fits(line, each)), None):
                alike.remove(twin)
                found[index] = twin
        return found

    known |= pair(lambda line: line.bank_id, _has_its_id)
    known |= pair(lambda line: (*_alike(line), line.balance, line.invoice), _could_be)
    known |= pair(
        _alike, lambda line, old: _could_be(line, old) and not _differs(line, old, waiting)
    )
    for index, old in pair(_alike, _could_be).items():
        if lines[index].balance and old.balance not in ("", lines[index].balance):
            lines[index].doubt(f"it may be line {old.id} again, though the balance differs")
    for index, old in pair(lambda line: line.bank_id, _shares_its_id).items():
        lines[index].doubt(f"it has the bank's id of line {old.id}, which is {old}")
    return known


def _alike(line: Line) -> tuple[object, ...]:
    return line.day, line.amount, line.words


def _could_be(line: Line, old: Line) -> bool:
    return not line.is_told_from(old)


def _differs(line: Line, old: Line, waiting: Collection[int]) -> bool:
    """Giving another invoice to a line that waits is a correction."""
    is_moved = line.balance and old.balance not in ("", line.balance)
    is_for_another = (
        line.invoice and old.invoice not in (None, line.invoice) and old.id not in waiting
    )
    return bool(is_moved or is_for_another)


def _has_its_id(line: Line, old: Line) -> bool:
    if line.amount != old.amount or line.is_told_from(old):
        return False
    is_redated = line.words == old.words and abs(line.day - old.day) <= REDATED_WITHIN
    return line.day == old.day or is_redated


def _shares_its_id(line: Line, old: Line) -> bool:
    """Some banks number each file's lines from 1, so the id alone shows nothing."""
    is_close = line.amount == old.amount or (line.day, line.words) == (old.day, old.words)
    return is_close and line.amount * old.amount > 0 and _could_be(line, old)
