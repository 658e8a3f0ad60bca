"""Customers who pay by transfer. A plain bill is 37.20."""

from datetime import date, timedelta

import pytest

from tests.money.helpers import (
    BACS,
    BANK,
    DECLINED,
    PORTAL,
    SIGNED,
    TERMS,
    audit_kinds,
    bill,
    follow_advice,
    intent,
    mails_to,
    open_accounts,
    pass_time,
    text_of,
    totals,
    waiting,
    with_ways_to_pay,
)
from tests.support.office import INDIAN, MONTH, account_row


@pytest.fixture
def office(office):
    return with_ways_to_pay(office)


def pay(office, account, flags, expect=0):
    return office.cli(f"record-payment {account} {MONTH} --reference {flags}", expect)


def kinds(office, account):
    return [mail.kind for mail in mails_to(office, account)]


@pytest.mark.slow
def test_an_invoice_on_terms_is_paid_in_parts_with_no_stripe_key(office, sandbox):
    del office.env["STRIPE_API_KEY"]
    office.add("acme", **TERMS, po_number="PO-77", cc="books@example.com")
    acme = office.run()["acme"]
    issued_on = office.sql("SELECT issued_on FROM documents")[0][0]
    due = issued_on + timedelta(30)
    assert (acme["state"], acme["owed"], acme["due"]) == ("invoiced", "37.20", str(due))
    (mail,) = mails_to(office, "acme")
    for words in (f"£37.20 by {due.day} {due:%B %Y}", "PO-77", BANK, "quoting UK-000001"):
        assert words in text_of(mail)
    (debt,) = office.cli("debt --json").json["debts"]
    assert (debt["not_due"], debt["invoices"][0]["number"]) == ("37.20", "UK-000001")

    assert "GBP 17.20 is owed" in pay(office, "acme", "A --amount 20 --date 2026-04-09").out
    assert "already recorded" in pay(office, "acme", "A --amount 20").out
    assert "another reference" in pay(office, "acme", "A --amount 2", expect=1).err
    assert "GBP 2.80 of it is more" in pay(office, "acme", "B --amount 20").out
    assert totals(office, "acme") == {"invoiced": "37.20", "received": "40.00", "owed": "-2.80"}
    assert kinds(office, "acme") == kinds(office, "books") == ["invoice", "receipt"]

    assert office.run("2026-04")["acme"]["owed"] == "34.40"
    assert (audit_kinds(office), office.cli("doctor", expect=None).code) == ([], 0)
    assert [each for each in sandbox.records().requests if "list" in each.operation] == []
    assert sandbox.records().intents == ()


@pytest.mark.slow
def test_tax_withheld_settles_an_invoice_and_never_becomes_credit(office):
    office.add("namuna", "other", **INDIAN | TERMS)
    invoice = office.run()["other"]["invoice"]
    for account in ("namuna", "other"):
        assert "INR 1,080.00" in pay(office, account, "NEFT1 --withheld 100").out
    assert totals(office, "namuna") == {
        "invoiced": "1180.00",
        "received": "1080.00",
        "withheld": "100.00",
    }
    office.cli(f"cancel namuna {MONTH} --reason Mistake")
    office.cli(f"credit-note {invoice} --amount 1180 --ticket T-1 --reason Mistake")
    assert totals(office, "namuna")["owed"] == totals(office, "other")["owed"] == "-1080.00"
    assert "₹1,080.00 that you paid" in text_of(mails_to(office, "namuna")[-1])
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_a_payment_entered_wrongly_is_reversed(office):
    bill(office, acme=TERMS, card=DECLINED)
    for account in ("acme", "card"):
        pay(office, account, "A --amount 50")
        line = f"reverse-payment {account} {MONTH} --reference A {SIGNED}"
        assert "GBP 37.20 is owed" in office.cli(line).out
        assert "already recorded" in office.cli(line).out
        assert totals(office, account) == {"invoiced": "37.20", "owed": "37.20"}
    assert "paid" in pay(office, "acme", "A").out
    office.load("accounts", account_row("card"))
    office.cli(f"retry card {MONTH}")
    assert (office.paid(), office.mailed()) == ([("card", 3720)], ["acme", "card"])
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_a_transfer_and_a_card_never_both_collect_unnoticed(office):
    bill(office, declined=DECLINED, slow=BACS)
    for account in ("declined", "slow"):
        pay(office, account, "A --amount 10")
    pass_time(office, days=5)
    office.load("accounts", account_row("declined"))
    office.run(expect=3)
    assert office.paid() == [("declined", 2720), ("slow", 3720)]
    (clash,) = waiting(office)
    assert (clash["account"], "GBP 10.00 too much" in clash["reason"]) == ("slow", True)
    follow_advice(office, clash, "--close")
    assert ("owed" in totals(office, "slow"), audit_kinds(office)) == (False, [])


