"""Many workers, and what the world does to them."""

import signal
import time
from functools import partial

import pytest

from tests.support.office import BASIC_MINOR, MONTH
from tests.support.processes import KillAt

ALL_FINISHED = "SELECT FROM threads HAVING count(*) > 0 AND bool_and(finished_at IS NOT NULL)"


def accounts(office, number):
    names = [f"a{n:02}" for n in range(number)]
    office.add(*names)
    return names


def assert_billed_once(office, names):
    assert office.paid() == [(name, BASIC_MINOR) for name in names]
    assert office.mailed() == names


@pytest.mark.slow
def test_run_with_several_processes(office, sandbox):
    office.configure(worker={"concurrency": 2}, stripe={"timeout_seconds": 200})
    names = accounts(office, 12)
    sandbox.fault("confirm", "hold_during", 4)
    run = office.start(f"run {MONTH} --workers 2")
    sandbox.wait_for_held(4)
    sandbox.release()
    assert run.wait().code == 0
    assert_billed_once(office, names)
    assert office.sql("SELECT count(DISTINCT name) n, count(stopped_at) FROM workers") == [(2, 2)]


@pytest.mark.slow
def test_a_service_takes_queued_bills_decisions_and_a_killed_workers_bills(office, sandbox):
    office.configure(approval={"above": {"GBP": "50"}}, worker={"lease_seconds": 3600})
    office.configure(stripe={"timeout_seconds": 200})
    office.add("acme")
    office.add("big", plan="double")
    sandbox.fault("confirm", "hold_after")
    doomed = office.start("worker")
    office.cli(f"run {MONTH} --queue", expect=None)
    sandbox.wait_for_held()
    heir = office.start("worker")
    office.wait_until("SELECT FROM workers WHERE id = 2")
    doomed.kill()
    office.wait_until("SELECT FROM thread_log WHERE event = 'taken_over' AND worker = 2")

    office.wait_until("SELECT FROM bills WHERE state = 'awaiting_approval'")
    office.cli(f"approve big {MONTH} --by lead")
    office.wait_until(ALL_FINISHED)
    heir.signal(signal.SIGTERM)
    assert heir.wait().code == 0
    assert office.paid() == [("acme", BASIC_MINOR), ("big", 7440)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "point", [("confirm", "after_intent"), ("confirm", "after_reply"), ("invoice", "after_reply")]
)
def test_a_thawed_worker_changes_nothing(office, sandbox, point):
    office.configure(worker={"lease_seconds": 1})
    office.add("acme")
    frozen = office.start(f"run {MONTH}", prepare=KillAt(*point, signal.SIGSTOP))
    frozen.wait_until_frozen()
    assert office.run()["acme"]["state"] == "paid"
    sandbox.expire_keys()
    finished = office.everything() | {"workers": None}
    frozen.signal(signal.SIGCONT)
    assert frozen.wait().code == 0
    assert office.everything() | {"workers": None} == finished
    assert_billed_once(office, ["acme"])


def _set_the_clock_back(then):
    real = time.time_ns
    time.time_ns = lambda: real() - 60 * 10**9
    if then:
        then()


def test_resumed_by_a_worker_whose_clock_is_behind(office):
    office.add("acme")
    office.kill_at("create", "after_outcome")
    slow = partial(_set_the_clock_back, KillAt("receipt", "after_checkpoint"))
    office.cli(f"run {MONTH}", expect=-9, prepare=slow)
    assert office.sql("SELECT 1 FROM checkpoints WHERE checkpoint_id < parent_checkpoint_id")
    office.run()
    assert_billed_once(office, ["acme"])


def test_all_connections_end_during_the_payment_call(office, sandbox):
    names = accounts(office, 5)
    sandbox.fault("confirm", "hold_after", 5)
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(5)
    office.sql(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    )
    sandbox.release()
    assert run.wait().code == 0
    assert_billed_once(office, names)


@pytest.mark.slow
def test_a_service_rides_out_a_postgres_restart(office, sandbox, postgres):
    names = accounts(office, 5)
    office.cli(f"run {MONTH} --queue")
    sandbox.fault("confirm", "hold_after", 5)
    office.start("worker")
    sandbox.wait_for_held(5)
    postgres.restart(immediate=True)
    sandbox.release()
    office.wait_until(ALL_FINISHED)
    assert_billed_once(office, names)


