import json
import select
import signal
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from providers.sandbox import Sandbox, SandboxError

ROOT = Path(__file__).parents[2]
INTENTS = "/v1/payment_intents"
CHARGE = {
    "amount": 1000,
    "currency": "gbp",
    "customer": "cus_a",
    "payment_method": "pm_card_visa",
    "confirm": "true",
}


def begin(sandbox, form=CHARGE, key="k", path=INTENTS, api_key="sk_test_a"):
    connection = HTTPConnection(urlsplit(sandbox.url).netloc, timeout=30)
    headers = {"Authorization": f"Bearer {api_key}", "Idempotency-Key": key}
    connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
    return connection


def finish(connection):
    with closing(connection):
        reply = connection.getresponse()
        return reply.status, json.load(reply), reply.getheader("Idempotent-Replayed") == "true"


def call(sandbox, *arguments, **options):
    return finish(begin(sandbox, *arguments, **options))


@pytest.mark.parametrize(
    ("changes", "api_key", "status", "code"),
    [
        ({}, "sk_live_a", 401, None),
        ({}, "sk_test_invalid", 401, None),
        ({"payment_method_types[0]": "card"}, "sk_test_a", 400, "parameter_unknown"),
        ({"amount": "10.00"}, "sk_test_a", 400, "parameter_invalid_integer"),
        ({"amount": 29}, "sk_test_a", 400, "amount_too_small"),
        ({"amount": 49, "currency": "inr"}, "sk_test_a", 400, "amount_too_small"),
        ({"amount": 100_000_000}, "sk_test_a", 400, "amount_too_large"),
        ({"customer": "cus_missing"}, "sk_test_a", 400, "resource_missing"),
        ({"metadata[note]": "x" * 501}, "sk_test_a", 400, None),
    ],
)
def test_a_request_that_fails_validation_leaves_its_key_free(
    sandbox, changes, api_key, status, code
):
    got, body, _ = call(sandbox, CHARGE | changes, api_key=api_key)
    assert (got, body["error"]["code"]) == (status, code)
    assert call(sandbox)[::2] == (200, False)
    assert len(sandbox.records().intents) == 1


@pytest.mark.parametrize("kind", ["error_before", "error_after"])
def test_a_500_is_saved_under_its_key(sandbox, kind):
    sandbox.fault("create", kind)
    assert [call(sandbox)[::2] for _ in range(2)] == [(500, False), (500, True)]


def test_a_replay_is_stale(sandbox):
    declining = CHARGE | {"payment_method": "pm_card_chargeCustomerFail"}
    status, body, _ = call(sandbox, declining)
    sandbox.confirm(body["error"]["payment_intent"]["id"])
    assert (status, call(sandbox, declining)) == (402, (402, body, True))
    assert [charge.status for charge in sandbox.records().charges] == ["failed", "succeeded"]


def test_a_forgotten_key_charges_again(sandbox):
    paid = []
    for hours in (0, 23, 1):
        sandbox.advance(timedelta(hours=hours))
        call(sandbox)
        paid.append(len(sandbox.records().paid))
    sandbox.expire_keys()
    call(sandbox)
    assert [*paid, len(sandbox.records().paid)] == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "while_held", "released"),
    [("hold_before", 0, 0), ("hold_late", 0, 1), ("hold_during", 0, 1), ("hold_after", 1, 1)],
)
def test_a_held_request_whose_client_dies(sandbox, kind, while_held, released):
    sandbox.fault("create", kind)
    with closing(begin(sandbox)):
        [held] = sandbox.wait_for_held()
    assert (held.operation, held.subject, held.key) == ("create", "cus_a", "k")
    assert len(sandbox.records().paid) == while_held
    sandbox.release()
    assert len(sandbox.records().paid) == released


def test_a_held_request_is_answered_on_release(sandbox):
    sandbox.fault("create", "hold_before", 2)
    waiting = [begin(sandbox, key=key) for key in "ab"]
    sandbox.wait_for_held(2)
    assert sandbox.release() == 2
    assert [finish(connection)[0] for connection in waiting] == [200, 200]
    with pytest.raises(SandboxError, match="there are 0"):
        sandbox.wait_for_held(timeout=0.01)


def test_a_500_can_complete_later(sandbox):
    sandbox.fault("create", "error_late")
    assert (call(sandbox)[0], sandbox.records().paid) == (500, ())
    sandbox.advance(timedelta(minutes=5))
    assert (call(sandbox)[0], len(sandbox.records().paid)) == (500, 1)


