"""`journal`, `tax-return` and `mrr`."""

import io
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from settlement.billing.money import figure, plain, spoken
from settlement.billing.periods import Period
from settlement.cli.common import (
    ConfigOption,
    JsonOption,
    Month,
    SellerOption,
    load_workspace,
    with_snapshot,
)
from settlement.cli.output import count, print_json, say, table, warn
from settlement.cli.shapes import amounts
from settlement.errors import SettlementError
from settlement.extras.accountant import journal_formats as formats
from settlement.extras.accountant import xero
from settlement.extras.accountant.exports import write_sheets
from settlement.extras.accountant.journal import journal as read_journal
from settlement.extras.accountant.recurring import recurring_revenue
from settlement.extras.accountant.returns import TaxReturn
from settlement.extras.accountant.returns import tax_return as read_return

LastMonth = Annotated[
    str | None, typer.Argument(metavar="LAST_MONTH", help="For several months.", show_default=False)
]

_DAY = ["%Y-%m-%d"]
_FIGURES = {
    "box_1": "Box 1: VAT due on sales",
    "box_6": "Box 6: sales, without VAT",
    "taxable_value": "Taxable value",
}


def journal(
    seller: SellerOption = None,
    first: Annotated[datetime | None, typer.Option("--from", formats=_DAY, metavar="DAY")] = None,
    last: Annotated[datetime | None, typer.Option("--to", formats=_DAY, metavar="DAY")] = None,
    format: Annotated[
        Literal["csv", "xero", "beancount"], typer.Option(case_sensitive=False)
    ] = "csv",
    config: ConfigOption = None,
) -> None:
    """Print the books, as double entries.

    Fees billed in advance are deferred, and released at each month's end. Stripe's fees and
    payouts are here once `settlement payouts` has fetched them.

    Example: settlement journal --seller uk --from 2026-11-01 --to 2026-11-30 --format xero
    """
    settings = load_workspace(config).settings
    if first and last and last < first:
        raise typer.BadParameter("it is before --from", param_hint="--to")
    if format == "xero" and not seller:
        seller, *others = settings.sellers
        if others:
            names = ", ".join(settings.sellers)
            raise SettlementError(f"Xero keeps one company's books. Add --seller: {names}.")
    days = [each.date() if each else None for each in (first, last)]
    entries = with_snapshot(config, lambda sql: read_journal(sql, settings, seller, *days))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    if format == "beancount":
        formats.write_beancount(sys.stdout, entries)
    elif format == "csv":
        formats.write_csv(sys.stdout, entries)
    elif seller:
        if xero.write(sys.stdout, entries, settings, seller) > xero.MOST_LINES:
            warn(f"Xero takes {xero.MOST_LINES} lines at most. Ask for fewer months.")
        if entries and xero.has_sales_rates(settings, seller):
            warn("Sales include their VAT. In Xero, set the journal's amounts to Tax Inclusive.")
    if not entries:
        warn("The books have no entries for those days.")


def tax_return(
    month: Month,
    seller: Annotated[str, typer.Option(metavar="NAME", help="As in settlement.toml.")],
    last_month: LastMonth = None,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each section here.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Work out the sales side of a VAT return, or GSTR-1.

    It covers the documents issued in that month, or from the first month to the second. Nothing is
    filed: have an accountant check it.

    Example: settlement tax-return 2026-10 2026-12 --seller uk --to returns
    """
    settings, first = load_workspace(config).settings, Period.parse(month)
    last = Period.parse(last_month or month)
    found = with_snapshot(config, lambda sql: read_return(sql, settings, seller, first, last))
    written = _write_sections(found, to) if to else []
    if as_json:
        heading = {"seller": seller, "scheme": found.scheme, "currency": found.currency}
        figures = {name: plain(minor, found.currency) for name, minor in found.figures.items()}
        sheets = {name: sheet.records() for name, sheet in found.sheets.items()}
        months = {"first_month": str(first), "last_month": str(last)}
        print_json(heading | months | figures | sheets | {"warnings": found.warnings})
        return
    _print_return(found)
    say()
    if written:
        table(("Wrote", ">"), written)
    else:
        say("For each section, and the documents behind every figure, add --to DIR.", "dim")
    for warning in found.warnings:
        warn(warning)


def _print_return(found: TaxReturn) -> None:
    months = " to ".join(dict.fromkeys(each.name for each in (found.first, found.last)))
    issued = count(len(found.sheets["documents"].rows), "document")
    say(f"{found.seller}: {issued} issued in {months}. Nothing was filed.", "bold")
    table(
        ("", f">{found.currency}"),
        ((_FIGURES.get(n, n.upper()), figure(m, found.currency)) for n, m in found.figures.items()),
    )
    if abroad := found.sheets["consumers_abroad"].rows:
        say()
        say("Tax on consumers abroad, which is owed to their countries", "bold")
        table(("Country", ">%", "", ">Net", ">Tax", ">Documents"), abroad)


def _write_sections(found: TaxReturn, folder: Path) -> list[tuple[Path, str]]:
    months = "-to-".join(dict.fromkeys(map(str, (found.first, found.last))))
    named = f"{found.seller}-{months}"
    if found.scheme == "gst":  # The offline tool goes by a file's name.
        folder, sheets = folder / named, {f"{name}.csv": s for name, s in found.sheets.items()}
    else:
        sheets = {f"{name}-{named}.csv": each for name, each in found.sheets.items()}
    return [(each.path, count(each.rows, "row")) for each in write_sheets(folder, sheets)]


def mrr(
    month: Month,
    last_month: LastMonth = None,
    seller: SellerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show monthly recurring revenue, and what was new, grew, shrank and left.

    It is the fees in force on a month's last day, by the month and before tax. Usage, minimums,
    one-off charges, discounts and trials don't count.

    Example: settlement mrr 2026-01 2026-10
    """
    settings, first = load_workspace(config).settings, Period.parse(month)
    last = Period.parse(last_month or month)
    found = with_snapshot(config, lambda sql: recurring_revenue(sql, settings, first, last, seller))
    if found.unknown_plans:
        warn(f"Left out, as they aren't in the config: {', '.join(sorted(found.unknown_plans))}.")
    if as_json:
        lists = {name: getattr(found, name) for name in ("months", "moves", "waiting")}
        print_json({name: [amounts(e, e.currency) for e in own] for name, own in lists.items()})
        return
    if not found.months:
        say("No subscription has a fee in that time.")
        return
    parts = ["opening", "new", "grew", "shrank", "left", "closing"]
    parts += ["coming"] * any(each.coming_minor != each.closing_minor for each in found.months)
    table(
        ("Month", "", *(f">{part.title()}" for part in parts), ">Accounts"),
        (
            (
                m.period,
                m.currency,
                *(figure(getattr(m, f"{p}_minor"), m.currency) for p in parts),
                m.accounts,
            )
            for m in found.months
        ),
    )
    if found.waiting:
        say()
        table(
            ("Less at renewal", "From", ">Seats paid", ">Coming", ">Paid a month", ">Coming"),
            (
                (
                    *(each.account, each.day, each.paid_seats, each.coming_seats),
                    *(spoken(m, each.currency) for m in (each.paid_minor, each.coming_minor)),
                )
                for each in found.waiting
            ),
        )
    if first == last and found.moves:
        largest = sorted(found.moves, key=lambda move: -abs(move.amount_minor))[:20]
        say()
        table(
            ("Largest moves", "", ">"),
            ((m.account, m.kind, spoken(m.amount_minor, m.currency)) for m in largest),
        )
