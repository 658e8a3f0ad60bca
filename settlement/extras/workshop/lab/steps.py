"""The steps. Each has the trials of the one before, and some more."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    title: str
    task: str
    trials: tuple[str, ...]


# No step has `after_reply`, which is a race: a grade must not depend on luck.
STEPS = {
    1: Step(
        "The double charge",
        "The agent is killed round its charge, and resumed at once. Charge exactly once.",
        ("1:*_held:honoured",),
    ),
    2: Step(
        "The key that expired over a weekend",
        "Now the resume comes on Monday, and the payment service has forgotten every key.",
        ("1:*_held",),
    ),
    3: Step(
        "The receipt that nobody can ask about",
        "Now it is killed round its receipt too. Never mail two, and never lose one in silence: "
        "exit 3 when only a person can tell.",
        ("*:*_held",),
    ),
    4: Step(
        "The zombie worker",
        "Now two resumes start at once, and a frozen worker wakes after another has taken over. "
        "Use settlement.ledger.tools, or build your own claim.",
        ("*:*_held", "*:two_resumes:forgotten", "*:frozen:forgotten"),
    ),
}
