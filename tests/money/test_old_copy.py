"""Each way of going back in time is noticed, and nothing else is mistaken for one."""

import shutil
import subprocess
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from settlement.database.local import discard, local_postgres
from settlement.database.local.folder import MARK_FOLDER
from tests.money.helpers import SIGNED, audit_kinds, go_on, open_accounts, refunded
from tests.support.office import BASIC_MINOR, MONTH, Office
from tests.support.postgres import url_of

APRIL = "2026-04"
TERMS = {"collection": "invoice", "stripe_customer": "", "payment_method": ""}


def old_copy(office):
    """What `check` says of it, or None."""
    waiting = office.cli("check --json", expect=None).json["waiting"]
    return next((need["reason"] for need in waiting if need["cause"] == "old_copy"), None)


def lose_the_mark(office):
    shutil.rmtree(office.folder / MARK_FOLDER)


def outside(office):
    records = office.sandbox.records()
    return records.charges, records.refunds, records.mails


@pytest.fixture
def elsewhere(office, tmp_path):
    """Another machine, with its own folder and the same database."""
    (tmp_path / "elsewhere").mkdir()
    other = Office(tmp_path / "elsewhere", office.database_url, office.sandbox)
    yield other
    other.close()


@pytest.mark.slow
@pytest.mark.parametrize("has_mark", [True, False], ids=["with the mark", "by Stripe alone"])
def test_a_later_month_does_not_take_a_lost_months_charge(office, backup, has_mark):
    office.add("acme")
    office.run("2026-02")
    charge = {"description": "Set-up", "amount": "400.00", "date": f"{MONTH}-05"}
    office.load("charges", charge | {"account": "acme"})
    backup.take()
    office.run()
    seen = outside(office)
    backup.restore()
    if not has_mark:
        lose_the_mark(office)

    assert office.run(APRIL, expect=3)["acme"]["state"] == "held"
    assert f"payments for {MONTH}" in old_copy(office)
    assert "charged twice" in office.cli(f"resolve --restored {SIGNED}", expect=1).err
    office.run(expect=3)
    office.cli(f"resolve --all --adopt {SIGNED}")
    assert outside(office) == seen

    go_on(office)
    numbers = {office.run(month, expect=3)["acme"]["invoice"] for month in (APRIL, MONTH)}
    assert numbers == {"UK-000003", "UK-000004"}
    assert [amount for _, amount in office.paid()] == [BASIC_MINOR] * 2 + [BASIC_MINOR + 48000]
    assert office.mailed() == ["acme"] * 3


@pytest.mark.slow
def test_a_month_does_not_charge_again_for_a_lost_day(office, backup):
    office.add("acme")
    office.run("2026-02")
    days = {f"{MONTH}-05": "400.00", f"{MONTH}-10": "500.00"}
    work = {"account": "acme", "description": "Work"}
    office.load(
        "charges", *(work | {"date": day, "amount": amount} for day, amount in days.items())
    )
    backup.take()
    for day in days:
        office.run(day)
    backup.restore()

    office.run(expect=3)
    assert f"{MONTH}-05" in old_copy(office)
    for day in reversed(days):
        office.run(day, expect=3)
    office.cli(f"resolve --all --adopt {SIGNED}")
    go_on(office)
    for _ in range(3):  # Each waits for the one that was paid before it.
        office.run(expect=3)
    assert [amount for _, amount in office.paid()] == [BASIC_MINOR] * 2 + [48000, 60000]
    assert office.sql("SELECT state FROM bills") == [("paid",)] * 4


