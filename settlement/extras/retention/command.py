"""`prune` and `erase`."""

from typing import Annotated

import typer

from settlement.cli.common import (
    Account,
    AnyByOption,
    ConfigOption,
    JsonOption,
    ReasonOption,
    YesOption,
    is_interactive,
    sign,
    with_database,
)
from settlement.cli.output import count, print_json, say
from settlement.config import Workspace
from settlement.extras.retention import erase as erasure
from settlement.extras.retention import prune as retention
from settlement.ledger.sql import Database

Days = Annotated[
    int | None, typer.Option(min=0, max=36500, metavar="N", help="Instead of the config's.")
]


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    checkpoint_days: Days = None,
    note_days: Days = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Drop old checkpoints, and erase old notes.

    The periods are under [retention], and start when a bill or a refund finishes. Younger ones
    keep only their last checkpoint. The ledger and parked bills are never touched, and workers
    may run meanwhile.

    Example: settlement prune --dry-run --note-days 90
    """
    given = {"checkpoint_days": checkpoint_days, "note_days": note_days}

    async def job(workspace: Workspace, database: Database) -> retention.Pruned:
        periods = workspace.settings.retention.model_copy(
            update={name: days for name, days in given.items() if days is not None}
        )
        return await retention.prune(database, periods, dry_run=dry_run)

    pruned = with_database(config, job)
    if as_json:
        print_json({"dry_run": dry_run} | vars(pruned))
        return
    dropped, erased = ("Would drop", "Would erase") if dry_run else ("Dropped", "Erased")
    say(
        f"{dropped} {count(pruned.checkpoints, 'checkpoint')} "
        f"({count(pruned.emptied, 'thread')} emptied, {pruned.trimmed:,} cut to the last)."
    )
    say(
        f"{erased} the notes of {count(pruned.noted_bills, 'bill')}, and "
        f"{count(pruned.refund_messages, 'refund message')}."
    )


def erase(
    account: Account,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Remove a former customer's personal data, and say what must stay.

    Example: settlement erase acme --reason "Asked on 3 November"
    """
    if is_interactive() and not yes:
        typer.confirm(f"This can't be undone. Erase {account}?", abort=True, err=True)
    with_database(config, lambda _, db: erasure.erase(db, account, sign(by, reason)))
    for heading, lines in ((f"Erased from {account}", erasure.GONE), ("Kept", erasure.KEPT)):
        say(heading, "bold")
        for line in lines:
            say(f"  {line}")
