"""`check`."""

from logging import getLogger

import typer

from providers.contracts import ProviderError
from settlement import wiring
from settlement.cli import month_report, shapes
from settlement.cli.common import NEEDS_A_PERSON, ConfigOption, JsonOption, with_database
from settlement.cli.output import print_json, say
from settlement.config import Workspace
from settlement.corrections.reversals import notice_reversals
from settlement.errors import SettlementError
from settlement.ledger.sql import Database
from settlement.payments import strays
from settlement.reports.needs import Need, needs

log = getLogger(__name__)


def check(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List what waits for a person, in every month.

    Asks Stripe for news first, such as a dispute. It moves no money and sends no mail, and exits 3
    if anything waits.

    Example: settlement check --json
    """
    waiting = with_database(config, _look)
    if as_json:
        print_json({"waiting": list(map(shapes.need, waiting))})
    elif waiting:
        month_report.print_needs(waiting, most=None)
    else:
        say("Nothing waits for a person.")
    if waiting:
        raise typer.Exit(NEEDS_A_PERSON)


async def _look(workspace: Workspace, database: Database) -> list[Need]:
    try:
        async with wiring.payments_by_seller(workspace, database) as payments:
            await strays.sweep(database, payments)
            await notice_reversals(database, payments)
    except (ProviderError, SettlementError) as error:
        log.warning("Couldn't ask Stripe, so this is only what is on record. %s", error)
    async with database.snapshot() as sql:
        return await needs(sql)
