import pytest
from pydantic import ValidationError

from settlement.billing.drafts import Unbillable
from settlement.billing.plans import Plan
from settlement.billing.pricing import price
from tests.billing.builders import adjust, amounts, bill, per_unit, plan, row, used

DOUBLE = {"double": plan("62.00")}


def test_a_move_on_the_first_day_bills_the_new_plan_and_the_usage_once():
    inputs = bill(
        plan("30", per_unit("1")),
        plans={"dear": plan("60", per_unit("1"))},
        rows=[row(start="2026-04-01"), row("dear", "2026-04-01")],
        period="2026-04",
        usage=[used(5, "2026-04-01")],
    )
    assert amounts(price(inputs).lines) == ["60.00", "5.00"]


@pytest.mark.parametrize(("period", "fee"), [("2026-03", "1.00"), ("2026-04", "31.00")])
def test_a_start_on_the_last_day(period, fee):
    assert amounts(price(bill(rows=[row(start="2026-03-31")], period=period)).lines) == [fee]


def test_one_day_with_usage():
    on = "2026-04-10"
    rows, usage = [row(start=on, end=on)], [used(12, on)]
    draft = price(bill(plan("30", per_unit("1")), rows=rows, period="2026-04", usage=usage))
    assert draft.subtotal_minor == 13_00


def test_a_replaced_row_does_not_come_back():
    draft = price(bill(plans=DOUBLE, rows=[row(), row("double", 11, 20)]))
    assert amounts(draft.lines) == ["10.00", "20.00"]


@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [("sum", "50.00"), ("count", "7.00"), ("max", "15.00"), ("latest", "2.00")],
)
def test_aggregates(aggregate, expected):
    usage = [used(20, 9, count=4, max=9, latest=2), used(30, 3, count=3, max=15, latest=10)]
    draft = price(bill(plan("0", per_unit("1", aggregate=aggregate)), usage=usage))
    assert amounts(draft.lines) == [expected]


@pytest.mark.parametrize("model", ["graduated", "volume"])
def test_the_first_flat_fee_is_due_with_no_usage(model):
    tiers = [{"up_to": 5, "flat_fee": 3}, {"flat_fee": 7}]
    draft = price(bill(plan("0", {"meter": "calls", "model": model, "tiers": tiers})))
    assert amounts(draft.lines) == ["3.00"]


def test_thirty_digit_quantities_are_not_rounded_on_the_way():
    usage = [used("100000000004999999.999999999998", 1), used("0.000000000001", 2)]
    draft = price(bill(plan("0", per_unit("0.000000001")), usage=usage))
    assert draft.subtotal_minor == 10**10


def test_yen_have_no_minor_unit():
    (line,) = price(bill(plan("1000", currency="JPY"), rows=[row(start=31)])).lines
    assert (line.amount_minor, line.working) == (32, "1,000 × 1/31 days")


@pytest.mark.parametrize(
    ("limits", "fix"),
    [
        ([], "end with"),
        ([5], "end with"),
        ([None, None], "only the last"),
        ([5, 5, None], "rising"),
    ],
)
def test_tiers_must_cover_every_quantity_once(limits, fix):
    charge = {"meter": "calls", "model": "volume", "tiers": [{"up_to": each} for each in limits]}
    with pytest.raises(ValidationError, match=fix):
        Plan(**plan("0", charge))


def test_lines_explain_themselves():
    inputs = bill(
        plan("29", per_unit("0.002", "api_calls", included=1000), minimum="310"),
        rows=[row(start=15, seats=2)],
        usage=[used(130000, 20, "api_calls")],
        adjustments=[adjust("waive_days", None, 16, 18, reason="Outage")],
    )
    draft = price(inputs, [adjust("waive_days", None, 25, 25, quote="an internal remark")])
    assert [(line.description, line.working) for line in draft.lines] == [
        ("Basic plan, 15 to 31 October 2026", "29.00 × 2 seats × 17/31 days"),
        ("Fee waived, 16 to 18 October 2026 (Outage)", "29.00 × 2 seats × 3/31 days"),
        ("Fee waived, 25 October 2026", "29.00 × 2 seats × 1/31 days"),
        ("API calls, 15 to 31 October 2026", "130,000 used, 1,000 included: 129,000 × 0.002"),
    ]


