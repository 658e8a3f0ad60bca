"""`preview`."""

from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import typer

from settlement.billing.money import spoken
from settlement.cli import shapes
from settlement.cli.bill_report import print_arithmetic
from settlement.cli.common import AllOption, ConfigOption, JsonOption, Month, with_database
from settlement.cli.month_report import MOST_ROWS
from settlement.cli.output import count, print_json, say, table
from settlement.reports.preview import Preview
from settlement.reports.preview import preview as work_out


def preview(
    month: Month,
    account: Annotated[str | None, typer.Option(help="Only this account, line by line.")] = None,
    every: AllOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Work out a month's amounts, and do nothing else.

    Nothing is stored, sent or numbered, and notes aren't read. Flags big swings from last month,
    subscriptions that end, credit that is due, and usage that is missing or has no price.

    Example: settlement preview 2026-10
    """
    show = _print_json if as_json else partial(_print_text, brief=not every)
    if account and not as_json:
        show = _print_account
    with_database(config, lambda ws, db: show(month, work_out(db, ws.settings, month, account)))


async def _print_account(month: str, previews: AsyncIterator[Preview]) -> None:
    found = [each async for each in previews]
    if found and found[0].draft:
        print_arithmetic(found[0].draft, 0)
    else:
        say(f"It has no bill for {month}.")
    for flag in found[0].flags if found else ():
        say(flag, "yellow")


async def _print_json(month: str, previews: AsyncIterator[Preview]) -> None:
    bills, unsubscribed = [], []
    async for each in previews:
        if each.subscribed:
            bills.append(shapes.previewed(each))
        else:
            unsubscribed.append({"account": each.account, "flags": each.flags})
    print_json({"period": month, "bills": bills, "unbilled": unsubscribed})


async def _print_text(month: str, previews: AsyncIterator[Preview], *, brief: bool) -> None:
    rows: list[list[str]] = []
    flags: list[str] = []
    totals: Counter[str] = Counter()
    async for each in previews:
        flags += [f"  {each.account}: {flag}" for flag in each.flags]
        if draft := each.draft:
            totals[draft.currency] += draft.total_minor
            amounts = (
                draft.subtotal_minor,
                draft.discount_minor,
                draft.tax_minor,
                draft.total_minor,
            )
            rows.append(
                [each.account, draft.currency]
                + [
                    "" if minor is None else spoken(minor, draft.currency)[4:]
                    for minor in (*amounts, each.last_month_minor)
                ]
            )
    most = MOST_ROWS if brief else None
    if rows:
        table(
            ("Account", "", ">Subtotal", ">Discount", ">Tax", ">Total", ">Last month"), rows[:most]
        )
        say()
    sums = "".join(f", {spoken(minor, currency)}" for currency, minor in sorted(totals.items()))
    say(f"{month}: {count(len(rows), 'bill')}{sums}. Nothing was stored or sent.", "bold")
    if flags:
        say()
        say(f"Worth a look ({len(flags):,})", "bold yellow")
        say("\n".join(flags[:most]))
    if most and max(len(rows), len(flags)) > most:
        say(f"Only the first {most} are listed. For the rest, add --all.", "dim")
