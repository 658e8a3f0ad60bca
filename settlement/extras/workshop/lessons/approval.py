"""An approval that lives in a checkpoint is unspent again after a kill."""

from langgraph.types import Command

from settlement.billing.money import plain, spoken
from settlement.corrections import tickets
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage
from settlement.extras.workshop import checkpoint_only
from settlement.extras.workshop.bench import OWED, Bench, Fact
from settlement.extras.workshop.checkpoint_only import Ticket
from settlement.extras.workshop.desk import APPROVER
from settlement.extras.workshop.screen import Screen
from settlement.gate import Signature, Target

_TICKET = "T-1"
_REFUND_MINOR = 2500


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        f"Each customer has paid {OWED}, and asks for {spoken(_REFUND_MINOR, 'GBP')} back. Both "
        "agents need an approval, spend it once, and key the refund by its ticket."
    )
    bench = Bench(stage, screen)
    desk, rival = bench.desk, bench.rival_of(checkpoint_only.refunding)
    bench.finish(*bench.bill())

    def approval(theirs: str, ours: str) -> Fact:
        (grant,) = desk.query("SELECT spent_on FROM grants WHERE thread_id LIKE 'refund/%'")
        status = "spent" if grant.spent_on else "approved"
        return Fact("The approval", (rival.checkpoint().values["approval"], status), (theirs, ours))

    screen.step("Ask for the refunds.")
    payment = bench.rival.checkpoint().values["payment"]
    ticket = Ticket(key=_TICKET, payment=payment, amount_minor=_REFUND_MINOR)
    invoice, amount = desk.bills()[0].invoice or "", plain(_REFUND_MINOR, "GBP")
    desk.do(lambda db: tickets.request(db, invoice, _TICKET, Signature("support"), amount=amount))
    endings = bench.finish(Fork(rival.run, ticket), desk.run())
    bench.compare(Fact("The run is", endings, ("waiting", "waiting")), bench.refunds(0, 0))

    screen.step(f"{APPROVER} approves, once. Kill both while Stripe holds its replies.")
    desk.approve(Target(ticket=_TICKET))
    approved: Command[str] = Command(resume="approved")
    screen.kill(*bench.hold_replies("refund", lambda: (Fork(rival.run, approved), desk.run())))
    bench.compare(bench.refunds(_REFUND_MINOR, _REFUND_MINOR), approval("approved", "spent"))

    screen.step("Resume after a weekend. Nobody approves anything.")
    bench.pass_the_weekend()
    bench.resume(rival)
    bench.compare(bench.refunds(2 * _REFUND_MINOR, _REFUND_MINOR), approval("spent", "spent"))

    screen.moral(
        "The checkpoint went back to before the spending, so one approval paid twice. "
        "Settlement spends a row, in the transaction that records the intent to refund. On "
        "resume it looks for that refund among Stripe's, and adopts it.",
        "settlement/ledger/grants.py",
    )
