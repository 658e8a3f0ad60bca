"""Upgrading what ace9119 left in mid-contract moves no money, and changes no past journal."""

from collections import Counter

import psycopg
import pytest

from tests.releases.saved import APRIL, MARCH, MAY, recorded, restored

RELEASE = "ace9119"

# What is invoiced, less what is credited, from the upgrade to the end of May. With VAT.
DUE = {
    "waiting_more": 304 * 120,
    "waiting_less": -90 * 120,
    "waiting_ticket": -304 * 120,
    "parked": 4 * 334 * 120,
    "late_discount": -43_80,
    "back_dated": 60_00 + 180_00,
    "late_usage": 3_60 + 60_00,
    "charged": 60_00,
    "monthly_coupon": 120_00,
    "monthly_since_before": 120_00,
}


def billed(desk):
    with psycopg.connect(desk.database_url) as link:
        rows = link.execute(
            """SELECT account, sum(CASE kind WHEN 'invoice' THEN 1 ELSE -1 END * d.total_minor)
               FROM documents d JOIN bills b ON b.id = bill_id GROUP BY 1"""
        )
        return Counter({account: int(total) for account, total in rows})


def waiting(desk):
    return desk.cli("approvals --json").json["approvals"]


def accounts(approvals):
    return {each["account"] for each in approvals}


@pytest.mark.slow
def test_a_run_after_the_upgrade_issues_only_what_was_due(tmp_path, empty_database_url):
    with restored(RELEASE, tmp_path, empty_database_url) as desk:
        before = billed(desk)
        told = desk.cli("init").out
        assert (
            "coupon: its percent_off of 20 with months = 1 now runs from 2026-03-01 to 2027" in told
        )
        assert "monthly_since_before: its term from 2026-03-01 to 2026-03-31 has never" in told
        assert desk.cli("journal --to 2028-01-01").out == recorded(RELEASE)["books"]
        parked = {"parked", "waiting_ticket", "rejected_ticket"}  # A bill waited with its credit.
        assert accounts(waiting(desk)) == parked

        desk.cli(f"run {MAY}", expect=3)
        asked = waiting(desk)
        assert accounts(asked) == parked | {"back_dated", "late_discount"}
        for each in asked:
            what = f"--ticket {each['ticket']}" if each["ticket"] else None
            what = what or f"{each['account']} {each['period']}"
            desk.cli(f"approve {what} --by lead")
        for month in (MAY, APRIL, MARCH):
            desk.cli(f"run {month}")
            desk.cli(f"audit {month}")
        after = billed(desk)
        after.subtract(before)
        assert {account: total for account, total in after.items() if total} == DUE

        # Each year renews on the day after it ends, even one that began with a trial.
        renewals = desk.cli("preview 2027-02 --json").json["bills"]
        lines = {each["account"]: [e["description"] for e in each["lines"]] for each in renewals}
        for account in ("plain", "trial", "coupon", "cancelled"):
            assert lines[account] == ["Year plan, 1 March 2027 to 29 February 2028"]

        # A year that ends early gives back what was paid for it, and no more.
        ends = [{"account": a, "end": "2026-11-30"} for a in ("discounted", "cancelled", "grew")]
        desk.load("subscriptions", ends)
        before = billed(desk)
        desk.cli(f"run {MAY}", expect=3)
        assert [(e["account"], e["amount"]) for e in waiting(desk)] == [("grew", "108.00")] * 2
        before.subtract(billed(desk))
        assert +before == {"discounted": 90 * 108}
