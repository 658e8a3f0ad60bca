"""Keeps secrets and terminal controls out of whatever is shown of a program."""

import re
from collections.abc import Mapping

from settlement.extras.crashtest.harness.messages import Headers

_SECRET_NAME = r"[\w-]*(?:auth|key|token|secret|passw|cookie|signature|credential)[\w-]*"
_WRITTEN_HEADER = re.compile(
    r"((?:authorization|cookie|api-?key|x-[\w-]*(?:key|token|secret))['\"]?: *['\"]?)[^'\"\n]+",
    re.I,
)
_PUBLIC_HEADER = re.compile(
    r"host|accept.*|content-.*|connection|user-agent|expect|te|transfer-encoding|sec-.*"
    r"|x-stainless-.*|from|to|subject|date|mime-version",
    re.I,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HIDDEN = "[hidden]"


class Redactor:
    def __init__(self, environment: Mapping[str, str], key_header: str) -> None:
        self._key_header = key_header.lower()  # A key is no secret, and may be a word of a path.
        self._secrets = {
            value
            for name, value in environment.items()
            if re.fullmatch(_SECRET_NAME, name, re.I) and len(value) >= 8
        }

    def learn(self, headers: Headers) -> None:
        for name, value in headers:
            if not _PUBLIC_HEADER.fullmatch(name) and name.lower() != self._key_header:
                shortest = 4 if re.fullmatch(_SECRET_NAME, name, re.I) else 8
                # A program may print a token without its scheme, or a cookie without its name.
                parts = {value, *re.findall(r"[ =]([^ ;,]+)", value)}
                self._secrets |= {part for part in parts if len(part) >= shortest}

    def clean(self, text: str) -> str:
        for secret in sorted(self._secrets.copy(), key=len, reverse=True):
            text = text.replace(secret, _HIDDEN)
        text = _COLOUR.sub("", text)
        return "".join(each if each.isprintable() or each in "\n\t" else "?" for each in text)

    def last_lines(self, output: str, count: int) -> list[str]:
        # A header that never reached the proxy can be known only by its name.
        cleaned = _WRITTEN_HEADER.sub(rf"\1{_HIDDEN}", self.clean(output.replace("\r\n", "\n")))
        return [line.strip()[:300] for line in cleaned.splitlines() if line.strip()][-count:]
