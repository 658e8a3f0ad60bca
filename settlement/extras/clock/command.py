"""`clock`."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import typer

from providers.sandbox import Sandbox, SandboxError
from settlement.cli.common import ConfigOption, JsonOption, load_workspace, with_database
from settlement.cli.output import count, print_json, say
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.clock import shift
from settlement.ledger.sql import Database

_FURTHEST_DAYS = 3650


def clock(
    days: Annotated[
        int | None, typer.Option(min=1, max=_FURTHEST_DAYS, help="Move forward by this many.")
    ] = None,
    to: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="Move forward to this day."),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Move the day forward, in a sandbox workspace.

    Settlement and the sandbox move together, so that the next run finds the retries and reminders
    that have fallen due. It never goes back. With no option, it shows the day.

    Example: settlement clock --days 33
    """
    if days and to:
        raise typer.BadParameter("choose one of --days and --to")
    sandbox = _sandbox_of(load_workspace(config)) if days or to else None

    async def job(workspace: Workspace, database: Database) -> tuple[date, int]:
        zone = ZoneInfo(next(iter(workspace.settings.sellers.values())).timezone)
        async with database.transaction() as sql:
            ahead = await shift.ahead(sql)
            now = (await sql.one("SELECT now() AS at")).at.astimezone(zone)
            if not sandbox:
                return now.date(), round(ahead / timedelta(1))
            database_id, mode = await sql.one("SELECT workspace, mode FROM installation")
            if mode == "live":
                raise SettlementError(
                    "This database has been used with a live key, so its clock can't be moved. "
                    "Rehearse in another folder."
                )
            then = now + timedelta(days or _days_until(to and to.date(), now.date()))
            # By way of UTC, so that a change to summer time can't make it another date.
            if by := then.astimezone(UTC) - now.astimezone(UTC):
                await shift.set_ahead(sql, ahead := ahead + by)
        shift.remember(workspace, database_id, ahead)
        # To a total, so that a sandbox that is new, or missed a move, catches up.
        sandbox.advance(max(ahead - sandbox.ahead, timedelta()))
        return then.date(), round(ahead / timedelta(1))

    today, days_ahead = with_database(config, job)
    if as_json:
        print_json({"today": today, "days_ahead": days_ahead})
        return
    ahead = f", {count(days_ahead, 'day')} ahead of the real date" if days_ahead else ""
    say(f"Today is {today.day} {today:%B %Y}{ahead}.")
    if sandbox:
        say("The next run, or a worker, does whatever has fallen due.")


def _sandbox_of(workspace: Workspace) -> Sandbox:
    refusal = "The clock moves only in a sandbox workspace"
    fix = "To practise, run `settlement sandbox > .env` in another folder."
    if real := shift.what_is_real(workspace):
        raise SettlementError(f"{refusal}, and {real}. {fix}")
    if not (url := workspace.variable("STRIPE_API_BASE")):
        raise SettlementError(f"{refusal}, and STRIPE_API_BASE is not set. {fix}")
    try:
        sandbox = Sandbox.attach(url)
    except SandboxError:
        raise SettlementError(
            "No sandbox answers at STRIPE_API_BASE. Start it with: settlement sandbox > .env"
        ) from None
    mail = urlsplit(workspace.variable("SETTLEMENT_SMTP_URL") or "")
    if not mail.netloc.endswith(f":{sandbox.smtp_port}"):  # A local relay delivers real mail.
        raise SettlementError(f"{refusal}, and SETTLEMENT_SMTP_URL is not the sandbox's. {fix}")
    return sandbox


def _days_until(day: date | None, today: date) -> int:
    days = ((day or today) - today).days
    if not 0 <= days <= _FURTHEST_DAYS:
        raise SettlementError(
            f"Today is {today}, and the clock moves only forward, by up to ten years at a time. "
            "To start again, make a new workspace."
        )
    return days
