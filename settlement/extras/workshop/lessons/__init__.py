"""The lessons, in teaching order. Each live one is a module with a `teach(stage, screen)`."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from settlement.extras.workshop.screen import Screen

TITLES = {
    "double-charge": "The double charge",
    "expired-key": "The key that expired over a weekend",
    "recursion-limit": "The recursion limit that reaches 38",
    "approval": "The approval and the refund that come back",
    "zombie": "The zombie worker",
    "unwind": "A kill during the unwind",
    "drain": "Drain against kill",
    "support-agent": "A support agent with tools",
}
IN_THE_LAB = {"double-charge": 1, "expired-key": 2, "zombie": 4}
"""The lessons that students do themselves, each with its step."""
LIVE = [name for name in TITLES if name not in IN_THE_LAB]


def teach(screen: "Screen", names: Sequence[str]) -> None:
    from settlement.extras.drill.stage import stage  # Listing the lessons needs none of this.
    from settlement.extras.workshop.month import SANDBOX_NOTICE

    screen.say(SANDBOX_NOTICE, "dim")
    with stage() as scene:
        for name in names:
            screen.say()
            screen.title(f"Lesson {list(TITLES).index(name) + 1}: {TITLES[name]}")
            import_module(f"{__name__}.{name.replace('-', '_')}").teach(scene, screen)
