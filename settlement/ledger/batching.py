"""Group commit: many callers' small writes in one statement, each caller waiting for its own.

A statement costs more in Python than a row does in Postgres. So whatever arrives while one
statement is in flight goes together in the next, and nobody waits for a timer.
"""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

import psycopg
from pydantic_core import to_json

if TYPE_CHECKING:
    from settlement.ledger.sql import Database

_Write = tuple[Mapping[str, object], asyncio.Future[bool]]


class GroupCommit:
    """The query reads `%(rows)s`, a JSON array, and returns the `n` of each row that it wrote."""

    def __init__(self, database: "Database", query: str) -> None:
        self._database = database
        self._query = query
        self._waiting: list[_Write] = []
        self._writer: asyncio.Task[None] | None = None

    async def write(self, row: Mapping[str, object]) -> bool:
        """Return, once the statement has committed, whether it wrote this row."""
        written: asyncio.Future[bool] = asyncio.Future()
        self._waiting.append((row, written))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_while_any_wait())
        return await written

    async def _write_while_any_wait(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            await self._write(batch)

    async def _write(self, batch: list[_Write]) -> None:
        try:
            rows = [{**row, "n": n} for n, (row, _) in enumerate(batch)]
            async with self._database.session() as sql:
                found = await sql.all(self._query, rows=to_json(rows, bytes_mode="hex").decode())
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, psycopg.OperationalError):
                for write in batch:  # One bad write must not fail its neighbours.
                    await self._write([write])
                return
            for _, written in batch:
                if not written.done():  # Its caller may have been cancelled.
                    written.set_exception(error)
        else:
            wrote = {row.n for row in found}
            for n, (_, written) in enumerate(batch):
                if not written.done():
                    written.set_result(n in wrote)
