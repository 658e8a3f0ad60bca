"""Today's code opens what e263684 left half done, and every account ends with the right money."""

from collections import Counter
from datetime import timedelta

import pytest

from tests.releases.saved import APRIL, MARCH, MAY, account, key_paths, recorded, restored

RELEASE = "e263684"
SIGNED = "--by lead --reason Agreed"

# By the end of May: minor units kept, then mailed receipts, credit notes and failure notices.
# With VAT a month is 60.00, or 180.00 on the large plan, and a call is 0.12.
EXPECTED = {
    "paid": (12000, 2, 0, 0),
    "rupees": (236000, 2, 0, 0),
    "zero": (0, 1, 0, 0),
    "never_started": (12000, 2, 0, 0),
    "killed_mid_charge": (12000, 2, 0, 0),
    "awaiting_approval": (18000, 1, 0, 0),
    "approved": (18000, 1, 0, 0),
    "rejected": (18000, 1, 0, 0),
    "held_by_note": (3000 + 6000, 2, 0, 0),
    "discounted_by_note": (5400 + 6000, 2, 0, 0),
    "on_hold": (12000, 2, 0, 0),
    "processing": (12000, 2, 0, 0),
    "unpaid": (12000, 2, 0, 1),
    "written_off": (0, 0, 0, 1),
    "paid_elsewhere": (0, 1, 0, 1),
    "disputed": (12000, 2, 0, 0),
    "cancelled": (0, 0, 0, 1),
    "half_cancelled": (6000, 2, 1, 0),
    "rebilled": (12000, 3, 0, 0),
    "cancelled_after_refund": (6000, 2, 1, 0),
    "refunded": (12000 - 1000, 2, 1, 0),
    "refund_awaiting": (12000 - 3000, 2, 1, 0),
    "refund_pending": (12000 - 1100, 2, 1, 0),
    "refund_failed": (12000 - 1200, 2, 1, 0),
    "refund_closed": (12000, 2, 1, 0),
    "credit_left": (12000 - 10000, 2, 0, 0),
    "paid_by_credit": (12000 - 6000, 2, 0, 0),
    "part_paid_by_credit": (12000 - 2500, 2, 0, 0),
    "carried_waiting": (12 + 120, 1, 0, 0),
    "carried_collected": (12 + 120, 1, 0, 0),
    "late_billed": (1200 + 240, 2, 0, 0),
    "late_waiting": (1200 + 360, 2, 0, 0),
    "negative_line": (18000 + 480, 3, 0, 0),
    "negative_invoice": (480 + 1200, 3, 0, 0),
}


def decide_what_waits(desk):
    for line in (
        f"approve awaiting_approval {APRIL}",
        f"approve discounted_by_note {APRIL}",
        f"adjust held_by_note {APRIL} --percent-off 50",
        f"redraft rejected {APRIL}",
        "approve --ticket refund_awaiting",
        f"resolve disputed {APRIL} --close",
    ):
        desk.cli(f"{line} {SIGNED}")
    desk.cli("release on_hold --by lead")
    desk.cli(f"refund {desk.invoices()['refund_failed']} --amount 12 --ticket refund_failed")
    desk.load("accounts", [account("unpaid", payment_method="pm_card_visa")])
    desk.cli(f"run {APRIL}", expect=3)
    desk.cli(f"approve rejected {APRIL} {SIGNED}")  # The new draft is as large as the old.


def outcomes(records):
    kept = Counter()
    for charge in records.paid:
        kept[charge.customer.removeprefix("cus_")] += charge.amount_minor
    for refund in records.refunds:
        if refund.status == "succeeded":
            kept[refund.customer.removeprefix("cus_")] -= refund.amount_minor
    mails = Counter((mail.recipient.partition("@")[0], mail.kind) for mail in records.mails)
    kinds = ("receipt", "credit_note", "payment_failed")
    return {
        name: (kept[name], *(mails[name, kind] for kind in kinds))
        for name in {*kept, *(name for name, _ in mails)}
    }


def findings(audit):
    return {(each["kind"], each["account"]) for each in audit["findings"]}


@pytest.mark.slow
def test_a_released_database_is_opened_finished_and_billed_again(tmp_path, empty_database_url):
    then = recorded(RELEASE)
    with restored(RELEASE, tmp_path, empty_database_url) as desk:
        desk.cli("init")
        reports = desk.reports()
        assert key_paths(then["reports"]) - key_paths(reports) == set()
        assert findings(reports["audit"]) == findings(then["reports"]["audit"])

        decide_what_waits(desk)
        desk.cli(f"run {MAY}")
        desk.sandbox.advance(timedelta(days=5))  # The banks answer.
        desk.cli("reconcile")
        desk.cli(f"run {MAY}")

        assert outcomes(desk.sandbox.records()) == EXPECTED
        for month in (MARCH, APRIL, MAY):
            desk.cli(f"audit {month}")
        exported = desk.exported()
        assert desk.cli("payouts --json").json["suspense"] == []
        imported = desk.cli("imports --json").json["imports"]
        first = {each["kind"]: each["id"] for each in reversed(imported)}
        assert "made by Settlement 0.1" in desk.cli(f"undo-import {first['accounts']}", 1).err
        assert "a credit note for" in desk.cli(f"undo-import {first['usage']}").out

    # Rows and columns may be added, but none may change. A payment's date moves with the clocks.
    for part, rows in then["exported"].items():
        columns = [name for name in rows[0] if name != "date"]
        before, after = (
            Counter(tuple(row[name] for name in columns) for row in each)
            for each in (rows, exported[part])
        )
        assert not before - after, part
