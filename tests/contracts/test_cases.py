"""Sequences that gave wrong bills before items. Costs include 20% VAT; a year is 438.00."""

import csv
from datetime import timedelta
from decimal import Decimal

import pytest

YEAR = {"last_day": "2025-07-31"}


def test_a_correction_costs_only_what_it_changes(seller, office):
    seller.subscribe("undone renamed free_seats full_price upgraded ten", "year")
    seller.subscribe("moved", "edited")
    seller.subscribe("cancelled", "month", seats=2)
    seller.subscribe("metered", "metered_year")
    seller.subscribe("grew", "starter", "09-01")
    seller.subscribe("upgraded", "year", seats=25)
    seller.discount("undone renamed", "50%", "08-01", **YEAR)
    seller.discount("free_seats", "100%", "09-01", last_day="09-30")
    ninety = seller.discount("full_price", "90%", "08-01", **YEAR)
    seller.run("08")

    wrong = seller.subscribe("undone", "year", "09-01", seats=2)
    seller.subscribe("renamed", "year", flags="--replace", subscription="platform")
    office.edit_config('fee = "365.0" ', 'fee = "730.0" ')
    seller.subscribe("moved", "edited", "08-02", flags="--replace")
    seller.subscribe("free_seats", "year", "09-01", seats=11)
    seller.subscribe("free_seats", "year", "10-01", seats=1)
    seller.subscribe("cancelled", "month", "09-16", seats=1)
    seller.subscribe("upgraded", "dear", "12-01")
    assert "full_price 2024-08: GBP 328.50 more on its next bill" in seller.undo(ninety)
    seller.run("09")

    assert "undone 2024-08: a credit note for GBP 167.00, before tax" in seller.undo(wrong)
    seller.load("subscriptions", "full_price", end="09-30")
    office.cli("cancel cancelled 2024-08 --reason Goodwill")
    (office.folder / "seats.csv").write_text("account,seats,start\ngrew,3,2024-09-16\n")
    assert "grew 2024-09: GBP 29.00 more" in office.cli("import subscriptions seats.csv").out
    seller.run("10")

    assert seller.costs() == {
        "undone": "219.00",
        "renamed": "219.00",
        "moved": "438.00",
        "free_seats": "402.00",
        "full_price": "73.20",
        "cancelled": "240.00",
        "grew": f"{Decimal('34.80') * (1 + 1 + 3)}",
        "upgraded": f"{25 * 438 + 7290}.00",
        "metered": "438.00",
        "ten": "438.00",
    }
    for untouched in ("renamed", "moved", "metered", "free_seats"):
        assert len(seller.documents(untouched)) == 1
    assert seller.documents("upgraded")[1:] == [("invoice", "7290.00")]
    assert office.mailed().count("metered") == 1
    for month in ("08", "09", "10"):
        office.cli(f"audit 2024-{month}")
    shown = office.cli("show undone 2024-09").out
    assert "Undone: Year plan × 2" in shown and "UK-CN-" in shown


@pytest.mark.slow
def test_discounts_cover_service(seller):
    seller.subscribe("three_months", "month", "09-01", end="12-31")
    seller.subscribe("first_year half twice free fixed early late limited", "year")
    seller.subscribe("early", "year", end="11-30")
    seller.subscribe("committed", "committed", seats=10, end="2025-07-31")
    seller.discount("three_months", "20%", "09-01", months=3)
    seller.discount("first_year", "20%", "08-01", **YEAR)
    seller.discount("half limited", "50%", "08-01", months=1)
    seller.discount("twice", "20%", "08-01", last_day="08-31")
    seller.discount("free", "100%", "09-01", last_day="09-30")
    seller.discount("fixed", "50", "08-01", **YEAR)
    seller.discount("early late", "100", "08-01", last_day="08-31")

    asked = seller.run("08", waiting="half twice limited")
    assert "GBP 182.50" in asked["half"] and "GBP 349.50" in asked["half"]
    seller.decide("reject --discount", "limited")
    seller.decide("approve", "half twice")
    seller.run("08")
    seller.subscribe("half", "year", "09-01", seats=2)
    seller.subscribe("twice", "dear", "09-01")
    seller.subscribe("free", "year", "09-01", seats=11)
    seller.subscribe("free", "year", "10-01", seats=1)
    seller.load("subscriptions", "late", end="11-30")
    seller.subscribe("committed", "committed", "10-01", seats=6)
    seller.subscribe("committed", "committed", "12-01", seats=8)
    seller.run("09")
    seller.run("12")
    before_tax = {"three_months": 340, "first_year": 292, "half": "349.5", "twice": "559.2"}
    before_tax |= {"free": 335, "fixed": 315, "early": 22, "late": 22, "limited": "349.5"}
    before_tax["committed"] = 3650
    assert seller.costs() == {a: f"{Decimal(n) * 6 / 5:.2f}" for a, n in before_tax.items()}
    seller.run("2025-07")
    assert seller.costs()["first_year"] == f"{Decimal(657) * 6 / 5:.2f}"


