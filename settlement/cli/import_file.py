"""`settlement import`."""

from collections.abc import Iterator
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from settlement import plugins
from settlement.cli.common import (
    AnyByOption,
    ConfigOption,
    JsonOption,
    ReasonOption,
    sign,
    with_database,
)
from settlement.cli.output import count, print_json, progress, say
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.importing import files, kinds
from settlement.importing.options import DateOrder, DecimalMark, Options
from settlement.importing.report import Report, RowsRejected, listed
from settlement.ledger.sql import Database

Kind = StrEnum("Kind", [*files.STORES, *kinds.added()])  # type: ignore[misc]
_stripe_source = plugins.installed().hook.stripe_source


def import_(
    kind: Annotated[Kind, typer.Argument(help="What the file holds.")],
    file: Annotated[Path | None, typer.Argument(help="CSV, TSV, xlsx, JSON or JSON Lines.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would happen, and store nothing.")
    ] = False,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Import the good rows; save the rest to a file.")
    ] = False,
    rejects: Annotated[
        Path | None, typer.Option(help="Where to save rejected rows. Default: beside the file.")
    ] = None,
    add: Annotated[
        bool, typer.Option("--add", help="Count the rows as well as stored ones that they overlap.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Remove stored rows that the file lacks: usage on its accounts, meters and days, "
            "or all of its accounts' subscriptions, adjustments, notes or unbilled charges.",
        ),
    ] = False,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="COLUMN=HEADING",
            help="The file's name for a column, like quantity=Calls. Repeatable.",
        ),
    ] = None,
    defaults: Annotated[
        list[str] | None,
        typer.Option(
            "--default",
            metavar="COLUMN=VALUE",
            help="A value for a missing or empty column, like seller=uk. Repeatable.",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADING", help="A column to pass over, like Discount. Repeatable."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 03/04/2026.")] = None,
    decimal: Annotated[
        DecimalMark | None, typer.Option(help="The decimal mark, which settles 1,234.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="If not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    from_stripe: Annotated[
        bool,
        typer.Option(
            "--from-stripe",
            help="Read accounts or subscriptions from Stripe, in place of a file.",
            hidden=not _stripe_source.get_hookimpls(),
        ),
    ] = False,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import a file of accounts, subscriptions, usage or another kind.

    A file is stored whole or not at all, and importing it again changes nothing.

    Example: settlement import usage october.csv --dry-run
    """
    if from_stripe and not _stripe_source.get_hookimpls():
        raise SettlementError("--from-stripe needs settlement/extras/from_stripe. Put it back.")
    source = _stripe_source(kind=kind) if from_stripe else None
    if from_stripe == bool(file) or (from_stripe and not source):
        raise typer.BadParameter(
            "name one file, or use --from-stripe for accounts or subscriptions"
        )
    if add and replace:
        raise typer.BadParameter("choose --add or --replace, not both")
    options = Options(
        dry_run=dry_run,
        skip_invalid=skip_invalid,
        rejects=rejects,
        overlap="replace" if replace else "add" if add else "refuse",
        columns=_pairs("--map", columns, "quantity=Calls"),
        defaults=_pairs("--default", defaults, "seller=uk"),
        ignore=ignore or (),
        sheet=sheet,
        encoding=encoding,
        date_order=date_order,
        decimal=decimal,
    )

    async def store(workspace: Workspace, database: Database) -> Report:
        if source:
            report: Report = await source(database, workspace, options, bar, sign(by, reason))
            return report
        assert file
        added, settings = kinds.find(kind), workspace.settings
        record = partial(added.store, sign(by, reason)) if added else None
        return await files.import_file(database, settings, str(kind), file, options, bar, record)

    try:
        with progress(f"Importing {kind}", 100) as bar:
            report = with_database(config, store)
    except RowsRejected as refusal:
        if as_json:
            _print_json(refusal.report, stored=False)
        elif dry_run:
            _print_counts(refusal.report)
        raise
    if as_json:
        _print_json(report, stored=not dry_run)
    else:
        _print_counts(report)
        _print_details(report)


def _pairs(flag: str, given: list[str] | None, example: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in given or []]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise typer.BadParameter(f"write it like {flag} {example}", param_hint=flag)
    return {name.strip(): value.strip() for name, _, value in pairs}


def _print_counts(report: Report) -> None:
    removed = f" {count(report.removed, 'stored row')} removed." if report.removed else ""
    skipped = f", {report.skipped:,} skipped" if report.skipped else ""
    skipped += f", {len(report.unmatched):,} not matched" if report.unmatched else ""
    if report.dry_run:
        say("A dry run: nothing is stored.", style="yellow")
    say(
        f"{report.file}: {count(report.rows, 'row')} of {report.kind}. {report.new:,} new, "
        f"{report.updated:,} updated, {report.duplicate:,} duplicate, {report.rejected:,} "
        f"rejected{skipped}.{removed}"
    )


def _print_details(report: Report) -> None:
    details = [*_changes(report), *report.notices]
    if report.conflicts:
        conflicts = listed(report.conflicts, report.conflicting)
        details.insert(0, f"Duplicates in conflict with the row that counts:\n{conflicts}")
    if report.rejections:
        saved = f", and saved to {report.rejects_file}" if report.rejects_file else ""
        details.insert(0, f"Rejected{saved}:\n{listed(report.rejections, report.rejected)}")
    if report.unmatched:
        details += [
            "Not recorded. `settlement check` lists these until each is dealt with:",
            *(f"  {line}" for line in report.unmatched),
        ]
    if report.id:
        details.append(f"To take it back: settlement undo-import {report.id}")
    for line in "\n".join(details).splitlines():
        say(line)


def _changes(report: Report) -> Iterator[str]:
    """A dry run lists every stored row that would change, however many."""
    for action in ("updated", "removed", "new"):
        rows = [change.what for change in report.changes if change.action == action]
        if rows and report.dry_run:
            is_long = action == "new" and report.kind != "payments"
            lines = listed(rows) if is_long else "\n".join(f"  {row}" for row in rows)
            yield f"Would be {'added' if action == 'new' else action}:\n{lines}"
        elif rows and report.kind == "payments":
            yield f"Recorded:\n{listed(rows)}"
        elif rows and action != "new":
            yield f"{action.title()}:\n{listed(rows)}"


def _print_json(report: Report, *, stored: bool) -> None:
    saved = report.rejects_file and str(report.rejects_file)
    print_json(asdict(report) | {"rows": report.rows, "stored": stored, "rejects_file": saved})
