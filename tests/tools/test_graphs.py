"""Each kind of graph, plain and async, killed for real. Stripe's records are the judge."""

import signal

import pytest

from settlement.extras.drill.forks import Fork
from tests.support.processes import KillAt
from tests.tools.graphs import KINDS, Graph
from tests.tools.shop import calls

pytestmark = pytest.mark.usefixtures("tidy")

QUICK = {("subgraph", False), ("functional", True)}


@pytest.mark.parametrize(
    ("kind", "is_async"),
    [
        pytest.param(kind, is_async, marks=() if (kind, is_async) in QUICK else pytest.mark.slow)
        for kind in KINDS
        for is_async in (False, True)
    ],
)
def test_a_kill_pauses_the_thread_until_a_person_settles_or_retries(
    shop, sandbox, refunded, kind, is_async
):
    ledger = shop.ledger
    for ticket in ("T-1", "T-2"):
        sandbox.script(f"Refund {ticket}", calls({"ticket": ticket, "amount": "10"}))

    shop.approval = True
    landed = Graph(shop, kind, is_async, "T-1")
    ledger.approve(landed.start()["id"], by="ann")
    sandbox.fault("refund", "hold_after")
    victim = Fork(landed.resume)
    sandbox.wait_for_held(timeout=120)
    victim.kill()
    sandbox.release()
    sandbox.expire_keys()
    about = {"tool": "refund", "arguments": {"ticket": "T-1", "amount": "10"}}
    assert landed.resume() == landed.resume() == {"kind": "unknown", "id": "T-1/refund/1"} | about
    ledger.settle("T-1/refund/1", "Seen at Stripe", by="ann")
    assert ledger.resumable() == ["T-1"]
    assert landed.resume() == "Seen at Stripe" and refunded() == [1000]

    shop.approval = False
    lost = Graph(shop, kind, is_async, "T-2")
    assert Fork(lost.start, KillAt("refund", "after_intent")).wait() == -signal.SIGKILL
    assert lost.resume()["kind"] == "unknown" and refunded() == [1000]
    (call,) = ledger.unknown()
    ledger.retry(call.id, by="ann")
    assert ledger.resumable() == [call.thread_id] == ["T-2"]
    assert lost.resume().startswith("Refunded as") and refunded() == [1000, 1000]
    assert ledger.unknown() == ledger.waiting() == ledger.resumable() == []
