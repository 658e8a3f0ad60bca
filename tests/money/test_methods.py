"""Which payment method is charged, and what Stripe says afterwards."""

import pytest

from tests.money.helpers import (
    BACS,
    audit_kinds,
    bill,
    follow_advice,
    intent,
    open_accounts,
    pass_time,
    states,
    totals,
    waiting,
)
from tests.support.office import INDIAN, MONTH

EXPIRED = "pm_card_chargeDeclinedExpiredCard"


def tried(office, account):
    charges = office.sandbox.records().charges
    return [(c.method, c.mandate) for c in charges if c.customer == f"cus_{account}"]


def test_customers_from_checkout_are_charged_or_held_but_never_told_they_have_nothing(
    office, sandbox
):
    sandbox.set_customer("cus_sole", methods=["pm_link"])
    sandbox.set_customer("cus_several", methods=["pm_one", "pm_two"])
    sandbox.set_customer("cus_added", methods=[EXPIRED])
    open_accounts(office, sole="", several="", added="")

    assert states(office.run(expect=3)) == {"sole": "paid", "several": "held", "added": "unpaid"}
    assert office.mailed("payment_failed") == ["added"]

    sandbox.set_customer("cus_added", methods=[EXPIRED, "pm_new"])
    sandbox.set_default_method("cus_several", "pm_two")
    (need,) = office.cli(f"run {MONTH} --json", expect=3).json["waiting"]
    assert (need["account"], "several payment methods" in need["reason"]) == ("added", True)
    assert tried(office, "sole") + tried(office, "several") == [("pm_link", None), ("pm_two", None)]


@pytest.mark.slow
def test_a_default_chosen_after_a_decline_replaces_the_imported_method_for_good(office, sandbox):
    card = {"payment_method": EXPIRED, "mandate": "mandate_1"}
    open_accounts(office, changed=card, same=card, slow="pm_bacsDebit_debitNotAuthorized")
    office.kill_at("confirm", "after_outcome")
    office.run()
    pass_time(office, days=5)
    assert set(states(office.run()).values()) == {"unpaid"}

    for account in ("changed", "slow"):
        sandbox.set_default_method(f"cus_{account}", "pm_new")
    for month in (MONTH, "2026-04"):
        assert states(office.run(month)) == {"changed": "paid", "slow": "paid", "same": "unpaid"}

    assert tried(office, "changed") == [(EXPIRED, "mandate_1"), ("pm_new", None), ("pm_new", None)]
    assert tried(office, "same") == [(EXPIRED, "mandate_1")] * 2  # Its default was there all along.


def test_a_card_that_the_customer_removed_gives_way_to_their_default(office, sandbox):
    sandbox.set_default_method("cus_moved", "pm_new")
    open_accounts(office, moved="pm_removed", nocard="pm_removed", typo="pm_missing")
    for month in (MONTH, "2026-04"):
        bills = office.run(month, expect=None)
        assert states(bills) == {"moved": "paid", "nocard": "unpaid", "typo": "unpaid"}
    assert (tried(office, "moved"), tried(office, "typo")) == ([("pm_new", None)] * 2, [])
    assert office.mailed("payment_failed").count("nocard") == 2


def test_an_indian_seller_takes_nine_digits_and_says_what_it_exports(office, sandbox):
    office.env["STRIPE_API_KEY"] = "sk_test_acct_IN"
    office.edit_config('fee = "1000.00"', 'fee = "2000000.00"')
    office.edit_config('sac = "998315"', 'sac = "998315", lut = "AD290326000001X"')
    bill(office, large=INDIAN, abroad={"seller": "india"})
    assert [account for account, _ in office.paid()] == ["abroad", "large"]
    assert ("large", 236_000_000) in office.paid()
    assert intent(office, "abroad").description.startswith("Services for March 2026: Basic")


@pytest.mark.slow
def test_disputes_are_worded_by_their_status(office, sandbox):
    bill(office, "asked", debit=BACS)
    pass_time(office, days=5)
    office.run()
    inquiry = sandbox.dispute(intent(office, "asked").id, status="warning_needs_response")
    sandbox.dispute(intent(office, "debit").id, "debit_not_authorized")

    def needs():
        office.cli("reconcile", expect=3)
        return {need["account"]: need for need in waiting(office)}

    found = needs()
    assert "no dispute yet" in found["asked"]["reason"]
    assert "can't be answered" in found["debit"]["reason"]
    follow_advice(office, found["asked"], "--close", expect=None)
    for status, words in (("needs_response", "Answer du_"), ("under_review", "is considering")):
        sandbox.close_dispute(inquiry.id, status)
        assert words in needs()["asked"]["reason"]


@pytest.mark.slow
def test_a_prevented_dispute_is_owed_again_and_a_payment_may_have_several(office, sandbox):
    bill(office, "prevented", "twice")
    sandbox.dispute(intent(office, "prevented").id, status="prevented")
    for amount_minor in (1000, 500):
        sandbox.dispute(intent(office, "twice").id, status="lost", amount_minor=amount_minor)
    office.cli("reconcile", expect=3)

    assert states(office.status()) == {"prevented": "unpaid", "twice": "unpaid"}
    assert [totals(office, name)["owed"] for name in ("prevented", "twice")] == ["37.20", "15.00"]
    for account in ("prevented", "twice"):
        office.cli(f"write-off {account} 2026-03 --reason Disputed")
    assert audit_kinds(office) == []
