"""`Budget`: each call is paid for before it is made, in a row that no resume hands back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from settlement.ledger import budgets, leases
from settlement.ledger.budgets import BudgetSpent
from settlement.ledger.tools.ledger import Ledger, pooled


class Budget(AgentMiddleware[Any, Any]):
    """Bounds each conversation. At a bound, it waits in an interrupt for `Ledger.reset_budget`."""

    def __init__(
        self, ledger: Ledger, *, model_calls: int | None = None, tool_calls: int | None = None
    ) -> None:
        self._ledger = ledger
        self._caps = {"model_calls": model_calls, "tool_calls": tool_calls}

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        self._pay("model_calls")
        with _Repeats(lambda: self._pay("model_calls")).paid_for():
            return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        await asyncio.to_thread(self._pay, "model_calls")
        with _Repeats(lambda: self._pay("model_calls")).paid_for():
            return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        self._pay("tool_calls")
        try:
            with _Repeats(lambda: self._pay("tool_calls"), request).paid_for():
                return handler(request)
        except GraphInterrupt as pause:
            self._give_back_if_waiting(pause)
            raise

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        await asyncio.to_thread(self._pay, "tool_calls")
        try:
            with _Repeats(lambda: self._pay("tool_calls"), request).paid_for():
                return await handler(request)
        except GraphInterrupt as pause:
            await asyncio.to_thread(self._give_back_if_waiting, pause)
            raise

    def _pay(self, name: str) -> None:
        while (cap := self._caps[name]) is not None and not self._spend(name, _thread_id(), cap):
            interrupt({"kind": "budget", "budget": name, "limit": cap})

    @pooled
    async def _spend(self, name: str, thread_id: str, cap: int) -> bool:
        try:
            async with self._ledger._transaction() as sql:
                budgets.spend(sql, name, thread_id, cap=cap)
        except BudgetSpent:
            async with self._ledger._transaction() as sql:
                leases.log(sql, thread_id, "over_budget", detail=f"{name} {cap}")
            return False
        return True

    @pooled
    async def _give_back_if_waiting(self, pause: GraphInterrupt) -> None:
        """A call that waits for a person is paid for when it ends, however often it is resumed."""
        match pause.args[0][0].value:
            case {"kind": "approval" | "unknown"} if self._caps["tool_calls"] is not None:
                async with self._ledger._transaction() as sql:
                    await budgets.give_back(sql, "tool_calls", _thread_id())


def _thread_id() -> str:
    if (thread_id := get_config()["configurable"].get("thread_id")) is None:
        raise ValueError('A Budget needs a config of {"configurable": {"thread_id": ...}}.')
    return str(thread_id)


class _Repeats(BaseCallbackHandler):
    """Pays for the retries and fallbacks of middleware that comes later in the list.

    Those never pass through a wrapper of ours, but LangChain tells its callbacks of each.
    """

    raise_error = True

    def __init__(self, pay: Callable[[], None], of_tool: ToolCallRequest | None = None) -> None:
        self._pay = pay
        self._of_tool = of_tool
        self._is_first = True

    @contextmanager
    def paid_for(self) -> Iterator[None]:
        token = _repeats.set(self)
        try:
            yield
        finally:
            _repeats.reset(token)

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        if not self._of_tool:
            self._count()

    def on_tool_start(self, *_: Any, **details: Any) -> None:
        if self._of_tool and details.get("tool_call_id") == self._of_tool.tool_call["id"]:
            self._count()

    def _count(self) -> None:
        if not self._is_first:
            self._pay()
        self._is_first = False


_repeats: ContextVar[_Repeats | None] = ContextVar("repeats", default=None)
register_configure_hook(_repeats, inheritable=False)
