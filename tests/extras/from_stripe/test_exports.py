"""The files that Stripe's dashboard exports."""

from datetime import date

import pytest

from settlement.errors import SettlementError
from settlement.importing.files import RowsRejected
from tests.support.office import account_row

CUSTOMERS = """\
id,Description,Email,Name,Created (UTC),Delinquent,Card ID,Card Address Zip,Card Address Country,\
Address Line1,Address Line2,Address City,Address State,Address Postal Code,Address Country,\
Business Vat ID,Account Balance,Currency,Plan,Status,Total Spend,account_id (metadata)
cus_B,,b@example.com,Bee GmbH,2025-03-01 10:00,false,card_1,,,1 Ring,,Wien,,1010,AT,\
ATU13585627,0.00,eur,p,active,9.00,7
cus_C,Cee,c@example.com,,2025-03-01 10:00,false,card_2,LS1 1AA,GB,,,,,,,,0.00,gbp,p,active,9.00,8
cus_acme,,new@example.com,,2025-03-01 10:00,false,card_3,,,,,,,,,,0.00,gbp,p,active,9.00,9
"""
SUBSCRIPTION = {
    "id": "sub_1",
    "Customer ID": "cus_acme",
    "Customer Email": "acme@example.com",
    "Plan": "price_1Abc",
    "Product": "Large",
    "Quantity": "1",
    "Currency": "gbp",
    "Interval": "month",
    "Amount": "60.00",
    "Status": "active",
    "Created (UTC)": "2026-01-15 14:00",
    "Start (UTC)": "2026-02-20 09:00",
    "Start Date (UTC)": "2026-01-15 14:00",
    "Current Period Start (UTC)": "2026-10-15 14:00",
    "Current Period End (UTC)": "2026-11-15 14:00",
    "Trial Start (UTC)": "",
    "Trial End (UTC)": "",
    "Coupon": "",
    "Tax Percent": "20.0",
    "Cancel At Period End": "false",
    "Canceled At (UTC)": "",
    "Ended At (UTC)": "",
    "seats (metadata)": "9",
}
JUNE = {
    "Status": "canceled",
    "Canceled At (UTC)": "2026-05-02 08:00",
    "Ended At (UTC)": "2026-06-20 08:00",
}


def subscriptions(*changes):
    rows = [SUBSCRIPTION | {"id": f"sub_{n}"} | change for n, change in enumerate(changes)]
    return "\n".join(map(",".join, [SUBSCRIPTION, *(row.values() for row in rows)]))


async def test_stripes_customers(desk):
    report = await desk.load("accounts", CUSTOMERS)
    assert (report.new, report.updated) == (2, 1)
    assert await desk.select(
        """SELECT id, name, email, address, country, tax_id, seller, payment_method FROM accounts
           WHERE id <> 'mysore' ORDER BY id"""
    ) == [
        ("acme", "Acme Ltd", "new@example.com", "1 High St", "GB", None, "uk", "pm_old"),
        (
            "cus_B",
            "Bee GmbH",
            "b@example.com",
            "1 Ring, Wien, 1010",
            "AT",
            "ATU13585627",
            "uk",
            None,
        ),
        ("cus_C", "Cee", "c@example.com", "LS1 1AA", "GB", None, "uk", None),
    ]
    assert (await desk.load("accounts", CUSTOMERS)).duplicate == 3


async def test_stripes_subscriptions(desk):
    content = subscriptions(
        {"Quantity": "3"},
        JUNE,
        {"Cancel At Period End": "true", "Canceled At (UTC)": "2026-10-20 08:00"},
        {"Amount": "45.00", "Customer ID": "cus_mysore", "Start Date (UTC)": "2026-01-31 20:00"},
        {"Status": "trialing", "Trial End (UTC)": "2026-01-29 14:00"},
        {"Status": "incomplete_expired"},
    )
    report = await desk.load("subscriptions", content)
    assert (report.new, report.skipped) == (5, 1)
    start = date(2026, 1, 15)
    assert await desk.select(
        "SELECT first_day, last_day, seats, fee, trial_end FROM subscriptions ORDER BY subscription"
    ) == [
        (start, None, 3, None, None),
        (start, date(2026, 6, 20), 1, None, None),
        (start, date(2026, 11, 14), 1, None, None),
        (date(2026, 2, 1), None, 1, 45, None),
        (start, None, 1, None, date(2026, 1, 28)),
    ]


