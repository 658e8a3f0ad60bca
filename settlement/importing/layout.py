"""Where each column is found, under one row of headings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from settlement.importing.cells import clean, members
from settlement.importing.unused import Risk


@dataclass(frozen=True)
class Place:
    """A cell of a row, or a member of the JSON object in that cell."""

    index: int
    path: tuple[str, ...] = ()

    def read(self, cells: Sequence[str]) -> str:
        text = cells[self.index]
        for name in self.path:
            text = (members(text) or {}).get(name, "")
        return clean(text)


@dataclass
class Layout:
    headings: Sequence[str]
    places: dict[str, list[Place]] = field(default_factory=dict)
    """A column in several places is their texts joined, or their numbers added."""
    fallbacks: dict[str, list[list[Place]]] = field(default_factory=dict)
    """Where else another system may have put a column."""
    missing: list[str] = field(default_factory=list)
    rivals: dict[str, list[str]] = field(default_factory=dict)
    """Columns that more than one heading could mean."""
    zones: dict[str, str] = field(default_factory=dict)
    """What headings like `Time (UTC)` say."""
    currencies: dict[str, str] = field(default_factory=dict)
    """What headings like `Fee (USD)` say."""
    unused: list[str] = field(default_factory=list)
    risks: dict[int, Risk] = field(default_factory=dict)
    """By index, the unused headings that would change a bill."""
    from_a_system: bool = False
    reader: str = ""
    """As in `System`."""

    def read(self, cells: Sequence[str]) -> dict[str, str]:
        """A row's text, by column."""
        return {
            column: next(self.choices(column, cells), "") if index is None else clean(cells[index])
            for column, index in self._plain
        }

    @cached_property
    def _plain(self) -> list[tuple[str, int | None]]:
        """Each column's index, if it is just one cell. That is the quick way, and the usual one."""
        return [
            (column, None if others or first.path or column in self.fallbacks else first.index)
            for column, (first, *others) in self.places.items()
        ]

    def choices(self, column: str, cells: Sequence[str]) -> Iterator[str]:
        for places in (self.places.get(column, []), *self.fallbacks.get(column, [])):
            parts = filter(None, (place.read(cells) for place in places))
            if text := (", " if column == "address" else " ").join(parts):
                yield text

    def parts(self, column: str, cells: Sequence[str]) -> list[str]:
        return [place.read(cells) for place in self.places.get(column, [])]

    def heading(self, column: str) -> str:
        places = self.places.get(column, [])
        return "+".join(".".join((self.headings[p.index], *p.path)) for p in places) or column
