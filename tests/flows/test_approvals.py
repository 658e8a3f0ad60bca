"""An approval covers one exact draft, is checked again when it is spent, and is spent once."""

import asyncio

import pytest

from settlement.decisions.approvals import decide
from settlement.errors import SettlementError
from settlement.gate import Signature, Target
from tests.support.office import BASIC_MINOR, MONTH
from tests.support.processes import die_after_the_gate


@pytest.fixture
def waiting(office):
    office.configure(approval={"above": {"GBP": "10.00"}})
    office.add("acme")
    office.run(expect=3)
    return office


async def test_of_approve_and_reject_at_once_one_wins_and_the_other_is_told(office, database):
    office.configure(approval={"above": {"GBP": "10.00"}})
    accounts = [f"a{n}" for n in range(8)]
    office.add(*accounts)
    office.run(expect=3)
    settings, approved = office.workspace.settings, []
    for number, account in enumerate(accounts):
        decisions = ["approved", "rejected"][:: 1 if number % 2 else -1]
        results = await asyncio.gather(
            *(
                decide(database, settings, Target(account, MONTH), d, Signature(d))
                for d in decisions
            ),
            return_exceptions=True,
        )
        [(lost, told)] = [
            pair
            for pair in zip(decisions, results, strict=True)
            if isinstance(pair[1], SettlementError)
        ]
        assert "was already" in str(told)
        approved += [account] * (lost == "rejected")
    office.run(expect=None)
    assert [account for account, _ in office.paid()] == approved


def expire(office):
    office.sql("UPDATE grants SET expires_at = now()")


def revoke(office):
    office.cli(f"revoke acme {MONTH} --by lead")


def remove_the_approver(office):
    office.configure(approval={"approvers": {"other": {}}})


def change_the_draft(office):
    office.cli(f"adjust acme {MONTH} --amount-off 1 --by lead")


def hold_the_account(office):
    office.cli("hold acme --reason Review")


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [expire, revoke, remove_the_approver, change_the_draft, hold_the_account]
)
def test_authority_is_checked_again_past_the_gate(waiting, sandbox, change):
    waiting.cli(f"approve acme {MONTH} --by lead")
    waiting.cli(f"run {MONTH}", expect=-9, prepare=die_after_the_gate)
    assert waiting.sql(
        "SELECT 1 FROM checkpoints WHERE checkpoint -> 'channel_values' ? 'branch:to:charge'"
    )
    change(waiting)
    state = waiting.run(expect=3)["acme"]["state"]
    assert not sandbox.records().intents

    if change is hold_the_account:
        assert state == "held"
        waiting.cli("release acme")
    else:
        assert state == "awaiting_approval"
        waiting.cli(f"approve acme {MONTH} --by other")
    waiting.run()
    assert len(waiting.paid()) == 1


def test_a_hold_stops_a_charge_whose_intent_is_already_on_record(office):
    office.add("acme")
    office.kill_at("confirm", "after_intent")
    office.cli("hold acme --reason Review")
    assert office.run(expect=3)["acme"]["state"] == "held"
    assert not office.paid()


@pytest.mark.slow
def test_a_rejected_bill_stays_rejected_until_it_is_redrafted(waiting):
    [shown] = waiting.cli("approvals --json").json["approvals"]
    waiting.cli(f"reject acme {MONTH} --by lead --reason 'Usage is missing'")
    assert waiting.status()["acme"]["reason"] == "Rejected by lead: Usage is missing"
    waiting.configure(approval={"above": {"GBP": "1000.00"}})
    waiting.sql("UPDATE threads SET start_over = true")
    assert waiting.run(expect=3)["acme"]["state"] == "held"
    assert (
        "already rejected by lead" in waiting.cli(f"approve acme {MONTH} --by other", expect=1).err
    )

    waiting.configure(approval={"above": {"GBP": "10.00"}})
    waiting.use("acme", 10)
    waiting.cli(f"redraft acme {MONTH}")
    waiting.run(expect=3)
    stale = waiting.cli(f"approve acme {MONTH} --by lead --draft {shown['draft']}", expect=1)
    assert "has changed" in stale.err
    waiting.cli(f"approve acme {MONTH} --by lead")
    waiting.run()
    assert waiting.paid() == [("acme", BASIC_MINOR + 120)]
    assert "acted on" in waiting.cli(f"revoke acme {MONTH} --by lead", expect=1).err


def test_named_approvers_have_limits(waiting):
    waiting.configure(approval={"approvers": {"junior": {"GBP": "20.00"}, "senior": {}}})
    assert "not listed" in waiting.cli(f"approve acme {MONTH} --by stranger", expect=1).err
    assert "up to GBP 20.00" in waiting.cli(f"approve acme {MONTH} --by junior", expect=1).err
    for by in ("stranger", "junior"):
        change = f"adjust acme {MONTH} --percent-off 90 --by {by}"
        assert "another approver" in waiting.cli(change, expect=1).err
    waiting.cli(f"approve acme {MONTH} --by senior --reason 'Matches the contract'")
    assert waiting.sql("SELECT decided_by, why, decided_at < expires_at FROM grants") == [
        ("senior", "Matches the contract", True)
    ]