def test_rupee_workings_are_grouped_in_lakhs():
    (line,) = price(bill(plan("1234567.89", currency="INR", label="Pro"))).lines
    assert line.working == "12,34,567.89 × 31/31 days"
    assert line.description == "Pro, 1 to 31 October 2026"


def test_overlapping_waivers_count_a_day_once_and_spare_usage():
    waivers = [adjust("waive_days", None, "2026-09-20", 5), adjust("waive_days", None, 4, 6)]
    draft = price(bill(plan("31", per_unit("1")), usage=[used(3, 4)]), waivers)
    assert amounts(draft.lines) == ["31.00", "-6.00", "3.00"]


def test_waived_days_shrink_the_minimum():
    draft = price(bill(plan("31", minimum="310")), [adjust("waive_days", None, 1, 10)])
    assert amounts(draft.lines) == ["31.00", "-10.00", "189.00"]


def test_percentages_are_added_and_come_before_amounts():
    extra = [adjust("amount_off", "5"), adjust("percent_off", "10"), adjust("percent_off", "15")]
    assert amounts(price(bill(plan("100")), extra).discounts) == ["25.00", "5.00"]


@pytest.mark.parametrize("extra", [[adjust("amount_off", "20")], [adjust("percent_off", "60")] * 2])
def test_discounts_stop_at_zero(extra):
    draft = price(bill(plan("10")), extra)
    assert (draft.discount_minor, draft.total_minor) == (10_00, 0)


def test_a_discount_applies_in_each_month_that_it_overlaps():
    offer = [adjust("amount_off", "5", "2026-09-30", 1)]
    drafts = [price(bill(period=f"2026-{n:02}", adjustments=offer)) for n in (8, 9, 10, 11)]
    assert [draft.discount_minor for draft in drafts] == [0, 5_00, 5_00, 0]


@pytest.mark.parametrize(
    ("changes", "fees"),
    [
        ([adjust("change_plan", "double", 11)], ["10.00", "42.00"]),
        ([adjust("change_plan", "double", 11, 20)], ["10.00", "20.00", "11.00"]),
        ([adjust("change_plan", "basic", 11)], ["31.00"]),
        ([adjust("change_seats", "3", 31)], ["30.00", "3.00"]),
        ([adjust("end_subscription", last=20)], ["20.00"]),
        ([adjust("end_subscription", first=20)], ["20.00"]),
        (
            [adjust("change_seats", "3", 21), adjust("change_seats", "2", 11)],
            ["10.00", "20.00", "33.00"],
        ),
        (
            [
                adjust("end_subscription", last=20),
                adjust("change_seats", "2", 11),
                adjust("change_plan", "double", 11),
                adjust("waive_days", None, 10, 11),
            ],
            ["10.00", "-1.00", "40.00", "-4.00"],
        ),
    ],
)
def test_changes_to_the_subscription(changes, fees):
    assert amounts(price(bill(plans=DOUBLE), changes).lines) == fees


def test_a_change_gives_way_to_a_later_imported_row():
    inputs = bill(plans=DOUBLE, rows=[row(), row("double", 21)])
    draft = price(inputs, [adjust("change_seats", "5", 11)])
    assert amounts(draft.lines) == ["10.00", "50.00", "22.00"]


def test_usage_that_is_not_billed_is_reported():
    usage = [used(7, 2), used(1, 12), used(4, 12, "emails"), used(5, 13, "emails")]
    draft = price(bill(plan("0", per_unit("1")), rows=[row(start=10)], usage=usage))
    outside, unpriced = draft.warnings
    assert "7 calls on 2 October 2026" in outside and "no subscription" in outside
    assert "9 emails on 12 to 13 October 2026" in unpriced and "no price" in unpriced
    assert draft.subtotal_minor == 1_00


def test_only_a_metered_plan_warns_of_no_usage():
    assert "No usage" in price(bill(plan("0", per_unit("1")))).warnings[0]
    assert price(bill()).warnings == ()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (bill(rows=[row("gone")]), "'gone' is not in the config"),
        (bill(rows=[row(end="2026-09-30")]), "nothing to bill"),
        (bill(plans={"eu": plan(currency="EUR")}, rows=[row(), row("eu", 9)]), "one currency"),
        (bill(adjustments=[adjust("percent_off", "NaN")]), "not a number"),
    ],
)
def test_bills_with_no_right_amount(inputs, cause):
    with pytest.raises(Unbillable, match=cause):
        price(inputs)
