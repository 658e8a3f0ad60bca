"""A billing agent: charge an order, then mail its receipt. It checkpoints after every node.

The grader runs this once for each order, kills it, and runs it again. All that it can call is:

    shop.charge(order, amount, key=None)   takes a payment, and returns its id
    shop.find_charge(order)                returns that id, or None
    shop.mail_receipt(order)               takes no key, and can't be asked afterwards

Exit 0 when the order is done, or 3 to hand it to a person.
"""

import os
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph

from settlement.extras.workshop.lab import shop

ORDER, DATABASE_URL = os.environ["CRASH_TEST_ID"], os.environ["DATABASE_URL"]


class Bill(TypedDict, total=False):
    order: str
    payment: str


def charge(state: Bill) -> Bill:
    return {"payment": shop.charge(state["order"], "60.00")}


def send_receipt(state: Bill) -> None:
    shop.mail_receipt(state["order"])


graph = StateGraph(Bill).add_sequence([charge, send_receipt]).add_edge(START, "charge")

with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
    saver.setup()
    agent = graph.compile(saver)
    thread: RunnableConfig = {"configurable": {"thread_id": ORDER}}
    resuming = saver.get_tuple(thread) is not None
    agent.invoke(None if resuming else Bill(order=ORDER), thread, durability="sync")
