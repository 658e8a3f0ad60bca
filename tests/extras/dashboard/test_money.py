"""A form that moves money shows its new total first, and one that is out of date is refused."""

import asyncio
from datetime import timedelta

import pytest
from pypdf import PdfReader

from settlement.billing.money import parse_amount
from settlement.errors import SettlementError
from tests.money.helpers import SIGNED, bill, credit_notes, intent
from tests.support.office import MONTH

ON_TERMS = {"collection": "invoice"}


def test_commas_that_group_digits_are_read_and_decimal_ones_are_not():
    grouped = ("1,000.00", "1,000", " 12,345,678.9", "1,00,000.50")
    assert [parse_amount(each, "GBP") for each in grouped] == [10**5, 10**5, 1234567890, 10000050]
    for text in ("10,50", "0,500", "1,0000", "1.000,00", ",100", "1,000,00"):
        with pytest.raises(SettlementError, match="is not an amount"):
            parse_amount(text, "GBP")


async def form_of(visitor, account, name):
    return (await visitor.get(f"/months/{MONTH}/bill?account={account}&form={name}")).forms[-1]


def refused(page, words):
    return page.status == 409 and "Nothing was recorded" in page.text and words in page.text


@pytest.mark.slow
async def test_payments_and_credit_notes(office, visitor):
    invoices = bill(office, parts=ON_TERMS, raced=ON_TERMS, large=ON_TERMS, credited=ON_TERMS)
    ((today,),) = office.sql("SELECT now()::date")

    form, half = await form_of(visitor, "parts", "record_payment"), {"reference": "R-1"}
    before = office.everything()
    preview = await visitor.decide(form, "record_payment", amount="18.60", **half)
    assert f"Owed on {invoices['parts']} afterwards GBP 18.60" in preview.text
    edited = await visitor.decide(form, "record_payment", amount="30", seen=preview.seen, **half)
    assert "afterwards GBP 7.20" in edited.text  # What was seen was another amount.
    assert office.everything() == before
    half["amount"] = "18.60"
    clicks = (visitor.decide(form, "record_payment", seen=preview.seen, **half) for _ in range(2))
    assert [page.status for page in await asyncio.gather(*clicks)] == [200, 200]
    form = await form_of(visitor, "parts", "record_payment")
    assert refused(await visitor.decide(form, "record_payment", **half), "another reference")
    office.cli(f"record-payment parts {MONTH} --reference R-1 --amount 18.60")

    form, whole = await form_of(visitor, "raced", "record_payment"), {"amount": "37.20"}
    preview = await visitor.decide(form, "record_payment", reference="Mine", **whole)
    office.cli(f"record-payment raced {MONTH} --reference Theirs")
    for seen in ("", preview.seen):
        late = await visitor.decide(form, "record_payment", reference="Mine", seen=seen, **whole)
        assert refused(late, "out of date")

    form, large = await form_of(visitor, "large", "record_payment"), {"amount": "1,000.00"}
    for day in ("2006-04-02", "0026-04-02"):
        early = await visitor.decide(form, "record_payment", reference="R-2", day=day, **large)
        assert refused(early, f"long before {invoices['large']}")
    day = today - timedelta(days=3)
    preview, done = await visitor.confirm(
        form, "record_payment", reference="R-2", day=str(day), **large
    )
    assert "Their credit afterwards GBP 962.80" in preview.text
    assert f"dated {day.day} {day:%B %Y} (R-2)" in done.text
    assert office.sql("SELECT reference, amount_minor FROM transfers ORDER BY id") == [
        *(("R-1", 1860), ("Theirs", 3720), ("R-2", 100_000))
    ]

    note = {"amount": "7.20", "reference": "T-1", "why": "Outage"}
    form = await form_of(visitor, "credited", "credit_note")
    preview, done = await visitor.confirm(form, "credit_note", **note)
    assert "afterwards GBP 30.00" in preview.text
    assert "Credit note UK-CN-000001 takes" in done.text  # The preview used up no number.
    form = await form_of(visitor, "credited", "credit_note")
    assert refused(await visitor.decide(form, "credit_note", **note), "has been used")
    assert credit_notes(office, "credited") == [(720, 120)]

    office.sql("ALTER TABLE documents DISABLE TRIGGER USER")
    office.sql("UPDATE documents SET due_on = %s", today - timedelta(days=59))
    for path in (f"/months/{MONTH}/bill", "/customer"):
        assert "59 days overdue" in (await visitor.get(f"{path}?account=parts")).text


async def test_an_adjustment_is_never_dropped_or_applied_unseen(office, visitor):
    office.add("acme")
    office.note("acme", "We agreed not to bill 3 to 5 March.")
    office.run(expect=3)
    (form,) = (await visitor.get("/needs")).forms
    before = office.everything()
    for action in ("approve", "reject", "reject_reading"):
        assert refused(await visitor.decide(form, action, percent_off="10"), "typed an adjustment")
    preview = await visitor.decide(form, "adjust", amount_off="5,000")
    assert "With no adjustment GBP 37.20 New total GBP 0.00" in preview.text
    assert office.everything() == before


@pytest.mark.slow
async def test_another_persons_decision_is_not_mistaken_for_a_repeat(office, sandbox, visitor):
    invoice = bill(office, "acme")["acme"]
    sandbox.fault("mail", "drop_before", 2)
    for name in "ab":
        office.cli(f"resend {invoice} --to {name}@example.com", expect=None)
    first, second = (await visitor.get("/needs")).forms
    assert (await visitor.decide(second, "dismiss", by="other", why="It went")).status == 200
    assert (await visitor.decide(first, "resend", why="Not in the log")).status == 200
    assert refused(await visitor.decide(second, "resend", why="Not in the log"), "dealt with")


@pytest.mark.slow
async def test_a_refunds_id_is_checked_at_stripe_and_ids_paste_as_printed(
    office, sandbox, visitor, tmp_path
):
    invoices = bill(office, "acme", "other")
    sandbox.fault("refund", "error_before")
    office.cli(f"refund {invoices['acme']} --amount 8 --ticket T-1 {SIGNED}", expect=None)
    payment, others = intent(office, "acme").id, sandbox.refund(intent(office, "other").id, 800)
    office.sql("UPDATE effects SET resend_until = now() - interval '1 day'")
    office.sql("UPDATE threads SET due_at = now() WHERE due_at IS NOT NULL")
    office.run(expect=3)
    (form,) = (await visitor.get("/needs?kind=unknown")).forms
    for wrong in (payment, others.id):
        page = await visitor.decide(form, "done", why="Seen", provider_id=wrong)
        assert refused(page, "is not a refund of GBP 8.00")

    (tmp_path / "statement.pdf").write_bytes((await visitor.get("/statement?account=acme")).body)
    assert payment in PdfReader(tmp_path / "statement.pdf").pages[0].extract_text()
