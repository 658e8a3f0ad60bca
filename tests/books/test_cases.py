"""Ordinary commands in awkward orders. A plain bill is 34.80: 29.00 and VAT."""

import csv
import json
from decimal import Decimal

import psycopg
import pytest

from tests.money.helpers import (
    BACS,
    DECLINED,
    SIGNED,
    credit_notes,
    follow_advice,
    intent,
    pass_time,
    refunded,
    text_of,
    waiting,
)
from tests.support.office import MONTH

APRIL, MAY = "2026-04", "2026-05"
PLANS = """
[plans.starter]
currency = "GBP"
fee = "29.00"
charges = [{ meter = "calls", model = "per_unit", unit_price = "0.002", included = "1000" }]

[plans.euros]
currency = "EUR"
fee = "29.00"
"""


@pytest.fixture
def office(office):
    office.config += PLANS
    office.configure()
    office.add("acme", plan="starter")
    return office


def usage(office, calls, month=MONTH):
    """Replace the month's usage."""
    row = {"account": "acme", "meter": "calls", "quantity": calls, "timestamp": f"{month}-10"}
    office.load("usage", row, flags="--replace")


def out_of_pocket(office):
    return sum(minor for _, minor in office.paid()) - sum(minor for _, minor in refunded(office))


def owed(office):
    """By the statement, once the audit has tied the books to Stripe and to the documents."""
    for (period,) in office.sql("SELECT DISTINCT period FROM bills"):
        findings = office.cli(f"audit {period} --json", expect=None).json["findings"]
        assert [each for each in findings if each["kind"] not in ("stuck", "incident")] == []
    assert not office.sql("SELECT FROM documents WHERE total_minor < 0")
    return office.cli("statement acme --json").json["balances"][0]["owed"]


def cancel(office, month=MONTH, expect=0):
    return office.cli(f"cancel acme {month} --reason Wrong", expect)


@pytest.mark.slow
def test_correcting_a_month_that_was_never_invoiced_gives_no_credit(office):
    office.configure(approval={"above": {"GBP": "1000"}})
    usage(office, 2_501_000)
    office.run(expect=3)
    office.cli(f"reject acme {MONTH} --by lead")
    usage(office, 500)
    office.run(APRIL, expect=3)  # For March's rejected bill.
    cancel(office)
    assert (office.paid(), owed(office)) == ([("acme", 3480)], "0.00")


@pytest.mark.slow
def test_cancelling_a_corrected_month_returns_only_what_is_still_held(office):
    usage(office, 251_000)
    office.run()
    usage(office, 500)
    office.run(APRIL)
    assert (credit_notes(office, "acme"), owed(office)) == ([(60000, 10000)], "-565.20")
    (mail,) = (each for each in office.sandbox.records().mails if each.kind == "credit_note")
    assert "taken £600.00 off" in text_of(mail)
    cancel(office)
    office.run(MAY)
    assert (out_of_pocket(office), owed(office)) == (6960, "0.00")


def refund_that_fails(office):
    invoice = office.run()["acme"]["invoice"]
    office.cli(f"refund {invoice} --amount 30.00 --ticket T-1")
    office.sandbox.fail_refund(office.sandbox.records().refunds[0].id)


@pytest.mark.slow
def test_a_refund_paid_by_hand_counts_against_a_cancel(office):
    refund_that_fails(office)
    office.cli("reconcile", expect=3)
    assert owed(office) == "-30.00"
    office.cli(f"resolve --ticket T-1 --close {SIGNED}")
    cancel(office)
    assert (refunded(office), owed(office)) == ([("acme", 480)], "0.00")


@pytest.mark.slow
def test_a_cancel_finds_a_refund_that_failed_unnoticed(office):
    refund_that_fails(office)
    cancel(office)
    office.cli("reconcile")
    assert (out_of_pocket(office), owed(office)) == (0, "0.00")


@pytest.mark.slow
def test_a_fixed_discount_is_given_once_through_a_correction_and_a_rebill(office):
    days = {"first_day": f"{MONTH}-01", "last_day": f"{MONTH}-31"}
    office.load("adjustments", {"account": "acme", "kind": "amount_off", "value": "50"} | days)
    usage(office, 51_000)
    office.run()
    usage(office, 0)
    office.run(APRIL)
    cancel(office)
    office.cli(f"rebill acme {MONTH}")
    office.run()
    office.run(MAY)
    assert (out_of_pocket(office), owed(office)) == (6960, "0.00")


