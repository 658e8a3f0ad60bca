"""A worker that takes its tasks from Temporal, and tells Temporal of whatever falls due."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from logging import getLogger

import psycopg
from langgraph.runtime import RunControl
from temporalio import activity
from temporalio.service import RPCError
from temporalio.worker import Worker as Poller

from settlement.agent.state import FLOW_VERSION
from settlement.agent.thread import Ending, take_turn
from settlement.agent.worker import Worker
from settlement.config import Settings
from settlement.config.timeouts import Timeouts
from settlement.errors import SettlementError
from settlement.extras.temporal.activities import Activities, Work
from settlement.extras.temporal.client import connect, unreachable
from settlement.extras.temporal.workflow import SILENCE, Thread, ThreadWorkflow
from settlement.job import Job
from settlement.ledger import leases
from settlement.ledger.presence import ALIVE, Presence

log = getLogger(__name__)

_CALL_TIMEOUT = timedelta(seconds=5)
_TELL_AGAIN_SECONDS = 15
"""A thread that is still due by then may have lost its workflow, or Temporal its whole history."""
_LINGER_SECONDS = 0.5
"""Time for workflows to close, or to set their timers, before a `run` leaves."""


class TemporalWorker(Worker):
    @property
    def task_queue(self) -> str:
        """It ends each workflow's id too, so that workspaces can share a namespace."""
        named = self.workspace.variable("SETTLEMENT_TEMPORAL_TASK_QUEUE")
        return named or f"settlement-{self.services.key_scope.lstrip('@')}"

    async def _claim_and_wait(
        self, presence: Presence, for_ever: bool, only: Sequence[str] | None
    ) -> None:
        self._only = only
        if only:  # Whoever cancels one bill must not find their command charging all the others.
            await super()._claim_and_wait(presence, for_ever, only)
            return await self._mention(only)

        self._client = await connect(self.workspace)
        self._presence, self._settings = presence, self.workspace.settings
        self._told: dict[tuple[str, datetime], float] = {}
        self._down_since: float | None = None
        self._busy_at = time.monotonic()
        poller = self._poller()
        self._polling = asyncio.create_task(poller.run())
        try:
            await super()._claim_and_wait(presence, for_ever, only)
        finally:
            stopping = asyncio.create_task(poller.shutdown())
            if self._tasks:
                await asyncio.wait(self._tasks)
            # What can't be reported now is tried again elsewhere, and finds its work done.
            await asyncio.wait([stopping], timeout=_CALL_TIMEOUT.seconds)

    def _poller(self) -> Poller:
        timeouts = Timeouts.of(self._settings)
        activities = Activities(self.database, self._flows, self._with_claim)
        return Poller(
            self._client,
            task_queue=self.task_queue,
            workflows=[ThreadWorkflow],
            activities=[activities.look, activities.finish],
            plugins=[activities.plugin(timeouts)],
            max_concurrent_activities=self._settings.worker.concurrency,
            max_heartbeat_throttle_interval=SILENCE / 4,
            sticky_queue_schedule_to_start_timeout=SILENCE / 2,
            graceful_shutdown_timeout=timedelta(seconds=timeouts.grace_seconds),
        )

    async def _start_due(self, presence: Presence, settings: Settings, scope: leases.Scope) -> bool:
        """People's decisions only write to Postgres. This is what makes signals of them."""
        if self._only:
            return await super()._start_due(presence, settings, scope)
        if self._polling.done():
            raise unreachable(self._polling.exception())
        self._settings = settings
        async with self.database.session() as sql:
            # Enough to keep every worker busy. A whole month at once would finish no bill early.
            due = await sql.all(
                f"""SELECT id, due_at FROM threads
                    WHERE due_at <= now() AND coalesce(retries <= %(most_retries)s::int, true)
                    ORDER BY due_at, id LIMIT %(each)s * (SELECT count(*) + 1 FROM {ALIVE} w)""",
                most_retries=scope.most_retries,
                each=settings.worker.concurrency,
            )
            is_service = scope.most_retries is None
            is_left = due or is_service or await leases.any_outstanding(sql, scope)
        try:
            await self._tell([(row.id, row.due_at) for row in due])
        except RPCError as error:
            if self._down_since is None:
                log.warning("Lost Temporal. Trying again.")
                self._down_since = time.monotonic()
            if (
                not is_service
                and time.monotonic() - self._down_since > settings.worker.patience_seconds
            ):
                raise unreachable(error) from None
        if due or self._running:
            self._busy_at = time.monotonic()
        elif is_service:
            self.services.restores.forget()  # An idle service can't know what it slept through.
        return bool(is_left) or time.monotonic() - self._busy_at < _LINGER_SECONDS

    async def _tell(self, due: list[tuple[str, datetime]]) -> None:
        """Wake each one's workflow, or start it if there is none."""

        async def tell(thread_id: str, due_at: datetime) -> None:
            await self._client.start_workflow(
                ThreadWorkflow.run,
                Thread(thread_id),
                id=f"{thread_id}@{self.task_queue}",
                task_queue=self.task_queue,
                task_timeout=SILENCE,
                start_signal="wake",
                rpc_timeout=_CALL_TIMEOUT,
            )
            self._told[thread_id, due_at], self._down_since = time.monotonic(), None

        recently = time.monotonic() - _TELL_AGAIN_SECONDS
        self._told = {each: at for each, at in self._told.items() if at > recently}
        calls = [tell(*each) for each in due if each not in self._told]
        for error in filter(None, await asyncio.gather(*calls, return_exceptions=True)):
            raise error

    async def _mention(self, thread_ids: Sequence[str]) -> None:
        """Of work done here. A workflow that can't be told finds out when it next looks."""
        with suppress(SettlementError):
            client = await connect(self.workspace)
            for thread_id in thread_ids:
                with suppress(RPCError):
                    handle = client.get_workflow_handle(f"{thread_id}@{self.task_queue}")
                    await handle.signal("wake", rpc_timeout=_CALL_TIMEOUT)

    async def _with_claim(self, thread_id: str, work: Work, handed_on: bool) -> Ending:
        """The work is a task of its own, so that Temporal giving up can't cut a call short."""
        if self.draining or self._fatal or not self._presence.alive or thread_id in self._running:
            return "lost"
        self._running[thread_id] = RunControl()
        task = asyncio.create_task(self._claim_for(thread_id, work, handed_on))
        task.add_done_callback(partial(self._ended, thread_id))
        self._tasks.add(task)
        while not (await asyncio.wait([task], timeout=SILENCE.seconds / 4))[0]:
            activity.heartbeat()
        return task.result()[0]

    async def _claim_for(self, thread_id: str, work: Work, handed_on: bool) -> tuple[Ending, str]:
        with suppress(psycopg.Error):
            for claim in await leases.claim(
                self._presence,
                1,
                leases.Scope([thread_id]),
                most_entries=self._settings.budgets.entries_per_thread,
                flow_version=FLOW_VERSION,
                handed_on=handed_on,
            ):
                job = Job(claim, self._settings, self.services)
                return await take_turn(job, partial(work, job))
        return "lost", ""
