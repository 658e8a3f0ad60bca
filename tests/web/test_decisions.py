from tests.support.office import BASIC_MINOR, MONTH


def by_account(page):
    return {form["account"]: form for form in page.forms}


async def test_rejecting_the_reading_is_not_rejecting_the_bill(office, visitor):
    office.add("reading", "bill")
    note = {"period": MONTH, "note": "We agreed not to bill 3 to 5 March."}
    office.load("notes", note | {"account": "reading"}, note | {"account": "bill"})
    office.run(expect=3)
    forms = by_account(await visitor.get("/needs"))

    for action in ("approve", "reject", "reject_reading"):
        unversioned = {name: value for name, value in forms["bill"].items() if name != "version"}
        assert (await visitor.decide(unversioned, action)).status == 409
    await visitor.decide(forms["reading"], "reject_reading")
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


async def test_mail_in_doubt_is_resolved_once_with_its_evidence(office, sandbox, visitor):
    office.add("acme")
    sandbox.fault("mail", "drop_after", 2)
    office.run(expect=3)
    page = await visitor.get("/needs")
    assert f"uk/acme/{MONTH}/1/receipt/1" in page.text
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
