"""Statements that share a round trip: none runs after a failure, and no failure goes unseen."""

import asyncio
from functools import partial

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from settlement.ledger.sql import Database
from settlement.ledger.stalls import session_name

ADD = "INSERT INTO things VALUES (%(n)s)"


class Missing(Exception):
    pass


@pytest.fixture
async def one(database):
    """A single connection, so that each test meets what it prepared before."""
    async with Database(database.url, connections=1) as one:
        async with one.session() as sql:
            await sql.run("CREATE TABLE things (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
        yield one


async def things(database):
    async with database.session() as sql:
        return [row.n for row in await sql.all("SELECT n FROM things WHERE n > %(n)s", n=0)]


async def test_a_refusal_stops_what_is_behind_it_and_the_same_statements_work_afterwards(one):
    async def add_if_there(n):
        async with one.transaction() as sql:
            sql.queue(ADD, n=1)
            sql.queue("SELECT FROM things WHERE n = 1", or_else=LookupError())
            sql.queue("UPDATE things SET n = 2 WHERE n = %(n)s", or_else=Missing(), n=n)
            sql.queue("INSERT INTO things SELECT %(n)s + 2", n=n)

    with pytest.raises(Missing):
        await add_if_there(7)
    assert await things(one) == []
    await add_if_there(1)
    assert await things(one) == [2, 3]


async def test_a_commit_that_fails_after_its_statement_has_answered_is_an_error(one):
    async with one.session() as sql:
        await sql.run(ADD, n=1)
        with pytest.raises(psycopg.errors.UniqueViolation):
            await sql.run(ADD, n=1)
    assert await things(one) == [1]


async def test_a_statement_is_prepared_once_and_outlives_a_rollback(one):
    async with one.transaction() as sql:
        sql.queue(ADD, n=1)
        await sql.run(ADD, n=2)
        raise psycopg.Rollback
    async with one.session() as sql:
        await sql.run(ADD, n=3)
        prepared = await sql.all("SELECT statement FROM pg_prepared_statements")
    assert prepared.count(("INSERT INTO things VALUES ($1)",)) == 1
    assert await things(one) == [3]


async def test_a_cancelled_transaction_does_not_commit_once_its_lock_is_free(one, database):
    async def blocked():
        async with one.transaction() as sql:
            sql.queue(ADD, n=1)

    async with database.transaction() as holder:
        await holder.run("LOCK things")
        task = asyncio.create_task(blocked())
        waits = "SELECT FROM pg_locks WHERE relation = 'things'::regclass AND NOT granted"
        while not await holder.run(waits):
            pass
        task.cancel()
        await asyncio.wait([task])
    assert await things(one) == []


async def test_a_connection_that_is_cut_midway_is_a_lost_connection(one):
    with pytest.raises(psycopg.OperationalError):
        async with one.transaction() as sql:
            sql.queue(ADD, n=1)
            sql.queue("SELECT pg_terminate_backend(pg_backend_pid())")
            sql.queue(ADD, n=2)
    assert await things(one) == []


async def test_a_value_that_cannot_be_sent_leaves_the_transaction_whole(one):
    async with one.transaction() as sql:
        with pytest.raises(psycopg.DataError):
            await sql.run("SELECT %(text)s", text="\0")
        await sql.run(ADD, n=1)
        raise psycopg.Rollback
    assert await things(one) == []


@pytest.mark.parametrize("change", ["ALTER TABLE things ADD COLUMN m int", "DEALLOCATE ALL"])
async def test_a_stale_statement_fails_once_as_an_outage_does(one, change):
    async with one.session() as sql:
        await sql.run(ADD, n=1)
        every = partial(sql.run, "SELECT * FROM things WHERE n = %(n)s", n=1)
        await every()
        await sql.run(change)
        with pytest.raises(psycopg.OperationalError, match="table changed"):
            await every()
        assert await every() == 1


async def test_a_real_division_by_zero_is_not_taken_for_a_refusal(one):
    with pytest.raises(psycopg.errors.DivisionByZero):
        async with one.transaction() as sql:
            sql.queue("SELECT WHERE 1 / %(n)s = 1", or_else=Missing(), n=0)


async def test_a_batch_larger_than_the_sockets_buffers_goes_both_ways(one):
    text = "x" * 3_000_000
    async with one.transaction() as sql:
        for _ in range(3):
            sql.queue("SELECT %(text)s::text", text=text)
        assert (await sql.one("SELECT %(text)s::text AS echo", text=text)).echo == text


async def test_two_tasks_never_read_each_others_answers(one):
    async with one.session() as sql:
        first, second = await asyncio.gather(
            sql.one("SELECT %(n)s AS n, pg_sleep(0.1)", n=1),
            sql.one("SELECT %(n)s AS n", n=2),
            return_exceptions=True,
        )
    assert (first.n, type(second)) == (1, psycopg.ProgrammingError)


async def test_only_a_client_of_ours_that_is_silent_for_its_own_lease_loses_its_locks(one):
    def half_sent(n, name):
        link = psycopg.pq.PGconn.connect(make_conninfo(one.url, application_name=name).encode())
        link.enter_pipeline_mode()
        link.send_query_params(b"INSERT INTO things SELECT %d RETURNING n" % n, None)
        link.send_flush_request()
        link.flush()
        assert link.get_result().ntuples == 1
        return link

    # An application that gives the ledger its own URL shares its name with us.
    spared = [half_sent(1, "shop"), half_sent(2, session_name("shop", 600_000))]
    stalled = half_sent(3, session_name("shop", 500))
    url = make_conninfo(one.url, application_name="shop")
    async with Database(url, lease_seconds=0.5) as other, other.session() as sql:
        await sql.run(ADD, n=3)  # It waits for the lock.
    for link in spared:
        link.pipeline_sync()
        assert link.get_result() is None
        assert link.get_result().status == psycopg.pq.ExecStatus.PIPELINE_SYNC
        link.finish()
    stalled.finish()
    assert sorted(await things(one)) == [1, 2, 3]


async def test_a_long_transaction_keeps_its_locks_while_its_process_runs(one):
    async def add_too(database):
        async with database.session() as sql:
            await sql.run(ADD, n=1)

    async with Database(one.url, lease_seconds=1) as database:
        async with database.long_transaction() as sql:
            await sql.run(ADD, n=1)
            waiter = asyncio.create_task(add_too(database))
            await asyncio.wait([waiter], timeout=2)
        with pytest.raises(psycopg.errors.UniqueViolation):
            await waiter
