"""The real command line in real processes, forked from a warm one to skip seconds of imports."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "tests.support.processes",
        "settlement.agent.start",
        *(f"settlement.cli.{name}" for name in ("approve", "cancel", "refund", "resolve", "run")),
        "settlement.documents.pdf",
        "settlement.importing.files",
        "langchain_openai",
        "tests.support.warm",
    ]
)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    """`prepare` is a picklable callable that runs in the new process before the command."""

    def __init__(self, arguments, folder, environment, log, prepare=None):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        self._process = _forks.Process(
            target=_main, args=(arguments, folder, environment, self._out, self._err, prepare)
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def running(self):
        return self._process.is_alive()

    def signal(self, number):
        os.kill(self.pid, number)

    def wait_until_frozen(self):
        status = ["ps", "-o", "state=", "-p", str(self.pid)]
        self._wait_until(lambda: subprocess.check_output(status, text=True).startswith("T"))

    def wait_for_text(self, text):
        self._wait_until(lambda: text in self._err.read_text())

    def _wait_until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert self.running and time.monotonic() < deadline, self._err.read_text()
            time.sleep(0.02)

    def kill(self):
        self.signal(signal.SIGKILL)
        assert self.wait().code == -signal.SIGKILL

    def stop(self):
        self._process.kill()
        self._process.join()

    def wait(self, timeout=150):
        self._process.join(timeout)
        assert not self.running, f"still running:\n{self._err.read_text()}"
        return Result(self._process.exitcode, self._out.read_text(), self._err.read_text())


def _main(arguments, folder, environment, out, err, prepare):
    from settlement.cli import main

    os.chdir(folder)
    # Nothing of the developer's own may point a test at a real service.
    for name in list(os.environ):
        if name.startswith(("STRIPE_", "SETTLEMENT_", "OPENAI_", "OTEL_", "LANG", "PG")):
            del os.environ[name]
    os.environ.update(environment)
    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["settlement", *arguments]
    if prepare:
        prepare()
    main()


@dataclass
class KillAt:
    """For `prepare`: SIGKILL at the first such kill point, or send another signal there."""

    kind: str
    moment: str
    number: int = signal.SIGKILL

    def __call__(self):
        from settlement.ledger import killpoints

        seen = set()

        def trigger(thread_id, kind, moment):
            if (kind, moment) == (self.kind, "after_outcome"):
                seen.add(thread_id)
            checkpoint = moment == self.moment == "after_checkpoint" and thread_id in seen
            if checkpoint or (kind, moment) == (self.kind, self.moment):
                killpoints.arm(None)
                os.kill(os.getpid(), self.number)

        killpoints.arm(trigger)


def die_after_the_gate():
    """For `prepare`: SIGKILL once the checkpoint says that `charge` is next."""
    from settlement.agent import bill

    bill.charge_once = lambda *_: signal.raise_signal(signal.SIGKILL)


def break_the_gate():
    """For `prepare`: the approval node has a bug, the first time that it runs."""
    from settlement.bills import approval

    looked = approval.seek_for_bill

    async def once(job):
        approval.seek_for_bill = looked
        raise KeyError("a bug")

    approval.seek_for_bill = once
