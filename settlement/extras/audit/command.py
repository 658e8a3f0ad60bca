"""`audit`."""

from typing import Annotated

import typer

from settlement import wiring
from settlement.cli.common import (
    NEEDS_A_PERSON,
    AnyByOption,
    ConfigOption,
    JsonOption,
    Month,
    ReasonOption,
    sign,
    with_database,
)
from settlement.config import Workspace
from settlement.extras.audit import report as audit_report
from settlement.extras.audit.month import Audit
from settlement.extras.audit.month import audit as examine
from settlement.extras.audit.sign_off import sign_off
from settlement.ledger.sql import Database


def audit(
    month: Month,
    finding: Annotated[
        str | None,
        typer.Option(
            "--sign-off", metavar="ID", help="A finding that has been dealt with by hand."
        ),
    ] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Check a month against Stripe's own records.

    Looks for double charges, payments, refunds and documents that don't match, unstable keys,
    gaps in numbers, and anything stuck. It moves no money, and exits 3 if it finds something.

    Example: settlement audit 2026-10
    """

    async def job(workspace: Workspace, database: Database) -> Audit:
        async with wiring.payments_by_seller(workspace, database) as payments:
            if finding:
                before = await examine(database, workspace.settings, payments, month)
                await sign_off(database, before.findings, finding, sign(by, reason))
            return await examine(database, workspace.settings, payments, month)

    found = with_database(config, job)
    (audit_report.print_as_json if as_json else audit_report.print_as_text)(found)
    if found.findings:
        raise typer.Exit(NEEDS_A_PERSON)
