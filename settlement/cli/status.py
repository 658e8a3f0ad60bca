"""`status`."""

from typing import Annotated

import typer

from settlement.cli.common import (
    NEEDS_A_PERSON,
    AllOption,
    ConfigOption,
    JsonOption,
    Month,
    with_database,
)
from settlement.cli.month_report import report
from settlement.reports.status import STATES


def status(
    month: Month,
    state: Annotated[str | None, typer.Option(help="List only the bills in this state.")] = None,
    every: AllOption = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 3 if this or an earlier month needs you.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show how a month stands.

    Example: settlement status 2026-10 --state unpaid
    """
    if state not in (None, *STATES):
        raise typer.BadParameter(f"use one of {', '.join(STATES)}", param_hint="--state")
    brief = not (every or state)
    waits = with_database(
        config,
        lambda _, database: report(database, month, as_json=as_json, brief=brief, state=state),
    )
    if waits and check:
        raise typer.Exit(NEEDS_A_PERSON)
