"""Step 4: each effect is claimed in a row that only one process can write, before it is sent.

The ledger also does what the first three steps did by hand.
"""

import os
import sys
from datetime import timedelta
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph

from settlement.extras.workshop.lab import shop
from settlement.ledger.tools import Ledger, idempotency_key, once

ORDER, DATABASE_URL = os.environ["CRASH_TEST_ID"], os.environ["DATABASE_URL"]
ledger = Ledger(DATABASE_URL, lease_seconds=2)


@once(ledger, "order", look_up=shop.find_charge, resend_within=timedelta(hours=23))
def pay(order: str) -> str:
    """Charge an order."""
    return shop.charge(order, "60.00", key=idempotency_key())


@once(ledger, "order")
def mail(order: str) -> str:
    """Mail an order's receipt."""
    shop.mail_receipt(order)
    return "sent"


class Bill(TypedDict, total=False):
    order: str
    payment: str


def charge(state: Bill) -> Bill:
    return {"payment": pay.invoke({"order": state["order"]})}


def send_receipt(state: Bill) -> None:
    mail.invoke({"order": state["order"]})


graph = StateGraph(Bill).add_sequence([charge, send_receipt]).add_edge(START, "charge")

with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
    saver.setup()
    agent = graph.compile(saver)
    thread: RunnableConfig = {"configurable": {"thread_id": ORDER}}
    resuming = saver.get_tuple(thread) is not None
    ending = agent.invoke(None if resuming else Bill(order=ORDER), thread, durability="sync")

if "__interrupt__" in ending:  # The ledger pauses the graph when an outcome is unknown.
    sys.exit(3)
