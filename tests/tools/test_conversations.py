"""Who is told what: code or a model, this conversation or another, under this name or a new one."""

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from settlement.ledger.tools import AlreadyDone, Declined, Ledger, TryLater, Unknown, once
from tests.tools.shop import bare, chat, paused, results, turn


def payer(ledger, paid, fault=None, **options):
    @once(ledger, "order", **options)
    def pay(order: str, amount: int) -> str:
        """Pay."""
        paid.append(amount)
        if fault:
            raise fault
        return "Paid to card 4242"

    return pay


def ask(tool, thread, amount=10, order="A-1"):
    given = turn((tool.name, {"order": order, "amount": amount}))
    return bare(ToolNode([tool])).invoke(given, chat(thread))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("fault", "raised", "words"),
    [
        (Declined("No funds."), Declined, "Not done: it was declined. No funds."),
        (TryLater("Busy."), TryLater, "Not done, but it can be tried again later. Busy."),
        (OSError(), Unknown, "The outcome is unknown"),
    ],
)
async def test_a_plain_node_gets_an_exception_and_a_model_gets_words(
    ledger, fault, raised, words, is_async
):
    pay, given, shipped = payer(ledger, [], fault), {"order": "A-1", "amount": 10}, []

    async def charge_async(state):
        await pay.ainvoke(given)

    graph = StateGraph(MessagesState)
    graph.add_node("charge", charge_async if is_async else lambda _: pay.invoke(given) and {})
    graph.add_node("ship", lambda _: shipped.append(1))
    graph = graph.add_edge(START, "charge").add_edge("charge", "ship").compile()
    with pytest.raises(raised):
        await graph.ainvoke({"messages": []}) if is_async else graph.invoke({"messages": []})
    assert shipped == []

    without_checkpointer = bare(ToolNode([pay])).builder.compile()
    assert results(await without_checkpointer.ainvoke(turn(("pay", given))))[0].startswith(words)


def test_a_refusal_from_an_inner_tool_does_not_say_that_the_outer_did_nothing(ledger):
    pay, packed = payer(ledger, [], TryLater("Busy.")), []

    @once(ledger, "order")
    def fulfil(order: str) -> str:
        """Pack, then pay."""
        packed.append(order)
        return pay.invoke({"order": order, "amount": 10})

    for _ in range(2):
        with pytest.raises(Unknown):
            fulfil.invoke("A-1")
    assert packed == ["A-1"]


def test_two_threads_that_ask_for_one_order_are_each_listed_under_their_own(ledger):
    pay = payer(ledger, [], approval=True)
    for thread, amount in ((1, 10), (2, 900), (3, 10)):
        ask(pay, thread, amount)
    small, large = ledger.waiting()
    assert (small.arguments["amount"], small.thread_id) == (10, "chat-1")
    assert (large.arguments["amount"], large.thread_id) == (900, "chat-2")
    assert (small.other_thread_ids, large.other_thread_ids) == (("chat-3",), ())

    assert ledger.resumable() == []
    ledger.approve(small.id, by="ann")
    assert ledger.resumable() == ["chat-1", "chat-3"]
    ask(pay, 1)
    assert ledger.waiting() == [] and ledger.resumable() == ["chat-2", "chat-3"]
    ask(pay, 2, 900), ask(pay, 3)
    assert ledger.resumable() == []


def test_another_conversation_learns_only_that_it_was_done(ledger):
    paid = []
    pay = payer(ledger, paid)
    assert results(ask(pay, 1)) == results(ask(pay, 1)) == ["Paid to card 4242"]
    told = "It was already done, in another conversation, so this call did nothing more."
    assert results(ask(pay, 2)) == results(ask(pay, 2, 11)) == [told]
    given = {"order": "A-1", "amount": 10}
    with pytest.raises(AlreadyDone, match=f"^{told}$"):
        pay.invoke(given, chat(2))
    assert pay.invoke(given) == "Paid to card 4242"  # The application itself.
    assert results(ask(payer(ledger, paid, share_result=True), 2)) == ["Paid to card 4242"]
    assert paid == [10]


def test_another_conversation_learns_no_reason_and_no_doubtful_amount(ledger):
    declining = payer(ledger, [], Declined("Card 4242 is stolen."))
    assert "4242" in results(ask(declining, 1))[0]
    assert results(ask(declining, 2)) == ["Not done: it was declined, in another conversation."]

    gated = payer(ledger, [], approval=True)
    ledger.reject(paused(ask(gated, 1, order="A-2"))["id"], by="ann", why="Card 4242 is stolen.")
    assert "4242" in results(ask(gated, 1, order="A-2"))[0]
    assert results(ask(gated, 2, order="A-2")) == ["Not done: a person rejected it."]

    lossy = payer(ledger, [], OSError())
    ask(lossy, 1, 777, "A-3")
    assert paused(ask(lossy, 2, 5, "A-3"))["arguments"] == {"order": "A-3", "amount": 5}
    (call,) = ledger.unknown()
    assert (call.thread_id, call.other_thread_ids) == ("chat-1", ("chat-2",))
    ledger.settle(call.id, "Paid to card 4242", by="ann")
    assert "4242" not in results(ask(lossy, 2, 777, "A-3"))[0]
    assert results(ask(lossy, 1, 777, "A-3")) == ["Paid to card 4242"]


@pytest.mark.parametrize("nothing", [None, [], False, {}, "", 0, StopIteration])
def test_a_look_up_that_finds_nothing_is_not_a_result(ledger, nothing):
    def look_up(**_):
        return next(iter([])) if nothing is StopIteration else nothing

    pay = payer(ledger, [], OSError(), look_up=look_up)
    with pytest.raises(Unknown):
        pay.invoke({"order": "A-1", "amount": 10})
    assert len(ledger.unknown()) == 1


def test_a_renamed_tool_is_held_and_reported_until_it_is_given_its_old_name(
    empty_database_url, caplog
):
    paid = []
    for order in ("A-1", "A-2"):
        ask(payer(Ledger(empty_database_url), paid), 1, order=order)

    def deploy(n, **options):
        """As a new process would, since no tool is known at this spelling of the URL."""
        ledger = Ledger(f"{empty_database_url}&application_name=deploy{n}")

        @once(ledger, "order", **options)
        def pay_out(order: str, amount: int) -> str:
            """Pay."""
            paid.append(amount)
            return "Paid again"

        return ledger, pay_out

    assert results(ask(deploy(1, name="pay")[1], 1)) == ["Paid to card 4242"]
    assert "The ledger has calls of" not in caplog.text

    ledger, renamed = deploy(2)
    held = paused(ask(renamed, 1))
    assert "name='pay'" in held["note"] == ledger.waiting()[0].note
    assert "The ledger has calls of pay" in caplog.text and paid == [10, 10]

    ledger.approve(held["id"], by="ann")  # They are two tools after all, so it is asked only once.
    assert results(ask(renamed, 1)) == results(ask(renamed, 1, order="A-2")) == ["Paid again"]
