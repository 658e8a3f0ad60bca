"""Tests of the changed copy. `test_page.py` makes that copy, and runs these inside it."""

import json
import os
import subprocess
import sys

import pytest

from settlement.drill.points import MOMENTS
from tests.customising import page
from tests.customising.bank_payments import BankPayments
from tests.customising.receiver import receiver
from tests.support.office import BASIC_MINOR, MONTH

SALE = {"invoice": "UK-000001", "amount_minor": BASIC_MINOR}
REVERSAL = {"reverses": "UK-000001"}
SIGNED = "--by finance-lead --reason Checked"


@pytest.fixture
def journal():
    with receiver() as server:
        yield server


def test_the_receipt_and_the_pricing_model(office):
    subject = office.folder / "templates/receipt.subject.txt"
    subject.parent.mkdir()
    subject.write_text(page.FILES["templates/receipt.subject.txt"])
    office.config += page.FILES["settlement.toml"]
    office.configure(worker={"concurrency": 1})
    office.add("heavy", "light", plan="capped")
    office.use("heavy", 900)
    office.use("light", 100)
    office.run()
    assert office.paid() == [("heavy", 6000), ("light", 1200)]
    assert office.sandbox.records().mails[0].subject == "Your March 2026 invoice, UK-000001: £60.00"


def test_a_sale_in_doubt_waits_for_a_person_who_says_it_never_arrived(office, journal):
    office.env["JOURNAL_URL"] = journal.url
    office.add("acme")
    office.kill_at("post_sale", "after_intent")
    office.run(expect=3)
    assert (journal.entries, office.mailed()) == ([], [])
    shown = " ".join(office.cli("resolve").out.split())
    assert [line for line in page.OUTPUT if line not in shown] == [], shown

    office.cli(f"resolve acme {MONTH} --retry {SIGNED}")
    office.run()
    assert journal.entries == [SALE]
    assert (office.paid(), office.mailed()) == ([("acme", BASIC_MINOR)], ["acme"])


def test_a_cancellation_waits_for_a_sale_in_doubt_and_then_reverses_it_once(office, journal):
    office.env["JOURNAL_URL"] = journal.url
    office.add("acme")
    journal.instead_of_next_reply = lambda: None
    office.run(expect=3)
    office.cli(f"cancel acme {MONTH} {SIGNED}", expect=3)
    assert journal.entries == [SALE]
    assert not office.sandbox.records().refunds

    office.cli(f"resolve acme {MONTH} --done {SIGNED}")
    office.kill_at("reverse_sale", "after_outcome")
    assert office.run()["acme"]["state"] == "cancelled"
    assert journal.entries == [SALE, REVERSAL]
    assert [each.amount_minor for each in office.sandbox.records().refunds] == [BASIC_MINOR]


def drill(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, "-m", "settlement", "drill", "--json", *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_step_and_its_compensation_have_kill_points(journal):
    listed = {each["point"] for each in drill("--list", SETTLEMENT_DRILL_JOURNAL_URL=journal.url)}
    assert listed >= {f"{kind}.{at}" for kind in ("post_sale", "reverse_sale") for at in MOMENTS}


def test_a_drill_kills_the_step_and_reaches_only_the_stand_in(journal):
    with receiver() as real:
        variables = {"JOURNAL_URL": real.url, "SETTLEMENT_DRILL_JOURNAL_URL": journal.url}
        (result,) = drill("--at", "post_sale.after_reply", **variables)["drills"]
    assert (result["charges"], result["receipts"], len(result["waiting"])) == (1, 0, 1)
    assert len(journal.entries) == 2  # One from the unharmed run, and one from the killed run.
    assert real.entries == []


def test_another_provider_collects_once_despite_a_kill(office):
    office.env["BANK_API_KEY"] = str(office.folder / "bank")
    office.edit_config("[sellers.uk]\n", '[sellers.uk]\nstripe_key_env = "BANK_API_KEY"\n')
    office.add("acme", payment_method="good-card")
    office.kill_at("confirm", "after_reply")
    assert office.run()["acme"]["state"] == "paid"
    (payment,) = BankPayments(office.env["BANK_API_KEY"]).records("payments").values()
    assert (payment.status, payment.amount_minor) == ("succeeded", BASIC_MINOR)
    assert (office.paid(), office.mailed()) == ([], ["acme"])


def test_usage_comes_from_the_new_table_and_late_rows_are_billed_once(office):
    def request(times):
        office.sql(
            "INSERT INTO api_requests SELECT 'acme', '2026-03-10' FROM generate_series(1, %s)",
            times,
        )

    office.add("acme")
    request(10)
    office.run()
    request(30)
    office.run("2026-04")
    office.run("2026-05")
    paid = [each.amount_minor - BASIC_MINOR for each in office.sandbox.records().paid]
    assert paid == [120, 360, 0]
