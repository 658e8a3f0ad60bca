"""The command line as a newcomer meets it."""

import os
import pty
import re
import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from settlement.cli import app
from settlement.database.local import discard
from tests.support.office import BASIC_MINOR, MONTH

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_parses(name):
    example = re.search(r"Example: (settlement .*)", COMMANDS[name].help)[1]
    _, named, *arguments = shlex.split(example)
    assert COMMANDS[name].make_context(named, arguments).info_name == name


def test_help_lists_each_command_once_under_its_job():
    shown = CliRunner().invoke(app, "--help").output
    assert re.findall(r"^  ([a-z][a-z-]+)  ", shown, re.M) == list(COMMANDS)
    assert shown.index("Every month:\n  import ") < shown.index("Get paid:\n  record-payment ")


def test_help_imports_nothing_heavy():
    script = (
        "import sys, settlement.cli\n"
        "settlement.cli.app(['--help'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"langchain", "langgraph", "pydantic", "psycopg", "stripe", "sqlalchemy"} & set(
        loaded
    )


@pytest.mark.slow
def test_from_an_empty_folder_to_a_paid_bill_on_the_local_database(office):
    del office.env["SETTLEMENT_DATABASE_URL"]
    (office.folder / "settlement.toml").unlink()
    assert "settlement init" in office.cli(f"status {MONTH}", expect=1).err
    try:
        assert "Wrote" in office.cli("init").out
        office.add("acme", plan="starter", seller="main")
        assert "first_period" in office.cli(f"run {MONTH}", expect=1).err
        config = office.folder / "settlement.toml"
        config.write_text(re.sub(r'(?<=first_period = ")[^"]*', MONTH, config.read_text()))
        office.kill_at("confirm", "after_reply")
        assert office.run()["acme"]["invoice"] == "INV-000001"
    finally:
        discard(office.folder)
    assert office.paid() == [("acme", 2900)]


@pytest.mark.slow
def test_approvals_can_be_walked_through_on_a_terminal(office):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("first", "second", "third")
    office.run(expect=3)
    ours, terminal = pty.openpty()
    os.write(ours, b"a\nFine\nr\nToo much\ns\n")
    subprocess.run(
        [sys.executable, "-m", "settlement", "approvals", "--review", "--by", "lead"],
        cwd=office.folder,
        env=office.env,
        stdin=terminal,
        stderr=terminal,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    states = [bill["state"] for bill in office.run(expect=3).values()]
    assert states == ["paid", "held", "awaiting_approval"]
    assert office.paid() == [("first", BASIC_MINOR)]


def test_windows_is_sent_to_wsl(monkeypatch):
    from settlement.cli import main

    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(SystemExit, match="WSL"):
        main()
