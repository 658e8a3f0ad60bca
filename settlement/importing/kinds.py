"""What an extra can add to `settlement import`: a kind of file, or a source in place of one."""

import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from settlement import plugins
from settlement.importing.layout import Layout

if TYPE_CHECKING:
    from settlement.config import Settings, Workspace
    from settlement.gate import Signature
    from settlement.importing.batch import Batch, Progress
    from settlement.importing.options import Options
    from settlement.importing.report import Report
    from settlement.ledger.sql import Database, Sql

Source = Callable[["Database", "Workspace", "Options", "Progress"], Awaitable["Report"]]


@dataclass(frozen=True)
class FileKind:
    columns: Mapping[str, str]
    """Each column, with the other names that it goes by. A star marks one that a file may lack."""
    place: Callable[[Layout, Mapping[str, list[str]], list[str]], None]
    """Finds columns among a file's headings, before the usual rules do."""
    store: Callable[["Signature", "Batch"], Awaitable[None]]
    undo: Callable[["Sql", "Settings", int, "Signature"], Awaitable[list[str]]]
    """Takes back the import with this id, and says what that was."""


def added() -> dict[str, str]:
    return {n: path for each in plugins.installed().hook.file_kinds() for n, path in each.items()}


def find(kind: str) -> FileKind | None:
    """The kind of this name, if it is one that an extra adds."""
    path = added().get(kind)
    return pkgutil.resolve_name(path) if path else None
