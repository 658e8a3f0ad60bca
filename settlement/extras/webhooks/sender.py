"""Deliver events beside a worker, on connections of their own, so that billing never waits.

A claim is a row lock, which a kill releases at once. Nothing is written until the receiver has
answered, so a kill means a repeat under the same id, and never a loss.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from logging import getLogger
from typing import TYPE_CHECKING

import aiohttp
import psycopg

from providers.contracts import Payments, ProviderError
from settlement.billing.wording import count
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.webhooks import events
from settlement.extras.webhooks.endpoint import NO_ANSWER, TIMEOUT_SECONDS, Endpoint, Reply
from settlement.extras.webhooks.events import Event
from settlement.ledger.killpoints import reach
from settlement.ledger.sql import Database, Sql
from settlement.payments.restore import RestoreGuard

if TYPE_CHECKING:
    from settlement.agent.worker import Worker

log = getLogger(__name__)

_AT_ONCE = 16
_TICK_SECONDS = 1
_OVERDUE_EVERY_SECONDS = 600
# Once its own work is done, a command stays for webhooks only while they are answered promptly.
_PATIENCE_SECONDS = 3
_LONGEST_STAY_SECONDS = 60
_HITCHES = (psycopg.Error, ProviderError, SettlementError)


class Sender:
    def __init__(
        self,
        database: Database,
        endpoint: Endpoint,
        http: aiohttp.ClientSession,
        restores: RestoreGuard,
    ) -> None:
        self._database = database
        self._endpoint = endpoint
        self._http = http
        self._restores = restores
        self._requests: list[asyncio.Task[Reply]] = []
        self._is_stopped = False
        self._asked_at = 0.0

    @property
    def is_kept_waiting(self) -> bool:
        is_waiting = not all(request.done() for request in self._requests)
        return is_waiting and time.monotonic() - self._asked_at > _PATIENCE_SECONDS

    def stop(self) -> None:
        """Claim no more, and stop waiting for answers."""
        self._is_stopped = True
        for request in self._requests:
            request.cancel()

    async def queue_overdue(self) -> None:
        async with self._database.session() as sql:
            await events.queue_overdue(sql)

    async def send_due(self) -> None:
        while not self._is_stopped and await self._send_some():
            pass

    async def _send_some(self) -> bool:
        async with self._database.transaction() as sql:
            if not (claimed := await events.claim(sql, _AT_ONCE)):
                return False
            await self._restores.check()  # An old copy raises here, and sends nothing.
            if self._is_stopped:
                return False
            self._requests = [asyncio.create_task(self._post(event)) for event in claimed]
            self._asked_at = time.monotonic()
            await asyncio.wait(self._requests)
            for event, request in zip(claimed, self._requests, strict=True):
                _record(sql, event, NO_ANSWER if request.cancelled() else request.result())
        reach(claimed[0].id, "webhook", "after_outcome")
        return True

    async def _post(self, event: Event) -> Reply:
        reach(event.id, "webhook", "before_intent", "after_intent", "reply_held")
        reply = await self._endpoint.post(self._http, event)
        reach(event.id, "webhook", "after_reply")
        return reply


def _record(sql: Sql, event: Event, reply: Reply) -> None:
    if not reply.problem:
        events.mark_sent(sql, event)
        return
    events.put_off(sql, event, reply.problem, reply.retry_after)
    if reply.is_gone:
        events.mark_gone(sql)
    elif reply.pause:
        events.pause(sql, reply.pause)


@asynccontextmanager
async def open_sender(
    workspace: Workspace, database_url: str, payments: Mapping[str, Payments]
) -> AsyncIterator[Sender]:
    endpoint = Endpoint(workspace)
    async with (
        Database(database_url, connections=3, lease_seconds=3 * TIMEOUT_SECONDS) as database,
        aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http,
    ):
        yield Sender(database, endpoint, http, RestoreGuard(database, workspace, payments))


@asynccontextmanager
async def sending(worker: "Worker") -> AsyncIterator[None]:
    """Deliver while the worker works, and briefly afterwards."""
    ending = asyncio.Event()
    payments = worker.services.payments
    async with open_sender(worker.workspace, worker.database.url, payments) as sender:
        task = asyncio.create_task(_keep_sending(sender, ending))
        try:
            yield
        finally:
            ending.set()
            ended_at = time.monotonic()
            while not (task.done() or sender.is_kept_waiting):
                stay_seconds = _PATIENCE_SECONDS if worker.draining else _LONGEST_STAY_SECONDS
                if time.monotonic() - ended_at > stay_seconds:
                    break
                await asyncio.wait([task], timeout=0.1)
            sender.stop()
            await task
            with suppress(psycopg.Error):
                await _mention_waiting(worker.database)


async def _keep_sending(sender: Sender, ending: asyncio.Event) -> None:
    looked_at = time.monotonic()
    while True:
        is_last = ending.is_set()
        try:
            # Last, and not first: this run's retries may be about to pay an invoice.
            if is_last or time.monotonic() - looked_at > _OVERDUE_EVERY_SECONDS:
                await sender.queue_overdue()
                looked_at = time.monotonic()
            await sender.send_due()
        except _HITCHES as error:  # Billing meets the same trouble, and reports it.
            log.debug("Webhooks must wait.", exc_info=error)
        if is_last:
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(ending.wait(), _TICK_SECONDS)


async def _mention_waiting(database: Database) -> None:
    async with database.session() as sql:
        row = await sql.one(
            """SELECT count(*) AS waiting, max(problem) AS problem FROM webhook_events
               WHERE status = 'pending'"""
        )
    if row.problem:
        waiting = count(row.waiting, "webhook")
        log.warning("%s will be sent to your app later. %s", waiting, row.problem)
