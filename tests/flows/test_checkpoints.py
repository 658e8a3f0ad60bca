"""Checkpoints are a convenience: rewinding, forging or losing them costs time, never money."""

import asyncio
import json

import pytest
from langgraph.checkpoint.base import empty_checkpoint

from settlement.agent.start import start_worker
from settlement.job import Job
from settlement.ledger import leases
from settlement.ledger.checkpointer import FencedSaver
from settlement.ledger.leases import Fenced
from settlement.ledger.presence import Presence
from tests.support.office import BASIC_MINOR, MONTH
from tests.support.processes import break_the_gate, die_after_the_gate

BILL = f"uk/acme/{MONTH}/1"


@pytest.mark.slow
async def test_time_travel_and_forks_spend_nothing_twice(office, sandbox):
    office.add("acme")
    office.note("acme", "We agreed 10% off this month.")
    office.run(expect=3)
    office.cli(f"approve acme {MONTH} --by lead")
    office.run()
    sandbox.expire_keys()
    spent = office.sql("SELECT * FROM budgets ORDER BY 1")

    async with start_worker(office.workspace) as worker, Presence(worker.database) as me:
        settings = worker.workspace.settings
        graph = worker.graphs["bill"]
        async with worker.database.session() as sql:
            await leases.wake(sql, BILL)
        [claim] = await leases.claim(me, 1)
        history = [s async for s in graph.aget_state_history({"configurable": {"thread_id": BILL}})]
        assert {node for each in history for node in each.next} >= {
            "prorate",
            "charge",
            "send_receipt",
        }
        assert history[0].values == {
            "account": "acme",
            "period": MONTH,
            "digest": office.sql("SELECT digest FROM bills")[0].digest,
            "amount_minor": 3348,
            "currency": "GBP",
        }

        def claimed(config):
            return {"configurable": config["configurable"] | {"epoch": claim.epoch}}

        before_charge = next(each for each in history if each.next == ("charge",))
        fork = await graph.aupdate_state(
            claimed(before_charge.config), {"period": MONTH}, "approve"
        )
        for config in [*(each.config for each in history), fork]:
            context = Job(claim, settings, worker.services)
            await graph.ainvoke(None, claimed(config), context=context, durability="sync")

    assert office.paid() == [("acme", 3348)]
    assert office.mailed() == ["acme"]
    assert len(sandbox.records().model_calls) == 1
    assert office.sql("SELECT * FROM budgets ORDER BY 1") == spent
    assert office.sql("SELECT count(*) FROM documents") == [(1,)]


EDITS = {
    "another amount": "jsonb_set(checkpoint, '{channel_values,amount_minor}', '1')",
    "a renamed node": "replace(checkpoint::text, 'charge', 'collect')::jsonb",
    "a skipped charge": "replace(checkpoint::text, 'to:charge', 'to:send_receipt')::jsonb",
    "rubbish": """'{"v": 4}'""",
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_checkpoint_changes_nothing_that_is_charged(office, edit):
    office.add("acme")
    office.cli(f"run {MONTH}", expect=-9, prepare=die_after_the_gate)
    office.sql(f"UPDATE checkpoints SET checkpoint = {EDITS[edit]}")
    assert office.run()["acme"]["state"] == "paid"
    assert office.paid() == [("acme", BASIC_MINOR)]
    assert office.mailed() == ["acme"]


def test_a_bug_in_a_resumed_node_is_reported_and_its_checkpoints_are_kept(office):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("acme")
    office.run(expect=3)
    office.cli(f"approve acme {MONTH} --by lead")
    before = office.sql("SELECT checkpoint_id FROM checkpoints ORDER BY 1")
    broken = office.cli(f"run {MONTH}", expect=3, prepare=break_the_gate)
    assert "Unexpected KeyError in approve" in broken.out
    assert not office.paid()
    assert office.sql("SELECT checkpoint_id FROM checkpoints ORDER BY 1") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decision", "state"), [("cancel", "cancelled"), ("redraft", "awaiting_approval")]
)
def test_a_reroute_is_an_edge_and_drops_no_checkpoint(office, decision, state):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("acme")
    office.run(expect=3)
    before = set(office.sql("SELECT checkpoint_id FROM checkpoints"))
    office.cli(f"{decision} acme {MONTH} --reason Wrong")
    assert office.run(expect=None)["acme"]["state"] == state
    assert before < set(office.sql("SELECT checkpoint_id FROM checkpoints"))


def test_a_checkpoint_cannot_name_code_to_run(office, tmp_path):
    import ormsgpack

    office.add("acme")
    office.cli(f"run {MONTH}", expect=-9, prepare=die_after_the_gate)
    planted = tmp_path / "planted"
    call = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(planted)])))
    office.sql(
        """INSERT INTO checkpoint_writes
           SELECT thread_id, '', checkpoint_id, 'task', 0, 'digest', 'msgpack', %s
           FROM checkpoints""",
        call,
    )
    office.run()
    assert not planted.exists()
    assert office.paid() == [("acme", BASIC_MINOR)]


def test_checkpoints_hold_no_personal_data_and_no_secrets(office, sandbox):
    office.add("one", "two", "three", name="Private Name", address="Private Road")
    office.add("four", payment_method="pm_card_chargeCustomerFail")
    office.note("one", "Private words, which nobody can follow.")
    office.note("two", "We agreed 10% off this month for private reasons.")
    sandbox.fault("rcpt", "defer")
    office.run(expect=3)
    stored = "".join(
        str(row)
        for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
        for row in office.sql(f"SELECT * FROM {table}")
    ).lower()
    assert "amount_minor" in stored
    assert "__error__" in stored
    for private in (
        "private",
        "example.com",
        "sk_test",
        "sk-sandbox",
        "cus_",
        "pm_card",
        "127.0.0.1",
    ):
        assert private not in stored


async def test_a_fenced_or_bad_write_does_not_fail_its_neighbours(database):
    async with database.session() as sql:
        await leases.enqueue(sql, "test", "good", "stale", "bad")
    saver = FencedSaver(database)
    values = {"text": "ünï", "large": 2**62, "yes": True, "nothing": None, "list": [1, "a"]}

    def put(thread, epoch, values):
        config = {"configurable": {"thread_id": thread, "checkpoint_ns": "", "epoch": epoch}}
        versions = dict.fromkeys(values, "1.1")
        checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
        return saver.aput(config, checkpoint, {}, versions)

    good, stale, bad = await asyncio.gather(
        put("good", 0, values),
        put("stale", -1, values),
        put("bad", 0, {"text": "\0"}),
        return_exceptions=True,
    )
    assert isinstance(stale, Fenced)
    assert isinstance(bad, Exception)
    loaded = (await saver.aget_tuple(good)).checkpoint["channel_values"]
    assert json.dumps(loaded, sort_keys=True) == json.dumps(values, sort_keys=True)
    assert [each.config async for each in saver.alist(None)] == [good]
