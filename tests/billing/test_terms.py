"""Fees in advance, over many months. The account here keeps its bills in a list."""

import calendar
from datetime import date, timedelta
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from settlement.billing.inputs import BilledMonth, History, Timing
from settlement.billing.items import Billed, total
from settlement.billing.periods import Period
from settlement.billing.pricing import Pricing
from tests.billing.builders import adjust, amounts, bill, flat, per_unit, plan, quickly, row, used

PLANS = {
    "arrears": plan("29.00"),
    "monthly": plan("31.00", billed="advance"),
    "dear": plan("62.00", billed="advance"),
    "quarterly": plan("100.00", billed="advance", interval="quarter"),
    "annual": plan("365.00", billed="advance", interval="year"),
}


class Account:
    def __init__(self, *rows, first_period="2026-01", **fields):
        self.rows, self.first_period = list(rows), first_period
        self.fields = {"plans": dict(PLANS), "seller": flat(0)} | fields
        self.months, self.billed, self.drafts, self.credited = {}, [], {}, {}

    def pricing(self, month):
        fees = [each for each in self.billed if each.kind == "fee" and each.sign > 0]
        timings = {
            Timing(subscription=e.subscription, plan=e.plan, cadence=e.cadence, until=e.term_end)
            for e in fees
        }
        history = History(
            since=date(2000, 1, 1),
            first_period=self.first_period,
            months=self.months,
            billed=self.billed,
            timings=sorted(timings, key=lambda each: each.until),
        )
        return Pricing(bill(rows=self.rows, period=month, history=history, **self.fields))

    def keep(self, items, month=None):
        self.billed += [Billed.of(each, month) for each in items]

    def run(self, month):
        """Credit notes first, as a run does. Returns the amounts of the bill's lines."""
        if month in self.months:  # As `rebill` does.
            self.billed = [each for each in self.billed if each.bill_id != month]
            del self.months[month]
        while credits := self.pricing(month).to_credit:
            name, differences = next(iter(credits.items()))
            items = [item for each in differences for item in each.items_for(name)]
            self.keep(items, name)
            self.credited[name] = self.credited.get(name, 0) - total(items)
        pricing = self.pricing(month)
        for name, items in ((None, pricing.opening + pricing.free), *pricing.moved):
            self.keep(items, name)
        self.months[month] = BilledMonth(plans=pricing.contract.plans_in(pricing.inputs.month))
        if pricing.is_due:
            self.drafts[month] = pricing.draft()
            self.keep(pricing.items, month)
        return amounts(self.drafts[month].lines) if pricing.is_due else None

    def cancel(self, month):
        self.billed = [
            Billed.of(each.but(source="cancelled"), month) if each.bill_id == month else each
            for each in self.billed
        ]
        for kept in (self.drafts, self.credited):
            kept.pop(month, None)

    def words(self, month):
        return [(line.description, line.working) for line in self.drafts[month].lines]

    @property
    def net_minor(self):
        return sum(draft.net_minor for draft in self.drafts.values()) - sum(self.credited.values())


def test_a_month_in_advance_is_on_the_bill_before_it():
    account = Account(row("monthly", 15))
    assert account.run("2026-09") is None
    assert account.run("2026-10") == ["17.00", "31.00"]
    assert account.run("2026-11") == ["31.00"]
    assert account.words("2026-11") == [
        ("Monthly plan, 1 to 31 December 2026", "31.00 × 31/31 days")
    ]


def test_a_seat_added_to_a_year_is_charged_for_the_days_left():
    account = Account(row("annual", "2026-03-01"))
    assert (account.run("2026-03"), account.run("2026-04")) == (["365.00"], None)
    account.rows.append(row("annual", "2026-09-01", seats=2))
    assert account.run("2026-09") == ["-181.00", "362.00"]
    days = "1 September 2026 to 28 February 2027"
    assert account.words("2026-09") == [
        (f"Unused time on Annual plan, {days}", "365.00 × 181/365 days"),
        (f"Remaining time on Annual plan, {days}", "365.00 × 2 seats × 181/365 days"),
    ]
    assert account.run("2027-02") == ["730.00"]


