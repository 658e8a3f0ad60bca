"""The plug-ins of docs/customising.md, as they stand on the page."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from settlement.extras.drill.points import MOMENTS
from tests.customising import page
from tests.customising.bank_payments import BankPayments
from tests.customising.page import plug_in
from tests.customising.receiver import receiver
from tests.support.office import BASIC_MINOR, MONTH

LICENCE = {"account": "acme", "month": MONTH}
SIGNED = "--by finance-lead --reason Checked"


@pytest.fixture
def server(office):
    with receiver() as licences:
        plug_in(office, "licences")
        office.env["LICENCE_URL"] = licences.url
        yield licences


@pytest.mark.slow
def test_the_receipt_and_the_pricing_model(office):
    subject = office.folder / "templates/receipt.subject.txt"
    subject.parent.mkdir()
    subject.write_text(page.FILES["templates/receipt.subject.txt"])
    office.config += page.FILES["settlement.toml"]
    plug_in(office, "capped")
    office.configure(worker={"concurrency": 1})
    office.add("heavy", "light", plan="capped")
    office.use("heavy", 900)
    office.use("light", 100)
    office.run()
    assert office.paid() == [("heavy", 6000), ("light", 1200)]
    assert office.sandbox.records().mails[0].subject == "Your March 2026 invoice, UK-000001: £60.00"


@pytest.mark.slow
def test_a_licence_in_doubt_waits_for_a_person_who_says_it_never_arrived(office, server):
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


@pytest.mark.slow
def test_a_cancellation_waits_for_a_licence_in_doubt_and_then_revokes_it_once(office, server):
    office.add("acme")
    server.instead_of_next_reply = lambda: None
    office.run(expect=3)
    office.cli(f"cancel acme {MONTH} {SIGNED}", expect=3)
    assert server.entries == [LICENCE]
    assert not office.sandbox.records().refunds

    office.cli(f"resolve acme {MONTH} --done --provider-id L-7 {SIGNED}")
    office.kill_at("revoke", "after_outcome")
    assert office.run()["acme"]["state"] == "cancelled"
    assert server.entries == [LICENCE, {"revoke": "L-7"}]
    assert [each.amount_minor for each in office.sandbox.records().refunds] == [BASIC_MINOR]


@pytest.mark.slow
def test_only_a_paid_bill_gets_a_licence(office, server):
    office.add("acme", "cancelled", payment_method="pm_card_chargeCustomerFail")
    office.run()
    office.cli(f"write-off acme {MONTH} {SIGNED}")
    office.cli(f"cancel cancelled {MONTH} {SIGNED}")
    assert server.entries == []
    office.cli(f"record-payment acme {MONTH} --reference 0042")
    office.cli(f"cancel acme {MONTH} {SIGNED}", expect=None)
    assert server.entries == [LICENCE, {"revoke": "id-1"}]


@pytest.mark.slow
def test_a_refusal_is_not_sent_again_until_a_person_asks(office, server):
    office.add("acme")
    server.status = 422
    for _ in range(2):
        assert "answered 422" in office.run(expect=3)["acme"]["reason"]
    assert server.entries == [LICENCE]
    server.status = 200
    office.cli(f"resolve acme {MONTH} --retry {SIGNED}")
    office.run()
    assert (server.entries, office.mailed()) == ([LICENCE] * 2, ["acme"])


@pytest.mark.slow
def test_a_step_that_was_done_before_it_moved_to_a_plugin_is_still_undone(office, server):
    office.add("acme")
    office.run()
    office.sql("ALTER TABLE thread_log DISABLE TRIGGER permanent")
    office.sql("DELETE FROM thread_log WHERE detail = 'licences:provision'")
    office.cli(f"cancel acme {MONTH} {SIGNED}")
    assert server.entries == [LICENCE, {"revoke": "id-1"}]


def drill(office, *arguments, **variables):
    done = subprocess.run(
        [sys.executable, "-m", "settlement", "drill", "--json", *arguments],
        cwd=office.folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_the_step_and_its_undo_have_kill_points(office, server):
    listed = {
        each["point"] for each in drill(office, "--list", SETTLEMENT_DRILL_LICENCE_URL=server.url)
    }
    assert listed >= {f"{kind}.{at}" for kind in ("provision", "revoke") for at in MOMENTS}


@pytest.mark.slow
def test_a_drill_that_is_given_no_stand_in_leaves_the_steps_out(office):
    plug_in(
        office,
        licences=page.FILES["licences.py"].replace(
            "async def provision(job: Job) -> None:", "async def provision(job):\n    1 / 0"
        ),
    )
    (result,) = drill(office, "--at", "confirm.after_reply")["drills"]
    assert (result["charges"], result["receipts"]) == (1, 1)


@pytest.mark.slow
def test_a_drill_kills_the_step_and_reaches_only_the_stand_in(office, server):
    with receiver() as real:
        variables = {"LICENCE_URL": real.url, "SETTLEMENT_DRILL_LICENCE_URL": server.url}
        (result,) = drill(office, "--at", "provision.after_reply", **variables)["drills"]
    assert (result["charges"], result["receipts"], len(result["waiting"])) == (1, 0, 1)
    assert len(server.entries) == 2  # One from the unharmed run, and one from the killed run.
    assert real.entries == []


@pytest.mark.slow
def test_another_provider_collects_once_despite_a_kill(office):
    office.env["BANK_API_KEY"] = str(office.folder / "bank")
    shutil.copy(page.ROOT / "tests/customising/bank_payments.py", office.folder)
    plug_in(office, "bank")
    office.edit_config("[sellers.uk]\n", "[sellers.uk]\n" + page.FILES["seller"])
    office.add("acme", payment_method="good-card")
    office.kill_at("confirm", "after_reply")
    assert office.run()["acme"]["state"] == "paid"
    (payment,) = BankPayments(office.env["BANK_API_KEY"]).records("payments").values()
    assert (payment.status, payment.amount_minor) == ("succeeded", BASIC_MINOR)
    assert (office.paid(), office.mailed()) == ([], ["acme"])

    plug_in(office)  # The bank's key must not go to Stripe.
    assert "no plug-in adds 'bank'" in office.cli("run 2026-04", expect=1).err


@pytest.mark.slow
def test_usage_comes_from_a_table_and_late_rows_are_billed_once(office):
    def request(times):
        office.sql(
            """INSERT INTO api_requests (customer, made_at)
               SELECT 'acme', '2026-03-10' FROM generate_series(1, %s)""",
            times,
        )

    office.sql("CREATE TABLE api_requests (id serial, customer text, made_at timestamptz)")
    office.env["APP_DATABASE_URL"] = office.database_url
    plug_in(office, "metering")
    office.add("acme")
    request(10)
    office.run()
    request(30)
    office.run("2026-04")
    office.run("2026-05")
    paid = [each.amount_minor - BASIC_MINOR for each in office.sandbox.records().paid]
    assert paid == [120, 360, 0]


def test_a_command_is_listed_and_runs_from_here_or_from_elsewhere(office):
    plug_in(office, "price_list")
    assert re.search(r"plug-ins:\n  price-list +Print each plan's fee", office.cli("--help").out)
    assert office.cli("price-list --currency INR").out == "rupees 1000.00\n"
    (office.folder / "away").mkdir()
    for name in ("settlement.toml", "price_list.py"):
        (office.folder / name).rename(office.folder / "away" / name)
    assert "No such command" in office.cli("price-list", expect=2).err
    assert "basic 31.00" in office.cli("--config away price-list").out
