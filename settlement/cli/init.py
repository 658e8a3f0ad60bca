"""`init`."""

import asyncio
from typing import Annotated

import typer

from settlement.accounts import countries, rates
from settlement.cli.common import ConfigOption, config_path, load_workspace
from settlement.cli.output import say
from settlement.config import Workspace
from settlement.database import setup
from settlement.database.connect import find_server, pool_for
from settlement.errors import SettlementError


def init(
    region: Annotated[
        str | None, typer.Option(help="The starter config's region.  [default: london]")
    ] = None,
    move_from: Annotated[
        str | None,
        typer.Option(metavar="REGION", help="Pin a database from there to the config's region."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Set up or upgrade the database.

    Writes a starter settlement.toml if there is none. Safe to repeat.

    Example: settlement init --region mumbai
    """
    path = config_path(config)
    if is_new := not path.exists():
        setup.write_starter(path, region or "london")
    workspace = load_workspace(config)
    pinned = workspace.settings.region
    if region not in (None, pinned):
        raise SettlementError(f"{path} already says region = {pinned!r}. Change it there.")
    warnings = asyncio.run(_set_up(workspace, move_from))
    local = "" if workspace.variable("SETTLEMENT_DATABASE_URL") else " local"
    say(f"The{local} database is ready, and pinned to {pinned}.")
    for warning in warnings:
        say(warning, "yellow")
    if is_new:
        say(f"Wrote {path}. Put your company and plans in it, then run: settlement doctor")


async def _set_up(workspace: Workspace, move_from: str | None) -> list[str]:
    """Return what a person must bring up to date in the stored data."""
    with find_server(workspace, create=True) as server:
        notices = await setup.initialise(workspace, moving_from=move_from)
        async with pool_for(workspace, server) as database, database.session() as sql:
            return notices + await countries.in_doubt(sql) + await rates.lapsed(sql)
