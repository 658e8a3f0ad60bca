"""Named places beside each commit and call, where a drill kills the process.

They are inert unless code in this process arms them: no setting or variable can.
"""

from collections.abc import Callable
from typing import Literal

Moment = Literal[
    "before_intent",
    "after_intent",
    "reply_held",
    "after_reply",
    "after_outcome",
    "after_checkpoint",
]
Trigger = Callable[[str, str, Moment], None]

_trigger: Trigger | None = None


def arm(trigger: Trigger | None) -> None:
    """Call `trigger(thread id, kind of effect, moment)` at every point from now on."""
    global _trigger
    _trigger = trigger


def reach(thread_id: str, kind: str, *moments: Moment) -> None:
    """Pass these kill points.

    `reply_held` comes just before a call, or just before the commit of a local change.
    """
    if _trigger:
        for moment in moments:
            _trigger(thread_id, kind, moment)
