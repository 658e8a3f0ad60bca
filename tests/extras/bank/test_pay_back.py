"""A year is 438.00 by card. Leaving 90 days early makes 108.00 of it credit."""

import signal
from collections import Counter
from typing import get_args

import pytest

from settlement.ledger.killpoints import Moment
from tests.extras.bank.test_matching import TERMS, invoices
from tests.support.office import MONTH
from tests.support.processes import KillAt

YEAR = '\n[plans.year]\ncurrency = "GBP"\nbilled = "advance"\ninterval = "year"\nfee = "365.00"\n'
TERM = {"plan": "year", "start": f"{MONTH}-01"}


def leavers(office, *accounts):
    """Returns their invoices."""
    office.config += YEAR
    office.configure(approval={"refunds_above": {"GBP": "200.00"}})
    office.add(*accounts, **TERM)
    office.run()
    office.load("subscriptions", *({"account": a, "end": "2026-11-30", **TERM} for a in accounts))
    office.run()
    assert credit(office) == dict.fromkeys(accounts, 10800)
    return [invoices(office)[f"{account}/{MONTH}"] for account in accounts]


def credit(office):
    rows = office.sql(
        """SELECT account, sum(CASE credit WHEN 'balance' THEN 1 ELSE -1 END * amount_minor)::int
           FROM journal WHERE 'balance' IN (debit, credit) GROUP BY 1"""
    )
    return {account: minor for account, minor in rows if minor}


def refunded(office):
    """By Stripe's records."""
    made = (each for each in office.sandbox.records().refunds if each.status != "failed")
    return sorted((each.customer.removeprefix("cus_"), each.amount_minor) for each in made)


def notes(office):
    rows = office.sql(
        "SELECT account FROM documents JOIN bills ON id = bill_id WHERE kind = 'credit_note'"
    )
    return Counter(row.account for row in rows)


def test_a_leavers_credit_is_paid_once_and_does_not_stay(office):
    acme, bolt, _, _ = leavers(office, "acme", "bolt", "cove", "dune")
    office.cli(f"refund {acme} --amount 108.00 --ticket T-1")
    office.cli(f"refund {bolt} --amount 120.00 --ticket T-2")
    for _ in range(2):
        office.cli("pay-back cove --amount 108.00 --ticket T-3")
    said = office.cli("pay-back dune --amount 100.00 --ticket T-4 --reference 'FPS 77'").out
    assert "GBP 100.00 of credit, paid back by transfer" in said
    assert "only GBP 8.00" in office.cli("pay-back dune --amount 9 --ticket T-5", expect=1).err

    assert refunded(office) == [("acme", 10800), ("bolt", 12000), ("cove", 10800)]
    assert credit(office) == {"dune": 800}
    assert notes(office) == {"acme": 1, "bolt": 2, "cove": 1, "dune": 1}
    assert office.mailed("credit_note") == ["acme", "bolt", "bolt", "cove", "dune"]
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_a_large_one_waits_for_approval_and_only_pays_credit_that_is_still_there(office):
    leavers(office, "acme", "bolt", "cove")
    office.configure(approval={"refunds_above": {"GBP": "50.00"}})
    office.cli("pay-back acme --amount 108 --ticket A --by Sam", expect=3)
    office.cli("pay-back bolt --amount 108 --ticket B --by Sam --reference FPS", expect=3)
    office.cli("pay-back cove --amount 108 --ticket C --by Sam", expect=3)
    assert "only GBP 0.00" in office.cli("pay-back acme --amount 1 --ticket D", expect=1).err
    assert "has been used" in office.cli("pay-back bolt --amount 108 --ticket A", expect=1).err
    assert "Someone else" in office.cli("approve --ticket A --by Sam", expect=1).err
    office.load(
        "charges", {"account": "cove", "date": "2026-04-02", "description": "Help", "amount": 50}
    )
    office.run("2026-04", expect=None)
    assert (refunded(office), credit(office)["bolt"]) == ([], 10800)

    for ticket in "ABC":
        office.cli(f"approve --ticket {ticket} --by Pat")
    office.run()
    assert (refunded(office), credit(office)) == ([("acme", 10800)], {"cove": 4800})
    assert "used that credit" in office.cli("pay-back cove --amount 108 --ticket C", expect=1).err
    assert "Credit paid back by transfer" in office.cli("statement bolt").out
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_a_pay_back_that_fails_loses_nothing_and_one_made_at_stripe_takes_the_credit(office):
    *_, dune = leavers(office, "acme", "bolt", "cove", "dune")
    office.sandbox.fault("refund", "reject", only="cus_acme")
    office.cli("pay-back acme --amount 108 --ticket A", expect=1)
    assert credit(office)["acme"] == 10800
    office.cli("pay-back acme --amount 108 --ticket A")

    for account in ("bolt", "cove"):
        office.cli(f"pay-back {account} --amount 108 --ticket {account}")
        made = next(r for r in office.sandbox.records().refunds if r.customer == f"cus_{account}")
        office.sandbox.fail_refund(made.id)
    paid = next(each for each in office.sandbox.records().paid if each.customer == "cus_dune")
    outside = office.sandbox.refund(paid.intent, 10800)
    office.cli("check", expect=3)
    office.cli("pay-back bolt --amount 108 --ticket bolt")
    office.cli("resolve --ticket cove --close --by Sam --reason 'Sent by transfer'")
    office.cli("pay-back dune --amount 108 --ticket D", expect=1)
    office.cli(f"refund {dune} --adopt {outside.id}")

    assert refunded(office) == [("acme", 10800), ("bolt", 10800), ("dune", 10800)]
    assert (credit(office), set(notes(office).values())) == ({}, {1})
    office.cli("check")
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_credit_that_was_refunded_at_stripe_is_not_also_taken_off_a_bill(office):
    (invoice,) = leavers(office, "acme")
    outside = office.sandbox.refund(office.sandbox.records().paid[0].intent, 10800)
    charge = {"account": "acme", "description": "Training", "amount": 100, "date": "2026-04-15"}
    office.load("charges", charge)
    assert "may have paid out" in " ".join(office.cli("run 2026-04", expect=3).out.split())
    office.cli(f"refund {invoice} --adopt {outside.id}", expect=None)
    office.run("2026-04")
    assert sorted(office.paid()) == [("acme", 12000), ("acme", 43800)] and not credit(office)