@pytest.mark.slow
def test_more_bills_at_once_than_connections(office, sandbox):
    office.configure(worker={"connections": 1})
    names = accounts(office, 40)
    sandbox.fault("confirm", "hold_during", 32)
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(32)
    connected = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    [(open_now,)] = office.sql(f"{connected} AND backend_type = 'client backend'")
    assert open_now in (2, 3)  # The pool's, the heartbeat's, and now and then the watch's.
    sandbox.release()
    assert run.wait().code == 0
    assert_billed_once(office, names)


@pytest.mark.slow
@pytest.mark.parametrize("service", ["stripe", "smtp", "openai"])
def test_an_outage_burns_no_budget_and_holds_no_bill(office, sandbox, service):
    office.configure(
        budgets={"model_calls_per_bill": 1, "entries_per_thread": 1, "steps_per_thread": 6}
    )
    office.add("acme")
    office.configure(approval={"review_all_notes": False})
    office.note("acme", "Asked for 15% off on joining. We said no.")
    office.cli(f"run {MONTH} --queue")
    sandbox.outage(service)
    office.start("worker")
    office.wait_until("SELECT FROM threads WHERE retries >= 2")
    sandbox.clear_faults()
    office.wait_until(ALL_FINISHED)
    assert not office.sql("SELECT 1 FROM thread_log WHERE event = 'held'")
    assert_billed_once(office, ["acme"])


def test_a_run_gives_up_on_a_long_outage_with_one_message(office, sandbox):
    office.configure(worker={"patience_seconds": 0.5})
    names = accounts(office, 3)
    sandbox.outage("smtp")
    assert "Nothing is lost: 3 tasks" in office.cli(f"run {MONTH}", expect=1).err
    assert {(b["state"], b["receipt"]) for b in office.status().values()} == {("paid", "pending")}
    sandbox.clear_faults()
    office.run()
    assert_billed_once(office, names)


@pytest.mark.slow
def test_the_request_rate_holds_across_workers(office, sandbox):
    office.configure(stripe={"requests_per_second": 10}, worker={"concurrency": 8})
    names = accounts(office, 24)
    sandbox.fault("confirm", "rate_limit", skip=3)
    for run in [office.start(f"run {MONTH}") for _ in range(2)]:
        assert run.wait().code == 0
    creates = [each.at for each in sandbox.records().requests if each.operation == "create"]
    # A lower bound, which a slow machine can't fail. Two separate limits would take half as long.
    assert creates[-1] - creates[0] > 2
    assert_billed_once(office, names)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_drain_exits_0_and_leaves_nothing_unknown(office, sandbox, number):
    office.configure(worker={"concurrency": 4})
    names = accounts(office, 10)
    sandbox.fault("confirm", "hold_after", 4)
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(4)
    run.signal(number)
    run.wait_for_text("Draining")
    sandbox.release()
    assert run.wait().code == 0
    assert len(office.paid()) == 4
    assert office.sql("SELECT DISTINCT status FROM effects") == [("succeeded",)]
    assert office.sql("SELECT worker FROM threads WHERE pause = 'drained'") == [(None,)] * 4
    assert office.sql("SELECT drained FROM workers") == [(True,)]
    office.run()
    assert_billed_once(office, names)


def test_a_second_signal_exits_at_once(office, sandbox):
    office.add("acme")
    sandbox.fault("confirm", "hold_after")
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held()
    run.signal(signal.SIGTERM)
    run.wait_for_text("Draining")
    run.signal(signal.SIGTERM)
    assert run.wait().code == 128 + signal.SIGTERM
    office.run()
    assert_billed_once(office, ["acme"])


def _shorten_the_nodes_timeouts():
    from settlement.config.timeouts import Timeouts

    Timeouts.of = classmethod(lambda cls, settings: cls(30, payments=1, model=30, mail=30))


def test_a_node_that_times_out_leaves_its_effect_unknown_not_failed(office, sandbox):
    office.configure(worker={"patience_seconds": 0})
    office.add("acme")
    sandbox.fault("confirm", "hold_after")
    result = office.cli(f"run {MONTH}", expect=1, prepare=_shorten_the_nodes_timeouts)
    assert "charge timed out" in result.err
    assert office.sql("SELECT status FROM effects WHERE kind = 'confirm'") == [("unknown",)]
    office.run()
    assert_billed_once(office, ["acme"])
