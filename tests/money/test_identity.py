"""Names, keys and databases change, with no kill at all."""

import asyncio

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from providers.stripe_payments import StripePayments
from settlement.database import schema
from tests.money.helpers import (
    BACS,
    DECLINED,
    SIGNED,
    audit_kinds,
    bill,
    follow_advice,
    go_on,
    intent,
    refunded,
    totals,
    waiting,
)
from tests.support.office import BASIC_MINOR, MONTH, Office, account_row

APRIL = "2026-04"
ONCE = [("acme", BASIC_MINOR)]


def rename_seller(office):
    office.edit_config("[sellers.uk]", "[sellers.britain]")


def cancel_and_rebill(office):
    office.cli(f"cancel acme {MONTH} --reason Mistake")
    office.cli(f"rebill acme {MONTH}")
    return office.run()["acme"]


@pytest.mark.slow
def test_a_restore_after_the_seller_and_an_account_are_renamed(office, backup):
    office.add("acme")
    backup.take()
    office.run()
    rename_seller(office)
    backup.restore()
    office.load("accounts", account_row("acme", seller="britain"))

    assert audit_kinds(office) == ["stuck", "unknown_payment"]
    office.cli("reconcile", expect=3)
    office.run(expect=3)
    office.cli(f"resolve acme {MONTH} --adopt --invoice UK-000001 {SIGNED}")
    go_on(office)
    office.run(expect=3)
    office.cli(f"resolve --all --dismiss {SIGNED}")
    assert office.run()["acme"]["state"] == "paid"
    assert (office.paid(), office.mailed(), audit_kinds(office)) == (ONCE, ["acme"], [])


@pytest.mark.slow
def test_a_new_attempt_does_not_replay_a_dead_payments_key(office, backup):
    office.add("acme")
    backup.take()
    office.run()
    office.cli(f"cancel acme {MONTH} --reason Mistake")
    backup.restore()

    office.run(expect=3)
    office.cli(f"resolve acme {MONTH} --close {SIGNED}")
    assert "already recorded" in office.cli(f"resolve acme {MONTH} --close {SIGNED}").out
    go_on(office)
    assert office.run()["acme"]["state"] == "paid"
    assert (office.paid(), refunded(office), audit_kinds(office)) == (ONCE * 2, ONCE, [])


@pytest.mark.slow
def test_the_payment_of_a_forgotten_rebill_is_adopted(office, sandbox, backup):
    bill(office, "acme")
    backup.take()
    invoice = cancel_and_rebill(office)["invoice"]
    mails = sandbox.records().mails
    backup.restore()

    office.cli("reconcile", expect=3)
    office.cli(f"resolve acme {MONTH} --adopt --invoice {invoice} {SIGNED}")
    go_on(office)
    office.run(expect=3)
    office.cli(f"resolve --all --dismiss {SIGNED}")
    after = office.run()["acme"]
    assert (after["state"], after["invoice"]) == ("paid", invoice)
    assert (office.paid(), refunded(office), sandbox.records().mails) == (ONCE * 2, ONCE, mails)
    assert ("owed" in totals(office, "acme"), audit_kinds(office)) == (False, [])


@pytest.mark.slow
def test_an_adopted_payment_must_be_that_customers(office, backup):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("acme")
    backup.take()
    office.run(expect=3)
    office.cli(f"approve acme {MONTH} --by lead")
    office.run()
    backup.restore()
    office.load("accounts", account_row("acme", stripe_customer="cus_other"))

    office.cli("reconcile", expect=3)
    office.run(expect=3)
    assert "paid by cus_acme" in office.cli(f"resolve --all --adopt {SIGNED}", expect=1).err
    office.load("accounts", account_row("acme"))
    office.cli(f"resolve --all --adopt {SIGNED}")
    go_on(office)
    assert "It is paid already" in office.run(expect=3)["acme"]["reason"]

    office.cli(f"reject acme {MONTH} --by lead")
    (held,) = waiting(office)
    assert "To refund that, cancel it" in held["reason"]
    follow_advice(office, held, "cancel")
    assert (office.paid(), refunded(office)) == (ONCE, ONCE)


@pytest.mark.slow
def test_two_workspaces_share_a_stripe_account(office, sandbox, tmp_path, empty_database_url):
    asyncio.run(schema.upgrade(empty_database_url, "london"))
    (tmp_path / "other").mkdir()
    other = Office(tmp_path / "other", empty_database_url, sandbox)
    for each, customer in ((office, "cus_ours"), (other, "cus_theirs")):
        each.add("acme", stripe_customer=customer)
        each.cli(f"refund {each.run()['acme']['invoice']} --amount 5 --ticket T-1")
    assert office.paid() == [("ours", BASIC_MINOR), ("theirs", BASIC_MINOR)]
    assert refunded(office) == [("ours", 500), ("theirs", 500)]
    office.cli("reconcile")
    assert audit_kinds(office) == audit_kinds(other) == []


