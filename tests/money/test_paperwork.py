"""Documents are corrected, replaced and sent again, and no money moves."""

import io

import pytest
from pypdf import PdfReader

from tests.money.helpers import DECLINED, audit_kinds, bill, mails_to, refunded, text_of, totals
from tests.support.office import BASIC_MINOR, MONTH, account_row

TERMS = {"collection": "invoice"}


def pdf_text(mail):
    (attachment,) = mail.message.iter_attachments()
    return PdfReader(io.BytesIO(attachment.get_content())).pages[0].extract_text()


@pytest.mark.slow
def test_a_credit_note_reduces_what_is_owed_and_only_then_gives_credit(office):
    office.configure(approval={"refunds_above": {"GBP": "20"}})
    invoices = bill(office, "paid", terms=TERMS, declined=DECLINED)
    for account, invoice in invoices.items():
        line = f"credit-note {invoice} --ticket {account} --reason Outage --amount"
        office.cli(f"{line} 12")
        office.cli(f"{line} 12")
        assert "has been used" in office.cli(f"{line} 13", expect=1).err
    owed = {account: totals(office, account)["owed"] for account in invoices}
    assert owed == {"paid": "-12.00", "terms": "25.20", "declined": "25.20"}
    assert office.mailed("credit_note") == sorted(invoices)

    line = f"credit-note {invoices['terms']} --ticket T-2 --reason Outage --by asker --amount"
    assert "Only GBP 25.20" in office.cli(f"{line} 25.21", expect=1).err
    office.cli(f"{line} 25.20", expect=3)
    office.cli("approve --ticket T-2 --by lead")
    assert office.run()["terms"]["state"] == "paid"
    assert (refunded(office), audit_kinds(office)) == ([], [])


@pytest.mark.slow
def test_a_reissue_keeps_amounts_and_payments(office, sandbox):
    office.configure(receipts={"attach_pdf": True})
    invoices = bill(office, "acme", terms=TERMS)
    assert "Amount due" not in pdf_text(mails_to(office, "acme")[0])
    office.cli(f"refund {invoices['acme']} --amount 12 --ticket T-1")
    office.cli(f"record-payment terms {MONTH} --reference A --amount 7.20")
    assert "details already" in office.cli(f"reissue {invoices['acme']} --reason X", 1).err
    office.load("accounts", account_row("acme", country="DE", tax_id="DE136695976"))
    assert "change the tax" in office.cli(f"reissue {invoices['acme']} --reason X", 1).err

    office.edit_config('fee = "31.00"', 'fee = "99.00"')
    office.load("accounts", account_row("acme", name="Right Ltd", tax_id="GB999999973"))
    office.load("accounts", account_row("terms", name="Right Ltd", **TERMS))
    for invoice in invoices.values():
        office.cli(f"reissue {invoice} --reason 'Wrong name'")
        assert "already recorded" in office.cli(f"reissue {invoice} --reason 'Wrong name'").out
    after = office.status()
    assert [(b["state"], b["invoice"], b["owed"]) for b in after.values()] == [
        ("paid", "UK-000003", "0.00"),
        ("invoiced", "UK-000004", "30.00"),
    ]
    new = next(m for m in mails_to(office, "terms") if "UK-000004" in m.subject)
    for words in ("Right Ltd", invoices["terms"], "£37.20", "£30.00"):
        assert words in pdf_text(new)
    assert (office.paid(), audit_kinds(office)) == ([("acme", BASIC_MINOR)], [])

    assert "replaced by" in office.cli(f"refund {invoices['acme']} --amount 1 --ticket T-2", 1).err
    office.cli("refund UK-000003 --amount 1.20 --ticket T-2")
    office.cli(f"cancel acme {MONTH} --reason Mistake")
    assert refunded(office) == [("acme", 120), ("acme", 1200), ("acme", 2400)]
    assert "cancelled invoice UK-000003" in text_of(mails_to(office, "acme")[-1])
    assert "refunded £24.00" in text_of(mails_to(office, "acme")[-1])
    assert ("owed" in totals(office, "acme"), audit_kinds(office)) == (False, [])


@pytest.mark.slow
def test_a_document_is_sent_again_once_though_the_command_is_killed(office):
    invoice = bill(office, "acme")["acme"]
    line = f"resend {invoice} --to payables@example.com"
    office.kill_at("invoice_mail", "after_outcome", line)
    office.cli(line)
    (copy,) = mails_to(office, "payables")
    assert "It is paid" in text_of(copy)
    office.cli(f"resend {invoice}")
    assert [mail.kind for mail in mails_to(office, "acme")] == ["receipt", "invoice"]
    assert "cannot use" in office.cli(f"resend {invoice} --to 'a@b.c, d@e.f'", expect=1).err
    assert "There is no" in office.cli("resend UK-9", expect=1).err


def test_a_statement_as_a_pdf(office):
    bill(office, acme=TERMS | {"name": "#Acme *Ltd* $x$"})
    office.cli(f"record-payment acme {MONTH} --reference 'NEFT [1]' --amount 7.20")
    office.cli("statement acme --pdf acme.pdf")
    text = PdfReader(office.folder / "acme.pdf").pages[0].extract_text()
    for words in ("#Acme *Ltd* $x$", "UK-000001", "NEFT [1]", "£37.20", "Owed £30.00"):
        assert words in " ".join(text.split())
    assert "Can't write" in office.cli("statement acme --pdf no/such.pdf", expect=1).err


@pytest.mark.slow
def test_erasing_leaves_personal_data_only_on_the_documents(office):
    person = {"name": "Zedward Q", "email": "zed@example.com", "address": "9 Zed Lane"}
    office.add("acme", **person, cc="zed.too@example.com", **TERMS)
    office.add("acme", "kept", **person | {"address": "8 Zed Lane"}, **TERMS)
    office.load("accounts", account_row("kept"))
    office.configure(approval={"review_all_notes": False})
    office.note("acme", "Zed rang to say hello.")
    office.sandbox.script("hello", {"adjustments": [], "unclear": False})
    invoice = office.run()["acme"]["invoice"]
    office.cli(f"resend {invoice} --to zed.home@example.com")
    assert "still to be billed" in office.cli("erase acme", expect=1).err
    office.load(
        "subscriptions",
        {"account": "acme", "plan": "basic", "start": "2026-01-01", "end": "2026-03-31"},
    )
    assert "isn't finished" in office.cli("erase acme", expect=1).err
    office.cli(f"record-payment acme {MONTH} --reference A")

    assert "Tax law" in office.cli("erase acme").out
    has_it = {
        table
        for table, rows in office.everything().items()
        for (row,) in rows
        if "zed" in row.lower() and "kept" not in row
    }
    assert has_it == {"documents"}
    mails = office.sandbox.records().mails
    office.cli(f"credit-note {invoice} --amount 1 --ticket T-1 --reason Late")
    assert (office.sandbox.records().mails, totals(office, "acme")["owed"]) == (mails, "-1.00")
    assert audit_kinds(office) == []
