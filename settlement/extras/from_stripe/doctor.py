"""`doctor`'s lines about the subscriptions that came from Stripe."""

from collections import defaultdict
from datetime import date
from zoneinfo import ZoneInfo

import psycopg

from providers.contracts import ProviderError
from settlement.config import Workspace
from settlement.database import admission
from settlement.database.connect import find_server
from settlement.errors import SettlementError
from settlement.extras.from_stripe import PREFIX, api
from settlement.extras.from_stripe.overlap import last_day_at_stripe
from settlement.ledger.sql import Database, Row
from settlement.plugins import Check

_NAME = "moving in"


async def checks(workspace: Workspace) -> list[Check]:
    by_key = defaultdict[str, dict[str, Row]](dict)
    for row in await _imported(workspace):
        if key_name := api.key_of(workspace, row.seller):
            by_key[key_name][row.name] = row
    found = []
    for key_name, imported in by_key.items():
        try:
            found += await _at_stripe(workspace, key_name, imported)
        except ProviderError as error:
            found.append(Check(_NAME, "fail", f"Can't tell what Stripe still bills. {error}"))
    if by_key and not found:
        return [Check(_NAME, "ok", "Stripe will renew none of the imported subscriptions.")]
    return found


async def _at_stripe(workspace: Workspace, key_name: str, imported: dict[str, Row]) -> list[Check]:
    async with api.connect(workspace, None, key_name) as billing:
        subscriptions = await billing.subscriptions()
    found = []
    for own, row in (
        (each, imported[each.name]) for each in subscriptions if each.name in imported
    ):
        zone = ZoneInfo(row.timezone or workspace.settings.sellers[row.seller].timezone)
        until = last_day_at_stripe(own, zone)
        if own.will_renew:
            detail = f"{own.id} is still live at Stripe. Cancel it at the end of its period."
        elif until > (row.billed_through or date.min):
            detail = f"Stripe has billed {own.id} through {until}. Import it from Stripe again."
        else:
            continue
        found.append(Check(_NAME, "warn", detail, (row.account,)))
    return found


async def _imported(workspace: Workspace) -> list[Row]:
    """None if the database can't be read, which `doctor`'s own lines explain."""
    settings = workspace.settings
    try:
        if url := workspace.variable("SETTLEMENT_DATABASE_URL"):
            admission.vetted(
                url, settings.region, allow_plaintext=settings.database.allow_plaintext
            )
        with find_server(workspace) as server:
            sql = await Database(server.url).connect()
            async with sql.connection:
                return await sql.all(
                    """SELECT account, seller, timezone, subscription AS name,
                           max(billed_through) AS billed_through
                       FROM subscriptions JOIN accounts a ON a.id = account
                       WHERE starts_with(subscription, %(prefix)s) AND stripe_customer IS NOT NULL
                       GROUP BY 1, 2, 3, 4""",
                    prefix=PREFIX,
                )
    except (SettlementError, psycopg.Error):
        return []
