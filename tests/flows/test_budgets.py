"""No bound restores itself."""

import pytest
from langgraph.graph import START, StateGraph

from settlement.agent.flow import EffectClass, Flow, Step, add_steps
from settlement.agent.start import start_worker
from settlement.agent.state import NoticeState
from settlement.job import Job
from settlement.ledger import leases
from tests.support.office import BASIC_MINOR, MONTH


async def test_a_self_looping_graph_stops_at_its_cap_however_often_it_is_resumed(office, database):
    office.configure(budgets={"steps_per_thread": 8})
    steps = []

    async def spin(state, runtime):
        steps.append(runtime.context.claim.epoch)
        if len(steps) == 3:
            worker.drain()

    def build(timeouts):
        graph = StateGraph(NoticeState, context_schema=Job)
        add_steps(graph, [Step(spin, EffectClass.WRITE)], timeouts)
        return graph.add_edge(START, "spin").add_edge("spin", "spin")

    loop = Flow(build, "SELECT id, '{}'::json AS input FROM threads", "SELECT WHERE false")
    async with database.session() as sql:
        await leases.enqueue(sql, "loop", "loop-1")
    for resume in range(6):
        async with database.session() as sql:
            await leases.wake(sql, "loop-1", start_over=resume == 4)
        async with start_worker(office.workspace, {"loop": loop}) as worker:
            await worker.work()
    assert steps == [1] * 3 + [2] * 5
    assert office.sql("SELECT hold, steps FROM threads") == [("steps_per_thread", 8)]


@pytest.mark.slow
def test_killed_and_failed_model_calls_count(office, sandbox):
    office.add("acme")
    office.note("acme", "We agreed 10% off.")
    office.kill_at("model", "after_reply")
    sandbox.fault("model", "prose", None)
    reasons = [office.run(expect=3)["acme"]["reason"] for _ in range(4)]
    assert ["model_calls_per_bill" in reason for reason in reasons] == [False, False, True, True]
    assert len(sandbox.records().model_calls) == 3
    assert office.sql("SELECT DISTINCT spent FROM budgets") == [(3,)]


def test_crashes_use_up_entries_and_a_reset_gives_them_back(office):
    office.configure(budgets={"entries_per_thread": 2})
    office.add("acme")
    for _ in range(2):
        office.kill_at("create", "before_intent")
    for _ in range(2):
        assert "entries_per_thread" in office.run(expect=3)["acme"]["reason"]
    assert office.sql("SELECT entries FROM threads") == [(2,)]
    office.cli(f"budgets {MONTH} --reset acme --by lead")
    office.run()
    assert office.paid() == [("acme", BASIC_MINOR)]


def test_waiting_spends_nothing(office):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("acme")
    office.run(expect=3)
    spent = office.sql("SELECT steps, entries FROM threads")
    office.run(expect=3)
    assert office.sql("SELECT steps, entries FROM threads") == spent
    assert office.sql("SELECT epoch FROM threads") == [(2,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "budget",
    [
        {"model_calls_per_bill": 0},
        {"model_calls_per_month": 0},
        {"steps_per_thread": 0},
        {"entries_per_thread": 0},
        {"deadline_days": 0},
    ],
    ids=lambda budget: next(iter(budget)),
)
def test_a_cap_of_zero_admits_nothing(office, sandbox, budget):
    office.configure(budgets=budget)
    office.add("acme")
    office.note("acme", "Asked for 15% off on joining. We said no.")
    assert next(iter(budget)) in office.run(expect=3)["acme"]["reason"]
    assert not sandbox.records().model_calls
    assert not sandbox.records().intents


@pytest.mark.slow
def test_racing_workers_cannot_overshoot_the_ceiling(office):
    office.configure(budgets={"charged_per_month": {"GBP": "0"}}, worker={"concurrency": 8})
    office.add(*(f"a{n}" for n in range(30)))
    office.run(expect=3)
    assert not office.paid()
    office.configure(budgets={"charged_per_month": {"GBP": "380.00"}})
    for run in [office.start(f"run {MONTH}") for _ in range(2)]:
        assert run.wait().code == 3
    assert len(office.paid()) == 10
    assert office.sql("SELECT spent FROM budgets") == [(10 * BASIC_MINOR,)]


def test_calls_that_the_model_turns_away_cost_nothing(office, sandbox):
    office.configure(budgets={"model_calls_per_bill": 1})
    office.add("acme")
    office.note("acme", "Asked for 15% off on joining. We said no.")
    office.configure(approval={"review_all_notes": False})
    sandbox.fault("model", "rate_limit", 2)
    assert office.run()["acme"]["state"] == "paid"
