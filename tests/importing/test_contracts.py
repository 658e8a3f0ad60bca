from datetime import date
from decimal import Decimal

import pytest

from settlement.errors import SettlementError
from settlement.importing.files import RowsRejected

ROWS = "account,plan,start,end,subscription,fee,trial_end,status\n"
CHARGES = "account,date,description,amount,id\n"


async def test_named_subscriptions_run_side_by_side_and_an_ending_is_named(desk):
    await desk.load("subscriptions", ROWS + "acme,large,2026-01-01,,,£55,2026-01-14,trialing")
    beside = await desk.load("subscriptions", ROWS + "acme,small,2026-01-01,,Support,,,active")
    assert (beside.new, beside.notices) == (1, [])
    assert await desk.select(
        "SELECT subscription, fee, trial_end FROM subscriptions ORDER BY 1"
    ) == [
        ("main", Decimal(55), date(2026, 1, 14)),
        ("support", None, None),
    ]
    cut = await desk.load("subscriptions", ROWS + "acme,small,2026-03-10,2026-03-31,,,,canceled")
    assert "acme: large × 1 at 55 from 2026-01-01 ends on 2026-03-09" in cut.notices[0]
    assert len(cut.notices) == 1
    last = await desk.load("subscriptions", ROWS + "acme,small,2026-01-01,2026-04-30,support,,,")
    assert last.notices == ["These accounts stop being billed.\n  acme, after 2026-04-30"]
    swapped = await desk.load("subscriptions", ROWS + "acme,small,2026-01-01,,,,,")
    assert "large × 1 at 55 from 2026-01-01 is replaced by small" in swapped.notices[0]
    assert "one subscription under two names" in swapped.notices[1]


@pytest.mark.parametrize("status", ["canceled", "paused", "trialing", "incomplete_expired"])
async def test_a_status_that_the_dates_contradict_is_rejected(desk, status):
    with pytest.raises(RowsRejected, match=f"column status: it is '{status}'"):
        await desk.load("subscriptions", f"{ROWS}acme,large,2026-01-01,,,,,{status}")


async def test_months_are_calendar_months(desk):
    await desk.load(
        "adjustments", "account,kind,value,first_day,months\nacme,percent_off,5,2026-11-15,3"
    )
    days = await desk.select("SELECT first_day, last_day, months FROM adjustments")
    assert days == [(date(2026, 11, 15), date(2027, 1, 31), 3)]


async def test_one_subscriptions_usage_does_not_replace_anothers(desk):
    row = "account,meter,quantity,timestamp,subscription\nacme,calls,{},2026-03-05,{}"
    await desk.load("usage", row.format(1, ""))
    await desk.load("usage", row.format(1, "main"), overlap="replace")
    await desk.load("usage", row.format(2, "eu"))
    await desk.load("usage", row.format(3, "eu"), overlap="replace")
    stored = await desk.select("SELECT subscription, quantity FROM usage ORDER BY 1")
    assert stored == [("eu", 3), ("main", 1)]


async def test_a_charge_is_corrected_by_its_id(desk):
    await desk.load("charges", CHARGES + "acme,2026-03-05,Set-up,500,C1")
    assert (await desk.load("charges", CHARGES + "acme,2026-03-05,Set-up,500.00,C1")).duplicate == 1
    assert (await desk.load("charges", CHARGES + "acme,2026-03-05,Set-up,450,C1")).updated == 1
    with pytest.raises(SettlementError, match="may be corrections"):
        await desk.load("charges", CHARGES + "acme,2026-03-06,Set-up,400,")
    assert await desk.select("SELECT amount FROM charges") == [(450,)]
