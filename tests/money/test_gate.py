"""Two people, or one with too little authority. A bill is 33.48 with its note, else 37.20."""

import pytest

from tests.money.helpers import DECLINED, bill, refunded, waiting
from tests.support.office import BASIC_MINOR, MONTH, account_row

APPROVERS = {"lead": {}, "junior": {"GBP": "20.00"}}


@pytest.fixture
def noted(office):
    office.add("acme")
    office.note("acme", "We agreed 10% off.")
    assert office.run(expect=3)["acme"]["total"] == "33.48"
    return office


@pytest.mark.slow
@pytest.mark.parametrize(("verb", "done"), [("reject", "rejected"), ("approve", "approved")])
def test_a_second_person_is_told_of_the_first(noted, verb, done):
    noted.cli(f"{verb} acme {MONTH} --by first")
    for line in ("reject --reading", "adjust --percent-off 5", "approve", "reject"):
        assert f"already {done} by first" in noted.cli(f"{line} acme {MONTH} --by second", 1).err
    assert "already recorded" in noted.cli(f"{verb} acme {MONTH} --by first").out
    noted.run(expect=None)
    assert noted.paid() == [("acme", 3348)] * (verb == "approve")


@pytest.mark.slow
def test_rejecting_a_reading_lets_through_no_more_than_one_may_approve(noted):
    noted.configure(approval={"approvers": APPROVERS})
    noted.cli(f"reject acme {MONTH} --reading --by junior")
    assert "junior may approve up to GBP 20.00" in noted.run(expect=3)["acme"]["reason"]

    noted.cli(f"reject acme {MONTH} --by lead")
    for verb in ("revoke", "redraft"):
        assert "Ask another approver" in noted.cli(f"{verb} acme {MONTH} --by junior", 1).err
    noted.cli(f"revoke acme {MONTH} --by lead")
    noted.cli(f"approve acme {MONTH} --by lead")
    assert noted.paid() == []
    noted.run()
    assert noted.paid() == [("acme", BASIC_MINOR)]


@pytest.mark.slow
def test_whatever_lets_money_move_needs_an_approver(office, sandbox, backup):
    office.configure(approval={"approvers": APPROVERS, "refunds_above": {"GBP": "30"}})
    invoice = bill(office, "acme", "doubt", declined=DECLINED)["doubt"]
    sandbox.fault("refund", "error_before")
    office.cli(f"refund {invoice} --amount 25 --ticket T-1", expect=3)
    office.add("late")
    backup.take()
    office.run(expect=3)
    backup.restore()
    office.cli("check", expect=3)

    before = office.everything()
    for line in (
        "resolve --ticket T-1 --retry --reason Checked",
        f"resolve late {MONTH} --close --reason Checked",
        f"cancel acme {MONTH} --reason Asked",
        f"write-off declined {MONTH} --reason Asked",
        f"retry declined {MONTH}",
        "credit acme --amount 35 --currency GBP --ticket C-1 --reason Asked",
    ):
        assert "may approve up to" in office.cli(f"{line} --by junior", expect=1).err
    assert "not listed" in office.cli("resolve --ticket T-1 --retry --reason X --by x", 1).err
    assert office.everything() == before
    assert "not listed" in office.cli("resolve --restored --reason X --by x", 1).err
    for what in ("--ticket T-1 --retry", f"late {MONTH} --close", "--restored"):
        office.cli(f"resolve {what} --reason Checked --by lead")
    office.run()
    assert refunded(office) == [("doubt", 2500)]


def test_an_approval_says_that_the_account_has_changed_since(office):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("acme", country="DE", tax_id="DE136695976")
    office.run(expect=3)
    office.load("accounts", account_row("acme", tax_id="GB999999973"))
    (approval,) = office.cli("approvals --json").json["approvals"]
    office.run(expect=3)
    approved = (waiting(office)[0]["reason"], office.cli(f"approve acme {MONTH} --by lead").out)
    for said in (approval["question"], *approved):
        assert "country and tax_id changed" in " ".join(said.split())