@pytest.mark.parametrize(("percent", "back_minor"), [("0", 90_00), ("20", 72_00), ("100", 0)])
def test_a_year_that_ends_early_is_credited_at_what_was_paid(percent, back_minor):
    coupon = adjust("percent_off", percent, "2026-03-01", "2026-03-31")
    account = Account(row("annual", "2026-03-01"), adjustments=[coupon])
    account.run("2026-03")
    account.rows = [row("annual", "2026-03-01", "2026-11-30")]
    assert (account.run("2026-11"), account.run("2026-12")) == (None, None)
    assert sum(account.credited.values()) == back_minor


def test_each_reduction_is_credited_against_the_invoice_that_charged_it():
    account = Account(row("dear", "2026-10-01"))
    account.run("2026-10")
    account.rows.append(row("monthly", "2026-11-16"))
    assert account.run("2026-11") == ["31.00"]
    account.rows[1] = row("monthly", "2026-11-16", "2026-11-30")
    assert account.run("2026-12") is None
    assert account.credited == {"2026-11": 31_00, "2026-10": 15_50}


def test_lago_upgrade_in_advance():
    """Its guide to upgrades: 100 a month, 200 from 15 January, 154.84 for the month in all."""
    plans = {name: plan(name, billed="advance") for name in ("100", "200")}
    account = Account(row("100", "2025-12-01"), plans=plans, first_period="2025-12")
    assert account.run("2025-12") == ["100.00", "100.00"]
    account.rows.append(row("200", "2026-01-15"))
    assert account.run("2026-01") == ["-54.84", "109.68", "200.00"]


def test_quarters_keep_their_day_of_the_month():
    account = Account(row("quarterly", "2026-01-31"))
    for month in ("2026-01", "2026-04", "2026-07"):
        account.run(month)
    assert [words for month in account.drafts for words, _ in account.words(month)] == [
        "Quarterly plan, 31 January 2026 to 29 April 2026",
        "Quarterly plan, 30 April 2026 to 30 July 2026",
        "Quarterly plan, 31 July 2026 to 30 October 2026",
    ]


def test_a_term_keeps_the_prices_of_its_first_day_whatever_the_config_says_later():
    rise = [{"from": "2026-06", "fee": "730"}]
    plans = {"annual": PLANS["annual"] | {"changes": rise}}
    account = Account(row("annual", "2026-03-01"), plans=plans)
    account.run("2026-03")
    plans["annual"]["fee"] = "1.00"
    assert account.run("2026-08") is None
    account.rows.append(row("annual", "2026-09-01", seats=2))
    assert account.run("2026-09") == ["-181.00", "362.00"]
    assert account.run("2027-02") == ["1460.00"]


def test_editing_a_plan_to_bill_in_advance_bills_no_day_twice():
    account = Account(row("arrears", "2025-06-01"), first_period="2026-08")
    assert [account.run("2026-08"), account.run("2026-09")] == [["29.00"]] * 2
    account.fields["plans"]["arrears"] = PLANS["monthly"]
    assert [account.run("2026-10"), account.run("2026-11")] == [["31.00", "31.00"], ["31.00"]]
    account.fields["plans"]["arrears"] = PLANS["arrears"]
    assert [account.run("2026-12"), account.run("2027-01")] == [None, ["29.00"]]


@pytest.mark.parametrize("edited", ["arrears", "monthly", "quarterly"])
@pytest.mark.parametrize(
    ("change", "more_minor"),
    [
        (row("annual", "2026-03-01"), 0),
        (row("annual", "2026-03-01", "2026-11-30"), -90_00),
        (row("annual", "2026-09-01", "2027-02-28", seats=2), 181_00),
        (row("dear", "2026-12-01", "2027-02-28"), 3 * 62_00 - 90_00),
    ],
)
def test_a_term_is_still_corrected_after_its_plan_is_edited(edited, change, more_minor):
    account = Account(row("annual", "2026-03-01"))
    account.run("2026-03")
    account.fields["plans"]["annual"] = PLANS[edited]
    account.rows.append(change)
    for month in MONTHS[3:13]:
        account.run(month)
    assert account.net_minor == 365_00 + more_minor


def test_a_month_billed_again_after_its_plan_is_edited_is_not_free():
    account = Account(row("arrears", "2025-06-01"), first_period="2026-08")
    assert [account.run("2026-08"), account.run("2026-09")] == [["29.00"]] * 2
    account.cancel("2026-08")
    account.fields["plans"]["arrears"] = PLANS["monthly"]
    account.run("2026-08")
    account.run("2026-10")
    assert account.net_minor == 29_00 + 3 * 31_00


