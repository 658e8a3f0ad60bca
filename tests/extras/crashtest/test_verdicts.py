"""The verdicts, on programs whose faults are known."""

import json
import shutil
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from settlement.crashtest import NoVerdict, crash_test

HELD = "1:reply_held:honoured"


@pytest.fixture
def run(program):
    def run(*arguments, services=("SHOP_URL",), **options):
        return crash_test(program(*arguments), services=services, **options)

    return run


def verdicts(report):
    return [trial.verdict for trial in report.trials]


# For each fault, with keys honoured and then forgotten. Just after the reply, the kill races the
# program's own record, so either of two verdicts is right.
KNOWN = {
    "no_key": "once once  repeated repeated  ? ?  repeated repeated  repeated repeated",
    "fresh_key": "once once  repeated repeated  ? ?  repeated repeated  repeated repeated",
    "stable_key": "once once  once repeated  once ?  once once  once repeated",
    "marks_first": "lost lost  once once  once once  lost lost  once once",
    "reports_doubt": "reported reported  reported reported  ! !  reported reported  once once",
    "looks_up": "once once  once once  once once  repeated repeated  once once",
    "correct": "once once  once once  once once  once once  once once",
}
EITHER = {"?": ["once", "repeated"], "!": ["once", "reported"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no_key", "with no Idempotency-Key"),
        ("fresh_key", "with a new Idempotency-Key"),
        ("stable_key", "a key that the receiver had forgotten"),
        ("marks_first", "exited 0 as if"),
        ("looks_up", "two resumes ran the job at once"),
        ("reports_doubt", None),
        ("correct", None),
    ],
)
def test_each_known_fault_gets_its_verdicts_and_its_cause(run, name, cause):
    report = run(name)
    assert report.effects == ["POST /charges"]
    for trial, wanted in zip(report.trials, KNOWN[name].split(), strict=True):
        assert trial.verdict in EITHER.get(wanted, [wanted]), report.text()
    if cause:
        assert cause in report.failures[0].cause
        with pytest.raises(AssertionError, match="Fix: "):
            report.check()
    else:
        report.check()


def test_waiting_for_a_lock_is_neither_a_hang_nor_a_fault(run):
    report = run("locks", trials=["1:two_resumes:forgotten", "1:frozen:forgotten"], freeze=0.2)
    assert verdicts(report) == ["once", "once"]


def test_a_process_that_wakes_and_carries_on_is_caught(run):
    report = run("zombie", trials=[HELD, "1:frozen:honoured"])
    assert verdicts(report) == ["once", "repeated"]
    assert "POST /mails was accepted twice: the frozen process woke" in report.trials[1].cause


def test_a_repeat_is_not_hidden_by_a_loss_on_the_same_path(run):
    report = run("miscounts", trials=[HELD, "1:request_held:honoured"])
    assert report.effects == ["POST /charges", "POST /charges #2"]
    assert verdicts(report) == ["lost", "repeated"]
    assert report.trials[0].cause.startswith("POST /charges #2 was never")


def test_identical_effects_are_counted(run):
    report = run("twins", trials=["2:request_held:honoured", "2:reply_held:honoured"])
    assert verdicts(report) == ["once", "repeated"]
    assert "3 times, not twice" in report.trials[1].cause


def test_an_id_in_the_path_is_not_a_difference(run):
    report = run("two_steps", trials=["1:reply_held"], ignore=["POST /payments"])
    assert report.effects == ["POST /payments/{id}/confirm"]
    assert verdicts(report) == ["once", "repeated"]


def test_the_same_put_twice_is_one_effect_unless_the_user_says(run):
    assert verdicts(run("puts", trials=[HELD])) == ["once"]
    assert verdicts(run("puts", trials=[HELD], effects=["PUT *"])) == ["repeated"]


def test_reads_and_model_calls_are_not_effects_and_the_user_has_the_last_word(run):
    report = run("busy", trials=[HELD])
    assert report.effects == ["POST /search", "POST /sms/messages"]
    assert report.not_effects == ["POST /v1/chat/completions", "POST /v1/messages", "GET /send"]
    report = run("busy", trials=[HELD], effects=["GET /send"], ignore=["/search"])
    assert report.effects == ["GET /send", "POST /sms/messages"]


