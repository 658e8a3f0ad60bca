"""Each alternative to approving, pressed as a command and as a button, does as it says."""

import pytest

from settlement.extras.dashboard.choices import OBJECTIONS
from tests.money.helpers import credit_notes, refunded
from tests.support.office import MONTH

YEAR = """
[plans.year]
currency = "GBP"
fee = "365.00"
billed = "advance"
interval = "year"
"""
# Each has an account of its own. Words of its promise, and the March bill's state and total.
PROMISES = {
    "reading": ("without it, at GBP 37.20", "paid", "37.20"),
    "discount": ("no discount after", "paid", "419.40"),  # 31 days of 365 at half price.
    "bill": ("won't be charged", "held", "1237.20"),
    "correction": ("The rest goes ahead", "paid", "37.20"),
    "refund": ("doesn't get the GBP 5.00", "paid", "37.20"),
    "credit note": ("The GBP 5.00 stays on the invoice", "paid", "37.20"),
    "pay-back": ("The GBP 5.00 stays as the account's credit", "paid", "37.20"),
}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["button", "command"])
async def test_each_objection(office, visitor, way):
    assert PROMISES.keys() == OBJECTIONS.keys()
    office.config += YEAR
    office.configure(approval={"above": {"GBP": "1000"}, "refunds_above": {"GBP": "1"}})
    office.add("correction", start="2025-10-01")
    office.run("2025-10")
    office.use("correction", 50, at="2025-10-10T12:00:00Z")
    office.add("reading", "bill", "refund", "credit", "pay-back", start=f"{MONTH}-01")
    office.add("discount", plan="year", start=f"{MONTH}-01")
    half = {"kind": "percent_off", "value": 50, "first_day": f"{MONTH}-01"}
    office.load("adjustments", half | {"account": "discount", "last_day": f"{MONTH}-31"})
    office.note("reading", "We agreed not to bill 3 to 5 March.")
    office.use("bill", 10_000)
    bills = office.run(expect=3)
    for name, command in (("refund", "refund"), ("credit", "credit-note")):
        asked = f"--amount 5 --ticket {name} --by support --reason Outage"
        office.cli(f"{command} {bills[name]['invoice']} {asked}", expect=3)
    office.cli(f"record-payment pay-back {MONTH} --amount 5 --reference Again")
    office.cli("pay-back pay-back --amount 5 --ticket P-1 --reference Out --by support", expect=3)

    page = await visitor.get("/needs")
    assert "with “Limit the discount to its dates”, it would cost" in page.text
    assert "`" not in page.text and "--" not in page.text
    forms = {form["account"]: form for form in page.forms}
    for name, choice in OBJECTIONS.items():
        form, promise = forms[name.split()[0]], PROMISES[name][0]
        assert choice.label in page.text and promise in page.text
        if way == "button":
            said = (await visitor.decide(form, choice.action)).text
            assert promise in said.partition("Recorded for the ")[2]
            assert name != "credit note" or "Recorded for the credit note credit." in said
        else:
            target = f"--ticket {form['ticket']}" if "ticket" in form else f"{name} {MONTH}"
            office.cli(choice.command.format(target=target).replace("NAME", "finance-lead"))

    bills = office.run(expect=3)
    seen = {name: bills[name.split()[0]] for name in PROMISES}
    assert {name: (each["state"], each["total"]) for name, each in seen.items()} == {
        name: promise[1:] for name, promise in PROMISES.items()
    }
    assert (refunded(office), credit_notes(office, "credit")) == ([], [])
