"""Kill points, named `kind.moment`, and the tripwire that a drill's process sets on one."""

import os
import signal
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from providers.sandbox import Sandbox
from providers.sandbox.faults import Operation
from settlement.ledger.killpoints import Moment

MOMENTS: tuple[Moment, ...] = get_args(Moment)

SERVED_BY: dict[str, Operation] = {
    "model": "model",
    "create": "create",
    "confirm": "confirm",
    "cancel": "cancel",
    "refund": "refund",
    "refund_rest": "refund",
    "receipt": "mail",
    "invoice_mail": "mail",
    "reminder": "mail",
    "payment_failed": "mail",
    "credit_note": "mail",
}
"""The kinds of effect whose reply the sandbox can hold back."""

_LOCAL = ("invoice", "credit", "drop_mail", "credit_invoice", "restore_balance")
BUILT_IN = tuple(f"{kind}.{moment}" for kind in (*SERVED_BY, *_LOCAL) for moment in MOMENTS)
"""Points are found by tracing. This list is only so that one can't go missing unnoticed."""


@dataclass
class Tripwire:
    """A trigger for `killpoints.arm`. It notes every point, and signals its process at `at`."""

    sandbox_url: str
    mark: Path
    """Created just before the signal, to tell this death from any other."""
    at: str | None = None
    number: int = signal.SIGKILL
    reached: list[str] = field(default_factory=list)
    _since_checkpoint: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def __call__(self, thread_id: str, kind: str, moment: Moment) -> None:
        if moment == "after_outcome":
            self._since_checkpoint[thread_id].append(kind)
        # A checkpoint has no kind. It counts for each effect that ended since the last one.
        is_checkpoint = moment == "after_checkpoint"
        for each in self._since_checkpoint.pop(thread_id, []) if is_checkpoint else [kind]:
            if (point := f"{each}.{moment}") not in self.reached:
                self.reached.append(point)
                if point == self.at:
                    self._trip(each, moment)

    def _trip(self, kind: str, moment: Moment) -> None:
        if moment == "reply_held" and kind in SERVED_BY:
            sandbox = Sandbox.attach(self.sandbox_url)
            sandbox.fault(SERVED_BY[kind], "hold_after")
            threading.Thread(target=self._strike_when_held, args=[sandbox], daemon=True).start()
        else:
            self._strike()

    def _strike_when_held(self, sandbox: Sandbox) -> None:
        sandbox.wait_for_held()
        self._strike()

    def _strike(self) -> None:
        self.mark.touch()
        os.kill(os.getpid(), self.number)
