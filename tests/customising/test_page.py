"""The recipes of docs/customising.md that are programs of their own."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.customising import page
from tests.customising.receiver import receiver


def copy(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        source = page.ROOT / name
        (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / name)


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder), "BANK_TEST_KEY": str(folder / "bank")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_toy_bank_passes_the_contract_suite(tmp_path):
    shutil.copy(page.ROOT / "tests/customising/bank_payments.py", tmp_path)
    (tmp_path / "test_bank.py").write_text(page.FILES["test_bank.py"])
    report = python(tmp_path, "-m", "pytest", "--asyncio-mode=auto")
    assert " passed" in report and "skipped" not in report


@pytest.mark.slow
def test_the_ledger_alone_opens_one_ticket_despite_a_kill(tmp_path, empty_database_url):
    copy(tmp_path, "settlement/__init__.py", "settlement/ledger")
    (tmp_path / "repairs.py").write_text(page.FILES["repairs.py"])
    with receiver() as desk:
        arguments = ["repairs.py", empty_database_url, desk.url, "lathe", "press"]
        desk.instead_of_next_reply = lambda: first.kill()
        with subprocess.Popen([sys.executable, *arguments], cwd=tmp_path) as first:
            assert first.wait() == -signal.SIGKILL
        assert desk.entries == [{"reference": "lathe/ticket/1"}]

        assert python(tmp_path, *arguments).splitlines() == ["lathe succeeded", "press succeeded"]
        assert python(tmp_path, *arguments) == ""
        assert desk.entries == [{"reference": "lathe/ticket/1"}, {"reference": "press/ticket/1"}]
