"""Which of a tool's values identify a call, which are compared, and which a reviewer sees."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints
from urllib.parse import quote

from langchain_core.messages import BaseMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, StructuredTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langgraph.prebuilt import InjectedStore, ToolRuntime
from langgraph.store.base import BaseStore
from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from settlement.ledger.attempts import Request
from settlement.ledger.tools.plumbing import canonical, digest
from settlement.ledger.tools.refusals import Refusal

_LONGEST_PART = 60  # Stripe, for one, takes keys of up to 255 characters.
_NEVER_KEPT = (InjectedStore, InjectedToolCallId, ToolRuntime, BaseStore, RunnableConfig, SecretStr)
_STEP_COUNTERS = ("remaining_steps", "is_last_step")  # LangGraph counts afresh on each resume.


@dataclass(frozen=True)
class Arguments:
    """One call's values, in the forms that the ledger needs."""

    subject: str
    """Its identity, as part of a key."""
    request: Request
    """What a repeat must match. It leaves out messages, since a conversation grows."""
    injected: str
    """What an approval covers beyond the identity and the model's arguments, if anything."""
    shown: dict[str, Any]


class Parameters:
    """A tool's parameters, sorted by who fills them in. A wrong declaration is a `TypeError`."""

    def __init__(
        self, tool: StructuredTool, body: Callable[..., Any], identity: tuple[str, ...]
    ) -> None:
        hints = get_type_hints(body, include_extras=True)
        if _mentions(hints.get("return"), ToolOutputMixin):
            raise TypeError(
                f"{tool.name} must return data, because a Command or a ToolMessage can't be "
                "replayed. Guard the part that acts, and invoke that from this tool."
            )
        if isinstance(tool.args_schema, type):
            hints |= get_all_basemodel_annotations(tool.args_schema)
        chosen = getattr(tool.tool_call_schema, "model_fields", tool.args)
        self.names = list(inspect.signature(body).parameters)
        known = {*chosen, *self.names}
        if not identity or any(name.split(".")[0] not in known for name in identity):
            raise TypeError(
                f"Name the arguments that identify a call of {tool.name}, from: "
                f"{', '.join(sorted(known))}."
            )
        self._identity = identity
        self._hidden = known.difference(chosen)
        self.trusted = [name for name in identity if name.split(".")[0] in self._hidden]
        """The parts of the identity that a model can't choose."""
        self._injected = {
            name
            for name in self._hidden.difference(identity)
            if _mentions(hints.get(name), InjectedToolArg)
            and not _mentions(hints[name], *_NEVER_KEPT)
        }

    def read(self, given: dict[str, Any]) -> Arguments:
        subject = "/".join(_key_part(name, _follow(name, given)) for name in self._identity)
        chosen = {name: value for name, value in given.items() if name not in self._hidden}
        injected = {name: value for name, value in given.items() if name in self._injected}
        hidden = injected | {name: _follow(name, given) for name in self.trusted}
        request = {"arguments": canonical(chosen)}
        if hidden:
            request["injected"] = canonical(_data(hidden, messages=False))
        return Arguments(
            subject,
            request,
            injected=canonical(_data(injected)) if injected else "",
            shown=json.loads(canonical(chosen | _data(hidden))),
        )


def _mentions(hint: object, *classes: type) -> bool:
    return any(each in classes for each in _classes_in(hint))


def _classes_in(hint: object) -> Iterator[type]:
    """Every class that an annotation names, at any depth, and each one's bases."""
    named = get_origin(hint) or hint
    yield from (named if isinstance(named, type) else type(named)).__mro__
    for part in get_args(hint):
        yield from _classes_in(part)


def _follow(path: str, value: Any) -> Any:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def _key_part(name: str, value: object) -> str:
    text = "" if value is None else str(json.loads(canonical(value))).strip()
    if not text:
        raise Refusal(f"Not done: {name} is empty.")
    part = quote(text, safe="@", errors="backslashreplace")
    return part if len(part) <= _LONGEST_PART else digest(part)


def _data(value: Any, *, messages: bool = True) -> Any:
    """An injected value as data. A message is its text, and a client or the like is its type."""
    if isinstance(value, BaseMessage):
        return f"{value.type}: {value.text}"
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        kept = {str(name): each for name, each in value.items() if name not in _STEP_COUNTERS}
        return {name: _data(each, messages=messages) for name, each in kept.items()}
    if isinstance(value, list | tuple):
        items = [each for each in value if messages or not isinstance(each, BaseMessage)]
        return [_data(each, messages=messages) for each in items]
    try:
        return json.loads(canonical(value))
    except ValueError:
        return to_jsonable_python(value, bytes_mode="hex", fallback=lambda it: type(it).__name__)
