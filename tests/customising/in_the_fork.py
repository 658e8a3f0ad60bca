"""Tests of the changed copy. `test_page.py` makes that copy, and runs these inside it."""

import json
import os
import subprocess
import sys

import pytest

from settlement.extras.drill.points import MOMENTS
from tests.customising import page
from tests.customising.bank_payments import BankPayments
from tests.customising.receiver import receiver
from tests.support.office import BASIC_MINOR, MONTH

BILL = f"uk/acme/{MONTH}/1"
LICENCE = {"bill": BILL}
SIGNED = "--by finance-lead --reason Checked"


@pytest.fixture
def server():
    with receiver() as licences:
        yield licences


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


def test_a_licence_in_doubt_waits_for_a_person_who_says_it_never_arrived(office, server):
    office.env["LICENCE_URL"] = server.url
    office.add("acme")
    office.kill_at("provision", "after_intent")
    office.run(expect=3)
    assert (server.entries, office.mailed()) == ([], [])
    shown = " ".join(office.cli("resolve").out.split())
    assert [line for line in page.OUTPUT if line not in shown] == [], shown

    office.cli(f"resolve acme {MONTH} --retry {SIGNED}")
    office.run()
    assert server.entries == [LICENCE]
    assert (office.paid(), office.mailed()) == ([("acme", BASIC_MINOR)], ["acme"])


def test_a_cancellation_waits_for_a_licence_in_doubt_and_then_revokes_it_once(office, server):
    office.env["LICENCE_URL"] = server.url
    office.add("acme")
    server.instead_of_next_reply = lambda: None
    office.run(expect=3)
    office.cli(f"cancel acme {MONTH} {SIGNED}", expect=3)
    assert server.entries == [LICENCE]
    assert not office.sandbox.records().refunds

    office.cli(f"resolve acme {MONTH} --done --provider-id L-7 {SIGNED}")
    office.kill_at("revoke", "after_outcome")
    assert office.run()["acme"]["state"] == "cancelled"
    assert server.entries == [LICENCE, {"revoke": "L-7", "bill": BILL}]
    assert [each.amount_minor for each in office.sandbox.records().refunds] == [BASIC_MINOR]


def test_only_a_paid_bill_gets_a_licence(office, server):
    office.env["LICENCE_URL"] = server.url
    office.add("acme", "cancelled", payment_method="pm_card_chargeCustomerFail")
    office.run()
    office.cli(f"write-off acme {MONTH} {SIGNED}")
    office.cli(f"cancel cancelled {MONTH} {SIGNED}")
    assert server.entries == []
    office.cli(f"record-payment acme {MONTH} --reference 0042")
    office.cli(f"cancel acme {MONTH} {SIGNED}", expect=None)
    assert server.entries == [LICENCE, {"revoke": "id-1", "bill": BILL}]


def test_a_refusal_is_not_sent_again_until_a_person_asks(office, server):
    office.env["LICENCE_URL"] = server.url
    office.add("acme")
    server.status = 422
    for _ in range(2):
        assert "answered 422" in office.run(expect=3)["acme"]["reason"]
    assert server.entries == [LICENCE]
    server.status = 200
    office.cli(f"resolve acme {MONTH} --retry {SIGNED}")
    office.run()
    assert (server.entries, office.mailed()) == ([LICENCE] * 2, ["acme"])


def drill(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, "-m", "settlement", "drill", "--json", *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_step_and_its_undo_have_kill_points(server):
    listed = {each["point"] for each in drill("--list", SETTLEMENT_DRILL_LICENCE_URL=server.url)}
    assert listed >= {f"{kind}.{at}" for kind in ("provision", "revoke") for at in MOMENTS}


def test_a_drill_kills_the_step_and_reaches_only_the_stand_in(server):
    with receiver() as real:
        variables = {"LICENCE_URL": real.url, "SETTLEMENT_DRILL_LICENCE_URL": server.url}
        (result,) = drill("--at", "provision.after_reply", **variables)["drills"]
    assert (result["charges"], result["receipts"], len(result["waiting"])) == (1, 0, 1)
    assert len(server.entries) == 2  # One from the unharmed run, and one from the killed run.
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
