"""The same graphs on a real Temporal server. What the receivers saw is the judge, as ever."""

import asyncio
import signal
import ssl
import subprocess
import time
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from settlement.extras.drill.temporal_server import temporal_server
from tests.customising.page import plug_in
from tests.customising.receiver import receiver
from tests.support.office import BASIC_MINOR, MONTH

Client = pytest.importorskip("temporalio.client", reason="needs the temporal extra").Client
pytestmark = pytest.mark.slow

ADDRESS = "SETTLEMENT_TEMPORAL_ADDRESS"
NAMESPACE = "billing"
ALL_FINISHED = "SELECT FROM threads HAVING bool_and(finished_at IS NOT NULL)"


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with temporal_server(tmp_path_factory.mktemp("temporal"), NAMESPACE) as server:
        yield server


@pytest.fixture
def office(office, temporal):
    office.env |= temporal.env(task_queue=office.folder.name)
    office.env["SETTLEMENT_TEMPORAL_NAMESPACE"] = NAMESPACE
    return office


def histories(office):
    """The events of the latest run of each thread's workflow, and of every run before it."""

    async def read(thread_id):
        client, runs, run_id = (
            await Client.connect(office.env[ADDRESS], namespace=NAMESPACE),
            [],
            None,
        )
        while run_id != "":
            handle = client.get_workflow_handle(f"{thread_id}@{office.folder.name}", run_id=run_id)
            runs.append((await handle.fetch_history()).events)
            run_id = runs[-1][
                0
            ].workflow_execution_started_event_attributes.continued_execution_run_id
        return runs

    return {row.id: asyncio.run(read(row.id)) for row in office.sql("SELECT id FROM threads")}


def activities(runs):
    events = [event.activity_task_scheduled_event_attributes for run in runs[::-1] for event in run]
    return [each.activity_type.name for each in events if "." in each.activity_type.name]


def is_closed(runs):
    return runs[0][-1].HasField("workflow_execution_completed_event_attributes")


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_bills_refunds_and_mail_are_workflows_that_hold_nothing_private(office, sandbox):
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("plain", "noted", name="Private Name", address="Private Road")
    office.add("big", "unwanted", plan="double")
    office.add("declined", payment_method="pm_card_chargeCustomerFail")
    office.note("noted", "Private words, which nobody can follow.")
    sandbox.fault("rcpt", "defer")
    office.run(expect=3)
    office.cli(f"cancel unwanted {MONTH} --reason 'Private reasons'")

    service = office.start("worker")
    office.cli(f"approve big {MONTH} --by private-person")
    office.wait_until("SELECT FROM bills WHERE account = 'big' AND state = 'paid'")
    office.cli(
        f"refund {office.status()['big']['invoice']} --message 'Private: £60' --ticket T-1",
        expect=3,
    )
    office.cli("approve --ticket T-1 --by private-person")
    office.wait_until("SELECT FROM threads HAVING count(finished_at) = 5")
    until(lambda: sum(map(is_closed, histories(office).values())) == 5)
    service.signal(signal.SIGTERM)
    assert service.wait().code == 0

    assert office.paid() == [("big", 7440), ("plain", BASIC_MINOR)]
    assert [refund.amount_minor for refund in sandbox.records().refunds] == [6000]
    assert (office.mailed(), office.mailed("payment_failed")) == (["big", "plain"], ["declined"])
    found = histories(office)
    [big] = [activities(runs) for thread_id, runs in found.items() if "big" in thread_id]
    nodes = ["read_usage", "price", "approve", "approve", "charge", "invoice", "send_receipt"]
    assert big[: len(nodes)] == [f"bill.{node}" for node in nodes]
    ran = {name for runs in found.values() for name in activities(runs)}
    assert ran >= {"refund.refund", "notice.send_notice"}
    assert office.sql("SELECT FROM checkpoints WHERE thread_id LIKE '%big%'") == []
    events = [event for runs in found.values() for run in runs for event in run]
    stored = b"".join(event.SerializeToString() for event in events).lower()
    assert b"amount_minor" in stored
    for private in (b"private", b"example.com", b"sk_test", b"cus_", b"pm_card", b"postgresql:"):
        assert private not in stored


def test_a_plugins_step_is_taken_once_despite_a_kill(office):
    with receiver() as licences:
        plug_in(office, "licences")
        office.env["LICENCE_URL"] = licences.url
        office.add("acme")
        office.kill_at("provision", "after_outcome")
        assert office.run()["acme"]["receipt"] == "sent"
    assert licences.entries == [{"account": "acme", "month": MONTH}]


def test_a_long_wait_spends_nothing_and_outlives_the_history(office, sandbox, temporal):
    office.configure(payments={"poll_minutes": 0.01})
    office.add("slow", payment_method="pm_bacsDebit_success")
    office.run()
    [(steps, epoch)] = office.sql("SELECT steps, epoch FROM threads")
    service = office.start("worker")
    office.wait_until("SELECT FROM threads WHERE epoch > %s", epoch + 5)
    [runs] = histories(office).values()
    assert office.sql("SELECT steps FROM threads") == [(steps,)]
    assert activities(runs).count("bill.read_usage") == 1
    assert len(runs) > 5
    assert max(map(len, runs[:-1])) < 60

    temporal.restart(forgetting=True)
    sandbox.advance(timedelta(days=7))
    office.wait_until(ALL_FINISHED)
    service.signal(signal.SIGTERM)
    assert service.wait().code == 0
    assert (office.paid(), office.mailed()) == ([("slow", BASIC_MINOR)], ["slow"])


