"""Amounts from the tests and documentation of Lago, OpenMeter, Stripe and Invoice Ninja."""

import pytest

from settlement.billing.pricing import price
from tests.billing.builders import adjust, amounts, bill, flat, per_unit, plan, row, used


def tiered(model, *tiers):
    keys = ("up_to", "unit_price", "flat_fee")
    return {"model": model, "tiers": [dict(zip(keys, tier, strict=True)) for tier in tiers]}


def packages(size, each, included=0):
    return {"model": "package", "package_size": size, "package_price": each, "included": included}


LAGO_GRADUATED = tiered("graduated", (10, 10, 2), (20, 5, 3), (None, 5, 3))
LAGO_VOLUME = tiered("volume", (100, 2, 10), (200, 1, 0), (None, "0.5", 50))
OPENMETER_GRADUATED = tiered("graduated", (5, 0, 100), (10, 0, 50), (15, 10, 0), (None, 5, 0))
OPENMETER_VOLUME = tiered("volume", (5, 0, 100), (10, 0, 150), (15, 10, 0), (None, 5, 0))
STRIPE_GRADUATED = tiered("graduated", (5, 7, 0), (10, "6.5", 0), (None, 6, 0))


@pytest.mark.parametrize(
    ("charge", "quantity", "expected"),
    [
        pytest.param(LAGO_GRADUATED, "10", "102.00", id="Lago, top of a tier"),
        pytest.param(LAGO_GRADUATED, "11", "110.00", id="Lago, into the next tier"),
        pytest.param(OPENMETER_GRADUATED, "5", "100.00", id="OpenMeter, one flat fee"),
        pytest.param(OPENMETER_GRADUATED, "5.001", "150.00", id="OpenMeter, two flat fees"),
        pytest.param(STRIPE_GRADUATED, "6", "41.50", id="Stripe, two tiers"),
        pytest.param(STRIPE_GRADUATED, "20", "127.50", id="Stripe, three tiers"),
        pytest.param(LAGO_VOLUME, "100", "210.00", id="Lago, volume at the limit"),
        pytest.param(LAGO_VOLUME, "100.5", "100.50", id="Lago, volume past the limit"),
        pytest.param(OPENMETER_VOLUME, "15", "150.00", id="OpenMeter, volume at the limit"),
        pytest.param(OPENMETER_VOLUME, "16", "80.00", id="OpenMeter, volume in the open tier"),
        pytest.param(packages(10, 100), "121", "1300.00", id="Lago, a part package"),
        pytest.param(packages(10, 100, 10), "121", "1200.00", id="Lago, included units"),
        pytest.param(packages(10, 15), "10", "15.00", id="OpenMeter, a whole package"),
    ],
)
def test_pricing_models(charge, quantity, expected):
    inputs = bill(plan("0", {"meter": "calls", **charge}), usage=[used(quantity)])
    assert amounts(price(inputs).lines) == [expected]


@pytest.mark.parametrize(
    ("fee", "start", "end", "tax_percent", "total_minor"),
    [
        ("1.00", "2022-01-01", None, 0, 100),
        ("10.00", "2024-03-05", None, 0, 871),
        ("1.00", "2022-03-01", "2022-03-20", 0, 65),
        ("1.00", "2022-03-01", "2022-03-19", 0, 61),
        ("10.00", "2022-12-15", "2022-12-20", 20, 233),
    ],
)
def test_lago_part_months(fee, start, end, tax_percent, total_minor):
    rows = [row(start=start, end=end)]
    inputs = bill(plan(fee), rows=rows, period=start[:7], seller=flat(tax_percent))
    assert price(inputs).total_minor == total_minor


def test_lago_trial_of_three_days():
    inputs = bill(plan("1.00"), rows=[row(start="2022-03-15")], period="2022-03")
    assert price(inputs, [adjust("waive_days", None, "2022-03-15", "2022-03-17")]).net_minor == 45


def test_lago_upgrade():
    rows = [row(), row("dear", "2026-01-15")]
    inputs = bill(plan("100"), plans={"dear": plan("200")}, rows=rows, period="2026-01")
    assert price(inputs).net_minor == 154_84


@pytest.mark.parametrize(
    ("minimum", "fee", "spent", "start", "end", "top_up"),
    [
        ("10000", "100", "30", "2024-02-28", None, "652.76"),
        ("10", "0", "8", "2023-02-01", "2023-02-25", "0.93"),
        ("100", "0", "70", "2023-02-01", "2023-02-25", "19.29"),
    ],
)
def test_lago_minimums(minimum, fee, spent, start, end, top_up):
    inputs = bill(
        plan(fee, per_unit("1"), minimum=minimum),
        rows=[row(start=start, end=end)],
        period=start[:7],
        usage=[used(spent, start)],
    )
    assert amounts(line for line in price(inputs).lines if line.kind == "minimum") == [top_up]


def test_lago_fixed_coupon_comes_off_before_tax():
    inputs = bill(plan("1.51", per_unit("3.79")), usage=[used(1)], seller=flat(30))
    assert price(inputs, [adjust("amount_off", "1.00")]).total_minor == 5_59


def test_lago_percentage_coupon():
    assert price(bill(plan("3.00")), [adjust("percent_off", "20")]).net_minor == 2_40


def test_stripe_rounds_half_a_penny_of_tax_up():
    assert price(bill(plan("4.50"), seller=flat(5))).tax_minor == 23


def test_invoice_ninja_fifty_lines_are_taxed_once():
    draft = price(bill(plan("0", *[per_unit("241.67")] * 50), usage=[used(1)]))
    assert (len(draft.lines), draft.tax_minor) == (50, 2416_70)
