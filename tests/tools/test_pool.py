"""Many calls at once, on few connections."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from langgraph.prebuilt import ToolNode

from settlement.ledger.tools import Ledger, once, pool
from tests.tools.shop import CHAT, bare, results, turn

OTHERS = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
async def test_200_calls_in_one_turn_queue(ledger, empty_database_url, is_async):
    sent, connections = [], []
    watcher = psycopg.connect(empty_database_url, autocommit=True)
    full = threading.Barrier(16, timeout=60)

    def ship(order: int) -> int:
        """Ship."""
        sent.append(order)
        if len(sent) <= 16 and full.wait() == 0:  # They do run together.
            connections.append(watcher.execute(OTHERS).fetchone()[0])
        if order % 20 == 0:
            connections.append(watcher.execute(OTHERS).fetchone()[0])
        return order

    graph = bare(ToolNode([once(ledger, "order")(ship)]))
    given = turn(*[("ship", {"order": n}) for n in range(200)])
    config = CHAT | {"max_concurrency": 200}
    with watcher:
        state = await graph.ainvoke(given, config) if is_async else graph.invoke(given, config)
    assert results(state) == [str(n) for n in range(200)]
    assert sorted(sent) == list(range(200)) and ledger.unknown() == []
    assert 16 < max(connections) <= 20


async def test_cancelling_leaves_unknown_only_what_was_sent(empty_database_url):
    ledger = Ledger(empty_database_url, calls_at_once=4)
    sent, first, go_on = [], asyncio.Event(), asyncio.Event()

    @once(ledger, "order")
    async def ship(order: int) -> int:
        """Ship."""
        sent.append(order)
        first.set()
        await go_on.wait()
        return order

    def ship_all():
        return asyncio.gather(
            *[ship.ainvoke({"order": n}) for n in range(30)], return_exceptions=True
        )

    everything = ship_all()
    await first.wait()
    everything.cancel()
    with pytest.raises(asyncio.CancelledError):
        await everything
    cut_short = set(sent)
    go_on.set()
    ends = await ship_all()
    assert {n for n, end in enumerate(ends) if end != n} == cut_short
    assert {call.arguments["order"] for call in ledger.unknown()} == cut_short
    assert sorted(sent) == list(range(30))


async def test_a_call_that_pauses_does_not_cut_off_the_others_of_its_turn(ledger):
    sent = []

    @once(ledger, "order", approval=lambda order: order < 2)
    async def ship(order: int) -> int:
        """Ship."""
        while len(await asyncio.to_thread(ledger.waiting)) < 2:
            pass
        sent.append(order)
        return order

    given = turn(*[("ship", {"order": n}) for n in range(4)])
    assert "__interrupt__" in await bare(ToolNode([ship])).ainvoke(given, CHAT)
    assert sorted(sent) == [2, 3]


def test_a_guarded_tool_can_invoke_another_when_the_pool_is_full(empty_database_url):
    ledger = Ledger(empty_database_url, calls_at_once=1)

    @once(ledger, "order")
    def pay(order: int) -> int:
        """Pay."""
        return order

    @once(ledger, "order")
    def fulfil(order: int) -> int:
        """Fulfil."""
        return pay.invoke({"order": order})

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(fulfil.invoke, [{"order": n} for n in range(3)])) == [0, 1, 2]


def test_it_outlives_an_exit_a_fork_and_its_own_idle_connections(
    ledger, empty_database_url, monkeypatch
):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.05)

    @once(ledger, "order")
    def ship(order: int) -> int:
        """Ship."""
        if not order:
            raise SystemExit
        return os.getpid()

    with pytest.raises(SystemExit):
        ship.invoke({"order": 0})
    with psycopg.connect(empty_database_url, autocommit=True) as watcher:
        while watcher.execute(OTHERS).fetchone()[0]:
            watcher.execute("SELECT pg_sleep(0.02)")
    assert ship.invoke({"order": 1}) == os.getpid()
    if not (child := os.fork()):
        try:
            ship.invoke({"order": 2})
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert ship.invoke({"order": 2}) == child
