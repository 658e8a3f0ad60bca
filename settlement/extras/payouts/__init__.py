"""Book Stripe's fees, disputes and payouts, so that the books hold what Stripe's balance does."""

from typing import TYPE_CHECKING

from settlement.plugins import Command, hookimpl

if TYPE_CHECKING:
    from settlement.config import Workspace
    from settlement.ledger.sql import Database


@hookimpl
def commands() -> list[Command]:
    return [Command("payouts", f"{__name__}.command:payouts", "Close the month")]


@hookimpl
async def before_closing(workspace: "Workspace", database: "Database", seller: str) -> None:
    from settlement.extras.payouts.balances import catch_up

    await catch_up(workspace, database, seller)
