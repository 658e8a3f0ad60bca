"""The rarer cards, each pressed in real Chromium and judged by what it does to the money."""

import pytest
from playwright.async_api import expect

from tests.money.helpers import BACS, DECLINED, bill, intent, pass_time, refunded, totals, waiting
from tests.support.office import BASIC_MINOR, MONTH, account_row

pytestmark = pytest.mark.slow


async def decide(tab, account, label, confirmed):
    await tab.goto("/needs")
    cards = tab.locator("article.card").filter(has_text=f"{account.title()} Example Ltd")
    card = cards.filter(has=tab.get_by_role("button", name=label))
    await card.get_by_label("Your name").fill("finance-lead")
    await card.get_by_label("Reason").fill("Checked")
    await card.get_by_role("button", name=label).click()
    await expect(tab.locator("#outcome")).to_contain_text(confirmed)


async def test_money_that_went_astray(office, sandbox, tab):
    sandbox.fault("mail", "drop_before")
    bill(office, "mail")
    invoices = bill(office, "outside", "failed", "again", "doubt", "unwind", twice=BACS)
    sandbox.refund(intent(office, "outside").id, 500)
    for account in ("failed", "again"):
        office.cli(f"refund {invoices[account]} --amount 10 --ticket {account}")
        sandbox.fail_refund(sandbox.records().refunds[-1].id)
    sandbox.fault("refund", "error_before")
    office.cli(f"refund {invoices['doubt']} --amount 7 --ticket doubt", expect=3)
    office.cli(f"record-payment twice {MONTH} --reference A")
    sandbox.fault("refund", "reject", None)
    office.cli(f"cancel unwind {MONTH} --reason Mistake", expect=3)
    pass_time(office, days=5)
    office.run(expect=3)
    sandbox.clear_faults()

    await decide(tab, "mail", "Send it again", "will be sent again")
    await decide(tab, "outside", "Issue its credit note", "Credited the refund of GBP 5.00")
    await decide(tab, "again", "Send the refund again", "GBP 10.00 will be tried again")
    await decide(tab, "doubt", "It did happen", "won't be sent again")
    for account in ("failed", "twice", "unwind"):
        await decide(tab, account, "It was paid back another way", "paid back from the bank")

    assert office.run()["unwind"]["state"] == "cancelled"
    assert (refunded(office), office.mailed().count("mail")) == (
        [("again", 1000), ("outside", 500)],
        1,
    )
    returned = {
        "outside": "5.00",
        "failed": "10.00",
        "doubt": "7.00",
        "twice": "37.20",
        "unwind": "37.20",
    }
    for account, amount in returned.items():
        found = totals(office, account)
        assert (found["returned"], "owed" in found) == (amount, False)


async def test_a_payment_at_an_old_stripe_account_is_given_up(office, sandbox, tab):
    bill(office, acme=DECLINED)
    sandbox.reset()
    office.load("accounts", account_row("acme"))
    office.run(expect=3)
    await decide(tab, "acme", "Give this payment up", "charged afresh")
    office.run()
    assert (office.paid(), waiting(office)) == ([("acme", BASIC_MINOR)], [])
