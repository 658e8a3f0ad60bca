"""Each lesson, with both agents in real processes. They check themselves; so do these tests."""

from importlib import import_module

import pytest

from settlement.errors import SettlementError
from settlement.extras.drill.stage import stage
from settlement.extras.workshop import lessons
from settlement.extras.workshop.bench import Bench

OUTCOMES = {
    "recursion-limit": "After resume 3 38 8",
    "approval": "Stripe's refunds GBP 50.00 GBP 25.00",
    "unwind": "Receipts mailed 1 0",
    "drain": "claimed, drained, claimed, finished",
    "support-agent": "Model calls 4 2",
}


@pytest.fixture(scope="module")
def scene():
    with stage() as scene:
        yield scene


def teach(name, scene, screen):
    import_module(f"{lessons.__name__}.{name.replace('-', '_')}").teach(scene, screen)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name == "support-agent"))
        for name in lessons.LIVE
    ],
)
def test_a_lesson_goes_as_narrated(name, scene, screen):
    teach(name, scene, screen)
    shown = screen.console.file.getvalue()
    assert OUTCOMES[name] in " ".join(shown.split())
    assert max(map(len, shown.splitlines())) < 80


@pytest.mark.slow
def test_a_lesson_fails_when_the_records_say_otherwise(scene, screen, monkeypatch):
    monkeypatch.setattr(Bench, "pass_the_weekend", lambda bench: None)
    with pytest.raises(SettlementError, match=r"did not go as narrated\. Stripe's refunds"):
        teach("approval", scene, screen)
    assert "Read: " not in screen.console.file.getvalue()
