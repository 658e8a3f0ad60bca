"""`settlement demo`, as a user runs it."""

import os
import re
import signal
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from settlement.extras.workshop import lessons, practice


@pytest.mark.slow
def test_the_demo_ignores_the_users_keys_and_leaves_nothing_behind(demo):
    run = demo()
    assert run.finish() == 0, run.output
    said = " ".join(run.output.split())
    assert "the model's answers are scripted" in said
    assert "Stripe has taken 4 payments. Our books show 0." in said
    assert "asked Stripe about the 5 in doubt, and sent 0 again" in said
    assert "ferries GBP 162.00 GBP 162.00 1 1 receipt paid once" in said
    assert "taxis INR 5,937.76 INR 5,937.76 1 1 receipt paid once" in said
    assert "gym GBP 54.00 nothing 0 1 notice declined" in said
    assert "6 paid once, 1 declined" in said
    assert "\x1b" not in run.output
    assert max(map(len, run.output.splitlines())) < 80


@pytest.mark.slow
def test_an_audience_sees_a_kill_by_hand_on_the_dashboard_and_ctrl_c_tidies_up(demo):
    run = demo("--dashboard", "--by-hand")
    port, token = run.line_with(".localhost:").rpartition(":")[2].strip().split("/?token=")
    os.kill(int(run.line_with("kill -9").split()[-1]), signal.SIGKILL)
    run.line_with("Killed by SIGKILL")
    request = Request(f"http://127.0.0.1:{port}/", headers={"X-Settlement-Token": token})
    with build_opener(ProxyHandler({})).open(request) as page:
        assert "Example Bakery Ltd" in page.read().decode()
    run.press_ctrl_c()
    assert run.finish() == 130


def test_the_sample_is_copied_whole_and_never_over_anything(office):
    office.cli("demo --files 'my practice'")
    folder = office.folder / "my practice"
    assert len(list(folder.iterdir())) == 1 + len(practice.KINDS)

    (folder / "settlement.toml").unlink()
    (folder / "notes.csv").write_text("mine")
    assert "exists already" in office.cli("demo --files 'my practice'", 1).err
    assert (folder / "notes.csv").read_text() == "mine"
    assert not (folder / "settlement.toml").exists()
    assert "Can't write" in office.cli("demo --files 'my practice/notes.csv'", 1).err


def test_the_lessons_are_listed(office):
    assert re.findall(r"^\d +(\S+)", office.cli("demo --list").out, re.M) == list(lessons.TITLES)


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("demo zombies", 2, "Choose from double-charge"),
        ("demo zombie --all", 2, "only one of"),
        ("demo --step", 1, "no terminal"),
    ],
)
def test_a_wrong_request_is_explained(office, line, code, said):
    assert said in office.cli(line, code).err
