"""Declined and slow payments, and debts that end another way."""

import pytest

from tests.money.helpers import (
    BACS,
    DECLINED,
    audit_kinds,
    bill,
    follow_advice,
    intent,
    open_accounts,
    pass_time,
    states,
    tries,
    waiting,
)
from tests.support.office import BASIC_MINOR, INDIAN, MONTH, account_row

INDIAN_CARD = "pm_card_indiaRecurringMandateSetupAndRenewalsSuccess"
EXPIRED = "pm_card_chargeDeclinedExpiredCard"


def notices(office, account):
    return [
        mail.message.get_body(["plain"]).get_content()
        for mail in office.sandbox.records().mails
        if (mail.kind, mail.recipient) == ("payment_failed", f"{account}@example.com")
    ]


@pytest.mark.slow
def test_declines_follow_the_schedule_with_one_notice_each(office):
    office.configure(payments={"retry_days": [3, 5]})
    invoices = bill(office, soft=DECLINED, hard=EXPIRED)
    assert all(invoices.values())

    for days, failures in ((2, 1), (1, 2), (4, 2), (1, 3), (30, 3)):
        pass_time(office, days=days)
        assert states(office.run()) == {"soft": "unpaid", "hard": "unpaid"}
        assert tries(office, "soft") == ["failed"] * failures
        assert len(notices(office, "soft")) == failures

    assert intent(office, "soft").status == "requires_payment_method"
    first, second, last = notices(office, "soft")
    assert ("in 3 days" in first, "in 5 days" in second, "another way" in last) == (True,) * 3
    assert tries(office, "hard") == ["failed"]
    assert ["another way" in each for each in notices(office, "hard")] == [True]
    assert not office.mailed()

    assert "new payment_method" in office.cli(f"retry hard {MONTH}", expect=1).err
    assert "unpaid" in office.cli(f"retry soft {MONTH}").out
    assert len(tries(office, "soft")) == len(notices(office, "soft")) == 4


def test_a_new_payment_method_is_tried_at_once(office, sandbox):
    sandbox.set_default_method("cus_default", EXPIRED)
    sandbox.set_default_method("cus_none", None)
    sandbox.set_default_method("cus_dashboard", None)
    open_accounts(office, imported=DECLINED, default="", none="", dashboard="")
    bills = office.run()
    assert set(states(bills).values()) == {"unpaid"}
    assert "no payment method" in bills["none"]["reason"]

    office.load("accounts", account_row("imported", payment_method="pm_card_mastercard"))
    sandbox.set_default_method("cus_default", "pm_card_visa")
    sandbox.set_default_method("cus_none", "pm_card_visa")
    sandbox.confirm(intent(office, "dashboard").id)
    after = office.run()

    assert set(states(after).values()) == {"paid"}
    assert [b["invoice"] for b in after.values()] == [b["invoice"] for b in bills.values()]
    assert office.paid() == [(account, BASIC_MINOR) for account in sorted(bills)]
    assert len(sandbox.records().intents) == 4
    assert office.mailed() == office.mailed("payment_failed") == sorted(bills)


@pytest.mark.slow
def test_indian_cards_and_bacs_park_until_the_bank_answers(office):
    card = INDIAN | {"payment_method": INDIAN_CARD}
    open_accounts(
        office,
        india=card | {"mandate": "mandate_1"},
        unmandated=card,
        bacs=BACS,
        bounced="pm_bacsDebit_insufficientFunds",
    )
    bills = office.run()
    slow = dict.fromkeys(("india", "bacs", "bounced"), "processing")
    assert states(bills) == slow | {"unmandated": "unpaid"}
    assert "mandate" in bills["unmandated"]["reason"]
    assert all(each["invoice"] and not each["receipt"] for each in bills.values())

    office.load(
        "accounts",
        account_row("unmandated", seller="india", country="IN", state="KA")
        | {"payment_method": INDIAN_CARD, "mandate": "mandate_2"},
    )
    pass_time(office, hours=25)
    assert set(states(office.run()).values()) == {"processing"}
    assert not office.mailed()

    pass_time(office, hours=2)
    assert office.run()["india"]["state"] == "paid"
    assert office.mailed() == ["india"]

    pass_time(office, days=3)
    paid = dict.fromkeys(("india", "bacs", "unmandated"), "paid")
    assert states(office.run()) == paid | {"bounced": "unpaid"}
    assert office.paid() == [("bacs", BASIC_MINOR), ("india", 118000), ("unmandated", 118000)]
    assert office.mailed() == sorted(paid)
    assert office.mailed("payment_failed") == ["bounced", "unmandated"]


