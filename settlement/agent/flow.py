"""What every node gets: an effect class, a timeout, a step budget, a span and a way to be held."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, cast

from langgraph.errors import NodeTimeoutError
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import RetryPolicy, interrupt
from opentelemetry import trace

from settlement.config.timeouts import Timeouts
from settlement.job import Job
from settlement.ledger import budgets
from settlement.ledger.pauses import Hold, Wait

Graph = StateGraph[Any, Any, Any, Any]
Node = Callable[[Any, Runtime[Job]], Awaitable[Any]]
Around = Callable[[Node], Node]
"""Gives each node its `Job`, for an engine that has no worker of ours to pass one in."""

_tracer = trace.get_tracer("settlement")

# LangGraph's retries would go on through a drain, and past a kill they are forgotten. A failed
# node goes back on the queue instead, which backs off.
_NO_RETRIES = RetryPolicy(max_attempts=1)


class EffectClass(StrEnum):
    WRITE = "idempotent write"
    COSTLY = "costly, stored"
    INTERRUPT = "interrupt"
    KEYED = "external, keyed"
    IRREVERSIBLE = "irreversible"
    COMPENSATIONS = "compensations"


@dataclass(frozen=True)
class Step:
    node: Node
    effect: EffectClass
    calls: Literal["database", "payments", "model", "mail"] = "database"
    """Which sets its timeout."""
    to: tuple[str, ...] = ()
    """Where its `Command` may go. A node that has a plain edge needs none."""
    undo: Callable[[Job], Awaitable[None]] | None = None
    """What a cancel does about it. This runs even if the step never did."""


@dataclass(frozen=True)
class Flow:
    """A graph, and the two things that a worker asks our tables about its threads."""

    build: Callable[[Timeouts], Graph]
    inputs: str
    """A query for the `id` and the `input` of the threads in `%(ids)s`."""
    finished: str
    """A query that finds a row if the thread `%(id)s` has no more to do."""


def add_steps(
    graph: Graph, steps: Iterable[Step], timeouts: Timeouts, around: Around | None = None
) -> None:
    for step in steps:
        name, seconds = step.node.__name__, getattr(timeouts, step.calls)
        node = _timed(name, _metered(step), seconds)
        graph.add_node(
            name,
            cast(Any, around(node) if around else node),
            destinations=step.to,
            metadata={"effect_class": step.effect.value, "timeout_seconds": seconds},
            retry_policy=_NO_RETRIES,
        )


def _timed(name: str, node: Node, seconds: float) -> Node:
    """Unlike LangGraph's `timeout`, this returns only once the node has stopped."""

    async def timed(state: Any, runtime: Runtime[Job]) -> Any:
        try:
            async with asyncio.timeout(seconds) as limit:
                return await node(state, runtime)
        except TimeoutError:
            if limit.expired():
                raise NodeTimeoutError(name, seconds, kind="run", run_timeout=seconds) from None
            raise

    return timed


def _metered(step: Step) -> Node:
    name = step.node.__name__

    async def node(state: Any, runtime: Runtime[Job]) -> Any:
        job = runtime.context
        # Looking again at what it was parked for is not a new step, so waiting burns no budget.
        is_recheck = job.node is None and job.claim.waiting_at == name
        replayed = is_recheck or (job.node is None and job.claim.lost_at == name)
        job.node = name
        with _tracer.start_as_current_span(
            f"node {name}",
            attributes={
                "settlement.key": job.id,
                "settlement.effect_class": step.effect.value,
                "settlement.replayed": replayed,
            },
            record_exception=False,
            set_status_on_exception=False,
        ):
            while True:
                try:
                    if not is_recheck:
                        cap = job.settings.budgets.steps_per_thread
                        await budgets.spend_step(job.claim, name, cap=cap)
                    return await step.node(state, runtime)
                except Wait as pause:  # An obstacle, which any node can meet.
                    job.pause = pause
                    cause = str(pause.cause) if isinstance(pause, Hold) else None
                    interrupt({"kind": "hold" if cause else "wait", "cause": cause})

    return node
