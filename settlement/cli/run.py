"""`run` and `worker`."""

import asyncio
import logging
import signal
import sys
from contextlib import suppress
from logging import getLogger
from typing import TYPE_CHECKING, Annotated

import psycopg
import typer

from settlement.billing import deadlines
from settlement.billing.periods import Period
from settlement.bills.open import Opened
from settlement.cli import month_report
from settlement.cli.common import NEEDS_A_PERSON, ConfigOption, JsonOption, Month, YesOption
from settlement.cli.output import console, count, progress
from settlement.cli.workers import help_out, helped, outage, with_worker
from settlement.corrections.reductions import mention_unbilled
from settlement.reports import status

if TYPE_CHECKING:
    from settlement.agent.worker import Worker
log = getLogger(__name__)

_MOST_NOTICES = 10


def run(
    month: Month,
    account: Annotated[str | None, typer.Option(help="Only this account.")] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many processes to use.")] = 1,
    queue: Annotated[
        bool, typer.Option("--queue", help="Only queue the bills, for `worker` services.")
    ] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Bill a month, resume it, and follow up.

    Given a day, like 2026-10-15, it bills the terms in advance and the charges due by then.
    Safe to repeat, safe to run twice at once, and safe to kill. Ctrl-C drains.

    Example: settlement run 2026-10
    """
    _leave_quietly_if_signalled()

    async def bill(worker: "Worker") -> bool:
        _mention(await worker.open_month(month, account=account), month)
        if account and not queue:
            await worker.work_on_bill(account, month)
        elif not queue:
            async with helped(worker, workers - 1):
                await _work_with_progress(worker, month)
        if worker.draining:
            log.warning("Drained. To carry on, run: settlement run %s", month)
        elif not queue:
            await worker.watch()
            await mention_unbilled(worker.database, worker.workspace.settings, month)
        waits = await month_report.report(worker.database, month, as_json=as_json, brief=True)
        if not queue and (error := await outage(worker)):
            raise error
        return waits and not worker.draining

    if with_worker(config, bill, doing=f"bill {month}", yes=yes, billing_as="run"):
        raise typer.Exit(NEEDS_A_PERSON)


def _leave_quietly_if_signalled() -> None:
    """Starting takes seconds. A drain in that time has nothing to wait for, and is no error."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))


def _mention(opened: Opened, month: str) -> None:
    if opened.is_late:
        log.warning("%s", deadlines.late_invoices(Period.holding(month)))
    if opened.still_open:
        accounts = count(opened.still_open, "account")
        log.warning("%s is still open for %s. Run again later.", month, accounts)
    for notice in opened.notices[:_MOST_NOTICES]:
        log.warning("%s", notice)
    if opened.notices[_MOST_NOTICES:]:
        log.warning("There is more like that. To see it, run: settlement preview %s --all", month)
    if opened.unsubscribed:
        log.warning(
            f"Usage with no subscription isn't billed ({count(opened.unsubscribed, 'account')}). "
            f"To see it, run: settlement preview {month}"
        )


async def _work_with_progress(worker: "Worker", month: str) -> None:
    work = asyncio.create_task(worker.work())
    with progress(f"Billing {month}", None) as update:
        while console(stderr=True).is_terminal and not work.done():
            with suppress(psycopg.OperationalError):
                async with worker.database.session() as sql:
                    update(*await status.progress(sql, month))
            await asyncio.wait([work], timeout=0.5)
        await work


def worker(
    yes: YesOption = False,
    helper: Annotated[bool, typer.Option("--helper", hidden=True)] = False,
    config: ConfigOption = None,
) -> None:
    """Work on whatever falls due, until stopped.

    Run any number, on any number of machines. They take bills queued by `run`, decisions,
    retries, polls and refunds. SIGTERM or Ctrl-C drains; a second signal exits at once.

    Example: settlement worker
    """
    _leave_quietly_if_signalled()

    async def serve(worker: "Worker") -> None:
        log = logging.getLogger("settlement")
        log.setLevel(min(log.level, logging.INFO))
        log.info("Working. SIGTERM or Ctrl-C drains.")
        await worker.serve()
        endings = ", ".join(f"{n} {ending}" for ending, n in worker.endings.items())
        log.info("Drained. Turns taken: %s.", endings or "none")

    if helper:
        with_worker(config, help_out, doing="work", yes=yes)
    else:
        with_worker(config, serve, doing="work", yes=yes, billing_as="service")
