"""Headings that say more than a column's name, and columns that mustn't be passed over."""

from datetime import date

import pytest

from settlement.errors import SettlementError
from settlement.importing.files import RowsRejected

ROWS = {
    "accounts": ("account,name", "acme,Acme plc"),
    "subscriptions": ("account,plan,start", "acme,large,2026-01-01"),
    "usage": ("account,meter,quantity,timestamp", "acme,calls,1,2026-01-01"),
    "adjustments": ("account,kind,value,from,months", "acme,percent_off,5,2026-01-01,1"),
    "charges": ("account,date,description,amount,quantity", "acme,2026-01-01,Training,500,2"),
}


def with_column(kind, heading, value):
    return "{},{heading}\n{},{value}".format(*ROWS[kind], heading=heading, value=value)


async def test_a_column_that_would_change_a_bill_is_refused_until_it_is_ignored(desk):
    for kind, heading, value in [
        ("accounts", "Tax Exempt", "exempt"),
        ("accounts", "Account Balance", "-20.00"),
        ("subscriptions", "Price", "45"),
        ("subscriptions", "Fee (cents)", "4500"),
        ("subscriptions", "Fee (annual)", "540"),
        ("subscriptions", "discountPercent", "10"),
        ("subscriptions", "Cancelled on", "2026-06-01"),
        ("subscriptions", "Number of users", "7"),
        ("usage", "is_billable", "false"),
        ("usage", "Status", "failed"),
        ("adjustments", "Approved", "no"),
        ("charges", "Unit price", "250"),
    ]:
        content, before = with_column(kind, heading, value), await desk.versions()
        with pytest.raises(SettlementError, match="could change a bill") as refusal:
            await desk.load(kind, content, skip_invalid=True)
        assert f"{heading}: '{value}' on line 2" in str(refusal.value)
        assert await desk.versions() == before
        assert (await desk.load(kind, content, ignore=[heading])).rows == 1


async def test_a_column_that_would_change_nothing_is_only_mentioned(desk):
    for kind, heading, value in [
        ("accounts", "Account Balance", "0.00"),
        ("subscriptions", "Discount", "0%"),
        ("subscriptions", "Cancellation reason", "Too dear"),
        ("subscriptions", "Account manager", "Sam"),
        ("usage", "billable", "TRUE"),
        ("usage", "status", "200"),
    ]:
        report = await desk.load(kind, with_column(kind, heading, value))
        assert report.notices[-1] == f"Columns not used: {heading}."


async def test_a_sheet_of_contracts_is_used_in_full(desk):
    sheet = "Customer,Plan,Start,Seats,Price,Billing frequency,Trial ends\n"
    sheet += 'acme,Large,2026-01-01,"1,200",£45.00,Monthly,2026-01-14'
    with pytest.raises(SettlementError, match="--ignore Price"):
        await desk.load("subscriptions", sheet)
    with pytest.raises(RowsRejected, match="'Annual', but large is billed by the month"):
        await desk.load("subscriptions", sheet.replace("Monthly", "Annual"), ignore=["price"])
    with pytest.raises(RowsRejected, match="account's currency"):
        await desk.load("subscriptions", with_column("subscriptions", "Fee (USD)", "45"))
    await desk.load("subscriptions", sheet, columns={"fee": "Price"})
    stored = await desk.select("SELECT seats, fee, trial_end FROM subscriptions")
    assert stored == [(1200, 45, date(2026, 1, 14))]


async def test_numbers_that_are_mapped_together_are_added(desk):
    content = (
        "account,meter,sent,received,day\nacme,calls,37,164,2026-01-01\nacme,calls,,2.5,2026-01-02"
    )
    await desk.load("usage", content, columns={"quantity": "sent+received"})
    assert [row[2] for row in await desk.usage()] == ["201", "2.5"]


async def test_a_heading_or_a_column_can_give_the_zone_of_a_time(desk):
    for heading, cell in [
        ("Timestamp (UTC)", "2026-10-31 20:00"),
        ("time_utc", "31/10/2026 20:00"),
        ("Time [GMT+1]", "2026-10-31 21:00"),
        ("Date (UTC)", "2026-10-31T15:00-05:00"),
        ("time,timezone", "2026-10-31 16:00,America/New_York"),
    ]:
        await desk.load(
            "usage", f"id,account,meter,quantity,{heading}\n{cell[:16]},mysore,calls,1,{cell}"
        )
    assert [row[3] for row in await desk.usage()] == ["10-31 20:00"] * 5


async def test_one_meter_in_two_units_is_not_added_up(desk):
    content = with_column("usage", "unit", "GB") + "\nacme,calls,900,2026-01-02,MB"
    with pytest.raises(RowsRejected, match="line 3, column unit: earlier rows give calls in GB"):
        await desk.load("usage", content)


async def test_an_end_with_a_zone_is_an_instant_and_the_report_says_so(desk):
    report = await desk.load(
        "subscriptions", with_column("subscriptions", "end", "2026-11-01T00:00:00Z")
    )
    assert await desk.select("SELECT last_day FROM subscriptions") == [(date(2026, 10, 31),)]
    assert "line 2: 2026-11-01T00:00:00Z, so the last day is 2026-10-31" in report.notices[-1]


async def test_a_change_to_a_subscription_needs_only_its_own_columns(desk):
    await desk.load("subscriptions", "account,plan,start,seats,fee\nacme,large,2026-01-01,5,45")
    await desk.load("subscriptions", "account,start,seats\nacme,2026-03-01,8")
    report = await desk.load("subscriptions", "account,end\nacme,2026-06-30")
    assert report.changes[0].what.endswith("last_day none → 2026-06-30")
    assert (await desk.load("subscriptions", "\n".join(ROWS["subscriptions"]))).duplicate == 1
    assert await desk.select(
        "SELECT seats, fee, 'fee' = ANY(inherits), last_day FROM subscriptions ORDER BY first_day"
    ) == [
        (5, 45, False, None),
        (8, None, True, date(2026, 6, 30)),
    ]
    with pytest.raises(RowsRejected, match="column start: it is missing"):
        await desk.load("subscriptions", "account,seats\nacme,9")
