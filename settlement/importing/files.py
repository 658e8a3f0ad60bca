"""Import one file: all of it in one transaction, or none of it."""

import hashlib
import pkgutil
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryFile

from psycopg import Rollback

from settlement import plugins
from settlement.accounts import changes, imports
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.importing import (
    accounts,
    agreements,
    charges,
    effects,
    kinds,
    rates,
    rejects,
    subscriptions,
    usage,
)
from settlement.importing.batch import Batch, Progress
from settlement.importing.columns import Columns
from settlement.importing.formats.delimited import Delimited
from settlement.importing.formats.table import Table
from settlement.importing.formats.text import TextFile
from settlement.importing.options import Kind, Options
from settlement.importing.report import Report, RowsRejected, listed
from settlement.ledger.sql import Database

__all__ = ["Kind", "Options", "Report", "RowsRejected", "import_file"]

MOST_USAGE_BYTES = 1_000_000_000
MOST_OTHER_BYTES = 100_000_000

_JSON_START = re.compile(r'(?:[\s\ufeff\x1a\x1e]|//[^\n]*)*+(\{|\[\s*[\[\]{"])')
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected workbook. Save it as plain .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"%PDF": "a PDF. Export the data as CSV",
}

Store = Callable[[Batch], Awaitable[None]]
STORES: dict[Kind, Store] = {
    "accounts": accounts.store,
    "subscriptions": subscriptions.store,
    "usage": usage.store,
    "adjustments": agreements.store_adjustments,
    "notes": agreements.store_notes,
    "charges": charges.store,
    "rates": rates.store,
}


async def import_file(
    database: Database,
    settings: Settings,
    kind: Kind,
    path: Path,
    options: Options = Options(),  # noqa: B008 - It is frozen.
    on_progress: Progress = lambda done, total: None,
    store: Store | None = None,
) -> Report:
    """Raises RowsRejected if any row is bad and `skip_invalid` is off, in a dry run too.

    A kind that an extra adds brings its own `store`.
    """
    try:
        rejects_path = _rejects_path(path, options)
        table = open_table(kind, path, options)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise SettlementError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    name = path.name.encode(errors="replace").decode()
    report = Report(kind, name, options.dry_run, notices=list(table.notices))
    with TemporaryFile("w+", encoding="ascii") as spool:
        rejected = rejects.Rejects(report, spool)
        async with database.long_transaction() as sql:
            import_id = await imports.begin(sql, kind, name, digest)
            batch = Batch(import_id, sql, settings, options, table, report, rejected, on_progress)
            earlier = await changes.outstanding(sql)
            await (store or STORES[kind])(batch)
            if found := await effects.corrections(sql, settings, earlier):
                report.notices.append(f"{effects.HEADING}\n{listed(found)}")
            report.notices += batch.remarks.notices()
            if unused := ", ".join(table.unused_headings):
                report.notices.append(f"Columns not used: {unused[:500]}.")
            if report.rejected:
                if rejects_path:
                    rejected.save(rejects_path)
                _refuse_unless_skipping(report, options)
            if options.dry_run or not report.changed:
                raise Rollback
            await imports.finish(sql, import_id, report.new + report.updated, report.duplicate)
            report.id = import_id
    return report


def open_table(kind: Kind, path: Path, options: Options) -> Table:
    """Choose a reader by what the file holds, because its name often misleads."""
    columns = Columns(kind, options)
    _check_size(path, MOST_USAGE_BYTES if kind == "usage" else MOST_OTHER_BYTES)
    with path.open("rb") as binary:
        head = binary.read(4)
    for signature, cause in _UNREADABLE.items():
        if head.startswith(signature):
            raise SettlementError(f"{path.name} is {cause}.")
    if head == b"PK\x03\x04":
        return _reader("xlsx", path)(path, columns, options.sheet)
    if options.sheet is not None:
        raise SettlementError(f"{path.name} is not a workbook, so has no sheets. Drop --sheet.")
    file = TextFile(path, options.encoding)
    with file.open() as stream:
        is_json = _JSON_START.match(stream.read(4096))
    added = kinds.find(kind)
    plain: Callable[..., Table] = (added and added.open_text) or Delimited
    return (_reader("JSON", path) if is_json else plain)(file, columns)


def _reader(format: str, path: Path) -> Callable[..., Table]:
    for readers in plugins.installed().hook.file_readers():
        if format in readers:
            reader: Callable[..., Table] = pkgutil.resolve_name(readers[format])
            return reader
    raise SettlementError(
        f"{path.name} is {format}, which needs settlement/extras/file_formats. Save it as CSV."
    )


def _check_size(path: Path, most_bytes: int) -> None:
    size_bytes = path.stat().st_size
    if not path.is_file():
        raise SettlementError(f"{path} is a folder or a pipe. Name one saved file.")
    if size_bytes == 0:
        raise SettlementError(f"{path.name} is empty. Export it again.")
    if size_bytes > most_bytes:
        raise SettlementError(
            f"{path.name} is over the limit of {most_bytes // 10**6:,} MB. Split it, and import "
            "each part."
        )


def _rejects_path(path: Path, options: Options) -> Path | None:
    if options.rejects is None:
        wanted = options.skip_invalid and not options.dry_run
        return path.parent / f"{path.stem}.rejects.csv" if wanted else None
    if options.rejects.exists() and options.rejects.samefile(path):
        raise SettlementError(f"--rejects would overwrite {path.name}. Name another file.")
    return options.rejects


def _refuse_unless_skipping(report: Report, options: Options) -> None:
    if options.overlap == "replace" and report.kind != "accounts":
        # Skipping a row would remove the stored row that it was meant to correct.
        raise RowsRejected(report, "Correct them: --replace needs the whole file.")
    if report.rejected == report.rows:
        raise RowsRejected(report, "Correct them, and import the file again.")
    if not options.skip_invalid:
        raise RowsRejected(report, "Correct them, or add --skip-invalid to import the rest.")
