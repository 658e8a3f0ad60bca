"""Refunds by ticket."""

import io

import pytest
from pypdf import PdfReader

from tests.money.helpers import (
    DECLINED,
    SIGNED,
    audit_kinds,
    bill,
    credit_notes,
    follow_advice,
    intent,
    pass_time,
    refunded,
    sent,
    waiting,
)
from tests.support.office import BASIC_MINOR, MONTH


def refund(office, invoice, amount, ticket, expect=0):
    return office.cli(f"refund {invoice} --amount {amount} --ticket {ticket} --by support", expect)


def test_a_ticket_is_one_refund_with_one_credit_note_and_one_notice(office, sandbox):
    invoices = bill(office, "acme", "other", unpaid=DECLINED)
    invoice = invoices["acme"]
    office.configure(receipts={"attach_pdf": True})
    said = refund(office, invoice, "10.00", "T-1").out
    assert said == f"T-1: GBP 10.00 of {invoice}, refunded. Credit note UK-CN-000001.\n"
    (attachment,) = sandbox.records().mails[-1].message.iter_attachments()
    page = PdfReader(io.BytesIO(attachment.get_content())).pages[0].extract_text()
    assert all(each in page for each in ("UK-CN-000001", invoice, "1.67"))
    office.configure(receipts={"attach_pdf": False})

    pass_time(office, days=2)
    assert refund(office, invoice, "10", "T-1").out == said
    assert "another ticket" in refund(office, invoice, "11", "T-1", expect=1).err
    assert "another ticket" in refund(office, invoices["other"], "10", "T-1", expect=1).err
    assert "nothing to refund" in refund(office, invoices["unpaid"], "1", "T-9", expect=1).err
    refund(office, invoice, "10", "T-2")
    assert "Only GBP 17.20" in refund(office, invoice, "17.21", "T-3", expect=1).err
    refund(office, invoice, "17.20", "T-3")

    assert refunded(office) == [("acme", 1000), ("acme", 1000), ("acme", 1720)]
    # A sixth of 17.20 rounds to 2.87, but only 2.86 of the invoice's VAT is left.
    assert credit_notes(office, "acme") == [(1000, 167), (1000, 167), (1720, 286)]
    assert office.mailed("credit_note") == ["acme"] * 3
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_above_the_threshold_a_second_person_decides(office):
    office.configure(approval={"refunds_above": {"GBP": "10"}})
    invoice = bill(office, "acme")["acme"]
    assert "awaiting approval" in refund(office, invoice, "30", "T-1", expect=3).out
    assert "Only GBP 7.20" in refund(office, invoice, "10", "T-2", expect=1).err
    assert "Someone else" in office.cli("approve --ticket T-1 --by Support", expect=1).err

    office.cli("reject --ticket T-1 --by finance-lead --reason 'Too much'")
    assert "Too much" in refund(office, invoice, "30", "T-1", expect=1).err
    refund(office, invoice, "20", "T-2", expect=3)
    refund(office, invoice, "15", "T-3", expect=3)
    assert not refunded(office)

    follow_advice(office, waiting(office)[0], "approve")
    office.run(expect=3)
    assert refunded(office) == [("acme", 2000)]

    office.cli(f"cancel acme {MONTH} --reason Mistake")
    assert "cancelled" in office.cli("approve --ticket T-3 --by finance-lead", expect=1).err
    assert refunded(office) == [("acme", 1720), ("acme", 2000)]


def test_racing_refunds_never_exceed_the_payment(office, sandbox):
    invoice = bill(office, "acme")["acme"]
    sandbox.refund(intent(office, "acme").id, 1000)
    sandbox.fault("list_refunds", "hold_after", 3)
    line = f"refund {invoice} --amount 10 --ticket"
    racers = {ticket: office.start(f"{line} {ticket}") for ticket in ("A", "B", "C")}
    twin = office.start(f"{line} A")
    sandbox.wait_for_held(3)
    sandbox.release()

    codes = {ticket: racer.wait().code for ticket, racer in racers.items()}
    assert sorted(codes.values()) == [0, 0, 1]
    assert twin.wait().code in (codes["A"], 1)
    assert refunded(office) == [("acme", 1000)] * 3
    assert len(sent(office, "refund")) == 2  # The ledger refused the third, before Stripe had to.


@pytest.mark.slow
def test_a_definite_rejection_frees_the_grant(office, sandbox):
    office.configure(approval={"refunds_above": {"GBP": "5"}})
    invoice = bill(office, "acme")["acme"]
    refund(office, invoice, "10", "T-1", expect=3)
    office.cli("approve --ticket T-1 --by finance-lead")
    sandbox.fault("refund", "reject")
    office.run(expect=3)
    office.run(expect=3)
    assert (refunded(office), credit_notes(office, "acme")) == ([], [])

    (failed,) = waiting(office)
    follow_advice(office, failed, "--amount")
    assert refunded(office) == [("acme", 1000)]
    assert len({each.key for each in sent(office, "refund")}) == 2