@pytest.mark.slow
def test_an_approval_covers_the_balance_too(office):
    office.add("acme", plan="metered")
    usage(office, 2)
    office.run()
    office.configure(approval={"above": {"GBP": "1.20"}})
    usage(office, 10, APRIL)
    assert office.run(APRIL, expect=3)["acme"]["state"] == "awaiting_approval"
    assert office.cli("approvals --json").json["approvals"][0]["amount"] == "1.44"
    assert not office.paid()
    office.cli(f"approve acme {APRIL} --by lead")
    office.run(APRIL)
    assert office.paid() == [("acme", 144)]


@pytest.mark.slow
def test_late_usage_in_another_currency_is_reported_and_holds_nothing(office):
    usage(office, 1000)
    office.run()
    office.add("acme", plan="euros", start=f"{APRIL}-01")
    office.load(
        "rates",
        {
            "currency": "EUR",
            "to": "GBP",
            "date": "2026-01-01",
            "rate": "0.85",
            "until": "2099-12-31",
        },
    )
    usage(office, 1010)
    assert "GBP 0.02 before tax for March 2026" in office.cli(f"preview {APRIL}").out
    assert "GBP 0.02 before tax for March 2026" in office.cli(f"run {APRIL}").err
    assert office.status(APRIL)["acme"]["state"] == "paid"


@pytest.mark.slow
def test_a_leaver_gets_a_credit_note_that_names_the_invoice(office):
    office.add("acme", plan="starter", end=f"{MONTH}-31")
    usage(office, 6000)
    invoice = office.run()["acme"]["invoice"]
    usage(office, 1000)
    for _ in range(2):
        assert office.run(APRIL) == {}
    query = "SELECT body ->> 'corrects', total_minor FROM documents WHERE kind = 'credit_note'"
    assert (office.sql(query), owed(office)) == ([(invoice, 1200)], "-12.00")


@pytest.mark.slow
def test_a_large_correction_waits_for_approval_and_the_next_bill_does_not(office):
    office.configure(approval={"refunds_above": {"GBP": "100"}})
    usage(office, 251_000)
    office.run()
    usage(office, 500)
    assert office.run(APRIL, expect=3)["acme"]["state"] == "paid"
    assert credit_notes(office, "acme") == []
    (need,) = office.cli("check --json", expect=3).json["waiting"]
    follow_advice(office, need, "approve")
    office.run(APRIL)
    assert (office.paid(), owed(office)) == ([("acme", 3480), ("acme", 63480)], "-600.00")


@pytest.mark.slow
def test_a_rejected_correction_is_not_asked_for_again(office):
    office.configure(approval={"refunds_above": {"GBP": "100"}})
    usage(office, 251_000)
    office.run()
    usage(office, 500)
    office.run(expect=3)
    office.cli(f"reject --ticket {waiting(office)[0]['ticket']} --by lead")
    office.run()
    assert (credit_notes(office, "acme"), owed(office)) == ([], "0.00")


@pytest.mark.slow
def test_a_correction_lowers_a_declined_payment(office):
    office.add("acme", plan="starter", payment_method=DECLINED)
    usage(office, 251_000)
    office.run()
    usage(office, 500)
    office.run()
    assert owed(office) == "34.80"
    office.add("acme", plan="starter")
    assert office.run()["acme"]["state"] == "paid"
    assert (office.paid(), owed(office)) == ([("acme", 3480)], "0.00")
    (receipt,) = (each for each in office.sandbox.records().mails if each.kind == "receipt")
    assert "your payment of £34.80" in text_of(receipt)


@pytest.mark.slow
def test_a_correction_to_a_slow_payment_becomes_credit_once_it_is_paid(office):
    office.add("acme", plan="starter", payment_method=BACS)
    usage(office, 251_000)
    office.run()
    usage(office, 500)
    office.run()
    pass_time(office, days=5)
    assert office.run()["acme"]["state"] == "paid"
    assert out_of_pocket(office) + Decimal(owed(office)) * 100 == 3480


