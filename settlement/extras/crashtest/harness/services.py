"""The services that a program calls, and the rule that they are on this machine."""

import re
import socket
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.messages import Headers, Reply, Request

MAIL = "smtp://"

_ONE_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "expect", "upgrade"}


@dataclass(frozen=True)
class Upstream:
    """A receiver of the user's own, on loopback."""

    hosts: tuple[str, ...]
    """Addresses, never names: no look-up can send a request elsewhere."""
    port: int
    path: str

    def connect(self, timeout: float) -> socket.socket:
        for host in self.hosts:
            try:
                return socket.create_connection((host, self.port), timeout)
            except OSError as error:
                failure = error
        raise failure

    def deliver(self, request: Request, timeout: float) -> Reply:
        connection = HTTPConnection(self.hosts[0], self.port)
        try:
            connection.sock = self.connect(timeout)
            connection.putrequest(
                request.method, request.target, skip_host=True, skip_accept_encoding=True
            )
            # Host stays the proxy's, so that links and redirects lead back through it.
            for name, value in _end_to_end(request.headers):
                connection.putheader(name, value)
            connection.putheader("Content-Length", str(len(request.body)))
            connection.endheaders(request.body)
            reply = connection.getresponse()
            return Reply(reply.status, _end_to_end(tuple(reply.getheaders())), reply.read())
        except (OSError, HTTPException, ValueError) as error:
            raise NoVerdict(
                f"The receiver for {request.service}, on port {self.port}, did not answer "
                f"({type(error).__name__}). Keep it running for the whole test, or leave out its "
                "URL to use the built-in one."
            ) from None
        finally:
            connection.close()


def _end_to_end(headers: Headers) -> Headers:
    return tuple((name, value) for name, value in headers if name.lower() not in _ONE_HOP)


@dataclass(frozen=True)
class Service:
    variable: str
    upstream: Upstream | None = None
    """None for a built-in receiver."""
    is_mail: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `VARIABLE[=URL]`. This makes no connection and no look-up."""
        variable, has_url, url = text.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII):
            raise NoVerdict(
                "--service takes the name of the variable from which your program reads an "
                "address, as in --service SHOP_URL or --service SHOP_URL=http://127.0.0.1:8000."
            )
        if url == MAIL:
            return cls(variable, is_mail=True)
        return cls(variable, _upstream(variable, url) if has_url else None)


def _upstream(variable: str, url: str) -> Upstream:
    unusable = NoVerdict(
        f"The URL for {variable} must look like http://127.0.0.1:8000, with no TLS, password or "
        f"query. For mail, give just {MAIL} to use the built-in server."
    )
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or 80
    except ValueError:
        raise unusable from None
    if host and not _is_loopback(host):
        raise NoVerdict(
            f"{variable} points at {host}, which is not loopback. The test repeats effects on "
            "purpose, so it forwards only to this machine. Run a mock on 127.0.0.1, or leave out "
            "the URL to use the built-in receiver."
        )
    if not host or parts.scheme != "http" or "@" in parts.netloc or parts.query:
        raise unusable
    return Upstream(("127.0.0.1", "::1") if host == "localhost" else (host,), port, parts.path)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
