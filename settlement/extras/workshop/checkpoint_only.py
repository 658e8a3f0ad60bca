"""The agent that the lessons put beside ours: stock LangGraph, and no ledger.

It is no straw man. It has the Postgres saver, sync durability, one effect to a node, our own
adapters, and keys made from the business identity. What it lacks is a record of what happened
outside that a checkpoint cannot roll back.
"""

from dataclasses import dataclass
from email.message import EmailMessage
from typing import Any, NotRequired, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from providers.contracts import Mailer, Model, Payments


@dataclass
class Clients:
    stripe: Payments
    mailer: Mailer
    model: Model


class Bill(TypedDict):
    key: str
    customer: str
    email: str
    amount_minor: int
    payment: NotRequired[str]
    cancelled: NotRequired[bool]


class Ticket(TypedDict):
    key: str
    payment: str
    amount_minor: int
    approval: NotRequired[str]


Graph = StateGraph[Any, Clients, Any, Any]


def billing() -> Graph:
    graph: Graph = StateGraph(Bill, context_schema=Clients)
    graph.add_node(charge).add_node(send_receipt)
    return graph.add_edge(START, "charge").add_edge("charge", "send_receipt")


async def charge(state: Bill, runtime: Runtime[Clients]) -> dict[str, str]:
    stripe, key = runtime.context.stripe, state["key"]
    payment = await stripe.create(
        f"{key}/create",
        customer=state["customer"],
        amount_minor=state["amount_minor"],
        currency="GBP",
        description="September 2026",
        metadata={},
    )
    await stripe.confirm(f"{key}/confirm", payment.id, method="pm_card_visa", mandate=None)
    return {"payment": payment.id}


async def send_receipt(state: Bill, runtime: Runtime[Clients]) -> None:
    if state.get("cancelled"):
        return
    receipt = EmailMessage()
    receipt["To"], receipt["Subject"] = state["email"], "Your receipt"
    receipt.set_content(f"Thank you for your payment, {state['payment']}.")
    async with runtime.context.mailer.envelope("billing@example.com", state["email"]) as envelope:
        await envelope.send(f"{state['payment']}/receipt", receipt.as_bytes())


async def cancel(state: Bill, clients: Clients) -> dict[str, bool]:
    """Undo the charge, and return the update that records it in the checkpoint."""
    await clients.stripe.refund(
        f"{state['key']}/cancel", state["payment"], amount_minor=state["amount_minor"], metadata={}
    )
    return {"cancelled": True}


def refunding() -> Graph:
    graph: Graph = StateGraph(Ticket, context_schema=Clients)
    graph.add_node(approve).add_node(refund)
    return graph.add_edge(START, "approve").add_edge("approve", "refund")


async def approve(state: Ticket) -> dict[str, str]:
    return {"approval": interrupt("Refund this?")}


async def refund(state: Ticket, runtime: Runtime[Clients]) -> dict[str, str]:
    if state["approval"] != "approved":
        return {}
    await runtime.context.stripe.refund(
        state["key"], state["payment"], amount_minor=state["amount_minor"], metadata={}
    )
    return {"approval": "spent"}
