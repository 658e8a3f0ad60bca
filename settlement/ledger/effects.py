"""Do something to the outside world once: record intent, commit, call, record outcome."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import timedelta

import psycopg
from opentelemetry import metrics, trace

from settlement.ledger import attempts
from settlement.ledger.attempts import Attempt, Outcome, Request
from settlement.ledger.killpoints import reach
from settlement.ledger.leases import Claim
from settlement.ledger.sql import Sql

_tracer = trace.get_tracer("settlement")
_performed = metrics.get_meter("settlement").create_counter("settlement.effects")


class RequestChanged(Exception):
    """A key was used again for another request. Sending either could be wrong."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """One call to a receiver, and what that receiver allows when the answer is lost."""

    subject: str
    """What it is about, in business terms. Nothing in it may drift between resumes."""
    kind: str
    request: Request
    send: Callable[[str], Awaitable[Outcome]]
    """Called with the key. If it raises, the outcome stays unknown."""

    look_up: Callable[[str], Awaitable[Outcome | None]] | None = None
    """Ask what became of a key. None means no trace, which doesn't prove that it was lost."""
    resend_within: timedelta | None = None
    """How long the receiver recognises a key."""
    harmless_twice: bool = False
    """A new attempt is safe even if an unknown one lands after all."""

    authorise: Callable[[Sql], Awaitable[None]] | None = None
    """Runs in the transaction before every send. Spend grants here; raise to forbid the send."""
    record: Callable[[Sql, Outcome], Awaitable[None]] | None = None
    """Runs in the transaction that records a new outcome."""

    @property
    def identity(self) -> str:
        return f"{self.subject}/{self.kind}"


async def perform(claim: Claim, effect: Effect) -> Outcome:
    """Carry the effect out, or find out what became of it. Safe to call any number of times."""
    with _tracer.start_as_current_span(
        f"effect {effect.kind}", record_exception=False, set_status_on_exception=False
    ) as span:
        reach(claim.thread_id, effect.kind, "before_intent")
        attempt, is_new = await _record_intent(claim, effect)
        span.set_attribute("settlement.key", attempt.key)
        if is_new:
            outcome = await _send(claim, effect, attempt.key, in_doubt=False)
        else:
            outcome = await _recover(claim, effect, attempt)
        facts: dict[str, str | bool] = {
            "settlement.effect": effect.kind,
            "settlement.status": outcome.status,
            "settlement.replayed": outcome.replayed,
        }
        span.set_attributes(facts)
        _performed.add(1, facts)
        return outcome


async def _record_intent(claim: Claim, effect: Effect) -> tuple[Attempt, bool]:
    async with claim.transaction() as sql:
        if attempt := await attempts.begin(
            sql, claim, effect.identity, effect.kind, effect.request, effect.resend_within
        ):
            if effect.authorise:
                await effect.authorise(sql)
            return attempt, True
        attempt = await attempts.current(sql, effect.identity)
        if attempt is None or attempt.request != effect.request:
            raise RequestChanged(f"{effect.identity} is on record with another request")
        if attempt.outcome.status in ("succeeded", "rejected"):
            await attempts.note_replay(sql, claim, attempt.key)
        return attempt, False


async def _recover(claim: Claim, effect: Effect, attempt: Attempt) -> Outcome:
    """Look it up; else resend while the key is honoured; else leave it unknown, for a person."""
    recorded = replace(attempt.outcome, replayed=True)
    if recorded.status in ("succeeded", "rejected"):
        return recorded
    in_doubt = recorded.status != "unsent"
    if in_doubt and effect.look_up and (found := await effect.look_up(attempt.key)):
        return await _record_outcome(claim, effect, replace(found, replayed=True))
    if recorded.status == "pending":
        return recorded

    async with claim.transaction() as sql:
        resend = (not in_doubt or effect.resend_within is not None) and await attempts.begin_again(
            sql, claim, attempt.key, effect.resend_within
        )
        if resend and effect.authorise:
            await effect.authorise(sql)
        start_anew = (
            not resend
            and effect.harmless_twice
            and await attempts.supersede(sql, effect.identity, even_if_unknown=True)
        )
    if resend:
        return await _send(claim, effect, attempt.key, in_doubt=in_doubt)
    return await perform(claim, effect) if start_anew else recorded


async def _send(claim: Claim, effect: Effect, key: str, *, in_doubt: bool) -> Outcome:
    reach(claim.thread_id, effect.kind, "after_intent", "reply_held")
    outcome = await effect.send(key)
    reach(claim.thread_id, effect.kind, "after_reply")
    if in_doubt and outcome.status == "unsent":
        # That this send went nowhere says nothing about the one before it.
        outcome = replace(outcome, status="unknown")
    return await _record_outcome(claim, effect, outcome)


async def _record_outcome(claim: Claim, effect: Effect, outcome: Outcome) -> Outcome:
    # This process may be the only one that will ever know, so it rides out a database restart.
    for pause_seconds in (0, 0.1, 0.5, 1, 2, 4, None):
        try:
            async with claim.transaction() as sql:
                is_news = await attempts.resolve(sql, effect.identity, outcome, claim.worker)
                if is_news and effect.record:
                    await effect.record(sql, outcome)
            break
        except psycopg.OperationalError:
            if pause_seconds is None:
                raise
            await claim.database.pool.check()
            await asyncio.sleep(pause_seconds)
    reach(claim.thread_id, effect.kind, "after_outcome")
    return outcome
