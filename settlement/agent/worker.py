"""Claim threads and run them, many at once, until there are none or a drain is asked for."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from logging import getLogger

import psycopg
from langgraph.runtime import RunControl

from providers.contracts import ProviderError
from settlement.accounts.changes import Changed
from settlement.agent import bill, notice, refund
from settlement.agent.flow import Flow
from settlement.agent.state import FLOW_VERSION
from settlement.agent.thread import FIRST_BACKOFF_SECONDS, TOO_NEW, Ending, run_thread
from settlement.billing.periods import Period, day_in
from settlement.bills.open import Opened, check_has_come, check_is_ours, open_month
from settlement.books import journal
from settlement.config import Settings
from settlement.config.timeouts import Timeouts
from settlement.corrections import reductions
from settlement.corrections.reversals import notice_reversals
from settlement.database import faults
from settlement.database.old_copy import OldCopy
from settlement.errors import Cause, SettlementError
from settlement.importing.from_plugins import import_usage
from settlement.job import Job, Services
from settlement.ledger import leases
from settlement.ledger.checkpointer import FencedSaver
from settlement.ledger.presence import Presence
from settlement.ledger.sql import Database
from settlement.reports import timeline

log = getLogger(__name__)

# One indexed query a tick finds new work and dead workers. Unlike LISTEN, it passes PgBouncer.
_IDLE_TICK_SECONDS = 1.0
_TICK_SECONDS = 0.1
# While over half its places are taken. Threads that start together share more of their commits.
_BUSY_TICK_SECONDS = 0.5
_WATCH_EVERY_SECONDS = 3600

FLOWS = {"bill": bill.FLOW, "refund": refund.FLOW, "notice": notice.FLOW}
"""By the kind of thread that each one runs."""


class Worker:
    """Claims the threads that are due, and runs their graphs.

    `refresh` is called before each claim, and returns the settings as they are now.
    """

    def __init__(
        self,
        database: Database,
        services: Services,
        refresh: Callable[[], Awaitable[Settings]],
        flows: Mapping[str, Flow] = FLOWS,
    ) -> None:
        self.database = database
        self.services = services
        self.workspace = services.workspace
        self._refresh = refresh
        self._flows = flows
        saver, timeouts = FencedSaver(database), Timeouts.of(self.workspace.settings)
        self.graphs = {kind: flow.build(timeouts).compile(saver) for kind, flow in flows.items()}
        self._running: dict[str, RunControl] = {}
        self._tasks: set[asyncio.Task[tuple[Ending, str]]] = set()
        self._concurrency = 0
        self._stirred = asyncio.Event()
        self._fatal: str | None = None
        self.draining = False
        self.endings: Counter[Ending] = Counter()

    def drain(self) -> None:
        """Claim nothing more, and let each thread stop at its next checkpoint."""
        self.draining = True
        for control in self._running.values():
            control.request_drain()
        self._stirred.set()

    @property
    def is_live(self) -> bool:
        return any(payments.live for payments in self.services.payments.values())

    async def check_payments(self) -> None:
        """Check each payment provider, so that a bad key or no network gives one message."""
        for payments in set(self.services.payments.values()):
            for pause_seconds in (0.2, 0.6, None):
                try:
                    await payments.check()
                    break
                except ProviderError:
                    if pause_seconds is None:
                        raise
                    await asyncio.sleep(pause_seconds)

    async def open_month(
        self, period: Period | str, *, now: datetime | None = None, account: str | None = None
    ) -> Opened:
        """Add the bills for a month, or for a day like 2026-10-15, and queue their threads."""
        settings = self.workspace.settings
        check_is_ours(settings, period := str(period))
        await check_has_come(self.database, period, now)
        await self.check_payments()
        if not day_in(period):
            await import_usage(self.database, self.workspace, Period.parse(period))
        is_old_copy = True
        with suppress(OldCopy):  # It still opens the month, whose bills recovery needs.
            await self.services.restores.check(period)
            is_old_copy = False
            # First, so that new bills use the credit.
            await reductions.credit_all(self.database, settings, period, account)
            async with self.database.session() as sql:
                has_credit = await journal.anyone_has_credit(sql)
            if has_credit:  # Which somebody may have refunded in Stripe's dashboard.
                await self.watch()
        opened = await open_month(self.database, settings, period, now=now, account=account)
        # Changes aren't recorded for an account that we have never billed, so pricing finds these.
        found = [Changed(each, [], []) for each in opened.owed_elsewhere]
        if not is_old_copy:
            await reductions.credit(self.database, settings, period, found)
        return opened

    async def work(self, *only: str) -> None:
        """Do what is due, or only those threads. Return when none is, here or at another worker."""
        scope = leases.Scope(list(only) or None)
        async with self.database.session() as sql:
            if not await leases.any_outstanding(sql, scope):
                return
        await self._work(for_ever=False, only=scope.only)

    async def work_on_bill(self, account: str, period: str) -> list[str]:
        """Do what is due for one bill, and for the mail that follows. Return its threads."""
        done: list[str] = []
        while True:
            async with self.database.session() as sql:
                threads = await timeline.threads(sql, account, period)
            if threads == done or self.draining:
                return done
            await self.work(*(done := threads))

    async def serve(self) -> None:
        """Work until drained."""
        watch = asyncio.create_task(self._watch_now_and_then())
        try:
            await self._work(for_ever=True)
        finally:
            watch.cancel()

    async def watch(self) -> None:
        """Look for disputes and failed refunds. Billing goes on even if the provider won't say."""
        try:
            await notice_reversals(self.database, self.services.payments)
        except ProviderError as error:
            log.warning("Couldn't look for disputes and failed refunds. %s", error)

    async def _watch_now_and_then(self) -> None:
        while True:
            await asyncio.gather(self.watch(), return_exceptions=True)
            await asyncio.sleep(_WATCH_EVERY_SECONDS)

    async def _work(self, *, for_ever: bool, only: Sequence[str] | None = None) -> None:
        async with Presence(self.database, self.services.restores.forget) as presence:
            try:
                await self._claim_and_wait(presence, for_ever, only)
            finally:
                presence.drained = self.draining
                self.drain()
                if self._tasks:
                    await asyncio.wait(self._tasks)
                self.draining = presence.drained
        if self._fatal:
            raise SettlementError(self._fatal)

    async def _claim_and_wait(
        self, presence: Presence, for_ever: bool, only: Sequence[str] | None
    ) -> None:
        down_since: float | None = None
        patience_seconds = math.inf
        while not self.draining and not self._fatal:
            self._stirred.clear()
            try:
                settings = await self._refresh()
                patience_seconds = math.inf if for_ever else settings.worker.patience_seconds
                scope = leases.Scope(only, _retries_within(patience_seconds))
                if not await self._start_due(presence, settings, scope) and not for_ever:
                    return
                down_since = None
            except psycopg.Error as error:
                if not faults.is_outage(error):
                    raise
                if fault := faults.named(error):
                    await self.database.pool.drain()
                if down_since is None:
                    log.warning("%s Trying again.", fault or "Lost the database.")
                    down_since = time.monotonic()
                if time.monotonic() - down_since > patience_seconds:
                    raise
            with suppress(TimeoutError):
                async with asyncio.timeout(self._tick_seconds(for_ever)):
                    await self._stirred.wait()

    def _tick_seconds(self, for_ever: bool) -> float:
        if self._is_busy:
            return _BUSY_TICK_SECONDS
        return _IDLE_TICK_SECONDS if for_ever and not self._running else _TICK_SECONDS

    @property
    def _is_busy(self) -> bool:
        return len(self._running) > self._concurrency // 2

    async def _start_due(self, presence: Presence, settings: Settings, scope: leases.Scope) -> bool:
        """Fill the free places, and return whether any work is left."""
        if not presence.alive:
            raise psycopg.OperationalError("the connection was lost")
        self._concurrency = settings.worker.concurrency
        if (free := self._concurrency - len(self._running)) <= 0:
            return True
        claims = await leases.claim(
            presence,
            free,
            scope,
            most_entries=settings.budgets.entries_per_thread,
            flow_version=FLOW_VERSION,
            running=self._running,
        )
        for kind in {claim.kind for claim in claims}:
            await self._start(kind, [claim for claim in claims if claim.kind == kind], settings)
        if self._running:
            return True
        if scope.most_retries is None:
            self.services.restores.forget()  # An idle service can't know what it slept through.
            return True
        async with self.database.session() as sql:
            return await leases.any_outstanding(sql, scope)

    async def _start(self, kind: str, claims: list[leases.Claim], settings: Settings) -> None:
        if kind not in self._flows:
            for claim in claims:
                await claim.release("held", hold=Cause.VERSION, reason=TOO_NEW, due_in_seconds=10)
            return
        flow, graph = self._flows[kind], self.graphs[kind]
        async with self.database.session() as sql:
            rows = await sql.all(flow.inputs, ids=[claim.thread_id for claim in claims])
        inputs = {row.id: row.input for row in rows}
        for claim in claims:
            control = self._running[claim.thread_id] = RunControl()
            if self.draining:
                control.request_drain()
            job = Job(claim, settings, self.services)
            task = asyncio.create_task(run_thread(job, flow, graph, inputs.get(job.id), control))
            task.add_done_callback(partial(self._ended, job.id))
            self._tasks.add(task)

    def _ended(self, thread_id: str, task: asyncio.Task[tuple[Ending, str]]) -> None:
        del self._running[thread_id]
        self._tasks.discard(task)
        if task.cancelled():
            return
        ending, reason = task.result()
        if ending == "handed on":  # Its turn goes on, in another node.
            return
        self.endings[ending] += 1
        if ending == "misconfigured":
            self._fatal = reason
        # Not after a loss, or a database that is down would be asked in a tight loop.
        if ending != "lost" and not self._is_busy:
            self._stirred.set()


def _retries_within(patience_seconds: float) -> int | None:
    """How many doubling backoffs fit."""
    if math.isinf(patience_seconds):
        return None
    return int(math.log2(patience_seconds / FIRST_BACKOFF_SECONDS + 1))
