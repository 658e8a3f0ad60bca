from datetime import datetime

from settlement.billing.periods import Period


def test_march_in_kolkata_closes_before_march_in_utc():
    closes = Period(2026, 3).ends_at("Asia/Kolkata")
    assert closes == datetime.fromisoformat("2026-03-31T18:30Z")


def test_april_in_london_opens_on_summer_time():
    opens = Period(2026, 4).starts_at("Europe/London")
    assert opens == datetime.fromisoformat("2026-03-31T23:00Z")