@pytest.mark.slow
def test_trials_and_what_a_later_row_keeps(seller, office):
    seller.subscribe("trial", "month", "09-25", trial_end="10-08")
    seller.subscribe("endless", "month", "09-01", trial_end="9999-12-31")
    seller.subscribe("changed", "month", "09-01", trial_end="09-30", end="11-30", seats=2)
    seller.subscribe("changed", "starter", "09-10")
    seller.subscribe("full_year", "year", "09-01", trial_end="09-30")
    seller.discount("trial", "50%", "09-25", months=1)
    seller.run("09")
    assert office.paid() == []

    seller.subscribe("changed", "month", "09-01", seats=3)  # The later row follows.
    for month in ("10", "11", "12"):
        seller.run(month)
    assert seller.costs() == {
        "trial": f"{(Decimal('74.19') - Decimal('37.10') + 300) * 6 / 5:.2f}",
        "endless": "0.00",
        "changed": f"{Decimal('34.80') * 3 * 2}",
        "full_year": "438.00",
    }
    (mail,) = [m for m in office.sandbox.records().mails if m.recipient.startswith("full_year")]
    text = mail.message.get_body(("plain",)).get_content()
    assert "for 1 October 2024 to 30 September 2025." in text


def test_equal_charges_in_one_file_both_count_once(seller, office):
    seller.subscribe("acme", "starter")
    for _ in range(2):
        seller.load("charges", "acme acme", date="08-05", description="Training", amount=100)
    seller.run("08")
    assert seller.costs() == {"acme": "274.80"}


def test_one_of_two_queued_months_takes_a_correction(seller, office):
    seller.subscribe("acme", "year")
    seller.run("08")
    seller.subscribe("acme", "year", "09-01", seats=2)
    office.cli("run 2024-09 --queue")
    office.cli("run 2024-10 --queue")
    seller.run("10")
    assert office.sql("SELECT period FROM bills ORDER BY 1") == [("2024-08",), ("2024-09",)]
    assert seller.costs() == {"acme": "838.80"}


def test_a_year_from_before_the_first_month_run_waits_for_its_own_month(seller, office):
    seller.subscribe("acme", "year", "09-01")
    seller.subscribe("acme", "year", "10-01", seats=2)
    assert "Run its own month" in office.cli("run 2024-10").err
    seller.run("09")
    seller.run("11")
    assert seller.costs() == {"acme": "840.00"}


@pytest.mark.slow
def test_what_is_in_doubt_waits_and_the_rest_goes_on(seller, office):
    office.configure(approval={"refunds_above": {"GBP": "300"}})
    seller.subscribe("refunded rejected", "year")
    seller.subscribe("old_more old_less together", "starter", seats=2)
    seller.subscribe("together", "starter", seats=6)
    for month in ("08", "09"):
        seller.run(month)
    for account in ("refunded", "rejected"):
        invoice = office.status("2024-08")[account]["invoice"]
        office.cli(f"refund {invoice} --amount 108 --ticket {account}")
    seller.load("subscriptions", "refunded rejected", end="2025-05-02")
    seller.subscribe("together", "starter", seats=1)
    asked = seller.run("10", waiting="refunded rejected together")
    assert "refund of GBP 108.00" in asked["refunded"] and "this GBP 108.00" in asked["refunded"]
    assert office.status("2024-10")["together"]["state"] == "paid"
    seller.decide("approve", "refunded together")
    seller.decide("reject", "rejected")

    seller.subscribe("old_more", "starter", seats=3, end="08-31")
    seller.subscribe("old_less", "starter", seats=1, end="08-31")
    seller.subscribe("old_more old_less", "starter", "09-01", seats=2)
    assert "1 August 2024" in seller.run("12", waiting="old_more old_less")["old_more"]
    seller.decide("reject", "old_more old_less")
    seller.run("12")
    seller.run("11")
    months = f"{Decimal('69.60') * 5}"
    assert seller.costs() == {
        "refunded": "222.00",
        "rejected": "330.00",
        "together": f"{Decimal('34.80') * 5}",
        "old_more": months,
        "old_less": months,
    }

    # Undoing the end would charge again for days that are still on their invoice.
    seller.load("subscriptions", "rejected", end="")
    assert "was rejected" in seller.run("2025-01", waiting="rejected")["rejected"]


