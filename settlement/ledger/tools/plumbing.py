"""The conversions that the ledger needs: values to JSON, and async code to blocking."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from decimal import Decimal
from functools import wraps
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Params = ParamSpec("Params")
Result = TypeVar("Result")


def blocking(function: Callable[Params, Coroutine[Any, Any, Result]]) -> Callable[Params, Result]:
    """It runs in a thread of its own, because the caller's may have an event loop already."""

    @wraps(function)
    def wait(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        context = copy_context()  # LangGraph's config travels in it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(context.run, asyncio.run, function(*args, **kwargs)).result()

    return wait


def as_json(result: object) -> str:
    return json.dumps(to_jsonable_python(result, fallback=str, bytes_mode="base64"))


def canonical(arguments: object) -> str:
    """JSON in which equal values are equal text: a model may write 10.00, and next time 10."""
    return json.dumps(arguments, sort_keys=True, default=_plain)


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        text = str(value)
        return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text
    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=canonical)
    return to_jsonable_python(value)