@pytest.mark.slow
def test_an_old_copy_refunds_no_card_and_what_it_forgot_is_entered_once(office, backup):
    leavers(office, "acme")
    backup.take()
    office.cli("pay-back acme --amount 50 --ticket A")
    office.cli("pay-back acme --amount 8 --ticket B --reference FPS")
    backup.restore()
    office.sandbox.expire_keys()
    assert "old copy" in office.cli("pay-back acme --amount 50 --ticket A", expect=1).err
    office.cli("pay-back acme --amount 8 --ticket B --reference FPS", expect=None)
    assert credit(office) == {"acme": 10000}
    office.cli("resolve --restored --by Sam --reason Checked")
    office.cli("pay-back acme --amount 50 --ticket A")
    assert (refunded(office), credit(office)) == ([("acme", 5000)], {"acme": 5000})
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_killed_at_any_point_it_pays_once(office):
    points = {
        f"{kind}-{moment}".replace("_", "-"): KillAt(kind, moment)
        for kind in ("refund", "credit")
        for moment in get_args(Moment)
    }
    leavers(office, *points)
    for account, kill in points.items():
        line = f"pay-back {account} --amount 108 --ticket {account}"
        office.cli(line, expect=-signal.SIGKILL, prepare=kill)
    office.sandbox.expire_keys()
    office.run()
    assert refunded(office) == sorted((account, 10800) for account in points)
    assert (credit(office), set(notes(office).values())) == ({}, {1})
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_credit_that_no_card_paid_for_goes_back_only_by_transfer(office):
    office.add("acme", **TERMS)
    office.run()
    office.add("new", start="2026-06-01")
    office.cli(f"record-payment acme {MONTH} --reference FPS")
    office.cli(f"cancel acme {MONTH} --reason Mistake")
    office.cli("credit new --amount 5 --currency GBP --ticket C --reason Deposit")
    assert "No card paid" in office.cli("pay-back acme --amount 37.20 --ticket A", expect=1).err
    for _ in range(2):
        office.cli("pay-back acme --amount 37.20 --ticket A --reference 'FPS 1'")
        office.cli("pay-back new --amount 5 --ticket B --reference 'FPS 2'")
    assert (credit(office), refunded(office)) == ({}, [])
    office.cli(f"audit {MONTH}")
