"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

from openpyxl import Workbook, load_workbook
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from settlement.errors import SettlementError
from settlement.importing.cells import Exact, key
from settlement.importing.columns import MOST_COLUMNS, Columns
from settlement.importing.formats.table import (
    MOST_TITLE_ROWS,
    Record,
    Table,
    likeness,
    under_headings,
)
from settlement.importing.layout import Layout

MOST_UNPACKED_BYTES = 100_000_000
_MOST_ROW_BYTES = 2_000_000
_LAST_ROW = 1_048_576  # Excel's own. openpyxl would count its way to any other.
_ROW = re.compile(rb"<(?:\w+:)?row\b|</(?:\w+:)?sheetData")
_NEVER_CALCULATED = re.compile(
    rb'<c r="([A-Z]+[0-9]+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


class Sheet(Table):
    def __init__(self, path: Path, columns: Columns, sheet: str | None) -> None:
        super().__init__(path, columns)
        with self._workbook(check=True) as workbook:
            names = self._names(workbook, sheet)
            found = {name: self._headings(workbook, name) for name in names}
        fitting = [name for name in names if not found[name][0].missing]
        if len(fitting) > 1:
            raise SettlementError(
                f"{path.name} has {columns.kind} on more than one sheet: {', '.join(fitting)}. "
                f"Import one at a time, like --sheet '{fitting[0]}'."
            )
        self._name = max(names, key=lambda name: likeness(found[name][0]))
        self._layout, self._rows_above = found[self._name]
        columns.check(self._layout, f"{path.name}, sheet {self._name},")

    def records(self) -> Iterator[Record]:
        with self._workbook() as workbook:
            # A remark beside the table can't have pushed cells along, as it could in a CSV.
            rows = self._rows(workbook, self._name, len(self._layout.headings))
            yield from under_headings(self._layout, (r for r in rows if r[0] > self._rows_above))

    @contextmanager
    def _workbook(self, *, check: bool = False) -> Iterator[Workbook]:
        with self.path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it skips.
            try:
                if check:
                    self._check_parts()
                yield load_workbook(file, read_only=True, data_only=True, keep_links=False)
            except SettlementError:
                raise
            except Exception as error:  # openpyxl lets its zip and XML parsers' errors through.
                raise SettlementError(
                    f"{self.path.name} is damaged, or is not an Excel workbook. Save it again as "
                    ".xlsx or CSV."
                ) from error

    def _check_parts(self) -> None:
        with zipfile.ZipFile(self.path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise SettlementError(
                    f"{self.path.name} unpacks to over {MOST_UNPACKED_BYTES // 10**6} MB, the "
                    "limit for a workbook. Save the sheet as CSV."
                )
            for name in archive.namelist():
                if "worksheets/" in name:
                    self._check_sheet(archive.read(name))

    def _check_sheet(self, xml: bytes) -> None:
        starts = (found.start() for found in _ROW.finditer(xml))
        if any(end - start > _MOST_ROW_BYTES for start, end in pairwise(starts)):
            raise self._too_large("wider")
        # Such a cell would read as empty, and an empty `seats` or `end` has a meaning.
        if cell := _NEVER_CALCULATED.search(xml):
            raise SettlementError(
                f"{self.path.name}, cell {cell[1].decode()}: its formula has never been "
                "calculated. Open the workbook in a spreadsheet program and save it."
            )

    def _names(self, workbook: Workbook, wanted: str | None) -> list[str]:
        sheets = workbook.worksheets
        if wanted is None:
            return [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        names = [sheet.title for sheet in sheets]
        if found := [n for n in names if n == wanted] or [
            n for n in names if key(n) == key(wanted)
        ]:
            return found[:1]
        raise SettlementError(
            f"{self.path.name} has no sheet {wanted!r}. Give --sheet one of: {', '.join(names)}."
        )

    def _headings(self, workbook: Workbook, name: str) -> tuple[Layout, int]:
        top = list(self._rows(workbook, name, MOST_COLUMNS, MOST_TITLE_ROWS)) or [(0, [])]
        found = [(self.columns.layout(_trimmed(cells)), line) for line, cells in top]
        fitting = (candidate for candidate in found if not candidate[0].missing)
        return next(fitting, None) or max(found, key=lambda candidate: likeness(candidate[0]))

    def _rows(
        self, workbook: Workbook, name: str, width: int, last_row: int | None = None
    ) -> Iterator[tuple[int, list[str]]]:
        sheet: Any = workbook[name]
        stated_rows = sheet.max_row or 1
        sheet.reset_dimensions()  # Some programs state too few, and the rest would be lost.
        blank = None  # openpyxl gives the same one for every row that the sheet lacks.
        for line, cells in enumerate(sheet.iter_rows(max_col=width, max_row=last_row), start=1):
            if line > _LAST_ROW:
                raise self._too_large("further down")
            if cells is blank or all(cell is EMPTY_CELL for cell in cells):
                blank = cells
            else:
                self.share_read = min(line / stated_rows, 1)
                yield line, [_shown(cell) for cell in cells]

    def _too_large(self, how: str) -> SettlementError:
        return SettlementError(
            f"{self.path.name} has a row that is {how} than a spreadsheet can hold. Save the "
            "sheet as CSV."
        )


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((n for n, cell in enumerate(cells, start=1) if cell.strip()), default=0)]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format:
        value = value.date()  # A day, which a heading like `Date (UTC)` must not move.
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return unescape(str(value))
    # Excel keeps 15 digits. Any after those are binary noise, as in 0.30000000000000004.
    number = Decimal(f"{value:.15g}") if isinstance(value, float) else Decimal(value)
    style = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
    if "%" in style:
        return Exact(f"{(number * 100).normalize():f}%")
    if abs(number) >= 10**15 and isinstance(value, float):
        return Exact(f"{number:E}")
    return Exact(f"{number:f}".zfill(len(style) if set(style) == {"0"} else 0))
