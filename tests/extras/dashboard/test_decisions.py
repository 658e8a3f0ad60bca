import asyncio

import pytest

from settlement.extras.drill.backup import Backup
from tests.money.helpers import SIGNED, bill, open_accounts, pass_time, refunded
from tests.support.office import BASIC_MINOR, MONTH


def by_account(page):
    return {form["account"]: form for form in page.forms}


@pytest.mark.slow
async def test_rejecting_the_reading_is_not_rejecting_the_bill(office, visitor):
    office.add("reading", "bill")
    note = {"period": MONTH, "note": "We agreed not to bill 3 to 5 March."}
    office.load("notes", note | {"account": "reading"}, note | {"account": "bill"})
    office.run(expect=3)
    forms = by_account(await visitor.get("/needs"))

    for action in ("approve", "reject", "reject_reading"):
        unversioned = {name: value for name, value in forms["bill"].items() if name != "version"}
        assert (await visitor.decide(unversioned, action)).status == 409
    said = (await visitor.decide(forms["reading"], "reject_reading")).text
    assert "It is priced without it, at GBP 37.20." in said
    await visitor.decide(forms["bill"], "reject", by="नमूना", why="Usage looks doubled")

    assert office.run(expect=3)["bill"]["state"] == "held"
    assert office.paid() == [("reading", BASIC_MINOR)]
    held = await visitor.get("/needs?kind=held")
    assert "Rejected by नमूना: Usage looks doubled" in held.text
    await visitor.decide(held.forms[0], "revoke")
    assert office.status()["bill"]["state"] == "awaiting_approval"


async def test_approvers_are_read_afresh_and_a_refund_is_approved(office, visitor):
    office.configure(approval={"refunds_above": {"GBP": "1"}})
    office.add("acme")
    office.run()
    office.cli("refund UK-000001 --amount 10.00 --ticket T/1 --by support-lead", expect=3)
    (form,) = (await visitor.get("/needs")).forms

    assert "name is empty" in (await visitor.decide(form, "approve", by=" ")).text
    office.configure(approval={"approvers": {"director": {}}})
    refused = await visitor.decide(form, "approve")
    assert refused.status == 409
    assert "finance-lead is not listed" in refused.text
    assert "Approved the refund T/1" in (await visitor.decide(form, "approve", by="director")).text

    office.run()
    assert [each.amount_minor for each in office.sandbox.records().refunds] == [1000]


@pytest.mark.slow
async def test_mail_in_doubt_is_resolved_once_with_its_evidence(office, sandbox, visitor):
    office.add("acme")
    sandbox.fault("mail", "drop_after", 2)
    office.run(expect=3)
    page = await visitor.get("/needs")
    assert f"uk/acme/{MONTH}/1/receipt/1" in page.text
    assert "Address today acme@example.com" in page.text
    (form,) = page.forms

    assert "reason is empty" in (await visitor.decide(form, "resend")).text
    assert "doesn't apply" in (await visitor.decide(form, "dismiss_note", why="x")).text
    assert (await visitor.decide(form, "resend", why="Not in the log")).status == 200
    office.run(expect=3)  # The second is in doubt too, and the old page knows nothing of it.
    assert (await visitor.decide(form, "resend", why="Not in the log")).status == 409

    (form,) = (await visitor.get("/needs")).forms
    assert "Nothing needs you" in (await visitor.decide(form, "dismiss", why="It went")).text
    office.run()
    assert office.mailed() == ["acme", "acme"]
    story = await visitor.get(f"/months/{MONTH}/bill?account=acme")
    assert "It went finance-lead" in story.text


async def test_an_unknown_charge_shows_its_key_and_what_to_do(office, visitor):
    office.add("acme")
    office.kill_at("confirm", "after_reply")
    page = await visitor.get("/needs?kind=unknown")
    assert f"Key uk/acme/{MONTH}/1/confirm/1" in page.text
    assert "settlement reconcile" in page.text
    assert not page.forms  # Stripe can still be asked, so it isn't for a person to say.


async def test_a_dispute_is_closed_from_its_bills_page(office, sandbox, visitor):
    office.add("acme")
    office.run()
    sandbox.dispute(sandbox.records().intents[0].id)
    office.cli("reconcile", expect=3)
    page = await visitor.get(f"/months/{MONTH}/bill?account=acme")
    assert "Close it as dealt with" in page.text

    after = await visitor.decide(page.forms[0], "close", why="Answered in Stripe")
    assert ("Timeline" in after.text, after.forms) == (True, [])
    assert office.sql("SELECT closed_by FROM incidents") == [("finance-lead",)]


async def twice(visitor, form, action, **fields):
    """As a double click does. Both must be told of a success."""
    if action in ("adjust", "redraft"):
        fields["seen"] = (await visitor.decide(form, action, **fields)).seen
    pages = await asyncio.gather(*(visitor.decide(form, action, **fields) for _ in range(2)))
    assert [page.status for page in pages] == [200, 200]
    assert not any("Nothing was recorded" in page.text for page in pages)


