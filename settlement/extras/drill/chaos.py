"""Faults at random, then calm, then the judge. In rounds, so that every kill finds live work."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import get_args

from psycopg.rows import dict_row

from providers.sandbox.faults import FaultKind, Operation
from settlement.bills.open import open_month
from settlement.config import Workspace
from settlement.database.connect import open_database
from settlement.errors import SettlementError
from settlement.extras.drill import (
    bank_moves,  # noqa: F401 - It adds to `moves`.
    cases,
    clerk,
    evidence,
    moves,
    operator,
    promises,
)
from settlement.extras.drill.cases import Case
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.havoc import LEASE_SECONDS, LONG_WEEKEND, Blow, Havoc
from settlement.extras.drill.points import SERVED_BY
from settlement.extras.drill.stage import Stage
from settlement.extras.drill.terminal import Main, Reply, Terminal
from settlement.extras.drill.webhooks import App, running_app

Strike = Callable[[Havoc, Fork], None]

_ACCOUNTS = 40
_MOST_KILLS_A_ROUND = 150
"""A sound round runs out of work first. This ends one whose bills go round in circles."""
_MOST_CALM_RUNS = 4
"""A slow payment that is cancelled, billed again and refunded has to wait more than once."""
_OPERATOR_ACCOUNTS = 4
_COMMANDS_KILLED = 0.3
_MAIL = [kind for kind, receiver in SERVED_BY.items() if receiver == "mail"]

_FAULTS: tuple[tuple[Operation, FaultKind, float], ...] = (
    ("stripe", "drop_before", 0.02),
    ("stripe", "drop_after", 0.04),
    ("stripe", "rate_limit", 0.03),
    ("stripe", "error_before", 0.02),
    ("stripe", "error_after", 0.02),
    ("stripe", "error_late", 0.01),
    ("mail", "drop_before", 0.02),
    ("mail", "drop_after", 0.04),
    ("mail", "defer", 0.03),
    ("model", "drop_after", 0.04),
    ("model", "rate_limit", 0.03),
    ("model", "error_before", 0.02),
)


@dataclass(frozen=True)
class Climate:
    """What a round is like.

    A refund, or a relay's mail, is only safe while its receiver remembers the key for as long
    as it says it does. A charge is safe regardless, so only charges have keys expire early.
    """

    money_goes_back: bool
    relay_dedupes: bool
    keys: Strike | None
    """How keys come to expire."""


_CLIMATES = (
    Climate(money_goes_back=True, relay_dedupes=False, keys=Havoc.long_weekend),
    Climate(money_goes_back=True, relay_dedupes=True, keys=None),
    Climate(money_goes_back=True, relay_dedupes=True, keys=Havoc.long_weekend),
    Climate(money_goes_back=False, relay_dedupes=False, keys=Havoc.expire_keys),
)


@dataclass
class Tally:
    figures: Counter[str] = field(default_factory=Counter)
    killed_in: Counter[str] = field(default_factory=Counter)
    """Threads that a killed worker had claimed, by the node that they had last entered."""
    waiting: Counter[str] = field(default_factory=Counter)
    """What was left for a person."""

    def add(self, other: "Tally") -> None:
        self.figures += other.figures
        self.killed_in += other.killed_in
        self.waiting += other.waiting


@dataclass
class Round:
    seed: int
    number: int
    cases: list[Case]
    schedule: list[Blow] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    trail: dict[str, object] = field(default_factory=dict)
    """If it failed: what the ledger and the sandbox logged."""

    def save(self, folder: Path) -> Path:
        path = folder / f"chaos-seed-{self.seed}-round-{self.number}.json"
        facts = vars(self) | {
            "tally": vars(self.tally),
            "cases": [asdict(case) for case in self.cases],
            "schedule": [asdict(blow) for blow in self.schedule],
        }
        try:
            path.write_text(json.dumps(facts, indent=1, default=str), encoding="utf-8")
        except OSError as error:
            raise SettlementError(
                f"{self.problems[0]} The schedule could not be saved as {path}: {error.strerror}. "
                "Run it again from a folder that you can write to."
            ) from None
        return path


def rounds(stage: Stage, main: Main, kills: int, seed: int) -> Iterator[Round]:
    """Until that many workers have been killed, or a round fails."""
    number = 0
    while kills > 0:
        number += 1
        with running_app(seed) as app:
            played = _play(stage, app, min(kills, _MOST_KILLS_A_ROUND), seed, number)
        if number % len(_CLIMATES) == 1 and not played.problems:
            _operate(stage, main, played)
        yield played
        if played.problems:
            return
        kills -= played.tally.figures["kill"]


def _play(stage: Stage, app: App, most_kills: int, seed: int, number: int) -> Round:
    dice, climate = random.Random(f"{seed} {number}"), _CLIMATES[(number - 1) % len(_CLIMATES)]
    played = Round(seed, number, [_case(f"a{n:02}", dice, climate) for n in range(_ACCOUNTS)])
    config = cases.config(lease_seconds=LEASE_SECONDS, relay_dedupes=climate.relay_dedupes)
    workspace = app.with_secret(stage.workspace(config + app.config))
    asyncio.run(_open(stage, workspace, played.cases))
    stage.sandbox.configure(latency_seconds=0.02)
    for operation, kind, probability in _FAULTS:
        stage.sandbox.chaos(operation, kind, probability, dice.getrandbits(32))

    havoc = Havoc(stage, workspace, played.cases, dice)
    blows: dict[Strike, int] = {Havoc.kill: 85, Havoc.freeze: 9, Havoc.restart_postgres: 2}
    if climate.keys:
        blows[climate.keys] = 4
    while havoc.counts["kill"] < most_kills and (victim := havoc.find_victim()):
        dice.choices(list(blows), list(blows.values()))[0](havoc, victim)
        havoc.upset_temporal()
    havoc.stop()

    played.schedule, played.problems = havoc.schedule, list(havoc.crashes)
    if not havoc.counts["kill"]:
        played.problems.append("No worker was ever found at work, so none was killed.")
    in_doubt = [] if climate.relay_dedupes else [*_MAIL]
    if havoc.counts["long_weekend"]:
        in_doubt += [*_MAIL, "refund", "refund_rest"]
    found = _calm(stage, app, workspace, played, havoc.documents, in_doubt)
    played.tally = _tally(played, found)
    played.tally.figures["webhooks"] = len(dict(app.accepted))
    played.tally.figures["webhooks_repeated"] = len(app.accepted) - len(dict(app.accepted))
    if played.problems:
        played.trail = _trail(workspace, found)
    stage.discard(workspace)
    return played


def _operate(stage: Stage, main: Main, played: Round) -> None:
    """Several months in any order, a move for each kill. A killed command is typed again."""
    dice, figures = random.Random(f"{played.seed} {played.number} operator"), played.tally.figures
    workspace = stage.workspace(operator.CONFIG)
    terminal = Terminal(main, workspace)

    def type_line(line: str) -> Reply:
        if line.split()[0] not in ("status", "import") and dice.random() < _COMMANDS_KILLED:
            if reply := terminal.type_and_kill(line, after_seconds=dice.uniform(0, 0.4)):
                return reply
            figures["commands_killed"] += 1
            person.diary.append(f"# Killed: {line}")
        return terminal.type(line)

    person = operator.Operator(type_line, workspace, stage.sandbox, _OPERATOR_ACCOUNTS)
    try:
        for _ in range(figures["kill"]):
            moves.play(person, dice.choice)
            figures["moves"] += 1
        person.settle()
        found = list(person.judge())
    except operator.Broken as broken:
        found = [str(broken)]
    if found:
        played.problems += [f"Promise 7, {what}" for what in found]
        played.trail = {"diary": person.diary, "sandbox": asdict(stage.sandbox.records())}
    terminal.close()
    stage.discard(workspace)


def _case(account: str, dice: random.Random, climate: Climate) -> Case:
    card = dice.choices(get_args(cases.Card), weights=(7, 1, 2, 1))[0]
    if card == "none":
        return Case(account, card, has_credit=dice.random() < 0.25)
    if dice.random() < 0.04:
        return Case(account, note="rejected")
    if card == "works" and dice.random() < 0.2:
        return Case(account, has_credit=dice.random() < 0.25, leaves_early=True)
    goes_back = climate.money_goes_back
    refunds_minor = dice.choice(((), (), (1000,), (3000, 1500), (7000, 7000, 2500)))
    if card != "expired" and dice.random() < 0.2:
        refunds_minor = refunds_minor if goes_back else ()
        return Case(account, card, dice.random() < 0.15, refunds_minor=refunds_minor, signs=True)
    cancel = dice.choice((*[None] * 4, *get_args(cases.Cancel))) if goes_back else None
    return Case(
        account,
        card=card,
        declines_once=card != "expired" and dice.random() < 0.15,
        note="approved" if dice.random() < 0.3 else None,
        has_credit=dice.random() < 0.25,
        refunds_minor=refunds_minor if goes_back and card != "expired" else (),
        refunds_by_message=dice.random() < 0.2,
        cancel=cancel,
        rebill=cancel is not None and dice.random() < 0.6,
    )


async def _open(stage: Stage, workspace: Workspace, accounts: list[Case]) -> None:
    await cases.sign_up(workspace, stage.sandbox, accounts)
    async with open_database(workspace) as database:
        for case in accounts:  # A run for the whole month comes later, and may race a day's bill.
            period = cases.SIGNING_DAY if case.signs else cases.MONTH
            await open_month(database, workspace.settings, period, account=case.account)


def _calm(
    stage: Stage,
    app: App,
    workspace: Workspace,
    played: Round,
    seen: set[evidence.Document],
    in_doubt: list[str],
) -> evidence.Evidence:
    """Stop the faults, and let days pass between ordinary runs until all is well."""
    stage.sandbox.clear_faults()
    stage.sandbox.configure(latency_seconds=0)
    for _ in range(_MOST_CALM_RUNS):
        app.recover(workspace)
        run = Fork(clerk.see_through, workspace, played.cases)
        if run.wait():
            played.problems.append(f"With the faults stopped, a run failed. {run.error}")
        found = asyncio.run(evidence.gather(workspace, stage.sandbox.records(), seen))
        if not (breaches := [*promises.check(found, played.cases, in_doubt), *app.judge(found)]):
            break
        stage.sandbox.advance(LONG_WEEKEND)
    played.problems += map(str, breaches)
    return found


def _tally(played: Round, found: evidence.Evidence) -> Tally:
    records = found.records
    kills = [blow for blow in played.schedule if blow.action == "kill"]
    faults = Counter(request.fault for request in records.requests)
    figures = Counter(
        lost=faults["drop_before"] + faults["drop_after"],
        throttled=faults["rate_limit"] + faults["defer"],
        broken=faults["error_before"] + faults["error_after"] + faults["error_late"],
        rounds=1,
        accounts=len(played.cases),
        kills_mid_work=sum(bool(kill.interrupted) for kill in kills),
        charges=len(records.paid),
        declines=sum(charge.status == "failed" for charge in records.charges),
        refunds=len(records.refunds),
        mails=len(records.mails),
        invoices=sum(each.kind == "invoice" for each in found.documents),
        cancelled=sum(thread.state == "cancelled" for thread in found.threads),
        approvals=sum(thread.approvals for thread in found.threads),
    )
    return Tally(
        figures + Counter(blow.action for blow in played.schedule),
        killed_in=Counter(node for kill in kills for node in kill.interrupted.values()),
        waiting=Counter(f"{need.kind}: {need.cause}" for need in found.needs),
    )


def _trail(workspace: Workspace, found: evidence.Evidence) -> dict[str, object]:
    trail: dict[str, object] = {"sandbox": asdict(found.records)}
    with evidence.connect(workspace) as connection:
        for table in ("threads", "thread_log", "effects", "effect_log", "messages", "workers"):
            cursor = connection.cursor(row_factory=dict_row)
            trail[table] = cursor.execute(f"SELECT * FROM {table}").fetchall()
    return trail