@pytest.mark.slow
def test_paid_elsewhere_or_written_off_stops_the_card(office, sandbox):
    bill(office, "good", transfer=DECLINED, gone=DECLINED, stuck=DECLINED)
    for words in ("paid. Paid another way.", "already recorded"):
        assert words in office.cli(f"record-payment transfer {MONTH} --reference 'Transfer 42'").out
    assert "written off" in office.cli(f"write-off gone {MONTH} --reason Liquidated").out
    assert "is paid" in office.cli(f"write-off good {MONTH} --reason Slip", expect=1).err

    sandbox.fault("cancel", "reject")
    assert "would not cancel" in office.cli(f"write-off stuck {MONTH} --reason Old", expect=3).out

    pass_time(office, days=10)
    assert states(office.run()) == {
        "good": "paid",
        "transfer": "paid",
        "gone": "written_off",
        "stuck": "written_off",
    }
    for account in ("transfer", "gone", "stuck"):
        assert (intent(office, account).status, tries(office, account)) == ("canceled", ["failed"])
    assert office.mailed() == ["good", "transfer"]

    assert "paid" in office.cli(f"record-payment gone {MONTH} --reference Dividend").out
    assert office.paid() == [("good", BASIC_MINOR)]
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_a_card_that_pays_as_well_as_the_transfer_is_flagged(office):
    bill(office, slow=BACS, bounced="pm_bacsDebit_insufficientFunds", killed=DECLINED)
    for account in ("slow", "bounced"):
        said = office.cli(f"record-payment {account} {MONTH} --reference Transfer").out
        assert "can't be stopped" in said

    # The retry succeeds, and the run dies before the bill shows it.
    office.load("accounts", account_row("killed"))
    office.kill_at("confirm", "after_outcome")
    office.cli(f"record-payment killed {MONTH} --reference Transfer", expect=3)

    pass_time(office, days=5)
    assert set(states(office.run(expect=3)).values()) == {"paid"}
    clashes = waiting(office)
    assert sorted((n["account"], n["cause"]) for n in clashes) == [
        ("killed", "paid_twice"),
        ("slow", "paid_twice"),
    ]
    assert intent(office, "bounced").status == "canceled"
    assert office.mailed("payment_failed") == ["killed"]
    for clash in clashes:
        follow_advice(office, clash, "--close")
    office.run()


def test_a_dispute_is_reported_once_even_in_a_later_months_run(office, sandbox):
    bill(office, "acme")
    sandbox.dispute(intent(office, "acme").id)
    assert "acme 2026-03: GBP 37.20 is disputed" in office.cli("run 2026-04", expect=3).err

    (dispute,) = office.cli("reconcile --json", expect=3).json["waiting"]
    follow_advice(office, dispute, "--close")
    assert office.cli("reconcile").err == ""


def test_credit_is_given_once_for_a_ticket_and_comes_off_the_charge(office):
    office.add("acme")
    credit = "credit acme --currency gbp --ticket C-1 --reason Prepaid --amount"
    for _ in range(2):
        assert "credit of GBP 10.00" in office.cli(f"{credit} 10").out
    assert "new ticket" in office.cli(f"{credit} 11", expect=1).err
    office.run()
    assert office.paid() == [("acme", BASIC_MINOR - 1000)]
