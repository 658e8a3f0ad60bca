"""Kill Settlement on purpose, and judge what the sandbox saw."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from settlement.cli.common import ConfigOption, JsonOption, load_workspace, workspace_with_plugins
from settlement.cli.output import count, print_json, say, table, warn

if TYPE_CHECKING:
    from settlement.config import Workspace
    from settlement.extras.drill.drills import Result, Survey
    from settlement.extras.drill.stage import Stage

_COLUMNS = ("Charges", "Invoices", "Receipts", "Refunds", "Keys")
_POINT_WIDTH = 34

_CHAOS_FIGURES = {
    "kill": "Workers killed with SIGKILL",
    "kills_mid_work": "  while they had a thread claimed",
    "freeze": "Workers frozen past their lease",
    "postgres_restart": "Postgres restarts",
    "postgres_crash": "Postgres crashes",
    "temporal_restart": "Temporal crashes",
    "temporal_loss": "Temporal crashes that lost all its history",
    "long_weekend": "Outages of five days, expiring every key",
    "expire_keys": "Times every key expired early",
    "lost": "Lost requests and replies",
    "throttled": "429s and deferred mails",
    "broken": "500s",
    "rounds": "Rounds, each with a fresh database",
    "accounts": "Accounts",
    "charges": "Charges",
    "declines": "Declines",
    "invoices": "Invoices",
    "approvals": "Approvals",
    "refunds": "Refunds",
    "cancelled": "Bills cancelled",
    "mails": "Mails",
    "webhooks": "Webhooks",
    "webhooks_repeated": "  repeats, under the same id",
    "moves": "Moves by the operator, in any order",
    "commands_killed": "  commands killed, and typed again",
}


def drill(
    list_points: Annotated[bool, typer.Option("--list", help="Name every kill point.")] = False,
    at: Annotated[
        str | None,
        typer.Option(metavar="POINT[,POINT]", help="Kill there. A second kills the recovery too."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Kill at each point in turn.")] = False,
    pairs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Drill N random pairs of points.")
    ] = None,
    chaos: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Kill N workers amid other faults.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="For --pairs and --chaos.")] = 1,
    controls: Annotated[
        bool, typer.Option("--controls", help="Show that drills fail without each safeguard.")
    ] = False,
    temporal: Annotated[
        bool, typer.Option("--temporal", help="On a throwaway Temporal server, with its extra.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Kill real processes as they bill, and check every promise.

    It uses a throwaway database and sandbox, and never your data or keys. With --config, it also
    drills the steps that its plug-ins add.

    Example: settlement drill --at confirm.reply_held
    """
    if sum(map(bool, (list_points, at is not None, every, pairs, chaos, controls))) != 1:
        raise typer.BadParameter("give one of --list, --at, --all, --pairs, --chaos or --controls")
    if controls and temporal:
        raise typer.BadParameter(
            "the controls are written for the built-in engine: drop --temporal"
        )

    from settlement.extras.drill.stage import stage

    with stage(on_temporal=temporal, steps_of=_workspace_to_drill(config)) as on:
        from settlement.extras.drill.drills import (
            Survey,  # While the warm process does its imports.
        )

        if chaos:
            passed = _chaos(on, chaos, seed, as_json=as_json)
        elif controls:
            passed = _controls(on, as_json=as_json)
        elif list_points:
            return _list(Survey(on), as_json=as_json)
        else:
            survey = Survey(on)
            if at is not None:
                results: Iterable[Result] = [survey.drill(*map(str.strip, at.split(",")))]
            else:
                results = survey.pairs(pairs, seed) if pairs else map(survey.drill, survey.points)
            passed = _report(survey, results, as_json=as_json)
    raise typer.Exit(0 if passed else 1)


def _workspace_to_drill(config: Path | None) -> "Workspace | None":
    """A plug-in's step may call a real service, so it is drilled only if a person asks."""
    here = load_workspace(config) if config else workspace_with_plugins(None)
    if config or not here or any(name.startswith("SETTLEMENT_DRILL_") for name in os.environ):
        return here
    warn("Your plug-ins' steps are left out. To drill them, see docs/customising.md.")
    return None


def _list(survey: "Survey", *, as_json: bool) -> None:
    from settlement.extras.drill.drills import SCENARIOS

    if as_json:
        print_json([{"point": p, "scenario": case.account} for p, case in survey.points.items()])
    else:
        table(("Point", "Scenario"), ((p, SCENARIOS[case]) for p, case in survey.points.items()))


def _figures(result: "Result") -> dict[str, int]:
    records, documents = result.evidence.records, result.evidence.documents
    return {
        "charges": len(records.paid),
        "invoices": sum(each.kind == "invoice" for each in documents),
        "receipts": sum(each.kind == "receipt" for each in records.mails),
        "refunds": len(records.refunds),
        "keys": len(result.keys),
    }