def test_a_reset_abandons_held_requests(sandbox):
    sandbox.fault("create", "hold_late")
    with closing(begin(sandbox)):
        sandbox.wait_for_held()
        sandbox.reset()
    assert (sandbox.release(), sandbox.records().requests) == (0, ())


def test_faults_pick_their_requests(sandbox):
    sandbox.fault("create", "rate_limit", 2, skip=1, only="cus_b")
    customers = enumerate("babbabb")
    statuses = [call(sandbox, CHARGE | {"customer": f"cus_{c}"}, str(n))[0] for n, c in customers]
    assert statuses == [200, 200, 429, 429, 200, 200, 200]
    with pytest.raises(SandboxError, match="Choose from"):
        sandbox.fault("create", "prose")


def test_chaos_repeats_with_its_seed(sandbox):
    def statuses(seed):
        sandbox.clear_faults()
        sandbox.chaos("stripe", "outage", 0.5, seed)
        return [call(sandbox)[0] for _ in range(20)]

    assert statuses(1) == statuses(1) != statuses(2)


def test_the_rate_limit_is_per_endpoint(sandbox):
    sandbox.configure(requests_per_second=0.01)
    assert [call(sandbox, form)[0] for form in (CHARGE, CHARGE, None)] == [200, 429, 200]
    assert len(sandbox.records().rate_limited) == 1


def test_latency_delays_the_reply(sandbox):
    sandbox.configure(latency_seconds=0.1)
    started = time.monotonic()
    assert call(sandbox)[0] == 200
    assert time.monotonic() - started >= 0.1


def test_lists_give_ten_at_a_time(sandbox):
    made = [sandbox.pay("cus_a", 1000).id for _ in range(11)]
    _, page, _ = call(sandbox, None)
    assert ([found["id"] for found in page["data"]], page["has_more"]) == (made[:0:-1], True)
    assert call(sandbox, None, path=f"{INTENTS}?limit=101")[0] == 400


def test_accounts_share_neither_keys_nor_payments(sandbox):
    _, ours, _ = call(sandbox)
    assert call(sandbox, api_key="sk_test_acct_india")[::2] == (200, False)
    assert (
        call(sandbox, None, path=f"{INTENTS}/{ours['id']}", api_key="sk_test_acct_india")[0] == 404
    )


def test_the_dashboard_keeps_to_stripes_rules(sandbox):
    paid = sandbox.pay("cus_a", 1000)
    first = sandbox.refund(paid.id, 600)
    with pytest.raises(SandboxError, match="greater than"):
        sandbox.refund(paid.id, 401)
    sandbox.fail_refund(first.id)
    assert Sandbox.attach(sandbox.url).refund(paid.id).amount_minor == 1000
    with pytest.raises(SandboxError, match="cannot cancel"):
        sandbox.cancel(paid.id)
    assert (sandbox.dispute(paid.id),) == sandbox.records().disputes


@pytest.mark.slow
def test_records_keys_and_slow_payments_survive_sigkill(tmp_path):
    with Sandbox.start(tmp_path) as first:
        _, body, _ = call(first)
        first.pay("cus_b", 1000, method="pm_bacsDebit_success")
        with pytest.raises(SandboxError, match="Another sandbox"):
            Sandbox.start(tmp_path)
    assert first.process.returncode == -signal.SIGKILL
    with (tmp_path / "journal.jsonl").open("ab") as journal:
        journal.write(b'[["Intent", {"id": "half a li')
    with Sandbox.start(tmp_path) as second:
        assert call(second) == (200, body, True)
        second.advance(timedelta(days=4))
    assert len(second.records().paid) == 2


def test_it_dies_with_its_parent(tmp_path):
    parent = (
        "import sys; from providers.sandbox import Sandbox\n"
        "print(Sandbox.start(sys.argv[1]).url, 'aiohttp' in sys.modules, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", parent, tmp_path], **pipes) as process:
        url, imported_a_server = process.stdout.readline().split()
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.connect()
            process.kill()
            hung_up, _, _ = select.select([connection.sock], [], [], 30)
    assert hung_up
    assert imported_a_server == "False"


def test_in_the_foreground_it_prints_its_environment_and_stops_cleanly(tmp_path):
    command = [sys.executable, "-m", "providers.sandbox", "--dir", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen(command, **pipes) as process:
        first_line = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert first_line == "export STRIPE_API_KEY=sk_test_sandbox\n"
    assert (process.returncode, "scripted" in said, "Traceback" in said) == (0, True, False)
