"""`show`."""

from typing import Annotated

import typer

from settlement.bills import bills
from settlement.cli import bill_report
from settlement.cli.common import Account, ConfigOption, Month, with_database
from settlement.cli.output import say
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.ledger.sql import Database
from settlement.reports import timeline
from settlement.reports.preview import preview


def show(
    account: Account,
    month: Month,
    detail: Annotated[
        bool, typer.Option("--detail", help="Add every call, with its key and its worker.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Show one bill's arithmetic and its timeline.

    Before the month is run, this shows what the bill would be.

    Example: settlement show acme 2026-10
    """

    async def job(workspace: Workspace, database: Database) -> None:
        async with database.session() as sql:
            days = await bills.days_billed(sql, account, month)
        try:
            async with database.snapshot() as sql:
                bill_report.print_story(await timeline.tell(sql, account, month), in_detail=detail)
        except SettlementError:
            previews = preview(database, workspace.settings, month, account)
            if not (found := [each async for each in previews]):
                raise
            remark = "not billed yet" if found[0].draft or not days else "nothing more to bill"
            say(f"{account}: {month}, {remark}", "bold")
            if found[0].draft:
                bill_report.print_arithmetic(found[0].draft)
            for flag in found[0].flags:
                say(flag, "yellow")
        if days:
            say(f"Its days have bills of their own: {', '.join(days)}. To see one, give its day.")

    with_database(config, job)