@pytest.mark.slow
def test_after_a_500_a_refund_is_looked_for_and_never_sent_again_unasked(office, sandbox):
    invoices = bill(office, "after", "before", "late")
    for account in invoices:
        sandbox.fault("refund", f"error_{account}", only=f"cus_{account}")
    refund(office, invoices["after"], "10", "after")
    for account in ("before", "late"):
        assert "Nobody knows" in refund(office, invoices[account], "10", account, expect=3).out

    pass_time(office, days=2)  # The late one lands.
    report = office.cli("reconcile --json", expect=3).json
    (left,) = report["waiting"]
    assert (report["settled"], left["ticket"]) == (1, "before")
    assert refunded(office) == [("after", 1000), ("late", 1000)]
    assert len(sent(office, "refund")) == 3

    office.cli(f"resolve --all --retry {SIGNED}", expect=2)
    follow_advice(office, left, "--retry")
    office.run()
    assert refunded(office) == [(account, 1000) for account in sorted(invoices)]
    assert office.mailed("credit_note") == sorted(invoices)
    assert "finance-lead" in office.cli(f"show before {MONTH}").out


@pytest.mark.slow
def test_a_lost_request_is_resent_only_within_23_hours(office):
    invoice = bill(office, "acme")["acme"]
    office.kill_at("refund", "after_intent", f"refund {invoice} --amount 1 --ticket soon")
    pass_time(office, hours=22)
    office.run()
    assert refunded(office) == [("acme", 100)]

    office.kill_at("refund", "after_intent", f"refund {invoice} --amount 2 --ticket stale")
    pass_time(office, hours=23, minutes=1)
    office.run(expect=3)
    assert len(sent(office, "refund")) == 1

    office.cli("resolve --ticket stale --done --by finance-lead --reason 'Sent by transfer'")
    office.run()
    assert len(sent(office, "refund")) == 1
    assert [total for total, _ in credit_notes(office, "acme")] == [100, 200]


@pytest.mark.slow
def test_a_refund_that_stays_pending_for_days(office, sandbox):
    invoice = bill(office, acme="pm_card_pendingRefund")["acme"]
    assert "processing" in refund(office, invoice, "10", "T-1").out
    sandbox.expire_keys()
    office.sql("UPDATE effects SET resend_until = now() - interval '3 days'")
    refund(office, invoice, "10", "T-1")
    office.run()
    assert not office.mailed("credit_note")

    pass_time(office, days=1)
    office.run()
    assert len(sent(office, "refund")) == 1
    assert office.mailed("credit_note") == ["acme"]


@pytest.mark.slow
def test_a_refund_that_succeeds_and_then_fails_is_reopened(office):
    invoice = bill(office, acme="pm_card_refundFail")["acme"]
    refund(office, invoice, "30", "T-1")
    pass_time(office, days=2)
    assert "still owed" in office.cli(f"run {MONTH}", expect=3).out
    assert not refunded(office)
    assert "Only GBP 7.20" in refund(office, invoice, "10", "T-2", expect=1).err

    follow_advice(office, waiting(office)[0], "--amount")
    office.run()
    assert refunded(office) == [("acme", 3000)]
    assert credit_notes(office, "acme") == [(3000, 500)]
    assert office.mailed("credit_note") == ["acme"]

    pass_time(office, days=2)
    (again,) = office.cli("reconcile --json", expect=3).json["waiting"]
    follow_advice(office, again, "--close")
    office.run()


@pytest.mark.slow
def test_the_models_proposal_always_needs_approval(office, sandbox):
    invoice = bill(office, "acme")["acme"]
    line = f"refund {invoice} --ticket T-1 --by support --message 'We want a full refund.'"
    for _ in range(2):
        assert "GBP 37.20" in office.cli(line, expect=3).out
    assert "We want a full refund." in office.cli("approvals", expect=None).out
    assert not refunded(office)

    office.cli("approve --ticket T-1 --by finance-lead")
    office.run()
    assert refunded(office) == [("acme", BASIC_MINOR)]
    assert len(sandbox.records().model_calls) == 1


@pytest.mark.slow
def test_malformed_proposals_are_refusals_and_spend_the_budget(office, sandbox):
    proposal = {"reason": "Asked\0", "quote": "money back", "unclear": False}
    answers = [
        "Certainly! I would refund it.",
        {"amount": "5.00"},
        proposal | {"amount": "-5"},
        proposal | {"amount": "37.21"},
    ]
    office.configure(budgets={"model_calls_per_bill": len(answers)})
    invoice = bill(office, "acme")["acme"]
    line = f"refund {invoice} --ticket T-1 --message 'I want my money back'"
    for answer in answers:
        sandbox.script("money back", answer, times=1)
        assert "Ask again with --amount" in office.cli(line, expect=1).err
    assert "model_calls_per_bill" in office.cli(line, expect=1).err
    assert len(sandbox.records().model_calls) == len(answers)

    # While the model is down, a person can give the amount instead.
    office.configure(worker={"patience_seconds": 0})
    sandbox.outage("openai")
    office.cli(line, expect=1)
    refund(office, invoice, "5", "T-1")
    assert refunded(office) == [("acme", 500)]
