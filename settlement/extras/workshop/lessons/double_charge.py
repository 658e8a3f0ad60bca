"""A node that is killed runs again from the top."""

from settlement.extras.drill.stage import Stage
from settlement.extras.workshop.bench import OWED, OWED_MINOR, Bench
from settlement.extras.workshop.screen import Screen


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        f"Two agents each bill a customer {OWED}. Both checkpoint to Postgres after every node. "
        "The first trusts its checkpoints, and lets each call have a fresh idempotency key, as "
        "Stripe's SDK does by default."
    )
    bench = Bench(stage, screen)

    screen.step("Both charge. Stripe takes the money, and holds back its replies.")
    workers = bench.hold_replies("confirm", lambda: bench.bill(key=None))

    screen.step("Kill both.")
    screen.kill(*workers)
    bench.compare(bench.payments(OWED_MINOR, OWED_MINOR), bench.memory("charge", "confirm"))

    screen.step("Resume both, at once.")
    bench.resume()
    bench.compare(bench.payments(2 * OWED_MINOR, OWED_MINOR), bench.receipts(1, 1))

    screen.moral(
        "A checkpoint is written after a node, so it can't tell a charge that never began from "
        "one whose reply was lost. Settlement commits its intent before the call. On resume it "
        "finds the outcome unknown, and asks Stripe.",
        "settlement/ledger/effects.py",
    )
