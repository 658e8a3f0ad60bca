"""`settlement support`, as a support desk would run it."""

import asyncio
import signal

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from langgraph.checkpoint.postgres import PostgresSaver

from tests.money.helpers import BACS, SIGNED, bill, pass_time
from tests.support.processes import KillAt
from tests.tools.shop import calls, results

ASK = 'support "We were down. Please refund £10.00 of UK-000001." --ticket T-1 --json'
APPROVE = "approve --ticket T-1 --by ann"


@pytest.fixture
def desk(office):
    for account in ("acme", "bolt"):  # In turn, so that the numbers are known.
        office.add(account)
        office.run()
    return office


@pytest.fixture
def refunded(sandbox):
    """The amounts that Stripe has sent back."""
    return lambda: [refund.amount_minor for refund in sandbox.records().refunds]


def tool_results(desk):
    """What the tools told the model, from the last checkpoint."""
    with PostgresSaver.from_conn_string(desk.database_url) as saver:
        saved = saver.get({"configurable": {"thread_id": "support/T-1"}})
    return results(saved["channel_values"])


@pytest.mark.slow
def test_a_refund_waits_for_a_person_and_the_reply_follows_the_books(desk, sandbox, refunded):
    first = desk.cli(ASK.removesuffix(" --json"), expect=3)
    assert "ticket is now theirs" in first.err and "approve --ticket T-1" in first.out
    asked = len(sandbox.records().model_calls)
    waiting = desk.cli(ASK, expect=3).json
    assert "GBP 10.00 on UK-000001 waits for approval" in waiting["reply"]
    assert (waiting["account"], refunded()) == ("acme", [])
    assert len(sandbox.records().model_calls) == asked and desk.mailed("credit_note") == []

    desk.cli(APPROVE)
    sandbox.fault("refund", "hold_after")
    victim = desk.start(ASK)
    sandbox.wait_for_held()
    victim.kill()
    sandbox.expire_keys()
    paid = desk.cli(ASK).json
    assert "has been paid" in paid["reply"] and paid["refund"]["credit_note"]
    desk.cli("prune")
    more = desk.cli('support "Make that £20.00" --ticket T-1 --json').json
    assert "GBP 10.00" in more["reply"] and "refused" in tool_results(desk)[-1]
    assert refunded() == [1000] and desk.mailed("credit_note") == ["acme"]
    desk.cli("audit 2026-03")


@pytest.mark.slow
def test_it_reaches_only_its_own_customer_and_only_what_was_paid(desk, sandbox, refunded):
    for line, complaint in (
        ("Hello", "--account"),
        ('"UK-000001, UK-000002"', "--account"),
        ("Hello --account nobody", "no account"),
    ):
        assert complaint in desk.cli(f"support {line} --ticket T-1", expect=1).err
    theirs = {"invoice": "UK-000002", "amount": "10.00"}
    sandbox.script("UK-000002", calls('{"invoice": "UK-0'), times=1)
    wrong = [{"invoice": "UK-000001", "amount": each} for each in ("99", "-1", "0.001", "1e999")]
    turn = calls(theirs, theirs | {"account": "bolt"}, *wrong)
    turn["tool_calls"] += calls({"invoice": "UK-000002"}, name="check_entitlement")["tool_calls"]
    sandbox.script("", turn, times=1)
    sandbox.script("", "We can't do that.")
    done = desk.cli('support "Refund UK-000002" --ticket T-1 --account acme --json').json
    assert done["reply"] == "We can't do that." and done["refund"]["state"] == "refused"
    said = tool_results(desk)
    assert len(said) == 8 and sum("no such invoice" in each for each in said) == 3
    assert not any("recorded" in each for each in said)
    assert "both acme and bolt" in desk.cli("support Hi --ticket T-1 --account bolt", expect=1).err
    assert desk.sql("SELECT FROM grants WHERE thread_id LIKE 'refund/%'") == refunded() == []


@pytest.mark.slow
@pytest.mark.parametrize("how", ["rejected", "failed"])
def test_the_model_cannot_try_a_declined_refund_again(desk, sandbox, refunded, how):
    desk.cli(ASK, expect=3)
    if how == "rejected":
        desk.cli('reject --ticket T-1 --by ann --reason "A known cheat"')
    else:
        sandbox.fault("refund", "reject")
        desk.cli(APPROVE)
    for text in ("Try £10.00 again", "Then £9.00"):
        done = desk.cli(f'support "{text}" --ticket T-1 --json', expect=None).json
        assert ("was refused" if how == "rejected" else "failed") in done["reply"]
    assert not any("cheat" in call.instructions for call in sandbox.records().model_calls)
    assert refunded() == []


@pytest.mark.slow
def test_a_refund_that_went_back_another_way_is_not_called_refused(office):
    bill(office, acme="pm_card_refundFail")
    office.cli("refund UK-000001 --amount 10.00 --ticket T-1")
    pass_time(office, days=2)
    office.run(expect=3)
    office.cli(f"resolve --ticket T-1 --close {SIGNED}")
    assert "has been paid back another way" in office.cli(ASK).json["reply"]


