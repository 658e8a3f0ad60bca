"""What passes between the program and a service."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from urllib.parse import parse_qsl

Headers = tuple[tuple[str, str], ...]


def header(headers: Headers, name: str) -> str | None:
    return next((value for each, value in headers if each.lower() == name.lower()), None)


@dataclass(frozen=True)
class Request:
    service: str
    method: str
    target: str
    """The path, with its query."""
    headers: Headers
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @cached_property
    def content(self) -> dict[str, object]:
        """The body's fields if it is a JSON object or a form, and otherwise all of it as `body`."""
        text = self.body.decode(errors="replace")
        try:
            parsed = json.loads(text)
        except ValueError:
            if "urlencoded" in (header(self.headers, "Content-Type") or ""):
                return dict(parse_qsl(text, keep_blank_values=True))
            return {"body": text} if text else {}
        return parsed if isinstance(parsed, dict) else {"body": parsed}

    def with_header(self, name: str, value: str) -> Self:
        others = (each for each in self.headers if each[0].lower() != name.lower())
        return replace(self, headers=(*others, (name, value)))


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Headers = ()
    body: bytes = b""

    @classmethod
    def of_json(cls, status: int, value: object) -> Self:
        return cls(status, (("Content-Type", "application/json"),), json.dumps(value).encode())

    @property
    def succeeded(self) -> bool:
        return self.status < 300 or self.status in (302, 303)  # A form's success is a redirect.

    @property
    def replayed(self) -> bool:
        return header(self.headers, "Idempotent-Replayed") == "true"


Deliver = Callable[[Request], Reply]
Answer = Callable[[Reply], None]
Carry = Callable[[Request, Deliver, Answer], None]
"""Take a request to its receiver and the reply back, unless a fault comes between."""


def leaves(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Each value in nested JSON as text, with its dotted name."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{name}.{key}" if name else str(key))
    else:
        yield name, value if isinstance(value, str) else json.dumps(value)
