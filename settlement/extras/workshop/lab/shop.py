"""The outside world, as the lab's agent sees it: a payment service and a mail server."""

import json
import os
import smtplib
from email.message import EmailMessage
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen


def charge(order: str, amount: str, key: str | None = None) -> str:
    """Take a payment, and return its id. A key that the service remembers gets the same one."""
    body = json.dumps({"order": order, "amount": amount}).encode()
    return str(_call("/charges", body, {"Idempotency-Key": key} if key else {})["id"])


def find_charge(order: str) -> str | None:
    """Return the id of the order's payment, if the service has one."""
    found = _call(f"/charges?{urlencode({'order': order})}", None, {})
    return str(found[0]["id"]) if found else None


def mail_receipt(order: str) -> None:
    """Mail takes no key, and nobody can be asked whether it was sent."""
    message = EmailMessage()
    message["From"], message["To"] = "billing@example.com", "cafe@example.com"
    message["Subject"] = f"Your receipt for {order}"
    with smtplib.SMTP(urlsplit(os.environ["MAIL_URL"]).netloc, local_hostname="lab") as server:
        server.send_message(message)


def _call(target: str, body: bytes | None, headers: dict[str, str]) -> Any:
    with urlopen(Request(os.environ["SHOP_URL"] + target, body, headers)) as reply:
        return json.load(reply)
