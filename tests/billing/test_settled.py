"""What was cancelled, rejected or billed elsewhere counts once, and only for its own service."""

from datetime import date

import pytest

from settlement.billing.inputs import Charge
from settlement.billing.pricing import Pricing
from tests.billing.builders import adjust, plan, row
from tests.billing.test_terms import Account


def charge(id, description, amount):
    return Charge(id=id, day=date(2026, 3, 10), description=description, amount=amount)


@pytest.mark.parametrize(
    ("later", "billed"),
    [(charge(2, "Training", 200), ["200.00"]), (charge(2, "setup", 500), None)],
)
def test_a_cancelled_charge_that_is_withdrawn_pays_for_no_other(later, billed):
    account = Account(charges=[charge(1, "Setup", 500)])
    account.fields["adjustments"] = [adjust("amount_off", "50", "2026-03-01", "2026-03-31")]
    account.run("2026-03")
    account.cancel("2026-03")
    account.fields["charges"] = [later]
    assert account.run("2026-04") == billed


def test_a_cancelled_add_on_that_is_withdrawn_pays_for_no_seats():
    account = Account(row("annual", "2026-03-01"))
    account.run("2026-03")
    account.rows.append(row("annual", "2026-03-20", name="extra"))
    account.run("2026-04")
    account.cancel("2026-04")
    account.rows[1] = row("annual", "2026-05-01", seats=2)
    account.run("2026-05")
    assert account.net_minor == 365_00 + 304_00


def test_a_seat_that_was_paid_for_is_credited_after_a_cancel_and_a_rename():
    def rows(name, end=None):
        seats = row("annual", "2026-04-01", end, seats=2, name=name)
        return [row("annual", "2026-03-01", name=name), seats]

    account = Account(rows("main")[0])
    account.run("2026-03")
    account.cancel("2026-03")
    for month, now in (("04", ["main"]), ("05", ["suite"]), ("06", ["suite", "2026-06-30"])):
        account.rows = rows(*now)
        account.run(f"2026-{month}")
    assert account.net_minor == 91_00


def test_a_late_percentage_reaches_the_invoice_that_was_paid_beside_a_cancelled_one():
    account = Account(row("annual", "2026-03-01"))
    account.run("2026-03")
    account.rows.append(row("annual", "2026-04-01", seats=2))
    account.run("2026-04")
    account.cancel("2026-04")
    account.fields["adjustments"] = [adjust("percent_off", "20", "2026-03-01", "2027-02-28")]
    account.run("2026-05")
    account.run("2026-06")
    assert account.net_minor == 292_00


def test_a_term_that_was_rejected_and_then_given_billed_through_counts_once():
    account = Account(row("annual", "2025-03-01"), first_period="2026-03")
    doubtful = account.pricing("2026-03").doubtful()
    account.keep([each.but(source="rejected") for each in doubtful], "2026-03")
    account.rows = [row("annual", "2025-03-01", billed_through="2027-02-28")]
    assert account.run("2026-03") is None
    account.rows.append(row("annual", "2026-04-01", seats=2))
    account.run("2026-04")
    assert account.net_minor == 334_00


def test_another_subscription_to_the_same_plan_is_no_rename():
    account = Account(row("annual", "2026-03-10", name="extra"), first_period="2026-03")
    account.run("2026-03")
    account.rows.append(row("annual", "2026-02-01", billed_through="2027-01-31"))
    assert account.run("2026-04") is None


def test_days_in_arrears_between_billed_through_and_the_first_period_are_named():
    old = row("arrears", "2025-02-15", billed_through="2026-02-14")
    (notice,) = Account(old, first_period="2026-03").pricing("2026-03").notices()
    assert notice.startswith("15 to 28 February 2026 is after billed_through")


def test_a_noted_amount_comes_off_once_when_its_month_is_no_longer_rated():
    rows = row("annual", "2026-03-01"), row("monthly", "2026-03-01", name="extra")
    account = Account(*rows)
    noted = adjust("amount_off", "20", "2026-03-01", "2026-03-31", reach="dates")

    def pricing(month, since):
        inputs = account.pricing(month).inputs
        billed = [each for each in account.billed if each.term_end >= since]
        changes = {"since": since, "noted": (noted,), "billed": billed}
        history = inputs.history.model_copy(update=changes)
        return Pricing(inputs.model_copy(update={"history": history}))

    account.keep(pricing("2026-03", date(2026, 3, 1)).items, "2026-03")
    assert pricing("2026-04", date(2026, 4, 1)).reductions == []


def test_a_charge_in_another_currency_that_a_day_has_billed_holds_no_month():
    euros = charge(1, "Setup", 500).model_copy(update={"currency": "EUR"})
    account = Account(row("arrears", "2026-03-01"), charges=[euros])
    account.keep(account.pricing("2026-03-10").items, "2026-03-10")
    assert account.run("2026-03") == ["29.00"]


def test_a_days_charge_takes_the_currency_of_the_plan_in_force():
    rows = row("arrears", "2026-03-01"), row("euros", "2026-06-01")
    later = Charge(id=2, day=date(2026, 3, 20), description="Visit", amount=9, currency="USD")
    account = Account(*rows, charges=[charge(1, "Setup", 500), later])
    account.fields["plans"]["euros"] = plan("29.00", currency="EUR")
    assert account.pricing("2026-03-10").draft().currency == "GBP"


def test_rejecting_a_term_that_could_be_theirs_leaves_what_is_surely_ours():
    rows = [row("monthly", "2025-03-01"), row("monthly", "2026-03-22", seats=2)]
    account = Account(*rows, row("dear", "2026-03-27", name="extra"), first_period="2026-03")
    doubtful = account.pricing("2026-03").doubtful()
    account.keep([each.but(source="rejected") for each in doubtful])
    account.run("2026-03")
    assert account.net_minor == 10_00 + 10_00 + 124_00  # A seat, the add-on, and April.
    assert account.drafts["2026-03"].doubts == ()
