"""Kill a real process at a named point, expire every key, resume, and judge the result."""

import asyncio
import random
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from difflib import get_close_matches
from functools import cached_property

from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.drill import cases, clerk, evidence, promises
from settlement.extras.drill.cases import Case
from settlement.extras.drill.evidence import Document, Evidence
from settlement.extras.drill.forks import PATIENCE_SECONDS, Fork
from settlement.extras.drill.points import BUILT_IN, SERVED_BY, Tripwire
from settlement.extras.drill.promises import Breach
from settlement.extras.drill.stage import Stage
from settlement.extras.drill.webhooks import running_app
from settlement.ledger import killpoints

SCENARIOS = {
    Case("plain"): "A bill is paid",
    Case("noted", note="approved"): "A note is read, and its discount approved",
    Case("declined", card="expired"): "A card is declined",
    Case("leaver", leaves_early=True): "A discounted year is paid for, ends early, and is credited",
    Case("refunded", refunds_minor=(3000,)): "A refund is approved and made",
    Case("rebilled", has_credit=True, cancel="invoiced", rebill=True, signs=True): (
        "A day's paid bill is cancelled, then billed again"
    ),
    Case("terms", card="none"): "An invoice on terms is sent, chased, and paid by transfer",
    Case("abandoned", card="expired", cancel="invoiced"): "An unpaid bill is cancelled",
    Case("told", has_webhooks=True): "The company's app is told that a bill is paid",
}
"""Each point is drilled in the first of these that reaches it."""

_MID_CALL = ("after_intent", "reply_held", "after_reply")
_OPENING_POINTS = 8
"""How much of a recovery differs from an unharmed run, and so is worth a second kill."""


@dataclass(frozen=True)
class Drill:
    case: Case
    points: tuple[str, ...] = ()
    """The first is for the run, the next for its recovery, and so on."""
    freeze: bool = False
    """Instead of SIGKILL: SIGSTOP, let another worker take over, then SIGCONT."""
    sabotage: Callable[[], None] | None = None
    """Runs first in each of the drill's processes."""


@dataclass
class Result:
    drill: Drill
    evidence: Evidence
    breaches: list[Breach]
    mishaps: list[str] = field(default_factory=list)
    """How the drill itself went wrong, as when a point was never reached."""
    reached: list[str] = field(default_factory=list)
    """The points that the last process passed."""

    @property
    def problems(self) -> list[str]:
        return [*self.mishaps, *map(str, self.breaches)]

    @property
    def keys(self) -> set[str]:
        return {request.key for request in self.evidence.records.requests if request.key}


def run(stage: Stage, drill: Drill) -> Result:
    config = cases.config(lease_seconds=1 if drill.freeze else 30)
    if not drill.case.has_webhooks:
        workspace = stage.workspace(config)
        asyncio.run(cases.sign_up(workspace, stage.sandbox, [drill.case]))
        return _run_in(workspace, stage, drill)
    with running_app(seed=0) as app:
        workspace = app.with_secret(stage.workspace(config + app.config))
        asyncio.run(cases.sign_up(workspace, stage.sandbox, [drill.case]))
        # It is billed first, so that a kill finds only webhooks under way, and is repeatable.
        app.pause(workspace)
        Fork(clerk.see_through, workspace, [drill.case]).result()
        app.recover(workspace)
        result = _run_in(workspace, stage, drill)
        result.mishaps += app.judge(result.evidence)
        return result


def _run_in(workspace: Workspace, stage: Stage, drill: Drill) -> Result:
    mishaps: list[str] = []
    seen: set[Document] = set()
    for point in drill.points:
        mishaps += _interrupt(stage, workspace, drill, point)
        stage.sandbox.release()
        stage.sandbox.expire_keys()
        with evidence.connect(workspace) as connection:
            seen.update(evidence.documents(connection))
    if drill.case.card == "slow":
        stage.sandbox.advance(timedelta(seconds=cases.SLOW_SECONDS))
    last = Fork(_act, workspace, drill, _tripwire(stage, workspace))
    if last.wait():
        mishaps.append(f"The last run failed: {_last_words(last)}")
    found = asyncio.run(evidence.gather(workspace, stage.sandbox.records(), seen))
    stage.discard(workspace)
    breaches = promises.check(found, [drill.case], _left_in_doubt(drill.points))
    return Result(drill, found, breaches, mishaps, [] if last.exit_code else last.result())


