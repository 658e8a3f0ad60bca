"""A cancellation that is recorded last is forgotten by a kill."""

from settlement.decisions import collection
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage
from settlement.extras.workshop.bench import ACCOUNT, OWED_MINOR, Bench, Fact
from settlement.extras.workshop.desk import APPROVER
from settlement.extras.workshop.practice import MONTH
from settlement.extras.workshop.screen import Screen
from settlement.gate import Signature


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        "A bill is cancelled half way, so its payment must go back and its receipt must not go "
        "out. The first agent refunds, and then marks the thread as cancelled."
    )
    bench = Bench(stage, screen, "[worker]\npatience_seconds = 0")

    def cancel() -> tuple[Fork, Fork]:
        why, settings = Signature(APPROVER, "Billed in error."), bench.desk.workspace.settings
        bench.desk.do(lambda db: collection.cancel(db, settings, ACCOUNT, MONTH, why))
        return Fork(bench.rival.cancel), bench.desk.run()

    def bill_state(theirs: str, ours: str) -> Fact:
        values = bench.rival.checkpoint().values
        kept = "cancelled" if values.get("cancelled") else "paid" if "payment" in values else "new"
        (bill,) = bench.desk.query("SELECT state, unwinding FROM bills")
        state = "being cancelled" if bill.state == "cancelling" else bill.state
        return Fact("Its own record", (kept, state), (theirs, ours))

    screen.step("Both charge. The mail server is down, so the receipts wait.")
    bench.sandbox.outage("smtp")
    bench.finish(*bench.bill())
    bench.compare(bench.payments(OWED_MINOR, OWED_MINOR), bench.receipts(0, 0))

    screen.step("Cancel both bills. Kill both when Stripe has refunded, and not replied.")
    screen.kill(*bench.hold_replies("refund", cancel))
    bench.compare(bench.refunds(OWED_MINOR, OWED_MINOR), bill_state("paid", "being cancelled"))

    screen.step("The mail server is back. Resume both.")
    bench.sandbox.clear_faults()
    bench.resume()
    bench.compare(
        bench.refunds(OWED_MINOR, OWED_MINOR), bench.receipts(1, 0), bill_state("paid", "cancelled")
    )

    screen.moral(
        "The first agent resumed forwards, and thanked a customer for money that it had given "
        "back. Commit the decision to unwind before undoing anything. Settlement keeps it in a "
        "table, where no older checkpoint can take it back, and keys each undoing step.",
        "settlement/corrections/cancel.py",
    )