@pytest.mark.slow
def test_a_correction_to_a_written_off_bill_gives_no_credit(office):
    office.add("acme", plan="starter", payment_method=DECLINED)
    usage(office, 251_000)
    office.run()
    office.cli(f"write-off acme {MONTH} {SIGNED}")
    usage(office, 500)
    office.run()
    assert owed(office) == "0.00"
    assert office.cli("statement acme --json").json["balances"][0]["written_off"] == "34.80"


@pytest.mark.slow
def test_a_carried_amount_is_mailed_and_then_shown_as_collected(office):
    office.add("acme", plan="metered")
    usage(office, 2)
    assert office.run()["acme"]["state"] == "carried"
    assert (office.mailed(), owed(office)) == (["acme"], "0.24")
    usage(office, 10, APRIL)
    later = office.run(APRIL)["acme"]["invoice"]
    march = office.status()["acme"]
    assert (march["state"], later in march["reason"], owed(office)) == ("paid", True, "0.00")
    cancel(office, APRIL)
    assert (office.status()["acme"]["state"], owed(office)) == ("carried", "0.24")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "state"),
    [("write-off --reason Fraud", "written_off"), ("record-payment --reference 0042", "paid")],
)
def test_a_lost_dispute_is_owed_again(office, command, state):
    office.run()
    dispute = office.sandbox.dispute(intent(office, "acme").id)
    office.run(expect=3)
    office.sandbox.close_dispute(dispute.id, "lost")
    office.cli("reconcile", expect=3)
    assert (office.run(expect=3)["acme"]["state"], owed(office)) == ("unpaid", "34.80")
    assert office.cli("debt --json").json["totals"][0]["total"] == "34.80"
    office.cli(f"{command} acme {MONTH}")
    assert (office.run()["acme"]["state"], owed(office)) == (state, "0.00")
    assert office.paid() == [("acme", 3480)]


@pytest.mark.slow
def test_a_won_dispute_closes_itself(office):
    office.run()
    dispute = office.sandbox.dispute(intent(office, "acme").id)
    office.run(expect=3)
    office.sandbox.close_dispute(dispute.id, "won")
    assert (office.run()["acme"]["state"], owed(office)) == ("paid", "0.00")


@pytest.mark.slow
@pytest.mark.parametrize("noticed_by", ["audit", "reconcile"])
def test_a_refund_made_in_the_dashboard_is_adopted_with_one_command(office, noticed_by):
    office.run()
    office.sandbox.refund(intent(office, "acme").id, 1200)
    if noticed_by == "audit":
        (finding,) = office.cli(f"audit {MONTH} --json", expect=3).json["findings"]
        need = {"commands": [finding["command"]]}
    else:
        (need,) = office.cli("reconcile --json", expect=3).json["waiting"]
    for _ in range(2):
        follow_advice(office, need, "--adopt")
    assert (refunded(office), credit_notes(office, "acme")) == ([("acme", 1200)], [(1200, 200)])
    assert (waiting(office), owed(office)) == ([], "0.00")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("disputed", "command", "credit"),
    [
        (False, "record-payment acme {} --reference T-1 --amount 30.00", "-30.00"),
        (True, "record-payment acme {} --reference T-1 --amount 34.80", "-12.00"),
        (True, "write-off acme {} " + SIGNED, "0.00"),
    ],
)
def test_a_refund_that_was_taken_for_a_debt_is_put_right_as_it_is_adopted(
    office, disputed, command, credit
):
    invoice, payment = office.run()["acme"]["invoice"], intent(office, "acme").id
    office.sandbox.refund(payment, 1200)
    if disputed:
        office.sandbox.close_dispute(office.sandbox.dispute(payment).id, "lost")
    office.cli("reconcile", expect=3)
    office.cli(command.format(MONTH), expect=None)
    [refund] = office.sandbox.records().refunds
    office.cli(f"refund {invoice} --adopt {refund.id} {SIGNED}", expect=None)
    assert (credit_notes(office, "acme"), owed(office)) == ([(1200, 200)], credit)


