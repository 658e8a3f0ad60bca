"""What a model, a graph or a person can do to a once-only tool, short of killing it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import psycopg
import pytest
from langchain.agents import create_agent
from langchain.tools import InjectedState, ToolRuntime, tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from settlement.ledger.tools import Declined, Ledger, Unknown, once
from tests.tools.shop import CHAT, bare, calls, results, says, turn


def ask(tool, ticket="T-1", amount="10.00"):
    return tool.invoke({"ticket": ticket, "amount": amount})


def test_new_call_ids_later_turns_and_time_travel_get_the_recorded_result(shop, sandbox, refunded):
    sandbox.script("once more", calls({"ticket": " T-1", "amount": 10}))
    sandbox.script("again", calls({"amount": 10, "ticket": "T-1"}))
    sandbox.script("make it 20", calls({"ticket": "T-1", "amount": "20"}))
    sandbox.script("another", calls({"ticket": "T-2", "amount": "5"}))
    done = shop.run("My money back, please")
    assert done == f"Refunded as {sandbox.records().refunds[0].id}"
    with shop.agent() as agent:
        for past in list(agent.get_state_history(CHAT)):
            assert agent.invoke(None, past.config)["messages"][-1].text == done
    assert shop.run("Do it again") == done
    assert done in shop.run("And once more")
    refusal = shop.run("No, make it 20")
    assert "refused" in refusal and '"amount": "10"' in refusal and done in refusal
    assert refunded() == [1000]
    shop.run("I have another")
    assert refunded() == [1000, 500]


def test_a_bare_tool_node_whose_second_call_fails_runs_the_first_once(shop, refunded):
    faults = [OSError("The disk is full")]

    def note() -> str:
        """Write a note."""
        if faults:
            raise faults.pop()
        return "Noted"

    graph = bare(ToolNode([shop.tool(), note]))
    with pytest.raises(OSError, match="disk"):
        graph.invoke(turn(("refund", {"ticket": "T-1", "amount": 10}), ("note", {})), CHAT)
    assert refunded() == [1000]
    first, second = results(graph.invoke(None, CHAT))
    assert first.startswith("Refunded") and second == "Noted" and refunded() == [1000]


@pytest.mark.parametrize("is_async", [False, True])
async def test_the_same_call_five_times_in_one_turn(shop, sandbox, refunded, is_async):
    sandbox.script("stutter", calls(*[{"ticket": "T-1", "amount": 10}] * 5))
    agent = create_agent(shop.model, [shop.tool(is_async=is_async)])
    (result,) = set(results(await agent.ainvoke(says("stutter"))))
    assert result.startswith("Refunded") and refunded() == [1000]


def test_malformed_arguments_are_refusals_that_use_nothing_up(shop, sandbox, refunded):
    shop.approval = True
    bad = [{"ticket": "T-1", "amount": amount} for amount in ("ten", "NaN", None)]
    bad += [{"ticket": ticket, "amount": 1} for ticket in ("", " ", None, ["T-1"])]
    sandbox.script("nonsense", calls(*bad, {"amount": 1}, '{"ticket": "T-1", "amo'))
    with shop.agent() as agent:
        messages = agent.invoke(says("nonsense"), CHAT)["messages"]
    assert [each.status for each in messages if each.type == "tool"] == ["error"] * 9
    assert shop.ledger.waiting() == shop.ledger.unknown() == refunded() == []


def test_an_approval_is_for_its_arguments_and_is_spent_once(shop, sandbox, refunded):
    shop.approval, ledger = True, shop.ledger
    sandbox.script("make it 90", calls({"ticket": "T-1", "amount": "90"}))
    asked = shop.run("My money back")
    (call,) = ledger.waiting()
    assert (call.tool, call.thread_id) == ("refund", "chat-1")
    assert call.arguments == {"ticket": "T-1", "amount": "10"}
    assert asked == {
        "kind": "approval",
        "id": call.id,
        "tool": "refund",
        "arguments": call.arguments,
    }
    with shop.agent() as agent:
        assert "__interrupt__" in agent.invoke(Command(resume="approved"), CHAT)
        for _ in range(2):
            ledger.approve(call.id, by="ann")
        with pytest.raises(ValueError, match="because it is approved"):
            ledger.reject(call.id, by="bob")
        other = {"configurable": {"thread_id": "chat-2"}}
        assert "__interrupt__" in agent.invoke(says("make it 90"), other)
        assert refunded() == []
        (larger,) = ledger.waiting()

        assert shop.run().startswith("Refunded")
        assert ledger.waiting() == []
        with pytest.raises(ValueError, match="because it is spent"):
            ledger.revoke(call.id, by="ann")
        ledger.approve(larger.id, by="ann")
        assert "already done" in agent.invoke(None, other)["messages"][-1].text
    assert refunded() == [1000]


def test_a_rejection_stands_until_it_is_withdrawn(shop, refunded):
    shop.approval, ledger = lambda amount, **_: amount > 5, shop.ledger
    assert ask(shop.tool(), "T-0", "5").startswith("Refunded")
    call_id = shop.run("My money back")["id"]
    with pytest.raises(ValueError, match="name of the person"):
        ledger.approve(call_id, by=" ")
    ledger.reject(call_id, by="ann", why="It was delivered.")
    shop.approval = False
    assert (
        shop.run() == shop.run("money back!") == "Not done: a person rejected it. It was delivered."
    )
    ledger.revoke(call_id, by="ann")
    assert shop.run("money back!!")["id"] == ledger.waiting()[0].id == call_id
    assert refunded() == [500]


def test_a_declined_refund_is_tried_again_only_on_a_new_approval(shop, sandbox, refunded):
    shop.approval, ledger = True, shop.ledger
    sandbox.fault("refund", "reject")
    ledger.approve(shop.run("My money back")["id"], by="ann")
    assert shop.run() == shop.run("money back!") == "Not done: it was declined. Stripe said no."
    (call,) = ledger.declined()
    ledger.retry(call.id, by="ann")
    again = shop.run("money back!!")
    assert refunded() == []
    ledger.approve(again["id"], by="ann")
    sandbox.fault("refund", "rate_limit")
    assert "tried again later" in shop.run()
    assert shop.run("money back!!!").startswith("Refunded") and refunded() == [1000]


def test_a_declined_call_can_be_corrected(shop, refunded):
    with pytest.raises(Declined, match=r"^Stripe said no\.$"):
        ask(shop.tool(), amount="5000")
    assert ask(shop.tool(), "é" * 5000, "50").startswith("Refunded")
    assert ask(shop.tool(), amount="50").startswith("Refunded") and refunded() == [5000] * 2


@pytest.mark.parametrize("allows", ["key", "look_up"])
def test_a_lost_reply_is_recovered_in_the_same_call(shop, sandbox, refunded, allows):
    shop.allows = allows
    sandbox.fault("refund", "drop_after")
    assert ask(shop.tool()).startswith("Refunded") and refunded() == [1000]


def test_unknown_says_unknown_until_a_person_settles_it(shop, sandbox, refunded):
    refund, ledger = shop.tool(), shop.ledger
    for ticket, fault in (("T-1", "drop_after"), ("T-2", "drop_before")):
        sandbox.fault("refund", fault)
        for amount in (10, 10, 11):
            with pytest.raises(Unknown, match=f"{ticket}/refund/1"):
                ask(refund, ticket, amount)
    landed, lost = ledger.unknown()
    ledger.settle(landed.id, "It is in the dashboard", by="ann")
    ledger.retry(lost.id, by="ann")
    assert ask(refund) == "It is in the dashboard" and refunded() == [1000]
    assert ask(refund, "T-2").startswith("Refunded")
    for stale in (landed.id, lost.id, "no such id"):
        with pytest.raises(ValueError, match="unknown"):
            ledger.retry(stale, by="bob")
    assert ledger.unknown() == [] and refunded() == [1000, 1000]


@dataclass
class Customer:
    name: str


class Ticketed(MessagesState):
    ticket: str


async def test_an_identity_can_come_from_where_the_model_cannot_reach(empty_database_url):
    sent = []

    @once(Ledger(empty_database_url), "runtime.context.name", "ticket")
    @tool(response_format="content_and_artifact")
    async def mail(
        text: str, ticket: Annotated[str, InjectedState("ticket")], runtime: ToolRuntime[Customer]
    ):
        """Send mail."""
        sent.append((runtime.context.name, ticket, asyncio.get_running_loop()))
        return text, {"n": len(sent)}

    assert list(mail.args) == ["text"]
    for name, ticket, number in (("a/b", "c", 1), ("a", "b/c", 2), ("a/b", "c", 1)):
        given = turn(("mail", {"text": "Nul\0 ✓"})) | {"ticket": ticket}
        state = await bare(ToolNode([mail]), Ticketed).ainvoke(given, CHAT, context=Customer(name))
        assert (results(state), state["messages"][-1].artifact) == (["Nul\0 ✓"], {"n": number})
    assert sent == [(*who, asyncio.get_running_loop()) for who in (("a/b", "c"), ("a", "b/c"))]


def test_what_cannot_be_replayed_is_left_unknown(shop, caplog):
    ran = []

    @once(shop.ledger, "how")
    def act(how: str):
        """Act, and then steer the graph."""
        ran.append(how)
        return Command(goto="elsewhere") if how == "command" else interrupt("And now?")

    graph = bare(ToolNode([act]))
    graph.invoke(turn(("act", {"how": "command"}), ("act", {"how": "interrupt"})), CHAT)
    (pause,) = graph.invoke(Command(resume="Go on"), CHAT)["__interrupt__"]
    assert pause.value["kind"] == "unknown" and len(shop.ledger.unknown()) == len(ran) == 2
    assert "must return data" in caplog.text


def test_a_result_is_recorded_though_the_database_dropped_every_connection(shop):
    @once(shop.ledger, "order")
    def ship(order: int) -> dict:
        """Ship it."""
        with psycopg.connect(shop.url) as connection:
            return {"dropped": connection.execute(DROP_THE_OTHERS).rowcount}

    result = ship.invoke({"order": 1})
    assert result["dropped"] >= 2  # The lock's, and a writer's.
    with psycopg.connect(shop.url) as connection:  # And again, while they are idle.
        connection.execute(DROP_THE_OTHERS)
    assert ship.invoke({"order": "1"}) == result


DROP_THE_OTHERS = """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
      AND backend_type = 'client backend'"""


def test_a_wrong_declaration_is_refused_at_once():
    def pay(order: str) -> None:
        """Pay."""

    for identity in ((), ("ordre",)):
        with pytest.raises(TypeError, match="from: order"):
            once(Ledger(""), *identity)(pay)


@pytest.mark.slow
def test_it_sets_itself_up_beside_other_tables_and_its_history_is_permanent(shop, database_url):
    with psycopg.connect(shop.url, autocommit=True) as connection:
        connection.execute("CREATE TABLE threads (title text)")
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(lambda _: shop.ledger.waiting(), range(4))) == [[]] * 4
        assert ask(shop.tool()).startswith("Refunded")
        for table in ("effects", "effect_log", "thread_log", "grants"):
            with pytest.raises(psycopg.Error, match="permanent"):
                connection.execute(f"DELETE FROM tool_ledger.{table}")
    shop.url = database_url  # Settlement's own.
    assert ask(shop.tool(), "T-2").startswith("Refunded")
    with psycopg.connect(database_url) as connection:
        assert not connection.execute("SELECT FROM public.effects").rowcount
