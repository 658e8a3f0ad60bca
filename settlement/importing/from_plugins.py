"""Usage from plug-ins, imported as a file so that it is checked and counted once."""

import asyncio
import csv
from collections.abc import Iterable, Mapping
from functools import partial
from logging import getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from settlement import plugins
from settlement.billing.periods import Period
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.importing.files import Options, RowsRejected, import_file
from settlement.importing.report import listed
from settlement.ledger.sql import Database

log = getLogger(__name__)

_COLUMNS = ("id", "account", "meter", "quantity", "timestamp", "subscription", "timezone", "unit")


async def import_usage(database: Database, workspace: Workspace, period: Period) -> None:
    """Store every plug-in's rows, or none if one of them fails or a row is wrong."""
    if not workspace.plugins.hook.usage_rows.get_hookimpls():
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, f"usage_rows-{period}.csv")
        if not (names := await asyncio.to_thread(_save, path, workspace, period)):
            return
        whose = " or ".join(map(repr, names))
        try:
            options = Options(encoding="utf-8", decimal="point")
            report = await import_file(database, workspace.settings, "usage", path, options)
        except RowsRejected as refusal:
            rejections = listed(refusal.report.rejections, refusal.report.rejected)
            raise SettlementError(
                f"The plug-in {whose} gave usage that can't be stored, so {period} wasn't opened. "
                f"Its first row is line 2.\n{rejections}"
            ) from None
    for notice in report.notices:
        log.warning("%s", notice)
    if report.conflicts:
        conflicts = listed(report.conflicts, report.conflicting)
        log.warning("The plug-in %s has changed rows that it gave before:\n%s", whose, conflicts)


def _save(path: Path, workspace: Workspace, period: Period) -> list[str]:
    """Return the names of the plug-ins that gave any rows."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS)
        writer.writeheader()
        write, asked = partial(_write, writer), {"period": str(period), "workspace": workspace}
        counts = plugins.answers(workspace.plugins, "usage_rows", write, **asked)
    return [name for name, count in counts.items() if count]


def _write(writer: "csv.DictWriter[Any]", rows: Iterable[Mapping[str, object]]) -> int:
    count = 0
    for count, row in enumerate(rows, 1):
        if unknown := sorted(row.keys() - _COLUMNS):
            raise SettlementError(f"Row {count} has {unknown[0]!r}. Use {', '.join(_COLUMNS)}.")
        if row.get("id") is None or not str(row["id"]).strip():
            raise SettlementError(f"Row {count} has no id, so each run would count it. Add one.")
        writer.writerow(row)
    return count
