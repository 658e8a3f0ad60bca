"""`close`."""

from typing import Annotated

import typer

from providers.contracts import ProviderError
from settlement.billing.money import figure
from settlement.billing.periods import Period
from settlement.cli.common import (
    NEEDS_A_PERSON,
    AnyByOption,
    ConfigOption,
    JsonOption,
    Month,
    YesOption,
    is_interactive,
    load_workspace,
    sign,
    with_database,
)
from settlement.cli.output import print_json, say, table, warn
from settlement.cli.shapes import amounts
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.accountant import closing
from settlement.extras.accountant.closing import Review
from settlement.ledger.sql import Database


def close(
    month: Month,
    seller: Annotated[str, typer.Option(metavar="NAME", help="As in settlement.toml.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show, and exit 3 if anything doesn't agree.")
    ] = False,
    without_fees: Annotated[
        bool, typer.Option("--without-fees", help="Close even if Stripe can't be asked.")
    ] = False,
    by: AnyByOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what doesn't yet agree, and fix a month's books for good.

    It first books Stripe's fees and payouts. Afterwards, the journal and returns of this month and
    earlier ones never change: anything later is dated after it.

    Example: settlement close 2026-10 --seller uk
    """
    load_workspace(config).settings.check_seller(seller)
    period, signature = Period.parse(month), sign(by)

    async def look(workspace: Workspace, database: Database) -> Review:
        arguments = {"workspace": workspace, "database": database, "seller": seller}
        try:
            for step in () if dry_run else workspace.plugins.hook.before_closing(**arguments):
                await step
        except ProviderError as error:
            if not without_fees:
                raise SettlementError(
                    f"Nothing was closed, since Stripe's fees couldn't be fetched. {error} To "
                    "leave them to a later month, add --without-fees."
                ) from None
            warn(str(error))
        async with database.snapshot() as sql:
            return await closing.review(sql, workspace.settings, seller, period)

    found = with_database(config, look)
    if not as_json:
        _print(found)
    if not (dry_run or found.closed):
        if is_interactive() and not yes and not any(each.blocks for each in found.open_items):
            typer.confirm(f"This can't be undone. Close {period.name}?", abort=True, err=True)
        found = with_database(
            config,
            lambda w, database: closing.close(database, w.settings, seller, period, signature),
        )
    if as_json:
        print_json(_json(found))
    elif found.closed:
        when = f"{found.closed.at:%Y-%m-%d}"
        say(f"{period.name} was closed for {seller} on {when}, by {found.closed.by}.", "green")
    if dry_run and found.open_items:
        raise typer.Exit(NEEDS_A_PERSON)


def _print(found: Review) -> None:
    table(
        (f"{found.seller}, on {found.month.last_day}", "", ">Balance"),
        ((b.book, b.currency, figure(b.amount_minor, b.currency)) for b in found.balances),
    )
    say()
    say("These don't yet agree:" if found.open_items else "Nothing is left open.", "bold")
    for each in found.open_items:
        say(f"  {each.detail}", "red" if each.blocks else None)
        if each.command:
            say(f"    {each.command}", "dim")


def _json(found: Review) -> dict[str, object]:
    return {
        "seller": found.seller,
        "month": str(found.month),
        "closed": vars(found.closed) if found.closed else None,
        "open_items": [vars(each) for each in found.open_items],
        "balances": [amounts(each, each.currency) for each in found.balances],
    }
