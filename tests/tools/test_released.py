"""A tool ledger that 0.2.0 wrote, with its parked checkpoints, opens whole."""

import gzip
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from tests.tools.released.agent import agent_at

DUMP = Path(__file__).parent / "released" / "0.2.0.sql.gz"


@pytest.fixture
def agent(empty_database_url):
    lines = gzip.decompress(DUMP.read_bytes()).decode().splitlines()
    with psycopg.connect(empty_database_url) as connection:
        connection.execute("\n".join(line for line in lines if not line.startswith("\\")))
    with agent_at(empty_database_url) as agent:
        yield agent


def test_its_calls_replay_under_their_keys_and_its_decisions_stand(agent):
    ledger = agent.ledger
    assert [(call.thread_id, call.arguments) for call in ledger.waiting()] == [
        ("waits-500", {"order": "A-2", "amount": "500"}),
        ("waits-900", {"order": "A-2", "amount": "900"}),
        ("waits-unseen", {"order": "waits-unseen"}),
    ]
    assert [(call.id, call.thread_id) for call in ledger.unknown() + ledger.declined()] == [
        ("unknown/refund/1", "unknown"),
        ("unknown-unseen/pay/1", "unknown-unseen"),
        ("declined/refund/1", "declined"),
    ]
    assert agent.ask("done", "refund", order="A 1/é", amount=9.5) == "Sent 9.50"
    assert "another conversation" in agent.ask("other", "refund", order="A 1/é", amount=9.5)
    assert agent.ask("done-unseen", "pay", order="done-unseen") == "Sent 10"
    assert agent.ask("declined", "refund", order="declined", amount=7).endswith("No funds.")
    assert agent.resume("rejected-unseen") == "Not done: a person rejected it. No."
    assert agent.resume("over-budget")["kind"] == "budget"
    assert agent.ask("unknown", "refund", order="unknown", amount=7)["id"] == "unknown/refund/1"
    assert agent.sent == []

    ledger.retry("unknown/refund/1", by="ann")
    ledger.approve(ledger.waiting()[0].id, by="ann")
    for thread in ("unknown", "waits-500", "approved", "approved-context"):
        assert agent.resume(thread).startswith("Sent")
    assert agent.sent == [
        ("unknown/refund/2", Decimal(7)),
        ("A-2/refund/1", Decimal(500)),
        ("A-3/refund/1", Decimal(300)),
        ("ann/reward/1", 5),
    ]


def test_an_approval_that_did_not_cover_an_injected_value_is_asked_again(agent):
    ledger = agent.ledger
    asked = [
        agent.resume("approved-unseen"),
        agent.resume("waits-unseen"),
        agent.ask("unsent-unseen", "pay", 9999, order="unsent-unseen"),
    ]
    assert [each["arguments"]["amount"] for each in asked] == [10, 10, 9999]
    listed = [call.id for call in ledger.waiting() if call.tool == "pay"]
    assert listed == [each["id"] for each in asked]
    assert agent.ask("unknown-unseen", "pay", 9999, order="unknown-unseen")["kind"] == "unknown"
    assert agent.sent == []

    ledger.approve(asked[0]["id"], by="ann")
    assert agent.resume("approved-unseen") == "Sent 10"
    assert agent.sent == [("approved-unseen/pay/1", 10)]
