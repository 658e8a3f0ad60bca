"""One round's workers, and the things that are done to them while they bill."""

import asyncio
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import psycopg
from psycopg.errors import IdleInTransactionSessionTimeout

from providers.contracts import ProviderError
from settlement.agent.start import start_worker
from settlement.billing.periods import Period
from settlement.config import Workspace
from settlement.database.connect import open_database
from settlement.errors import SettlementError
from settlement.extras.drill import clerk, evidence
from settlement.extras.drill.cases import MONTH, Case
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage

WORKERS = 3
LEASE_SECONDS = 1.0
LONG_WEEKEND = timedelta(days=5)

_MOST_STEPS_BETWEEN_BLOWS = 12
_FINISHED_SECONDS = 0.6
"""Long enough for the clerk to have made any decision that brings more work."""
_STUCK_SECONDS = 30
# With these a command gives up and says so. Anything else that ends one is a finding.
_GIVING_UP = (
    SettlementError,
    ProviderError,
    psycopg.OperationalError,
    IdleInTransactionSessionTimeout,
)


@dataclass(frozen=True)
class Blow:
    at_seconds: float
    action: str
    pid: int | None = None
    interrupted: dict[str, str] = field(default_factory=dict)
    """The threads that the process had claimed, and the node that each was in."""


