"""A month from import to receipt, and what goes wrong on the way."""

import socket
from datetime import datetime

import psycopg
import pytest

from settlement.agent.start import start_worker
from settlement.billing.periods import Period
from settlement.errors import SettlementError
from tests.support.office import BASIC_MINOR, INDIAN, MONTH


def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def test_a_mixed_month(office, sandbox):
    office.configure(approval={"above": {"GBP": "70.00"}}, receipts={"attach_pdf": True})
    office.add("plain")
    office.add("big", plan="double")
    office.add("tiny", "idle", plan="metered")
    office.add("refused", payment_method="pm_card_chargeCustomerFail")
    office.add("mysuru", **INDIAN)
    office.add("stateless", **INDIAN | {"state": ""})
    office.use("tiny", 1)

    untouched = office.everything()
    preview = {
        b["account"]: b["total"] for b in office.cli(f"preview {MONTH} --json").json["bills"]
    }
    assert office.everything() == untouched
    assert not sandbox.records().requests

    first = office.cli(f"run {MONTH}", expect=3)
    assert f"settlement approve big {MONTH} --by NAME" in first.out
    bills = office.status()
    assert {name: (b["state"], b["total"], b["receipt"]) for name, b in bills.items()} == {
        "plain": ("paid", "37.20", "sent"),
        "big": ("awaiting_approval", "74.40", None),
        "tiny": ("carried", "0.12", "sent"),
        "refused": ("unpaid", "37.20", None),
        "mysuru": ("paid", "1180.00", "sent"),
        "stateless": ("held", None, None),
    }
    assert {name: bill["total"] for name, bill in bills.items()} == preview
    assert "state" in bills["stateless"]["reason"]

    office.cli(f"approve big {MONTH} --by lead")
    office.add("stateless", **INDIAN)
    office.run()
    assert office.paid() == [
        ("big", 7440),
        ("mysuru", 118000),
        ("plain", BASIC_MINOR),
        ("stateless", 118000),
    ]
    assert office.mailed() == ["big", "mysuru", "plain", "stateless", "tiny"]
    receipt = next(mail for mail in sandbox.records().mails if mail.recipient.startswith("plain"))
    assert next(receipt.message.iter_attachments()).get_content().startswith(b"%PDF")
    shown = office.cli(f"show big {MONTH}").out
    assert "62.00 × 31/31 days" in shown
    assert "approved" in shown


def test_two_runs_at_once_and_a_third_after_them_change_nothing(office):
    accounts = [f"a{n:02}" for n in range(40)]
    office.add(*accounts)
    runs = [office.start(f"run {MONTH} --json") for _ in range(2)]
    for run in runs:
        result = run.wait()
        assert result.code == 0, result.err
        assert {bill["state"] for bill in result.json["bills"]} == {"paid"}
    finished = office.everything()
    office.run()
    assert office.everything() == finished
    assert office.paid() == [(account, BASIC_MINOR) for account in accounts]
    assert office.mailed() == accounts


@pytest.mark.slow
def test_each_kind_of_mistake_gets_one_message_and_loses_nothing(office, sandbox):
    office.add("acme")
    good, before = dict(office.env), office.everything()
    nowhere = f"127.0.0.1:{closed_port()}"
    for change, words in [
        ({"STRIPE_API_KEY": ""}, "STRIPE_API_KEY is not set"),
        ({"SETTLEMENT_SMTP_URL": ""}, "SETTLEMENT_SMTP_URL is not set"),
        ({"STRIPE_API_KEY": "sk_test_bad_hunter2"}, "STRIPE_API_KEY"),
        ({"STRIPE_API_KEY": "sk_live_hunter2"}, "--yes"),
        ({"STRIPE_API_BASE": f"http://{nowhere}"}, "Stripe"),
        ({"SETTLEMENT_DATABASE_URL": f"postgres://u:hunter2@{nowhere}/x"}, "reach the database"),
        ({"SETTLEMENT_DATABASE_URL": "mysql://u:hunter2@localhost/x"}, "not a Postgres address"),
    ]:
        office.env = good | change
        result = office.cli(f"run {MONTH} --json", expect=1)
        assert words in result.err
        assert (result.out, result.err.count("\n")) == ("", 1)
        assert "hunter2" not in result.err
    office.env = good
    assert "still open" in office.cli("run 2999-01", expect=1).err
    assert "2026-10" in office.cli("run October", expect=2).err
    assert office.everything() | {"installation": None} == before | {"installation": None}
    assert not sandbox.records().intents


