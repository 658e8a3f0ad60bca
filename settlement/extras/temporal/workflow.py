"""One workflow for each thread: wait until it is due, run its graph, and begin again.

Everything here goes into Temporal's history, so it is ids, node names and the graph's state.
"""

from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.langgraph import graph

from settlement.agent.flow import Graph
from settlement.agent.thread import Compiled

SILENCE = timedelta(seconds=4)
"""After this, Temporal offers a worker's task to another. Too soon is harmless: it can't claim."""

ACTIVITY: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=1),  # Each node is given its own, by the worker.
    "heartbeat_timeout": SILENCE,
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=10)),
}

_LONGEST_WAIT_SECONDS = 86_400  # Then it looks, in case the other engine has finished the thread.
_WAITS_A_RUN = 7


@dataclass(frozen=True)
class Thread:
    id: str
    at: str | None = None
    """The node that it stopped in. With `state`, this does the work of a checkpoint."""
    state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """What Postgres says about a thread."""

    finished: bool
    due_in_seconds: float | None = None
    kind: str = ""
    node: str | None = None
    input: dict[str, Any] | None = None
    """None until it is due, and for a kind that only a newer Settlement knows."""


@workflow.defn(name="settlement", sandboxed=False, failure_exception_types=[Exception])
class ThreadWorkflow:
    """A run that fails, as when a deploy changes its graph part-way, is just started again."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        """It carries no decision, and only means "look at the ledger again"."""
        self._woken = True

    @workflow.run
    async def run(self, thread: Thread) -> None:
        for _ in range(_WAITS_A_RUN):
            progress = await self._ask("look", thread)
            if progress.due_in_seconds == 0:
                if stopped := await self._run_graph(thread, progress):
                    workflow.continue_as_new(stopped)
                progress, thread = await self._ask("finish", thread), Thread(thread.id)
                if not progress.finished:
                    break
            if not progress.finished:
                await self._sleep(progress.due_in_seconds or _LONGEST_WAIT_SECONDS)
            elif not self._woken:
                return
        # Each run has a history of its own, so a bill that waits for months never has a long one.
        workflow.continue_as_new(thread)

    async def _ask(self, activity: str, thread: Thread) -> Progress:
        self._woken = False
        progress: Progress = await workflow.execute_activity(
            activity, thread.id, result_type=Progress, **ACTIVITY
        )
        return progress

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            timeout = min(seconds, _LONGEST_WAIT_SECONDS)
            await workflow.wait_condition(lambda: self._woken, timeout=timeout)

    async def _run_graph(self, thread: Thread, progress: Progress) -> Thread | None:
        """Return where it stopped, or None if it reached its end."""
        if progress.input is None:
            return None
        # The plugin's cache would answer for a node that is entered twice with the same state.
        # Ours read the tables, so they must run, and the cache is left behind in a spare context.
        compiled = _compile(copy_context().run(graph, progress.kind))
        # If our tables have it at another node, the other engine has moved it on.
        at = thread.at if thread.at == progress.node and thread.at in compiled.nodes else None
        state = await compiled.ainvoke(
            thread.state if at else progress.input,
            context={"id": thread.id, "resumed_at": at},
        )
        if interrupts := state.pop("__interrupt__", None):
            if interrupts[0].value["ending"] == "lost":  # Another worker has it, or had it.
                await workflow.sleep(1)
            return Thread(thread.id, interrupts[0].value["at"], state)
        return None


@lru_cache
def _compile(built: Graph) -> Compiled:
    return built.compile()
