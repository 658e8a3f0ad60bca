"""Run the code of docs/your-agent.md, beside a copy of the ledger and nothing else of ours."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.customising.page import ROOT
from tests.customising.receiver import receiver
from tests.customising.test_page import copy
from tests.tools.shop import calls

SHOP = """
import json, urllib.request

def refund(order, amount, reference):
    urllib.request.urlopen(URL, json.dumps([order, str(amount), reference]).encode())
    return "Refunded"

def find_refund(reference):
    made = json.load(urllib.request.urlopen(URL))
    return "Refunded, it turns out" if reference in [each[2] for each in made] else None
"""


@pytest.mark.slow
def test_the_page_survives_a_kill(tmp_path, empty_database_url, sandbox):
    copy(tmp_path, "settlement/__init__.py", "settlement/ledger")
    page = (ROOT / "docs" / "your-agent.md").read_text()
    for name, code in re.findall(r"^```python\n# (\S+)\n(.*?)^```$", page, re.M | re.S):
        (tmp_path / name).write_text(code)
    given = {"PATH": os.environ["PATH"], "DATABASE_URL": empty_database_url, "MODEL": "openai:m"}
    place = {"cwd": tmp_path, "env": sandbox.env | given, "text": True}

    def python(*arguments, typed=""):
        return subprocess.check_output([sys.executable, *arguments], input=typed, **place)

    for order in ("A-1", "A-2"):
        sandbox.script(f"Refund {order}", calls({"order": order, "amount": "9.50"}))
    with receiver() as shop:
        (tmp_path / "shop.py").write_text(f"URL = {shop.url!r}{SHOP}")
        assert "'kind': 'approval'" in python("chat.py", "Refund A-1")
        assert "'amount': '9.5'" in python("review.py", "ann", typed="yes\n")
        shop.instead_of_next_reply = lambda: first.kill()
        with subprocess.Popen([sys.executable, "chat.py"], **place) as first:
            assert first.wait() == -signal.SIGKILL
        assert python("chat.py") == "Refunded, it turns out\n"

        python("chat.py", "Refund A-2")
        python("review.py", "ann", typed="yes\n")
        shop.instead_of_next_reply = shop.entries.pop  # It hangs up, and forgets.
        assert "unknown" in python("chat.py")
        assert "A-2" in python("review.py", "ann", typed="Paid by hand\n")
        assert python("chat.py") == "Paid by hand\n"
        assert shop.entries == [["A-1", "9.50", "A-1/refund/1"]]
