"""A pool of Postgres connections, and the ways to run a statement on one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, Self, cast

from psycopg import Error, Rollback
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.rows import namedtuple_row
from psycopg_pool import AsyncConnectionPool

from settlement.ledger import stalls
from settlement.ledger.batching import GroupCommit
from settlement.ledger.pipeline import Pipeline, Statement

Row = Any
"""A named tuple. The function that owns the query turns it into a typed value."""

NO_ROW = "SE001"
"""The error code of `require_row`, the function behind `or_else`, which `tables.py` defines."""

_UNLESS_IN_THE_URL = {
    # A silent network must look like a lost connection in seconds, not the system's two hours.
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


class Sql:
    """Statements take named parameters: `await sql.one("SELECT %(n)s AS n", n=1)`."""

    def __init__(self, connection: Pipeline) -> None:
        self.connection = connection
        self._queued: list[Statement] = []
        self._refusals: dict[int, Exception] = {}

    async def run(self, query: str, /, **params: object) -> int:
        """Return the number of rows changed, by which a conditional update is judged."""
        return (await self._send(query, params)).command_tuples or 0

    async def one(self, query: str, /, **params: object) -> Row:
        """Return the first row, or None."""
        return next(iter(await self.all(query, **params)), None)

    async def all(self, query: str, /, **params: object) -> list[Row]:
        return self.connection.rows_in(await self._send(query, params))

    def queue(self, query: str, /, *, or_else: Exception | None = None, **params: object) -> None:
        """Send this with the next statement, or with the commit, which saves a round trip.

        If it touches no row, nothing behind it runs, and `or_else` is raised from there. With
        `or_else`, a query that needs WITH is only that list, and names its last part `touched`.
        """
        if or_else:
            query = _must_touch_a_row(query)
            self._refusals[len(self._queued)] = or_else
        self._queued.append(self.connection.bind(query, params))

    async def flush(self) -> PGresult:
        """Send what is queued, and return the last result."""
        statements, refusals = self._queued, self._refusals
        self._queued, self._refusals = [], {}
        *done, last = await self.connection.send(statements)
        if error := self.connection.error_in(last):
            raise refusals[len(done)] if error.diag.sqlstate == NO_ROW else error
        return last

    async def _send(self, query: str, params: dict[str, object]) -> PGresult:
        if params:
            self._queued.append(self.connection.bind(query, params))
            return await self.flush()
        # It may be a script. And sent this way, it leaves no snapshot open in a long transaction.
        if self._queued:
            await self.flush()
        return cast(PGresult, (await self.connection.execute(query)).pgresult)


@lru_cache(1024)
def _must_touch_a_row(query: str) -> str:
    if not query.startswith("WITH"):
        returning = "" if query.startswith("SELECT") else "RETURNING 1"
        query = f"WITH touched AS ({query} {returning})"
    return f"{query} SELECT require_row(count(*)) FROM touched"


class Database:
    """Open it with `async with`. `admit` sees every new connection, and may refuse it.

    `schema` is where a `transaction` finds its tables. Set there, it works through PgBouncer.
    """

    def __init__(
        self,
        url: str,
        *,
        connections: int = 4,
        lease_seconds: float = 30,
        admit: Callable[[Sql], Awaitable[None]] | None = None,
        schema: str | None = None,
    ) -> None:
        self.url = url
        given = conninfo_to_dict(url)
        self._options: dict[str, Any] = {
            name: value for name, value in _UNLESS_IN_THE_URL.items() if name not in given
        }
        # If psycopg had prepared any statements, it would drop ours too after each rollback.
        self._options |= {"autocommit": True, "prepare_threshold": None}
        self._admit = admit
        self._groups: dict[str, GroupCommit] = {}
        self.lease_ms = round(lease_seconds * 1000)
        name = str(given.get("application_name", ""))
        self._options["application_name"] = stalls.session_name(name, self.lease_ms)
        # A process frozen in a transaction would otherwise keep its locks for ever.
        self._opening = [
            "BEGIN",
            f"SET LOCAL idle_in_transaction_session_timeout = {self.lease_ms}",
        ]
        if schema:
            self._opening.append(f"SET LOCAL search_path = {schema}")
        self.pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            url,
            connection_class=Pipeline,
            kwargs=self._options,
            configure=self._configure,
            min_size=1,
            max_size=connections,
            timeout=lease_seconds + 10,  # Outlasts a queue behind a frozen worker's lock.
            reconnect_timeout=5,  # Start afresh soon: the pool's own backoff grows to minutes.
            open=False,
        )

    async def __aenter__(self) -> Self:
        # The pool hides why it can't connect, so find that out first.
        await (await self.connect()).connection.close()
        await self.pool.open()
        self._watch = asyncio.create_task(stalls.watch(self.pool, self.lease_ms / 1000))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watch.cancel()
        await self.pool.close()

    async def connect(self) -> Sql:
        """Open a connection outside the pool. The caller closes it."""
        connection = await Pipeline.connect(self.url, **self._options)
        try:
            await self._configure(connection)
        except BaseException:
            await connection.close()
            raise
        return Sql(connection)

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Sql]:
        """Each statement commits by itself, so none may be queued."""
        connection = await self.pool.getconn()
        try:
            yield Sql(connection)
        finally:
            await self._give_back(connection)

    def begin(self, sql: Sql) -> None:
        for statement in self._opening:
            sql.queue(statement)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Sql]:
        """Commits, unless an exception leaves it. `psycopg.Rollback` leaves it quietly."""
        sql = Sql(await self.pool.getconn())
        try:
            self.begin(sql)
            yield sql
            sql.queue("COMMIT")
            await sql.flush()
        except Rollback:
            pass
        finally:
            await self._give_back(sql.connection)

    @asynccontextmanager
    async def long_transaction(self) -> AsyncIterator[Sql]:
        """A transaction that may be silent for longer than a lease, while its process runs."""
        async with self.transaction() as sql:
            pid = (await sql.one("SELECT pg_backend_pid() AS pid")).pid
            async with stalls.pulse(self.pool, pid, self.lease_ms / 1000):
                await sql.run("SET LOCAL idle_in_transaction_session_timeout = '15min'")
                yield sql

    async def write_together(self, query: str, /, **row: object) -> bool:
        """Write one row by group commit. See `GroupCommit` for the form of the query."""
        if query not in self._groups:
            self._groups[query] = GroupCommit(self, query)
        return await self._groups[query].write(row)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Sql]:
        """Read only, and every statement sees the same instant."""
        async with self.session() as sql, sql.connection.transaction():
            await sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield sql

    async def _give_back(self, connection: Pipeline) -> None:
        """Roll back whatever is unfinished. The pool replaces a connection that can't be."""
        try:
            if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                with suppress(Error):
                    await connection.rollback()
        finally:
            await self.pool.putconn(connection)

    async def _configure(self, connection: Pipeline) -> None:
        connection.row_factory = namedtuple_row
        sql = Sql(connection)
        # A pooler such as PgBouncer invents the process id, and can't keep prepared statements.
        pid = (await sql.one("SELECT pg_backend_pid() AS pid")).pid
        connection.may_prepare = pid == connection.info.backend_pid
        if self._admit:
            await self._admit(sql)
