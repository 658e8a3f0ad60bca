"""Webhooks, judged from the records of a receiver on loopback."""

import base64
import hashlib
import hmac
import json
import signal
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from settlement.config.parsing import parse_settings
from settlement.errors import SettlementError
from settlement.extras.webhooks.endpoint import parse_retry_after
from tests.money.helpers import DECLINED, SIGNED, bill, follow_advice, go_on, intent
from tests.support.office import BASIC_MINOR, CONFIG, MONTH

KEY = b"a key that only these tests use."
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"
TERMS = {"collection": "invoice", "stripe_customer": "", "payment_method": ""}


class Receiver(ThreadingHTTPServer):
    """Records every request, and then answers as it has been told to, once `answering` is set."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks?token=hush"
        self.requests, self.status, self.headers = [], 204, {}
        self.asked, self.answering = threading.Event(), threading.Event()
        self.answering.set()

    def handle_error(self, *_):
        pass  # The sender was killed, or stopped waiting.

    def events(self):
        """Each once, in order, with its signature checked by hand against the specification."""
        bodies = {}
        for path, headers, body in self.requests:
            name, sent_at = headers["webhook-id"], headers["webhook-timestamp"]
            mac = hmac.digest(KEY, f"{name}.{sent_at}.".encode() + body, hashlib.sha256)
            assert f"v1,{base64.b64encode(mac).decode()}" in headers["webhook-signature"].split()
            assert (path, "." in name) == ("/hooks?token=hush", False)
            assert bodies.setdefault(name, body) == body
        return [json.loads(body) for body in bodies.values()]

    def told(self, account="acme"):
        about = [each for each in self.events() if each["data"]["account"] == account]
        return [(each["type"], each["data"]["amount"]) for each in about]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, self.headers, body))
        self.server.asked.set()
        self.server.answering.wait()
        self.send_response(self.server.status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(office):
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        office.configure(webhooks={"url": server.url})
        office.env["SETTLEMENT_WEBHOOK_SECRET"] = SECRET
        yield server
        server.answering.set()
        server.shutdown()


ISSUED, PAID = ("invoice.issued", "37.20"), ("invoice.paid", "37.20")


def test_each_fact_is_told_once(office, sandbox, receiver):
    invoices = bill(office, "acme", "sore", broke=DECLINED, terms=TERMS)
    office.cli(f"refund {invoices['acme']} --amount 5.00 --ticket T-1")
    office.cli(f"write-off broke {MONTH} {SIGNED}")
    office.cli(f"record-payment terms {MONTH} --reference A")
    sandbox.dispute(intent(office, "sore").id)
    office.run(expect=3)

    assert receiver.told() == [
        ISSUED,
        PAID,
        ("refund.paid", "5.00"),
        ("credit_note.issued", "5.00"),
    ]
    assert receiver.told("broke") == [
        ("payment.failed", "37.20"),
        ISSUED,
        ("invoice.written_off", "37.20"),
    ]
    assert receiver.told("terms") == [ISSUED, PAID]
    assert receiver.told("sore") == [ISSUED, PAID, ("dispute.opened", "37.20")]
    assert len(receiver.requests) == len(receiver.events())
    for event in receiver.events():
        data = event["data"]
        assert (data["invoice"], data["period"]) == (invoices[data["account"]], MONTH)
        assert datetime.fromisoformat(event["timestamp"]) < datetime.now(UTC)


@pytest.mark.slow
@pytest.mark.parametrize(
    "point",
    [
        "invoice.reply_held",
        "invoice.after_outcome",
        "webhook.after_intent",
        "webhook.after_reply",
        "webhook.after_outcome",
    ],
)
def test_a_kill_neither_loses_an_event_nor_invents_one(office, receiver, point):
    office.add("acme")
    office.kill_at(*point.split("."))
    if point == "invoice.reply_held":  # The invoice was never committed.
        office.cli("webhooks --send")
        assert receiver.requests == []
    office.run()
    assert receiver.told() == [ISSUED, PAID]
    assert len(receiver.requests) == (3 if point == "webhook.after_reply" else 2)


@pytest.mark.slow
def test_a_silent_receiver_holds_up_no_bill_and_a_kill_repeats_the_same_id(office, receiver):
    receiver.answering.clear()
    office.add("acme")
    worker = office.start("worker")
    office.cli(f"run {MONTH} --queue")
    assert receiver.asked.wait(60)
    office.run("2026-04")
    assert office.paid() == [("acme", BASIC_MINOR)] * 2
    worker.signal(signal.SIGKILL)
    worker.wait()

    receiver.answering.set()
    assert office.cli("webhooks --retry --json").json["counts"] == {"sent": 4}
    assert Counter(receiver.told()) == {ISSUED: 2, PAID: 2}
    assert len(receiver.requests) > 4


def test_retry_after_is_heeded_and_what_is_given_up_on_can_be_sent_again(office, receiver):
    receiver.status, receiver.headers = 503, {"retry-after": "3600"}
    office.add("acme")
    assert "It answered 503" in office.cli(f"run {MONTH}").err
    office.sql("UPDATE webhook_events SET due_at = due_at - interval '59 minutes'")
    office.cli("webhooks --send")
    assert len(receiver.requests) == 1  # Nor has the other event been tried.

    receiver.status, receiver.headers = 307, {"location": receiver.url.replace("hooks", "moved")}
    office.sql("UPDATE webhook_events SET first_tried_at = now() - interval '73 hours'")
    office.cli("webhooks --retry", expect=3)
    check = office.cli("check --json", expect=3)
    (need,) = check.json["waiting"]
    assert "2 webhooks" in need["reason"] and "redirect" in need["reason"]
    assert "hush" not in check.out + str(office.everything())

    receiver.status, before = 200, len(receiver.requests)
    follow_advice(office, need, "--retry")
    assert (receiver.told(), len(receiver.requests) - before) == ([ISSUED, PAID], 2)


@pytest.mark.slow
def test_410_stops_everything_until_a_person_decides(office, receiver):
    receiver.status = 410
    office.add("acme")
    office.run(expect=None)
    office.run("2026-04", expect=3)
    assert len(receiver.requests) == 1
    assert office.cli("webhooks --dismiss --json").json["counts"] == {"dismissed": 4}
    assert "nothing was changed" in office.cli("webhooks --retry msg_none", expect=1).err
    receiver.status = 200
    office.cli(f"webhooks --retry {receiver.requests[0][1]['webhook-id']}")
    assert (receiver.told(), len(receiver.requests)) == ([ISSUED], 2)


@pytest.mark.slow
def test_no_history_is_replayed_and_an_old_copy_sends_nothing(office, receiver):
    config = office.folder / "settlement.toml"
    with_webhooks = config.read_text()
    config.write_text(with_webhooks.partition("[webhooks]")[0])
    office.add("acme")
    office.run()
    config.write_text(with_webhooks)
    office.run()
    assert receiver.requests == []

    office.kill_at("webhook", "after_intent", "run 2026-04")
    office.sql("UPDATE installation SET identity = 'another server'")
    office.run("2026-04", expect=3)
    assert "old copy" in office.cli("webhooks --retry", expect=1).err
    assert receiver.requests == []
    go_on(office)
    office.run("2026-04", expect=None)
    assert [each["data"]["period"] for each in receiver.events()] == ["2026-04"] * 2


@pytest.mark.slow
def test_an_invoice_is_overdue_once_and_an_old_systems_invoice_is_no_news(office, receiver):
    office.add("acme", **TERMS)
    old = {"number": "OLD-1", "date": "2026-01-15", "currency": "GBP", "owed": "60.00"}
    office.load("balances", {"account": "acme"} | old, flags=SIGNED)
    office.run()
    for days in (30, 1, 1):
        office.cli(f"clock --days {days}")
        office.cli("webhooks --send")
        if days == 30:  # It is due today.
            assert receiver.told() == [ISSUED]
    assert receiver.told() == [ISSUED, ("invoice.overdue", "37.20")]
    assert len(receiver.requests) == 2


@pytest.mark.slow
def test_a_bad_secret_is_refused_unquoted_and_two_secrets_both_sign(office, receiver):
    office.add("acme")
    for secret in ("", "whsec_c2hvcnQ=", f"{SECRET[:20]}!{SECRET[20:]}"):
        office.env["SETTLEMENT_WEBHOOK_SECRET"] = secret
        error = office.cli(f"run {MONTH}", expect=1).err
        assert "SETTLEMENT_WEBHOOK_SECRET" in error and not (secret and secret[6:14] in error)
    office.env["SETTLEMENT_WEBHOOK_SECRET"] = f"whsec_{'A' * 32} {SECRET}"
    office.run()
    assert receiver.told() == [ISSUED, PAID]
    assert len(receiver.requests[0][1]["webhook-signature"].split()) == 2


# These addresses are only parsed. Nothing connects to them.
@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://app.example.com/hooks?token=hush", True),
        ("http://localhost:8000/hooks", True),
        ("http://[::1]:8000", True),
        ("http://app.example.com/hooks?token=hush", False),
        ("http://localhost.example.com/", False),
        ("https://user:hush@app.example.com/", False),
        ("app.example.com/hush", False),
    ],
)
def test_only_https_is_allowed_except_on_loopback(url, is_allowed):
    text = f'{CONFIG}\n[webhooks]\nurl = "{url}"'
    if is_allowed:
        assert parse_settings(text, "settlement.toml").webhooks.url == url
        return
    with pytest.raises(SettlementError, match=r"webhooks\.url.*https://") as refusal:
        parse_settings(text, "settlement.toml")
    assert "hush" not in str(refusal.value)


def test_retry_after_is_seconds_or_a_date():
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(hours=24, minutes=30), usegmt=True)
    assert parse_retry_after(tomorrow) // timedelta(hours=1) == 24
    assert [parse_retry_after(text) for text in ("120", "0", "9" * 12, "soon", "-5", "")] == [
        timedelta(minutes=2),
        timedelta(seconds=1),
        timedelta(days=3),
        *[None] * 3,
    ]
