"""Where a provider is, and how to get there."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from providers.contracts import Misconfigured


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_host(host: str) -> bool:
    """Whether a resolver would take this as a name or an address at all."""
    try:
        return re.fullmatch(rb"[\w.:-]+", host.encode("idna")) is not None
    except UnicodeError:
        return False


@dataclass(frozen=True)
class WebAddress:
    url: str
    """It holds no credentials, so errors may show it."""
    host: str
    secure: bool

    @classmethod
    def parse(cls, url: str, variable: str, example: str) -> "WebAddress":
        url = url.strip().rstrip("/")
        wrong = Misconfigured(
            f"{variable} is not a usable address. Write it like {example}, "
            "with no user name, password or query."
        )
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
        except ValueError:
            raise wrong from None
        if parts.scheme not in ("http", "https") or not is_host(host) or port == 0:
            raise wrong
        if re.search(r"[@?#\s]", url) or not url.isprintable():
            raise wrong
        return cls(url, host, secure=parts.scheme == "https")

    @property
    def proxy(self) -> str | None:
        """The proxy that the environment names. Loopback never goes through one."""
        if is_loopback(self.host) or proxy_bypass(self.host):
            return None
        return getproxies().get("https" if self.secure else "http")
