from datetime import date
from decimal import Decimal

import pytest

from settlement.accounts import rates
from settlement.errors import SettlementError

HEAD = "currency,to,date,rate\n"


async def test_a_rate_replaces_that_of_its_day_and_a_big_move_is_queried(desk):
    await desk.load("rates", HEAD + "EUR,GBP,2026-01-01,0.855\neur,gbp,2026-02-01,0.86")
    again = await desk.load("rates", HEAD + "EUR,GBP,2026-01-01,0.8550\nEUR,GBP,2026-02-01,1.16")
    assert (again.duplicate, again.updated) == (1, 1)
    assert "EUR to GBP from 2026-02-01: 1.16, after 0.855" in again.notices[0]
    stored = await desk.select("SELECT rate FROM rates ORDER BY day")
    assert stored == [(Decimal("0.855"),), (Decimal("1.16"),)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("EUR,GBP,2026-01-01,0", "it is 0"),
        ("GBP,GBP,2026-01-01,1", "it is GBP as well"),
        ("EUR,GBP,2026-01-01,0.85\nEUR,GBP,2026-01-01,0.86", "lines 2 and 3"),
    ],
)
async def test_a_rate_that_cannot_be_right_is_refused(desk, rows, cause):
    with pytest.raises(SettlementError, match=cause):
        await desk.load("rates", HEAD + rows)


HMRC = """Country/Territories,Currency,Currency Code,Currency Units per £1,Start date,End date
Eurozone,Euro,EUR,1.250,01/07/2026,31/07/2026
Ecuador,Dollar,ECS,1.3404,01/07/2026,31/07/2026
"""
DAY = date(2026, 7, 1)


async def euro_in_pounds(desk, day=DAY):
    async with desk.database.session() as sql:
        rate = await rates.on(sql, "EUR", "GBP", day)
    return rate.worth_of("EUR"), rate.last_day >= day


@pytest.mark.parametrize(
    ("content", "heading"),
    [
        (HMRC, None),
        (HMRC.encode("cp1252"), None),
        (HEAD + "EUR,GBP,2026-07-01,0.8", None),
        (HEAD + "GBP,EUR,2026-07-01,1.25", None),
        ("currency,to,date,Rate (per GBP)\nEUR,GBP,2026-07-01,1.25", None),
        ("currency,to,date,Units per £1\nEUR,GBP,2026-07-01,1.25", "Units per £1"),
        ("currency,date,units_per_gbp\nEUR,2026-07-01,1.25", "units_per_gbp"),
        ("currency,to,date,GBP per EUR\nEUR,GBP,2026-07-01,0.8", "GBP per EUR"),
        ("currency,to,date,GBP per unit\nEUR,GBP,2026-07-01,0.8", "GBP per unit"),
    ],
)
async def test_a_rate_is_read_the_way_round_that_its_file_says(desk, content, heading):
    await desk.load("rates", content, columns={"rate": heading} if heading else {})
    assert await euro_in_pounds(desk) == (Decimal("0.8"), True)


async def test_a_rate_is_good_for_45_days_or_until_a_later_day(desk):
    head, day_45, day_46 = "currency,to,date,rate,until\n", date(2026, 8, 15), date(2026, 8, 16)
    await desk.load("rates", head + "EUR,GBP,2026-07-01,0.8,2026-07-31")
    assert await euro_in_pounds(desk, day_45) == (Decimal("0.8"), True)
    assert await euro_in_pounds(desk, day_46) == (Decimal("0.8"), False)

    assert (await desk.load("rates", head + "EUR,GBP,2026-07-01,0.8,2026-12-31")).updated == 1
    assert await euro_in_pounds(desk, day_46) == (Decimal("0.8"), True)
    newer = await desk.load("rates", head + "GBP,EUR,2026-08-16,2,")
    assert "GBP to EUR from 2026-08-16: 2, after 1.25" in newer.notices[0]
    assert await euro_in_pounds(desk, day_46) == (Decimal("0.5"), True)
