"""What a collector really receives."""

import json
import signal
import threading
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.office import MONTH
from tests.support.processes import KillAt


@dataclass
class Span:
    name: str
    trace: bytes
    is_error: bool
    facts: dict


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.arrived = threading.Condition()

    def spans(self):
        return [
            Span(span.name, span.trace_id, span.status.code == 2, facts(span))
            for path, body in self.requests
            if path == "/v1/traces"
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    def counted(self, name, by):
        """Each process here is too brief to report twice, so the reports add up."""
        totals = Counter()
        for body in (body for path, body in self.requests if path == "/v1/metrics"):
            (resource,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
            for metric in (m for scope in resource.scope_metrics for m in scope.metrics):
                for point in metric.sum.data_points if metric.name == name else ():
                    totals[facts(point)[by]] += point.as_int
        return totals


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.arrived:
            self.server.requests.append((self.path, body))
            self.server.arrived.notify_all()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"" if self.path.startswith("/v1/") else b"{}")

    do_GET = do_PATCH = do_POST

    def log_message(self, *_):
        pass


def facts(item):
    return {
        each.key.removeprefix("settlement."): getattr(each.value, each.value.WhichOneof("value"))
        for each in item.attributes
    }


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_one_trace_a_bill_across_a_kill_and_a_drain(office, sandbox, receiver):
    office.configure(approval={"review_all_notes": False, "adjustments_up_to": {"GBP": "5"}})
    office.add("c1", email="florence@example.com", address="3 Dougal Road")
    office.sql("UPDATE accounts SET name = 'Zebedee Ltd'")
    office.note("c1", "Ermintrude said hello.")
    sandbox.script("Ermintrude", {"adjustments": [], "unclear": False})
    office.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    line, logs = f"--log-json run {MONTH} --json", ""

    sandbox.fault("confirm", "hold_after")
    run = office.start(line)
    sandbox.wait_for_held()
    with receiver.arrived:
        assert receiver.arrived.wait_for(
            lambda: "effect create" in {span.name for span in receiver.spans()}, timeout=60
        )
    run.kill()
    logs += run.wait().err
    sandbox.release()

    logs += office.cli(line, prepare=KillAt("confirm", "after_outcome", signal.SIGTERM)).err

    office.add("c2")
    sandbox.fault("create", "error_before")
    logs += office.cli(line).err

    spans, bill = receiver.spans(), f"uk/c1/{MONTH}/1"
    (trace,) = {span.trace for span in spans if span.facts.get("key", "").startswith(bill)}
    assert len({span.trace for span in spans}) == 2
    assert [
        (span.name, span.facts["key"].removeprefix(bill).partition("@")[0], span.facts["replayed"])
        for span in spans
        if span.trace == trace and span.name != "bill"
    ] == [
        ("node read_usage", "", False),
        ("node prorate", "", False),
        ("node price", "", False),
        ("effect create", "/create/1", False),
        ("effect confirm", "/confirm/1", True),
        ("node charge", "", True),
        ("node invoice", "", False),
        ("effect receipt", "/receipt/1", False),
        ("node send_receipt", "", False),
    ]
    assert not any(span.is_error for span in spans)
    endings = receiver.counted("settlement.turns", "ending")
    assert set(endings) == {"drained", "retrying", "finished"}
    assert (endings["drained"], endings["finished"]) == (1, 2)
    assert receiver.counted("settlement.effects", "replayed")[True] >= 1

    logged = [json.loads(each) for each in logs.splitlines()]
    assert [e["ending"] for e in logged if e.get("thread_id") == bill] == ["drained", "finished"]
    said = logs.encode() + b"".join(body for _, body in receiver.requests)
    for private in ("Zebedee", "florence", "Dougal", "Ermintrude", "sk_test", "sk-sandbox", "cus_"):
        assert private.encode() not in said


def test_langsmith_hears_nothing_unless_the_config_says_so(office, sandbox, receiver):
    office.add("acme")
    office.configure(approval={"review_all_notes": False})
    office.note("acme", "Said hello.")
    sandbox.script("Said hello", {"adjustments": [], "unclear": False})
    office.env |= {
        **dict.fromkeys(("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGCHAIN_TRACING"), "true"),
        **dict.fromkeys(("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"), receiver.url),
        "LANGSMITH_API_KEY": "lsv2_practice",
    }
    assert office.run()["acme"]["state"] == "paid"
    assert receiver.requests == []

    office.configure(telemetry={"langsmith": True})
    office.run("2026-04")
    assert any(path.startswith("/runs") for path, _ in receiver.requests)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "settlement"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=money,service.name=billing"}, "billing"),
        ({"OTEL_SERVICE_NAME": "invoicing"}, "invoicing"),
    ],
)
def test_our_name_for_the_service_is_only_a_default(office, receiver, variables, name):
    office.add("acme")
    office.env |= variables | {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
    office.run()
    sent = dict(receiver.requests)
    (spans,) = ExportTraceServiceRequest.FromString(sent["/v1/traces"]).resource_spans
    (counts,) = ExportMetricsServiceRequest.FromString(sent["/v1/metrics"]).resource_metrics
    assert facts(spans.resource)["service.name"] == facts(counts.resource)["service.name"] == name
