"""Run one claimed thread as far as it will go, and put it back on the queue."""

import hashlib
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from logging import getLogger
from typing import Any, Literal

import psycopg
from langgraph.errors import GraphDrained, NodeTimeoutError
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import RunControl
from opentelemetry import metrics, trace
from opentelemetry.context import Context as TraceContext
from psycopg.errors import IdleInTransactionSessionTimeout

from providers.contracts import NOT_FOUND, Misconfigured, ProviderError, Refused, Unavailable
from settlement import plugins
from settlement.agent.flow import Flow
from settlement.agent.state import FLOW_VERSION
from settlement.billing.drafts import Unbillable
from settlement.database import faults
from settlement.errors import Cause
from settlement.job import Job
from settlement.ledger import checkpoints
from settlement.ledger.budgets import BudgetSpent
from settlement.ledger.leases import Fenced, Unfinished
from settlement.ledger.pauses import Hold, Wait

log = getLogger(__name__)
_tracer = trace.get_tracer("settlement")
_turns = metrics.get_meter("settlement").create_counter("settlement.turns")

FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 120
_MOST_PASSES = 4
TOO_NEW = "It needs a newer Settlement than this worker's."
_NOT_FOUND = (
    "Check the key. If the seller has moved to another Stripe account, look the payment up in the "
    "old one, and record it if it has succeeded since. Then --close gives it up, and whatever is "
    "still owed is charged afresh."
)

Ending = Literal[
    "handed on",
    "finished",
    "waiting",
    "held",
    "drained",
    "retrying",
    "misconfigured",
    "failed",
    "lost",
]


Compiled = CompiledStateGraph[Any, Any, Any, Any]


async def run_thread(
    job: Job, flow: Flow, graph: Compiled, given: object, control: RunControl
) -> tuple[Ending, str]:
    return await take_turn(job, lambda: _run_to_its_end(job, flow, graph, given, control))


async def take_turn(job: Job, work: Callable[[], Awaitable[Ending]]) -> tuple[Ending, str]:
    """Work on a claimed thread, and return how that ended and why.

    It never raises: one bad thread must not stop the others.
    """
    claim = job.claim
    with _tracer.start_as_current_span(
        claim.kind, _trace_of(job.id), attributes={"settlement.epoch": claim.epoch}
    ) as span:
        ending: Ending
        try:
            try:
                await _admit(job)
                ending, reason = await work(), ""
            except Exception as error:
                ending, reason = await put_back(job, error)
        except (Fenced, psycopg.Error) as error:
            # Whoever has it now carries on. If nobody does, the next claim finds it.
            ending, reason = "lost", type(error).__name__
        facts = {"settlement.kind": claim.kind, "settlement.ending": ending}
        span.set_attributes(facts)
        if ending == "failed":
            span.set_status(trace.StatusCode.ERROR)
    if ending != "handed on":
        _turns.add(1, facts)
        log.info("%s %s", job.id, ending, extra={"thread_id": job.id, "ending": ending})
    return ending, reason


async def _admit(job: Job) -> None:
    if not job.claim.admitted:
        raise BudgetSpent("entries_per_thread", job.settings.budgets.entries_per_thread)
    if job.claim.flow_version > FLOW_VERSION:
        raise Hold(Cause.VERSION, TOO_NEW, seconds=10)
    await job.services.restores.check()


async def _run_to_its_end(
    job: Job, flow: Flow, graph: Compiled, given: object, control: RunControl
) -> Ending:
    """Run the graph until our own tables say that it is finished. Raise if it stops short."""
    claim = job.claim
    is_new = claim.epoch == 1
    resume = not is_new and await _can_resume(job, graph)
    for _ in range(_MOST_PASSES):
        result = await graph.ainvoke(
            None if resume else given,
            {"configurable": {"thread_id": job.id, "epoch": claim.epoch, "is_new": is_new}},
            context=job,
            durability="sync",
            control=control,
        )
        if "__interrupt__" in result:
            raise job.pause or Wait()
        with suppress(Unfinished):
            await claim.release("finished", only_if=flow.finished)
            return "finished"
        is_new = resume = False  # Something changed behind it. Given input, it runs from the top.
    raise Hold(Cause.ERROR, "Its graph ends without finishing the work.")


