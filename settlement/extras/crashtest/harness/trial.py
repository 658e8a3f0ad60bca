"""One job, from its start to the end of its last resume, with at most one fault."""

import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from secrets import token_hex
from tempfile import TemporaryDirectory
from threading import Event

from settlement.extras.crashtest.harness.effects import Effect
from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.plan import REPORTED, Plan, Strike
from settlement.extras.crashtest.harness.processes import Process
from settlement.extras.crashtest.harness.proxy import listening
from settlement.extras.crashtest.harness.redaction import Redactor
from settlement.extras.crashtest.harness.wire import Traffic, Trap, Wire


@dataclass(frozen=True)
class Record:
    """What the receivers saw of a trial, and how its last processes ended."""

    traffic: Traffic
    exit_codes: Sequence[int]
    last_lines: Sequence[str]
    seconds: float

    def no_verdict(self, message: str) -> NoVerdict:
        quoted = "".join(f"\n  {line}" for line in self.last_lines)
        return NoVerdict(f"{message} Its output ended:{quoted}" if quoted else message)


class Trial:
    def __init__(self, plan: Plan, redactor: Redactor) -> None:
        self._plan, self._redactor = plan, redactor
        trial_id = f"t{token_hex(6)}"
        self._environment = {**plan.environment, "CRASH_TEST_ID": trial_id}
        self._wire = Wire(plan, redactor, trial_id)
        self._cleanup = ExitStack()
        self._began = time.monotonic()

    def unharmed(self) -> Record:
        with self._cleanup:
            self._set_up()
            record = self._finish("The unharmed run", self._start(self._plan.command))
        if (code := record.exit_codes[0]) not in (0, REPORTED):
            raise record.no_verdict(
                f"The program failed unharmed, with exit code {code}. It must work, and work "
                "again under a new CRASH_TEST_ID, before it can be tested."
            )
        return record

    def harmed(self, strike: Strike, effects: Sequence[Effect], unharmed: Record) -> Record:
        what = f"A resume in trial {strike}"
        with self._cleanup:
            self._set_up()
            first = self._run_into(strike, effects)
            if strike.keys == "forgotten":
                self._wire.keys.forget()
            if strike.fault == "two_resumes":
                record = self._finish(what, *self._race(unharmed.seconds))
            elif strike.fault == "frozen":
                record = self._finish(what, first, self._take_over(first, unharmed.seconds))
            else:
                return self._finish(what, self._start(self._plan.resume))
            if {0, REPORTED}.isdisjoint(record.exit_codes):  # Each may have given way.
                return self._finish(what, self._start(self._plan.resume))
            return record

    def _set_up(self) -> None:
        plan, enter = self._plan, self._cleanup.enter_context
        self._environment["CRASH_TEST_DIR"] = enter(TemporaryDirectory(prefix="crash-test-"))
        for service in plan.services:
            proxy = listening(service, self._wire.carry, plan.key_header, plan.timeout)
            self._environment[service.variable] = enter(proxy)
        self._cleanup.callback(self._wire.released.set)
        self._running = enter(ExitStack())
        self._starter = enter(ThreadPoolExecutor(1))

    def _start(self, command: Sequence[str]) -> Process:
        def start() -> Process:
            process = Process(command, self._environment)
            self._running.callback(process.kill)
            return process

        # In a thread, so that Ctrl-C can't come between starting it and noting it down.
        return self._starter.submit(start).result()

    def _run_into(self, strike: Strike, effects: Sequence[Effect]) -> Process:
        """Start the job, and return its process once that has been killed or frozen."""
        wire, started = self._wire, Event()

        def spring() -> None:
            if started.wait(self._plan.timeout):
                first.signal(signal.SIGSTOP if strike.fault == "frozen" else signal.SIGKILL)

        wire.trap = Trap(strike, effects, spring)
        first = self._start(self._plan.command)
        started.set()
        self._wait(lambda: wire.sprung or _ended(first))
        # A quick program can end between its last reply and the kill that follows it.
        if not self._wait(lambda: wire.sprung, 1):
            raise self._record(first).no_verdict(
                f"The program isn't repeatable. In trial {strike} it ended or hung before "
                f"{strike.effect.name}, which it had made unharmed. Make each run a new job: "
                "name it by CRASH_TEST_ID, and keep its files in CRASH_TEST_DIR."
            )
        if strike.fault != "frozen":
            first.kill()
        self._wait(lambda: not wire.in_flight)
        return first

    def _race(self, usual_seconds: float) -> tuple[Process, Process]:
        """Start two resumes, and hold the first to send the effect until the other has too."""
        wire = self._wire
        wire.contested = True
        pair = self._start(self._plan.resume), self._start(self._plan.resume)
        self._wait(lambda: wire.racers > 0 or any(map(_ended, pair)))
        self._wait(lambda: wire.racers > 1 or any(map(_ended, pair)), 1 + usual_seconds)
        wire.released.set()
        return pair

    def _take_over(self, frozen: Process, usual_seconds: float) -> Process:
        successor = self._start(self._plan.resume)
        # It may rightly wait for a lock that the frozen process holds, so this isn't a hang.
        self._wait(lambda: _ended(successor), self._plan.freeze + usual_seconds)
        self._wire.contested = True
        self._wire.released.set()
        frozen.signal(signal.SIGCONT)
        return successor

    def _finish(self, what: str, *processes: Process) -> Record:
        if not self._wait(lambda: all(map(_ended, processes))):
            raise self._record(*processes).no_verdict(
                f"{what} hangs: it had not ended after {self._plan.timeout:g} seconds. The "
                "program must exit when its job is done, and not wait for input or for a lock "
                "whose holder was killed. If it is only slow, raise --timeout."
            )
        self._wait(lambda: not self._wire.in_flight)
        return self._record(*processes)

    def _record(self, *processes: Process) -> Record:
        for process in processes:
            process.kill()
        return Record(
            self._wire.traffic,
            [process.exit_code() or 0 for process in processes],
            self._redactor.last_lines(processes[-1].last_words, 6),
            time.monotonic() - self._began,
        )

    def _wait(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        deadline = time.monotonic() + (self._plan.timeout if seconds is None else seconds)
        while not (met := condition()) and not self._wire.failure and time.monotonic() < deadline:
            time.sleep(0.005)
        if self._wire.failure:
            raise self._wire.failure
        return met


def _ended(process: Process) -> bool:
    return process.exit_code() is not None
