"""Contracts over several months, judged by what reached the payment provider."""

from decimal import Decimal

import pytest

from tests.money.helpers import follow_advice

PLANS = """
[plans.annual]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"

[plans.inclusive]
currency = "GBP"
includes_tax = true
fee = "9.99"
charges = [{ meter = "calls", model = "per_unit", unit_price = "0.01" }]

[plans.monthly]
currency = "GBP"
billed = "advance"
fee = "31.00"
charges = [{ meter = "calls", model = "per_unit", unit_price = "0.10" }]
"""


@pytest.fixture(autouse=True)
def plans(office):
    office.config += PLANS
    office.configure()


def subscribe(office, account, plan, start, **columns):
    office.load("subscriptions", {"account": account, "plan": plan, "start": start} | columns)


def subtotals(bills):
    return {account: bill["subtotal"] for account, bill in bills.items()}


def kept(office, account):
    """What the card has paid and not had back, and what the account owes on top."""
    records = office.sandbox.records()
    moved = [(e.customer, e.amount_minor) for e in records.paid]
    moved += [(e.customer, -e.amount_minor) for e in records.refunds]
    (balance,) = office.cli(f"statement {account} --json").json["balances"]
    return sum(minor for customer, minor in moved if customer == f"cus_{account}"), balance["owed"]


@pytest.mark.slow
def test_a_year_grows_is_billed_again_and_ends_early(office):
    office.add("acme", "leaver", plan="annual", start="2026-03-01")
    assert subtotals(office.run()) == {"acme": "365.00", "leaver": "365.00"}
    assert office.run("2026-04") == {}
    subscribe(office, "acme", "annual", "2026-09-01", seats=2)
    assert "Unused time on Annual plan" in office.cli("preview 2026-09 --account acme").out
    assert subtotals(office.run("2026-09")) == {"acme": "181.00"}

    office.cli("cancel acme 2026-03 --reason Wrong")
    office.cli("rebill acme 2026-03")
    assert subtotals(office.run())["acme"] == "365.00"

    subscribe(office, "acme", "annual", "2026-09-01", seats=2, end="2026-11-30")
    subscribe(office, "leaver", "annual", "2026-03-01", end="2026-11-30")
    assert "GBP 90.00 is owed back" in office.cli("preview 2026-11").out
    assert office.run("2026-11") == office.run("2026-11") == {}
    assert kept(office, "leaver") == (438_00, "-108.00")
    assert kept(office, "acme") == (655_20, "-216.00")
    (note,) = [
        mail.message.get_body(("plain",)).get_content()
        for mail in office.sandbox.records().mails
        if (mail.kind, mail.recipient) == ("credit_note", "leaver@example.com")
    ]
    assert "1 December 2026 to 28 February 2027: 365.00 × 90/365 days = 90.00" in note
    office.cli("audit 2026-03")


@pytest.mark.slow
def test_a_reduction_that_waits_for_a_person_does_not_slip_onto_a_bill(office):
    office.configure(approval={"refunds_above": {"GBP": "50"}})
    office.add("acme", plan="annual", start="2026-03-01")
    office.run()
    subscribe(office, "acme", "annual", "2026-03-01", end="2026-11-30")
    office.run("2026-10", expect=None)
    subscribe(office, "acme", "annual", "2026-11-01", subscription="second")
    assert office.run("2026-11", expect=3)["acme"]["subtotal"] == "365.00"
    (need,) = office.cli("check --json", expect=3).json["waiting"]
    follow_advice(office, need, "approve")
    office.run("2026-11")
    assert kept(office, "acme") == (438_00 * 2, "-108.00")


@pytest.mark.slow
def test_usage_is_corrected_beside_a_downgrade(office):
    office.add("acme", plan="monthly", start="2026-03-01")
    subscribe(office, "acme", "monthly", "2026-03-01", seats=2)
    office.run()
    subscribe(office, "acme", "monthly", "2026-04-16", seats=1)
    office.use("acme", 1000, at="2026-04-10T12:00:00Z")
    assert subtotals(office.run("2026-04")) == {"acme": "131.00"}
    fewer = {"account": "acme", "meter": "calls", "quantity": 0, "timestamp": "2026-04-10"}
    office.load("usage", fewer, flags="--replace")
    office.use("acme", 50)
    assert subtotals(office.run("2026-05")) == {"acme": "36.00"}
    fees_minor = 62_00 + 46_50 + 31_00 + 31_00
    paid_minor, owed = kept(office, "acme")
    assert paid_minor + Decimal(owed) * 100 == (fees_minor + 5_00) * 6 // 5


@pytest.mark.slow
def test_an_approved_change_lasts_and_a_waiver_is_not_undone(office):
    office.add("acme")
    office.add("yearly", plan="annual", start="2026-02-01")
    office.run("2026-02")
    office.configure(approval={"above": {"GBP": "1"}})
    office.note("acme", "Nothing new.")
    office.note("yearly", "Nothing new.")
    office.run(expect=3)
    office.cli("adjust acme 2026-03 --plan double@2026-03-17 --by ana")
    office.cli("adjust yearly 2026-03 --seats 2@2026-03-01 --waive 2026-03-10..2026-03-19 --by ana")
    assert subtotals(office.run(expect=3)) == {"acme": "46.00", "yearly": "317.00"}
    assert "isn't charged yet" in office.run("2026-04", expect=3)["acme"]["reason"]
    office.cli("approve acme 2026-03 --by ana")
    office.cli("approve yearly 2026-03 --by ana")
    office.run()
    office.configure(approval={"above": {}})
    assert subtotals(office.run("2026-04")) == {"acme": "62.00"}


@pytest.mark.slow
def test_a_charge_is_billed_once_and_settled_by_a_cancelled_bill(office):
    office.add("acme")
    office.add("project", end="2026-01-31")
    charge = {"date": "2026-03-05", "description": "Set-up", "amount": "500"}
    office.load("charges", charge | {"account": "acme"}, charge | {"account": "project"})
    office.cli("run 2026-03 --queue")
    assert subtotals(office.run("2026-04")) == {"acme": "31.00"}
    assert subtotals(office.status()) == {"acme": "531.00", "project": "500.00"}
    office.cli("cancel acme 2026-03 --reason Wrong")
    assert subtotals(office.run("2026-05")) == {"acme": "31.00"}
    office.cli("rebill acme 2026-03")
    assert subtotals(office.run())["acme"] == "531.00"


@pytest.mark.slow
def test_corrected_usage_costs_exactly_its_price_with_tax(office):
    office.add("acme", plan="inclusive")
    office.run()
    office.use("acme", 3)
    assert office.run("2026-04")["acme"]["total"] == "10.02"
    fewer = {"account": "acme", "meter": "calls", "quantity": 0, "timestamp": "2026-03-10"}
    office.load("usage", fewer, flags="--replace")
    office.run("2026-05")
    assert kept(office, "acme") == (3 * 9_99, "0.00")


@pytest.mark.slow
def test_months_billed_in_arrears_are_not_billed_again_in_advance(office):
    office.add("edited")
    office.add("moved", plan="double")
    office.run()
    office.edit_config("[plans.basic]\n", '[plans.basic]\nbilled = "advance"\n')
    subscribe(office, "moved", "annual", "2026-03-17")
    assert subtotals(office.run("2026-04")) == {"edited": "62.00", "moved": "365.00"}
    assert kept(office, "moved") == ((62_00 - 30_00 + 365_00) * 6 // 5, "0.00")
    assert subtotals(office.run("2026-05")) == {"edited": "31.00"}
