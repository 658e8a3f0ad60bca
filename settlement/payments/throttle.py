"""One request rate for all workers together, kept in Postgres."""

import asyncio
import time

from providers.contracts import QUEUE_FULL, Unavailable
from settlement.ledger.sql import Database

# Requests don't arrive as evenly as they leave, so aim a little under the ceiling.
_HEADROOM = 0.96
_LONGEST_QUEUE_SECONDS = 15


class SharedThrottle:
    """Each request books the endpoint's next free moment, and sleeps until then."""

    def __init__(self, database: Database, account: str, requests_per_second: float) -> None:
        self._database = database
        self._account = account
        self._gap_seconds = 1 / (requests_per_second * _HEADROOM)

    async def wait(self, endpoint: str) -> None:
        for _ in range(4):
            async with self._database.session() as sql:
                booked = await sql.one(
                    f"""INSERT INTO rate_limits AS r (endpoint, next_at)
                        VALUES (%(endpoint)s, clock_timestamp() + %(gap)s * interval '1 second')
                        ON CONFLICT (endpoint) DO UPDATE SET next_at =
                            greatest(r.next_at, clock_timestamp()) + %(gap)s * interval '1 second'
                        WHERE r.next_at
                            < clock_timestamp() + interval '{_LONGEST_QUEUE_SECONDS} seconds'
                        RETURNING date_part('epoch', next_at - clock_timestamp()) AS left""",
                    endpoint=f"{self._account} {endpoint}",
                    gap=self._gap_seconds,
                )
            if booked:
                if booked.left > self._gap_seconds:
                    await asyncio.sleep(booked.left - self._gap_seconds)
                return
            await asyncio.sleep(_LONGEST_QUEUE_SECONDS / 4)
        raise Unavailable(
            "More requests are waiting than the configured rate lets through. "
            "Lower [worker] concurrency, or run fewer workers.",
            QUEUE_FULL,
        )

    async def slow_down(self, endpoint: str) -> None:
        """A 429 may be about the whole account, so all of its endpoints pause."""
        async with self._database.session() as sql:
            await sql.run(
                """UPDATE rate_limits SET next_at = greatest(
                       next_at + %(gap)s * interval '1 second',
                       clock_timestamp() + interval '0.5 seconds')
                   WHERE starts_with(endpoint, %(account)s)""",
                account=f"{self._account} ",
                gap=self._gap_seconds,
            )


class LocalThrottle:
    """The same for one process, for a command that writes nothing to the database."""

    def __init__(self, requests_per_second: float) -> None:
        self._gap_seconds = 1 / (requests_per_second * _HEADROOM)
        self._next_at: dict[str, float] = {}

    async def wait(self, endpoint: str) -> None:
        now = time.monotonic()
        turn = max(self._next_at.get(endpoint, now), now)
        self._next_at[endpoint] = turn + self._gap_seconds
        await asyncio.sleep(turn - now)

    async def slow_down(self, endpoint: str) -> None:
        self._next_at = {name: at + 0.5 for name, at in self._next_at.items()}
