"""What an extra can add to `settlement import`: a kind of file, or a source in place of one."""

import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from settlement import plugins
from settlement.importing.layout import Layout
from settlement.importing.report import Report

Source = Callable[..., Awaitable[Report]]
"""Imports with no file, given the database, workspace, options, progress bar and `Signature`."""


@dataclass(frozen=True)
class FileKind:
    columns: Mapping[str, str]
    """Each column, with the other names that it goes by. A star marks one that a file may lack."""
    place: Callable[[Layout, Mapping[str, list[str]], list[str]], None]
    """Finds columns among a file's headings, before the usual rules do."""
    store: Callable[..., Awaitable[None]]
    """Stores the rows, given a `Signature` and the `Batch`."""
    undo: Callable[..., Awaitable[list[str]]]
    """Says what it takes back, given `Sql`, the settings, the import's id and a `Signature`."""
    open_text: Callable[..., Any] | None = None
    """Makes the `Table` for a `TextFile` and its `Columns`, in place of the reader of CSV."""


def added() -> dict[str, str]:
    return {n: path for each in plugins.installed().hook.file_kinds() for n, path in each.items()}


def find(kind: str) -> FileKind | None:
    """The kind of this name, if it is one that an extra adds."""
    path = added().get(kind)
    return pkgutil.resolve_name(path) if path else None
