"""An allowance that is counted from the checkpoint is handed back by every resume."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from providers.contracts import Model
from settlement.agent import flow
from settlement.agent.start import start_worker
from settlement.config import Workspace
from settlement.config.timeouts import Timeouts
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage
from settlement.extras.workshop.bench import Bench, Fact, Pair
from settlement.extras.workshop.checkpoint_only import Clients, Graph
from settlement.extras.workshop.screen import Screen
from settlement.job import Job
from settlement.ledger import leases

LIMIT = 8
_THREAD = "loop/1"
_PROMPTS = ("Checkpoints only: are we there yet?", "Settlement: are we there yet?")
_ANY_ANSWER = {"type": "object", "properties": {}, "additionalProperties": False}


class Loop(TypedDict, total=False):
    laps: int


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        "A bug makes a node loop for ever, and every lap is a paid call to the model. The first "
        f"agent has recursion_limit = {LIMIT}. Ours has steps_per_thread = {LIMIT}."
    )
    bench = Bench(stage, screen, f"[budgets]\nsteps_per_thread = {LIMIT}")
    rival = bench.rival_of(their_loop, recursion_limit=LIMIT)

    def run(given: Loop | None) -> Pair:
        bench.finish(Fork(rival.run, given), Fork(run_our_loop, bench.desk.workspace))
        asked = [call.text for call in bench.sandbox.records().model_calls]
        return asked.count(_PROMPTS[0]), asked.count(_PROMPTS[1])

    screen.step("Run both until their limits stop them, and count the model's calls.")
    bench.compare(Fact("Model calls", run(Loop()), (LIMIT, LIMIT)))

    screen.step("A supervisor sees unfinished work and resumes it, three times.")
    bench.compare(
        *(
            Fact(f"After resume {n}", run(None), (calls, LIMIT))
            for n, calls in enumerate((18, 28, 38), 1)
        )
    )

    screen.moral(
        "recursion_limit counts from wherever a run starts, so each resume grants it again, "
        "with two steps over. Settlement's budget is a total in a row, which every step "
        "raises. When it is used up, the thread waits for a person.",
        "settlement/ledger/budgets.py",
    )


def their_loop() -> Graph:
    async def think(state: Loop, runtime: Runtime[Clients]) -> None:
        await _ask(runtime.context.model, _PROMPTS[0])

    graph: Graph = StateGraph(Loop, context_schema=Clients)
    return graph.add_node(think).add_edge(START, "think").add_edge("think", "think")


def our_loop(timeouts: Timeouts) -> flow.Graph:
    async def think(state: Loop, runtime: Runtime[Job]) -> None:
        await _ask(runtime.context.services.model, _PROMPTS[1])

    graph: flow.Graph = StateGraph(Loop, context_schema=Job)
    flow.add_steps(graph, [flow.Step(think, flow.EffectClass.COSTLY, "model")], timeouts)
    return graph.add_edge(START, "think").add_edge("think", "think")


async def run_our_loop(workspace: Workspace) -> list[str]:
    inputs = "SELECT id, '{}'::json AS input FROM threads"
    loop = flow.Flow(our_loop, inputs, finished="SELECT WHERE false")
    async with start_worker(workspace, {"loop": loop}) as worker:
        async with worker.database.session() as sql:
            await leases.enqueue(sql, "loop", _THREAD)
            await leases.recheck(sql, [_THREAD])
        await worker.work()
        return list(worker.endings)


async def _ask(model: Model | None, prompt: str) -> None:
    if model:
        await model.answer("Answer in JSON.", prompt, _ANY_ANSWER)