async def _act(workspace: Workspace, drill: Drill, tripwire: Tripwire) -> list[str]:
    if drill.sabotage:
        drill.sabotage()
    killpoints.arm(tripwire)
    await clerk.see_through(workspace, [drill.case])
    return tripwire.reached


def _tripwire(stage: Stage, workspace: Workspace) -> Tripwire:
    return Tripwire(stage.sandbox.url, workspace.folder / "tripped")


def _interrupt(stage: Stage, workspace: Workspace, drill: Drill, point: str) -> Iterator[str]:
    """Yield what went wrong with the interruption itself."""
    tripwire = _tripwire(stage, workspace)
    tripwire.at, tripwire.number = point, signal.SIGSTOP if drill.freeze else signal.SIGKILL
    tripwire.mark.unlink(missing_ok=True)
    victim = Fork(_act, workspace, drill, tripwire)
    if drill.freeze:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while victim.running and not tripwire.mark.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        Fork(_act, workspace, drill, _tripwire(stage, workspace)).result()
        victim.signal(signal.SIGCONT)
    code = victim.wait()
    if not tripwire.mark.exists():
        yield f"{point} was never reached. {_last_words(victim) if code else ''}".strip()
    elif code != (0 if drill.freeze else -signal.SIGKILL):
        yield f"At {point}, the process did not end as it should: {_last_words(victim)}"


def _last_words(fork: Fork) -> str:
    return fork.error.strip().splitlines()[-1] if fork.error else f"exit code {fork.exit_code}."


def _left_in_doubt(points: Sequence[str]) -> set[str]:
    """A receiver that can't be asked, killed in mid-call. Stripe can always be asked."""
    parts = (point.rpartition(".") for point in points)
    return {
        kind
        for kind, _, moment in parts
        if moment in _MID_CALL and SERVED_BY.get(kind) in ("mail", None)
    }


class Survey:
    """An unharmed run of each scenario. Whatever they reach is a kill point, a fork's steps too."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._unharmed: dict[Case, Result] = {}

    def unharmed(self, case: Case) -> Result:
        if case not in self._unharmed:
            self._unharmed[case] = run(self._stage, Drill(case))
        if problems := self._unharmed[case].problems:
            raise SettlementError(
                f"The scenario {case.account!r} fails with nothing killed. {problems[0]}"
            )
        return self._unharmed[case]

    @cached_property
    def points(self) -> dict[str, Case]:
        found: dict[str, Case] = {}
        for case in SCENARIOS:
            reached = self.unharmed(case).reached
            kinds = [point.rpartition(".")[0] for point in reached]
            for point in sorted(reached, key=lambda each: kinds.index(each.rpartition(".")[0])):
                found.setdefault(point, case)
        if missing := [point for point in BUILT_IN if point not in found]:
            raise SettlementError(f"No scenario reaches {', '.join(missing)}.")
        return found

    def drill(self, *points: str) -> Result:
        for case in SCENARIOS:
            if set(points) <= set(self.unharmed(case).reached):
                return self._drill(case, *points)
        for point in points:
            if point not in self.points:
                close = get_close_matches(point, self.points, 1)
                hint = f"Did you mean {close[0]}? " if close else ""
                raise SettlementError(
                    f"There is no kill point {point!r}. {hint}"
                    "To see them all, run: settlement drill --list"
                )
        raise SettlementError(
            f"No one scenario reaches {' and '.join(points)}. "
            "To see which reaches what, run: settlement drill --list"
        )

    def pairs(self, number: int, seed: int) -> Iterator[Result]:
        """Kill at one point, and then early in the recovery. No pair comes twice."""
        dice = random.Random(seed)
        firsts = dict(self.points)
        seconds: dict[str, list[str]] = {}
        while number and firsts:
            first, case = dice.choice(list(firsts.items()))
            if first not in seconds:
                if (single := self._drill(case, first)).problems:
                    yield single
                seconds[first] = single.reached[:_OPENING_POINTS]
            if choices := seconds[first]:
                yield self._drill(case, first, choices.pop(dice.randrange(len(choices))))
                number -= 1
            else:
                del firsts[first]

    def _drill(self, case: Case, *points: str) -> Result:
        result = run(self._stage, Drill(case, points))
        for key in sorted(result.keys - self.unharmed(case).keys):
            result.mishaps.append(f"The key {key} is not one that an unharmed run uses.")
        return result