def test_a_key_that_goes_bad_in_the_middle_stops_the_run_and_declines_nobody(office, sandbox):
    office.add("one", "two")
    sandbox.fault("confirm", "hold_before", 2)
    run = office.start(f"run {MONTH}")
    sandbox.wait_for_held(2)
    run.kill()
    office.env["STRIPE_API_KEY"] = "sk_test_bad"
    assert "STRIPE_API_KEY" in office.cli("worker", expect=1).err
    assert {bill["state"] for bill in office.status().values()} == {"pending"}
    office.env |= sandbox.env
    office.run()
    assert office.paid() == [("one", BASIC_MINOR), ("two", BASIC_MINOR)]


async def test_a_kolkata_month_ends_at_its_own_midnight(office):
    office.add("mysuru", **INDIAN)
    march = Period(2026, 3)
    async with start_worker(office.workspace) as worker:
        with pytest.raises(SettlementError, match="still open"):
            await worker.open_month(march, now=datetime.fromisoformat("2026-03-31T18:00Z"))
        for now in ("2026-03-31T19:00Z", "2026-04-01T01:00Z"):
            await worker.open_month(march, now=datetime.fromisoformat(now))
            await worker.work()
    assert office.sql("SELECT count(*) FROM documents") == [(1,)]
    assert office.paid() == [("mysuru", 118000)]


def test_london_usage_late_on_31_march_utc_is_aprils(office):
    office.add("acme", plan="metered")
    office.use("acme", 10, at="2026-03-31T23:30:00Z")
    months = [office.cli(f"preview {m} --json").json["bills"] for m in (MONTH, "2026-04")]
    assert [[bill["subtotal"] for bill in bills] for bills in months] == [[], ["1.00"]]


def test_a_series_continues_and_a_rollback_gives_its_number_back(office):
    office.edit_config(
        'invoice_prefix = "UK"', 'invoice_prefix = "UK"\nfirst_invoice_number = 10315'
    )
    office.add("first")
    assert office.run()["first"]["invoice"] == "UK-010315"
    office.add("second")
    office.kill_at("invoice", "after_reply")
    assert office.run()["second"]["invoice"] == "UK-010316"


def test_the_database_refuses_to_change_history(office):
    office.add("acme")
    office.run()
    for change in (
        "UPDATE documents SET total_minor = 1",
        "DELETE FROM documents",
        "UPDATE effect_log SET replayed = true",
        "TRUNCATE effect_log",
        "DELETE FROM effects",
        "UPDATE effects SET request = '{}'",
        "UPDATE payments SET amount_minor = 1",
    ):
        with pytest.raises(psycopg.errors.RaiseException, match="permanent"):
            office.sql(change)


@pytest.mark.slow
def test_users_text_stays_text(office, sandbox):
    account = "o'brien/ü %s [red]"
    name = "Robert'); DROP TABLE bills;-- [bold]<b>{0}"
    office.add(account, name=name, email="odd@example.com", stripe_customer="cus_odd")
    sandbox.fault("confirm", "decline", code="bad\0\x1b[2Jcode")
    office.note(account, "Spoke to them.\x1b[2J Agreed 10% off this month.")
    answer = {
        "kind": "percent_off",
        "value": "10\0",
        "first_day": None,
        "last_day": None,
        "quote": "\0",
    }
    sandbox.script("Spoke", {"adjustments": [answer], "unclear": False})
    assert office.run(expect=3)[account]["state"] == "held"
    office.cli(f'dismiss-note "{account}" {MONTH} --by lead')
    assert office.run()[account]["state"] == "unpaid"
    shown = office.cli(f'show "{account}" {MONTH}').out
    assert name in shown
    assert "\x1b" not in shown
