"""Somebody else's agent: a real model client, a real Stripe client and the stock checkpointer."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import stripe
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph

from settlement.ledger.tools import Budget, Declined, Ledger, TryLater, idempotency_key, once

CHAT = {"configurable": {"thread_id": "chat-1"}}


def chat(n):
    return {"configurable": {"thread_id": f"chat-{n}"}}


def paused(state):
    """What the graph waits for."""
    (pause,) = state["__interrupt__"]
    return pause.value


def calls(*arguments, name="refund"):
    """What the model is to answer."""
    return {"tool_calls": [{"name": name, "arguments": each} for each in arguments]}


def says(text):
    return {"messages": [("user", text)]}


def results(state):
    return [each.text for each in state["messages"] if isinstance(each, ToolMessage)]


def turn(*made):
    listed = [{"id": f"c{n}", "name": name, "args": args} for n, (name, args) in enumerate(made)]
    return {"messages": [AIMessage("", tool_calls=listed)]}


def bare(node, state=MessagesState):
    graph = StateGraph(state).add_node(node).add_edge(START, "tools")
    return graph.compile(InMemorySaver())


@dataclass
class Shop:
    url: str
    env: dict
    payment: str
    allows: str = "nothing"
    """What the tool says of its receiver: that, a `key` or a `look_up`."""
    approval: object = False
    model_calls: int | None = None
    lease_seconds: float = 30

    @property
    def ledger(self):
        return Ledger(self.url, lease_seconds=self.lease_seconds)

    @property
    def model(self):
        url, key = self.env["OPENAI_BASE_URL"], self.env["OPENAI_API_KEY"]
        return ChatOpenAI(model="m", base_url=url, api_key=key, max_retries=0, timeout=120)

    def tool(self, *, is_async=False):
        refunds = stripe.StripeClient(
            self.env["STRIPE_API_KEY"],
            base_addresses={"api": self.env["STRIPE_API_BASE"]},
            max_network_retries=0,
        ).v1.refunds

        def refund(ticket: str, amount: Decimal) -> str:
            """Refund a customer."""
            key = idempotency_key()
            asked = {"payment_intent": self.payment, "amount": int(amount * 100)}
            try:
                made = refunds.create(asked | {"metadata": {"key": key}}, {"idempotency_key": key})
            except stripe.InvalidRequestError:
                raise Declined("Stripe said no.") from None
            except stripe.RateLimitError:
                raise TryLater("Stripe is busy.") from None
            return f"Refunded as {made.id}"

        def find(**_):
            for made in refunds.list({"payment_intent": self.payment}):
                if made.metadata["key"] == idempotency_key():
                    return f"Refunded as {made.id}"
            return None

        async def async_refund(ticket: str, amount: Decimal) -> str:
            """Refund a customer."""
            return await asyncio.to_thread(refund, ticket, amount)

        async_refund.__name__ = "refund"
        return once(
            self.ledger,
            "ticket",
            approval=self.approval,
            look_up=find if self.allows == "look_up" else None,
            resend_within=timedelta(hours=23) if self.allows == "key" else None,
        )(async_refund if is_async else refund)

    @contextmanager
    def agent(self):
        middleware = [Budget(self.ledger, model_calls=self.model_calls)]
        with PostgresSaver.from_conn_string(self.url) as saver:
            saver.setup()
            yield create_agent(self.model, [self.tool()], middleware=middleware, checkpointer=saver)

    def run(self, text=None, prepare=None):
        """Say something, or resume. Return the answer, or what it waits for."""
        if prepare:
            prepare()
        with self.agent() as agent:
            state = agent.invoke(text and says(text), CHAT, durability="sync")
        waits = state.get("__interrupt__")
        return waits[0].value if waits else state["messages"][-1].text
