"""Cancelling and billing again, between a daily run's days."""

import pytest

pytestmark = pytest.mark.slow


def test_an_invoice_that_is_made_again_has_the_corrected_days(seller, office):
    seller.subscribe("acme", "year", "09-15")
    seller.run("09-15")
    seller.subscribe("acme", "year", "09-10", flags="--replace")
    seller.run("09-16")
    office.cli("cancel acme 2024-09-15 --by lead --reason Dates")
    office.cli("rebill acme 2024-09-15 --by lead")
    seller.run("09-17")
    query = "SELECT body -> 'draft' -> 'lines' FROM documents ORDER BY issued_at DESC LIMIT 1"
    ((lines,),) = office.sql(query)
    assert [(e["first_day"], e["last_day"]) for e in lines] == [("2024-09-10", "2025-09-09")]
    assert seller.costs() == {"acme": "438.00"}
    office.cli("audit 2024-09")


def test_a_bill_cancelled_before_it_had_a_price_is_not_charged_unasked(seller, office):
    def move(country):
        office.load("accounts", *({"account": name, "country": country} for name in names))

    names = ("by_day", "by_month", "again")
    seller.subscribe("by_day again", "year", "09-15")
    seller.subscribe("by_month", "year", "09-20")
    move("FR")
    office.cli("run 2024-09-15", expect=3)
    for name in ("by_day", "again"):
        office.cli(f"cancel {name} 2024-09-15 --by lead --reason Goodwill")
    office.cli("run 2024-09 --account by_month", expect=3)
    office.cli("cancel by_month 2024-09 --by lead --reason Goodwill")
    move("GB")
    office.cli("rebill again 2024-09-15 --by lead")

    seller.run("09", waiting="by_day")
    seller.run("10", waiting="by_day by_month")
    assert office.paid() == [("again", 43800)]


def test_a_charge_from_a_days_bill_that_was_cancelled_with_no_price_waits(seller, office):
    seller.subscribe("acme", "starter", "09-01")
    seller.load("charges", "acme", description="Training", amount=100, date="09-15")
    office.load("accounts", {"account": "acme", "country": "FR"})
    office.cli("run 2024-09-15", expect=3)
    office.cli("cancel acme 2024-09-15 --by lead --reason Goodwill")
    office.load("accounts", {"account": "acme", "country": "GB"})

    assert "one-off charges" in seller.run("09", waiting="acme")["acme"]
    seller.decide("reject", "acme")
    seller.run("09")
    seller.run("10")
    assert office.paid() == [("acme", 3480), ("acme", 3480)]


def test_an_old_debt_that_was_written_off_takes_the_credit_for_its_term(seller, office):
    seller.first_period("09")
    seller.subscribe("acme", "year", "04-01", end="12-31")
    (office.folder / "old.csv").write_text(
        "account,number,date,currency,owed\nacme,A-1,2024-04-01,GBP,100.00\n"
    )
    office.cli("import balances old.csv")
    office.cli("write-off A-1 --by lead --reason Insolvent")
    questions = seller.run_and_approve("09-02", "acme")
    assert seller.costs() == {"acme": "-8.00"} and "A-1" in questions["acme"]
    assert office.sql("SELECT sum(written_off) FROM positions") == [(0,)]
    office.cli("audit 2024-09")
