"""The loopback servers that the program is pointed at, one for each service."""

import json
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from settlement.extras.crashtest.harness.messages import Carry, Deliver, Reply, Request
from settlement.extras.crashtest.harness.receiver import Receiver
from settlement.extras.crashtest.harness.services import Service


@contextmanager
def listening(service: Service, carry: Carry, key_header: str, timeout: float) -> Iterator[str]:
    """Serve until the block ends, and yield the address to give the program."""
    deliver: Deliver = Receiver(key_header).deliver
    path = ""
    if service.upstream:
        deliver, path = partial(service.upstream.deliver, timeout=timeout), service.upstream.path
    with _Server(service, carry, deliver) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            scheme = "smtp" if service.is_mail else "http"
            yield f"{scheme}://127.0.0.1:{server.server_address[1]}{path}"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, service: Service, carry: Carry, deliver: Deliver) -> None:
        super().__init__(("127.0.0.1", 0), _Smtp if service.is_mail else _Http)
        self.service, self.carry, self.deliver = service.variable, carry, deliver


class _Http(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError, EOFError):  # The program may be killed at any byte.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: a request's line can hold a secret."""

    def _pass_on(self) -> None:
        if not self.path.startswith("/"):
            return self.send_error(400, "Use this as the service's address, not as HTTP_PROXY")
        try:
            body = self._read_body()
        except ValueError:
            return self.send_error(400, "The body's length is malformed")
        headers = tuple(self.headers.items())
        request = Request(self.server.service, self.command, self.path, headers, body)
        self.close_connection = True
        return self.server.carry(request, self.server.deliver, self._answer)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = _pass_on

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self._read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():  # Trailers.
            pass
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise EOFError
        return data

    def _answer(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)


class _Smtp(StreamRequestHandler):
    """A mail server that accepts every message. The final dot is the request."""

    server: _Server

    def handle(self) -> None:
        with suppress(OSError, EOFError):
            self._converse()

    def _converse(self) -> None:
        self._say("220 crash-test")
        recipients: list[str] = []
        while (line := self._line().decode(errors="replace")).upper()[:4] != "QUIT":
            match line.upper()[:4]:
                case "EHLO":
                    self._say("250-crash-test\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 AUTH PLAIN")
                case "AUTH":
                    self._say("235 Accepted")
                case "MAIL":
                    recipients = []
                    self._say("250 OK")
                case "RCPT":
                    recipients += re.findall(r"<(.*?)>", line)
                    self._say("250 OK")
                case "DATA":
                    self._say("354 Go on")
                    self._take(recipients, b"".join(iter(self._line, b".\r\n")))
                case "HELO" | "RSET" | "NOOP":
                    self._say("250 OK")
                case _:
                    self._say("502 Not implemented")
        self._say("221 Bye")

    def _take(self, recipients: list[str], data: bytes) -> None:
        message = message_from_bytes(data, policy=policy.default)
        headers = tuple((name, str(value)) for name, value in message.items())
        body = json.dumps({"to": recipients, "subject": str(message["Subject"])}).encode()
        request = Request(self.server.service, "SMTP", "mail", headers, body)
        self.server.carry(request, self.server.deliver, lambda _: self._say("250 Accepted"))

    def _line(self) -> bytes:
        if not (line := self.rfile.readline()):
            raise EOFError
        return line

    def _say(self, text: str) -> None:
        self.wfile.write(f"{text}\r\n".encode())
