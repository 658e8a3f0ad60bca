"""Stock middleware keeps its approvals and its counts in the checkpoint."""

import re
from typing import Any

from langgraph.types import Command

from settlement.agent.start import start_worker
from settlement.config import Workspace
from settlement.extras.drill.forks import Fork
from settlement.extras.drill.stage import Stage
from settlement.extras.support import agent
from settlement.extras.workshop import stock_agent
from settlement.extras.workshop.bench import ACCOUNT, OWED, Bench, Fact
from settlement.extras.workshop.desk import APPROVER
from settlement.extras.workshop.screen import Screen
from settlement.gate import Target

_REQUEST = "We were down for a week. Please refund £25.00."
_QUESTIONS = ("The cafe has a question.", "The bakery has a question.")
_LIMIT = 2


def teach(stage: Stage, screen: Screen) -> None:
    screen.say(
        f"Two customers have paid {OWED}, and write: '{_REQUEST}' Both agents are LangChain's "
        "create_agent, with the same model and prompt. The first has the stock middleware for "
        "approvals and call limits, and keys its refund by the ticket."
    )
    bench = Bench(stage, screen)
    workspace = bench.desk.workspace
    bench.finish(*bench.bill())
    payment = bench.rival.checkpoint().values["payment"]

    def both(ticket: str, given: Any, message: str, limit: int = 10) -> tuple[Fork, Fork]:
        return (
            Fork(stock_agent.run, workspace, payment, ticket, limit, given),
            Fork(run_ours, workspace, ticket, message, limit),
        )

    screen.step("Both models look up the invoice, check it, and call the refund tool.")
    theirs, ours = both("T-1", {"messages": [("user", _REQUEST)]}, _REQUEST)
    waits = _yes(theirs.result() == "waiting"), _yes("waits for approval" in ours.result())
    bench.compare(Fact("Waits for a person", waits, ("yes", "yes")), bench.refunds(0, 0))

    screen.step(f"{APPROVER} approves, once. Kill both while Stripe holds its replies.")
    bench.desk.approve(Target(ticket="T-1"))
    approved: Command[str] = Command(resume={"decisions": [{"type": "approve"}]})
    screen.kill(*bench.hold_replies("refund", lambda: both("T-1", approved, _REQUEST)))
    bench.compare(bench.refunds(2500, 2500))

    screen.step("Resume after a weekend, when the keys have expired. Nobody approves anything.")
    bench.pass_the_weekend()
    theirs, ours = both("T-1", None, _REQUEST)
    told = _said_to_be_paid(theirs.result()), _said_to_be_paid(ours.result())
    bench.compare(bench.refunds(5000, 2500), Fact("The reply says", told, ("GBP 25.00",) * 2))

    screen.step(f"A new ticket may have {_LIMIT} model calls. Kill both in each of two calls.")
    for given in ({"messages": [("user", _QUESTIONS[0])]}, None):
        bench.sandbox.fault("model", "hold_after", 2)
        victims = both("T-2", given, _QUESTIONS[1], _LIMIT)
        bench.sandbox.wait_for_held(2)
        screen.kill(*victims)
        bench.sandbox.release()

    screen.step("Resume both, and count the calls that the model got.")
    theirs, ours = both("T-2", None, _QUESTIONS[1], _LIMIT)
    theirs.result()
    ours.wait()
    asked = [call.text for call in bench.sandbox.records().model_calls]
    calls = asked.count(_QUESTIONS[0]), asked.count(_QUESTIONS[1])
    stopped = _yes("limit" in theirs.result()), _yes("used up its budget" in (ours.error or ""))
    bench.compare(
        Fact("Model calls", calls, (2 * _LIMIT, _LIMIT)),
        Fact("Its limit stops it", stopped, ("no", "yes")),
    )

    screen.moral(
        "The stock middleware does wait for a person, and does count the calls that finish. But "
        "its checkpoint says 'approved, not yet run' until the tool returns, and a killed call "
        "is never counted. Ours are rows, written before the call that they allow.",
        "docs/your-agent.md",
    )


async def run_ours(workspace: Workspace, ticket: str, message: str, limit: int) -> str:
    """What `settlement support` does."""
    async with start_worker(workspace) as worker:
        reply = await agent.answer(
            worker, ticket, message, account=ACCOUNT, by="support", model_calls=limit
        )
        return reply.text


def _yes(fact: bool) -> str:
    return "yes" if fact else "no"


def _said_to_be_paid(reply: str) -> str:
    return " ".join(re.findall(r"refund of (GBP \S+) on \S+ has been paid", reply))