def test_a_plan_edited_to_a_year_starts_a_new_term():
    account = Account(row("arrears", "2025-06-01"), first_period="2026-09")
    account.run("2026-09")
    account.fields["plans"]["arrears"] = PLANS["annual"]
    assert [account.run("2026-10"), account.run("2026-11")] == [["365.00"], None]


def test_editing_a_plan_does_not_charge_for_a_year_that_was_billed_elsewhere():
    account = Account(row("annual", "2025-04-01"))
    assert [account.run(month) for month in MONTHS[:3]] == [None, None, ["365.00"]]
    account.fields["plans"]["annual"] = PLANS["monthly"]
    assert account.run("2026-04") is None


def test_a_term_from_before_the_first_period_counts_as_billed():
    rows = [row("annual", "2024-03-01"), row("annual", "2024-06-01", seats=3)]
    account = Account(*rows, first_period="2026-10")
    assert account.run("2026-10") is None
    account.rows.append(row("annual", "2026-11-01", seats=1))
    assert account.run("2026-11") is None
    assert "GBP 240.00 is owed back" in next(account.pricing("2026-12").warnings())
    assert account.run("2027-02") == ["365.00"]

    leaver = Account(row("annual", "2026-03-01", "2026-06-30"), first_period="2026-10")
    assert (leaver.run("2026-10"), list(leaver.pricing("2026-11").warnings())) == (None, [])


def test_a_start_corrected_to_before_the_first_period_is_not_given_away():
    account = Account(row("annual", "2026-03-01"), first_period="2026-03")
    account.run("2026-03")
    account.rows = [row("annual", "2026-02-25")]
    account.run("2026-04")
    account.run("2026-05")
    assert account.net_minor == 365_00


def test_a_cancelled_term_is_not_charged_behind_its_back():
    account = Account(row("annual", "2026-03-01"))
    account.run("2026-03")
    account.cancel("2026-03")
    assert account.run("2026-04") is None
    assert account.run("2026-03") == ["365.00"]


def test_trials_waivers_and_minimums_in_advance():
    floor = plan("31.00", per_unit("1"), billed="advance", minimum="62.00")
    account = Account(row("floor", 1, trial_end="2026-10-14"), plans={"floor": floor})
    assert account.run("2026-10") == ["17.00", "17.00", "31.00"]
    account.fields["adjustments"] = [adjust("waive_days", None, 20, 22, reason="Outage")]
    account.run("2026-11")
    assert account.credited == {"2026-10": 6_00}  # The fee, and the minimum, for three days.


def test_days_between_billed_through_and_the_first_month_are_billed_in_doubt():
    moved_in = row("monthly", "2025-06-01", billed_through=date(2026, 2, 14))
    account = Account(moved_in, first_period="2026-03")
    assert account.run("2026-03") == ["15.50", "31.00", "31.00"]
    assert "after its billed_through" in account.drafts["2026-03"].doubts[0]
    assert account.run("2026-04") == ["31.00"]


def test_a_customer_who_comes_back_pays_the_new_price():
    account = Account(row("annual", "2026-03-01", "2026-04-30"))
    account.run("2026-03")
    account.fields["plans"]["annual"] = PLANS["annual"] | {"fee": "730.00"}
    account.rows.append(row("annual", "2026-06-01"))
    assert account.run("2026-06") == ["730.00"]


@pytest.mark.parametrize(("fee", "net_minor"), [("120", 50_00), ("80", 10_00)])
def test_a_fixed_discount_moves_between_a_fee_and_usage(fee, net_minor):
    plans = {"metered": plan("100", per_unit("1"), billed="advance")}
    account = Account(row("metered", 1, 31), plans=plans, usage=[used(80)])
    account.fields["adjustments"] = [adjust("amount_off", "150", 1, 31)]
    account.run("2026-10")
    account.months["2026-10"] = account.months["2026-10"].model_copy(update={"usage": [used(80)]})
    account.rows, account.fields["usage"] = [row("metered", 1, 31, fee=fee)], []
    account.run("2026-11")
    assert account.net_minor == net_minor


