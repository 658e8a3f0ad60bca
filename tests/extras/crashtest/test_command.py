"""The crash test as a command: its output, its refusals, and what it leaves behind."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from settlement.crashtest import NoVerdict, Report, Result
from settlement.extras.crashtest.harness.services import Service

MODULE = [sys.executable, "-m", "settlement.crashtest", "--service", "SHOP_URL"]
COMMAND = [sys.executable, "-m", "settlement", "crash-test", "--service", "SHOP_URL"]


def run(command, **environment):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | environment | {"PATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_report_fits_and_its_command_repeats_one_trial(program):
    done = run([*COMMAND, "--trial", "1:re*", "--", *program("no_key")])
    assert done.returncode == 1
    assert max(map(len, (done.stdout + done.stderr).splitlines())) < 80
    assert re.search(r"killed before the reply arrives +REPEATED +REPEATED", done.stdout)
    assert "Trial 4 of 4" in done.stderr

    again = run(["sh", "-c", re.search(r"(?s)Repeat it:\n(.*?[^\\])\n", done.stdout)[1]])
    assert "Failed 1 of 1 trial: 1 repeated." in again.stdout


def test_a_long_command_is_folded_so_that_the_shell_reads_it_back():
    words = ["a b " * 40, "it's $HOME " * 20, "/long" * 40, "x" * 200, "", "two\nlines", "'" * 30]
    failure = Result("1", "E", "frozen", "honoured", "lost", "C", "F", ["printf", "%s|", *words])
    text = Report(["E"], [failure], [], []).text()
    assert max(map(len, text.splitlines())) < 80
    command = text.partition("Repeat it:")[2].rpartition("\n\n")[0]
    assert run(["sh", "-c", command]).stdout.split("|")[:-1] == words


def test_json_and_exit_codes(program):
    done = run([*MODULE, "--json", "--trial", "1:request_held", "--", *program("reports_doubt")])
    report = json.loads(done.stdout)
    assert (done.returncode, report["effects"]) == (0, ["POST /charges"])
    wanted = {"effect": "POST /charges", "fault": "request_held", "keys": "forgotten"}
    assert report["trials"][1].items() >= (wanted | {"verdict": "reported"}).items()

    done = run([*MODULE, "--json", "--", "true"])
    assert (done.returncode, json.loads(done.stdout)["trials"]) == (1, [])
    assert done.stderr.count("No verdict. The program never reached") == 1
    assert run(MODULE).returncode == 2


def test_secrets_in_headers_stay_out_even_when_the_program_prints_them(program):
    arguments = ["--trial", "1:request_held:honoured", "--", *program("leaks", "sk_test_4242")]
    for flags in ([], ["--json"]):
        done = run([*MODULE, *flags, *arguments], SHOP="open-sesame")
        said = " ".join((done.stdout + done.stderr).split())
        assert "refused [hidden] and [hidden]" in said
        assert not re.search("4242|sesame|\x1b", said)


@pytest.mark.parametrize(
    "host",
    ["api.example.com", "192.0.2.1", "0.0.0.0", "127.0.0.1.example.com", "localhost@example.com"],
)
def test_only_loopback_is_accepted(host):
    """Parsing is the check, and comes before any connection or look-up."""
    with pytest.raises(NoVerdict, match=r"not loopback\. The test repeats effects"):
        Service.parse(f"SHOP_URL=https://{host}/v1")


@pytest.mark.parametrize("text", ["A=", "A=127.0.0.1:80", "A=http://u:pw@localhost", "http://a"])
def test_a_malformed_service_is_explained_without_being_shown(text):
    with pytest.raises(NoVerdict, match=r"http://127\.0\.0\.1:8000") as refusal:
        Service.parse(text)
    assert "pw" not in str(refusal.value)


def living(groups):
    listed = subprocess.run(["ps", "-Ao", "pgid=,stat="], capture_output=True, text=True).stdout
    rows = (line.split() for line in listed.splitlines())
    return [group for group, state in rows if group in groups and not state.startswith("Z")]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_behind_when_it_is_stopped_with_a_process_frozen(program, tmp_path, ending):
    pids, folder = tmp_path / "pids", tmp_path / "tmp"
    folder.mkdir()
    pids.touch()
    test = subprocess.Popen(
        [*MODULE, "--trial", "1:frozen", "--", *program("lingers", pids)],
        env=os.environ | {"TMPDIR": str(folder)},
        stderr=subprocess.PIPE,
        text=True,
    )
    until(lambda: "resumed" in pids.read_text())
    groups = pids.read_text().split()
    assert len(living(groups)) == 4
    test.send_signal(ending)

    assert "Traceback" not in test.communicate()[1]
    until(lambda: not living(groups))
    if ending != signal.SIGKILL:
        assert test.returncode == 128 + ending
        assert not list(folder.iterdir())


def test_it_needs_nothing_but_its_own_files_and_the_standard_library(program, tmp_path):
    source, copy = Path(__file__).parents[3] / "settlement", tmp_path / "settlement"
    shutil.copytree(source / "extras/crashtest/harness", copy / "extras/crashtest/harness")
    shutil.copy(source / "crashtest.py", copy)
    command = [sys.executable, "-SP", *MODULE[1:], "--trial", "1:reply_held:forgotten", "--"]
    assert "Passed" in run([*command, *program("correct")], PYTHONPATH=str(tmp_path)).stdout


def test_both_commands_take_the_same_options():
    helps = [run([*command, "--help"]).stdout for command in (MODULE, COMMAND)]
    ours, theirs = (set(re.findall(r"--[a-z-]+", each)) for each in helps)
    assert ours == theirs > {"--service", "--resume", "--json"}
