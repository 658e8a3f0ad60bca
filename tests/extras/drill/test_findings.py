"""Faults that the drills and chaos have found."""

from datetime import timedelta

import pytest

from tests.support.office import MONTH


@pytest.mark.slow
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
    for _ in ("the payment clears", "its refund clears"):
        sandbox.advance(timedelta(days=5))
        bills = office.run(expect=0)  # Nothing needs a person.

    assert bills["acme"]["state"] == "cancelled"
    assert len(sandbox.records().refunds) == refunds
