"""What the log says of a call: which conversation made it, which wait for it, and its old name."""

import json
from collections.abc import Collection

from settlement.ledger import leases
from settlement.ledger.effects import Effect
from settlement.ledger.sql import Sql

# Calls of one identity take turns, so the last to be logged by then is the one that did it.
ASKED_BY = """(SELECT detail FROM thread_log
               WHERE thread_id = found.thread_id AND event = 'called' AND at <= found.since
               ORDER BY id DESC LIMIT 1)"""
"""The conversation that made `found`, a row with a `thread_id` and a `since`."""

WAITS = """(SELECT id AS line, thread_id, said ->> 'id' AS call_id,
                   said ->> 'conversation' AS conversation, said ->> 'note' AS note
            FROM thread_log, LATERAL (SELECT CASE event WHEN 'waits' THEN detail::json END) j (said)
            WHERE event = 'waits')"""
"""Each time that a conversation stopped for a person. CASE keeps other lines from the cast."""


def log_wait(sql: Sql, identity: str, call_id: str, conversation: str, note: str = "") -> None:
    detail = json.dumps({"id": call_id, "conversation": conversation, "note": note})
    leases.log(sql, identity, "waits", detail=detail)


async def maker_of(sql: Sql, identity: str) -> str:
    """The conversation that made the current attempt."""
    row = await sql.one(
        f"""SELECT {ASKED_BY} AS conversation
            FROM (SELECT thread_id, sent_at AS since FROM effects
                  WHERE identity = %(id)s AND NOT superseded) found""",
        id=identity,
    )
    return str(row.conversation)


async def called_before_decision(sql: Sql, grant_id: str, conversation: str) -> bool:
    return bool(
        await sql.all(
            """SELECT 1 FROM grants g JOIN thread_log l USING (thread_id)
               WHERE g.id = %(id)s AND event = 'called' AND detail = %(conversation)s
                 AND at BETWEEN requested_at AND decided_at""",
            id=grant_id,
            conversation=conversation,
        )
    )


async def former_name(sql: Sql, effect: Effect, orphans: Collection[str]) -> str | None:
    """The orphaned name, if any, under which this same call seems to have been made.

    Two names that have both acted on one subject are known to be two tools.
    """
    rows = await sql.all(
        """SELECT kind, request ->> 'arguments' AS arguments FROM effects old
           WHERE identity = ANY(%(identities)s::text[]) AND kind = ANY(%(orphans)s::text[])
             AND NOT superseded AND status IN ('succeeded', 'unknown') AND NOT EXISTS (
                 SELECT FROM effects ours JOIN effects theirs
                     ON theirs.identity = left(ours.identity, -length(ours.kind)) || old.kind
                 WHERE ours.kind = %(kind)s)""",
        identities=[f"{effect.subject}/{name}" for name in orphans],
        orphans=list(orphans),
        kind=effect.kind,
    )
    ours = json.loads(str(effect.request["arguments"])).keys()
    return next((row.kind for row in rows if json.loads(row.arguments).keys() == ours), None)