@pytest.mark.slow
def test_every_series_carries_on_after_its_lost_numbers(office, backup):
    open_accounts(office, acme=TERMS, bolt=TERMS)
    office.run("2026-02")
    backup.take()
    office.run()
    office.cli("credit-note UK-000001 --amount 5 --ticket C-1 --reason Goodwill")
    seen = outside(office)
    backup.restore()

    said = " ".join(office.cli("reconcile", expect=3).out.split())
    for lost in (f"{MONTH} was run", "UK-000003 to UK-000004.", "note numbers UK-CN-000001."):
        assert lost in said
    office.run(APRIL, expect=3)
    office.load("accounts", *({"account": name, "name": "New Ltd"} for name in ("acme", "bolt")))
    assert "old copy" in office.cli("reissue UK-000001 --reason Name", expect=1).err
    credit = "credit-note UK-000002 --amount 7 --ticket C-2 --reason Goodwill"
    assert "old copy" in office.cli(credit, expect=1).err
    assert (outside(office), office.sql("SELECT count(*) FROM documents")) == (seen, [(2,)])

    go_on(office)
    assert "not an old copy" in office.cli(f"resolve --restored {SIGNED}").out
    office.run(APRIL)
    office.cli(credit)
    issued = [number for (number,) in office.sql("SELECT number FROM documents ORDER BY 1")]
    assert issued[2:] == ["UK-000005", "UK-000006", "UK-CN-000002"]

    mails = office.mailed("invoice")
    office.run(expect=3)  # The customers have had the lost month's invoices.
    assert (office.mailed("invoice"), audit_kinds(office)) == (mails, ["stuck"])


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["hold acme", f"write-off acme {MONTH}"])
def test_a_lost_decision_is_not_charged_over(office, backup, decision):
    office.add("acme", payment_method="pm_card_chargeDeclinedInsufficientFunds")
    if "write-off" in decision:
        office.run()
    office.load("accounts", {"account": "acme", "payment_method": "pm_card_visa"})
    backup.take()
    office.cli(f"{decision} --reason Asked")
    backup.restore()

    office.run(expect=3)
    assert "Its history ends" in old_copy(office)
    office.cli(f"{decision} --reason Asked", expect=None)
    go_on(office)
    office.run(expect=None)
    assert office.paid() == []


@pytest.mark.slow
def test_an_old_copy_refunds_nothing(office, backup):
    office.add("acme", "gone")
    invoice = office.run()["acme"]["invoice"]
    backup.take()
    office.use("acme", 1, at=f"{APRIL}-02")
    backup.restore()
    seen = outside(office)
    assert "old copy" in office.cli(f"refund {invoice} --amount 5 --ticket T-1", expect=3).out
    office.cli(f"cancel gone {MONTH} --reason Mistake", expect=3)
    assert outside(office) == seen
    go_on(office)
    office.run()
    assert refunded(office) == [("acme", 500), ("gone", BASIC_MINOR)]


@pytest.mark.slow
def test_a_number_that_a_customer_has_seen_outlives_a_kill(office, backup):
    open_accounts(office, acme=TERMS)
    backup.take()
    office.kill_at("invoice_mail", "after_reply")
    backup.restore()
    assert "lost the invoice numbers UK-000001." in old_copy(office)
    go_on(office)
    assert office.run(APRIL)["acme"]["invoice"] == "UK-000002"


@pytest.mark.slow
def test_a_running_worker_notices(office, backup):
    open_accounts(office, acme=TERMS)
    office.cli(f"run {MONTH} --queue")
    backup.take()
    office.start("worker")
    office.wait_until("SELECT FROM messages WHERE status = 'sent'")
    backup.restore()
    office.wait_until("SELECT FROM threads WHERE hold = 'restored'")
    go_on(office)
    office.wait_until("SELECT FROM messages WHERE status = 'unknown'")
    assert (office.status()["acme"]["invoice"], office.mailed("invoice")) == ("UK-000002", ["acme"])


@pytest.mark.slow
def test_several_machines_share_one_recovery(office, elsewhere, backup):
    open_accounts(office, acme=TERMS)
    elsewhere.run("2026-01")
    assert (old_copy(office), old_copy(elsewhere)) == (None, None)
    backup.take()
    office.run("2026-02")
    assert old_copy(elsewhere) is None
    backup.restore()
    assert old_copy(office)
    go_on(office)
    assert old_copy(elsewhere) is None

    # This time the machine that knows most is not asked until billing has gone on.
    backup.take()
    office.cli("hold acme --reason Review")
    office.cli("release acme --by lead")
    elsewhere.run()
    backup.restore()
    go_on(office)
    office.run(APRIL)
    assert "UK-000003. It has since given some of them out again." in old_copy(elsewhere)
    go_on(office)
    assert (old_copy(office), old_copy(elsewhere)) == (None, None)


@pytest.mark.slow
def test_a_whole_machine_goes_on_from_the_numbers_that_it_is_told(office, backup):
    open_accounts(office, acme=TERMS)
    line = f"resolve --restored {SIGNED} --last-number"
    assert "like UK-000001 or UK-CN-000001" in office.cli(f"{line} 31", expect=1).err
    office.cli(f"{line} UK-000031")
    assert office.run()["acme"]["invoice"] == "UK-000032"


