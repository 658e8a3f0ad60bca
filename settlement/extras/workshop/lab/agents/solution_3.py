"""Step 3: the checkpoint before the receipt says "I am about to". Finding it means doubt.

It is a true record only because durability is "sync".
"""

import os
import sys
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
    order = state["order"]
    return {
        "payment": shop.find_charge(order) or shop.charge(order, "60.00", key=f"{order}/charge")
    }


def send_receipt(state: Bill) -> None:
    shop.mail_receipt(state["order"])


graph = StateGraph(Bill).add_sequence([charge, send_receipt]).add_edge(START, "charge")

with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
    saver.setup()
    agent = graph.compile(saver)
    thread: RunnableConfig = {"configurable": {"thread_id": ORDER}}
    resuming = saver.get_tuple(thread) is not None
    if agent.get_state(thread).next == ("send_receipt",):
        print("The receipt may or may not have gone. A person must check.")
        sys.exit(3)
    agent.invoke(None if resuming else Bill(order=ORDER), thread, durability="sync")
