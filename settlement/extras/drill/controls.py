"""Negative controls: take one safeguard away, and its drill must go red for that reason.

Each patch is applied inside a drill's forked process. No setting or variable can reach one.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from settlement import calls
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.extras.drill import drills
from settlement.extras.drill.cases import MODEL_CALLS_PER_BILL, Case
from settlement.extras.drill.drills import Drill, Result
from settlement.extras.drill.stage import Stage
from settlement.job import Job
from settlement.ledger import budgets, leases
from settlement.ledger.attempts import Outcome
from settlement.ledger.effects import Effect
from settlement.ledger.killpoints import reach
from settlement.ledger.leases import Claim
from settlement.ledger.presence import Presence
from settlement.ledger.sql import Sql
from settlement.payments import intents, payments, strays


async def _nothing(*_: object, **__: object) -> None:
    pass


def _without_the_ledger() -> None:
    """Call first, and write it down afterwards."""

    async def perform(claim: Claim, effect: Effect, intent: None) -> Outcome:
        outcome = await effect.send(f"{effect.identity}/1")
        reach(claim.thread_id, effect.kind, "after_reply")
        if effect.record:
            async with claim.transaction() as sql:
                await effect.record(sql, outcome)
        return outcome

    patch.object(calls, "perform", perform).start()
    patch.object(intents, "intend_to_create", _nothing).start()


def _without_the_fence() -> None:
    """Every claim has the same epoch, so a worker never learns that it was taken over."""
    fenced_claim = leases.claim

    async def claim(worker: Presence, *arguments: Any, **options: Any) -> list[Claim]:
        claims = await fenced_claim(worker, *arguments, **options)
        async with worker.database.session() as sql:
            ids = [each.thread_id for each in claims]
            await sql.run("UPDATE threads SET epoch = 2 WHERE id = ANY(%(ids)s)", ids=ids)
        return [replace(each, epoch=2) for each in claims]

    patch.object(leases, "claim", claim).start()


def _without_the_stored_intent() -> None:
    """Create and confirm in one go, and trust the idempotency key to stop a repeat."""

    async def collect(job: Job, bill: Bill, intent: None) -> None:
        provider = job.payments(bill.seller)

        async def send(key: str) -> Outcome:
            payment = await provider.create(
                f"{key}/intent",
                customer=bill.stripe_customer,
                amount_minor=bill.total_minor,
                currency=bill.currency,
                description=bill.period,
                metadata={"settlement_bill": bill.id},
            )
            await provider.confirm(key, payment.id, method=bill.payment_method or "", mandate=None)
            return Outcome("succeeded", payment.id)

        async def record(sql: Sql, outcome: Outcome) -> None:
            payments.store_intent(sql, bill.id, outcome.provider_id or "")
            payments.advance(sql, bill.id, "succeeded")
            journal.post(sql, bill.id, "received", bill.total_minor, cause=bill.id, book="stripe")

        effect = Effect(subject=bill.id, kind="confirm", request={}, send=send, record=record)
        await calls.call(job, replace(effect, resend_within=provider.key_lifetime))

    patch.object(intents, "intend_to_create", _nothing).start()
    patch.object(intents, "collect", collect).start()
    patch.object(strays, "sweep", _nothing).start()  # It goes by stored ids too.


def _without_the_budget_row() -> None:
    """Count in memory, as a recursion limit does."""
    spent: Counter[tuple[str, str]] = Counter()

    def spend(sql: Sql, name: str, scope: str, *, cap: int | None, **_: object) -> None:
        spent[name, scope] += 1
        if cap is not None and spent[name, scope] > cap:
            raise budgets.BudgetSpent(name, cap)

    patch.object(budgets, "spend", spend).start()


@dataclass(frozen=True)
class Control:
    safeguard: str
    remove: Callable[[], None]
    drill: Drill
    promise: int
    symptom: str
    """Part of the breach that must be found, and be the only one."""


CONTROLS = (
    Control(
        "the ledger",
        _without_the_ledger,
        Drill(Case("plain"), ("receipt.after_reply",)),
        promise=4,
        symptom="receipt was sent more than once",
    ),
    # The frozen worker wakes with news of a decline, after its successor's retry has gone through.
    Control(
        "the fence",
        _without_the_fence,
        Drill(Case("slow", card="slow", declines_once=True), ("confirm.after_reply",), freeze=True),
        promise=4,
        symptom="told of 2 failed payments",
    ),
    Control(
        "the stored intent id",
        _without_the_stored_intent,
        Drill(Case("plain"), ("confirm.after_reply",)),
        promise=1,
        symptom="charged 2 times",
    ),
    Control(
        "the budget row",
        _without_the_budget_row,
        Drill(Case("noted", note="approved"), ("model.after_reply",) * MODEL_CALLS_PER_BILL),
        promise=5,
        symptom="model calls on a budget",
    ),
)


@dataclass(frozen=True)
class Trial:
    control: Control
    with_it: Result
    without_it: Result

    @property
    def passed(self) -> bool:
        control, red = self.control, self.without_it
        reasons = [b.promise == control.promise and control.symptom in b.what for b in red.breaches]
        return not self.with_it.problems and not red.mishaps and reasons == [True]


def try_out(stage: Stage, control: Control) -> Trial:
    sabotaged = replace(control.drill, sabotage=control.remove)
    return Trial(control, drills.run(stage, control.drill), drills.run(stage, sabotaged))