def test_what_only_a_resume_sends_is_noted_and_is_no_repeat(run):
    report = run("alerts", trials=[HELD])
    assert verdicts(report) == ["reported"]
    assert "Only a resume sent POST /tell_somebody_about_it" in report.text()


def test_a_key_is_not_hidden_as_a_secret(run):
    assert run("key_like_its_path", trials=[HELD]).effects == ["POST /charges"]


def test_keys_can_be_in_another_header(run):
    assert verdicts(run("other_header", trials=[HELD])) == ["repeated"]
    assert verdicts(run("other_header", trials=[HELD], key_header="x-request-id")) == ["once"]


def test_another_command_can_resume(run, program):
    assert verdicts(run("no_key", resume=program("looks_up"), trials=[HELD])) == ["once"]


def test_a_resume_that_fails_has_lost_the_effect(run):
    (trial,) = run("stale_lock", trials=["1:request_held:honoured"]).trials
    assert trial.verdict == "lost"
    assert "FileExistsError" in trial.cause


def test_mail_is_an_effect(run):
    report = run("mails", services=["MAIL_URL=smtp://"], trials=["1:re*_held:honoured"])
    assert report.effects == ["SMTP mail"]
    assert verdicts(report) == ["once", "repeated"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_shell_script_is_killed_with_its_children():
    script = 'curl -qsf -H "Transfer-Encoding: chunked" -d "n=$CRASH_TEST_ID" "$CRASH_TEST_URL/a"'
    report = crash_test(["sh", "-c", f"{script}; true"], trials=["1:re*_held:honoured"])
    assert verdicts(report) == ["once", "repeated"]


@pytest.fixture
def shop():
    """A receiver that honours keys for ever. With `unique`, it refuses an order's second charge."""

    class Shop(BaseHTTPRequestHandler):
        def do_POST(self):
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"]
            key, status = self.headers["Idempotency-Key"], 200
            if server.unique and order in server.charges.values():
                status = 409
            else:
                server.charges.setdefault(key or object(), order)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"{}")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.charges, server.unique = {}, False
        server.service = f"SHOP_URL=http://localhost:{server.server_port}/api"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_users_own_receiver_is_made_to_forget_and_its_records_agree(run, shop):
    report = run("stable_key", services=[shop.service], trials=["1:reply_held"])
    assert report.effects == ["POST /api/charges"]
    assert verdicts(report) == ["once", "repeated"]
    orders = list(shop.charges.values())
    assert [orders.count(order) for order in dict.fromkeys(orders)] == [1, 1, 1, 2]


def test_a_repeat_that_the_receiver_refuses_is_no_repeat(run, shop):
    shop.unique = True
    assert verdicts(run("no_key", services=[shop.service], trials=[HELD])) == ["once"]


def test_a_receiver_that_is_down_gives_no_verdict(run):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound, and not listening.
        with pytest.raises(NoVerdict, match=r"receiver for SHOP_URL.* did not answer"):
            run("no_key", services=[f"SHOP_URL=http://127.0.0.1:{ours.getsockname()[1]}"])


def test_a_program_that_cannot_be_tested_gets_no_verdict(run, tmp_path):
    for said, attempt in {
        "accepted once and then 0 times": lambda: run("keeps_state_elsewhere", tmp_path / "a"),
        "isn't repeatable. In trial 1:": lambda: run("tires", tmp_path / "b"),
        "never reached the proxy.* SHOP_URL": lambda: crash_test("true", services=["SHOP_URL"]),
        "made no effects. GET /charges": lambda: run("only_reads"),
        "(?s)failed unharmed.*KeyError: 'SHOP_URL'": lambda: run("no_key", services=["OTHER"]),
        "unharmed run hangs": lambda: crash_test("sleep 60", timeout=0.1),
        "Can't run ./missing": lambda: crash_test("./missing"),
        "no trial 2:frozen": lambda: run("no_key", trials=["2:frozen"]),
    }.items():
        with pytest.raises(NoVerdict, match=said):
            attempt()


@pytest.mark.slow
def test_a_resume_that_hangs_gets_no_verdict(run):
    with pytest.raises(NoVerdict, match="resume in trial 1:request_held:honoured hangs"):
        run("stuck_on_resume", timeout=3)
