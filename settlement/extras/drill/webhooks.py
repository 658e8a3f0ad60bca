"""The company's app in drills and chaos: an unreliable receiver of webhooks, and their judge."""

import base64
import json
import random
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

from standardwebhooks import Webhook, WebhookVerificationError

from settlement.config import Workspace
from settlement.extras.drill import evidence
from settlement.extras.drill.evidence import Evidence

_FAULT_RATE = 0.04


class App(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        self.dice: random.Random | None = random.Random(seed)
        """None once the faults have stopped."""
        self.accepted: list[tuple[str, bytes]] = []
        self.badly_signed = 0

    @property
    def config(self) -> str:
        return f'\n[webhooks]\nurl = "http://127.0.0.1:{self.server_port}"\n'

    def with_secret(self, workspace: Workspace) -> Workspace:
        environment = {**workspace.environment, "SETTLEMENT_WEBHOOK_SECRET": self.secret}
        return replace(workspace, environment=environment)

    def pause(self, workspace: Workspace) -> None:
        with evidence.connect(workspace) as connection:
            connection.execute("UPDATE webhook_endpoint SET paused_until = 'infinity'")

    def recover(self, workspace: Workspace) -> None:
        """Stop failing, and let the hours pass until each retry is due."""
        self.dice = None
        with evidence.connect(workspace) as connection:
            connection.execute("UPDATE webhook_events SET due_at = now()")
            connection.execute("UPDATE webhook_endpoint SET paused_until = NULL")

    def handle_error(self, *_: object) -> None:
        """A sender was killed in mid-request."""

    def judge(self, found: Evidence) -> Iterator[str]:
        """Each fact must have been told under one id, and nothing else told at all."""
        if not find_spec("settlement.extras.webhooks"):
            return
        if self.badly_signed:
            yield f"Webhooks: {self.badly_signed} were badly signed."
        if len(bodies := dict(self.accepted)) != len(set(self.accepted)):
            yield "Webhooks: one id came with two bodies."
        told = Counter(filter(None, map(_fact_in, bodies.values())))
        facts, in_doubt = _facts(found)
        for fact in facts - told:
            yield f"Webhooks: {fact} was lost."
        for fact in told - facts - in_doubt:
            yield f"Webhooks: {fact} was invented, or came under two ids."


class _Handler(BaseHTTPRequestHandler):
    server: App

    def do_POST(self) -> None:
        app, length = self.server, int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) < length:
            return
        roll = app.dice.random() if app.dice else 1
        try:
            Webhook(app.secret).verify(body, dict(self.headers))
        except WebhookVerificationError:
            app.badly_signed += 1
        if roll < _FAULT_RATE:
            self.send_error(500)
            return
        app.accepted.append((self.headers["webhook-id"], body))
        if roll > 2 * _FAULT_RATE:  # Otherwise its reply is lost.
            self.send_response(204)
            self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def running_app(seed: int) -> Iterator[App]:
    with App(seed) as app:
        threading.Thread(target=app.serve_forever, daemon=True).start()
        try:
            yield app
        finally:
            app.shutdown()


def _fact_in(body: bytes) -> str | None:
    event = json.loads(body)
    kind, data = event["type"], event["data"]
    minor = int(Decimal(data["amount"]) * 100)
    match kind:
        case "invoice.issued" | "credit_note.issued":
            return f"{kind} {data.get('credit_note') or data['invoice']} {minor}"
        case "invoice.paid":
            return f"{kind} {data['invoice']}"
        case "refund.paid":
            return f"{kind} {data['account']} {minor}"
    return None


def _facts(found: Evidence) -> tuple[Counter[str], Counter[str]]:
    """What must have been told, and what may have been."""
    facts = Counter(f"{d.kind}.issued {d.number} {d.total_minor}" for d in found.documents)
    in_doubt: Counter[str] = Counter()
    states = {thread.id: thread.state for thread in found.threads}
    for invoice in (each for each in found.documents if each.kind == "invoice"):
        if states[invoice.bill_id] == "paid":
            facts[f"invoice.paid {invoice.number}"] += 1
        elif states[invoice.bill_id] in ("cancelling", "cancelled"):  # Perhaps it was paid first.
            in_doubt[f"invoice.paid {invoice.number}"] += 1
    unsure = {need.account for need in found.needs if need.kind == "unknown"}
    for refund in (each for each in found.records.refunds if each.status == "succeeded"):
        account = (refund.customer or "").removeprefix("cus_")
        fact = f"refund.paid {account} {refund.amount_minor}"
        (in_doubt if account in unsure else facts)[fact] += 1
    return facts, in_doubt
