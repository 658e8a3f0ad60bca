"""The pages that other extras add through the hook."""

import pytest

from tests.extras.webhooks.test_webhooks import receiver  # noqa: F401
from tests.money.helpers import SIGNED, bill, refunded, totals

pytestmark = pytest.mark.slow


async def test_opening_balances_add_up_and_are_paid_from_their_page(office, visitor):
    assert "None has been imported" in (await visitor.get("/opening-balances")).text
    office.add("acme", "cole")
    row = {"date": "2026-01-15", "currency": "GBP"}
    debt = row | {"account": "acme", "number": "INV-0417", "owed": "432.00"}
    office.load(
        "balances",
        debt,
        row | {"account": "cole", "number": "CN-31", "credit": "10"},
        flags="--by lead",
    )

    (link,) = (each for each in (await visitor.get("/opening-balances")).links if "/bill?" in each)
    page = await visitor.get(f"{link}&form=record_payment")
    assert "days overdue" in page.text and "Issue a credit note" not in page.text
    await visitor.confirm(page.forms[-1], "record_payment", amount="32", reference="R-1")
    assert (
        "Debt brought in GBP 432.00 Still owed of that GBP 400.00 Credit brought in GBP 10.00"
    ) in (await visitor.get("/opening-balances")).text
    assert "Owes GBP 400.00" in (await visitor.get("/customer?account=acme")).text
    assert "In credit GBP 10.00" in (await visitor.get("/customer?account=cole")).text


async def test_failed_webhooks_are_dismissed_or_sent_again(office, receiver, serve):  # noqa: F811
    receiver.status = 410
    bill(office, "acme")
    office.run(expect=3)
    visitor = await (await serve()).sign_in()
    page, (card,) = await visitor.get("/webhooks"), (await visitor.get("/needs")).forms
    assert "2 given up on" in page.text and b"hush" not in page.body

    ((issued,),) = office.sql("SELECT id FROM webhook_events WHERE type = 'invoice.issued'")
    dismiss = page.forms[0] | {"tick-1": issued, "action": "dismiss"}
    assert "1 webhook won't be" in (await visitor.post("/webhooks", dismiss | {"by": "ops"})).text
    assert (await visitor.post("/webhooks", dismiss | {"by": "other"})).status == 409
    assert (await visitor.decide(card, "dismiss")).status == 409  # It spoke of two.

    (card,) = (await visitor.get("/needs")).forms
    assert "1 webhook will be sent again" in (await visitor.decide(card, "retry")).text
    receiver.status = 200
    receiver.requests.clear()
    office.run()
    assert receiver.told() == [("invoice.paid", "37.20")]


async def test_bank_lines_are_matched_reversed_and_left_out(office, visitor):
    invoices = bill(office, acme={"collection": "invoice"})
    ((today,),) = office.sql("SELECT now()::date")

    async def statement(*lines):
        rows = "".join(f"{today},{words},{amount}\n" for words, amount in lines)
        (office.folder / "bank.csv").write_text(f"date,reference,amount\n{rows}")
        office.cli("import payments bank.csv", expect=None)
        return await visitor.get("/needs?kind=bank")

    page = await statement(("CHEQUE 100231", "37.20"), ("INTEREST", "0.12"))
    assert f"Unpaid, and for this amount: {invoices['acme']}" in page.text
    cheque, interest = page.forms
    wrong = await visitor.decide(cheque, "match_line", invoices="UK-9")
    assert (wrong.status, "no invoice 'UK-9'" in wrong.text) == (409, True)
    preview, _ = await visitor.confirm(cheque, "match_line", invoices=invoices["acme"])
    assert f"then owes on {invoices['acme']} GBP 0.00" in preview.text
    late = await visitor.decide(cheque, "match_line", by="other", invoices=invoices["acme"])
    assert late.status == 409
    assert not (await visitor.decide(interest, "dismiss_line", why="Not a customer")).forms
    assert totals(office, "acme") == {"invoiced": "37.20", "received": "37.20"}

    (bounced,) = (await statement((f"UNPAID CHEQUE 100231 {invoices['acme']}", "-37.20"))).forms
    preview, _ = await visitor.confirm(bounced, "reverse_line")
    assert f"then owes on {invoices['acme']} GBP 37.20" in preview.text
    assert totals(office, "acme") == {"invoiced": "37.20", "owed": "37.20"}


async def test_credit_is_paid_back_to_the_card_or_by_transfer(office, visitor):
    invoice = bill(office, "acme")["acme"]
    office.cli(f"credit-note {invoice} --amount 20 --ticket T-1 {SIGNED}")
    path = "/pay-back?account=acme&currency=GBP"
    for listing in ("/customer?account=acme", "/pay-back"):
        assert path in (await visitor.get(listing)).links

    async def pay_back(form):
        preview = await visitor.post("/pay-back", form | {"by": "lead"})
        done = await visitor.post("/pay-back", form | {"by": "lead", "seen": preview.seen or ""})
        return preview.text, done

    (form,) = (await visitor.get(path)).forms
    shown, _ = await pay_back(form | {"amount": "15", "ticket": "P-1"})
    assert f"afterwards GBP 5.00 It goes to the card that paid {invoice}" in shown
    office.run()
    shown, stale = await pay_back(form | {"amount": "5", "ticket": "P-2", "reference": "BACS 7"})
    assert (stale.status, "out of date" in shown) == (409, True)
    _, done = await pay_back(
        stale.forms[0] | {"amount": "5", "ticket": "P-2", "reference": "BACS 7"}
    )
    assert "GBP 5.00 is booked as paid back" in done.text and "Owes nothing" in done.text
    office.run()
    assert refunded(office) == [("acme", 1500)]


async def test_a_month_is_closed_only_on_the_balances_that_were_shown(office, visitor):
    ((today,),) = office.sql("SELECT now()::date")
    invoice = bill(office, "paid", acme={"collection": "invoice"})["acme"]
    path = f"/months/{today:%Y-%m}/close"
    page = await visitor.get(path)
    assert "Stops it closing" in page.text and not page.forms

    office.cli("clock --days 33")
    # Moving the clock ends the dashboard's connections, so the first page may be an error.
    form = (await visitor.wait_for(path, "Your name")).forms[0] | {"by": "accountant"}
    preview = await visitor.post(path, form)
    assert "haven't been fetched" not in preview.text
    office.cli(f"record-payment {invoice} --reference R-1 --date {today}")
    again = await visitor.post(path, form | {"seen": preview.seen})
    assert again.seen != preview.seen and office.sql("SELECT FROM closings") == []
    done = await visitor.post(path, form | {"seen": again.seen})
    assert "Closed by accountant" in done.text and not done.forms
    assert office.sql("SELECT seller, closed_by FROM closings") == [("uk", "accountant")]
