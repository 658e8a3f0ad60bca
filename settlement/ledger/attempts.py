"""The rows behind `effects.perform`: one for each attempt, and a log line for each change."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from psycopg.types.json import Jsonb

from settlement.ledger.leases import Claim
from settlement.ledger.sql import Row, Sql

Status = Literal["succeeded", "pending", "rejected", "unknown", "unsent"]
Request = Mapping[str, str | int | None]


@dataclass(frozen=True)
class Outcome:
    """`unsent` means that the receiver certainly did not act, and may if asked again."""

    status: Status
    provider_id: str | None = None
    code: str = ""
    detail: str = ""
    retryable: bool = True
    """If unknown: a resend could be answered. If rejected: a new attempt could succeed."""
    replayed: bool = False


@dataclass(frozen=True)
class Attempt:
    key: str
    request: Request
    outcome: Outcome
    may_resend: bool


_COLUMNS = "key, request, status, provider_id, code, detail, resend_until > now() AS may_resend"


def _attempt(row: Row) -> Attempt:
    outcome = Outcome(row.status, row.provider_id, row.code, row.detail)
    return Attempt(row.key, row.request, outcome, bool(row.may_resend))


def _logged(change: str) -> str:
    """Make one statement of a change to `effects` and its line in the log."""
    return f"""
        WITH changed AS ({change} RETURNING *), logged AS (
            INSERT INTO effect_log
                (key, event, attempt, worker, request_hash, provider_id, replayed)
            SELECT key, %(event)s, attempt, %(worker)s::int,
                   left(encode(sha256(convert_to(request::text, 'UTF8')), 'hex'), 16),
                   provider_id, %(replayed)s
            FROM changed
        )
        SELECT {_COLUMNS} FROM changed"""


async def current(sql: Sql, identity: str) -> Attempt | None:
    row = await sql.one(
        f"SELECT {_COLUMNS} FROM effects WHERE identity = %(identity)s AND NOT superseded",
        identity=identity,
    )
    return _attempt(row) if row else None


async def begin(
    sql: Sql, claim: Claim, identity: str, kind: str, request: Request, window: timedelta | None
) -> Attempt | None:
    """Record the intent as unknown, which it is from now on. None if an attempt stands."""
    row = await sql.one(
        _logged("""
            INSERT INTO effects
                (key, identity, attempt, kind, thread_id, request, status, resend_until)
            SELECT %(identity)s || '/' || count(*) + 1, %(identity)s, count(*) + 1, %(kind)s,
                   %(thread)s, %(request)s, 'unknown', now() + %(window)s::interval
            FROM effects WHERE identity = %(identity)s
            ON CONFLICT DO NOTHING"""),
        identity=identity,
        kind=kind,
        thread=claim.thread_id,
        request=Jsonb(request),
        window=window,
        event="claimed",
        worker=claim.worker,
        replayed=False,
    )
    return _attempt(row) if row else None


async def begin_again(sql: Sql, claim: Claim, key: str, window: timedelta | None) -> bool:
    """Record a resend. The window opens at the first send that may have arrived."""
    row = await sql.one(
        _logged("""
            UPDATE effects SET status = 'unknown',
                sent_at = CASE WHEN status = 'unsent' THEN now() ELSE sent_at END,
                resend_until = CASE WHEN status = 'unsent' THEN now() + %(window)s::interval
                               ELSE resend_until END
            WHERE key = %(key)s AND NOT superseded
              AND (status = 'unsent' OR status = 'unknown' AND resend_until > now())"""),
        key=key,
        window=window,
        event="claimed",
        worker=claim.worker,
        replayed=True,
    )
    return row is not None


async def resolve(sql: Sql, identity: str, outcome: Outcome, worker: int | None) -> bool:
    """Record what the receiver said. A final outcome stands, whatever stale news follows it."""
    row = await sql.one(
        _logged("""
            UPDATE effects SET status = %(event)s, code = %(code)s, detail = %(detail)s,
                provider_id = coalesce(%(provider_id)s, provider_id),
                resend_until = CASE WHEN %(retryable)s THEN resend_until END
            WHERE identity = %(identity)s AND NOT superseded
              AND (status IN ('unknown', 'unsent')
                   OR status = 'pending' AND %(event)s IN ('succeeded', 'rejected'))"""),
        identity=identity,
        event=outcome.status,
        provider_id=outcome.provider_id,
        code=outcome.code,
        detail=outcome.detail,
        retryable=outcome.retryable,
        worker=worker,
        replayed=outcome.replayed,
    )
    return row is not None


async def note_replay(sql: Sql, claim: Claim, key: str) -> None:
    await sql.run(
        _logged("UPDATE effects SET status = status WHERE key = %(key)s"),
        key=key,
        event="replayed",
        worker=claim.worker,
        replayed=True,
    )


async def overrule(sql: Sql, identity: str, status: Status, detail: str) -> None:
    """Change even a final outcome: on a person's word, or when a bank returns a refund."""
    await sql.run(
        _logged("""
            UPDATE effects SET status = %(event)s, detail = %(detail)s
            WHERE identity = %(identity)s AND NOT superseded"""),
        identity=identity,
        event=status,
        detail=detail,
        worker=None,
        replayed=False,
    )


async def supersede(sql: Sql, identity: str, *, even_if_unknown: bool = False) -> bool:
    """Allow a new attempt, under a new key. That needs a definite rejection of the last one.

    `even_if_unknown` is for a person's decision, or for a call that is harmless twice.
    """
    row = await sql.one(
        _logged("""
            UPDATE effects SET superseded = true
            WHERE identity = %(identity)s AND NOT superseded
              AND (status IN ('rejected', 'unsent') OR status = 'unknown' AND %(unknown)s)"""),
        identity=identity,
        unknown=even_if_unknown,
        event="superseded",
        worker=None,
        replayed=False,
    )
    return row is not None
