"""The shop's refund in each kind of graph that LangGraph has."""

import asyncio
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from tests.tools.shop import Shop, paused, says, turn

KINDS = ("tool_node", "create_agent", "plain_node", "functional", "subgraph")


@dataclass
class Graph:
    """One thread, which refunds one ticket. Each run returns its answer, or what it waits for."""

    shop: Shop
    kind: str
    is_async: bool
    ticket: str

    @property
    def arguments(self):
        return {"ticket": self.ticket, "amount": "10"}

    def start(self, prepare=lambda: None):
        prepare()
        if self.kind == "tool_node":
            return self._run(turn(("refund", self.arguments)))
        return self._run(says(f"Refund {self.ticket}"))

    def resume(self):
        return self._run(None)

    def _run(self, given):
        config = {"configurable": {"thread_id": self.ticket}}

        async def run():
            async with AsyncPostgresSaver.from_conn_string(self.shop.url) as saver:
                await saver.setup()
                return await self._build(saver).ainvoke(given, config, durability="sync")

        if self.is_async:
            state = asyncio.run(run())
        else:
            with PostgresSaver.from_conn_string(self.shop.url) as saver:
                saver.setup()
                state = self._build(saver).invoke(given, config, durability="sync")
        return paused(state) if "__interrupt__" in state else state["messages"][-1].text

    def _build(self, saver):
        refund = self.shop.tool(is_async=self.is_async)

        def plain(_):
            return {"messages": [AIMessage(refund.invoke(self.arguments))]}

        async def awaited(_):
            return {"messages": [AIMessage(await refund.ainvoke(self.arguments))]}

        node = awaited if self.is_async else plain
        match self.kind:
            case "tool_node":
                return _around(ToolNode([refund])).compile(saver)
            case "create_agent":
                return create_agent(self.shop.model, [refund], checkpointer=saver)
            case "plain_node":
                return _around(node).compile(saver)
            case "subgraph":
                return _around(_around(node).compile()).compile(saver)
        step = task(node)

        async def flow(given):
            return await step(given)

        return entrypoint(saver)(flow if self.is_async else lambda given: step(given).result())


def _around(node):
    return StateGraph(MessagesState).add_node("refund", node).add_edge(START, "refund")
