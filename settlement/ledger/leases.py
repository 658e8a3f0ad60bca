"""Postgres as the queue and the arbiter: who may work on a thread, and the fence that proves it."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from psycopg.sql import quote

from settlement.ledger.presence import LOCK_SPACE, Presence
from settlement.ledger.sql import Database, Sql

Pause = Literal["waiting", "drained"]


class Fenced(Exception):
    """Another worker has taken this thread over. Stop, and change nothing."""


@dataclass(frozen=True)
class Claim:
    """The right to work on one thread, until a later claim raises its epoch."""

    database: Database
    worker: int
    thread_id: str
    kind: str
    epoch: int
    admitted: bool
    """False when the thread has used up its entries."""
    start_over: bool
    flow_version: int
    waiting_at: str | None
    """The node that it was parked at on purpose."""
    lost_at: str | None
    """The node that had last begun when its worker died or failed."""
    reason: str
    retries: int

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Sql]:
        """The only way a worker writes.

        The row lock lasts until the commit, so neither a takeover nor a person's decision can
        slip between the check and the write.
        """
        async with self.database.pool.connection() as connection:  # Which commits, or rolls back.
            # One round trip, and so no parameters: a bill makes ten of these.
            fence = await connection.execute(
                f"{self.database.begin}; SELECT FROM threads WHERE epoch = {self.epoch}"
                f" AND id = {quote(self.thread_id, connection)} FOR NO KEY UPDATE",
                prepare=False,
            )
            if not (await fence.set_result(-1)).rowcount:
                raise Fenced(self.thread_id)
            yield Sql(connection)

    async def release(
        self,
        event: str,
        *,
        pause: Pause | None = "waiting",
        due_in_seconds: float | None = None,
        hold: str | None = None,
        reason: str = "",
        retries: int = 0,
    ) -> None:
        """Let go. The event `finished` closes the thread, unless it was woken meanwhile."""
        async with self.database.session() as sql:
            released = await sql.one(
                """WITH released AS (
                       UPDATE threads SET worker = NULL, pause = %(pause)s, hold = %(hold)s,
                           reason = %(reason)s, retries = %(retries)s,
                           due_at = CASE WHEN woken THEN now()
                                    ELSE now() + %(seconds)s::float8 * interval '1 second' END,
                           finished_at = CASE WHEN %(event)s = 'finished' AND NOT woken
                                         THEN now() END
                       WHERE id = %(id)s AND epoch = %(epoch)s RETURNING id
                   ), logged AS (
                       INSERT INTO thread_log (thread_id, event, worker, detail)
                       SELECT id, %(event)s, %(worker)s, %(reason)s FROM released WHERE %(news)s
                   )
                   SELECT id FROM released""",
                id=self.thread_id,
                epoch=self.epoch,
                worker=self.worker,
                event=event,
                pause=pause,
                seconds=due_in_seconds,
                hold=hold,
                reason=reason,
                retries=retries,
                news=not (self.waiting_at and reason and reason == self.reason),
            )
        if not released:
            raise Fenced(self.thread_id)


@dataclass(frozen=True)
class Scope:
    """Which threads a worker takes: by default, all."""

    only: Sequence[str] | None = None
    most_retries: int | None = None


_IN_SCOPE = """coalesce(id = ANY(%(only)s::text[]), true)
    AND coalesce(retries <= %(most_retries)s::int, true)"""


async def claim(
    worker: Presence,
    limit: int,
    scope: Scope = Scope(),
    *,
    most_entries: int = 100,
    flow_version: int = 0,
    running: Collection[str] = (),
) -> list[Claim]:
    """Claim threads that are due and that no live worker has.

    The same statement spends an entry, unless the last worker let go on purpose. It also takes
    back this worker's own threads that are no longer `running`, as after a lost connection.
    """
    async with worker.database.session() as sql:
        rows = await sql.all(
            f"""WITH due AS (
                    SELECT id, worker, pause, node, reason,
                           pause IS NOT NULL OR entries < %(most)s AS admitted
                    FROM threads
                    WHERE due_at <= now() AND id <> ALL(%(running)s::text[]) AND {_IN_SCOPE}
                      AND (worker IS NULL OR worker = %(me)s
                           OR pg_try_advisory_xact_lock_shared({LOCK_SPACE}, worker))
                    ORDER BY due_at, id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
                ), logged AS (
                    INSERT INTO thread_log (thread_id, event, worker, detail)
                    SELECT id, CASE WHEN worker <> %(me)s THEN 'taken_over' ELSE 'claimed' END,
                           %(me)s, CASE WHEN worker <> %(me)s
                               THEN concat('worker ', worker, ' was lost', ' in ' || node)
                               ELSE '' END
                    FROM due WHERE pause IS DISTINCT FROM 'waiting'
                )
                UPDATE threads t SET worker = %(me)s, epoch = epoch + 1, woken = false,
                    pause = NULL, hold = NULL, reason = '',
                    flow_version = CASE epoch WHEN 0 THEN %(version)s ELSE flow_version END,
                    entries = entries + (due.pause IS NULL AND admitted)::int
                FROM due WHERE t.id = due.id
                RETURNING t.id AS thread_id, kind, epoch, admitted, start_over, flow_version,
                    CASE WHEN due.pause = 'waiting' THEN due.node END AS waiting_at,
                    CASE WHEN due.pause IS NULL THEN due.node END AS lost_at,
                    due.reason, retries""",
            me=worker.id,
            limit=limit,
            most=most_entries,
            version=flow_version,
            running=list(running),
            **vars(scope),
        )
    return [Claim(worker.database, worker.id, **row._asdict()) for row in rows]


async def any_outstanding(sql: Sql, scope: Scope) -> bool:
    """Whether a thread is due, is at another worker, or is about to be tried again."""
    return bool(
        await sql.run(
            f"""SELECT FROM threads WHERE due_at IS NOT NULL AND {_IN_SCOPE}
                AND (due_at <= now() OR retries > 0) LIMIT 1""",
            **vars(scope),
        )
    )


async def enqueue(sql: Sql, kind: str, *thread_ids: str) -> None:
    """Add threads that are due now. One that exists is left as it is."""
    await sql.run(
        """INSERT INTO threads (id, kind, due_at)
           SELECT id, %(kind)s, now() FROM unnest(%(ids)s::text[]) id ORDER BY id
           ON CONFLICT DO NOTHING""",
        kind=kind,
        ids=list(thread_ids),
    )


async def lock(sql: Sql, thread_id: str) -> None:
    """Begin a person's decision: no worker writes to this thread until it commits."""
    await sql.run("SELECT FROM threads WHERE id = %(id)s FOR NO KEY UPDATE", id=thread_id)


