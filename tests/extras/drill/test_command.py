"""`settlement drill` as a user runs it, from a workspace whose settings it must not touch."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

KINDS = """model create confirm invoice receipt payment_failed refund credit credit_note drop_mail
    credit_invoice cancel refund_rest restore_balance invoice_mail reminder""".split()  # noqa: SIM905
MOMENTS = ["before_intent", "after_intent", "reply_held"]
MOMENTS += ["after_reply", "after_outcome", "after_checkpoint"]


class Terminal:
    def __init__(self, folder, trap_port):
        self.folder, self.scratch = folder, folder / ("too-long-for-a-socket-" * 4)
        self.scratch.mkdir()
        (folder / "settlement.toml").write_text("not toml")
        trap = f"127.0.0.1:{trap_port}"
        urls = ("STRIPE_API_BASE", "OPENAI_BASE_URL", "OTEL_EXPORTER_OTLP_ENDPOINT", "HTTP_PROXY")
        self.env = os.environ | dict.fromkeys(urls, f"http://{trap}")
        self.env |= {
            "SETTLEMENT_DATABASE_URL": f"postgresql://{trap}/billing",
            "SETTLEMENT_SMTP_URL": f"smtp://{trap}",
            "TMPDIR": str(self.scratch),
        }

    def start(self, line, rig=""):
        program = [Path(__file__).with_name("rigged.py")] if rig else ["-m", "settlement"]
        return subprocess.Popen(
            [sys.executable, *program, "drill", *line.split()],
            cwd=self.folder,
            env=self.env | {"RIG": rig},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, line, expect=0, rig=""):
        with self.start(line, rig) as process:
            try:
                said = process.communicate()[0]
            finally:
                process.terminate()
        assert process.returncode == expect, said
        assert "Traceback" not in said
        return said

    def survivors(self):
        """Postgres has a clean environment, but works in the scratch folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                signs = (process / "environ").read_bytes() + bytes((process / "cwd").readlink())
            except OSError:
                continue
            if bytes(self.scratch) in signs:
                found.append(process.name)
        return found


@pytest.fixture
def terminal(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        terminal = Terminal(tmp_path, trap.getsockname()[1])
        yield terminal
        assert not select.select([trap], [], [], 0)[0], "it used the user's environment"
    deadline = time.monotonic() + 20
    while left := terminal.survivors():
        assert time.monotonic() < deadline, f"still running: {left}"
        time.sleep(0.05)
    assert not list(terminal.scratch.iterdir())


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_every_single_point(terminal):
    drills = {d["points"][0]: d for d in json.loads(terminal.run("--all --json"))["drills"]}
    points = {f"{kind}.{moment}" for kind in KINDS for moment in MOMENTS}
    assert set(drills) == points | {f"webhook.{moment}" for moment in MOMENTS[:-1]}
    expected = {"plain": (1, 1, 0), "noted": (1, 1, 0), "refunded": (1, 1, 1)}
    expected |= {"declined": (0, 1, 0), "abandoned": (0, 1, 0), "rebilled": (2, 2, 1)}
    expected |= {"terms": (0, 1, 0), "told": (1, 1, 0), "leaver": (1, 1, 0)}
    for drill in drills.values():
        assert (drill["charges"], drill["invoices"], drill["refunds"]) == expected[
            drill["scenario"]
        ]
    assert {point for point, drill in drills.items() if drill["waiting"]} == {
        f"{kind}.{moment}"
        for kind in ("receipt", "payment_failed", "credit_note", "invoice_mail", "reminder")
        for moment in ("after_intent", "reply_held", "after_reply")
    }
    # The held reply was of a call that had been acted on.
    assert [drills[f"receipt.{moment}"]["receipts"] for moment in MOMENTS] == [1, 0, 1, 1, 1, 1]


@pytest.mark.slow
def test_a_pair_as_a_table(terminal):
    said = terminal.run("--at confirm.reply_held,confirm.after_outcome")
    assert "confirm.reply_held, then" in said
    assert "confirm.after_outcome 1 1 1 0 3 ok" in " ".join(said.split())
    assert max(map(len, said.splitlines())) <= 80


@pytest.mark.slow
def test_random_pairs(terminal):
    drills = json.loads(terminal.run("--pairs 2 --seed 3 --json"))["drills"]
    assert [len(drill["points"]) for drill in drills] == [2, 2]


@pytest.mark.slow
def test_each_control_goes_red_for_its_own_reason(terminal):
    trials = json.loads(terminal.run("--controls --json"))["controls"]
    assert not any(trial["with"]["problems"] for trial in trials)
    assert {trial["safeguard"]: trial["without"]["problems"] for trial in trials} == {
        "the ledger": ["Promise 4, plain: the receipt was sent more than once."],
        "the fence": ["Promise 4, slow: told of 2 failed payments, and 1 failed."],
        "the stored intent id": ["Promise 1, plain: charged 2 times."],
        "the budget row": ["Promise 5, noted: 4 model calls on a budget of 3."],
    }


@pytest.mark.slow
def test_a_short_chaos(terminal):
    figures = json.loads(terminal.run("--chaos 20 --seed 1 --json"))["figures"]
    assert figures["kill"] >= 20
    assert figures["kills_mid_work"] >= 10
    assert figures["charges"] and figures["refunds"] and figures["cancelled"]
    assert figures["moves"] >= 20


@pytest.mark.slow
def test_a_failing_chaos_saves_its_schedule(terminal):
    assert "was never sent" in terminal.run("--chaos 1 --seed 7", expect=1, rig="lost mail")
    saved = json.loads((terminal.folder / "chaos-seed-7-round-1.json").read_text())
    assert "kill" in [blow["action"] for blow in saved["schedule"]]
    assert saved["trail"]["effect_log"] and saved["trail"]["sandbox"]["charges"]


@pytest.mark.slow
def test_a_forks_new_compensation_can_be_drilled(terminal):
    said = terminal.run("--at free_licence.reply_held --json", rig="new compensation")
    assert json.loads(said)["drills"][0]["scenario"] == "rebilled"


@pytest.mark.slow
def test_a_built_in_point_that_goes_missing_is_an_error(terminal):
    said = terminal.run("--list", expect=1, rig="no invoice points")
    assert "No scenario reaches invoice.before_intent" in said


@pytest.mark.slow
def test_a_drill_fails_without_a_real_kill_or_at_a_point_never_reached(terminal):
    said = terminal.run("--at invoice.after_checkpoint,create.after_intent", 1, rig="polite exit")
    assert "At invoice.after_checkpoint, the process did not end as it should" in said
    assert "create.after_intent was never reached" in said


@pytest.mark.parametrize("line", ["", "--all --controls", "--chaos 0"])
def test_wrong_usage(terminal, line):
    assert "Usage" in terminal.run(line, expect=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)]
)
def test_an_interrupted_drill_leaves_nothing_behind(terminal, number, send):
    with terminal.start("--chaos 1000") as process:
        while process.poll() is None and not any(terminal.scratch.glob("*/sandbox/mail/*.eml")):
            time.sleep(0.05)
        send(process.pid, number)
        assert process.communicate()[0] == ""
    assert process.returncode == 128 + number
