from datetime import date
from decimal import ROUND_HALF_UP, Decimal

from hypothesis import given
from hypothesis import strategies as st

from settlement.billing.drafts import Draft
from settlement.billing.inputs import Inputs
from settlement.billing.periods import Period
from settlement.billing.pricing import price
from settlement.billing.segments import segments
from tests.billing.builders import adjust, bill, day, per_unit, plan, quickly, row, used

days = st.integers(1, 31)
dates = st.dates(date(2026, 9, 25), date(2026, 11, 5))
names = st.sampled_from(["basic", "dear"])
rows = st.lists(st.builds(row, names, dates, st.none() | dates, st.integers(1, 9)), max_size=5)
prices = st.integers(0, 10**6).map(lambda n: Decimal(n) / 1000)
plans = st.builds(plan, prices, st.builds(per_unit, prices), minimum=prices)
usage = st.dictionaries(days, st.integers(0, 1000), max_size=6)
changes = st.one_of(
    st.builds(adjust, st.just("change_plan"), names, days),
    st.builds(adjust, st.just("change_seats"), st.sampled_from("123"), days),
)
reductions = st.one_of(
    st.builds(adjust, st.just("waive_days"), st.none(), days, days),
    st.builds(adjust, st.sampled_from(["percent_off", "amount_off"]), st.integers(1, 99).map(str)),
)


@quickly
@given(rows)
def test_legs_cover_each_subscribed_day_once(rows):
    expected = []
    for today in map(day, range(1, 32)):
        started = [each for each in reversed(rows) if each.start <= today]
        owner = max(started, key=lambda each: each.start, default=None)
        if owner and today <= (owner.end or today):
            expected.append((today, owner.plan, owner.seats))
    found = segments(rows, Period(2026, 10))
    assert [(today, leg.plan, leg.seats) for leg in found for today in leg.days] == expected


@quickly
@given(st.lists(changes, max_size=5), usage)
def test_changes_neither_lose_nor_repeat_a_day_or_a_unit(changes, usage):
    metered = plan("0", per_unit("1"))
    inputs = bill(metered, plans={"dear": metered}, usage=[used(q, d) for d, q in usage.items()])
    found = segments(inputs.subscriptions, inputs.month, changes)
    assert [today.day for leg in found for today in leg.days] == list(range(1, 32))
    assert price(inputs, changes).subtotal_minor == 100 * sum(usage.values())


@quickly
@given(plans, plans, days, usage, st.lists(reductions, max_size=4))
def test_lines_add_up_whatever_the_order_of_the_inputs(basic, dear, moved, usage, extra):
    rows, usage = [row(), row("dear", moved)], [used(q, d) for d, q in usage.items()]
    inputs = bill(basic, plans={"dear": dear}, rows=rows, usage=usage)
    draft = price(inputs, extra)

    net = sum(x.amount_minor for x in draft.lines) - sum(x.amount_minor for x in draft.discounts)
    assert draft.total_minor == (net * Decimal("1.2")).quantize(1, ROUND_HALF_UP)
    assert 0 <= draft.total_minor <= price(inputs).total_minor

    backwards = bill(basic, plans={"dear": dear}, rows=rows[::-1], usage=usage[::-1])
    assert price(backwards, extra[::-1]).total_minor == draft.total_minor
    assert price(Inputs.model_validate_json(inputs.model_dump_json()), extra) == draft
    assert Draft.model_validate_json(draft.model_dump_json()) == draft
