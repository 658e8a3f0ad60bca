"""Dropping checkpoints, which can cost time but never money."""

from settlement.ledger.sql import Sql


async def drop(sql: Sql, ids: list[str], *, keep_last: bool) -> int:
    """Return how many went."""
    return await sql.run(
        """WITH kept AS (
               SELECT DISTINCT ON (thread_id) thread_id, checkpoint_id,
                      checkpoint -> 'channel_versions' AS versions
               FROM checkpoints WHERE thread_id = ANY(%(ids)s) AND %(keep_last)s
               ORDER BY thread_id, checkpoint_id DESC
           ), blobs AS (
               DELETE FROM checkpoint_blobs b WHERE thread_id = ANY(%(ids)s) AND NOT EXISTS (
                   SELECT FROM kept
                   WHERE thread_id = b.thread_id AND versions ->> channel = version)
           ), writes AS (
               DELETE FROM checkpoint_writes WHERE thread_id = ANY(%(ids)s)
                 AND (thread_id, checkpoint_id) NOT IN (SELECT thread_id, checkpoint_id FROM kept)
           )
           DELETE FROM checkpoints WHERE thread_id = ANY(%(ids)s)
             AND (thread_id, checkpoint_id) NOT IN (SELECT thread_id, checkpoint_id FROM kept)""",
        ids=ids,
        keep_last=keep_last,
    )


async def start_afresh(sql: Sql, thread_id: str, flow_version: int) -> None:
    """Drop a thread's checkpoints, which are stale or won't load, so that it starts again."""
    await drop(sql, [thread_id], keep_last=False)
    await sql.run(
        """UPDATE threads SET start_over = start_over AND woken, flow_version = %(version)s
           WHERE id = %(id)s""",
        id=thread_id,
        version=flow_version,
    )
