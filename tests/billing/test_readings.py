import pytest

from settlement.billing.drafts import Unbillable
from settlement.billing.readings import check_adjustments
from tests.billing.builders import adjust, bill, plan, row

INPUTS = bill(
    plans={"dear": plan("62"), "rupees": plan(currency="INR")}, rows=[row(start=5, end=25)]
)


@pytest.mark.parametrize(
    ("adjustments", "cause"),
    [
        ([adjust("waive_days", None, "2026-09-30", 6)], "not in October 2026"),
        ([adjust("waive_days", None, 9, 6)], "before it starts"),
        ([adjust("waive_days", None, 9)], "which days"),
        ([adjust("waive_days", None, 1, 4)], "no subscription"),
        ([adjust("percent_off", "100.1")], "up to 100"),
        ([adjust("percent_off", "0")], "above 0"),
        ([adjust("percent_off")], "not a number"),
        ([adjust("amount_off", "-5")], "not a number"),
        ([adjust("amount_off", "1e9")], "not a number"),
        ([adjust("amount_off", "1.005")], "2 decimal places"),
        ([adjust("change_plan", "dear")], "from when"),
        ([adjust("change_plan", "rupees", 9)], "Choose from basic, dear"),
        ([adjust("change_plan", "dear", 26)], "no subscription"),
        ([adjust("change_seats", "2.5", 9)], "whole number"),
        ([adjust("change_seats", "0", 9)], "whole number"),
        ([adjust("change_seats", "2", 9), adjust("change_seats", "3", 9)], "clash"),
        ([adjust("end_subscription", "2026-10-20", last=25)], "takes no value"),
        ([adjust("end_subscription")], "one date"),
        ([adjust("end_subscription", None, 20, 31)], "one date"),
        ([adjust("end_subscription", last=4)], "before the subscription starts"),
        ([adjust("amount_off", "1")] * 11, "10 at most"),
    ],
)
def test_adjustments_that_make_no_sense(adjustments, cause):
    with pytest.raises(Unbillable, match=cause):
        check_adjustments(INPUTS, adjustments)