@pytest.mark.slow
def test_a_refund_that_a_cancellation_paid_is_not_called_refused(desk, refunded):
    desk.cli(ASK, expect=3)
    desk.cli(f"cancel acme 2026-03 {SIGNED}")
    assert refunded() == [3720]
    assert "the invoice was cancelled" in desk.cli(ASK).json["reply"]


@pytest.mark.slow
def test_a_refund_asked_for_before_the_money_came_can_be_asked_for_again(office, sandbox):
    bill(office, acme=BACS)
    sandbox.script("", calls({"invoice": "UK-000001", "amount": "10.00"}), times=1)
    assert office.cli(ASK).json["refund"] is None
    pass_time(office, days=4)
    office.run()
    again = office.cli(ASK.replace("We were down.", "It has cleared."), expect=None).json
    assert "waits for approval" in again["reply"], tool_results(office)


@pytest.mark.slow
def test_faults_of_the_model_and_a_model_that_loops(desk, sandbox):
    sandbox.fault("model", "outage")
    assert "503" in desk.cli(ASK, expect=1).err
    sandbox.script("", calls({}, name="list_invoices"), times=3)
    sandbox.script("", "How can we help?")
    for _ in range(2):
        assert "--budget" in desk.cli(f"{ASK} --budget 4", expect=1).err
    assert len(sandbox.records().model_calls) == 4
    sandbox.fault("model", "cut_off")
    assert desk.cli(ASK, expect=None).json["reply"] == "How can we help?"
    del desk.env["SETTLEMENT_MODEL"]
    assert "SETTLEMENT_MODEL" in desk.cli(ASK, expect=1).err


@pytest.mark.slow
@pytest.mark.parametrize(
    "moment", ["before_intent", "after_intent", "after_reply", "after_outcome"]
)
def test_a_kill_while_it_asks_one_while_it_pays_and_one_while_it_answers(
    desk, sandbox, refunded, moment
):
    desk.cli(ASK, expect=-signal.SIGKILL, prepare=KillAt("refund", moment))
    assert "waits for approval" in desk.cli(ASK, expect=3).json["reply"]
    desk.cli(APPROVE)
    desk.cli(ASK, expect=-signal.SIGKILL, prepare=KillAt("refund", moment))
    sandbox.fault("model", "hold_after")
    victim = desk.start(ASK)
    sandbox.wait_for_held()
    victim.kill()
    both = desk.start(ASK), desk.start(ASK)
    assert all("has been paid" in each.wait().json["reply"] for each in both)
    assert refunded() == [1000] and desk.mailed("credit_note") == ["acme"]


@pytest.mark.slow
async def test_a_model_that_takes_tools_only_through_the_responses_api(desk):
    said = {"type": "output_text", "text": "Which day was that?", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [said]}
    call = {"type": "function_call", "call_id": "c1", "name": "list_invoices", "arguments": "{}"}
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    turns = [("completed", [thought, call]), ("incomplete", [message]), ("completed", [message])]
    asked = []

    async def serve(request):
        if request.path != "/responses":
            return web.Response(status=404)
        asked.append(await request.json())
        status, output = turns[len(asked) - 1]
        about = {"id": f"resp_{len(asked)}", "created_at": 1, "model": "gpt-6-luna"}
        return web.json_response(about | {"status": status, "output": output})

    async with RawTestServer(serve) as server:
        desk.env |= {"SETTLEMENT_MODEL": "gpt-6-luna", "OPENAI_BASE_URL": str(server.make_url(""))}
        reply = await asyncio.to_thread(desk.cli, ASK)
    assert reply.json["reply"] == "Which day was that?"
    assert [each["store"] for each in asked] == [False] * 3
    # A server that has stored nothing would refuse the bare id of its earlier reasoning.
    assert "function_call_output" in str(asked[1]) and "rs_1" not in str(asked[1])


def lose_the_request():
    """For `prepare`: the refund is requested, and the tool never hears so."""
    from settlement.corrections import tickets
    from settlement.extras.support import tools

    async def lost(*_):
        raise OSError

    async def request(*arguments, **options):
        tools.refund_of = lost
        return await real(*arguments, **options)

    real, tickets.request = tickets.request, request


@pytest.mark.slow
def test_a_request_of_unknown_outcome_is_finished_by_running_again(desk, refunded):
    stopped = desk.start(ASK, prepare=lose_the_request).wait()
    assert stopped.code == 1 and "may not have been requested. Run this again" in stopped.err
    assert "waits for approval" in desk.cli(ASK, expect=3).json["reply"]
    desk.cli(APPROVE)
    assert "has been paid" in desk.cli(ASK).json["reply"] and refunded() == [1000]