@pytest.mark.slow
def test_the_totals_add_up_on_screen_and_tie_to_stripe(office):
    office.add("cancelled", "prepaid", plan="starter")
    office.add("broke", plan="starter", payment_method=DECLINED)
    office.add("late", plan="starter", payment_method=DECLINED)
    office.cli("credit prepaid --amount 10 --currency GBP --ticket C-1 --reason Prepaid")
    invoice = office.run()["acme"]["invoice"]
    office.cli(f"refund {invoice} --amount 8.00 --ticket T-1")
    office.cli(f"cancel cancelled {MONTH} --reason Wrong")
    office.cli(f"write-off broke {MONTH} {SIGNED}")
    lines = office.cli(f"status {MONTH}").out.splitlines()[-7:]
    assert {line[:-7].strip(): line[-7:].strip() for line in lines} == {
        "Billed": "174.00",
        "Credited": "-42.80",
        "Collected": "-94.40",
        "Returned": "42.80",
        "Written off": "-34.80",
        "Credit used": "-10.00",
        "Owed": "34.80",
    }
    assert (sum(minor for _, minor in office.paid()), out_of_pocket(office)) == (9440, 9440 - 4280)
    office.cli(f"export {MONTH} --only payments")
    with (office.folder / f"exports/payments-{MONTH}.csv").open(encoding="utf-8-sig") as file:
        assert sum(Decimal(row["amount"]) for row in csv.DictReader(file)) == Decimal("51.60")


@pytest.mark.slow
def test_a_total_that_would_overflow_is_held_until_it_is_corrected(office):
    office.edit_config('unit_price = "0.002"', 'unit_price = "1000000"')
    usage(office, 10**14)
    assert "can't be right" in office.run(expect=3)["acme"]["reason"]
    usage(office, 500)
    office.run()
    assert office.paid() == [("acme", 3480)]


def test_the_audit_reports_a_payment_that_settlement_did_not_ask_for(office):
    office.run()
    office.sandbox.pay("cus_acme", 3480)
    office.sandbox.pay("cus_stranger", 3480)
    audit = office.cli(f"audit {MONTH} --json", expect=3).json
    assert [(f["kind"], f["account"]) for f in audit["findings"]] == [("outside_payment", "acme")]
    assert "mail server" in json.dumps(audit["not_checked"])


@pytest.mark.parametrize(
    ("kind", "debit", "credit"),
    [("credited", "revenue", "receivable"), ("returned", "receivable", "bank")],
)
def test_the_database_refuses_more_back_than_came(office, kind, debit, credit):
    office.run()

    def enter(amount_minor):
        office.sql(
            """INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, currency,
                                    seller, account, bill_id, day)
               SELECT 'test', %s, 'refund', %s, %s, %s, currency, seller, account, id, now()
               FROM bills""",
            *(kind, debit, credit, amount_minor),
        )

    with pytest.raises(psycopg.errors.CheckViolation):
        enter(3481)
    enter(3480)
    findings = office.cli(f"audit {MONTH} --json", expect=3).json["findings"]
    assert {each["kind"] for each in findings} == {"books_mismatch"}
    with pytest.raises(psycopg.errors.RaiseException):
        office.sql("DELETE FROM journal")


@pytest.mark.slow
def test_a_payment_that_is_disputed_after_part_was_returned_by_hand(office):
    refund_that_fails(office)
    office.cli("reconcile", expect=3)
    office.cli(f"resolve --ticket T-1 --close {SIGNED}")
    office.sandbox.close_dispute(office.sandbox.dispute(intent(office, "acme").id).id, "lost")
    office.cli("reconcile", expect=3)
    assert owed(office) == "34.80"  # The 4.80 that stands, and the 30.00 that they have twice.


@pytest.mark.slow
def test_money_returned_by_hand_is_no_double_charge_after_a_rebill(office):
    refund_that_fails(office)
    office.cli("reconcile", expect=3)
    office.cli(f"resolve --ticket T-1 --close {SIGNED}")
    cancel(office)
    office.cli(f"rebill acme {MONTH}")
    office.run()
    assert (out_of_pocket(office), owed(office)) == (3000 + 3480, "0.00")


@pytest.mark.slow
def test_late_usage_of_a_cancelled_month_is_still_corrected(office):
    office.run()
    usage(office, 51_000)
    office.run(APRIL)
    cancel(office)
    usage(office, 500)
    office.run(MAY)
    assert (out_of_pocket(office), owed(office)) == (3480 + 12000, "-85.20")
