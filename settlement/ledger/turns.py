"""A claim for code that has no queue and no worker: wait your turn, and then it is yours."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psycopg

from settlement.ledger.leases import Claim
from settlement.ledger.sql import Database, Sql

IS_FREE = "pg_try_advisory_xact_lock_shared(hashtextextended(thread_id, 0))"
"""A condition: nobody is taking a turn at this row's thread."""


@asynccontextmanager
async def take_turn(
    database: Database, thread_id: str, kind: str, *, locks: Database | None = None
) -> AsyncIterator[Claim]:
    """Claim a thread for the length of the block, waiting for any other holder.

    The lock only saves trouble, and goes with a killed or frozen holder. The epoch is the fence.

    The lock is held on a connection from `locks`, or else on a new one. The thread is never due,
    so no worker takes it.
    """
    async with locks.session() if locks else _new_session(database) as lock:
        database.begin(lock)
        await lock.run("SELECT pg_advisory_xact_lock(hashtextextended(%(id)s, 0))", id=thread_id)
        heartbeat = asyncio.create_task(_keep(lock, database.lease_ms / 4000))
        try:
            yield await _claim(database, thread_id, kind)
        finally:
            heartbeat.cancel()
            await asyncio.wait([heartbeat])
            with suppress(psycopg.Error):
                await lock.run("ROLLBACK")


@asynccontextmanager
async def _new_session(database: Database) -> AsyncIterator[Sql]:
    sql = await database.connect()
    try:
        yield sql
    finally:
        await sql.connection.close()


async def _keep(lock: Sql, every_seconds: float) -> None:
    with suppress(psycopg.Error):
        while True:
            await asyncio.sleep(every_seconds)
            await lock.run("SELECT 1")


async def _claim(database: Database, thread_id: str, kind: str) -> Claim:
    async with database.transaction() as sql:
        row = await sql.one(
            """INSERT INTO threads AS t (id, kind, epoch) VALUES (%(id)s, %(kind)s, 1)
               ON CONFLICT (id) DO UPDATE SET epoch = t.epoch + 1, finished_at = NULL
               RETURNING id AS thread_id, kind, epoch, true AS admitted, start_over, flow_version,
                   NULL AS waiting_at, NULL AS lost_at, reason, retries""",
            id=thread_id,
            kind=kind,
        )
    return Claim(database, os.getpid(), **row._asdict())
