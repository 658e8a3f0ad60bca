"""Real processes, killed and frozen around a once-only tool. Stripe's records are the judge."""

import signal

import psycopg
import pytest

from settlement.extras.drill.forks import Fork
from tests.support.processes import KillAt

pytestmark = pytest.mark.usefixtures("tidy")


def drill(allows, moment):
    quick = (allows, moment) in (("look_up", "reply_held"), ("nothing", "after_intent"))
    return pytest.param(allows, moment, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("allows", "moment"),
    [
        drill(allows, moment)
        for allows in ("nothing", "key", "look_up")
        for moment in (
            "before_intent",
            "after_intent",
            "reply_held",
            "after_reply",
            "after_outcome",
        )
    ],
)
def test_a_kill_at_each_boundary(shop, sandbox, refunded, allows, moment):
    shop.allows, shop.approval, ledger = allows, True, shop.ledger
    ledger.approve(shop.run("My money back")["id"], by="ann")
    if moment == "reply_held":
        sandbox.fault("refund", "hold_after")
        victim = Fork(shop.run)
        sandbox.wait_for_held(timeout=120)
        assert ledger.unknown() == []  # It is still running.
        victim.kill()
    else:
        assert Fork(shop.run, None, KillAt("refund", moment)).wait() == -signal.SIGKILL
    landed = moment in ("reply_held", "after_reply", "after_outcome")
    assert refunded() == [1000] * landed
    if allows != "key":
        sandbox.expire_keys()

    answer = shop.run()
    can_tell = allows == "key" or (allows == "look_up" and landed)
    if not can_tell and moment not in ("before_intent", "after_outcome"):
        (call,) = ledger.unknown()
        assert (answer["kind"], answer["id"]) == ("unknown", call.id)
        assert refunded() == [1000] * landed
        if landed:
            ledger.settle(call.id, f"Refunded as {sandbox.records().refunds[0].id}", by="ann")
        else:
            ledger.retry(call.id, by="ann")
            ledger.approve(shop.run()["id"], by="ann")
        answer = shop.run()
    assert answer == f"Refunded as {sandbox.records().refunds[0].id}"
    assert refunded() == [1000] and ledger.unknown() == ledger.waiting() == []


@pytest.mark.slow
def test_a_key_is_not_trusted_past_its_lifetime(shop, sandbox, refunded):
    shop.allows = "key"
    assert Fork(shop.run, "money back", KillAt("refund", "after_reply")).wait() == -signal.SIGKILL
    sandbox.expire_keys()
    with psycopg.connect(shop.url) as connection:
        connection.execute(
            "UPDATE tool_ledger.effects SET resend_until = resend_until - '1 day'::interval"
        )
    assert shop.run()["kind"] == "unknown" and refunded() == [1000]


@pytest.mark.slow
def test_a_model_call_that_is_killed_has_been_paid_for(shop, sandbox):
    shop.model_calls = 2
    for text in ("money back", None):
        sandbox.fault("model", "hold_after")
        victim = Fork(shop.run, text)
        sandbox.wait_for_held(timeout=120)
        victim.kill()
        sandbox.release()
    assert shop.run()["kind"] == "budget" and len(sandbox.records().model_calls) == 2


def test_two_processes_on_one_thread(shop, sandbox, refunded):
    shop.approval = True
    shop.ledger.approve(shop.run("My money back")["id"], by="ann")
    sandbox.fault("refund", "hold_after")
    both = Fork(shop.run), Fork(shop.run)
    sandbox.wait_for_held(timeout=120)
    with psycopg.connect(shop.url, autocommit=True) as connection:
        queued = "SELECT pg_sleep(0.05), (SELECT count(*) FROM pg_locks WHERE NOT granted)"
        while not connection.execute(queued).fetchone()[1]:
            assert all(each.running for each in both)
    sandbox.release()
    assert {each.result() for each in both} == {f"Refunded as {sandbox.records().refunds[0].id}"}
    assert [each.operation for each in sandbox.records().requests].count("refund") == 1


@pytest.mark.slow
def test_a_frozen_process_loses_its_turn_and_wakes_to_do_no_harm(shop, sandbox, refunded):
    shop.allows, shop.lease_seconds = "look_up", 3
    sandbox.fault("refund", "hold_after")
    zombie = Fork(shop.run, "My money back")
    sandbox.wait_for_held(timeout=120)
    zombie.signal(signal.SIGSTOP)
    done = shop.run()
    sandbox.release()
    zombie.signal(signal.SIGCONT)
    assert done.startswith("Refunded") and zombie.result()["kind"] == "unknown"
    assert shop.run("money back?") == done and refunded() == [1000]
