"""What a person can say about a file, where the file doesn't say it itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Kind = str
"""What a file holds: one of `files.STORES`, or a kind that an extra adds."""
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Options:
    dry_run: bool = False
    skip_invalid: bool = False
    rejects: Path | None = None
    """Where rejected rows go. With `skip_invalid`, beside the file unless this says otherwise."""
    overlap: Literal["refuse", "add", "replace"] = "refuse"
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, and the file's."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Values for columns that the file lacks or leaves empty."""
    sheet: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    ignore: Sequence[str] = ()
    """Headings to pass over, whatever they seem to mean."""