async def wake(sql: Sql, *thread_ids: str, start_over: bool = False) -> None:
    """Make threads due now, finished ones too."""
    await sql.run(
        """UPDATE threads SET due_at = least(due_at, now()), woken = true, retries = 0,
               hold = NULL, reason = '', finished_at = NULL,
               start_over = start_over OR %(start_over)s
           WHERE id IN (SELECT id FROM threads WHERE id = ANY(%(ids)s)
                        ORDER BY id FOR NO KEY UPDATE)""",
        ids=list(thread_ids),
        start_over=start_over,
    )


async def hold(sql: Sql, thread_id: str, kind: str, reason: str) -> None:
    """Show a hold now that the next worker to look is going to find anyway."""
    await sql.run(
        "UPDATE threads SET hold = %(kind)s, reason = %(reason)s WHERE id = %(id)s",
        id=thread_id,
        kind=kind,
        reason=reason,
    )


async def recheck(sql: Sql, thread_ids: Sequence[str]) -> int:
    """Have parked threads look again at what they wait for. Finished ones are left alone."""
    return await sql.run(
        """UPDATE threads SET due_at = least(due_at, now()), retries = 0
           WHERE id IN (SELECT id FROM threads
                        WHERE id = ANY(%(ids)s) AND finished_at IS NULL AND worker IS NULL
                          AND (due_at IS NULL OR due_at > now() OR retries > 0)
                        FOR NO KEY UPDATE SKIP LOCKED)""",
        ids=list(thread_ids),
    )


async def log(
    sql: Sql, thread_id: str, event: str, *, person: str | None = None, detail: str = ""
) -> None:
    await sql.run(
        """INSERT INTO thread_log (thread_id, event, person, detail)
           VALUES (%(id)s, %(event)s, %(person)s, %(detail)s)""",
        id=thread_id,
        event=event,
        person=person,
        detail=detail,
    )
