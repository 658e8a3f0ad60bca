"""CSV and its relatives."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from settlement.errors import SettlementError
from settlement.importing.columns import Columns
from settlement.importing.formats.table import (
    MOST_ROW_CHARACTERS,
    MOST_TITLE_ROWS,
    Record,
    Table,
    likeness,
    under_headings,
)
from settlement.importing.formats.text import TextFile
from settlement.importing.layout import Layout

SEPARATORS = ",;\t|"
_MOST_HEADING_CHARACTERS = 100_000


class Delimited(Table):
    def __init__(self, file: TextFile, columns: Columns) -> None:
        super().__init__(file.path, columns)
        self._file = file
        self.notices += file.notices
        with file.open() as stream:
            top = list(islice(self._lines(stream), MOST_TITLE_ROWS))
        self._layout, self.separator, self._lines_above = max(
            self._candidates(top), key=lambda candidate: likeness(candidate[0])
        )
        columns.check(self._layout, self.path.name)

    def records(self) -> Iterator[Record]:
        return under_headings(self._layout, self._rows())

    def _candidates(self, top: list[str]) -> Iterator[tuple[Layout, str, int]]:
        top = [line[:_MOST_HEADING_CHARACTERS] for line in top] or [""]
        for start in range(len(top)):
            for separator in SEPARATORS:
                lines = top[start : start + 5]  # A quoted heading may wrap.
                reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                layout = self.columns.layout(next(reader))
                yield layout, separator, start + reader.line_num
                if not layout.missing:
                    return

    def _lines(self, stream: io.TextIOWrapper) -> Iterator[str]:
        number = 0
        while line := stream.readline(MOST_ROW_CHARACTERS):
            number += 1
            if len(line) == MOST_ROW_CHARACTERS:
                raise self._too_long(number, "line")
            if number % 1000 == 0:
                self.share_read = self._file.share_read(stream)
            yield line

    def _too_long(self, number: int, what: str) -> SettlementError:
        return SettlementError(
            f"{self.path.name}, line {number}: a {what} may have {MOST_ROW_CHARACTERS:,} "
            "characters at most. Is it the right file?"
        )

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        taken: list[str] = []

        def remembered(lines: Iterator[str]) -> Iterator[str]:
            characters = 0
            for line in lines:
                characters = len(line) + (characters if taken else 0)
                if characters > MOST_ROW_CHARACTERS:
                    raise self._too_long(number, "row")
                taken.append(line)
                yield line

        with self._file.open() as stream:
            lines = remembered(islice(self._lines(stream), self._lines_above, None))
            # Strict, or a quote that is never closed would swallow the rows below it.
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            number = self._lines_above + 1
            while True:
                try:
                    cells = next(reader)
                except StopIteration:
                    return
                except csv.Error as error:
                    cells = self._forgiven(taken, number, error)
                yield number, cells
                number += len(taken)
                taken.clear()

    def _forgiven(self, lines: list[str], number: int, error: csv.Error) -> list[str]:
        """Text or a space after a closing quote is untidy, but leaves no doubt."""
        place = f"{self.path.name}, line {number}"
        if len(lines) == 1 and max(map(len, lines)) > csv.field_size_limit():
            raise SettlementError(
                f"{place}: a cell may have {csv.field_size_limit():,} characters at most. "
                "Shorten it."
            ) from error
        if len(lines) > 1 or lines[0].count('"') % 2:
            raise SettlementError(
                f'{place}: a quote (") opens here and is not closed where its cell ends. '
                'Close it, and write a quote inside a cell twice ("").'
            ) from error
        return next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True))
