"""Several prepared statements in one round trip, on libpq's pipeline mode through `psycopg.pq`.

psycopg's own pipeline builds a cursor for each statement, which costs more than Postgres takes to
run it. And a script of statements joined by semicolons is planned afresh every time.
"""

import asyncio
import re
from collections import namedtuple
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

from psycopg import AsyncConnection, adapt, errors
from psycopg.abc import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

_Key = tuple[bytes, tuple[int, ...] | None]
Statement = tuple[_Key, Any]
"""Its text and its parameters' types, then their values."""

_MOST_PREPARED = 500
_CANCEL_SECONDS = 5
# Where Postgres finds that a prepared statement's columns have changed, or that it has gone.
_STALE = (b"RevalidateCachedQuery", b"FetchPreparedStatement")
_names = (b"settlement_%d" % n for n in count())


class Pipeline(AsyncConnection[Any]):
    """A connection that can send a batch of statements. It serves one task at a time."""

    may_prepare = False

    def bind(self, query: str, params: Mapping[str, object]) -> Statement:
        if not params:
            return (query.encode(), ()), ()
        text, names = _numbered(query)
        values = [params[name] for name in names]
        dumped = self._values.dump_sequence(values, [adapt.PyFormat.TEXT] * len(values))
        return (text, self._values.types), dumped

    async def send(self, statements: Sequence[Statement]) -> list[PGresult]:
        """One result for each, up to and including the first error. Nothing runs after that.

        Outside a transaction they commit together, and that can fail too, as one result more.
        """
        if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
            raise errors.ProgrammingError("another task is using this connection")
        self.pgconn.enter_pipeline_mode()
        preparing = self._write(statements)
        self.pgconn.pipeline_sync()
        try:
            answers = await self._read()
        except asyncio.CancelledError:
            # Or a COMMIT that is queued behind a lock would still run once the lock was free.
            with suppress(errors.Error, TimeoutError):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await self.cancel_safe()
                    await self._read()
            raise

        results: list[PGresult] = []
        for place, answer in enumerate(answers):
            if answer.status == ExecStatus.FATAL_ERROR:
                if answer.error_field(DiagnosticField.SOURCE_FUNCTION) in _STALE:
                    self._statements.clear()  # Callers try again, as after a lost connection.
                    raise errors.OperationalError("a table changed under this connection")
                return [*results, answer]
            if place in preparing:
                self._statements.update([preparing[place]])
            else:
                results.append(answer)
        return results

    def error_in(self, result: PGresult) -> errors.Error | None:
        if result.status != ExecStatus.FATAL_ERROR:
            return None
        # An error with no code is libpq's own, about the connection.
        code, encoding = result.error_field(DiagnosticField.SQLSTATE), self.info.encoding
        kind: type[errors.Error] = errors.DatabaseError if code else errors.OperationalError
        with suppress(KeyError):
            kind = errors.lookup((code or b"").decode())
        return kind(result.get_error_message(encoding), info=result, encoding=encoding)

    def rows_in(self, result: PGresult) -> list[Any]:
        self._values.set_pgresult(result)
        row = _row_class(tuple(map(result.fname, range(result.nfields))))
        return self._values.load_rows(0, result.ntuples, row._make)

    def _write(self, statements: Sequence[Statement]) -> dict[int, tuple[_Key, bytes]]:
        """Return the statements that are being prepared, by the place of each one's answer."""
        preparing = {}
        new: dict[_Key, bytes] = {}
        for n, (key, values) in enumerate(statements):
            name = self._statements.get(key) or new.get(key)
            if not name and self.may_prepare and len(self._statements) < _MOST_PREPARED:
                name = new[key] = next(_names)
                preparing[n + len(new) - 1] = key, name
                self.pgconn.send_prepare(name, *key)
            if name:
                self.pgconn.send_query_prepared(name, values)
            else:
                self.pgconn.send_query_params(key[0], values, key[1])
        return preparing

    async def _read(self) -> list[PGresult]:
        """Finish sending, collect every answer up to the sync, and leave pipeline mode."""
        link = self.pgconn
        while link.flush():  # Postgres may not read more until we have read its answers so far.
            await self._receive(or_can_write=True)
        # In a busy process the answers come while other tasks run, with no need to watch for them.
        await asyncio.sleep(0)
        link.consume_input()
        answers: list[PGresult] = []
        while link.transaction_status != TransactionStatus.UNKNOWN:
            if link.is_busy():
                await self._receive()
            elif answer := link.get_result():  # None stands between one answer and the next.
                if answer.status == ExecStatus.PIPELINE_SYNC:
                    link.exit_pipeline_mode()
                    return answers
                answers.append(answer)
        raise errors.OperationalError("the connection was lost")

    async def _receive(self, *, or_can_write: bool = False) -> None:
        """Wait for the socket, and hand libpq whatever has arrived."""
        loop, socket, ready = asyncio.get_running_loop(), self.pgconn.socket, asyncio.Event()
        loop.add_reader(socket, ready.set)
        if or_can_write:
            loop.add_writer(socket, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(socket)
            if or_can_write:
                loop.remove_writer(socket)
        self.pgconn.consume_input()

    @cached_property
    def _values(self) -> Transformer:
        return adapt.Transformer(self)

    @cached_property
    def _statements(self) -> dict[_Key, bytes]:
        return {}


@lru_cache(1024)
def _numbered(query: str) -> tuple[bytes, tuple[str, ...]]:
    """`%(name)s` becomes `$1`, and so on."""
    names = tuple(dict.fromkeys(re.findall(r"%\((\w+)\)s", query)))
    return (query % {name: f"${n}" for n, name in enumerate(names, 1)}).encode(), names


@lru_cache(1024)
def _row_class(columns: tuple[bytes | None, ...]) -> Any:
    return namedtuple("Row", [(name or b"").decode() for name in columns], rename=True)
