"""A model behind any server that speaks OpenAI's chat completions."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from decimal import Decimal
from typing import TYPE_CHECKING, NoReturn

import aiohttp

from providers.addresses import WebAddress, is_loopback
from providers.contracts import (
    TURNED_AWAY,
    Misconfigured,
    NoAnswer,
    ProviderError,
    Refused,
    Unavailable,
)
from providers.text import quoted

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage
    from langchain_openai import ChatOpenAI

_OPENAI = "https://api.openai.com/v1"
_LONGEST_ANSWER = 32_000
_NO_QUOTA = "insufficient_quota"
_SETTING = re.compile(r"temperature|max_(completion_)?tokens")


class OpenAIModel:
    def __init__(
        self,
        name: str,
        *,
        api_key: str | None,
        base_url: str | None,
        timeout_seconds: float,
        max_tokens: int = 4096,
        temperature: float | None = None,
    ) -> None:
        self.name = name
        self._api_key = (api_key or "").strip()
        self._address = WebAddress.parse(base_url or _OPENAI, "OPENAI_BASE_URL", _OPENAI)
        self._timeout_seconds = timeout_seconds
        self._max_tokens = max_tokens
        self._temperature = temperature
        self._clients: dict[bool, ChatOpenAI] = {}
        self._loading = asyncio.Lock()

    async def check(self) -> None:
        try:
            async with self._ask_for_models() as reply:
                status, body = reply.status, await reply.content.read(4096)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise self._unreachable() from None
        except (aiohttp.ClientError, TimeoutError):
            return
        # A restricted key may be allowed to chat, but not to list models.
        if status in (401, 403) and b"api.model.read" in body:
            return
        # Many compatible servers have no list of models, so only a clear sign counts.
        if status in (401, 403, 429, 502, 503, 504):
            raise self._explain_status(
                status, {"code": _NO_QUOTA} if _NO_QUOTA.encode() in body else {}
            )

    async def chat(self, *, for_tools: bool = True) -> "ChatOpenAI":
        """The client itself, for an agent with tools. Pass its errors to `explain`."""
        async with self._loading:
            if for_tools not in self._clients:
                load = asyncio.to_thread(self._load, self._key(), for_tools)
                self._clients[for_tools] = await load
        return self._clients[for_tools]

    async def answer(self, instructions: str, text: str, schema: Mapping[str, object]) -> object:
        chat = await self.chat(for_tools=False)
        wanted = {"name": "answer", "strict": True, "schema": dict(schema)}
        try:
            async with asyncio.timeout(self._timeout_seconds):
                message = await chat.ainvoke(
                    [("system", instructions), ("user", text)],
                    response_format={"type": "json_schema", "json_schema": wanted},
                )
        except Exception as error:
            # A reply that is not a completion fails deep in the client, with any kind of error.
            raise self.explain(error, "json_schema") from None
        return self._value(message)

    async def names(self) -> list[str]:
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            async with self._ask_for_models() as reply:
                listed = await reply.json(content_type=None)
                return [quoted(each["id"]) for each in listed["data"]]
        return []

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].root_async_client.close()

    @asynccontextmanager
    async def _ask_for_models(self) -> AsyncIterator[aiohttp.ClientResponse]:
        # Plain HTTP, since the client takes seconds to import and most runs never need it.
        headers = {"Authorization": f"Bearer {self._key()}"}
        timeout = aiohttp.ClientTimeout(self._timeout_seconds, connect=self._timeout_seconds / 2)
        url, proxy = f"{self._address.url}/models", self._address.proxy
        async with (
            aiohttp.ClientSession(headers=headers, timeout=timeout) as session,
            session.get(url, proxy=proxy, allow_redirects=False) as reply,
        ):
            yield reply

    def _key(self) -> str:
        if not self._api_key and self._address.url == _OPENAI:
            raise Misconfigured(
                "Reading notes needs a model. Set OPENAI_API_KEY, or set OPENAI_BASE_URL to a "
                "server that needs no key."
            )
        if not re.fullmatch(r"[!-~]*", self._api_key):
            raise Misconfigured(
                "OPENAI_API_KEY holds a space or a character that no key has. Copy it again."
            )
        return self._api_key or "not-needed"

    def _load(self, api_key: str, for_tools: bool) -> "ChatOpenAI":
        import openai
        from langchain_openai import ChatOpenAI
        from pydantic import SecretStr

        # OpenAI's newer models take tools only through the Responses API, which keeps each request
        # unless told not to. The library knows which from gpt-6 on. Other servers have neither.
        may_route = for_tools and (self.name.startswith("gpt-") or "codex" in self.name)
        return ChatOpenAI(
            model=self.name,
            api_key=SecretStr(api_key),
            base_url=self._address.url,
            timeout=openai.Timeout(self._timeout_seconds, connect=self._timeout_seconds / 2),
            max_retries=0,
            max_completion_tokens=self._max_tokens,
            temperature=self._temperature,
            use_responses_api=(self.name.startswith("gpt-5.6") or None) if may_route else False,
            store=False if may_route else None,
            disable_streaming=True,
            cache=False,
            http_async_client=openai.DefaultAsyncHttpxClient(
                trust_env=not is_loopback(self._address.host), follow_redirects=False
            ),
        )

    def _value(self, message: "BaseMessage") -> object:
        if refusal := message.additional_kwargs.get("refusal"):
            raise self._unusable(f"refused to answer: {quoted(refusal)}", "refusal")
        if len(message.text) > _LONGEST_ANSWER:
            raise self._unusable(f"wrote more than {_LONGEST_ANSWER:,} characters", "too_long")
        try:
            return json.loads(
                message.text, parse_float=Decimal, parse_int=Decimal, parse_constant=_not_a_number
            )
        except (ValueError, ArithmeticError, RecursionError):
            raise self._unusable("did not answer in JSON", "not_json") from None

    def explain(self, error: Exception, needed: str = "tools") -> ProviderError:
        """`needed` is what the request relied on the model to support."""
        import openai

        if isinstance(error, openai.APIStatusError):
            return self._explain_status(error.status_code, _error_in(error.body), needed)
        if isinstance(error, openai.LengthFinishReasonError):
            return self._unusable(
                f"was cut off at {self._max_tokens:,} tokens, which include any reasoning. "
                "Raise max_tokens under [model]",
                "cut_off",
            )
        if isinstance(error, openai.ContentFilterFinishReasonError):
            return self._unusable("was stopped by a content filter", "refusal")
        if _never_connected(error):
            return self._unreachable()
        if isinstance(error, TimeoutError | openai.APIConnectionError):
            return NoAnswer(
                f"The model at {self._address.url} dropped the connection or took over "
                f"{self._timeout_seconds:g} seconds. Run again, or raise timeout_seconds under "
                "[model]."
            )
        return self._unusable("sent something that is not a chat completion", "not_json")

    def _explain_status(
        self, status: int, body: Mapping[str, object], needed: str = ""
    ) -> ProviderError:
        answered = f"The model server at {self._address.url} answered HTTP {status}"
        if status == 401:  # Its message would repeat part of the key.
            return Misconfigured(f"{answered}: it did not accept the key. Check OPENAI_API_KEY.")
        said = quoted(body.get("message") or "", self._api_key)
        answered += f": {said}." if said else "."
        if status == 402 or _NO_QUOTA in (body.get("code"), body.get("type")):
            return Misconfigured(
                f"{answered} The account is out of credit or at its spending limit, so waiting "
                "won't help. Raise it with the model's provider, then run again."
            )
        if body.get("code") == "model_not_found":
            return Misconfigured(
                f"{answered} It has no model {quoted(self.name)!r} for this key. "
                "Check SETTLEMENT_MODEL."
            )
        if status == 403:
            return Misconfigured(
                f"{answered} Check that OPENAI_API_KEY may use SETTLEMENT_MODEL, and from here."
            )
        if status in (400, 422) and (named := _SETTING.search(str(body.get("param") or said))):
            fix = "Remove temperature" if named[0] == "temperature" else "Lower max_tokens"
            return Misconfigured(f"{answered} {fix} under [model].")
        if status == 429 or status >= 500:
            return Unavailable(f"{answered} Run again later.", TURNED_AWAY * (status in (429, 503)))
        if status == 408:
            return NoAnswer(f"{answered} Run again.")
        if status < 400 or status in (404, 405):
            return Misconfigured(f"{answered} Check SETTLEMENT_MODEL and OPENAI_BASE_URL.")
        return Refused(f"{answered} Check that the model supports {needed}.", str(status))

    def _unreachable(self) -> Unavailable:
        return Unavailable(
            f"Could not connect to the model server at {self._address.url}. "
            "Check the network and OPENAI_BASE_URL, then run again.",
            TURNED_AWAY,
        )

    def _unusable(self, what: str, code: str) -> Refused:
        return Refused(f"The model {quoted(self.name)} {what}.", code)


def _error_in(body: object) -> Mapping[str, object]:
    """Servers wrap their error differently: Gemini in a list, and some in nothing."""
    match body:
        case [inner] | {"error": inner}:
            return _error_in(inner)
        case dict():
            return body
    return {"message": body} if isinstance(body, str) and "<" not in body else {}


def _never_connected(error: BaseException | None) -> bool:
    """By name, because the HTTP library under the client differs between its versions."""
    while error:
        if type(error).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
            return True
        error = error.__cause__
    return False


def _not_a_number(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
