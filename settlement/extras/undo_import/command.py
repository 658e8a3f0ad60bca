"""`imports` and `undo-import`."""

from typing import Annotated

import typer

from settlement.accounts.imports import load_all
from settlement.cli.common import (
    AnyByOption,
    ConfigOption,
    JsonOption,
    ReasonOption,
    sign,
    with_database,
    with_snapshot,
)
from settlement.cli.output import count, print_json, say, table
from settlement.extras.undo_import import undo_import as decision
from settlement.importing.report import listed


def imports(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the files that have been imported, oldest first.

    Example: settlement imports --json
    """
    found = with_snapshot(config, load_all).values()
    if as_json:
        names = ("id", "kind", "file", "rows", "undone_by")
        rows = [
            {n: getattr(each, n) for n in names} | {"at": each.at.isoformat()} for each in found
        ]
        print_json({"imports": rows})
    elif not found:
        say("Nothing has been imported yet.")
    else:
        table(
            [">ID", "When", "Kind", "File", ">Rows", ""],
            (
                [
                    each.id,
                    f"{each.at.astimezone():%Y-%m-%d %H:%M}",
                    each.kind,
                    each.file,
                    each.rows and f"{each.rows:,}",
                    each.undone_by and f"Undone by {each.undone_by}",
                ]
                for each in found
            ),
        )


def undo_import(
    import_id: Annotated[int, typer.Argument(metavar="ID", help="From `settlement imports`.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")
    ] = False,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Take back a wrong file, and put back the rows that it replaced.

    Bills that it went into are drafted again, or corrected by the next run if they are invoiced.

    Example: settlement undo-import 12 --reason "Last month's export"
    """
    signature = sign(by, reason)
    undone = with_database(
        config,
        lambda place, db: decision.undo_import(
            db, place.settings, import_id, signature, dry_run=dry_run
        ),
    )
    if dry_run:
        say("A dry run: nothing is changed.", style="yellow")
    say(
        f"Took back import {undone.imported}: {count(undone.removed, 'row')} of "
        f"{undone.imported.kind} removed, and {undone.restored:,} put back."
    )
    for topic, items in undone.notices.items():
        say(f"{topic}\n{listed(items)}")