def go_live():
    """The sandbox takes only test keys, so the adapter is told that this one is live."""
    start = StripePayments.__init__

    def live(self, *arguments, **options):
        start(self, *arguments, **options)
        self.live = True

    StripePayments.__init__ = live


@pytest.mark.slow
def test_a_database_keeps_its_mode_and_a_released_one_learns_it(office, sandbox):
    office.add("acme")
    office.cli("reconcile")  # With nothing at Stripe yet, the mode can still change.
    office.cli(f"run {MONTH} --yes", prepare=go_live)

    before = office.everything()
    assert "pinned to Stripe's live mode" in office.cli(f"run {APRIL}", expect=1).err
    assert "pinned to Stripe's live mode" in office.cli("doctor", expect=1).out
    assert (office.everything(), office.paid()) == (before, ONCE)

    office.sql("UPDATE installation SET mode = NULL")
    office.cli("reconcile --yes", prepare=go_live)
    assert office.sql("SELECT mode FROM installation") == [("live",)]
    office.sql("UPDATE installation SET mode = NULL")
    sandbox.reset()  # As in test mode, where live payments can't be seen.
    assert "can't see this database's payments" in office.cli(f"run {APRIL}", expect=1).err


def test_a_seller_that_has_invoiced_keeps_its_heading(office):
    invoice = bill(office, "acme")["acme"]
    rename_seller(office)
    for line in (f"run {APRIL}", f"refund {invoice} --amount 5 --ticket T-1", f"status {MONTH}"):
        assert "Change the heading back" in office.cli(line, expect=1).err
    office.edit_config("[sellers.britain]", "[sellers.uk]")
    office.edit_config("Test Software Ltd", "Renamed Ltd")
    assert office.run(APRIL)["acme"]["invoice"] == "UK-000002"


@pytest.mark.slow
def test_bills_end_after_the_seller_moves_to_another_stripe_account(office, sandbox):
    bill(office, "paid", acme=DECLINED, gone=DECLINED, wrong=DECLINED, slow=BACS)
    sandbox.reset()
    assert "written off" in office.cli(f"write-off gone {MONTH} --reason Closed").out
    assert "cancelled" in office.cli(f"cancel wrong {MONTH} --reason Mistake").out
    office.cli(f"cancel paid {MONTH} --reason Mistake", expect=3)
    office.load("accounts", account_row("acme", stripe_customer="cus_moved"))
    office.run(expect=3)
    office.cli(f"record-payment slow {MONTH} --reference 'At the old account'", expect=3)
    assert [need["cause"] for need in waiting(office)] == ["unwind", "payment", "payment"]
    for need in waiting(office):
        follow_advice(office, need, "resolve")

    bills = office.run()
    assert [bills[name]["state"] for name in ("acme", "slow", "paid")] == [
        "paid",
        "paid",
        "cancelled",
    ]
    assert office.paid() == [("moved", BASIC_MINOR)]
    assert totals(office, "paid")["returned"] == "37.20"


def test_two_accounts_on_one_stripe_customer_are_pointed_out(office):
    office.add("acme", "ACME", stripe_customer="cus_acme")
    for line in ("doctor", f"preview {MONTH}"):
        assert "shares its Stripe customer" in " ".join(office.cli(line, expect=None).out.split())


def test_months_before_the_first_are_refused(office):
    office.add("acme")
    assert "first_period" in office.cli("doctor", expect=None).out
    office.config = f'first_period = "{APRIL}"\n{office.config}'
    office.configure()
    assert "billed elsewhere" in office.cli(f"run {MONTH}", expect=1).err
    assert office.paid() == []
    assert office.run(APRIL)["acme"]["state"] == "paid"


@pytest.mark.slow
@pytest.mark.parametrize("table", ["documents", "checkpoints", "thread_log"])
def test_a_full_disk_is_named_and_burns_no_budget(office, table):
    office.configure(budgets={"entries_per_thread": 2}, worker={"patience_seconds": 1})
    office.add("acme")
    office.sql(f"""CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql
                   AS $$ BEGIN RAISE disk_full; END $$;
                   CREATE TRIGGER fill BEFORE INSERT ON {table} EXECUTE FUNCTION fill()""")
    for _ in range(2):
        assert "disk is full" in office.cli(f"run {MONTH}", expect=1).err
    office.sql(f"DROP TRIGGER fill ON {table}")
    assert office.run()["acme"]["state"] == "paid"
    assert (office.paid(), intent(office, "acme").status) == (ONCE, "succeeded")


def test_a_read_only_database_is_named(office, postgres):
    office.add("acme")
    name = conninfo_to_dict(office.database_url)["dbname"]
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        assert "is read-only" in office.cli(f"run {MONTH}", expect=1).err
        assert "is read-only" in office.cli("doctor", expect=1).out
        office.cli(f"preview {MONTH}")
        admin.execute(f"ALTER DATABASE {name} RESET ALL")
    assert office.run()["acme"]["state"] == "paid"