def test_engines_can_be_changed_with_bills_parked_and_can_run_at_once(office):
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("there", "back", plan="double")
    address = office.env.pop(ADDRESS)
    office.run(expect=3)
    office.env[ADDRESS] = address
    office.cli(f"approve there {MONTH} --by lead")
    office.run(expect=3)
    assert office.paid() == [("there", 7440)]

    del office.env[ADDRESS]
    office.cli(f"approve back {MONTH} --by lead")
    office.run()
    assert office.paid() == [("back", 7440), ("there", 7440)]

    names = [f"a{n:02}" for n in range(20)]
    office.add(*names)
    office.configure(worker={"concurrency": 1})
    office.sandbox.configure(latency_seconds=0.1)
    on_postgres = office.start("worker")
    office.env[ADDRESS] = address
    office.run()
    on_postgres.signal(signal.SIGTERM)
    assert on_postgres.wait().code == 0
    assert office.paid() == [*((n, BASIC_MINOR) for n in names), ("back", 7440), ("there", 7440)]
    assert office.mailed() == [*names, "back", "there"]
    both = (
        "SELECT DISTINCT worker FROM thread_log WHERE event = 'claimed' AND thread_id ~ 'a\\d\\d'"
    )
    assert len(office.sql(both)) == 2


def test_a_drain_ends_the_calls_under_way_and_begins_no_others(office, sandbox):
    office.add("one", "two")
    sandbox.fault("confirm", "hold_after", 2)
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(2)
    run.signal(signal.SIGTERM)
    run.wait_for_text("Draining")
    sandbox.release()
    assert run.wait().code == 0
    assert office.sql("SELECT DISTINCT status FROM effects") == [("succeeded",)]
    assert office.mailed() == []
    office.run()
    assert (len(office.paid()), office.mailed()) == (2, ["one", "two"])


def test_without_temporal_a_call_ends_a_run_gives_up_and_a_cancel_works(office, sandbox, temporal):
    office.configure(worker={"patience_seconds": 1}, stripe={"timeout_seconds": 200})
    office.add("one", "two")
    sandbox.fault("confirm", "hold_after", 2)
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(2)
    temporal.kill()
    try:
        run.wait_for_text("Lost Temporal")
        sandbox.release()
        assert (run.wait().code, run.wait().out) == (1, "")
        assert run.wait().err.endswith("Nothing is lost.\n")
        assert office.sql("SELECT DISTINCT status FROM effects") == [("succeeded",)]
        assert "Temporal: Connection refused. Check" in office.cli("worker", expect=1).err
        office.cli(f"cancel two {MONTH} --reason Mistake")
        assert (len(sandbox.records().refunds), office.mailed()) == (1, [])
    finally:
        temporal.start()
    office.run()
    assert (len(office.paid()), office.mailed()) == (2, ["one"])


async def test_tls_with_a_client_certificate_and_each_wrong_setting(office, temporal):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext"
    make += " subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -out crt -keyout key"
    await asyncio.to_thread(subprocess.run, make.split(), cwd=office.folder, capture_output=True)
    cert, key = str(office.folder / "crt"), str(office.folder / "key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(cert, key)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED

    async def copy(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(copy(reader, their_writer), copy(their_reader, writer))

    async def run(expect, **changes):
        office.env = right | {f"SETTLEMENT_TEMPORAL_{k}": v for k, v in changes.items()}
        return (await asyncio.to_thread(office.cli, f"run {MONTH}", expect)).err

    office.add("acme")
    async with await asyncio.start_server(relay, "127.0.0.1", ssl=context) as front:
        right = office.env | {
            ADDRESS: f"127.0.0.1:{front.sockets[0].getsockname()[1]}",
            "SETTLEMENT_TEMPORAL_TLS_SERVER_NAME": "localhost",
            "SETTLEMENT_TEMPORAL_TLS_SERVER_CA_CERT_PATH": cert,
            "SETTLEMENT_TEMPORAL_TLS_CLIENT_CERT_PATH": cert,
            "SETTLEMENT_TEMPORAL_TLS_CLIENT_KEY_PATH": key,
        }
        assert "no namespace 'biling'" in await run(1, NAMESPACE="biling")
        assert ": InvalidCertificate(UnknownIssuer). " in await run(1, TLS_SERVER_CA_CERT_PATH="")
        assert "missing.key" in await run(1, TLS_CLIENT_KEY_PATH="missing.key")
        assert office.paid() == []
        checks = (await asyncio.to_thread(office.cli, "doctor --quick --json", 1)).json["checks"]
        assert [each["status"] for each in checks if each["name"] == "temporal"] == ["fail"]
        await run(0)
    assert office.paid() == [("acme", BASIC_MINOR)]


@pytest.mark.parametrize(
    "points", ["confirm.reply_held,receipt.after_checkpoint", "invoice.after_intent"]
)
def test_drills(office, points):
    [drill] = office.cli(f"drill --temporal --at {points} --json").json["drills"]
    assert (drill["charges"], drill["receipts"], drill["problems"]) == (1, 1, [])
