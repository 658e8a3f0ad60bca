"""Undoing finished steps: in reverse order, each once, and resumable at any point."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from settlement.ledger import attempts
from settlement.ledger.attempts import Outcome
from settlement.ledger.killpoints import reach
from settlement.ledger.leases import Claim
from settlement.ledger.sql import Sql

Context = TypeVar("Context")


async def unwind(
    context: Context, compensations: Sequence[Callable[[Context], Awaitable[None]]]
) -> None:
    """Run the compensations of steps that are listed in the order they were done.

    Each is a keyed effect (`effects.perform` or `once`), so the saga keeps no cursor that could
    be rolled back. One that can't finish raises, and those behind it wait.
    """
    for compensate in reversed(compensations):
        await compensate(context)


async def once(claim: Claim, kind: str, change: Callable[[Sql], Awaitable[None]]) -> None:
    """A keyed effect on our own tables: the change and the record of it commit together."""
    identity = f"{claim.thread_id}/{kind}"
    reach(claim.thread_id, kind, "before_intent")
    async with claim.transaction() as sql:
        if not await attempts.begin(sql, claim, identity, kind, {}, None):
            return
        reach(claim.thread_id, kind, "after_intent")
        await change(sql)
        reach(claim.thread_id, kind, "reply_held")
        await attempts.resolve(sql, identity, Outcome("succeeded"), claim.worker)
        reach(claim.thread_id, kind, "after_reply")
    reach(claim.thread_id, kind, "after_outcome")
