"""A drain is tidy when there is time for it. Safety can't depend on that."""

import signal

from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage
from settlement.extras.workshop.bench import OWED_MINOR, Bench, Fact
from settlement.extras.workshop.screen import Screen


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        "A deploy sends SIGTERM, waits a while, and then sends SIGKILL. Both agents take SIGTERM "
        "as a drain: finish the node, write the checkpoint, and exit."
    )
    screen.step("Drain both during the charge. Stripe answers in time.")
    bench = Bench(stage, screen)
    workers = _drain_during_the_charge(bench)
    bench.sandbox.release()
    endings = bench.finish(*workers)
    bench.compare(Fact("The run is", endings, ("drained", "drained")), bench.receipts(0, 0))

    screen.step("Resume after a weekend.")
    bench.pass_the_weekend()
    bench.resume()
    bench.compare(bench.payments(OWED_MINOR, OWED_MINOR), bench.receipts(1, 1))
    _show_our_log(bench)

    screen.step("Start afresh. This time Stripe is slow, and the deploy stops waiting.")
    bench = Bench(stage, screen)
    screen.kill(*_drain_during_the_charge(bench))

    screen.step("Resume after a weekend.")
    bench.pass_the_weekend()
    bench.resume()
    bench.compare(bench.payments(2 * OWED_MINOR, OWED_MINOR), bench.receipts(1, 1))
    _show_our_log(bench)

    screen.moral(
        "A drain works, for both. But it turns into a kill whenever a provider is slower than "
        "the grace period, so it can save work and can't be what keeps money safe. Settlement "
        "records the two apart, so that a deploy doesn't look like a crash.",
        "settlement/agent/worker.py",
    )


def _drain_during_the_charge(bench: Bench) -> tuple[Fork, Fork]:
    workers = bench.hold_replies("confirm", bench.bill)
    bench.screen.command(f"kill -TERM {' '.join(str(worker.pid) for worker in workers)}")
    for worker in workers:
        worker.signal(signal.SIGTERM)
    return workers


def _show_our_log(bench: Bench) -> None:
    events = bench.desk.query("SELECT event FROM thread_log ORDER BY id")
    said = ", ".join(row.event.replace("_", " ") for row in events)
    bench.screen.detail(f"Settlement's log of the bill: {said}.", "dim")
