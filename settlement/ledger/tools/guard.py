"""`once`. The guard is inside the tool, so no order of middleware and no graph can go round it."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import wraps
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools import tool as make_tool
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import interrupt

from settlement.ledger.tools.arguments import Parameters
from settlement.ledger.tools.invocation import Function, Guard, Invocation, current_key
from settlement.ledger.tools.ledger import Ledger
from settlement.ledger.tools.plumbing import blocking
from settlement.ledger.tools.refusals import InDoubt, Refusal, Unapproved

_by_model: ContextVar[bool] = ContextVar("by_model", default=False)
_running: dict[asyncio.Task[str], tuple[asyncio.AbstractEventLoop, str]] = {}
"""The calls under way, each with the run of a node that made it."""


def idempotency_key() -> str:
    """In a tool or its `look_up`: the key of this attempt, which is the same on every resume."""
    return current_key.get()


def once(
    ledger: Ledger,
    *identity: str,
    name: str | None = None,
    approval: bool | Function = False,
    look_up: Function | None = None,
    resend_within: timedelta | None = None,
    share_result: bool = False,
) -> Callable[[BaseTool | Function], BaseTool]:
    """Let a tool act once for each value of the arguments that `identity` names.

    `name` is its name in the ledger, which outlasts a renaming. `approval` says whether a person
    must agree first. If a reply is lost, `look_up` returns the result that the receiver has, if
    any; and failing that, the tool runs again with the same key for as long as `resend_within`.
    With neither, the outcome is unknown until a person settles it. `share_result` lets any
    conversation read the result, even if the model chose the whole identity.
    """

    def decorate(given: BaseTool | Function) -> BaseTool:
        tool = given if isinstance(given, BaseTool) else make_tool(given)
        if type(tool) is not StructuredTool or not (either := tool.coroutine or tool.func):
            raise TypeError(f"Call {tool.name} from a function, and put `once` on that.")
        parameters = Parameters(tool, either, identity)
        is_shared = share_result or bool(parameters.trusted)
        guard = Guard(ledger, name or tool.name, approval, look_up, resend_within, is_shared)
        ledger._declare(guard.name)

        def guarded(body: Function) -> Function:
            @wraps(body)  # LangChain reads the signature, to know what to inject.
            async def call(*first: Any, **named: Any) -> Any:
                values = dict(zip(parameters.names, first, strict=False)) | named
                result = await _call(guard, parameters, body, values)
                if tool.response_format == "content_and_artifact":
                    return tuple(result) if isinstance(result, list) else (result, None)
                return result

            return call

        changes = {
            "func": tool.func and blocking(guarded(tool.func)),
            "coroutine": guarded(either),  # So a plain tool queues without holding a thread.
            "handle_tool_error": True,  # The model reads a ToolException as the tool's answer.
        }
        return _GuardedTool(**dict(tool) | changes)

    return decorate


class _GuardedTool(StructuredTool):
    """Notes whether a model made the call. Only a model's call has an id."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        with _called_with(kwargs.get("tool_call_id")):
            return super().run(*args, **kwargs)

    async def arun(self, *args: Any, **kwargs: Any) -> Any:
        with _called_with(kwargs.get("tool_call_id")):
            return await super().arun(*args, **kwargs)


@contextmanager
def _called_with(tool_call_id: str | None) -> Iterator[None]:
    token = _by_model.set(tool_call_id is not None)
    try:
        yield
    finally:
        _by_model.reset(token)


async def _call(
    guard: Guard, parameters: Parameters, body: Function, values: dict[str, Any]
) -> Any:
    """Return the result, pause the graph, or refuse in the way that the caller understands."""
    config = ensure_config()["configurable"]
    thread_id = config.get("thread_id")
    try:
        arguments = parameters.read(values)
        invocation = Invocation(
            guard,
            body,
            values,
            arguments,
            conversation="" if thread_id is None else str(thread_id),
            by_model=_by_model.get(),
            loop=asyncio.get_running_loop(),
        )
        while True:  # Whatever value resumes an interrupt, only the ledger says what was decided.
            try:
                return json.loads(await _with_siblings(invocation, config.get("checkpoint_ns")))
            except Unapproved as waiting:
                if CONFIG_KEY_CHECKPOINTER not in config:  # There is no graph.
                    raise
                pause = {"kind": "approval", "id": waiting.call_id}
                pause |= {"note": waiting.note} if waiting.note else {}
            except InDoubt as doubt:
                if not config.get(CONFIG_KEY_CHECKPOINTER):
                    raise
                pause = {"kind": "unknown", "id": doubt.call_id}
            interrupt(pause | {"tool": guard.name, "arguments": arguments.shown})
    except Refusal as refusal:
        raise ToolException(str(refusal)) if _by_model.get() else refusal.error from refusal


async def _with_siblings(invocation: Invocation, node: str | None) -> str:
    """A call that is about to pause first lets the other calls of its node end.

    An async `ToolNode` would return without them, and they would be cut off in mid-call.
    """
    if not node or current_key.get(""):  # From inside a guarded tool, it would wait for that.
        return await invocation.result()
    ours = asyncio.ensure_future(invocation.result())
    _running[ours] = place = invocation.loop, node
    ours.add_done_callback(_running.pop)
    try:
        return await ours
    except (Unapproved, InDoubt):
        if others := [call for call, where in _running.copy().items() if where == place]:
            await asyncio.wait(others)
        raise
