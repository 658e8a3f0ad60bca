from collections import Counter

import pytest

from settlement.config.settings import RetentionSettings
from settlement.extras.retention.prune import prune
from settlement.ledger import leases
from tests.support.office import BASIC_MINOR, MONTH

CHECKPOINT_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
NOTE = "Zebedee rang, so ten per cent off."
READING = {
    "adjustments": [{"kind": "percent_off", "value": "10", "quote": "Zebedee rang"}],
    "unclear": False,
}


def everything(office, *, leaving=()):
    tables = office.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return {
        name: office.sql(f"SELECT t::text FROM {name} t ORDER BY 1")
        for (name,) in tables
        if name not in leaving
    }


def tables_with(office, word):
    return {name for name, rows in everything(office).items() if word in str(rows)}


@pytest.mark.slow
async def test_a_year_of_pruning_keeps_rows_bounded_and_parked_bills_resume(office, database):
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("a", "b", start="2025-01-01")
    office.add("parked", plan="double", start="2025-01-01", end="2025-01-31")
    its_checkpoints = "SELECT * FROM checkpoints WHERE thread_id LIKE 'uk/parked/%' ORDER BY 3"
    kept, parked = [], None
    for month in range(1, 13):
        office.run(f"2025-{month:02}", expect=None)
        parked = parked or office.sql(its_checkpoints)
        await prune(database, RetentionSettings(checkpoint_days=45), dry_run=False)
        kept.append([len(office.sql(f"SELECT 1 FROM {table}")) for table in CHECKPOINT_TABLES])
        office.sql("UPDATE threads SET finished_at = finished_at - interval '30 days'")

    assert kept[1:] == [kept[1]] * 11
    assert kept[-1][0] == len(parked) + 4
    assert office.sql(its_checkpoints) == parked
    rows = " UNION ALL ".join(
        f"SELECT pg_column_size(t) AS bytes FROM {table} t WHERE thread_id = 'uk/a/2025-12/1'"
        for table in CHECKPOINT_TABLES
    )
    assert 0 < office.sql(f"SELECT sum(bytes) FROM ({rows}) sizes")[0][0] < 3000

    office.cli("approve parked 2025-01 --by finance-lead")
    # One has no checkpoints left, and one has only its last.
    office.sql("UPDATE threads SET due_at = now(), finished_at = NULL WHERE id LIKE 'uk/a/%'")
    assert office.run("2025-01")["parked"]["state"] == "paid"
    assert not office.sql("SELECT 1 FROM threads WHERE finished_at IS NULL")
    assert Counter(account for account, _ in office.paid()) == {"a": 12, "b": 12, "parked": 1}
    assert Counter(office.mailed()) == {"a": 12, "b": 12, "parked": 1}


@pytest.mark.slow
def test_notes_are_erased_everywhere_and_amounts_stand(office, sandbox):
    office.configure(approval={"review_all_notes": False, "adjustments_up_to": {"GBP": "5"}})
    office.add("late", "again", "misquoted", "parked")
    office.load(
        "notes",
        {"account": "late", "period": MONTH, "note": NOTE},
        {"account": "again", "period": MONTH, "note": NOTE},
        {"account": "misquoted", "period": MONTH, "note": "Zebedee called."},
        {"account": "parked", "period": MONTH, "note": "Florence is unsure."},
        {"account": "late", "period": "2026-06", "note": "Dougal will call."},
    )
    sandbox.script("Zebedee", READING)
    sandbox.script("Florence", {"adjustments": [], "unclear": True})
    invoice = office.run(expect=3)["late"]["invoice"]
    office.cli(f"cancel misquoted {MONTH} --reason wrong")
    proposal = {"amount": "2", "reason": "Zebedee", "quote": "Zebedee wants", "unclear": False}
    sandbox.script("Zebedee wants", proposal)
    office.cli(
        f"refund {invoice} --ticket T-1 --message 'Zebedee wants 2 back' --by desk", expect=3
    )
    office.cli("approve --ticket T-1 --by finance-lead")
    office.run(expect=3)
    assert tables_with(office, "Zebedee") == {"notes", "bills", "refunds"}
    before, bills = everything(office), office.status()

    assert office.cli("prune --json --dry-run").json["noted_bills"] == 0
    planned = office.cli("prune --json --dry-run --note-days 0").json
    assert everything(office) == before
    assert office.cli("prune --json --note-days 0").json == planned | {"dry_run": False}

    assert (planned["noted_bills"], planned["refund_messages"]) == (3, 1)
    assert not any(office.cli("prune --json --note-days 0").json.values())
    assert not tables_with(office, "Zebedee")
    assert tables_with(office, "Florence") == {"notes", "bills"}
    assert tables_with(office, "Dougal") == {"notes"}
    ledger = everything(office, leaving=("notes", "bills", "refunds", *CHECKPOINT_TABLES))
    assert ledger == {name: before[name] for name in ledger}
    assert office.status() == bills

    office.use("late", 100)  # Re-rated with the note's discount: 10.00 less a tenth.
    april = office.run("2026-04", expect=None)["late"]
    assert (april["subtotal"], april["discount"], april["total"]) == ("41.00", "1.00", "48.00")
    office.cli(f"cancel again {MONTH} --reason wrong")
    office.cli(f"rebill again {MONTH} --by finance-lead", expect=None)
    again = office.run(expect=3)["again"]
    assert (again["state"], "erased" in again["reason"]) == ("held", True)
    assert office.paid().count(("again", BASIC_MINOR)) == 1  # April's.


async def test_a_thread_that_is_being_woken_is_left_alone(office, database):
    office.add("woken", "asleep")
    office.run()
    async with database.transaction() as sql:
        await leases.wake(sql, f"uk/woken/{MONTH}/1")
        await prune(database, RetentionSettings(checkpoint_days=0), dry_run=False)
    assert office.sql("SELECT DISTINCT thread_id FROM checkpoints") == [(f"uk/woken/{MONTH}/1",)]