def test_a_fixed_discount_that_is_entered_on_time_is_in_no_doubt():
    account = Account(row("annual", "2026-03-01"))
    account.run("2026-03")
    account.fields["adjustments"] = [adjust("amount_off", "10", 1, 31)]
    pricing = account.pricing("2026-10")
    assert [(e.amount_minor, pricing.doubts_about(e)) for e in pricing.reductions] == [(-10_00, [])]


# Any history of changes, against a judge that walks the days and knows nothing of bills.

FIRST, LAST = date(2026, 1, 1), date(2027, 3, 31)
MONTHS = [str(Period(2026, 1).plus(n)) for n in range(16)]
TIMINGS = ("arrears", "advance")
some_day = st.dates(FIRST, LAST)
some_row = st.builds(
    lambda name, plan, start, days, seats, fee: row(
        plan, start, min(start + timedelta(days), LAST), seats, name=name, fee=fee
    ),
    st.sampled_from(["main", "main", "extra"]),
    st.sampled_from(list(PLANS)),
    some_day | some_day.map(lambda day: day.replace(day=1)),
    st.just(999) | st.integers(0, 400),
    st.integers(1, 5),
    st.sampled_from([None, None, 17]),
)
some_month = st.integers(0, len(MONTHS) - 2)


def anniversary(anchor, months):
    year, month = divmod(anchor.year * 12 + anchor.month - 1 + months, 12)
    return date(year, month + 1, min(anchor.day, calendar.monthrange(year, month + 1)[1]))


def price_of_every_day(rows):
    total = Fraction(0)
    for name in {each.name for each in rows}:
        rhythm = None
        for today in (FIRST + timedelta(n) for n in range((LAST - FIRST).days + 1)):
            started = [each for each in rows[::-1] if each.name == name and each.start <= today]
            live = max(started, key=lambda each: each.start, default=None)
            if not live or today > live.end:
                rhythm = None
                continue
            months = {"quarterly": 3, "annual": 12}.get(live.plan, 1)
            if months != rhythm:
                rhythm, anchor, passed = months, today.replace(day=1) if months == 1 else today, 0
            if today >= anniversary(anchor, passed + months):
                passed += months
            days = (anniversary(anchor, passed + months) - anniversary(anchor, passed)).days
            total += Fraction(live.fee or PLANS[live.plan]["fee"]) * live.seats * 100 / days
    return total


@settings(quickly, max_examples=40)
@given(
    st.lists(st.tuples(some_row, some_month), min_size=1, max_size=5),
    st.lists(st.tuples(some_month, st.integers(0, 4), st.integers(0, 3)), max_size=3),
    st.lists(some_month, max_size=2),
)
def test_each_day_is_billed_once_however_late_its_row_and_whatever_is_cancelled_or_edited(
    imports, cancels, edits
):
    account, waiting = Account(), {}
    for n, month in enumerate(MONTHS):
        is_edited = sum(at <= n for at in edits) % 2
        account.fields["plans"]["arrears"] = plan("29.00", billed=TIMINGS[is_edited])
        account.fields["plans"]["monthly"] = plan("31.00", billed=TIMINGS[not is_edited])
        account.rows += [new for new, at in imports if at == n]
        for victim, age, pause in cancels:
            if victim + age == n - 1 and MONTHS[victim] in account.drafts and n < len(MONTHS) - 1:
                account.cancel(MONTHS[victim])
                waiting[MONTHS[victim]] = min(n + pause, len(MONTHS) - 1)
        for cancelled in [each for each, at in waiting.items() if at == n]:
            del waiting[cancelled]
            account.run(cancelled)
        account.run(month)
        for name, draft in account.drafts.items():
            assert 0 <= account.credited.get(name, 0) <= draft.net_minor

    roundings = sum(len(draft.lines) for draft in account.drafts.values())
    assert abs(account.net_minor - price_of_every_day(account.rows)) <= roundings / 2
    assert account.run("2027-05") is None


@settings(quickly, max_examples=25)
@given(st.lists(some_row, max_size=5, unique_by=lambda each: (each.name, each.start)), st.randoms())
def test_the_order_of_rows_changes_no_bill(rows, random):
    one, other = Account(*rows), Account(*random.sample(rows, len(rows)))
    for month in MONTHS[:8]:
        one.run(month)
        other.run(month)
    assert one.drafts == other.drafts