@pytest.mark.slow
def test_a_cancelled_bill_stays_settled_until_it_is_billed_again(seller, office):
    seller.subscribe("gift again", "edited")
    seller.run("08")
    seller.subscribe("gift again", "edited", "09-01", seats=2)
    for account in ("gift", "again"):
        office.cli(f"cancel {account} 2024-08 --reason Goodwill")
    seller.run("09")
    wrong = seller.load("subscriptions", "gift", end="11-30")
    seller.run("10")
    assert seller.costs() == {"gift": f"{Decimal(91) * 6 / 5:.2f}", "again": "400.80"}

    seller.undo(wrong)
    office.edit_config('fee = "365.0" ', 'fee = "730.0" ')
    office.cli("rebill again 2024-08")
    seller.run("11")
    seller.run("12")
    assert seller.costs() == {"gift": "400.80", "again": f"{Decimal(730 + 668) * 6 / 5:.2f}"}


def test_prices_are_kept_even_for_a_month_with_no_bill(seller, office):
    seller.subscribe("acme", "metered_year")
    seller.run("08")
    seller.run("09")
    office.edit_config('unit_price = "0.10"', 'unit_price = "5.00"')
    office.use("acme", 100, at="2024-09-10T12:00:00Z")
    seller.run("10")
    assert seller.documents("acme")[1:] == [("invoice", "12.00")]


def test_nothing_is_earned_after_the_end(seller, office):
    """The terms must still be running, or there would be nothing to defer."""
    today = office.sql("SELECT current_date")[0][0]
    start, last = today.replace(day=1), f"{today.year + 2}-01-01"
    seller.subscribe("acme", "year", str(start), seats=10, fee="333.33")
    seller.run(str(start))
    seller.subscribe("acme", "year", str(start + timedelta(40)), seats=9)
    seller.run(str(today))
    seller.load("subscriptions", "acme", end=str(end := start + timedelta(100)))
    seller.run(str(today))
    entries = csv.DictReader(office.cli(f"journal --to {last}").out.splitlines())
    earned = [each for each in entries if each["description"].startswith("Fees earned")]
    assert max(each["date"][:7] for each in earned) == f"{end:%Y-%m}"
    assert [kind for kind, _ in seller.documents("acme")] == ["invoice"] + ["credit_note"] * 2


def test_the_audit_finds_a_day_billed_twice_and_a_day_left_out(seller, office):
    seller.subscribe("twice missed fine", "starter")
    seller.run("08")
    columns = office.sql(
        """SELECT string_agg(column_name, ', ') FROM information_schema.columns
           WHERE table_name = 'items' AND column_name <> 'id'"""
    )[0][0]
    office.sql(f"INSERT INTO items ({columns}) SELECT {columns} FROM items WHERE account = 'twice'")
    office.sql(
        """SET session_replication_role = replica;
           UPDATE items SET last_day = '2024-08-30', amount_minor = 2806 WHERE account = 'missed'"""
    )
    findings = office.cli("audit 2024-08 --json", expect=3).json["findings"]
    assert [(each["kind"], each["account"]) for each in findings] == [
        ("day_billed_twice", "twice"),
        ("day_left_out", "missed"),
    ]
    assert "31 August 2024" in findings[1]["detail"]


@pytest.mark.slow
def test_running_a_month_again_keeps_its_late_charges_and_usage(seller, office):
    seller.subscribe("charged", "month")
    seller.subscribe("metered", "metered_year")
    seller.run("08")
    seller.load("charges", "charged", date="08-20", description="Training", amount=400)
    office.use("metered", 1000, at="2024-08-20T12:00:00Z")
    for month in ("08", "09"):
        seller.run(month)
    assert seller.costs() == {"charged": "840.00", "metered": "558.00"}


@pytest.mark.slow
def test_one_accounts_month_bills_nobody_else(seller, office):
    seller.subscribe("theirs", "year", "09-15")
    seller.subscribe("ours", "starter")
    seller.run("10")
    seller.run("2024-09 --account ours")
    seller.run("11")
    assert seller.costs() == {"theirs": "0.00", "ours": "104.40"}


@pytest.mark.slow
def test_what_is_settled_stays_with_its_own_subscription(seller, office):
    seller.subscribe("add_on", "year")
    seller.subscribe("ended", "starter", end="08-31")
    seller.run("08")
    office.cli("cancel add_on 2024-08 --reason Goodwill")
    seller.subscribe("add_on", "year", "08-20", subscription="extra")
    seller.subscribe("queued", "year", "09-01")
    office.cli("run 2024-09 --queue")
    office.cli("cancel queued 2024-09 --reason Goodwill")
    seller.run("09")
    seller.subscribe("add_on", "year", end="09-30")
    seller.run("10")
    seller.subscribe("ended", "starter", seats=2)
    seller.run("12", waiting="ended")
    seller.decide("reject", "ended")
    seller.run("12")
    assert seller.costs() == {"add_on": "438.00", "queued": "0.00", "ended": "34.80"}