def test_a_bill_too_large_for_a_card_goes_on_terms(office, sandbox):
    office.add("huge")
    office.use("huge", 10_000_000)
    huge = office.run()["huge"]
    assert (huge["state"], kinds(office, "huge"), sandbox.records().intents) == (
        "invoiced",
        ["invoice"],
        (),
    )
    assert date.fromisoformat(huge["due"]) > office.sql("SELECT current_date")[0][0]


def test_a_failed_card_is_told_what_to_do(office):
    bill(office, acme="pm_card_authenticationRequired", moved=DECLINED)
    (mail,) = mails_to(office, "acme")
    assert PORTAL in text_of(mail)
    assert "complete your bank's check" in text_of(mail)

    office.load("accounts", account_row("moved", collection="invoice"))
    pass_time(office, days=4)
    office.run()
    assert (office.paid(), kinds(office, "moved")) == ([], ["payment_failed"])


@pytest.mark.slow
def test_a_payment_counts_once_across_a_rebill_and_a_bank_statement(office):
    invoices = bill(office, acme=TERMS, bolt=TERMS, wrong=TERMS)
    pay(office, "acme", "A --amount 20")
    office.cli(f"cancel acme {MONTH} --reason Mistake")
    office.cli(f"rebill acme {MONTH}")
    office.run()
    assert "already recorded" in pay(office, "acme", "A --amount 20").out

    lines = (f"FP12345 {invoices['bolt']}", f"ACME EXAMPLE LTD {invoices['wrong']}")
    rows = "".join(f"2026-04-09,20.00,{line}\n" for line in lines)
    (office.folder / "bank.csv").write_text(f"date,amount,reference\n{rows}")
    assert "it names acme" in office.cli("import payments bank.csv", expect=None).out
    assert "already recorded" in pay(office, "bolt", "FP12345 --amount 20").out
    assert [b["owed"] for b in office.status().values()] == ["17.20", "17.20", "37.20"]


@pytest.mark.slow
def test_recording_a_payment_gives_nothing_away_without_an_approver(office):
    office.configure(approval={"approvers": {"lead": {}}, "refunds_above": {"GBP": "10"}})
    bill(office, acme=TERMS)
    for flags in ("--amount 5000", "--withheld 37.20"):
        assert "not listed" in pay(office, "acme", f"A {flags} --by intern", expect=1).err
    assert "Check the amounts" in pay(office, "acme", "A --amount 37.20 --withheld 5", 1).err
    assert "paid" in pay(office, "acme", "A --by intern").out


@pytest.mark.slow
def test_a_reversal_puts_the_debt_back_where_it_was(office, sandbox):
    bill(office, "disputed", nearly=DECLINED, gone=TERMS)
    office.cli(f"write-off gone {MONTH} --reason Closed")
    for account, amount in (("disputed", "37.20"), ("nearly", "37.00"), ("gone", "37.20")):
        pay(office, account, f"A --amount {amount}")
    sandbox.close_dispute(sandbox.dispute(intent(office, "disputed").id).id, "lost")
    office.cli("reconcile", expect=3)
    for account in ("disputed", "nearly", "gone"):
        office.cli(f"reverse-payment {account} {MONTH} --reference A {SIGNED}", expect=None)
    assert [(b["state"], b["owed"]) for b in office.status().values()] == [
        ("unpaid", "37.20"),
        ("written_off", "0.00"),
        ("carried", "0.00"),
    ]
    assert (totals(office, "nearly")["owed"], audit_kinds(office)) == ("37.20", ["incident"])


@pytest.mark.slow
def test_an_invoice_on_terms_keeps_its_number_through_a_restore(office, sandbox, backup):
    open_accounts(office, acme=TERMS, card="pm_card_visa")
    backup.take()
    before, mails = office.run(), sandbox.records().mails
    backup.restore()
    office.run(expect=3)
    for account, each in before.items():
        office.cli(f"resolve {account} {MONTH} --adopt --invoice {each['invoice']} {SIGNED}")
    office.cli(f"resolve --restored {SIGNED}")
    office.run(expect=3)
    office.cli(f"resolve --all --dismiss {SIGNED}")
    assert [b["invoice"] for b in office.run().values()] == [b["invoice"] for b in before.values()]
    assert (sandbox.records().mails, audit_kinds(office)) == (mails, [])


@pytest.mark.slow
def test_mail_in_doubt_keeps_its_copies_and_never_quotes_a_replaced_invoice(office, sandbox):
    office.add("acme", **TERMS, cc="books@example.com")
    office.kill_at("invoice_mail", "after_reply")
    office.add("bolt", **TERMS)
    sandbox.fault("mail", "drop_before")
    old = office.run(expect=3)["bolt"]["invoice"]
    office.load("accounts", {"account": "bolt", "name": "Right Ltd"})
    office.cli(f"reissue {old} --reason Name")
    office.cli(f"resolve acme {MONTH} --dismiss {SIGNED}")
    office.cli(f"resolve bolt {MONTH} --resend {SIGNED}")
    office.run()
    assert kinds(office, "acme") == kinds(office, "books") == ["invoice"]
    assert not [mail for mail in mails_to(office, "bolt") if f"Invoice {old}" in mail.subject]