async def test_a_double_click_decides_once(office, visitor):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("approve", "reject", "reject_reading", "adjust", "dismiss_note")
    office.note("reject_reading", "We agreed not to bill 3 to 5 March.")
    for account in ("adjust", "dismiss_note"):
        office.note(account, "Maybe a discount?")
    office.run(expect=3)

    for action, form in by_account(await visitor.get("/needs")).items():
        await twice(visitor, form, action, percent_off="10" * (action == "adjust"))
    await twice(visitor, (await visitor.get("/needs")).forms[0], "redraft")

    decided = office.sql("SELECT event FROM thread_log WHERE person IS NOT NULL ORDER BY 1")
    assert [event for (event,) in decided] == [
        *("adjusted", "approved", "note_dismissed", "note_dismissed", "redrafted", "rejected")
    ]


@pytest.mark.slow
async def test_an_approver_replaces_the_models_reading(office, visitor):
    office.add("acme")
    office.note("acme", "We agreed not to bill 3 to 5 March.")
    office.run(expect=3)
    page = await visitor.get("/needs")
    assert b"<option>double</option>" in page.body
    (form,) = page.forms

    for fields, words in (
        ({}, "Enter an adjustment first"),
        ({"waive_from": "3 March"}, "is not a day"),
        ({"end": "2026-04-02"}, "not in March 2026"),
        ({"percent_off": "5", "version": ""}, "has changed since you looked"),
        ({"percent_off": "ten"}, "The percent off has the value 'ten'"),
    ):
        refused = await visitor.decide(form, "adjust", **fields)
        assert (refused.status, words in refused.text) == (409, True), words
    entered = {
        "waive_from": "2026-03-03",
        "change_plan": "double",
        "change_plan_from": "2026-03-31",
    }
    _, done = await visitor.confirm(form, "adjust", **entered)
    assert "It now comes to GBP 37.20" in done.text
    office.run()
    assert office.paid() == [("acme", 3720)]  # 29 days at 1.00 and one at 2.00, with VAT.


@pytest.mark.slow
async def test_refunds_in_doubt_or_failed_can_be_acted_on(office, visitor):
    invoices = bill(office, "doubt", failed="pm_card_refundFail")
    office.cli(f"refund {invoices['failed']} --amount 30 --ticket T-1")
    office.kill_at("refund", "after_intent", f"refund {invoices['doubt']} --amount 8 --ticket T-2")
    pass_time(office, days=2)
    office.run(expect=3)

    page = await visitor.get("/needs")
    assert f"Amount GBP 8.00 Invoice {invoices['doubt']}" in page.text
    assert "minor" not in page.text
    assert "Send the refund again" in page.text
    forms = by_account(page)
    await twice(visitor, forms["failed"], "refund_again", why="New card")
    said = (await visitor.decide(forms["doubt"], "retry", why="Not at Stripe")).text
    assert "Recorded for the refund T-2. It is sent again" in said

    office.run()
    assert refunded(office) == [("doubt", 800), ("failed", 3000)]


@pytest.mark.slow
async def test_a_forgotten_payments_card_says_which_button_charges_again(office, serve):
    open_accounts(office, adopted="pm_card_visa", ignored="pm_card_visa")
    backup = Backup(office.database_url)
    backup.take()
    office.run()
    backup.restore()
    office.sandbox.expire_keys()
    office.run(expect=3)

    visitor = await (await serve()).sign_in()
    page = await visitor.get("/needs?kind=incident")
    assert "Ignore it, and charge again" in page.text
    assert "Close it" not in page.text
    forms = by_account(page)
    assert "isn't charged again" in (await visitor.decide(forms["adopted"], "adopt", why="x")).text
    assert "charged afresh" in (await visitor.decide(forms["ignored"], "close", why="x")).text
    page = await visitor.get("/needs")
    assert "lost the invoice numbers UK-000001 to UK-000002" in page.text
    assert "recovery is done" in (await visitor.decide(page.forms[0], "restored", why="x")).text
    office.run(expect=None)
    assert [account for account, _ in office.paid()] == ["adopted", "ignored", "ignored"]


async def test_a_decision_comes_back_to_its_page_and_place(office, visitor):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add(*(f"a{n:02}" for n in range(23)))
    office.run(expect=3)
    first, second, third = (await visitor.get("/needs?kind=approval&page=2")).forms

    page = await visitor.decide(second, "approve")
    assert [form["account"] for form in page.forms] == [first["account"], third["account"]]
    order = (f"{first['account']} ·", "Approved the bill for", f"{third['account']} ·")
    assert sorted(order, key=page.text.index) == list(order)

    office.cli(f"reject {third['account']} {MONTH} {SIGNED}")
    late = await visitor.decide(third, "approve", by="director", why="Looked at the usage")
    assert late.status == 409
    assert "already rejected by finance-lead" in late.text
    assert "Your reason was: Looked at the usage" in late.text
