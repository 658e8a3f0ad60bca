"""The job that every engine is given, charge and then send a receipt, with each safeguard."""

import json
import os
from collections.abc import Callable
from datetime import timedelta
from http.client import HTTPConnection
from typing import Any

ORDER = os.environ["CRASH_TEST_ID"]
DATABASE_URL = os.environ["DATABASE_URL"]

Step = Callable[[str], str]


def steps(safeguard: str) -> tuple[Step, Step]:
    """Return what charges an order, and what sends its receipt."""
    make = {
        "none": _unguarded,
        "keys": _with_a_key,
        "look-up": _looking_first,
        "ledger": lambda path: _invoking(tool(path)),
        "ledger-alone": lambda path: _invoking(_tool_with_no_help(path)),
    }[safeguard]
    return make("charges"), make("receipts")


def tool(path: str) -> Any:
    """The step as a guarded tool, at a receiver that takes keys and can be asked."""
    from settlement.ledger.tools import idempotency_key, once

    def send(order: str) -> str:
        """Do this for an order."""
        return _post(path, order, idempotency_key())

    send.__name__ = path
    guard = once(
        _ledger(),
        "order",
        look_up=lambda order: _find(path, order),
        resend_within=timedelta(hours=23),
    )
    return guard(send)


def _tool_with_no_help(path: str) -> Any:
    """The same at a receiver that, like a mail server, does neither."""
    from settlement.ledger.tools import once

    def send(order: str) -> str:
        """Do this for an order."""
        return _post(path, order)

    send.__name__ = path
    return once(_ledger(), "order")(send)


def _ledger() -> Any:
    from settlement.ledger.tools import Ledger

    return Ledger(DATABASE_URL, lease_seconds=2)


def _invoking(guarded: Any) -> Step:
    return lambda order: guarded.invoke({"order": order})


def _unguarded(path: str) -> Step:
    return lambda order: _post(path, order)


def _with_a_key(path: str) -> Step:
    return lambda order: _post(path, order, f"{order}/{path}")


def _looking_first(path: str) -> Step:
    return lambda order: _find(path, order) or _with_a_key(path)(order)


def _post(path: str, order: str, key: str | None = None) -> str:
    headers = {"Idempotency-Key": key} if key else {}
    return _call("POST", f"/{path}", json.dumps({"order": order}), headers)["id"]


def _find(path: str, order: str) -> str | None:
    return next((each["id"] for each in _call("GET", f"/{path}?order={order}", None, {})), None)


def _call(method: str, target: str, body: str | None, headers: dict[str, str]) -> Any:
    connection = HTTPConnection(os.environ["SHOP_URL"].removeprefix("http://"))
    connection.request(method, target, body, headers)
    return json.load(connection.getresponse())
