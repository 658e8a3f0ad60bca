"""Faults that the drills and chaos have found."""

from datetime import timedelta

import pytest

from tests.support.office import MONTH


@pytest.mark.parametrize(
    ("method", "refunds"),
    [("pm_card_chargeDeclinedExpiredCard", 0), ("pm_bacsDebit_success", 1)],
)
def test_a_cancel_whose_reply_was_lost_is_settled_by_how_the_payment_ended(
    office, sandbox, method, refunds
):
    office.add("acme", payment_method=method)
    office.run(expect=None)
    office.kill_at("cancel", "after_reply", f"cancel acme {MONTH} --reason Mistake")
    sandbox.advance(timedelta(days=5))

    assert office.run(expect=0)["acme"]["state"] == "cancelled"  # And nothing needs a person.
    assert len(sandbox.records().refunds) == refunds
