"""`settlement-ledger`, used as its own listing says to use it."""

import json
import shlex

import psycopg
import pytest
from langgraph.prebuilt import ToolNode

from settlement.extras.review.command import main
from settlement.ledger.tools import Budget, Declined, Ledger, once
from tests.tools.shop import bare, chat, paused, results, turn


@pytest.fixture
def review(empty_database_url, monkeypatch, capsys):
    monkeypatch.setenv("DATABASE_URL", empty_database_url)

    def run(line="", code=0):
        assert main(shlex.split(line)) == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return run


def offered(listing, verb):
    (line,) = [line for line in listing.splitlines() if f"settlement-ledger {verb} " in line]
    return line.partition("settlement-ledger ")[2].replace("NAME", "ann")


def test_every_decision_is_made_by_the_command_that_the_listing_offers(review, empty_database_url):
    ledger, faults, paid = Ledger(empty_database_url), [], []

    @once(ledger, "order", approval=lambda amount, **_: amount > 100)
    def pay(order: str, amount: int) -> str:
        """Pay."""
        if faults:
            raise faults.pop()
        paid.append(order)
        return "Paid"

    graph = bare(ToolNode([pay], wrap_tool_call=Budget(ledger, tool_calls=1).wrap_tool_call))

    def ask(n, order, amount):
        return graph.invoke(turn(("pay", {"order": order, "amount": amount})), chat(n))

    def resume(n):
        return results(graph.invoke(None, chat(n)))[-1]

    assert review() == "Nothing waits for a person.\n"
    ask(1, "Zoë's\x1b[2K\u202e", 500)
    listing = review()
    assert "pay, in chat-1" in listing and "amount = 500" in listing and "Zoë's" in listing
    assert "\x1b" not in listing and "\u202e" not in listing
    assert review(offered(listing, "reject")) == "Recorded. Now resume chat-1.\n"
    assert "because it is rejected" in review(offered(listing, "approve"), code=1)
    review(offered(listing, "approve").replace("approve", "revoke"))
    review(offered(listing, "approve"))
    assert "not yet resumed: chat-1" in review()
    assert resume(1) == "Paid"

    faults[:] = [OSError(), OSError()]
    ask(2, "B", 5)
    review(offered(review(), "retry"))
    assert paused(graph.invoke(None, chat(2)))["id"] == "B/pay/2"
    (call,) = json.loads(review("list --json"))["unknown"]
    assert (call["thread_id"], call["arguments"]) == ("chat-2", {"order": "B", "amount": 5})
    review("""settle B/pay/2 --result-json '{"paid": true}' --by bob --why 'On the statement'""")
    assert json.loads(resume(2)) == {"paid": True}

    faults[:] = [Declined("No funds.")]
    ask(3, "C", 5)
    assert review() == "Nothing waits for a person.\n"
    review(offered(review("list --declined"), "retry"))
    assert paused(ask(3, "C", 5))["kind"] == "budget"
    review(offered(review(), "reset-budget"))
    assert resume(3) == "Paid" and len(paid) == 2
    assert review() == "Nothing waits for a person.\n"
    with psycopg.connect(empty_database_url) as connection:
        signed = "SELECT person, detail FROM tool_ledger.thread_log WHERE event = 'settled'"
        assert connection.execute(signed).fetchall() == [("bob", "B/pay/2 On the statement")]


def test_a_mistake_gets_its_cause_and_no_traceback(review, monkeypatch, tmp_path):
    assert "No approval has the id 'A-1'" in review("approve A-1 --by ann", code=1)
    assert "No unknown or declined call" in review("retry A-1 --by ann", code=1)
    assert "No budget has stopped" in review("reset-budget chat-1 --by ann", code=1)
    assert "Name a program" in review("local", code=1)
    monkeypatch.setenv("DATABASE_URL", "ann:hunter2@somewhere")
    assert "hunter2" not in review(code=1)
    monkeypatch.setenv("DATABASE_URL", f"host={tmp_path}")
    assert "Can't use the database" in review(code=1)
    monkeypatch.delenv("DATABASE_URL")
    monkeypatch.chdir(tmp_path)
    assert "Set DATABASE_URL" in review(code=1) and list(tmp_path.iterdir()) == []
