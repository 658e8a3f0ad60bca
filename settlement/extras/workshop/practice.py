"""The sample month, which ships in the package."""

import csv
import shutil
from pathlib import Path

from settlement.errors import SettlementError
from settlement.importing.options import Kind

MONTH = "2026-09"
KINDS: tuple[Kind, ...] = ("accounts", "subscriptions", "usage", "adjustments", "notes", "charges")

Rows = list[dict[str, str]]

_FOLDER = Path(__file__).with_name("sample")
_FILES = ("settlement.toml", *(f"{kind}.csv" for kind in KINDS))

# A reply stays held while a teacher talks, and the sandbox has no rate limit to respect.
_UNHURRIED = "[stripe]\ntimeout_seconds = 3600\nrequests_per_second = 1000\n"


def config(extra: str = "") -> str:
    return "\n".join([(_FOLDER / "settlement.toml").read_text("utf-8"), _UNHURRIED, extra])


def rows(kind: Kind) -> Rows:
    with (_FOLDER / f"{kind}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def copy_to(folder: Path) -> None:
    """All the files, or none if any would be overwritten."""
    try:
        if taken := [n for n in _FILES if (folder / n).is_symlink() or (folder / n).exists()]:
            raise SettlementError(
                f"{folder / taken[0]} exists already, so nothing was copied. Name another folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            shutil.copyfile(_FOLDER / name, folder / name)
    except OSError as error:
        raise SettlementError(
            f"Can't write to {folder}: {error.strerror}. Name another folder."
        ) from None
