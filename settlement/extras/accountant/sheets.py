"""Rows to CSV or JSON, one at a time, so that an export of any length fits in memory."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, TextIO

from providers.text import FORMULA_START

Cell = str | int | Decimal | date | None


@dataclass(frozen=True)
class Sheet:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def records(self) -> list[dict[str, str | int | None]]:
        return [dict(zip(self.columns, map(_json_cell, row), strict=True)) for row in self.rows]


def write_sheet(
    target: TextIO,
    columns: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    format: Literal["csv", "json"],
) -> None:
    """Open a CSV target with `newline=""`, and as `utf-8-sig` if it is meant for Excel."""
    if format == "csv":
        writer = csv.writer(target)
        writer.writerow(map(_csv_cell, columns))
        writer.writerows(map(_csv_cell, row) for row in rows)
        return
    target.write("[")
    for index, row in enumerate(rows):
        record = dict(zip(columns, map(_json_cell, row), strict=True))
        target.write((",\n" if index else "\n") + json.dumps(record, ensure_ascii=False))
    target.write("\n]\n")


def _csv_cell(cell: Cell) -> str | int | None:
    if isinstance(cell, str):
        return FORMULA_START.sub("'", cell.replace("\0", ""))
    return _json_cell(cell)


def _json_cell(cell: Cell) -> str | int | None:
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return cell.isoformat() if isinstance(cell, date) else cell
