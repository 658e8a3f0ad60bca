"""The lab: each solution passes its step, and the answer to the step before does not."""

import re
import shlex

import pytest

from settlement.extras.workshop.lab.command import AGENTS
from settlement.extras.workshop.lab.grading import grader
from settlement.extras.workshop.lab.steps import STEPS

# The trial that each step adds, and what it shows of the agent from the step before.
SHORTFALLS = {
    1: ("start", "1:reply_held:honoured", "with no Idempotency-Key"),
    2: ("solution_1", "1:reply_held:forgotten", "the receiver had forgotten"),
    3: ("solution_2", "2:reply_held:honoured", "SMTP mail was accepted twice"),
    4: ("solution_3", "1:frozen:forgotten", "the frozen process woke"),
}


@pytest.fixture(scope="module")
def grade():
    with grader() as ready:
        yield ready.grade


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_a_step_needs_its_solution(grade, step):
    solved = grade(AGENTS / f"solution_{step}.py", STEPS[step].trials)
    assert solved.passed, solved.report.text()

    before, trial, cause = SHORTFALLS[step]
    assert trial in [each.trial for each in solved.report.trials]
    unsolved = grade(AGENTS / f"{before}.py", [trial])
    assert not unsolved.passed
    assert cause in unsolved.report.failures[0].cause


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "shortcut", "objection"),
    [
        ("    agent.invoke(", "    resuming and exit(3)\n    agent.invoke(", "exited 3"),
        ('shop.charge(state["order"], "60.00")', '"free"', "one charge"),
    ],
)
def test_giving_up_is_no_answer(grade, tmp_path, line, shortcut, objection):
    agent = tmp_path / "agent.py"
    agent.write_text((AGENTS / "start.py").read_text().replace(line, shortcut))
    graded = grade(agent, ["1:request_held:honoured"])
    assert graded.report.passed
    assert not graded.passed
    assert objection in graded.objection


def test_the_agent_is_handed_out_and_never_over_a_students_work(office):
    assert "To get one, run: settlement lab 'my lab'" in office.cli("lab 'my lab' 1", 1).err
    assert "Step 4: The zombie worker" in office.cli("lab 'my lab'").out
    agent = office.folder / "my lab/agent.py"
    assert agent.read_text() == (AGENTS / "start.py").read_text()
    agent.write_text("mine")
    office.cli("lab 'my lab'")
    assert agent.read_text() == "mine"
    assert "Can't write" in office.cli("lab 'my lab/agent.py'", 1).err
    office.cli("lab 'my lab' 5", 2)


@pytest.mark.slow
def test_a_student_fails_a_step_mends_the_agent_and_repeats_the_trial(office):
    office.cli("lab mine")
    failed = office.cli("lab mine 1", 1).out
    assert "REPEATED" in failed
    assert max(map(len, failed.splitlines())) < 80

    agent = office.folder / "mine/agent.py"
    agent.write_text(agent.read_text().replace('"60.00")', '"60.00", key=state["order"])'))
    repeat = shlex.split(re.search(r"Repeat it:\n(.*)", failed)[1])
    assert "Now grade the whole step" in office.cli(shlex.join(repeat[1:])).out
    assert "Step 1 is passed" in office.cli("lab mine 1").out


@pytest.mark.parametrize(("lesson", "step"), [("double-charge --step", 1), ("2", 2), ("zombie", 4)])
def test_a_lesson_that_the_lab_teaches_points_to_its_step(office, lesson, step):
    assert f"settlement lab my-lab {step}" in office.cli(f"demo {lesson}").out
