"""The demo itself: bill the sample month, kill the worker at the worst moment, and resume."""

import time

from providers.sandbox import Held, Sandbox
from settlement.billing.money import spoken
from settlement.billing.periods import Period
from settlement.errors import SettlementError
from settlement.extras.drill.forks import PATIENCE_SECONDS, Fork
from settlement.extras.drill.stage import stage
from settlement.extras.workshop import practice
from settlement.extras.workshop.desk import APPROVER, Desk
from settlement.extras.workshop.practice import MONTH
from settlement.extras.workshop.proof import prove
from settlement.extras.workshop.screen import Screen

SANDBOX_NOTICE = (
    "Stripe, mail and the model are a local sandbox, and the model's answers are scripted. "
    "No money moves. Postgres, the workers and the signals are real."
)


def show(screen: Screen) -> None:
    screen.title("Settlement: kill it anywhere, and nobody is charged twice")
    screen.say(SANDBOX_NOTICE, "dim")
    with stage() as scene:
        desk, accounts = Desk(scene.workspace(practice.config())), practice.rows("accounts")
        for kind in practice.KINDS:
            desk.load(kind, practice.rows(kind))
        kill_and_resume(screen, desk, scene.sandbox, len(accounts))
        _approve(screen, desk)
        screen.step("Count from Stripe's and the mail server's records, not from ours.")
        prove(screen, accounts, desk.bills(), scene.sandbox.records())
    screen.say()
    screen.say("Everything it started has been stopped and deleted. Try next:")
    screen.table(
        ("", ""),
        [
            [("settlement lab my-lab", "cyan"), "mend an agent that charges twice"],
            [("settlement demo --dashboard", "cyan"), "watch the kill in a browser"],
            [("settlement demo --files practice", "cyan"), "bill this month yourself"],
        ],
    )


def kill_and_resume(
    screen: Screen, desk: Desk, sandbox: Sandbox, accounts: int, *, let_through: int = 0
) -> None:
    screen.step(f"Bill {accounts} accounts in the UK and India for {Period.parse(MONTH).name}.")
    sandbox.fault("confirm", "hold_after", None, skip=let_through)
    worker = desk.run()
    held = _wait_until_stuck(desk, sandbox, worker)
    screen.detail(f"Stripe has just tried {len(held)} cards, and is holding back its replies.")

    screen.step("Kill the worker now, when money has moved and it doesn't know.")
    screen.kill(worker)
    sandbox.clear_faults()
    taken, paid = len(sandbox.records().paid), sum(b.state == "paid" for b in desk.bills())
    screen.detail(f"Stripe has taken {taken} payments. Our books show {paid}.")
    _resume(screen, desk, sandbox, {request.subject for request in held})


def _wait_until_stuck(desk: Desk, sandbox: Sandbox, worker: Fork) -> list[Held]:
    """Until every bill in hand waits on Stripe. A kill during a mail would leave it unknown."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while worker.running and time.monotonic() < deadline:
        if held := sandbox.wait_for_held(0):
            due = desk.query("SELECT id FROM threads WHERE due_at <= now()")
            if len(held) == min(len(due), desk.workspace.settings.worker.concurrency):
                return held
        time.sleep(0.05)
    worker.result(0)
    raise SettlementError("The worker ended before it could be killed. Run the demo again.")


def _resume(screen: Screen, desk: Desk, sandbox: Sandbox, in_doubt: set[str | None]) -> None:
    screen.step("Expire every idempotency key, as a weekend would, and run again.")
    sandbox.expire_keys()
    before = len(sandbox.records().requests)
    desk.run().result()
    since = [each for each in sandbox.records().requests[before:] if each.subject in in_doubt]
    asked = {request.subject for request in since if request.operation == "fetch"}
    resent = sum(request.operation == "confirm" for request in since)
    screen.detail(
        f"A new worker asked Stripe about the {len(asked)} in doubt, and sent {resent} again."
    )
    for bill in desk.bills():
        if bill.state == "unpaid":
            screen.detail(f'{bill.account} was declined: "{bill.reason}"')


def _approve(screen: Screen, desk: Desk) -> None:
    waiting = desk.approvals()
    screen.step(f"As {APPROVER}, approve the {len(waiting)} bills that wait for a person.")
    for approval in waiting:
        amount = spoken(approval.amount_minor, approval.currency)
        if approval.without_reading_minor is None:
            screen.detail(f"{approval.target.account}: {approval.question}")
        else:
            without = spoken(approval.without_reading_minor, approval.currency)
            screen.detail(
                f"{approval.target.account}: {amount}, not {without}, as the model read the note "
                f'"{approval.quotes[0]}"'
            )
        desk.approve(approval.target)
    desk.run().result()
