"""`demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from settlement.cli.output import console, say


def demo(
    files: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only copy the sample month there.")
    ] = None,
) -> None:
    """Watch a sample month get killed and resumed. Needs no set-up.

    Example: settlement demo
    """
    if files is not None:
        return _hand_out(files)
    from settlement.drill.workshop import month
    from settlement.drill.workshop.screen import Screen

    return month.show(Screen(console()))


def _hand_out(folder: Path) -> None:
    from settlement.drill.workshop import practice

    practice.copy_to(folder)
    say(f"Copied the sample month to {folder}. To bill it, leave this running in a terminal:")
    say("  settlement sandbox", "cyan")
    say("In another, paste the variables that it prints, and then:")
    for line in (
        f"cd {shlex.quote(str(folder))}",
        "settlement init",
        *(f"settlement import {kind} {kind}.csv" for kind in practice.KINDS),
        f"settlement run {practice.MONTH}",
    ):
        say(f"  {line}", "cyan")


COMMANDS = (demo,)