async def test_what_stripe_billed_otherwise_is_not_billed_at_list_prices(desk):
    with pytest.raises(SettlementError, match="Coupon: 'HALF' on line 2"):
        await desk.load("subscriptions", subscriptions({"Coupon": "HALF"}))
    doubtful = [
        {"Interval": "year"},
        {"Currency": "usd"},
        {"Amount": "45.00", "Quantity": "3"},
        {"Status": "paused"},
        {"Product": "Retired"},
    ]
    with pytest.raises(RowsRejected) as refusal:
        await desk.load("subscriptions", subscriptions(*doubtful))
    columns = [problem.column for problem in refusal.value.report.rejections]
    assert columns == ["Interval", "Currency", "Amount", "Status", "Plan"]

    desk.settings = desk.settings.model_copy(update={"first_period": "2026-09"})
    report = await desk.load("subscriptions", subscriptions(JUNE | {"Product": "Retired"}))
    assert report.skipped == 1


async def test_a_later_export_can_end_a_subscription_but_not_rewrite_its_past(desk):
    await desk.load("subscriptions", subscriptions({}))
    with pytest.raises(RowsRejected, match="doesn't say since when"):
        await desk.load("subscriptions", subscriptions({"Quantity": "3"}))
    await desk.load("subscriptions", "account,subscription,start,seats\nacme,sub_0,2026-04-01,3")
    await desk.load("subscriptions", subscriptions(JUNE | {"Quantity": "3"}))
    stored = await desk.select("SELECT seats, last_day FROM subscriptions ORDER BY first_day")
    assert stored == [(1, None), (3, date(2026, 6, 20))]


PLANS = """
[plans.yearly]
currency = "GBP"
fee = "365.00"
billed = "advance"
interval = "year"

[plans.quarterly]
currency = "GBP"
fee = "180.00"
billed = "advance"
interval = "quarter"

[plans.monthly]
currency = "GBP"
fee = "60.00"
billed = "advance"
"""


def test_each_term_starts_where_stripes_ends(office):
    office.config = 'first_period = "2026-09"' + office.config + PLANS
    office.configure()
    office.load("accounts", *map(account_row, ("year", "quarter", "month")))
    year = {
        "Customer ID": "cus_year",
        "Product": "Yearly",
        "Interval": "year",
        "Amount": "365.00",
        "Start Date (UTC)": "2025-09-20 14:00",
        "Trial End (UTC)": "2025-10-20 14:00",
        "Current Period Start (UTC)": "2025-10-20 14:00",
        "Current Period End (UTC)": "2026-10-20 14:00",
    }
    quarter = {
        "Customer ID": "cus_quarter",
        "Product": "Monthly",
        "Amount": "180.00",
        "Current Period End (UTC)": "2027-01-15 14:00",
    }
    month = {"Customer ID": "cus_month", "Product": "Monthly"}
    add_on = month | {"id": "sub_2", "Plan": "double", "Amount": "62.00"}
    path = office.folder / "export.csv"
    path.write_text(subscriptions(year, quarter, month))
    refusal = " ".join(office.cli("import subscriptions export.csv", expect=1).err.split())
    assert "every 3 months" in refusal
    assert 'fee = "180.00", billed = "advance" and interval = "quarter"' in refusal

    path.write_text(subscriptions(year, quarter | {"Product": "Quarterly"}, month, add_on))
    assert "Cancel these at Stripe" in office.cli("import subscriptions export.csv").out

    def subtotals(day):
        bills = office.cli(f"preview {day} --json").json["bills"]
        return {bill["account"]: bill["subtotal"] for bill in bills}

    assert subtotals("2026-10-19") == {}
    assert subtotals("2026-10-20") == {"year": "365.00"}
    assert subtotals("2026-11-15")["month"] == "32.00"
    assert "quarter" not in subtotals("2027-01-14")
    assert subtotals("2027-01-15")["quarter"] == "180.00"
    assert office.sql("SELECT plan FROM subscriptions WHERE subscription = 'sub_2/double'")


async def test_in_a_trial_another_amount_may_be_a_quarters(desk):
    trial = {"Status": "trialing", "Trial End (UTC)": "2026-11-15 14:00", "Amount": "180.00"}
    with pytest.raises(RowsRejected, match="one seat and one month"):
        await desk.load("subscriptions", subscriptions(trial))
