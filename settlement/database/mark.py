"""The mark: how far a database had got when this workspace last saw it.

It is a file beside `.settlement`, so that putting back a copy of that folder leaves it alone.
"""

import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from settlement.database.local.folder import MARK_FOLDER, keep_from_git


class Mark(BaseModel):
    history: dict[str, tuple[int, datetime]] = {}
    """The id and time of the newest row in each append-only table."""
    numbers: dict[str, int] = {}
    """The last number of each series, by "KIND NAME SELLER"."""
    months: list[str] = []
    """Those that have been run."""

    @property
    def at(self) -> datetime | None:
        return max((at for _, at in self.history.values()), default=None)


def read(workspace: Path, database_id: str) -> Mark:
    """Return the mark, or an empty one if this machine has none that it can read."""
    try:
        return Mark.model_validate_json(
            (workspace / MARK_FOLDER / f"{database_id}.json").read_bytes()
        )
    except (OSError, ValidationError):
        return Mark()


def write(workspace: Path, database_id: str, mark: Mark) -> None:
    """Replace the mark in one step. A read-only workspace goes without."""
    with suppress(OSError):
        folder = folder_in(workspace)
        with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".part", delete=False) as draft:
            draft.write(mark.model_dump_json())
        Path(draft.name).chmod(0o644)  # Cron and a person may be different users.
        Path(draft.name).replace(folder / f"{database_id}.json")


def restore_flag(workspace: Path) -> Path:
    """The file by which `settlement restore` tells the next command what it has done."""
    return workspace / MARK_FOLDER / "restored"


def note_restore(workspace: Path) -> None:
    folder_in(workspace)
    restore_flag(workspace).touch()


def folder_in(workspace: Path) -> Path:
    """The marks' folder, which is made if need be."""
    if not (folder := workspace / MARK_FOLDER).is_dir():
        folder.mkdir(exist_ok=True)
        keep_from_git(folder)
    return folder
