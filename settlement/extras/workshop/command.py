"""`demo`."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from settlement.cli.common import is_interactive
from settlement.cli.output import console, say, table
from settlement.errors import SettlementError
from settlement.extras.workshop.lessons import IN_THE_LAB, LIVE, TITLES, teach

_AUDIENCE_SECONDS = 3


def demo(
    lesson: Annotated[
        str | None,
        typer.Argument(
            metavar="[LESSON]", help="A name or number from --list.", show_default=False
        ),
    ] = None,
    list_them: Annotated[bool, typer.Option("--list", help="List the lessons.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Run every live lesson.")] = False,
    step: Annotated[bool, typer.Option("--step", help="Wait for a key before each step.")] = False,
    by_hand: Annotated[
        bool, typer.Option("--by-hand", help="Wait for you to type each `kill -9` elsewhere.")
    ] = False,
    dashboard: Annotated[
        bool, typer.Option("--dashboard", help="Go slowly, and serve the dashboard until Ctrl-C.")
    ] = False,
    files: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only copy the sample month to a folder.")
    ] = None,
) -> None:
    """See a sample month killed and resumed, with no set-up.

    It runs in a throwaway folder against a local sandbox, and uses none of your keys or data. A
    lesson puts a checkpoint-only LangGraph agent beside Settlement, under the same fault.

    Example: settlement demo approval --step
    """
    if sum([lesson is not None, list_them, every, dashboard, files is not None]) > 1:
        raise typer.BadParameter("Give only one of LESSON, --list, --all, --dashboard and --files.")
    if list_them:
        steps = {name: f"lab step {number}" for name, number in IN_THE_LAB.items()}
        rows = enumerate(TITLES.items(), 1)
        table(("", "Lesson", "", ""), ((n, *row, steps.get(row[0], "")) for n, row in rows))
        return say("\nRun one with: settlement demo approval --step")
    if files is not None:
        return _hand_out(files)
    names = LIVE if every else [] if lesson is None else [_named(lesson)]
    if lesson and names[0] in IN_THE_LAB:
        return _point_to_the_lab(names[0])
    if step and not is_interactive():
        raise SettlementError("--step waits for keys, and there is no terminal. Leave it out.")

    from settlement.extras.workshop import live, month
    from settlement.extras.workshop.screen import Screen

    screen = Screen(console(), by_hand=by_hand)
    if step or (dashboard and is_interactive()):
        screen.pause = _wait_for_a_key
    elif dashboard:
        screen.pause = lambda: time.sleep(_AUDIENCE_SECONDS)
    if names:
        return teach(screen, names)
    return live.show(screen) if dashboard else month.show(screen)


def _named(lesson: str) -> str:
    for number, name in enumerate(TITLES, 1):
        if lesson.lower() in (name, str(number)):
            return name
    raise typer.BadParameter(f"There is no lesson {lesson!r}. Choose from {', '.join(TITLES)}.")


def _point_to_the_lab(lesson: str) -> None:
    step = IN_THE_LAB[lesson]
    say(f"{TITLES[lesson]} is step {step} of the lab. To see it and mend it:")
    say("  settlement lab my-lab", "cyan")
    say(f"  settlement lab my-lab {step}", "cyan")


def _wait_for_a_key() -> None:
    prompt = "Press a key to go on."
    typer.echo(prompt, nl=False, err=True)
    typer.getchar()
    typer.echo(f"\r{' ' * len(prompt)}\r", nl=False, err=True)


def _hand_out(folder: Path) -> None:
    from settlement.extras.workshop import practice

    practice.copy_to(folder)
    say(f"Copied the sample month to {folder}.")
    say("To bill it, leave this running in a terminal:")
    say("  settlement sandbox", "cyan")
    say("In another, paste the variables that it prints, and then:")
    for line in (
        f"cd {shlex.quote(str(folder))}",
        "settlement init",
        *(f"settlement import {kind} {kind}.csv" for kind in practice.KINDS),
        f"settlement run {practice.MONTH}",
    ):
        say(f"  {line}", "cyan")
