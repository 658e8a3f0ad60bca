"""Run the programs of docs/your-agent.md. scripts/check_install.sh does so in the small package."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from settlement.database.local import discard
from tests.customising.page import ROOT
from tests.customising.receiver import receiver
from tests.tools.shop import calls

BIN = os.environ.get("SETTLEMENT_TEST_BIN") or Path(sys.executable).parent

SHOP = """
import json, urllib.request

def refund(order, amount, reference):
    urllib.request.urlopen(URL, json.dumps([order, str(amount), reference]).encode())
    return "Refunded"

def find_refund(reference):
    made = json.load(urllib.request.urlopen(URL))
    return "Refunded, it turns out" if reference in [each[2] for each in made] else None
"""


@pytest.fixture
def place(tmp_path):
    """A folder with the page's programs, and how to start a process there."""
    page = (ROOT / "docs" / "your-agent.md").read_text()
    for name, code in re.findall(r"^```python\n# (\S+)\n(.*?)^```$", page, re.M | re.S):
        (tmp_path / name).write_text(code)
    kept = {name: value for name, value in os.environ.items() if name in ("HOME", "TMPDIR")}
    yield {"cwd": tmp_path, "env": kept | {"PATH": f"{BIN}:{os.environ['PATH']}"}, "text": True}
    discard(tmp_path)


@pytest.mark.slow
def test_the_first_try_needs_no_database_of_ones_own(place):
    def run(line):
        return subprocess.check_output(line.split(), **place)

    assert run("settlement-ledger local python first.py") == "Sending 10\nRefunded 10 on TRY-1\n"
    assert run("settlement-ledger local -- python first.py") == "Refunded 10 on TRY-1\n"
    assert run("settlement-ledger") == "Nothing waits for a person.\n"
    assert subprocess.call(["settlement-ledger", "local", "sh", "-c", "exit 3"], **place) == 3


@pytest.mark.slow
def test_the_agent_survives_a_kill(place, empty_database_url, sandbox):
    place["env"] |= sandbox.env | {"DATABASE_URL": empty_database_url, "MODEL": "openai:m"}

    def run(line):
        return subprocess.check_output(shlex.split(line), **place)

    def approve():
        (call,) = json.loads(run("settlement-ledger list --json"))["waiting"]
        assert call["arguments"]["amount"] == "9.5"
        assert "resume chat-1" in run(f"settlement-ledger approve {call['id']} --by ann")

    for order in ("A-1", "A-2"):
        sandbox.script(f"Refund {order}", calls({"order": order, "amount": "9.50"}))
    with receiver() as shop:
        (place["cwd"] / "shop.py").write_text(f"URL = {shop.url!r}{SHOP}")
        assert "'kind': 'approval'" in run("python chat.py 'Refund A-1'")
        approve()
        shop.instead_of_next_reply = lambda: first.kill()
        with subprocess.Popen(["python", "chat.py"], **place) as first:
            assert first.wait() == -signal.SIGKILL
        # It finishes the first refund before it hears of the second.
        assert "'order': 'A-2'" in run("python chat.py 'Refund A-2'")
        approve()
        shop.instead_of_next_reply = shop.entries.pop  # It hangs up, and forgets.
        assert "'kind': 'unknown'" in run("python chat.py")
        run("settlement-ledger settle A-2/refund/1 --result 'Paid by hand' --by ann")
        assert run("python chat.py") == "Paid by hand\n"
        assert shop.entries == [["A-1", "9.50", "A-1/refund/1"]]


def test_the_small_distribution_asks_for_the_versions_that_are_tested():
    def needs(folder):
        return set(
            tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
        )

    apart = needs(ROOT / "scripts" / "ledger-package") - needs(ROOT)
    assert {each.replace("-api", "-sdk") for each in apart} <= needs(ROOT)
