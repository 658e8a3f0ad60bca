"""One signed request to the receiver, as the Standard Webhooks specification has it."""

import base64
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import aiohttp
from standardwebhooks import Webhook

from providers.addresses import WebAddress
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.webhooks.events import GIVE_UP_AFTER, Event
from settlement.plugins import Check

SECRET = "SETTLEMENT_WEBHOOK_SECRET"
TIMEOUT_SECONDS = 15

_LEAST_KEY_BYTES = 24
_OVERLOADED = (429, 502, 504)
_BREATHER = timedelta(seconds=5)


@dataclass(frozen=True)
class Reply:
    problem: str = ""
    """Empty for a success. It never quotes the address, or the reply's body."""
    is_gone: bool = False
    retry_after: timedelta | None = None
    pause: timedelta | None = None
    """How long to send it nothing at all."""


NO_ANSWER = Reply("It didn't answer in time.")


class Endpoint:
    def __init__(self, workspace: Workspace) -> None:
        self._url = workspace.settings.webhooks.url or ""
        self._signers = [Webhook(key) for key in _keys(workspace)]
        parts = urlsplit(self._url)
        self.host = parts.hostname or ""
        self._proxy = WebAddress("", self.host, secure=parts.scheme == "https").proxy

    async def post(self, http: aiohttp.ClientSession, event: Event) -> Reply:
        body, now = event.body, datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "Settlement",
            "webhook-id": event.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(event.id, now, body) for each in self._signers),
        }
        try:
            async with http.post(
                self._url,
                data=body,
                headers=headers,
                allow_redirects=False,
                proxy=self._proxy,
                timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
            ) as response:
                return _reply(response.status, response.headers.get("retry-after", ""))
        except TimeoutError:
            return NO_ANSWER
        except aiohttp.ClientSSLError:
            return Reply(f"{self.host} has no certificate that this machine trusts.")
        except aiohttp.ClientError:
            return Reply(f"{self.host} couldn't be reached, or dropped the connection.")


def check(workspace: Workspace) -> Check:
    try:
        return Check("webhooks", "ok", f"Signed, and sent to {Endpoint(workspace).host}.")
    except SettlementError as error:
        return Check("webhooks", "fail", str(error))


def _keys(workspace: Workspace) -> list[bytes]:
    """While a secret is being replaced there are two, and each signs."""
    secrets = (workspace.variable(SECRET) or "").split()
    keys = [_key(secret) for secret in secrets]
    if not keys or min(map(len, keys)) < _LEAST_KEY_BYTES:
        fault = f"isn't whsec_ and {_LEAST_KEY_BYTES} or more bytes in base64"
        raise SettlementError(
            f"{SECRET} {fault if secrets else 'is not set'}, and is needed to sign webhooks. "
            f'Make one with: echo "{SECRET}=whsec_$(openssl rand -base64 32)" >> .env'
        )
    return keys


def _key(secret: str) -> bytes:
    """Empty if it is malformed. The library would skip a mistyped character, and sign wrongly."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def _reply(status: int, retry_after: str) -> Reply:
    if 200 <= status < 300:
        return Reply()
    if 300 <= status < 400:
        return Reply(f"It answered {status}. No redirect is followed, so correct [webhooks] url.")
    wait = parse_retry_after(retry_after)
    pause = wait or (_BREATHER if status in _OVERLOADED else None)
    return Reply(f"It answered {status}.", is_gone=status == 410, retry_after=wait, pause=pause)


def parse_retry_after(text: str) -> timedelta | None:
    """Seconds or a date, kept between a second and the three days for which we try."""
    try:
        if re.fullmatch("[0-9]{1,12}", text.strip()):
            wait = timedelta(seconds=int(text))
        else:
            at = parsedate_to_datetime(text)
            wait = at.replace(tzinfo=at.tzinfo or UTC) - datetime.now(UTC)
    except (ValueError, OverflowError):
        return None
    return min(max(wait, timedelta(seconds=1)), GIVE_UP_AFTER)
