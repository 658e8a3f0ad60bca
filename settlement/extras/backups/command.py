"""`backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from settlement.cli.common import ConfigOption, YesOption, is_interactive, load_workspace
from settlement.cli.output import say, warn
from settlement.database import mark
from settlement.errors import SettlementError
from settlement.extras.backups import dumps

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.", show_default=False)]


def backup(file: File, config: ConfigOption = None) -> None:
    """Back up the local database to a new file.

    Billing may carry on meanwhile.

    Example: settlement backup books-2026-11-01.dump
    """
    dumps.backup(_local_folder(config, "pg_dump"), file)
    say(f"Backed up to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def restore(file: File, yes: YesOption = False, config: ConfigOption = None) -> None:
    """Replace the local database with a backup.

    The replaced data is kept. Billing is then held until `settlement resolve --restored`.

    Example: settlement restore books-2026-11-01.dump
    """
    folder = _local_folder(config, "pg_restore")
    if not yes and not is_interactive():
        raise SettlementError(
            "Restoring replaces the ledger, and there is no terminal to confirm on. Add --yes."
        )
    if not yes:
        warn("The ledger will forget every charge, refund and invoice made since the backup.")
        typer.confirm("Replace the database?", abort=True, err=True)
    replaced = dumps.restore(folder, file)
    mark.note_restore(folder)
    say(f"Restored {file}.")
    if replaced:
        say(f"The data that it replaced is kept in {replaced}")
    say("It is an old copy, so billing is held. To see what it has lost, run: settlement check")


def _local_folder(config: Path | None, tool: str) -> Path:
    workspace = load_workspace(config)
    if workspace.variable("SETTLEMENT_DATABASE_URL"):
        raise SettlementError(
            "SETTLEMENT_DATABASE_URL is set, and this command is only for the workspace's local "
            f"database. For that server, use {tool} or your provider's own backups."
        )
    return workspace.folder
