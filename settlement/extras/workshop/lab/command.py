"""`lab`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from settlement.errors import SettlementError
from settlement.extras.crashtest.harness import cli
from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.report import wrap
from settlement.extras.workshop.lab.steps import STEPS

AGENTS = Path(__file__).with_name("agents")


def lab(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where your agent.py is, or goes.")],
    step: Annotated[
        int | None,
        typer.Argument(metavar="[STEP]", min=1, max=len(STEPS), help="The step to grade."),
    ] = None,
    solution: Annotated[
        bool, typer.Option("--solution", help="Put the step's solution in DIR, and grade that.")
    ] = False,
    trials: Annotated[
        list[str] | None, typer.Option("--trial", metavar="NAME", help="Run only this trial.")
    ] = None,
) -> None:
    """Mend a small agent in four steps, each graded by the crash test.

    With no STEP, it puts agent.py in DIR, unless one is there, and lists the steps. Edit that
    file, and then give a step's number to have it graded.

    Example: settlement lab my-lab 1
    """
    command = ["settlement", "lab", str(folder)]
    if step is None:
        if solution or trials:
            raise typer.BadParameter("Give the step's number too.")
        _hand_out("start.py", folder / "agent.py")
        print(f"Your agent is {folder / 'agent.py'}.")
        for number in STEPS:
            print(f"\n{_task(number)}")
        return print(f"\nSee it fail, and then mend it: {shlex.join([*command, '1'])}")

    agent = folder / (f"solution_{step}.py" if solution else "agent.py")
    if solution:
        _hand_out(agent.name, agent)
    if not agent.is_file():
        raise SettlementError(f"There is no {agent}. To get one, run: {shlex.join(command)}")
    print(f"{_task(step)}\n\nGrading {agent}.\n", flush=True)
    again = [*command, str(step), *["--solution"] * solution]
    if not _grade(agent, trials or list(STEPS[step].trials), again):
        print(f"Step {step} is not passed yet.")
        raise typer.Exit(1)
    if trials:
        return print(f"Now grade the whole step: {shlex.join(again)}")
    if step + 1 in STEPS:
        return print(f"Step {step} is passed. Next: {shlex.join([*command, str(step + 1)])}")
    return print(f"Step {step} is passed, and that is the whole lab.")


def _task(number: int) -> str:
    return wrap(f"Step {number}: {STEPS[number].title}\n  {STEPS[number].task}")


def _hand_out(name: str, to: Path) -> None:
    """Never over a student's own work."""
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        if not to.exists():
            to.write_bytes((AGENTS / name).read_bytes())
    except OSError as error:
        raise SettlementError(f"Can't write {to}: {error.strerror}. Name another folder.") from None


def _grade(agent: Path, trials: list[str], again: list[str]) -> bool:
    from settlement.extras.workshop.lab.grading import grader  # Handing out needs no Postgres.

    try:
        with cli.at_a_terminal(), grader() as ready:
            grade = ready.grade(agent, trials, cli.show_progress)
    except NoVerdict as error:
        print(wrap(f"No verdict. {error}"))
        return False
    results = [replace(t, repeat=[*again, "--trial", t.trial]) for t in grade.report.trials]
    print(replace(grade.report, trials=results).text(colour=cli.in_colour()))
    if grade.objection:
        print(wrap(grade.objection))
    return grade.passed
