"""The database goes back to a backup, and Stripe and the customers' inboxes don't."""

import pytest

from tests.money.helpers import (
    BACS,
    DECLINED,
    SIGNED,
    audit_kinds,
    bill,
    credit_notes,
    follow_advice,
    go_on,
    intent,
    open_accounts,
    pass_time,
    refunded,
    states,
    waiting,
)
from tests.support.office import BASIC_MINOR, MONTH


def outside(office):
    records = office.sandbox.records()
    return records.charges, records.refunds, records.mails


def adopt_and_finish(office):
    office.cli(f"resolve --all --adopt {SIGNED}")
    go_on(office)
    office.run(expect=3)
    office.cli(f"resolve --all --dismiss {SIGNED}")
    return office.run()


@pytest.mark.slow
def test_from_before_the_run_with_pages_of_other_peoples_payments(office, sandbox, backup):
    cards = {f"a{n:03}": "pm_card_visa" for n in range(10)}
    open_accounts(office, **cards, declined=DECLINED, slow=BACS, zero={"plan": "metered"})
    backup.take()
    before = states(office.run())
    for n in range(95):  # So ours begin on the first page of 100, and end on the second.
        sandbox.pay(f"cus_shop{n}", 500, metadata={"seller": "uk", "order": str(n)})
    seen = outside(office)
    backup.restore()
    office.sandbox.expire_keys()

    assert len(office.cli("reconcile --json", expect=3).json["waiting"]) == 1 + 12
    assert f"settlement run {MONTH}" in office.cli(f"resolve a000 {MONTH} --adopt {SIGNED}", 1).err
    assert set(states(office.run(expect=3)).values()) == {"held"}
    assert "charged afresh" in office.cli(f"resolve --all --close {SIGNED}", expect=1).err
    assert "12 payments that" in office.cli(f"resolve --restored {SIGNED}", expect=1).err

    assert states(adopt_and_finish(office)) == before
    assert outside(office) == seen

    pass_time(office, days=4)
    assert office.run()["slow"]["receipt"] == "sent"
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_from_the_middle_of_a_run(office, sandbox, backup):
    bill(office, "finished", slow=BACS)
    caught = {
        "uncreated": ("create", "hold_before"),
        "created": ("create", "hold_after"),
        "uncharged": ("confirm", "hold_before"),
        "charged": ("confirm", "hold_after"),
    }
    office.add(*caught, "unmailed")
    for account, fault in caught.items():
        sandbox.fault(*fault, only=f"cus_{account}")
    sandbox.fault("rcpt", "hold_before")
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(5)
    run.kill()
    office.add("unstarted")
    backup.take()

    pass_time(office, days=5)
    before = office.run()
    seen = outside(office)
    backup.restore()
    office.sandbox.expire_keys()

    office.run(expect=3)
    assert outside(office) == seen
    for account in (*caught, "unstarted"):
        office.cli(
            f"resolve {account} {MONTH} --adopt --invoice {before[account]['invoice']} {SIGNED}"
        )
    go_on(office)
    office.run(expect=3)
    office.cli(f"resolve --all --dismiss {SIGNED}")

    after = office.run()
    assert set(states(after).values()) == {"paid"}
    assert [b["invoice"] for b in after.values()] == [b["invoice"] for b in before.values()]
    assert outside(office) == seen
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_forgotten_refunds_and_cancellations_are_put_back_on_record(office, backup):
    office.add("refunded", "cancelled", "rebilled")
    backup.take()
    invoice = office.run()["refunded"]["invoice"]
    office.cli(f"refund {invoice} --amount 10 --ticket T-1")
    for account in ("cancelled", "rebilled"):
        office.cli(f"cancel {account} {MONTH} --reason Mistake")
    office.cli(f"rebill rebilled {MONTH}")
    office.run()
    seen = outside(office)
    backup.restore()
    office.sandbox.expire_keys()

    said = office.cli(f"run {MONTH}", expect=3).out
    assert "GBP 10.00 went back under the ticket T-1" in said
    assert "GBP 37.20 went back when the bill was cancelled" in said
    adopted = office.cli(f"resolve --all --adopt {SIGNED}", expect=1)
    assert "3 decisions" in adopted.out
    assert "rebilled in 2026-03 already has" in adopted.err
    office.cli(f"resolve rebilled {MONTH} --close {SIGNED}")
    go_on(office)
    invoice = office.run(expect=3)["refunded"]["invoice"]

    line = f"refund {invoice} --ticket T-1 --amount"
    assert "already refunded GBP 10.00" in office.cli(f"{line} 12", expect=1).err
    office.cli(f"{line} 10", expect=3)
    office.cli(f"resolve --all --dismiss {SIGNED}")
    office.cli(f"cancel cancelled {MONTH} --reason Mistake")

    assert outside(office) == seen
    assert credit_notes(office, "refunded") == [(1000, 167)]
    assert audit_kinds(office) == []


@pytest.mark.slow
def test_an_adopted_payment_must_match_its_bill_or_be_cancelled(office, backup):
    office.add("acme", "unwanted")
    backup.take()
    office.use("acme", 10)
    office.run()
    backup.restore()
    office.sandbox.expire_keys()

    office.run(expect=3)
    assert "number like" in office.cli(f"resolve acme {MONTH} --adopt --invoice 7 {SIGNED}", 1).err
    for need in waiting(office)[1:]:
        follow_advice(office, need, "--adopt")
    go_on(office)
    assert intent(office, "acme").id in office.run(expect=3)["acme"]["reason"]
    office.cli(f"cancel unwanted {MONTH} --reason Mistake", expect=3)
    assert refunded(office) == [("unwanted", BASIC_MINOR)]
    seen = outside(office)

    office.use("acme", 10)
    office.cli(f"redraft acme {MONTH} --by finance-lead")
    assert office.run(expect=3)["acme"]["state"] == "paid"
    assert outside(office) == seen
    assert office.paid() == [("acme", BASIC_MINOR + 120), ("unwanted", BASIC_MINOR)]
    assert office.mailed() == ["acme", "unwanted"]
