"""CSV as banks write it: perhaps with no heading row, or with bare commas in its last column."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise, permutations

from settlement.errors import SettlementError
from settlement.importing.cells import clean
from settlement.importing.formats.delimited import SEPARATORS, Delimited
from settlement.importing.formats.table import Record
from settlement.importing.layout import Layout

_DATE = re.compile(r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}([ T]\d\d?:.*)?|20\d{6}")
_FIGURE = re.compile(r"[-−+(£€$₹ ]*\d[\d,.' ]*[-)£€ ]*([CD]R)?", re.IGNORECASE)
_TAIL_OF_A_FIGURE = re.compile(r"\d{1,3}(\.\d+)?")


class BankCsv(Delimited):
    def records(self) -> Iterator[Record]:
        for record in super().records():
            yield _rejoined(record, self.separator) if record.fault else record

    def _candidates(self, top: list[str]) -> Iterator[tuple[Layout, str, int]]:
        headed = list(super()._candidates(top))
        yield from headed
        if not all(layout.missing for layout, _, _ in headed):
            return
        for separator in SEPARATORS:
            rows = _rows(top, separator)
            dated = {n: row for n, row in rows.items() if any(map(_DATE.fullmatch, row))}
            width = max(map(_filled, dated.values()), default=0)
            # A title is narrower than the rows. Anything as wide is headings that we don't know.
            start = next((n for n, row in rows.items() if _filled(row) >= min(width, 3)), 0)
            rows_below = [row for n, row in dated.items() if n >= start]
            if start in dated and (headings := self._name(rows_below)):
                self.notices.append(
                    f"It has no heading row, so was read as: {', '.join(headings)}."
                )
                yield self.columns.layout(headings), separator, start
                return

    def _name(self, rows: list[list[str]]) -> list[str]:
        """Headings for these rows, by what each column holds. Empty if they aren't a statement."""
        columns = list(zip(*rows, strict=False))
        dates = [n for n, cells in enumerate(columns) if _mostly(_DATE, cells)]
        figures = [
            n for n, cells in enumerate(columns) if _mostly(_FIGURE, cells) and n not in dates
        ]
        if not dates or not figures:
            return []
        names = {dates[0]: "date"} | self._name_figures(columns, figures)
        texts = iter(("reference", "description", "details", "memo", "narrative", "particulars"))
        for n, cells in enumerate(columns):
            if _mostly(re.compile("[CD]R?|credit|debit", re.IGNORECASE), cells):
                names[n] = "direction"
            elif _mostly(re.compile("GBP|EUR|USD|INR"), cells):
                names[n] = "currency"
            elif n not in (*dates, *figures):
                names[n] = next(texts, "")
        return [names.get(n) or f"column {n + 1}" for n in range(len(columns))]

    def _name_figures(self, columns: list[tuple[str, ...]], figures: list[int]) -> dict[int, str]:
        """Of several columns, only a running balance can show which is which."""
        if len(figures) == 1:
            (n,) = figures
            # Beside an empty column, unsigned figures could as well be the money going out.
            is_signed = any(_value(cell) < 0 for cell in columns[n])
            if is_signed or all(map(any, columns[max(n - 1, 0) : n + 2])):
                return {n: "amount"}
        roles = {2: ("amount", "balance"), 3: ("paid_in", "paid_out", "balance")}.get(len(figures))
        fitting = [
            dict(zip(order, roles, strict=True))
            for order in (permutations(figures) if roles else ())
            if roles and _runs_on([columns[n] for n in order])
        ]
        if len(fitting) != 1:
            raise SettlementError(
                f"{self.path.name} has no heading row, and nothing shows which column is the money "
                "that came in. Add a first row that names them, like: "
                "date,reference,paid_out,paid_in,balance"
            )
        return fitting[0]


def _rows(top: list[str], separator: str) -> dict[int, list[str]]:
    """By the number of lines above each."""
    reader, rows, above = csv.reader(top, delimiter=separator, skipinitialspace=True), {}, 0
    with suppress(csv.Error):
        for row in reader:
            rows[above], above = list(map(clean, row)), reader.line_num
    return rows


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    """Not all, so that a bad cell is rejected by its line."""
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > _filled(cells)


def _runs_on(columns: list[tuple[str, ...]]) -> bool:
    """Whether the last is the running balance of money in and out, with either end on top."""
    rows = [list(map(_value, cells)) for cells in zip(*columns, strict=True)]
    moves = [(row[0] - sum(map(abs, row[1:-1])), row[-1]) for row in rows]
    return (
        len(moves) > 1
        and all(columns[-1])
        and any(
            all(before + moved == after for (_, before), (moved, after) in pairwise(each))
            for each in (moves, moves[::-1])
        )
    )


def _value(text: str) -> Decimal:
    """Good enough to test a balance with. The amounts themselves are read as any number is."""
    whole, *part = re.split(r"[.,](?=\d\d?(?:\D*)$)", text)
    digits = ".".join(re.sub(r"\D", "", each) or "0" for each in (whole, *part))
    return Decimal(digits) * (-1 if re.search(r"[-−(]|DR", text, re.IGNORECASE) else 1)


def _rejoined(record: Record, separator: str) -> Record:
    """Extra cells belong to a last column of text, unless a figure may have been cut in two."""
    layout, cells = record.layout, list(record.cells)
    last = max(index for index, heading in enumerate(layout.headings) if heading)
    if last not in (place.index for place in layout.places.get("reference", [])):
        return record
    for column in ("amount", "paid_in", "paid_out", "balance"):
        for place in layout.places.get(column, []):
            is_whole = re.fullmatch(r"\D*\d+", cells[place.index])
            if is_whole and _TAIL_OF_A_FIGURE.fullmatch(cells[place.index + 1]):
                return record
    return Record(record.line, [*cells[:last], f"{separator} ".join(cells[last:])], layout)
