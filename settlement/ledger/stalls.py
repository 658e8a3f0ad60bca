"""End a session of ours whose client froze, or lost its network, where no timeout reaches it.

Postgres times out an idle transaction. It doesn't time out one that waits for the rest of a
pipeline or a COPY, and an import's may fairly be idle for minutes. Those would keep their locks
for hours, so each process that is using the database looks for them.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from threading import Event, Thread
from typing import Any, cast

import psycopg
from psycopg_pool import AsyncConnectionPool

_STALLED = r"""
    WITH ours AS (
        SELECT a.*, (mark[1] || 'ms')::interval AS lease
        FROM pg_stat_activity a, regexp_match(application_name, 'settlement lease=(\d+)ms$') mark
        WHERE datname = current_database() AND usename = session_user AND mark IS NOT NULL
          AND wait_event = 'ClientRead'
    ), stalled AS (
        -- Halfway through a pipeline.
        SELECT pid, state_change AS since FROM ours
        WHERE state = 'active' AND query !~ '^COPY' AND state_change < pg_catalog.now() - lease
        UNION
        -- Its pulse has stopped, and somebody is waiting for it.
        SELECT s.pid, pulse.state_change
        FROM ours s JOIN ours pulse ON pulse.query = 'SELECT ' || s.pid || ' AS pulse'
        WHERE pulse.state_change < pg_catalog.now() - pulse.lease / 2
          AND s.xact_start <= pulse.xact_start
          AND EXISTS (SELECT FROM pg_locks
                      WHERE NOT granted AND s.pid = ANY(pg_blocking_pids(pid)))
    )"""


def session_name(given: str, lease_ms: int) -> str:
    """The `application_name` that marks a session as ours, and says how long it may be silent."""
    room = given.encode("ascii", "ignore").decode()[:30]  # Postgres keeps 63 characters.
    return f"{room} settlement lease={lease_ms}ms".lstrip()


async def watch(pool: AsyncConnectionPool[Any], lease_seconds: float) -> None:
    """End each session that two looks in a row find stalled at the same point.

    On a connection of its own, since all of the pool's may be waiting for the lock.
    """
    suspects: list[Any] = []
    while True:
        await asyncio.sleep(lease_seconds / 4)
        use = pool.pop_stats()
        if use.get("requests_num") or use["pool_available"] < use["pool_size"]:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(**_address(pool)) as link:
                    for suspect in suspects:
                        await link.execute(
                            f"""{_STALLED} SELECT pg_terminate_backend(pid) FROM stalled
                                WHERE (pid, since) = (%s, %s)""",
                            suspect,
                        )
                    suspects = await (await link.execute(f"{_STALLED} TABLE stalled")).fetchall()


@asynccontextmanager
async def pulse(
    pool: AsyncConnectionPool[Any], pid: int, lease_seconds: float
) -> AsyncIterator[None]:
    """Show that the client of session `pid` is running, however long that session stays silent.

    A thread does it, since the work may keep the event loop busy. Its open transaction keeps it
    on one server connection behind PgBouncer.
    """
    link = await asyncio.to_thread(psycopg.connect, **_address(pool))
    beat, done = f"SELECT {pid} AS pulse", Event()

    def keep_beating() -> None:
        with suppress(psycopg.Error), link:
            while not done.wait(lease_seconds / 8):
                link.execute(beat)

    link.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
    link.execute(beat)
    Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _address(pool: AsyncConnectionPool[Any]) -> dict[str, Any]:
    return {"conninfo": pool.conninfo, **cast(dict[str, Any], pool.kwargs)}
