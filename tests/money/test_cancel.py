"""`cancel` at every stage of a bill, and `rebill`."""

import pytest

from tests.money.helpers import (
    BACS,
    DECLINED,
    SIGNED,
    audit_kinds,
    balance,
    bill,
    credit_notes,
    follow_advice,
    intent,
    open_accounts,
    pass_time,
    refunded,
    sent,
    states,
    tries,
    waiting,
)
from tests.support.office import BASIC_MINOR, MONTH

WHOLE = [(BASIC_MINOR, 620)]


def cancel(office, account, expect=0):
    return office.cli(f"cancel {account} {MONTH} --reason 'Wrong plan'", expect).out


@pytest.mark.slow
def test_before_any_money_is_asked_for(office, sandbox):
    office.configure(approval={"above": {"GBP": "50"}})
    open_accounts(office, queued={}, held={}, large={"plan": "double"})
    office.cli(f"run {MONTH} --queue")
    office.cli("hold held --reason Review")
    cancel(office, "queued")
    assert states(office.run(expect=3)) == {
        "queued": "cancelled",
        "held": "held",
        "large": "awaiting_approval",
    }
    cancel(office, "held")
    cancel(office, "large")

    assert "cancelled" in office.cli(f"approve large {MONTH} --by finance-lead", expect=1).err
    assert set(states(office.run()).values()) == {"cancelled"}
    assert not sandbox.records().intents
    assert not sandbox.records().mails
    assert not office.sql("SELECT 1 FROM documents")


@pytest.mark.slow
def test_with_a_create_or_a_confirm_in_doubt(office, sandbox):
    faults = {
        "created": ("create", "hold_after"),
        "uncreated": ("create", "hold_late"),
        "charged": ("confirm", "hold_after"),
        "uncharged": ("confirm", "hold_late"),
    }
    office.add(*faults)
    for account, fault in faults.items():
        sandbox.fault(*fault, only=f"cus_{account}")
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(4)
    run.kill()

    for account in faults:
        assert "cancelled" in cancel(office, account)
    sandbox.release()  # The dead run's requests land now.

    assert set(states(office.run()).values()) == {"cancelled"}
    assert office.paid() == refunded(office) == [("charged", BASIC_MINOR)]
    assert {intent(office, each).status for each in ("created", "uncharged")} == {"canceled"}
    assert len(sent(office, "confirm")) == 2
    assert not sandbox.records().mails
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_declined_paid_and_partly_refunded_bills(office, sandbox):
    invoices = bill(office, "paid", "here", "dashboard", "all", declined=DECLINED)
    office.cli(f"refund {invoices['here']} --amount 10 --ticket T-1")
    sandbox.refund(intent(office, "dashboard").id, 700)
    sandbox.refund(intent(office, "all").id)

    for account in (*invoices, "paid"):
        assert "Credit note UK-CN-" in cancel(office, account)
    pass_time(office, days=10)

    assert set(states(office.run()).values()) == {"cancelled"}
    assert refunded(office) == [
        ("all", BASIC_MINOR),
        *(("dashboard", 700), ("dashboard", 3020)),
        *(("here", 1000), ("here", 2720)),
        ("paid", BASIC_MINOR),
    ]
    assert (intent(office, "declined").status, tries(office, "declined")) == (
        "canceled",
        ["failed"],
    )
    assert credit_notes(office, "here") == [(1000, 167), (2720, 453)]
    for account in ("paid", "dashboard", "all", "declined"):
        assert credit_notes(office, account) == WHOLE
    refusal = office.cli(f"refund {invoices['paid']} --amount 1 --ticket T-2", expect=1)
    assert "was cancelled" in refusal.err


@pytest.mark.slow
def test_balances_go_back_and_the_month_is_billed_again_only_on_request(office):
    open_accounts(office, carried={"plan": "metered"}, zero={}, credit={})
    office.use("carried", 1)
    free = {"kind": "percent_off", "value": 100, "first_day": f"{MONTH}-01", "months": 1}
    office.load("adjustments", free | {"account": "zero"})
    office.cli("credit credit --amount 10 --currency GBP --ticket C-1 --reason Prepaid")
    assert states(office.run()) == {"carried": "carried", "zero": "paid", "credit": "paid"}
    assert (balance(office, "carried"), balance(office, "credit")) == (12, 0)
    assert "Only one that has been cancelled" in office.cli(f"rebill credit {MONTH}", 1).err

    for account in ("carried", "zero", "credit"):
        cancel(office, account)
    assert (balance(office, "carried"), balance(office, "credit")) == (0, -1000)
    assert refunded(office) == [("credit", 2720)]
    assert [credit_notes(office, a) for a in ("carried", "zero")] == [[(12, 2)], [(0, 0)]]
    assert set(states(office.run()).values()) == {"cancelled"}

    office.use("credit", 10)
    office.cli(f"rebill credit {MONTH}")
    office.cli(f"rebill credit {MONTH} --by another", expect=1)
    again = office.run()["credit"]
    assert (again["state"], again["invoice"], again["total"]) == ("paid", "UK-000004", "38.40")
    assert office.paid() == [("credit", 2720), ("credit", 2840)]
    assert balance(office, "credit") == 0
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_a_processing_payment_and_a_pending_refund_are_waited_for(office):
    invoices = bill(
        office, slow=BACS, bounced="pm_bacsDebit_insufficientFunds", ticket="pm_card_pendingRefund"
    )
    office.cli(f"refund {invoices['ticket']} --amount 10 --ticket T-1")
    assert "once the refund T-1 has ended" in cancel(office, "ticket")
    for account in ("slow", "bounced"):
        assert "can't be stopped" in cancel(office, account)
    assert "still being cancelled" in office.cli(f"rebill slow {MONTH}", expect=1).err

    pass_time(office, days=5)
    assert states(office.run()) == {"slow": "pending", "bounced": "cancelled", "ticket": "pending"}
    assert refunded(office) == [("slow", BASIC_MINOR), ("ticket", 1000), ("ticket", 2720)]
    pass_time(office, days=2)
    assert set(states(office.run()).values()) == {"cancelled"}
    assert len(refunded(office)) == 3
    assert office.mailed() == ["ticket"]
    assert not office.mailed("payment_failed")


