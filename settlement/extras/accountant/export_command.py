"""`export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from settlement.billing.periods import Period
from settlement.cli.common import ConfigOption, Month, SellerOption, load_workspace, with_database
from settlement.cli.output import count, progress, table, warn
from settlement.extras.accountant import exports


class Part(StrEnum):
    INVOICES = "invoices"
    LINES = "lines"
    PAYMENTS = "payments"
    TAX = "tax"
    PDFS = "pdfs"


def export(
    month: Month,
    to: Annotated[Path, typer.Option(metavar="DIR", help="The folder.")] = Path("exports"),
    format: Annotated[Literal["csv", "json"], typer.Option(case_sensitive=False)] = "csv",
    only: Annotated[
        list[Part] | None,
        typer.Option(
            metavar="PART", case_sensitive=False, help=f"Of {', '.join(Part)}. It can be repeated."
        ),
    ] = None,
    by_issue_date: Annotated[
        bool,
        typer.Option(
            "--by-issue-date",
            help="What was issued or paid during the month, as a tax return needs.",
        ),
    ] = False,
    seller: SellerOption = None,
    config: ConfigOption = None,
) -> None:
    """Write a month's registers and PDFs to a folder.

    The registers are invoices, lines, payments and tax. Credit notes and refunds are negative, so
    columns add up. The month is the one that was billed, unless you say --by-issue-date.

    Example: settlement export 2026-10 --only tax --format json
    """
    workspace, parts = load_workspace(config), [part for part in Part if part in (only or Part)]
    workspace.settings.check_seller(seller)
    with exports.staged(
        Period.parse(month), to, by_issue_date=by_issue_date, seller=seller
    ) as files:
        documents = with_database(
            config, lambda _, database: files.read(database, workspace.settings)
        )
        written = [files.write_register(part, format) for part in parts if part != Part.PDFS]
        if Part.PDFS in parts:
            with progress("PDFs", documents) as update:
                written.append(files.write_pdfs(workspace.templates, update))
        files.publish(written)
    table(
        ("Wrote", ">"),
        ((each.path, count(each.rows, "row" if each.path.suffix else "file")) for each in written),
    )
    if not documents:
        warn(f"Nothing has been issued {'during' if by_issue_date else 'for'} {month}.")
