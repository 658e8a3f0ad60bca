"""The rehearsal clock."""

import signal
from datetime import date, timedelta

import pytest

from settlement.database.local import discard
from tests.money.helpers import BACS, DECLINED, bill, go_on, states, tries
from tests.support.office import MONTH


def test_settlement_and_the_sandbox_move_together(office):
    bill(office, slow=BACS, broke=DECLINED)
    today = date.fromisoformat(office.cli("clock --json").json["today"])
    later = today + timedelta(40)
    assert office.cli(f"clock --to {later} --json").json == {"today": str(later), "days_ahead": 40}
    assert states(office.run(f"{today:%Y-%m}")).keys() == {"slow", "broke"}  # It has now ended.
    assert states(office.status()) == {"slow": "paid", "broke": "unpaid"}
    assert tries(office, "broke") == ["failed"] * 3
    assert office.sql("SELECT max(issued_on) FROM documents") == [(later,)]
    assert "only forward" in office.cli(f"clock --to {today}", expect=1).err

    office.env["STRIPE_API_KEY"] = "sk_test_somebodys"
    assert "moved for a rehearsal" in office.cli(f"run {MONTH}", expect=1).err
    del office.env["STRIPE_API_KEY"], office.env["STRIPE_API_BASE"]  # No cards, and a local relay.
    assert "moved for a rehearsal" in office.cli("check", expect=1).err


def test_it_is_refused_with_anything_real(office, sandbox):
    """Each is refused by reading it. Nothing connects."""
    before = office.everything()
    for name, value in (
        ("STRIPE_API_KEY", "sk_test_somebodys"),
        ("STRIPE_API_KEY", "sk_live_somebodys"),
        ("SETTLEMENT_SMTP_URL", "smtps://mail.example.com"),
    ):
        office.env |= sandbox.env | {name: value}
        error = office.cli("clock --days 1", expect=1).err
        assert name in error and "somebodys" not in error
    assert (office.everything(), sandbox.ahead) == (before, timedelta())
    assert office.cli("clock --json").json["days_ahead"] == 0


@pytest.mark.slow
def test_a_running_worker_follows_it(office):
    bill(office, broke=DECLINED)
    worker = office.start("worker")
    office.wait_until("SELECT FROM workers WHERE stopped_at IS NULL")
    for failures, days in ((2, 3), (3, 5)):
        office.cli(f"clock --days {days}")
        office.wait_until("SELECT FROM payments WHERE failures = %s", failures)
    worker.signal(signal.SIGTERM)
    assert (worker.wait().code, tries(office, "broke")) == (0, ["failed"] * 3)


@pytest.mark.slow
def test_restoring_a_backup_leaves_the_day_as_it_is(office):
    del office.env["SETTLEMENT_DATABASE_URL"]
    try:
        office.cli("init")
        office.cli("backup early.dump")
        office.cli("clock --days 3")
        office.cli("backup late.dump")
        office.cli("clock --days 5")
        office.add("acme")
        for name in ("late", "early"):
            office.cli(f"restore {name}.dump --yes")
            assert office.cli("clock --json").json["days_ahead"] == 8
            go_on(office)
            office.cli("check")
    finally:
        discard(office.folder)
