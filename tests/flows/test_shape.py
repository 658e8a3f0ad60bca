"""The rules that keep the code easy to follow, and the hot path short."""

import re
from itertools import product
from pathlib import Path

import psycopg
import pytest

from settlement.agent.start import start_worker
from settlement.billing.periods import Period
from settlement.bills import states
from settlement.ledger.pipeline import Pipeline
from tests.support.office import BASIC_MINOR, MONTH

SOURCE = Path(__file__).parents[2] / "settlement"


def test_only_its_owner_writes_a_table():
    owners = {
        table: path.parent.name
        for path in SOURCE.glob("*/tables.py")
        for table in re.findall(r'Table\(\s*"(\w+)"', path.read_text())
    }
    writes = {
        (table, path.relative_to(SOURCE).parts[0])
        for path in SOURCE.rglob("*.py")
        if path != SOURCE / "extras/undo_import/rows.py"  # It is the deletable part of accounts/.
        for table in re.findall(r"(?:INSERT INTO|UPDATE|DELETE FROM|COPY) (\w+)", path.read_text())
        if table in owners and "drill" not in path.parts  # Drills tamper on purpose.
    }
    assert ("bills", "bills") in writes
    assert {(table, folder) for table, folder in writes if owners[table] != folder} == set()


def test_only_one_file_sets_a_bills_state():
    sets_it = re.compile(r"UPDATE bills SET(?:(?!WHERE).)*\b(state|unwinding|closing) =", re.S)
    assert [p.name for p in SOURCE.rglob("*.py") if sets_it.search(p.read_text())] == ["states.py"]


@pytest.mark.slow
async def test_a_bill_makes_the_listed_transitions_and_no_others(office, database):
    office.add("acme")
    office.cli(f"run {MONTH} --queue")
    allowed = set()
    for before, after in product(states.TRANSITIONS, repeat=2):
        why = "Wrong" if before.startswith("cancel") else None
        async with database.session() as sql:
            await sql.run("UPDATE bills SET state = %(s)s, unwinding = %(why)s", s=before, why=why)
        try:
            async with database.transaction() as sql:
                states.move(sql, f"uk/acme/{MONTH}/1", after)
            allowed.add((before, after))
        except states.IllegalTransition:
            assert office.sql("SELECT state FROM bills") == [(before,)]
    assert allowed == {(a, b) for a, onward in states.TRANSITIONS.items() for b in (a, *onward)}
    assert not {("cancelled", "pending"), ("paid", "pending"), ("cancelling", "paid")} & allowed


@pytest.fixture
def statements(monkeypatch):
    """Each round trip that this process makes to Postgres, checkpoints included."""
    sent, send, execute = [], Pipeline.send, psycopg.AsyncCursor.execute

    def pipelined(connection, statements):
        sent.append("; ".join(text.decode() for (text, _), _ in statements))
        return send(connection, statements)

    def alone(cursor, query, *arguments, **options):
        sent.append(query)
        return execute(cursor, query, *arguments, **options)

    monkeypatch.setattr(Pipeline, "send", pipelined)
    monkeypatch.setattr(psycopg.AsyncCursor, "execute", alone)
    return sent


async def test_a_plain_bill_makes_at_most_32_round_trips(office, statements):
    """One bill at a time, so that none shares a group commit, from its claim to its release."""
    office.configure(worker={"concurrency": 1})
    office.add("first", "second", "third")
    async with start_worker(office.workspace) as worker:
        await worker.open_month(Period.parse(MONTH))
        await worker.work()
    assert [amount for _, amount in office.paid()] == [BASIC_MINOR] * 3
    claimed = [n for n, query in enumerate(statements) if "AS input\n" in query]
    released = [n for n, query in enumerate(statements) if "SET worker = NULL" in query]
    housekeeping = ("SELECT 1", "SELECT region", "SELECT pg_backend_pid")
    own = statements[claimed[-1] + 1 : released[-1] + 1]
    assert 20 < len([query for query in own if not query.startswith(housekeeping)]) <= 32
