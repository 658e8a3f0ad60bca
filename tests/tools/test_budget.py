"""A budget counts what the receivers count, wherever it stands among other middleware."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from settlement.ledger.tools import Budget
from tests.tools.shop import CHAT, bare, calls, says, turn


def waits_for(state):
    return state["__interrupt__"][0].value.get("budget")


def test_neither_a_resume_nor_time_travel_hands_it_back(shop, sandbox):
    sandbox.script("Refunded", calls({"ticket": "T-1", "amount": 10}))  # It never stops.
    shop.model_calls = 3
    assert shop.run("money back") == {"kind": "budget", "budget": "model_calls", "limit": 3}
    with shop.agent() as agent:
        first = list(agent.get_state_history(CHAT))[-1].config
        for given, config in ((Command(resume="go on"), CHAT), (None, CHAT), (None, first)):
            assert waits_for(agent.invoke(given, config)) == "model_calls"
        with pytest.raises(ValueError, match="thread_id"):
            agent.builder.compile().invoke(says("money back"))
    assert len(sandbox.records().model_calls) == 3
    shop.ledger.reset_budget("chat-1", by="ann")
    shop.run()
    assert len(sandbox.records().model_calls) == 6


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("order", [1, -1])
async def test_retries_are_paid_for_in_either_order(shop, sandbox, refunded, order, is_async):
    tries = []

    def flaky() -> str:
        """It always fails."""
        tries.append(1)
        raise OSError

    shop.approval = True
    quick = {"max_retries": 9, "initial_delay": 0, "jitter": False}
    middleware = [ModelRetryMiddleware(**quick), ToolRetryMiddleware(**quick)]
    middleware = [Budget(shop.ledger, model_calls=5, tool_calls=3), *middleware][::order]
    tools = [flaky, shop.tool()]
    agent = create_agent(shop.model, tools, middleware=middleware, checkpointer=InMemorySaver())

    async def run(given, config=CHAT):
        return await agent.ainvoke(given, config) if is_async else agent.invoke(given, config)

    await run(says("money back"))
    for _ in range(3):  # Waiting for approval costs nothing.
        assert waits_for(await run(None)) is None
    shop.ledger.approve(shop.ledger.waiting()[0].id, by="ann")
    sandbox.script("Refunded", calls({}, name="flaky"))
    assert waits_for(await run(None)) == waits_for(await run(None)) == "tool_calls"
    assert (refunded(), len(tries)) == ([1000], 2)

    sandbox.outage("openai")
    before = len(sandbox.records().model_calls)
    assert waits_for(await run(says("Hello"), {"configurable": {"thread_id": 2}})) == "model_calls"
    assert len(sandbox.records().model_calls) - before == 5


def test_on_a_bare_tool_node(shop, refunded):
    node = ToolNode([shop.tool()], wrap_tool_call=Budget(shop.ledger, tool_calls=1).wrap_tool_call)
    graph = bare(node)
    for ticket in ("T-1", "T-2"):
        state = graph.invoke(turn(("refund", {"ticket": ticket, "amount": 1})), CHAT)
    assert waits_for(state) == "tool_calls" and refunded() == [100]
