"""Nothing waits unseen, whichever month it is in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from settlement import plugins
from settlement.reports.needs import Need, counts, needs
from tests.money.helpers import SIGNED, bill, intent
from tests.support.office import MONTH

APRIL = "2026-04"


@pytest.mark.slow
def test_a_dispute_is_heard_of_after_its_month_has_passed(office, sandbox):
    bill(office, "acme")
    assert office.cli("check --json").json == {"waiting": []}
    sandbox.dispute(intent(office, "acme").id)

    (need,) = office.cli("check --json", expect=3).json["waiting"]
    assert (need["account"], need["period"], need["cause"]) == ("acme", MONTH, "dispute")
    assert f"acme {MONTH} (incident" in office.cli(f"run {APRIL}", expect=3).out
    status = office.cli(f"status {APRIL} --check --json", expect=3).json
    assert (status["waiting"], status["earlier"]) == ([], [need])
    assert f"From {MONTH}" in office.cli(f"audit {APRIL}", expect=3).out

    office.cli(f"resolve acme {MONTH} --close {SIGNED}")
    assert "Nothing waits" in office.cli("check").out


def test_without_stripe_it_lists_what_is_on_record_and_says_so(office):
    office.add("acme")
    office.cli("hold acme --reason Review")
    office.run(expect=3)
    del office.env["STRIPE_API_KEY"]
    said = office.cli("check", expect=3)
    assert ("on hold" in said.out, "Couldn't ask Stripe" in said.err) == (True, True)


class Extra:
    @plugins.hookimpl
    async def needs(self, sql):
        return [
            Need(f"cat:{month}", "cat", "", "acme", month, None, "Hungry.", None, None, "", ())
            for month in (MONTH, APRIL)
        ]


async def test_an_extra_adds_to_the_list(office, database):
    office.add("acme")
    office.cli("hold acme --reason Review")
    office.run(expect=3)
    plugins.installed().register(extra := Extra())
    try:
        async with database.snapshot() as sql:
            pages = [await needs(sql, limit=2, skip=skip) for skip in (0, 1, 2)]
            march, counted = await needs(sql, through=MONTH), await counts(sql)
    finally:
        plugins.installed().unregister(extra)
    kinds = [[need.kind for need in found] for found in (*pages, march)]
    assert kinds == [["cat", "cat"], ["cat", "held"], ["held"], ["cat", "held"]]
    assert counted == {"cat": 2, "held": 1}


@pytest.mark.slow
def test_the_manuals_cron_line_is_silent_until_there_is_a_dispute(office, sandbox):
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    line = re.search(r"^0 7 \* \* \* (.*)", manual, re.M)[1]
    line = line.replace(r"\%", "%").replace("/srv/billing", str(office.folder))
    env = office.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}

    def mailed_by_cron():
        done = subprocess.run(["sh", "-c", line], env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    bill(office, "acme")
    disputed = intent(office, "acme").id
    mailed_by_cron()
    assert (len(office.paid()), mailed_by_cron()) == (2, "")
    sandbox.dispute(disputed)
    for _ in range(2):  # Every day, until somebody deals with it.
        assert f"settlement resolve acme {MONTH} --close" in mailed_by_cron()
