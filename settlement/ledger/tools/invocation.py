"""One call of a guarded tool: take its turn, spend its approval, act, and record what happened."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from datetime import timedelta
from logging import getLogger
from typing import Any

import psycopg
from langchain_core.messages.tool import ToolOutputMixin
from langgraph.errors import GraphBubbleUp

from settlement.ledger import attempts, grants, leases
from settlement.ledger.attempts import Attempt, Outcome
from settlement.ledger.effects import Effect, intend, perform
from settlement.ledger.leases import Claim, Fenced
from settlement.ledger.sql import Sql
from settlement.ledger.tools import history, pool, refusals
from settlement.ledger.tools.arguments import Arguments
from settlement.ledger.tools.ledger import Ledger
from settlement.ledger.tools.plumbing import as_json, canonical, digest
from settlement.ledger.tools.refusals import Declined, InDoubt, Refusal, TryLater, Unapproved

log = getLogger(__name__)

Function = Callable[..., Any]
"""Plain or async. It is given the tool's arguments, by name."""

current_key: ContextVar[str] = ContextVar("idempotency_key")


@dataclass(frozen=True)
class Guard:
    """What `once` was told about a tool."""

    ledger: Ledger
    name: str
    approval: bool | Function
    look_up: Function | None
    resend_within: timedelta | None
    is_shared: bool
    """Whoever can name the identity may read its result."""


