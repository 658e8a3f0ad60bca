"""Run the checkpoint-only agent in processes of its own, on LangGraph's stock Postgres saver."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import RunControl
from langgraph.types import StateSnapshot

from providers.contracts import Unavailable
from settlement import wiring
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.workshop import checkpoint_only
from settlement.extras.workshop.checkpoint_only import Clients, Graph

Compiled = CompiledStateGraph[Any, Clients, Any, Any]


@dataclass(frozen=True)
class Rival:
    """One thread of one graph. `run` and `cancel` are for a `Fork`."""

    workspace: Workspace
    graph: Callable[[], Graph]
    recursion_limit: int = 25

    def set_up(self) -> None:
        with psycopg.connect(self._url) as connection:
            connection.execute(f"CREATE SCHEMA {self.graph.__name__}")
        with PostgresSaver.from_conn_string(self._url) as saver:
            saver.setup()

    def checkpoint(self) -> StateSnapshot:
        with PostgresSaver.from_conn_string(self._url) as saver:
            return self.graph().compile(saver).get_state(self._config)

    async def run(self, given: Any = None) -> str:
        """Start with some input, or resume with none. Return how it ended."""
        control = RunControl()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, control.request_drain)
        async with self._connected() as (graph, clients):
            try:
                await graph.ainvoke(
                    given, self._config, context=clients, durability="sync", control=control
                )
            except GraphDrained:
                return "drained"
            except GraphRecursionError:
                return "out of steps"
            except Unavailable:
                return "retrying"
            return "waiting" if (await graph.aget_state(self._config)).next else "finished"

    async def cancel(self) -> None:
        async with self._connected() as (graph, clients):
            state: Any = (await graph.aget_state(self._config)).values
            await graph.aupdate_state(self._config, await checkpoint_only.cancel(state, clients))

    @property
    def _config(self) -> RunnableConfig:
        return {"configurable": {"thread_id": "1"}, "recursion_limit": self.recursion_limit}

    @property
    def _url(self) -> str:
        """Its own schema, since our checkpoints' tables have the same names."""
        url = self.workspace.environment["SETTLEMENT_DATABASE_URL"]
        return f"{url}&options=-csearch_path%3D{self.graph.__name__}"

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[Compiled, Clients]]:
        model = wiring.model_for(self.workspace)
        if model is None:
            raise SettlementError("The lessons need the sandbox's model.")
        stripe = wiring.payments_for(self.workspace, None, "STRIPE_API_KEY")
        clients = Clients(stripe, wiring.mailer_for(self.workspace), model)
        async with AsyncPostgresSaver.from_conn_string(self._url) as saver:
            try:
                yield self.graph().compile(saver), clients
            finally:
                await asyncio.gather(stripe.close(), clients.mailer.close(), model.close())
