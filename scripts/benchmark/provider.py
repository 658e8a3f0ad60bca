"""A Stripe and a mail server that do next to nothing, so that they aren't what is measured."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web


class Books:
    def __init__(self) -> None:
        self.intents: dict[str, dict[str, Any]] = {}
        self.charges = self.mails = 0

    async def stripe(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/tally":
            tally = {"charges": self.charges, "mails": self.mails, "cpu": time.process_time()}
            return web.json_response(tally)
        if request.method == "GET":
            return web.json_response({"object": "list", "data": [], "has_more": False})
        form = dict(parse_qsl(await request.text()))
        if confirming := re.search(r"(pi_\d+)/confirm", request.path):
            intent = self.intents.pop(confirming[1])
        else:
            intent = {
                "id": f"pi_{time.monotonic_ns()}",
                "object": "payment_intent",
                "amount": int(form["amount"]),
                "currency": form["currency"],
                "created": int(time.time()),
                "status": "requires_payment_method",
            }
        if confirming or "confirm" in form:
            intent["status"] = "succeeded"
            self.charges += 1
        else:
            self.intents[intent["id"]] = intent
        return web.Response(text=json.dumps(intent), content_type="application/json")

    async def smtp(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"220 ready\r\n")
        while (line := await reader.readline()) and not line.startswith(b"QUIT"):
            if line.startswith(b"DATA"):
                writer.write(b"354 go on\r\n")
                await reader.readuntil(b"\r\n.\r\n")
                self.mails += 1
            writer.write(b"250 ok\r\n")
        writer.write(b"221 bye\r\n")
        writer.close()


def _serve(parent: Connection) -> None:
    async def serve() -> None:
        books, loop = Books(), asyncio.get_running_loop()
        http = await loop.create_server(web.Server(books.stripe, access_log=None), "127.0.0.1")
        smtp = await asyncio.start_server(books.smtp, "127.0.0.1", limit=2**22)
        parent.send([server.sockets[0].getsockname()[1] for server in (http, smtp)])
        await http.serve_forever()

    asyncio.run(serve())


@contextmanager
def light_provider() -> Iterator[dict[str, str]]:
    """Yield the variables that point at it."""
    spawn = get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    try:
        http, smtp = ours.recv()
        yield {
            "STRIPE_API_KEY": "sk_test_benchmark",
            "STRIPE_API_BASE": f"http://127.0.0.1:{http}",
            "SETTLEMENT_SMTP_URL": f"smtp://127.0.0.1:{smtp}",
        }
    finally:
        process.kill()
        process.join()