async def _can_resume(job: Job, graph: Compiled) -> bool:
    """Whether a checkpoint has it part-way. One that is stale, or won't load, is dropped."""
    if job.claim.flow_version == FLOW_VERSION and not job.claim.start_over:
        try:
            return bool((await graph.aget_state({"configurable": {"thread_id": job.id}})).tasks)
        except psycopg.OperationalError:
            raise
        except Exception as error:  # Only loading has been tried, so no node is at fault.
            log.warning("%s: its checkpoint won't load (%s).", job.id, type(error).__name__)
    async with job.claim.transaction() as sql:
        await checkpoints.start_afresh(sql, job.id, FLOW_VERSION)
    return False


async def put_back(job: Job, error: Exception) -> tuple[Ending, str]:
    """Release a thread that stopped short, saying when to look at it again."""
    claim = job.claim
    match error:
        case Hold():
            await claim.release(
                "held",
                pause="waiting" if claim.admitted else None,
                hold=error.cause,
                reason=error.reason,
                due_in_seconds=error.seconds,
            )
            return "held", error.reason
        case Wait():
            await claim.release("waiting", reason=error.reason, due_in_seconds=error.seconds)
            return "waiting", error.reason
        case GraphDrained():
            await claim.release("drained", pause="drained", due_in_seconds=0)
            return "drained", ""
        case Refused():  # Of a read: a write's refusal is an outcome.
            reason = f"{error} {_NOT_FOUND}" if error.code == NOT_FOUND else str(error)
            await claim.release("held", hold=Cause.PAYMENT, reason=reason)
            return "held", reason
        case Unbillable():
            return await put_back(job, Hold(Cause.INPUTS, str(error)))
        case psycopg.Error() if fault := faults.named(error):
            await claim.database.pool.drain()  # A connection stays as read-only as it began.
            return await _back_off(job, Unavailable(fault))
        case ProviderError() | NodeTimeoutError():
            return await _back_off(job, error)
        case Fenced() | psycopg.OperationalError() | IdleInTransactionSessionTimeout():
            raise error
    where = f"in {job.node or 'its checkpoint'}"
    reason = plugins.blame(error, where) or f"Unexpected {type(error).__name__} {where}."
    log.error("%s: %s", job.id, reason)
    log.debug("The traceback:", exc_info=error)
    await claim.release("failed", pause=None, hold=Cause.ERROR, reason=reason)
    return "failed", reason


async def _back_off(job: Job, error: Exception) -> tuple[Ending, str]:
    claim = job.claim
    retries = claim.retries + 1 if job.node in (None, claim.waiting_at) else 1
    seconds = min(FIRST_BACKOFF_SECONDS * 2 ** min(retries - 1, 20), _LONGEST_BACKOFF_SECONDS)
    reason = str(error) if isinstance(error, ProviderError) else f"{job.node} timed out."
    await claim.release(
        "retrying", reason=reason, retries=retries, due_in_seconds=seconds * random.uniform(0.6, 1)
    )
    return "misconfigured" if isinstance(error, Misconfigured) else "retrying", reason


def _trace_of(thread_id: str) -> TraceContext:
    """Derive the trace from the thread, so that every worker and every resume adds to one."""
    digest = hashlib.sha256(thread_id.encode()).digest()
    root = trace.SpanContext(
        int.from_bytes(digest[:16]),
        int.from_bytes(digest[16:24]),
        is_remote=True,
        trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED),
    )
    return trace.set_span_in_context(trace.NonRecordingSpan(root))
