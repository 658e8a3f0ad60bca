"""JSON and JSON Lines, read an object at a time so that a large file needs little memory."""

import io
import json
import re
from collections.abc import Iterator
from functools import lru_cache

from settlement.errors import SettlementError
from settlement.importing.cells import JSON, from_json
from settlement.importing.columns import MOST_COLUMNS, Columns
from settlement.importing.formats.table import MOST_ROW_CHARACTERS, Record, Table
from settlement.importing.formats.text import TextFile
from settlement.importing.layout import Layout

_BLANK = re.compile(r"(?:[\s\ufeff\x1a\x1e]|//[^\n]*)*+")
_LIST_OF_OBJECTS = re.compile(r"\[\s*[{\]]")


class Objects(Table):
    """Takes a list of objects, an object that wraps such a list, or one object after another."""

    def __init__(self, file: TextFile, columns: Columns) -> None:
        super().__init__(file.path, columns)
        self._file = file
        self.notices += file.notices
        self._layout = lru_cache(maxsize=200)(self._layout_of)

    def records(self) -> Iterator[Record]:
        with self._file.open() as stream:
            for count, (line, value) in enumerate(self._values(stream)):
                if count % 1000 == 0:
                    self.share_read = self._file.share_read(stream)
                yield self._record(line, value)

    def _layout_of(self, names: tuple[str, ...]) -> Layout:
        layout = self.columns.layout(names)
        layout.missing = []  # Objects differ, so each row answers for what it lacks.
        self.columns.check(layout, self.path.name)
        return layout

    def _record(self, line: int, value: object) -> Record:
        if isinstance(value, dict) and len(value) == 1:
            (inner,) = value.values()
            value = inner if isinstance(inner, dict) else value  # Lago sends {"event": {...}}.
        if isinstance(value, dict):
            return Record(line, list(map(from_json, value.values())), self._layout(tuple(value)))
        fault = 'it is not a complete JSON object; write it like {"account": "acme", ...}'
        return Record(line, [from_json(value)], self._layout(()), fault)

    def _values(self, stream: io.TextIOWrapper) -> Iterator[tuple[int, object]]:
        scanner = _Scanner(stream, self.path.name)
        while opening := scanner.peek():
            if opening == "[":
                yield from scanner.items()
            elif scanner.line_by_line:
                yield from self._unwrapped(scanner.line, scanner.rest_of_line())
            else:
                yield from self._members(scanner)

    def _members(self, scanner: "_Scanner") -> Iterator[tuple[int, object]]:
        """Stream the list in an object that wraps one. Any other object is a row itself."""
        line, wraps = scanner.line, False
        found: dict[str, object] = {}
        for count, _ in enumerate(scanner.entries("{", "}"), start=1):
            if count == MOST_COLUMNS:
                raise SettlementError(
                    f"{self.path.name}, line {line}: this object has {MOST_COLUMNS:,} members or "
                    "more. If each is a row, save them as a list, or one to a line."
                )
            name = str(scanner.value())
            scanner.expect(":")
            if scanner.at_list_of_objects() and not self._is_row(found):
                wraps = True
                yield from scanner.items()
            else:
                found[name] = scanner.value()
        if not wraps or self._is_row(found):
            yield from self._unwrapped(line, found)
        scanner.line_by_line = scanner.line == line and not wraps

    def _unwrapped(self, line: int, value: object) -> Iterator[tuple[int, object]]:
        if isinstance(value, dict) and not self._is_row(value):
            lists = [inner for inner in value.values() if isinstance(inner, list)]
            if len(lists) == 1:
                yield from ((line, item) for item in lists[0])
                return
        yield line, value

    def _is_row(self, value: dict[str, object]) -> bool:
        return len(self._layout(tuple(value)).places) >= 2


class _Scanner:
    """A window on the text that always holds the whole of the next row."""

    def __init__(self, stream: io.TextIOWrapper, name: str) -> None:
        self._stream = stream
        self._name = name
        self._text = ""
        self._at = 0
        self._ended = False
        self.line = 1
        self.line_by_line = False
        """In JSON Lines, a broken line costs only its own row."""

    def peek(self) -> str:
        while True:
            if not self._ended and len(self._text) - self._at < MOST_ROW_CHARACTERS:
                more = self._stream.read(MOST_ROW_CHARACTERS)
                self._text, self._at, self._ended = self._text[self._at :] + more, 0, not more
            blank = _BLANK.match(self._text, self._at)
            if not blank or blank.end() == self._at:
                return self._text[self._at : self._at + 1]
            self._move_to(blank.end())

    def at_list_of_objects(self) -> bool:
        return self.peek() == "[" and bool(_LIST_OF_OBJECTS.match(self._text, self._at))

    def expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._broken(f"expected {mark!r}")
        self._at += 1

    def entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each entry of a list or an object, for the caller to read it."""
        self.expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self.expect(",")
        self.expect(closing)

    def items(self) -> Iterator[tuple[int, object]]:
        for _ in self.entries("[", "]"):
            yield self.line, self.value()

    def value(self) -> object:
        self.peek()
        try:
            value, end = JSON.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            if not self._ended and error.pos - self._at > MOST_ROW_CHARACTERS // 2:
                raise SettlementError(
                    f"{self._name}, line {self.line}: this value is too long for one row. If it "
                    "holds many, save them as a list, or one to a line."
                ) from None
            self._move_to(error.pos)
            raise self._broken(error.msg.removesuffix(" at").lower()) from None
        except RecursionError:
            raise self._broken("nested too deeply") from None
        self._move_to(end)
        return value

    def rest_of_line(self) -> object:
        """The next value, or the line's text if it is broken."""
        end = self._text.find("\n", self._at)
        if end < 0 and len(self._text) - self._at >= MOST_ROW_CHARACTERS:
            return self.value()
        text = self._text[self._at : end if end >= 0 else None]
        try:
            value, length = JSON.raw_decode(text)
        except (ValueError, RecursionError):
            value, length = text, len(text)
        self._at += len(text) if text[length:].strip() == "," else length
        return value

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _broken(self, cause: str) -> SettlementError:
        return SettlementError(
            f"{self._name}, line {self.line}: this is not JSON ({cause}). Correct it, check that "
            f"the file is complete, and keep each row under {MOST_ROW_CHARACTERS:,} characters."
        )
