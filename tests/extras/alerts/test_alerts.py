"""Alerts, judged from the mail that the relay took."""

import signal
from datetime import UTC, datetime

import pytest

from settlement.extras.alerts import doctor_checks, watch, wording
from settlement.reports.needs import Need
from tests.money.helpers import bill, intent, mails_to, text_of
from tests.support.office import MONTH


@pytest.fixture
def office(office):
    office.configure(alerts={"to": ["finance@example.com", "ops@example.com"]})
    return office


def alerts(office):
    return [f"{mail.subject}\n{text_of(mail)}" for mail in mails_to(office, "finance")]


@pytest.mark.slow
def test_staff_are_told_once_of_what_is_new_and_daily_of_what_still_waits(office, sandbox):
    office.configure(approval={"above": {"GBP": "50"}})
    office.add("large", plan="double")
    office.add("noted")
    office.note("noted", "Their owner is in hospital, so go gently.")
    bill(office, "acme")
    office.run(expect=3)
    (first,) = alerts(office)
    assert f"large {MONTH}, GBP 74.40: waiting for approval, since" in first
    assert f"settlement approve large {MONTH}" in first and "dismiss-note noted" in first
    assert office.mailed("alert") == ["finance", "ops"]

    sandbox.dispute(intent(office, "acme").id)
    office.run(expect=3)
    _, second = alerts(office)
    assert "is disputed" in second and "noted" not in second

    office.cli("clock --days 1")
    office.run(expect=3)
    office.run(expect=3)
    *_, third = alerts(office)
    assert len(alerts(office)) == 3 and "3 things still waiting" in third
    assert "hospital" not in "".join(alerts(office))


@pytest.mark.slow
def test_a_stopped_run_is_reported_once_with_no_secret(office, sandbox):
    office.add("acme")
    key = office.env["STRIPE_API_KEY"]
    office.env["STRIPE_API_KEY"] = "not a key: hush"
    for _ in range(2):
        office.cli(f"run {MONTH}", expect=1)
    (alert,) = alerts(office)
    assert "billing has stopped" in alert and "STRIPE_API_KEY" in alert and "hush" not in alert

    office.env["STRIPE_API_KEY"] = key
    office.run()
    office.env["SETTLEMENT_DATABASE_URL"] = office.database_url.replace("/test_", "/missing_")
    for _ in range(2):
        office.cli(f"run {MONTH}", expect=1)
    _, alert = alerts(office)
    assert "Can't reach the database" in alert


@pytest.mark.slow
def test_an_old_copy_alerts_staff_and_a_refused_alert_goes_with_the_next_run(office, sandbox):
    office.add("acme")
    office.sql("UPDATE installation SET identity = 'another server'")
    sandbox.fault("mail", "defer", only="finance@example.com")
    assert "Couldn't alert finance@" in office.cli(f"run {MONTH}", expect=3).err
    office.run(expect=3)
    assert [mail.recipient for mail in sandbox.records().mails] == [
        "ops@example.com",
        "finance@example.com",
    ]
    assert "resolve --restored" in alerts(office)[0]


def look_often():
    watch.LOOK_EVERY_SECONDS = 0.2


@pytest.mark.slow
def test_a_worker_alerts_while_it_runs(office):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("acme", "bolt")
    office.cli(f"run {MONTH} --queue")
    worker = office.start("worker", prepare=look_often)
    office.wait_until("SELECT FROM alerts")
    worker.signal(signal.SIGTERM)
    assert worker.wait().code == 0
    (alert,) = alerts(office)
    assert "Waiting for approval: 2, GBP 74.40" in alert


def test_five_hundred_holds_make_one_short_mail_that_quotes_no_note():
    now, money = datetime.now(UTC), {"amount_minor": 100, "currency": "GBP"}
    needs = [
        Need(f"held:{n}", "held", "note", f"a{n}", MONTH, None, "hush", now, None, "", (), **money)
        for n in range(500)
    ]
    alert = wording.alert(needs, (), 0, region="london", zone=UTC)
    assert "500 things" in alert.subject and "Held: 500, GBP 500.00" in alert.text
    assert "And 450 more." in alert.text and "hush" not in alert.text


async def test_doctor_warns_when_a_live_workspace_tells_nobody(office):
    office.env["STRIPE_API_KEY"] = "sk_live_unused"
    assert [each.status for each in await doctor_checks(office.workspace)] == ["ok"]
    office.configure(alerts={"to": []})
    assert [each.status for each in await doctor_checks(office.workspace)] == ["warn"]