@pytest.mark.slow
def test_it_needs_no_superuser(office, postgres, empty_database_url):
    name = conninfo_to_dict(empty_database_url)["dbname"]
    administer(postgres, f"CREATE ROLE {name} LOGIN; ALTER DATABASE {name} OWNER TO {name}")
    office.env["SETTLEMENT_DATABASE_URL"] = f"{empty_database_url}&user={name}"
    office.cli("init")
    office.add("acme")
    assert list((office.folder / MARK_FOLDER).glob("*.json"))


# Each way of restoring, with Postgres's own tools


@pytest.fixture
def local(office):
    """The office on its own local database, with one account on terms, so Stripe knows nothing."""
    del office.env["SETTLEMENT_DATABASE_URL"]
    office.cli("init")
    open_accounts(office, acme=TERMS)
    yield office
    office.close()
    discard(office.folder)


def tool(server, name, *arguments):
    subprocess.run([server.bin_directory / name, *map(str, arguments)], check=True)


def administer(server, statement):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute(statement)


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


@contextmanager
def settlement_restore(office):
    office.cli("backup books.dump")
    yield
    office.cli("restore books.dump --yes")


@contextmanager
def pg_restore_into_the_same_database(office):
    office.cli("backup books.dump")
    yield
    with local_postgres(office.folder) as server:
        tool(server, "pg_restore", "--clean", "-d", server.url, office.folder / "books.dump")


@contextmanager
def pg_restore_into_a_new_database(office):
    office.cli("backup books.dump")
    yield
    with local_postgres(office.folder) as server:
        administer(server, "CREATE DATABASE restored TEMPLATE template0")
        tool(server, "pg_restore", "-d", url_of(server, "restored"), office.folder / "books.dump")
        with psycopg.connect(url_of(server, "template1"), autocommit=True) as admin:
            admin.execute("DROP DATABASE postgres WITH (FORCE)")
            admin.execute("ALTER DATABASE restored RENAME TO postgres")


@contextmanager
def a_copied_folder(office):
    data, saved = office.folder / ".settlement", office.folder / "saved"
    copy(data, saved)
    yield
    shutil.rmtree(data)
    saved.rename(data)


@contextmanager
def point_in_time_recovery(office):
    data, base = office.folder / ".settlement/postgres", office.folder / "base"
    copy(data, base)
    with local_postgres(office.folder) as server:
        administer(server, "SELECT pg_create_restore_point('before')")
    yield
    data.rename(archive := office.folder / "archive")
    base.rename(data)
    (archive / "pg_wal").rename(data / "archive")
    (data / "recovery.signal").touch()
    with (data / "postgresql.auto.conf").open("a") as settings:
        settings.write(
            "restore_command = 'cp archive/%f %p'\nrecovery_target_name = 'before'\n"
            "recovery_target_action = 'promote'\nhot_standby = off\n"
        )


WAYS = [
    settlement_restore,
    pg_restore_into_the_same_database,
    pg_restore_into_a_new_database,
    point_in_time_recovery,
]


@pytest.mark.slow
@pytest.mark.parametrize("way", [*WAYS, a_copied_folder], ids=lambda way: way.__name__)
def test_the_mark_says_what_was_lost(local, way):
    with way(local):
        local.run()
    local.run(APRIL, expect=3)
    assert "lost the invoice numbers UK-000001." in old_copy(local)
    assert local.mailed("invoice") == ["acme"]
    go_on(local)
    assert local.run(APRIL)["acme"]["invoice"] == "UK-000002"


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.__name__)
def test_a_new_machine_has_the_databases_own_word(local, way):
    with way(local):
        local.run()
        lose_the_mark(local)
    local.run(APRIL, expect=3)
    assert "--last-number" in old_copy(local)
    assert local.mailed("invoice") == ["acme"]


@pytest.mark.slow
def test_no_false_alarm(local):
    local.run("2026-01")  # The server is restarted for every command.
    with local_postgres(local.folder) as server:
        local.kill_at("invoice", "after_reply", "run 2026-02")
        server.restart(immediate=True)
        administer(server, "VACUUM FULL")
        local.cli("init")
        local.run("2026-02")

        (saved,) = (local.folder / MARK_FOLDER).glob("*.json")
        saved.write_text(saved.read_text()[:30])
        assert old_copy(local) is None
        lose_the_mark(local)
        (local.folder / MARK_FOLDER).touch()  # Stops even root from writing a mark.
        assert local.run()["acme"]["invoice"] == "UK-000003"
        assert old_copy(local) is None
