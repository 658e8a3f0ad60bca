"""A stable idempotency key is enough, for a day."""

from settlement.extras.drill.stage import Stage
from settlement.extras.workshop.bench import OWED, OWED_MINOR, Bench
from settlement.extras.workshop.screen import Screen


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        "From here on the checkpoint-only agent has the usual fix: a stable idempotency key, "
        f"made from the account and the month. Each customer owes {OWED}."
    )
    screen.step("Kill both while Stripe holds back its replies, and resume at once.")
    bench = Bench(stage, screen)
    screen.kill(*bench.hold_replies("confirm", bench.bill))
    bench.resume()
    bench.compare(bench.payments(OWED_MINOR, OWED_MINOR))

    screen.step("The key works. Start afresh, with the same kill on a Friday evening.")
    bench = Bench(stage, screen)
    screen.kill(*bench.hold_replies("confirm", bench.bill))

    screen.step("Move Stripe's clock on three days, and resume on Monday.")
    bench.pass_the_weekend()
    bench.resume()
    bench.compare(bench.payments(2 * OWED_MINOR, OWED_MINOR), bench.receipts(1, 1))

    screen.moral(
        "Stripe may forget a key after 24 hours, and the same request is then a new one. "
        "Settlement creates the payment, stores its id, and only ever confirms that id. One "
        "payment succeeds at most once, however long the weekend.",
        "settlement/payments/intents.py",
    )
