"""An agent that runs on 0.2.0 and on today's ledger, and the history that 0.2.0 gave it.

`0.2.0.sql.gz` was made with that release's Python, on an empty database, and is never edited:

python agent.py URL && pg_dump --no-owner --no-privileges --inserts URL | gzip > 0.2.0.sql.gz
"""

import sys
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from langchain.tools import InjectedState, ToolRuntime
from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from settlement.ledger.tools import Budget, Declined, Ledger, TryLater, idempotency_key, once


class State(MessagesState):
    amount: int


@dataclass
class Context:
    customer: str


class Agent:
    def __init__(self, url, saver):
        self.ledger = ledger = Ledger(url)
        self.sent = []
        self.fault = None

        @once(ledger, "order", approval=lambda amount, **_: amount > 100)
        def refund(order: str, amount: Decimal) -> str:
            """The model chooses everything."""
            return self._send(amount)

        @once(ledger, "order", approval=True, resend_within=timedelta(days=36500))
        def pay(order: str, amount: Annotated[int, InjectedState("amount")]) -> str:
            """The state has the amount."""
            return self._send(amount)

        @once(ledger, "runtime.context.customer", approval=True)
        def reward(points: int, runtime: ToolRuntime[Context]) -> str:
            """The context has the identity."""
            return self._send(points)

        budget = Budget(ledger, tool_calls=3)
        node = ToolNode([refund, pay, reward], wrap_tool_call=budget.wrap_tool_call)
        self.graph = StateGraph(State).add_node(node).add_edge(START, "tools").compile(saver)

    def _send(self, amount):
        self.sent.append((idempotency_key(), amount))
        if self.fault:
            raise self.fault
        return f"Sent {amount}"

    def ask(self, thread, tool, state_amount=10, **arguments):
        call = {"id": "c1", "name": tool, "args": arguments}
        given = {"messages": [AIMessage("", tool_calls=[call])], "amount": state_amount}
        return self.resume(thread, given)

    def resume(self, thread, given=None):
        """Return the tool's answer, or what the thread waits for."""
        config = {"configurable": {"thread_id": thread}}
        state = self.graph.invoke(given, config, context=Context("ann"))
        waits = state.get("__interrupt__")
        return waits[0].value if waits else state["messages"][-1].text


@contextmanager
def agent_at(url):
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        yield Agent(url, saver)


def make_history(agent):
    """Each thread is named for how it is left."""
    ledger = agent.ledger

    def pay(thread):
        ledger.approve(agent.ask(thread, "pay", order=thread)["id"], by="bob")

    agent.ask("done", "refund", order="A 1/é", amount="9.50")
    agent.ask("waits-500", "refund", order="A-2", amount=500)
    agent.ask("waits-900", "refund", order="A-2", amount=900)
    ledger.approve(agent.ask("approved", "refund", order="A-3", amount=300)["id"], by="bob")
    ledger.approve(agent.ask("approved-context", "reward", points=5)["id"], by="bob")
    pay("approved-unseen")
    agent.ask("waits-unseen", "pay", order="waits-unseen")
    rejected = agent.ask("rejected-unseen", "pay", order="rejected-unseen")
    ledger.reject(rejected["id"], by="bob", why="No.")
    pay("done-unseen")
    agent.resume("done-unseen")
    for _ in range(4):
        agent.ask("over-budget", "refund", order="A-4", amount=1)

    for name, fault in (("unknown", OSError()), ("declined", Declined("No funds."))):
        agent.fault = fault
        agent.ask(name, "refund", order=name, amount=7)
    for name, fault in (("unknown-unseen", OSError()), ("unsent-unseen", TryLater("Busy."))):
        agent.fault = fault
        pay(name)
        agent.resume(name)


if __name__ == "__main__":
    with agent_at(sys.argv[1]) as released:
        make_history(released)
