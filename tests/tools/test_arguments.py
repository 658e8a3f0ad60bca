"""What an approval covers, what a reviewer sees, and what is never stored."""

from dataclasses import dataclass
from typing import Annotated

import psycopg
import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import (
    InjectedState,
    InjectedStore,
    InjectedToolArg,
    InjectedToolCallId,
    ToolRuntime,
)
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import SecretStr
from typing_extensions import TypedDict

from settlement.ledger.tools import AlreadyDone, TryLater, once
from tests.tools.shop import CHAT, bare, calls, chat, paused, results, says, turn

PAY = ("pay", {"order": "A-1"})


class Priced(MessagesState):
    amount: int


def test_an_approval_for_10_does_not_pay_9999(ledger):
    paid = []

    @once(ledger, "order", approval=True)
    def pay(order: str, amount: Annotated[int, InjectedState("amount")]) -> str:
        """Pay."""
        paid.append(amount)
        return f"Paid {amount}"

    graph = bare(ToolNode([pay]), Priced)
    asked = paused(graph.invoke(turn(PAY) | {"amount": 10}, CHAT))
    (call,) = ledger.waiting()
    assert asked["arguments"] == call.arguments == {"order": "A-1", "amount": 10}
    ledger.approve(call.id, by="ann")

    again = paused(graph.invoke(Command(update={"amount": 9999}), CHAT))
    assert again["arguments"]["amount"] == 9999 and again["id"] != call.id and paid == []
    assert results(graph.invoke(turn(PAY) | {"amount": 10}, CHAT)) == ["Paid 10"]
    refusal = results(graph.invoke(turn(PAY) | {"amount": 9999}, CHAT))[-1]
    assert "refused" in refusal and "9999" not in refusal and paid == [10]


class PricedAgent(AgentState):
    amount: int


def test_a_whole_state_is_covered_and_still_replays_in_a_later_turn(shop, sandbox, ledger):
    paid = []

    @once(ledger, "order", approval=True)
    def pay(order: str, state: Annotated[dict, InjectedState]) -> str:
        """Pay."""
        paid.append(state["amount"])
        return "Paid"

    sandbox.script("Pay it", calls({"order": "A-1"}, name="pay"))
    agent = create_agent(shop.model, [pay], state_schema=PricedAgent, checkpointer=InMemorySaver())
    asked = paused(agent.invoke(says("Pay it") | {"amount": 10}, CHAT))
    assert asked["arguments"]["state"] == {"amount": 10, "messages": ["human: Pay it", "ai: "]}
    ledger.approve(asked["id"], by="ann")
    assert results(agent.invoke(None, CHAT)) == ["Paid"]
    assert results(agent.invoke(says("Pay it again"), CHAT)) == ["Paid", "Paid"] and paid == [10]
    assert "refused" in results(agent.invoke(says("Pay it") | {"amount": 11}, CHAT))[-1]


def test_stores_configs_and_call_ids_are_neither_compared_nor_stored(ledger, empty_database_url):
    paid = []

    @once(ledger, "order", approval=True)
    def pay(
        order: str,
        store: Annotated[BaseStore, InjectedStore()],
        call_id: Annotated[str, InjectedToolCallId],
        config: RunnableConfig,
        runtime: ToolRuntime[dict],
    ) -> str:
        """Pay."""
        paid.append((call_id, config["configurable"]["token"], store is runtime.store))
        return "Paid"

    def run(n):
        graph = bare(ToolNode([pay])).builder.compile(InMemorySaver(), store=InMemoryStore())
        given = turn(PAY)
        given["messages"][0].tool_calls[0]["id"] = f"private-id-{n}"
        config = {"configurable": {"thread_id": "chat-1", "token": f"private-token-{n}"}}
        return graph.invoke(given, config, context={"key": f"private-key-{n}"})

    asked = paused(run(1))
    assert asked["arguments"] == {"order": "A-1"}
    ledger.approve(asked["id"], by="ann")
    assert results(run(2)) == results(run(3)) == ["Paid"]
    assert paid == [("private-id-2", "private-token-2", True)]
    with psycopg.connect(empty_database_url) as connection:
        dump = "SELECT schema_to_xml('tool_ledger', false, false, '')::text"
        (stored,) = connection.execute(dump).fetchone()
    assert "A-1" in stored and "private" not in stored and "InMemoryStore" not in stored


def test_a_value_that_code_injects_is_covered_but_a_secret_or_a_client_is_not(ledger):
    @once(ledger, "order", approval=True)
    def pay(
        order: str,
        amount: Annotated[int, InjectedToolArg],
        token: Annotated[SecretStr, InjectedToolArg],
        client: Annotated[object, InjectedToolArg],
    ) -> int:
        """Pay."""
        return amount

    def run(amount, token):
        return pay.invoke({"order": "A-1", "amount": amount, "token": token, "client": object()})

    with pytest.raises(TryLater, match="waits for a person"):  # There is no graph to pause.
        run(10, "sk-1")
    (call,) = ledger.waiting()
    assert call.arguments == {"order": "A-1", "amount": 10, "client": "object"}
    ledger.approve(call.id, by="ann")
    with pytest.raises(TryLater):
        run(9999, "sk-1")
    assert run(10, "sk-2") == run(10, "sk-3") == 10
    with pytest.raises(AlreadyDone):
        run(9999, "sk-3")


class Typed(TypedDict):
    customer: str


@dataclass
class Classed:
    customer: str


@pytest.mark.parametrize("context", [Typed, Classed])
def test_an_identity_in_the_context_is_shown_and_shares_among_its_conversations(ledger, context):
    paid = []

    @once(ledger, "runtime.context.customer", "order", approval=True)
    def pay(order: str, runtime: ToolRuntime[context]) -> str:
        """Pay."""
        paid.append(runtime.context)
        return f"Payment {len(paid)}"

    def run(thread, customer):
        return bare(ToolNode([pay])).invoke(
            turn(PAY), chat(thread), context=context(customer=customer)
        )

    asked = paused(run(1, "ann"))
    assert asked["arguments"] == {"order": "A-1", "runtime.context.customer": "ann"}
    ledger.approve(asked["id"], by="cy")
    assert paused(run(2, "bob"))["id"] != asked["id"]
    assert results(run(1, "ann")) == results(run(3, "ann")) == ["Payment 1"]
    assert results(run(4, " ")) == ["Not done: runtime.context.customer is empty."]


@pytest.mark.parametrize(
    "returns", [Command, Command[str], str | Command, list[Command], ToolMessage]
)
def test_a_tool_that_steers_the_graph_is_refused_when_it_is_decorated(ledger, returns):
    def pay(order: str) -> returns:
        """Pay."""

    with pytest.raises(TypeError, match="pay must return data"):
        once(ledger, "order")(pay)