@pytest.mark.slow
def test_the_order_and_a_compensation_that_fails(office, sandbox):
    office.add("acme")
    office.cli("credit acme --amount 10 --currency GBP --ticket C-1 --reason Prepaid")
    office.kill_at("receipt", "before_intent")

    sandbox.fault("refund", "reject")
    assert "needs a refund of GBP 27.20" in cancel(office, "acme", expect=3)
    assert office.status()["acme"]["state"] == "held"
    assert (credit_notes(office, "acme"), balance(office, "acme")) == (WHOLE, -1000)

    (held,) = waiting(office)
    follow_advice(office, held, "run ")
    assert (refunded(office), balance(office, "acme")) == ([("acme", 2720)], -1000)
    assert not sandbox.records().mails
    done = office.sql("SELECT kind FROM effects WHERE status = 'succeeded' ORDER BY sent_at")
    assert [row.kind for row in done] == [
        *("create", "confirm"),
        *("drop_mail", "credit_invoice", "restore_balance", "refund_rest"),
    ]


@pytest.mark.slow
def test_a_refund_that_stripe_will_never_make_or_cannot_account_for(office, sandbox):
    bill(office, "unsure", disputed="pm_card_createDispute")
    sandbox.fault("refund", "error_before", only="cus_unsure")
    assert "Nobody knows" in cancel(office, "unsure", expect=3)
    assert "charged back" in cancel(office, "disputed", expect=3)

    office.cli(f"resolve unsure {MONTH} --retry {SIGNED}")
    office.cli(f"resolve disputed {MONTH} --done {SIGNED}")
    office.cli(f"resolve disputed {MONTH} --close {SIGNED}")
    assert set(states(office.run()).values()) == {"cancelled"}
    assert refunded(office) == [("unsure", BASIC_MINOR)]


@pytest.mark.slow
def test_refunds_that_fail_after_the_cancellation_can_be_sent_again(office, sandbox):
    invoices = bill(office, "rebilled", "ticket")
    office.cli(f"refund {invoices['ticket']} --amount 10 --ticket T-1")
    cancel(office, "rebilled")
    cancel(office, "ticket")
    office.cli(f"rebill rebilled {MONTH}")
    for refund in sandbox.records().refunds[:2]:
        sandbox.fail_refund(refund.id)

    assert states(office.run(expect=3)) == {"rebilled": "paid", "ticket": "cancelled"}
    needs = {need["account"]: need for need in waiting(office)}
    follow_advice(office, needs["rebilled"], "--retry")
    follow_advice(office, needs["ticket"], "--amount")

    assert states(office.run()) == {"rebilled": "paid", "ticket": "cancelled"}
    assert refunded(office) == [("rebilled", BASIC_MINOR), ("ticket", 1000), ("ticket", 2720)]
    assert credit_notes(office, "rebilled") == WHOLE
    assert len(credit_notes(office, "ticket")) == 2
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_an_invoice_that_cannot_be_issued_unwinds_the_charge(office):
    full = 'invoice_prefix = "UK"\nfirst_invoice_number = 999999999999999999'
    office.edit_config('invoice_prefix = "UK"', full)
    office.add("second")
    office.kill_at("create", "after_outcome")
    office.cli("hold second --reason 'So that another bill takes the last number'")
    office.add("first")
    office.run(expect=3)
    office.cli("release second")
    office.kill_at("refund_rest", "after_reply")
    pass_time(office, days=2)

    assert "No invoice could be issued" in office.cli(f"run {MONTH}").out
    assert states(office.status()) == {"first": "paid", "second": "cancelled"}
    assert refunded(office) == [("second", BASIC_MINOR)]
    assert office.mailed() == ["first"]

    office.edit_config(full, 'invoice_prefix = "GB"')
    office.cli(f"rebill second {MONTH}")
    assert office.run()["second"]["invoice"] == "GB-000001"
