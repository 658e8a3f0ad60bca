"""Add-ons, trials, one-off charges, dated prices and prices that include tax, within one month."""

from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Inputs
from settlement.billing.plans import Plan
from settlement.billing.pricing import Pricing, price
from settlement.billing.segments import changed_rows, resolved
from tests.billing.builders import (
    CUSTOMER,
    INDIA,
    adjust,
    amounts,
    bill,
    but,
    day,
    per_unit,
    plan,
    quickly,
    row,
    used,
)

METERED = plan("31", per_unit("1", included=100))
SET_UP = {"id": 1, "day": day(5), "description": "Set-up", "amount": "250", "quantity": 2}


def test_an_add_on_is_billed_beside_the_plan():
    rows = [row("support", 11, name="support", fee="62"), row()]
    assert amounts(price(bill(plans={"support": plan("93")}, rows=rows)).lines) == [
        "31.00",
        "42.00",
    ]


def test_a_new_seat_does_not_give_the_included_units_again():
    rows, usage = [row(), row(start=16, seats=2)], [used(80, 3), used(80, 20)]
    lines = price(bill(METERED, rows=rows, usage=usage)).lines
    assert amounts(lines) == ["15.00", "32.00", "60.00"]


def test_usage_that_two_subscriptions_price_must_name_one():
    rows = [row(), row(name="eu")]
    named = [used(110, subscription="main"), used(120, subscription="eu")]
    assert amounts(price(bill(METERED, rows=rows, usage=named)).lines)[2:] == ["10.00", "20.00"]
    with pytest.raises(Unbillable, match="priced by the subscriptions main and eu"):
        price(bill(METERED, rows=rows, usage=[used(1)]))
    with pytest.raises(Unbillable, match="no subscription has that name"):
        price(bill(METERED, rows=rows, usage=[used(1, subscription="us")]))


def test_a_trial_has_no_fee_and_no_minimum():
    lago = bill(
        plan("1.00"), rows=[row(start="2022-03-15", trial_end="2022-03-17")], period="2022-03"
    )
    assert price(lago).net_minor == 45
    floor = plan("31", minimum="310")
    assert amounts(price(bill(floor, rows=[row(trial_end=day(21))])).lines) == ["10.00", "90.00"]
    assert not Pricing(bill(floor, rows=[row(trial_end=day(31))])).is_due


def test_new_prices_start_with_their_month_and_are_pinned():
    changes = [{"from": "2026-12-01", "charges": [per_unit("2")]}, {"from": "2026-11", "fee": "40"}]
    rising = plan("31", per_unit("1"), changes=changes)
    months = [
        bill(rising, period=f"2026-{n}", usage=[used(5, f"2026-{n}-01")]) for n in (10, 11, 12)
    ]
    pinned = [
        Inputs.model_validate_json(each.model_dump_json(exclude_none=True)) for each in months
    ]
    assert [price(each).net_minor for each in pinned] == [36_00, 45_00, 50_00]


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"interval": "year"}, 'add billed = "advance"'),
        ({"changes": [{"from": "2026-11-15"}]}, "the first of a month"),
        ({"changes": [{"from": "2026-11-01"}] * 2}, "make them one"),
    ],
)
def test_a_plan_that_cannot_be_billed_is_refused(fields, fix):
    with pytest.raises(ValidationError, match=fix):
        Plan(**plan("1", **fields))


def test_a_charge_escapes_percentages_and_needs_no_subscription():
    draft = price(bill(charges=[SET_UP]), [adjust("percent_off", "100")])
    assert (draft.lines[1].description, draft.net_minor) == ("Set-up, 5 October 2026", 500_00)
    alone = price(bill(rows=[], charges=[SET_UP]))
    assert (alone.currency, alone.total_minor) == ("GBP", 600_00)
    with pytest.raises(Unbillable, match="the charge 'Set-up' is in EUR"):
        price(bill(charges=[SET_UP | {"currency": "EUR"}]))


def test_prices_that_include_tax():
    draft = price(bill(plan("9.99", includes_tax=True)))
    assert (draft.net_minor, draft.tax_minor) == (8_32, 1_67)
    assert draft.lines[0].working == "9.99 × 31/31 days; 9.99 including tax"

    seller = but(INDIA, tax={"scheme": "gst", "percent": "28", "sac": "998315"})
    local = but(CUSTOMER, country="IN", state="KA")
    draft = price(bill(plan("24900", includes_tax=True), seller=seller, customer=local))
    assert amounts([*draft.lines, *draft.taxes]) == ["19453.12", "2723.44", "2723.44"]

    mixed = price(bill(plan("9.99", includes_tax=True), charges=[SET_UP]))
    assert mixed.total_minor == 9_99 + 600_00


@quickly
@given(st.integers(1, 99999), st.integers(0, 999), st.integers(0, 100), st.integers(0, 50))
def test_the_customer_pays_exactly_an_inclusive_price(fee_minor, calls, percent, off):
    inclusive = plan(Decimal(fee_minor) / 100, per_unit("0.07"), includes_tax=True)
    coupons = [adjust("percent_off", str(percent)), adjust("amount_off", str(off))]
    draft = price(bill(inclusive, usage=[used(calls)]), coupons)
    gross = fee_minor + 7 * calls
    gross = max(gross - (Decimal(gross * percent) / 100).quantize(1, ROUND_HALF_UP) - off * 100, 0)
    assert (draft.total_minor, draft.tax_minor) == (
        gross,
        (gross / Decimal(6)).quantize(1, ROUND_HALF_UP),
    )


def test_only_a_change_with_no_last_day_becomes_a_row():
    rows, month = [row(fee="20"), row(name="extra")], bill().month
    changes = [
        adjust("change_seats", "9", 2, 3),
        adjust("change_seats", "2", 11),
        adjust("change_plan", "dear", 21),
        adjust("end_subscription", last=25),
    ]
    changed = changed_rows(rows, month, changes)
    assert [str(each) for each in resolved(changed) if each not in rows] == [
        "basic × 2 at 20 from 2026-10-11",
        "dear × 2 from 2026-10-21 to 2026-10-25",
    ]
    assert set(changed_rows(changed, month, changes)) == set(changed)
