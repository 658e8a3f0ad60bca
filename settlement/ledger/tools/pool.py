"""The connections that a process's calls share, whichever thread or event loop they come from.

A connection belongs to one loop, so all of them live on a loop of the ledger's own.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache, partial
from typing import Any, TypeVar

import psycopg

from settlement.ledger.leases import Claim
from settlement.ledger.sql import Database
from settlement.ledger.turns import take_turn

Result = TypeVar("Result")

SCHEMA = "tool_ledger"
"""Its own, because your database may well have a `threads` table already."""

_WRITERS = 4
_IDLE_SECONDS = 30

_first_use = threading.Lock()
_unfinished: set[Future[Any]] = set()
atexit.register(lambda: wait(_unfinished.copy(), timeout=5))  # A call may be recording its end.


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Run `work` on the ledger's loop, with the caller's context variables."""
    with _first_use:
        loop = _loop_of(os.getpid())
    future = asyncio.run_coroutine_threadsafe(work, loop)
    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)
    return future


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork inherits no thread."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A tool's, which its caller gets too.
                loop.run_forever()

    threading.Thread(target=serve, name="tool ledger", daemon=True).start()
    return loop


class Pool:
    """A connection for each running call's lock, and a few for writing. It closes when idle.

    They are kept apart so that running calls can never use up what they need to record their ends.
    """

    def __init__(self, url: str, calls_at_once: int, lease_seconds: float) -> None:
        self._connect = partial(Database, url, lease_seconds=lease_seconds, schema=SCHEMA)
        self._calls_at_once = calls_at_once
        self._places = asyncio.Semaphore(calls_at_once)
        self.opening = asyncio.Lock()
        self._closer: asyncio.Task[None] | None = None
        self._users = 0
        self._was_used = False

    @asynccontextmanager
    async def database(self) -> AsyncIterator[Database]:
        self._users += 1
        try:
            async with self.opening:
                if not self._closer:
                    await self._open()
            yield await _alive(self._writers)
        finally:
            self._users -= 1
            self._was_used = True

    @asynccontextmanager
    async def turn(self, identity: str, kind: str) -> AsyncIterator[Claim]:
        """Queue for a place, and then for the identity. Nothing is on record until both are had."""
        async with (
            self._places,
            self.database() as database,
            take_turn(database, identity, kind, locks=await _alive(self._locks)) as claim,
        ):
            yield claim

    async def _open(self) -> None:
        async with AsyncExitStack() as stack:
            self._writers = await stack.enter_async_context(self._connect(connections=_WRITERS))
            self._locks = await stack.enter_async_context(
                self._connect(connections=self._calls_at_once)
            )
            self._closer = asyncio.create_task(self._close_when_idle(stack.pop_all()))

    async def _close_when_idle(self, opened: AsyncExitStack) -> None:
        while self._users or self._was_used:
            self._was_used = False
            await asyncio.sleep(_IDLE_SECONDS)
        self._closer = None
        await opened.aclose()


@cache
def pool_of(process: int, url: str, calls_at_once: int, lease_seconds: float) -> Pool:
    """Ledgers with the same settings share one. Call this on the ledger's loop."""
    return Pool(url, calls_at_once, lease_seconds)


async def _alive(database: Database) -> Database:
    """Replace its connections if the server has dropped them since they were last used."""
    try:
        async with database.session() as sql:
            await sql.run("SELECT")
    except psycopg.OperationalError:
        await database.pool.check()
    return database
