"""When staff are told: at the end of a run, and now and then beside a worker.

An alert is recorded after it is sent. So a kill may repeat one, and can't lose it.
"""

import asyncio
import html
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from logging import getLogger
from uuid import uuid4
from zoneinfo import ZoneInfo

import psycopg

from providers.contracts import ProviderError
from settlement import wiring
from settlement.billing.parties import Seller
from settlement.cli.common import is_interactive
from settlement.config import Workspace
from settlement.database import mark
from settlement.database.connect import open_database
from settlement.database.local.folder import MARK_FOLDER
from settlement.errors import SettlementError
from settlement.extras.alerts import wording
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql
from settlement.mail import mime
from settlement.reports.needs import Need, needs

log = getLogger(__name__)

LOOK_EVERY_SECONDS = 300
_LONGEST_SILENCE_SECONDS = 3600
_REPEAT_AFTER = timedelta(hours=20)
"""And on another date. With a full day, a daily run that ended a second sooner would miss it."""
_LOCK = 0x5E7D
_NO_DATABASE = (psycopg.Error, SettlementError)


@asynccontextmanager
async def watching(workspace: Workspace, *, is_service: bool) -> AsyncIterator[None]:
    watch = asyncio.create_task(_look_now_and_then(workspace)) if is_service else None
    stopped: list[Need] = []
    try:
        yield
    except Exception as error:
        if not is_interactive():  # A person at the terminal is about to read it.
            stopped.append(_as_need(error))
        raise
    finally:
        if watch:
            watch.cancel()
        try:
            async with open_database(workspace) as database:
                await _tell(workspace, database, stopped)
        except _NO_DATABASE as error:
            await _tell_without_database(workspace, stopped or [_as_need(error)])


def _as_need(error: Exception) -> Need:
    """Only our own errors are known to hold no secret."""
    is_ours = isinstance(error, SettlementError | ProviderError)
    reason = str(error) if is_ours else f"Unexpected {type(error).__name__}. Run it again."
    kind = wording.STOPPED
    return Need(kind, kind, "error", "", "", None, reason, datetime.now(UTC), None, "", ())


async def _look_now_and_then(workspace: Workspace) -> None:
    """It waits for a lull, so that a month's holds make one mail."""
    told_at = time.monotonic()
    while True:
        await asyncio.sleep(LOOK_EVERY_SECONDS)
        with suppress(*_NO_DATABASE):  # The worker itself waits that out.
            async with open_database(workspace) as database:
                async with database.session() as sql:
                    is_busy = await leases.any_outstanding(sql, leases.Scope(None))
                if not is_busy or time.monotonic() - told_at > _LONGEST_SILENCE_SECONDS:
                    await _tell(workspace, database, [])
                    told_at = time.monotonic()


async def _tell(workspace: Workspace, database: Database, stopped: Sequence[Need]) -> None:
    async with database.long_transaction() as sql:
        await sql.run(f"SELECT pg_advisory_xact_lock({_LOCK})")  # Two runs send one mail.
        # One that is now held for another cause, or asks for another amount, is news again.
        waiting = {
            f"{need.id} {need.cause} {need.amount_minor}": need
            for need in (*stopped, *await needs(sql))
        }
        await sql.run("DELETE FROM alerts WHERE need <> ALL(%(keys)s::text[])", keys=list(waiting))
        for recipient in dict.fromkeys(workspace.settings.alerts.to):
            await _tell_one(workspace, sql, recipient, waiting)


async def _tell_one(workspace: Workspace, sql: Sql, to: str, waiting: dict[str, Need]) -> None:
    rows = await sql.all(
        """SELECT need, told_at < now() - %(gap)s::interval
                  AND timezone(%(zone)s, told_at)::date < timezone(%(zone)s, now())::date AS is_due
           FROM alerts WHERE recipient = %(to)s""",
        gap=_REPEAT_AFTER,
        zone=_sender(workspace).timezone,
        to=to,
    )
    is_due: dict[str, bool] = dict(rows)
    new = [need for key, need in waiting.items() if key not in is_due]
    repeated = [need for key, need in waiting.items() if is_due.get(key)]
    others = len(waiting) - len(new) - len(repeated)
    if (new or repeated) and await _mail(workspace, to, new, repeated, others):
        # A repeat starts the day afresh for all, or each would be repeated at its own hour.
        await sql.run(
            """INSERT INTO alerts (need, recipient) SELECT unnest(%(keys)s::text[]), %(to)s
               ON CONFLICT (need, recipient) DO UPDATE SET told_at = now() WHERE %(is_repeat)s""",
            keys=list(waiting),
            to=to,
            is_repeat=bool(repeated),
        )


async def _tell_without_database(workspace: Workspace, stopped: Sequence[Need]) -> None:
    """A file's age stands in for the table, so that a service's restarts don't each send one."""
    stamp = workspace.folder / MARK_FOLDER / "alerted"
    with suppress(OSError):
        if time.time() - stamp.stat().st_mtime < _REPEAT_AFTER.total_seconds():
            return
    sent = [await _mail(workspace, to, stopped, (), 0) for to in workspace.settings.alerts.to]
    if any(sent):
        with suppress(OSError):
            mark.folder_in(workspace.folder)
            stamp.touch()


def _sender(workspace: Workspace) -> Seller:
    return next(iter(workspace.settings.sellers.values()))


async def _mail(
    workspace: Workspace, to: str, new: Sequence[Need], repeated: Sequence[Need], others: int
) -> bool:
    """False if it may not have gone. That is never a reason to fail the run."""
    seller, key = _sender(workspace), f"alert-{uuid4()}"
    region, zone = workspace.settings.region, ZoneInfo(seller.timezone)
    alert = wording.alert(new, repeated, others, region=region, zone=zone)
    try:
        sender, recipient = mime.ascii_address(seller.email), mime.ascii_address(to)
        headers = {
            "From": mime.mailbox("Settlement", sender),
            "To": recipient,
            "Subject": mime.header_text(alert.subject),
            "Date": format_datetime(datetime.now(UTC)),
            "Message-ID": f"<{key}@{sender.rpartition('@')[2]}>",
            "Auto-Submitted": "auto-generated",
            "X-Settlement-Kind": "alert",
        }
        page = f'<pre style="white-space:pre-wrap">{html.escape(alert.text)}</pre>'
        mailer = wiring.mailer_for(workspace)
        try:
            async with mailer.envelope(sender, recipient) as envelope:
                await envelope.send(key, mime.message(headers, mime.alternatives(alert.text, page)))
        finally:
            await mailer.close()
    except (ProviderError, SettlementError) as error:
        log.warning("Couldn't alert %s, so the next run will try again. %s", to, error)
        return False
    return True