class Havoc:
    def __init__(
        self, stage: Stage, workspace: Workspace, cases: Sequence[Case], dice: random.Random
    ) -> None:
        self._stage = stage
        self._workspace = workspace
        self._dice = dice
        self._connection = evidence.connect(workspace)
        self._began = time.monotonic()
        self._clerk = Fork(_keep_attending, workspace, cases)
        self._workers: list[Fork] = []
        self._thaw_at: dict[Fork, float] = {}
        self._steps, self._stepped_at = 0, self._began
        self.schedule: list[Blow] = []
        self.crashes: list[str] = []
        self.documents: set[evidence.Document] = set()

    @property
    def counts(self) -> Counter[str]:
        return Counter(blow.action for blow in self.schedule)

    def find_victim(self) -> Fork | None:
        """A busy worker, at a random instant. None once the round has run out of work.

        The gap between blows is counted in steps of work, so that a slow machine gets as far
        between them as a quick one.
        """
        due_at_step = self._steps + self._dice.randint(0, _MOST_STEPS_BETWEEN_BLOWS)
        while True:
            self._tend()
            if not self._has_work_left():
                return None
            time.sleep(self._dice.uniform(0.005, 0.06))
            if self._steps < due_at_step:
                continue
            self.documents.update(evidence.documents(self._connection))
            if busy := [w for w in self._workers if w not in self._thaw_at and self._claims(w)]:
                return self._dice.choice(busy)

    def kill(self, victim: Fork) -> None:
        # Asked at once, but a quick takeover can still come first. So this may count too few.
        victim.signal(signal.SIGKILL)
        claims = self._claims(victim)
        if victim.wait() == -signal.SIGKILL:
            self._note("kill", victim.pid, claims)
        self._bury(victim)

    def freeze(self, victim: Fork) -> None:
        victim.signal(signal.SIGSTOP)
        self._thaw_at[victim] = time.monotonic() + LEASE_SECONDS * self._dice.uniform(1.2, 3)
        self._note("freeze", victim.pid, self._claims(victim))

    def restart_postgres(self, _: Fork) -> None:
        as_a_crash = self._dice.random() < 0.5
        self._note("postgres_crash" if as_a_crash else "postgres_restart")
        self._connection.close()
        self._stage.postgres.restart(immediate=as_a_crash)
        self._connection = evidence.connect(self._workspace)
        self._stepped_at = time.monotonic()

    def upset_temporal(self) -> None:
        """Kill its server at every eighth kill. Every other time, it loses all of its history."""
        upsets = self.counts["temporal_restart"] + self.counts["temporal_loss"]
        if self._stage.temporal and self.counts["kill"] // 8 > upsets:
            self._note("temporal_loss" if upsets % 2 else "temporal_restart")
            self._stage.temporal.restart(forgetting=bool(upsets % 2))
            self._stepped_at = time.monotonic()

    def expire_keys(self, _: Fork) -> None:
        """Behind our back: the ledger still believes that Stripe knows them."""
        self._note("expire_keys")
        self._stage.sandbox.expire_keys()

    def long_weekend(self, _: Fork) -> None:
        """Everything is down for days. Keys expire, slow payments clear, and the ledger knows."""
        for worker in list(self._workers):
            self.kill(worker)
        self._note("long_weekend")
        self._stage.sandbox.advance(LONG_WEEKEND)
        self._connection.execute(
            "UPDATE effects SET resend_until = resend_until - %s WHERE status = 'unknown'",
            [LONG_WEEKEND],
        )

    def stop(self) -> None:
        """Let the frozen wake into what has happened, and then let everyone drain."""
        for worker in self._workers:
            worker.signal(signal.SIGCONT)
            worker.signal(signal.SIGTERM)
        self._clerk.kill()
        for process in (self._clerk, *self._workers):
            self._bury(process)
        self._connection.close()

    def _tend(self) -> None:
        for worker, due in list(self._thaw_at.items()):
            if time.monotonic() > due:
                del self._thaw_at[worker]
                worker.signal(signal.SIGCONT)
                self._note("thaw", worker.pid)
        for worker in [each for each in self._workers if not each.running]:
            self._bury(worker)
        while len(self._workers) < WORKERS:
            self._workers.append(Fork(self._dice.choice(_COMMANDS), self._workspace))

    def _bury(self, process: Fork) -> None:
        if process.wait() not in (0, -signal.SIGKILL, -signal.SIGTERM):
            self.crashes.append(process.error or f"Exit code {process.exit_code}.")
        self._workers = [each for each in self._workers if each is not process]
        self._thaw_at.pop(process, None)

    def _has_work_left(self) -> bool:
        [(steps, any_due)] = self._connection.execute(
            "SELECT sum(steps), bool_or(due_at <= now() OR retries > 0) FROM threads"
        )
        if steps > self._steps:
            self._steps, self._stepped_at = steps, time.monotonic()
        quiet_seconds = time.monotonic() - self._stepped_at
        return quiet_seconds < (_STUCK_SECONDS if any_due else _FINISHED_SECONDS)

    def _claims(self, worker: Fork) -> dict[str, str]:
        rows = self._connection.execute(
            """SELECT t.id, coalesce(node, 'start') FROM threads t JOIN workers w ON w.id = worker
               WHERE w.name LIKE %s""",
            [f"%:{worker.pid}"],
        )
        return dict(rows.fetchall())

    def _note(
        self, action: str, pid: int | None = None, claims: dict[str, str] | None = None
    ) -> None:
        at_seconds = round(time.monotonic() - self._began, 3)
        self.schedule.append(Blow(at_seconds, action, pid, claims or {}))


async def _run(workspace: Workspace) -> None:
    with suppress(*_GIVING_UP):
        async with start_worker(workspace) as worker:
            await worker.open_month(Period.parse(MONTH))
            await worker.work()
            await worker.watch()


async def _serve(workspace: Workspace) -> None:
    with suppress(*_GIVING_UP):
        async with start_worker(workspace) as worker:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.drain)
            await worker.serve()


_COMMANDS: tuple[Callable[[Workspace], object], ...] = (_run, _serve)
"""`settlement run` and `settlement worker`."""


async def _keep_attending(workspace: Workspace, cases: Sequence[Case]) -> None:
    while True:
        with suppress(*_GIVING_UP):
            async with open_database(workspace) as database:
                while True:
                    await clerk.attend(database, workspace.settings, cases)
                    await asyncio.sleep(0.2)
        await asyncio.sleep(0.2)
