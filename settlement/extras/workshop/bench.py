"""Two agents, two customers and one sandbox. Every fault strikes both alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest

from providers.sandbox import Charge, Operation, Refund
from settlement.billing.money import spoken
from settlement.errors import SettlementError
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage
from settlement.extras.workshop import checkpoint_only, practice
from settlement.extras.workshop.checkpoint_only import Bill, Graph
from settlement.extras.workshop.desk import Desk
from settlement.extras.workshop.rival import Rival
from settlement.extras.workshop.screen import Cell, Screen

ACCOUNT = "bakery"
OWED_MINOR = 6000
"""What the sample month comes to for that account."""
OWED = spoken(OWED_MINOR, "GBP")

_CUSTOMERS = ("cus_cafe", "cus_bakery")
_EMAILS = ("cafe@example.com", "bakery@example.com")

Pair = tuple[object, object]
"""The checkpoint-only agent's, then ours."""


@dataclass(frozen=True)
class Fact:
    label: str
    measured: Pair
    narrated: Pair
    evidence: tuple[Sequence[str], Sequence[str]] = ((), ())


class Bench:
    def __init__(self, stage: Stage, screen: Screen, settings: str = "") -> None:
        self.screen, self.sandbox = screen, stage.sandbox
        self.sandbox.reset()
        self.desk = Desk(stage.workspace(practice.config(settings)))
        for kind in ("accounts", "subscriptions", "usage"):
            self.desk.load(kind, [row for row in practice.rows(kind) if row["account"] == ACCOUNT])
        self.rival = self.rival_of(checkpoint_only.billing)

    def rival_of(self, graph: Callable[[], Graph], recursion_limit: int = 25) -> Rival:
        rival = Rival(self.desk.workspace, graph, recursion_limit)
        rival.set_up()
        return rival

    # What happens to both

    def bill(self) -> tuple[Fork, Fork]:
        key = f"cafe/{practice.MONTH}"
        bill = Bill(key=key, customer=_CUSTOMERS[0], email=_EMAILS[0], amount_minor=OWED_MINOR)
        return Fork(self.rival.run, bill), self.desk.run()

    def hold_replies(
        self, operation: Operation, start: Callable[[], tuple[Fork, Fork]]
    ) -> tuple[Fork, Fork]:
        """Return once Stripe has acted for both, and has answered neither."""
        self.sandbox.fault(operation, "hold_after", 2)
        workers = start()
        self.sandbox.wait_for_held(2)
        return workers

    def pass_the_weekend(self) -> None:
        self.sandbox.advance(timedelta(days=3))

    def resume(self, rival: Rival | None = None) -> Pair:
        return self.finish(Fork((rival or self.rival).run), self.desk.run())

    def finish(self, theirs: Fork, ours: Fork) -> Pair:
        """Wait for both, and return how each says that it ended."""
        return theirs.result(), " and ".join(ours.result())

    # What the receivers recorded

    def payments(self, *narrated: int) -> Fact:
        return _money("Stripe's payments", self.sandbox.records().paid, narrated)

    def refunds(self, *narrated: int) -> Fact:
        return _money("Stripe's refunds", self.sandbox.records().refunds, narrated)

    def receipts(self, theirs: int, ours: int) -> Fact:
        mails = [mail for mail in self.sandbox.records().mails if mail.kind in (None, "receipt")]
        got = [sum(mail.recipient == email for mail in mails) for email in _EMAILS]
        return Fact("Receipts mailed", (got[0], got[1]), (theirs, ours))

    def compare(self, *facts: Fact) -> None:
        """Show what was measured, and stop the lesson unless that is what it teaches."""
        rows: list[list[Cell]] = []
        for fact in facts:
            theirs, ours = map(str, fact.measured)
            differ = theirs != ours
            rows.append([fact.label, (theirs, "red" * differ), (ours, "green" * differ)])
            for left, right in zip_longest(*fact.evidence, fillvalue=""):
                rows.append(["", (left, "dim"), (right, "dim")])
        self.screen.say()
        self.screen.table((" " * 18, f"{'Checkpoints only':<25}", "Settlement"), rows)
        for fact in facts:
            if fact.measured != fact.narrated:
                raise SettlementError(
                    f"The lesson did not go as narrated. {fact.label}: expected {fact.narrated}, "
                    f"and measured {fact.measured}. Unless you changed an agent, please report it."
                )


def _money(label: str, moves: Sequence[Charge | Refund], narrated_minor: Sequence[int]) -> Fact:
    sides = [[move for move in moves if move.customer == customer] for customer in _CUSTOMERS]
    theirs, ours = (spoken(sum(move.amount_minor for move in side), "GBP") for side in sides)
    left, right = (
        [f"{move.id[:11]}  {spoken(move.amount_minor, 'GBP')}" for move in side] for side in sides
    )
    narrated = spoken(narrated_minor[0], "GBP"), spoken(narrated_minor[1], "GBP")
    return Fact(label, (theirs, ours), narrated, (left, right))
