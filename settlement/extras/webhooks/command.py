"""`webhooks`."""

from typing import Annotated

import typer

from settlement import wiring
from settlement.cli.common import NEEDS_A_PERSON, ConfigOption, JsonOption, with_database
from settlement.cli.output import count, print_json, say, table
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.webhooks import events
from settlement.extras.webhooks.sender import open_sender
from settlement.ledger.sql import Database, Sql

_SHOWN = ("id", "type", "account", "invoice", "attempts", "problem")


def webhooks(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Only these.", show_default=False)
    ] = None,
    send: Annotated[bool, typer.Option("--send", help="Deliver what is due.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Send now what is waiting, or was given up on.")
    ] = False,
    dismiss: Annotated[
        bool, typer.Option("--dismiss", help="Leave unsent what was given up on.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List the webhooks that haven't reached your app, or send them again.

    Runs and workers deliver them, so --send is needed only to do that sooner. It exits 3 if any
    has been given up on.

    Example: settlement webhooks --retry
    """
    if send + retry + dismiss > 1:
        raise typer.BadParameter("choose one of --send, --retry and --dismiss")
    if ids and not (retry or dismiss):
        raise typer.BadParameter("an ID goes with --retry or --dismiss")

    async def job(workspace: Workspace, database: Database) -> bool:
        if (send or retry) and not workspace.settings.webhooks.url:
            raise SettlementError("Webhooks are off. Set url under [webhooks] in settlement.toml.")
        if retry or dismiss:
            async with database.transaction() as sql:
                changed = await (events.retry if retry else events.dismiss)(sql, ids)
                if ids and changed < len(set(ids)):
                    raise SettlementError(
                        f"Not every ID is a webhook that can be {'sent' if retry else 'dismissed'}"
                        ", so nothing was changed. To list them, run: settlement webhooks"
                    )
        if send or retry:
            async with (
                wiring.payments_by_seller(workspace, database) as payments,
                open_sender(workspace, database.url, payments) as sender,
            ):
                await sender.queue_overdue()
                await sender.send_due()
        async with database.snapshot() as sql:
            return await _report(sql, workspace, as_json=as_json)

    if with_database(config, job):
        raise typer.Exit(NEEDS_A_PERSON)


async def _report(sql: Sql, workspace: Workspace, *, as_json: bool) -> bool:
    counts = await events.counts(sql)
    statuses: tuple[events.Status, ...] = ("failed", "pending")
    unsent = [
        {"status": status} | {name: getattr(event, name) for name in _SHOWN}
        for status in statuses
        for event in await events.listed(sql, status)
    ]
    if as_json:
        print_json({"counts": counts, "unsent": unsent})
        return "failed" in counts
    if unsent:
        table([name.title() for name in unsent[0]], (list(each.values()) for each in unsent))
    say(
        f"{count(counts.get('sent', 0), 'webhook')} delivered, {counts.get('pending', 0):,} "
        f"waiting, and {counts.get('failed', 0):,} given up on."
    )
    if not workspace.settings.webhooks.url:
        say("Webhooks are off. To turn them on, set url under [webhooks] in settlement.toml.")
    return "failed" in counts
