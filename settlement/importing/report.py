"""What became of every row of a file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from settlement.billing.wording import count
from settlement.errors import SettlementError
from settlement.importing.options import Kind

MOST_LISTED = 20


@dataclass(frozen=True, order=True)
class Problem:
    line: int
    column: str
    reason: str

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"line {self.line}{column}: {self.reason}"


@dataclass(frozen=True)
class Change:
    action: Literal["new", "updated", "removed"]
    what: str
    """Whose it is, then its details."""


@dataclass
class Report:
    """Each row is counted once: as new, updated, duplicate, rejected, skipped or unmatched."""

    kind: Kind
    file: str
    dry_run: bool = False
    new: int = 0
    updated: int = 0
    duplicate: int = 0
    rejected: int = 0
    removed: int = 0
    """Stored rows that the file replaced."""
    conflicting: int = 0
    """The duplicates that disagree with the row that was kept."""
    rejections: list[Problem] = field(default_factory=list)
    """The first few. The rejects file has them all."""
    conflicts: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    rejects_file: Path | None = None
    changes: list[Change] = field(default_factory=list)
    skipped: int = 0
    unmatched: list[Problem] = field(default_factory=list)
    """Bank lines that wait for a person."""
    kept: int = 0
    """Bank lines that were stored, whether or not they paid anything."""
    id: int | None = None
    """For `undo-import`. None if nothing was stored."""

    @property
    def rows(self) -> int:
        left_out = self.rejected + self.skipped + len(self.unmatched)
        return self.new + self.updated + self.duplicate + left_out

    @property
    def changed(self) -> bool:
        return bool(self.new or self.updated or self.removed or self.kept)


class Remarks:
    """What the report says about single rows, by topic: the first few, and how many."""

    def __init__(self) -> None:
        self._listed: dict[str, list[str]] = {}
        self._counts = Counter[str]()

    def add(self, topic: str, detail: str) -> None:
        self._counts[topic] += 1
        if detail and self._counts[topic] <= MOST_LISTED:
            self._listed.setdefault(topic, []).append(detail)

    def notices(self) -> list[str]:
        return [
            f"{topic}\n{listed(self._listed[topic], rows)}"
            if topic in self._listed
            else f"{topic} {count(rows, 'row')}."
            for topic, rows in self._counts.items()
        ]


class RowsRejected(SettlementError):
    """Nothing was stored. `report` says what would have become of the other rows."""

    def __init__(self, report: Report, fix: str) -> None:
        self.report = report
        saved = f" The rejected rows are in {report.rejects_file}." if report.rejects_file else ""
        super().__init__(
            f"{report.file}: {report.rejected:,} of {count(report.rows, 'row')} rejected, "
            f"so nothing was imported.\n{listed(report.rejections, report.rejected)}\n{fix}{saved}"
        )


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    """`country DE → GB; tax_id DE136695976 → none`."""
    return "; ".join(
        f"{name} {_shown(old)} → {_shown(after[name])}"
        for name, old in before.items()
        if old != after[name]
    )


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    return ", ".join(text.splitlines()) or "none"


def listed(items: Sequence[object], total: int | None = None) -> str:
    """The first few of `total` items, one to a line."""
    lines = [f"  {item}" for item in items[:MOST_LISTED]]
    if more := (total or len(items)) - len(lines):
        lines.append(f"  and {more:,} more")
    return "\n".join(lines)
