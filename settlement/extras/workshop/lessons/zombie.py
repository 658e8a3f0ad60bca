"""A worker that was given up for dead comes back."""

import signal

from settlement.extras.drill.stage import Stage
from settlement.extras.workshop.bench import OWED_MINOR, Bench, Fact
from settlement.extras.workshop.screen import Screen

_LEASE_SECONDS = 2


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        "Not every worker that goes quiet is dead. A paused virtual machine or a long network "
        "stall looks the same from outside, until it ends."
    )
    bench = Bench(stage, screen, f"[worker]\nlease_seconds = {_LEASE_SECONDS}")

    screen.step("Freeze both workers in the middle of the charge.")
    zombies = bench.hold_replies("confirm", bench.bill)
    pids = " ".join(str(zombie.pid) for zombie in zombies)
    screen.command(f"kill -STOP {pids}")
    for zombie in zombies:
        zombie.signal(signal.SIGSTOP)

    screen.step(f"New workers take over. Ours first waits out a {_LEASE_SECONDS}-second lease.")
    bench.resume()
    bench.compare(bench.payments(OWED_MINOR, OWED_MINOR), bench.receipts(1, 1))

    screen.step("All is well. Now the frozen workers wake, and get Stripe's replies.")
    screen.command(f"kill -CONT {pids}")
    bench.sandbox.release()
    for zombie in zombies:
        zombie.signal(signal.SIGCONT)
    theirs, ours = bench.finish(*zombies)
    bench.compare(
        bench.payments(OWED_MINOR, OWED_MINOR),
        bench.receipts(2, 1),
        Fact(
            "The zombie",
            (theirs, "fenced off" if ours == "lost" else ours),
            ("finished", "fenced off"),
        ),
    )

    screen.moral(
        "The key saved the charge, but mail has no key, and nothing stops two workers from "
        "running one thread. In Settlement a takeover raises the thread's epoch, and every "
        "write checks it, checkpoints included. The zombie's next write fails.",
        "settlement/ledger/leases.py",
    )