@dataclass
class Invocation:
    """All but `result` runs on the ledger's loop, and the user's own code never does."""

    guard: Guard
    body: Function
    values: dict[str, Any]
    arguments: Arguments
    conversation: str
    by_model: bool
    loop: asyncio.AbstractEventLoop
    """The caller's."""
    _is_cancelled: bool = False
    _has_begun: bool = False
    _awaited: Future[Any] | None = None

    async def result(self) -> str:
        """The result as JSON, or a `Refusal`. Cancelling stops the tool, but not the recording."""
        try:
            return await asyncio.shield(asyncio.wrap_future(pool.start(self._attempt())))
        except asyncio.CancelledError:
            self._is_cancelled = True
            if self._awaited:
                self._awaited.cancel()
            raise

    async def _attempt(self) -> str:
        approval = self.guard.approval
        ask = bool(await self._run(approval) if callable(approval) else approval)
        effect = Effect(
            subject=self.arguments.subject,
            kind=self.guard.name,
            request=self.arguments.request,
            send=self._send,
            look_up=self._look_up,
            resend_within=self.guard.resend_within,
        )
        # A call from inside another can't queue behind the calls that are waiting for it.
        is_nested = current_key.get(None) is not None
        async with self.guard.ledger._turn(effect.identity, effect.kind, is_nested) as claim:
            if self._is_cancelled:
                raise asyncio.CancelledError
            begun = await self._begin(claim, effect, ask)
            try:
                if isinstance(begun, str):
                    outcome = await perform(claim, effect, intent=begun)
                    if outcome.status == "succeeded":
                        return outcome.detail
                    if outcome.status == "unknown":  # The receiver may be able to tell us.
                        await perform(claim, effect)
                elif self._repeats(begun):
                    # A resend would carry injected values that 0.2.0's approval didn't cover.
                    is_unseen = ask and self._was_not_compared(begun)
                    window = None if is_unseen else effect.resend_within
                    repeat = replace(effect, request=begun.request, resend_within=window)
                    await perform(claim, repeat)
                return await self._answer(claim, effect.identity)
            except (Fenced, psycopg.Error):
                # Raised, this could reach the model as a failure, though the tool may have acted.
                log.exception("Couldn't record the outcome of %s.", effect.identity)
                raise InDoubt(begun if isinstance(begun, str) else begun.key) from None

    # Before the call

    async def _begin(self, claim: Claim, effect: Effect, ask: bool) -> str | Attempt:
        """Spend the approval and record the intent, together. Return its key, or what stands."""
        async with claim.transaction() as sql:
            leases.log(
                sql, claim.thread_id, "called", worker=claim.worker, detail=self.conversation
            )
            earlier = await attempts.current(sql, effect.identity)
            # An attempt with other values gives way if it certainly did nothing.
            if earlier and (
                self._repeats(earlier) or not await attempts.supersede(sql, effect.identity)
            ):
                return earlier
            if not (refusal := await self._seek_approval(sql, effect, ask)):
                key = await intend(sql, claim, effect)
                assert key  # No attempt stands, and this is our turn.
                return key
        raise refusal

    def _repeats(self, earlier: Attempt) -> bool:
        if "injected" in earlier.request:
            return earlier.request == self.arguments.request
        if earlier.outcome.status == "unsent" and self._was_not_compared(earlier):
            return False
        return earlier.request["arguments"] == self.arguments.request["arguments"]

    def _was_not_compared(self, earlier: Attempt) -> bool:
        """0.2.0 recorded no injected values."""
        return bool(self.arguments.injected) and "injected" not in earlier.request

    async def _seek_approval(self, sql: Sql, effect: Effect, ask: bool) -> Refusal | None:
        """An approval is for exactly these values, and for one attempt."""
        made = await sql.run("SELECT FROM effects WHERE identity = %(id)s", id=effect.identity)
        covered = f"{made} {effect.request['arguments']}"
        subject = grants.Subject(effect.identity, 0, "", digest(covered))
        grant = await grants.find(sql, subject)
        # Of 0.2.0's decisions, which saw no injected value, only a rejection stands.
        if self.arguments.injected and not (grant and grant.status == "rejected"):
            if grant:
                leases.log(sql, effect.identity, "replaced", detail=subject.grant_id)
                ask = True
            subject = replace(subject, digest=digest(covered + self.arguments.injected))
            grant = await grants.find(sql, subject)

        note = "" if made else await self._doubt_about_name(sql, effect)
        # Once a person has been asked, their answer counts even if the rule is relaxed.
        if not (ask or grant or note) or await grants.spend(sql, subject, on=effect.identity):
            return None
        if grant and grant.status == "rejected":
            is_ours = self._may_read_all or await history.called_before_decision(
                sql, subject.grant_id, self.conversation
            )
            why = grant.why if is_ours else ""
            return Refusal(f"Not done: a person rejected it. {why}".strip())
        await grants.request(sql, subject, canonical(self.arguments.shown))
        history.log_wait(sql, effect.identity, subject.grant_id, self.conversation, note)
        return Unapproved(subject.grant_id, note)

    async def _doubt_about_name(self, sql: Sql, effect: Effect) -> str:
        orphans = await self.guard.ledger._orphans(sql)
        if not (orphans and (former := await history.former_name(sql, effect, orphans))):
            return ""
        return (
            f"This seems to have been done already, by {former}. If that tool was renamed, give "
            f"`once` name={former!r}. To approve this is to say that they are different tools."
        )

    # The call

    async def _send(self, key: str) -> Outcome:
        self._has_begun = False
        try:
            return await self._outcome_of(self.body, key)
        except asyncio.CancelledError:
            if self._has_begun:
                raise
            return Outcome("unsent", detail=as_json("It was cancelled."))

    async def _look_up(self, key: str) -> Outcome | None:
        if not self.guard.look_up:
            return None
        found = await self._outcome_of(self.guard.look_up, key)
        is_found = found.status == "succeeded" and json.loads(found.detail)
        return found if is_found or found.status == "rejected" else None

    async def _outcome_of(self, function: Function, key: str) -> Outcome:
        token = current_key.set(key)
        try:
            result = await self._run(function)
            parts = result if isinstance(result, list) else [result]
            if any(isinstance(part, ToolOutputMixin) for part in parts):
                raise TypeError("A once-only tool must return data: a Command can't be replayed.")
            return Outcome("succeeded", detail=as_json(result))
        except GraphBubbleUp:
            raise
        except Exception as error:
            # Another guarded tool's refusal says nothing of what this one had done by then.
            if isinstance(error, Declined | TryLater) and not isinstance(error.__cause__, Refusal):
                detail = as_json(str(error))
                return Outcome(
                    "rejected" if isinstance(error, Declined) else "unsent", detail=detail
                )
            log.exception("The outcome of %s is unknown.", key)
            return Outcome("unknown")
        finally:
            current_key.reset(token)

    async def _run(self, function: Function) -> Any:
        """Call it in a thread of its own, and await any coroutine on the caller's loop."""
        if inspect.iscoroutinefunction(function):
            return await self._on_callers_loop(lambda: self._call(function))
        with ThreadPoolExecutor(1) as thread:
            called = thread.submit(copy_context().run, self._call, function)
            result = await asyncio.wrap_future(called)
        if inspect.isawaitable(result):  # As from a lambda that calls an async function.
            return await self._on_callers_loop(lambda: result)
        return result

    def _call(self, function: Function) -> Any:
        if self._is_cancelled:
            raise asyncio.CancelledError
        self._has_begun = True
        try:
            return function(**self.values)
        except StopIteration as error:  # No asyncio future can carry one, so we would hang.
            raise RuntimeError(f"{function} raised StopIteration.") from error

    async def _on_callers_loop(self, begin: Callable[[], Awaitable[Any]]) -> Any:
        async def run() -> Any:
            return await begin()

        if self._is_cancelled:  # Its loop may have closed.
            raise asyncio.CancelledError
        self._awaited = asyncio.run_coroutine_threadsafe(run(), self.loop)
        if self._is_cancelled:
            self._awaited.cancel()
        return await asyncio.wrap_future(self._awaited)

    # After the call

    async def _answer(self, claim: Claim, identity: str) -> str:
        """Give the outcome on record, or as much of it as this conversation may know."""
        async with claim.transaction() as sql:
            attempt = await attempts.current(sql, identity)
            assert attempt
            if attempt.outcome.status == "unknown":
                history.log_wait(sql, identity, attempt.key, self.conversation)
            is_ours = self._may_read_all or (
                await history.maker_of(sql, identity) == self.conversation
            )
        if attempt.outcome.status == "unknown":
            raise InDoubt(attempt.key)
        if not is_ours:
            raise refusals.made_elsewhere(attempt.outcome)
        if attempt.outcome.status != "succeeded":
            raise refusals.not_done(attempt.outcome)
        if not self._repeats(attempt):
            raise refusals.taken_by(attempt)
        return attempt.outcome.detail

    @property
    def _may_read_all(self) -> bool:
        """Code that runs outside any conversation is the application itself."""
        return self.guard.is_shared or not (self.conversation or self.by_model)
