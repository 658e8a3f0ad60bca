"""`budgets`."""

from enum import StrEnum
from typing import Annotated

import typer

from settlement.billing.money import CURRENCIES, plain, spoken
from settlement.cli.common import (
    AnyByOption,
    ConfigOption,
    JsonOption,
    Month,
    ReasonOption,
    sign,
    with_database,
)
from settlement.cli.output import count, print_json, say, table
from settlement.config import Workspace
from settlement.extras.budgets.reset import reset_bill, reset_for_all
from settlement.extras.budgets.spending import Spend, Spending
from settlement.extras.budgets.spending import spending as spent_in
from settlement.ledger.sql import Database

_MOST_LISTED = 30


class MonthBudget(StrEnum):
    MODEL_CALLS = "model_calls_per_month"
    CHARGED = "charged_per_month"


def budgets(
    month: Month,
    reset: Annotated[
        str | None,
        typer.Option(metavar="ACCOUNT", help="Give its bill, refunds and notices fresh budgets."),
    ] = None,
    reset_month: Annotated[
        MonthBudget | None,
        typer.Option(metavar="NAME", help=f"Set {' or '.join(MonthBudget)} back to nothing spent."),
    ] = None,
    currency: Annotated[
        str | None, typer.Option(metavar="CODE", help="Reset charged_per_month in this one only.")
    ] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what is spent of each budget, or reset one.

    The caps are under [budgets] in the config. The next run, or a worker, carries on with
    whatever a reset has freed.

    Example: settlement budgets 2026-10 --reset acme --by finance-lead
    """
    is_reset = reset is not None or reset_month is not None
    if is_reset != (by is not None):
        raise typer.BadParameter("--reset and --reset-month go with --by NAME")
    if currency and (reset_month != MonthBudget.CHARGED or currency not in CURRENCIES):
        raise typer.BadParameter(
            f"it goes with --reset-month {MonthBudget.CHARGED}, and is one of "
            f"{', '.join(CURRENCIES)}",
            param_hint="--currency",
        )

    async def job(workspace: Workspace, database: Database) -> tuple[int, Spending]:
        woken = 0
        if reset is not None:
            woken += await reset_bill(database, reset, month, sign(by, reason))
        if reset_month is not None:
            woken += await reset_for_all(
                database, reset_month.value, month, sign(by, reason), currency=currency
            )
        async with database.snapshot() as sql:
            return woken, await spent_in(sql, workspace.settings.budgets, month)

    woken, spending = with_database(config, job)
    if as_json:
        print_json(_as_json(month, spending))
    elif not is_reset:
        _print_text(month, spending)
    elif woken:
        say(f"Reset. {count(woken, 'task')} will go on with: settlement run {month}")
    else:
        say("Reset. Nothing was waiting for it.")


def _as_json(period: str, spending: Spending) -> dict[str, object]:
    return {
        "period": period,
        "month": [_shaped(each) | {"currency": each.currency} for each in spending.month],
        "per_thread": list(map(_shaped, spending.per_thread)),
        "at_risk": [
            _shaped(each) | {"account": each.account, "thread": each.thread_id}
            for each in spending.at_risk
        ],
    }


def _shaped(spend: Spend) -> dict[str, object]:
    spent, cap = (
        plain(int(figure), spend.currency) if spend.currency and figure is not None else figure
        for figure in (spend.spent, spend.cap)
    )
    return {"name": spend.name, "spent": spent, "cap": cap, "held": spend.held}


def _print_text(period: str, spending: Spending) -> None:
    table((f"For all of {period}", ">Spent", ">Cap", ">Holding"), map(_row, spending.month))
    say()
    table(("For each thread", ">Most spent", ">Cap", ">Holding"), map(_row, spending.per_thread))
    if spending.at_risk:
        say()
        table(
            ("At or near a cap", "Budget", ">Spent", ">Cap", "State"),
            (
                (each.thread_id, *_row(each)[:3], "held" if each.held else "near")
                for each in spending.at_risk[:_MOST_LISTED]
            ),
        )
    if len(spending.at_risk) > _MOST_LISTED:
        say(f"And {len(spending.at_risk) - _MOST_LISTED:,} more, which --json lists.")

    resets = [
        f"--reset-month {each.name}" + (f" --currency {each.currency}" if each.currency else "")
        for each in spending.month
        if each.held
    ] + ["--reset ACCOUNT"] * any(each.held for each in spending.per_thread)
    if resets:
        say()
        say("To go on, raise the cap under [budgets] and run the month, or reset it:")
    for reset in resets:
        say(f"  settlement budgets {period} {reset} --by NAME", "cyan")


def _row(spend: Spend) -> tuple[str, ...]:
    def figure(number: float | None) -> str:
        if number is None:
            return "none"
        return spoken(int(number), spend.currency) if spend.currency else f"{number:,.10g}"

    return spend.name, figure(spend.spent), figure(spend.cap), f"{spend.held:,}"
