"""What a workflow asks of a worker: a look at its thread, each node of its graph, and the end."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.graph import START
from langgraph.runtime import Runtime
from langgraph.types import Interrupt
from temporalio import activity
from temporalio.langgraph import LangGraphPlugin

from settlement.agent.flow import Flow, Graph, Node
from settlement.agent.state import FLOW_VERSION
from settlement.agent.thread import TOO_NEW, Ending
from settlement.config.timeouts import Timeouts
from settlement.errors import Cause
from settlement.extras.temporal.workflow import ACTIVITY, Progress
from settlement.job import Job
from settlement.ledger import checkpoints
from settlement.ledger.killpoints import reach
from settlement.ledger.leases import Unfinished
from settlement.ledger.pauses import Hold, Wait
from settlement.ledger.sql import Database

Work = Callable[[Job], Awaitable[Ending]]


@dataclass(frozen=True)
class Activities:
    database: Database
    flows: Mapping[str, Flow]
    with_claim: Callable[[str, Work, bool], Awaitable[Ending]]
    """Claims a thread for the work. The flag says that an earlier node handed it on."""

    @activity.defn
    async def look(self, thread_id: str) -> Progress:
        async with self.database.session() as sql:
            row = await sql.one(
                """SELECT kind, node, finished_at IS NOT NULL AS finished,
                          extract(epoch FROM due_at - least(due_at, now()))::float8 AS seconds
                   FROM threads WHERE id = %(id)s""",
                id=thread_id,
            )
            if not row or row.finished:  # A database restored from a backup may have no row.
                return Progress(finished=True)
            flow = self.flows.get(row.kind) if row.seconds == 0 else None
            given = flow and await sql.one(flow.inputs, ids=[thread_id])
        return Progress(False, row.seconds, row.kind, row.node, given.input if given else None)

    @activity.defn
    async def finish(self, thread_id: str) -> Progress:
        async def work(job: Job) -> Ending:
            if job.claim.kind not in self.flows:
                raise Hold(Cause.VERSION, TOO_NEW, seconds=10)
            try:
                await job.claim.release("finished", only_if=self.flows[job.claim.kind].finished)
            except Unfinished:  # Something changed behind it, so it goes again from the top.
                await job.claim.hand_on()
                return "handed on"
            return "finished"

        reach(thread_id, "", "after_checkpoint")
        await self.with_claim(thread_id, work, True)
        return await self.look(thread_id)

    def plugin(self, timeouts: Timeouts) -> LangGraphPlugin:
        """It makes an activity of each node of every graph, a fork's too."""
        graphs = {kind: self._adapt(flow.build(timeouts)) for kind, flow in self.flows.items()}
        return LangGraphPlugin(graphs, default_activity_options=ACTIVITY)

    def _adapt(self, graph: Graph) -> Graph:
        [top] = [name for source, name in graph.edges if source == START]

        async def enter(state: Any, runtime: Runtime[Any]) -> str:
            return str(runtime.context["resumed_at"] or top)

        # With no checkpointer, a turn is given the whole state, and enters where the last stopped.
        graph.edges.remove((START, top))
        graph.add_conditional_edges(START, enter, list(graph.nodes))
        graph.input_schema = graph.state_schema
        graph.context_schema = None  # A `Job` can't be sent, so each node makes its own.
        spec: Any
        for name, spec in graph.nodes.items():
            spec.runnable.afunc = self._claiming(name, spec.runnable.afunc, name == top)
            spec.metadata = {"execute_in": "activity"}
            spec.retry_policy = None
        return graph

    def _claiming(self, name: str, node: Node, is_top: bool) -> Node:
        async def run(state: Any, runtime: Runtime[Any]) -> Any:
            thread_id = runtime.context["id"]
            begins_turn = is_top or name == runtime.context["resumed_at"]
            update, is_stale = None, False

            async def work(job: Job) -> Ending:
                nonlocal update, is_stale
                claim = job.claim
                is_stale = not is_top and (claim.start_over or claim.flow_version < FLOW_VERSION)
                if not is_stale:
                    update = await _call(node(state, runtime.override(context=job)), job)
                    if begins_turn and claim.epoch > 1:  # The other engine's are now out of date.
                        async with claim.transaction() as sql:
                            await checkpoints.start_afresh(sql, thread_id, FLOW_VERSION)
                await claim.hand_on()
                return "handed on"

            reach(thread_id, "", "after_checkpoint")  # The last node's result is in the history.
            ending = await self.with_claim(thread_id, work, not begins_turn)
            if ending == "handed on" and not is_stale:
                return update
            # Why it stopped may quote a customer, so that stays in Postgres.
            raise GraphInterrupt([Interrupt({"at": None if is_stale else name, "ending": ending})])

        run.__qualname__ = name  # The plugin refuses a function that has `<locals>` in its name.
        return run


async def _call(node: Awaitable[Any], job: Job) -> Any:
    try:
        return await node
    except GraphInterrupt:
        raise job.pause or Wait() from None
