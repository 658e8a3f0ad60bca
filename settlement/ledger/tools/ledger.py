"""Where an agent's calls are recorded, and what a person can do about those that wait."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from logging import getLogger
from typing import Any, Literal

import psycopg
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from settlement.ledger import attempts, budgets, grants, leases, tables
from settlement.ledger.leases import Claim
from settlement.ledger.sql import Sql
from settlement.ledger.tools.history import ASKED_BY, WAITS
from settlement.ledger.tools.plumbing import Params, Result, as_json
from settlement.ledger.tools.pool import SCHEMA, Pool, pool_of, start
from settlement.ledger.turns import IS_FREE, take_turn

log = getLogger(__name__)

_names_by_url: defaultdict[str, set[str]] = defaultdict(set)
"""Every tool that this process guards, with whichever `Ledger`."""


@dataclass(frozen=True)
class Call:
    id: str
    """What the methods of `Ledger` take."""
    tool: str
    arguments: dict[str, Any]
    """The model's, the injected values, and what the identity names in the runtime."""
    since: datetime
    thread_id: str
    """The conversation that asked for it."""
    other_thread_ids: tuple[str, ...] = ()
    """Any others that wait for the same decision."""
    note: str = ""
    """What else a reviewer should know."""


def pooled(method: Callable[Params, Coroutine[Any, Any, Result]]) -> Callable[Params, Result]:
    """Run it on the ledger's loop, and wait."""

    @wraps(method)
    def wait(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        return start(method(*args, **kwargs)).result()

    return wait


class Ledger:
    """The record of an agent's calls. Any thread or loop may use it, and it needs no closing.

    A process runs `calls_at_once` guarded calls, and the rest queue. One that is frozen for
    `lease_seconds` in mid-call stops holding up the others.
    """

    def __init__(self, url: str, *, calls_at_once: int = 16, lease_seconds: float = 30) -> None:
        if calls_at_once < 1:
            raise ValueError(f"calls_at_once is {calls_at_once}. Give 1 or more.")
        self._url = url
        self._limits = calls_at_once, lease_seconds
        self._is_set_up = False
        self._names: set[str] = set()
        self._names_on_record: set[str] | None = None

    async def _pool(self) -> Pool:
        pool = pool_of(os.getpid(), self._url, *self._limits)
        async with pool.opening:
            if not self._is_set_up:
                await asyncio.to_thread(_set_up, self._url)
                self._is_set_up = True
        return pool

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[Sql]:
        async with (await self._pool()).database() as database, database.transaction() as sql:
            yield sql

    @asynccontextmanager
    async def _turn(self, identity: str, kind: str, skip_queue: bool) -> AsyncIterator[Claim]:
        pool = await self._pool()
        if skip_queue:
            async with pool.database() as database, take_turn(database, identity, kind) as claim:
                yield claim
        else:
            async with pool.turn(identity, kind) as claim:
                yield claim

    # Names

    def _declare(self, name: str) -> None:
        self._names.add(name)
        _names_by_url[self._url].add(name)

    async def _orphans(self, sql: Sql) -> set[str]:
        """The names on record that no tool of this process has. The first look reports them."""
        if self._names_on_record is None:
            names = {row.kind for row in await sql.all("SELECT DISTINCT kind FROM effects")}
            if self._names_on_record is None and (unused := sorted(names - self._names)):
                log.warning(
                    "The ledger has calls of %s, which this Ledger doesn't guard. If a tool was "
                    "renamed, give `once` its old name, as name=%r.",
                    ", ".join(unused),
                    unused[0],
                )
            self._names_on_record = names
        return self._names_on_record - _names_by_url[self._url]

    # Approvals

    def waiting(self) -> list[Call]:
        """The calls that wait for approval, oldest first."""
        return self._calls(
            """SELECT id, thread_id, question AS arguments, NULL AS injected,
                      requested_at AS since
               FROM grants g WHERE coalesce(decision, 'revoked') = 'revoked'
               AND NOT EXISTS (SELECT FROM effects
                               WHERE thread_id = g.thread_id AND sent_at > requested_at)
               AND NOT EXISTS (SELECT FROM thread_log WHERE thread_id = g.thread_id
                               AND event = 'replaced' AND detail = g.id)"""
        )

    def approve(self, call_id: str, *, by: str, why: str = "") -> None:
        self._decide(call_id, "approved", by, why)

    def reject(self, call_id: str, *, by: str, why: str = "") -> None:
        """The model reads `why`."""
        self._decide(call_id, "rejected", by, why)

    def revoke(self, call_id: str, *, by: str, why: str = "") -> None:
        """Withdraw a rejection, or an approval that is not yet spent. The call waits again."""
        self._decide(call_id, "revoked", by, why)

    @pooled
    async def _decide(
        self, call_id: str, decision: Literal["approved", "rejected", "revoked"], by: str, why: str
    ) -> None:
        async with self._transaction() as sql:
            row = await sql.one("SELECT * FROM grants WHERE id = %(id)s FOR UPDATE", id=call_id)
            if row is None:
                raise ValueError(f"No approval has the id {call_id!r}.")
            if (row.decision, row.decided_by) == (decision, by):
                return
            subject = grants.Subject(row.thread_id, row.amount_minor, row.currency, row.digest)
            if not await (
                grants.revoke(sql, subject, by=by, why=why)
                if decision == "revoked"
                else grants.decide(sql, subject, decision, by=by, why=why)
            ):
                status = "spent" if row.spent_on else row.decision or "undecided"
                raise ValueError(f"{call_id} can't be {decision}, because it is {status}.")
            _sign(sql, row.thread_id, decision, call_id, by, why)

    # Outcomes

    def unknown(self) -> list[Call]:
        """The calls that may or may not have happened. One that is still running is left out."""
        # CASE fixes the order, so that only the locks of unknown calls are tried.
        free = f"CASE WHEN status = 'unknown' THEN {IS_FREE} END"
        return self._calls(f"{_ATTEMPTS} AND status = 'unknown' AND {free}")

    def declined(self) -> list[Call]:
        return self._calls(f"{_ATTEMPTS} AND status = 'rejected'")

    @pooled
    async def settle(self, call_id: str, result: object, *, by: str, why: str = "") -> None:
        """Say that an unknown call did happen. From now on, the tool returns `result`."""
        async with self._attempt(call_id, "unknown") as (sql, identity):
            await attempts.overrule(sql, identity, "succeeded", as_json(result))
            _sign(sql, identity, "settled", call_id, by, why)

    @pooled
    async def retry(self, call_id: str, *, by: str, why: str = "") -> None:
        """Say that an unknown or declined call did nothing. The agent may make it afresh."""
        async with self._attempt(call_id, "unknown", "rejected") as (sql, identity):
            await attempts.supersede(sql, identity, even_if_unknown=True)
            _sign(sql, identity, "retried", call_id, by, why)

    @asynccontextmanager
    async def _attempt(self, key: str, *statuses: str) -> AsyncIterator[tuple[Sql, str]]:
        """Waits for a call that is still running, since that may yet learn the outcome."""
        async with self._transaction() as sql:
            row = await sql.one("SELECT * FROM effects WHERE key = %(key)s", key=key)
        if row is None:
            raise ValueError(f"No unknown or declined call has the id {key!r}.")
        async with (
            self._turn(row.identity, row.kind, skip_queue=True) as claim,
            claim.transaction() as sql,
        ):
            now = await attempts.current(sql, row.identity)
            if not now or now.key != key or now.outcome.status not in statuses:
                raise ValueError(f"The outcome of {key} is no longer unknown.")
            yield sql, row.identity

    # Conversations

    def resumable(self) -> list[str]:
        """The conversations that stopped for a decision that has since been made."""
        undecided = [call.id for call in self.waiting() + self.unknown()]
        return self._thread_ids(
            f"""SELECT DISTINCT conversation FROM {WAITS} w
                WHERE conversation <> '' AND call_id <> ALL(%(undecided)s::text[])
                  AND NOT EXISTS (SELECT FROM thread_log WHERE thread_id = w.thread_id
                                  AND id > line AND event = 'called' AND detail = conversation)""",
            undecided=undecided,
        )

    def over_budget(self) -> list[str]:
        """The conversations that a `Budget` has stopped."""
        return self._thread_ids(
            """SELECT DISTINCT scope FROM budgets JOIN thread_log stop ON thread_id = scope
               WHERE event = 'over_budget' AND detail = name || ' ' || spent AND NOT EXISTS (
                   SELECT FROM thread_log
                   WHERE thread_id = scope AND event = 'reset' AND id > stop.id)"""
        )

    @pooled
    async def reset_budget(self, thread_id: str, *, by: str, why: str = "") -> None:
        """Give a conversation its model calls and tool calls again."""
        async with self._transaction() as sql:
            for name in ("model_calls", "tool_calls"):
                await budgets.reset(sql, name, str(thread_id))
            _sign(sql, str(thread_id), "reset", "budget", by, why)

    @pooled
    async def _thread_ids(self, query: str, **params: object) -> list[str]:
        async with self._transaction() as sql:
            return sorted(row[0] for row in await sql.all(query, **params))

    @pooled
    async def _calls(self, query: str) -> list[Call]:
        async with self._transaction() as sql:
            rows = await sql.all(
                f"""SELECT found.*, kind, {ASKED_BY} AS asked_by, waits.*
                    FROM ({query}) found JOIN threads t ON t.id = found.thread_id,
                    LATERAL (SELECT array_agg(DISTINCT conversation) AS waiters, max(note) AS note
                             FROM {WAITS} w
                             WHERE w.thread_id = found.thread_id AND call_id = found.id) waits
                    ORDER BY since"""
            )
        return [
            Call(
                row.id,
                row.kind,
                json.loads(row.arguments) | json.loads(row.injected or "{}"),
                row.since,
                row.asked_by,
                tuple(each for each in row.waiters or () if each not in (row.asked_by, "")),
                row.note or "",
            )
            for row in rows
        ]


_ATTEMPTS = """SELECT key AS id, thread_id, request ->> 'arguments' AS arguments,
                      request ->> 'injected' AS injected, sent_at AS since
               FROM effects WHERE NOT superseded"""


def _sign(sql: Sql, thread_id: str, event: str, what: str, by: str, why: str) -> None:
    if not by.strip():
        raise ValueError("Give the name of the person who decided.")
    leases.log(sql, thread_id, event, person=by, detail=f"{what} {why}".strip())


def _set_up(url: str) -> None:
    """Safe to run twice at once. Once the tables are there, it needs no right to create any."""
    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, prepare_threshold=None, connect_timeout=5),
        poolclass=NullPool,
    )
    try:
        with engine.begin() as link:
            link.exec_driver_sql(f"SELECT pg_advisory_xact_lock(hashtext('{SCHEMA}'))")
            if not link.dialect.has_schema(link, SCHEMA):
                link.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}")
            link.exec_driver_sql(f"SET LOCAL search_path = {SCHEMA}")
            tables.metadata.create_all(link, tables.OWN)
    except DBAPIError as error:  # Everywhere else, a database's errors are psycopg's.
        raise error.orig or error from None
