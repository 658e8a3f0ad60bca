"""A worker's guard against an old copy of the database. See `database/old_copy.py`."""

import asyncio
import time
from collections.abc import Mapping

from providers.contracts import Payments
from settlement.config import Workspace
from settlement.database import old_copy
from settlement.ledger.sql import Database
from settlement.payments import strays

# Between looks it rests for a few times as long as one took, so that a busy worker shares more.
_REST_FACTOR = 4
_LONGEST_REST_SECONDS = 0.1


class RestoreGuard:
    """Threads that ask at the same time share one look."""

    def __init__(
        self, database: Database, workspace: Workspace, by_seller: Mapping[str, Payments]
    ) -> None:
        self._database = database
        self._workspace = workspace
        self._by_seller = by_seller
        self._sweep: asyncio.Task[list[str]] | None = None
        self._turn = asyncio.Lock()
        self._looked_at = self._rests_until = float("-inf")
        self._verdict = old_copy.Verdict("", False, None)

    @property
    def key_suffix(self) -> str:
        """Differs after each restore, so that a new key can't replay a lost run's payment."""
        at = self._verdict.restored_at
        return f".{at.timestamp():.0f}" if at else ""

    def forget(self) -> None:
        """Ask Stripe again. Call this whenever the database could have been swapped."""
        self._sweep = None

    async def check(self, period: str | None = None) -> None:
        """Raise `OldCopy` if the database is one. `period` is a month that is about to be run."""
        task = self._sweep
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            sweep = strays.sweep(self._database, self._by_seller, period=period)
            task = self._sweep = asyncio.create_task(sweep)
        await asyncio.shield(task)  # One bill's timeout must not end it for the others.

        asked_at = time.monotonic()
        async with self._turn:
            if self._looked_at <= asked_at:
                await asyncio.sleep(max(self._rests_until - time.monotonic(), 0))
                began_at, known_id = time.monotonic(), self._verdict.database_id
                self._verdict = await old_copy.look(self._database, self._workspace, known_id)
                self._looked_at, took = began_at, time.monotonic() - began_at
                self._rests_until = time.monotonic() + min(
                    _REST_FACTOR * took, _LONGEST_REST_SECONDS
                )
        if self._verdict.is_old_copy:
            raise old_copy.OldCopy