def _facts(result: "Result") -> dict[str, object]:
    return {
        "points": result.drill.points,
        "scenario": result.drill.case.account,
        **_figures(result),
        "waiting": [need.reason for need in result.evidence.needs],
        "problems": result.problems,
    }


def _line(label: str, cells: Iterable[object], verdict: str = "", style: str | None = None) -> None:
    """Rows are printed as they come, so the columns can't be measured first."""
    figures = " ".join(f"{cell:>{len(name)}}" for name, cell in zip(_COLUMNS, cells, strict=True))
    say(f"{label:<{_POINT_WIDTH}} {figures}  {verdict}".rstrip(), style)


def _row(result: "Result") -> None:
    *earlier, last = result.drill.points
    for point in earlier:
        say(f"  {point}, then")
    verdict = "FAIL" if result.problems else "ok*" if result.evidence.needs else "ok"
    _line(f"  {last}", _figures(result).values(), verdict, "red" if result.problems else None)
    for problem in result.problems:
        say(f"    {problem}", "red")


def _report(survey: "Survey", results: Iterable["Result"], *, as_json: bool) -> bool:
    from settlement.extras.drill.drills import SCENARIOS

    done: list[Result] = []
    for result in results:
        case = result.drill.case
        if not as_json:
            if not done:
                _line("Killed at", _COLUMNS, style="bold")
            if not done or done[-1].drill.case != case:
                say(f"\n{SCENARIOS[case]}", "bold")
                _line("  (not killed)", _figures(survey.unharmed(case)).values(), style="dim")
            _row(result)
        done.append(result)
    failed = sum(bool(result.problems) for result in done)
    if as_json:
        print_json({"passed": not failed, "drills": [_facts(result) for result in done]})
        return not failed
    say()
    if any(result.evidence.needs for result in done):
        say("* Nobody can tell whether it arrived, so a person decides. It is not sent again.")
    say("Invoices are counted in our books, and all else in the sandbox's records.")
    if failed:
        say(f"{failed} of {count(len(done), 'drill')} failed.", "red")
    else:
        say(f"{count(len(done), 'drill')}, with every key expired: every promise held.", "green")
    return not failed


def _controls(on: "Stage", *, as_json: bool) -> bool:
    from settlement.extras.drill.controls import CONTROLS, try_out

    trials = []
    for control in CONTROLS:
        trials.append(trial := try_out(on, control))
        if not as_json:
            points = control.drill.points
            times = f", {len(points)} times" if len(points) > 1 else ""
            say(f"{'Frozen' if control.drill.freeze else 'Killed'} at {points[0]}{times}", "bold")
            for label, result in (("With", trial.with_it), ("Without", trial.without_it)):
                found = " ".join(result.problems) or "Every promise held."
                say(f"  {f'{label} {control.safeguard}':<29} {found}")
            say("" if trial.passed else f"  FAIL: only promise {control.promise} should break.\n")
    passed = all(trial.passed for trial in trials)
    if as_json:
        described = [
            {
                "safeguard": trial.control.safeguard,
                "passed": trial.passed,
                "with": _facts(trial.with_it),
                "without": _facts(trial.without_it),
            }
            for trial in trials
        ]
        print_json({"passed": passed, "controls": described})
    elif passed:
        say("Each drill went red without its safeguard, for the right reason.", "green")
    return passed


def _chaos(on: "Stage", kills: int, seed: int, *, as_json: bool) -> bool:
    from settlement.cli import main
    from settlement.extras.drill.chaos import Tally, rounds

    tally, problems, saved = Tally(), [], None
    for played in rounds(on, main, kills, seed):
        tally.add(played.tally)
        if problems := played.problems:
            saved = played.save(Path())
        if not as_json:
            so_far = f"{tally.figures['kill']:,} of {count(kills, 'kill')}"
            say(f"Round {played.number} {'failed' if problems else 'held'}: {so_far}.", "dim")
    figures = {n: tally.figures[n] for n in _CHAOS_FIGURES if on.temporal or "temporal" not in n}
    if as_json:
        outcome = {"passed": not problems, "seed": seed, "problems": problems, "schedule": saved}
        print_json(outcome | vars(tally) | {"figures": figures})
        return not problems
    labelled = [(_CHAOS_FIGURES[name], number) for name, number in figures.items()]
    for heading, numbers in (
        (f"Chaos, seed {seed}", labelled),
        ("Threads killed, by node", tally.killed_in.most_common()),
        ("Left for a person", tally.waiting.most_common()),
    ):
        if numbers:
            say()
            table((f"{heading:<42}", ">Count"), ((name, f"{n:,}") for name, n in numbers))
    say()
    for problem in problems:
        say(problem, "red")
    if problems:
        say(f"The schedule and the logs of the round that failed are in {saved}.")
    else:
        say("Every promise held for every account, by the sandbox's records.", "green")
    return not problems
