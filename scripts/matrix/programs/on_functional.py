"""LangGraph's functional API, with each effect in a task. Argument: a safeguard."""

import sys

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import entrypoint, task
from shop import DATABASE_URL, ORDER, steps

charge, send_receipt = steps(sys.argv[1])


@task
def pay(order: str) -> str:
    return charge(order)


@task
def tell(order: str) -> str:
    return send_receipt(order)


with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
    saver.setup()

    @entrypoint(checkpointer=saver)
    def job(order: str) -> dict[str, str]:
        return {"charge": pay(order).result(), "receipt": tell(order).result()}

    config = {"configurable": {"thread_id": ORDER}}
    state = job.invoke(None if saver.get_tuple(config) else ORDER, config, durability="sync")
sys.exit(3 if "__interrupt__" in (state or {}) else 0)
