"""The pages that other extras add through the hook."""

import pytest

from tests.extras.webhooks.test_webhooks import receiver  # noqa: F401
from tests.money.helpers import bill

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
