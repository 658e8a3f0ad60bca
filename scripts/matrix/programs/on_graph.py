"""LangGraph's graph API, with one effect to a node. Arguments: a safeguard and a durability."""

import sys
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from shop import DATABASE_URL, ORDER, steps

charge, send_receipt = steps(sys.argv[1])


class State(TypedDict, total=False):
    order: str
    charge: str
    receipt: str


graph = StateGraph(State)
graph.add_node("pay", lambda state: {"charge": charge(state["order"])})
graph.add_node("tell", lambda state: {"receipt": send_receipt(state["order"])})
graph.add_edge(START, "pay").add_edge("pay", "tell")

with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": ORDER}}
    given = None if saver.get_tuple(config) else {"order": ORDER}
    state = graph.compile(saver).invoke(given, config, durability=sys.argv[2])
sys.exit(3 if "__interrupt__" in state else 0)
