"""Late usage, carried amounts and credit, and what later edits leave alone."""

import pytest

from tests.support.office import BASIC_MINOR, MONTH


def late_lines(bill):
    return [line["amount"] for line in bill["lines"] if line["kind"] == "late_usage"]


def test_late_usage_is_billed_once_at_its_own_prices(office):
    office.add("acme", plan="metered")
    office.add("leaver", plan="metered", end="2026-03-31")
    office.use("acme", 100)
    office.use("leaver", 100)
    march = office.run()
    office.use("acme", 20)
    office.use("leaver", 30)
    office.edit_config('unit_price = "0.10"', 'unit_price = "9.00"')

    previewed = office.cli("preview 2026-04 --json").json["bills"]
    april = office.run("2026-04")
    assert [late_lines(bill) for bill in previewed] == [["2.00"], ["3.00"]]
    assert [late_lines(bill) for bill in april.values()] == [["2.00"], ["3.00"]]
    assert office.run("2026-05") == {}
    assert office.run() == march
    assert office.paid() == [("acme", 240), ("acme", 1200), ("leaver", 360), ("leaver", 1200)]


def test_two_months_billed_at_once_take_late_usage_and_credit_once(office):
    office.add("acme")
    office.run()
    office.use("acme", 20)
    office.cli("credit acme --amount 10 --currency GBP --ticket T-1 --reason Prepaid")
    office.cli("run 2026-04 --queue")
    office.run("2026-05")
    assert sum(amount for _, amount in office.paid()) == 3 * BASIC_MINOR + 240 - 1000


def test_billing_a_month_again_does_not_repeat_its_late_usage(office, sandbox):
    office.add("acme", plan="metered")
    office.use("acme", 100)
    office.run()
    office.use("acme", 20)
    office.run("2026-04")
    office.cli(f"cancel acme {MONTH} --reason Wrong")
    office.cli(f"rebill acme {MONTH}")
    office.run()
    office.run("2026-05")
    refunded = sum(refund.amount_minor for refund in sandbox.records().refunds)
    assert sum(amount for _, amount in office.paid()) - refunded == 1440


@pytest.mark.slow
def test_carried_amounts_and_credit_apply_after_tax(office):
    office.add("tiny", plan="metered")
    office.add("prepaid")
    office.cli("credit prepaid --amount 50 --currency GBP --ticket T-1 --reason Prepaid")
    for month, calls in (("2026-03", 1), ("2026-04", 1), ("2026-05", 10)):
        office.use("tiny", calls, at=f"{month}-10T12:00:00Z")
    states = [office.run(month)["tiny"]["state"] for month in ("2026-03", "2026-04", "2026-05")]
    assert states == ["carried", "carried", "paid"]
    assert office.paid() == [("prepaid", 2440), ("prepaid", 3720), ("tiny", 12 + 12 + 120)]


def test_edits_and_imports_leave_a_pinned_bill_alone(office):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("acme")
    office.run(expect=3)
    office.use("acme", 500)
    office.edit_config('fee = "31.00"', 'fee = "99.00"')
    office.cli(f"approve acme {MONTH} --by lead")
    assert office.cli(f"preview {MONTH} --json").json["bills"][0]["total"] == "37.20"
    office.run()
    assert office.paid() == [("acme", BASIC_MINOR)]


@pytest.mark.slow
def test_preview_flags_swings_silence_and_unpriced_usage(office):
    office.add("swing", "silent")
    office.add("flat", plan="double")
    office.add("gone", end="2026-03-31")
    office.run()
    for account in ("swing", "flat", "gone"):
        office.use(account, 1000, at="2026-04-10T12:00:00Z")
    shown = office.cli("preview 2026-04").out
    assert "swing: Big swing: up from GBP 37.20" in shown
    assert "silent: No usage" in shown
    assert "flat: Unpriced usage" in shown
    assert "gone: The account has no subscription" in shown
    assert "no subscription isn't billed (1 account)" in office.cli("run 2026-04").err


@pytest.mark.slow
def test_late_usage_survives_billing_both_months_again(office):
    office.add("acme", plan="metered")
    office.use("acme", 100)
    office.run()
    office.use("acme", 500)
    office.run("2026-04")
    for month in (MONTH, "2026-04"):
        office.cli(f"cancel acme {month} --reason Wrong")
        office.cli(f"rebill acme {month}")
        office.run(month)
    assert office.sql("SELECT sum(total_minor) FROM bills WHERE state = 'paid'") == [(7200,)]


@pytest.mark.slow
def test_a_change_of_time_zone_neither_repeats_nor_drops_usage(office):
    office.add("east", plan="metered")
    office.add("west", plan="metered", timezone="Asia/Kolkata")
    for account in ("east", "west"):
        office.use(account, 100, at="2026-03-31T20:00:00Z")
    office.run()
    office.add("east", plan="metered", timezone="Asia/Kolkata")
    office.add("west", plan="metered", timezone="Europe/London")
    office.run("2026-04")
    assert office.paid() == [("east", 1200), ("west", 1200)]


def test_a_series_that_would_repeat_a_number_holds_bills_before_any_charge(office):
    office.add("acme")
    office.run()
    office.edit_config(
        'invoice_prefix = "UK"', 'invoice_prefix = "UK"\ninvoice_pattern = "UK-0{number:05}"'
    )
    assert "already in use" in office.run("2026-04", expect=3)["acme"]["reason"]
    assert office.paid() == [("acme", BASIC_MINOR)]
