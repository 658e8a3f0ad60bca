"""`create_agent`, with an approval for the charge and a limit of one call for each tool.

Argument: a safeguard. The model is scripted, and never asks twice for what it has been given.
"""

import sys
from uuid import uuid4

import shop
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command

NAMES = ("charges", "receipts")


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *others, **options):
        done = sum(message.type == "tool" for message in messages)
        calls = [
            {"name": name, "args": {"order": shop.ORDER}, "id": str(uuid4())}
            for name in NAMES[done : done + 1]
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def charges(order: str) -> str:
    """Charge an order."""
    return shop.steps(sys.argv[1])[0](order)


def receipts(order: str) -> str:
    """Send an order's receipt."""
    return shop.steps(sys.argv[1])[1](order)


tools = [shop.tool(name) for name in NAMES] if sys.argv[1] == "ledger" else [charges, receipts]
middleware = [
    HumanInTheLoopMiddleware({"charges": True}),
    *(ToolCallLimitMiddleware(tool_name=name, thread_limit=1) for name in NAMES),
]

with PostgresSaver.from_conn_string(shop.DATABASE_URL) as saver:
    saver.setup()
    agent = create_agent(Scripted(), tools, middleware=middleware, checkpointer=saver)
    config = {"configurable": {"thread_id": shop.ORDER}}
    given = None if saver.get_tuple(config) else {"messages": ["Bill the order."]}
    while pauses := agent.invoke(given, config, durability="sync").get("__interrupt__"):
        if "action_requests" not in pauses[0].value:
            sys.exit(3)
        given = Command(resume={"decisions": [{"type": "approve"}]})
