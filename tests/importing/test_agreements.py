import pytest

from settlement.errors import SettlementError
from settlement.importing.files import RowsRejected

SUBSCRIPTIONS = "account,plan,start,end,seats\n"
ADJUSTMENTS = "account,kind,value,first_day,last_day\n"
NOTES = "account,period,note\n"


def percent_off(value, account="acme", month="2026-10"):
    return f"{account},percent_off,{value},{month}-01,{month}-28\n"


async def test_the_later_subscription_with_one_start_wins(desk):
    plans = "SELECT plan, seats FROM subscriptions"
    content = SUBSCRIPTIONS + "acme,small,2026-04-01\nacme,large,2026-04-01\n"
    report = await desk.load("subscriptions", content)
    assert (report.new, report.duplicate, report.conflicting) == (1, 1, 1)
    assert await desk.select(plans) == [("large", 1)]
    report = await desk.load("subscriptions", SUBSCRIPTIONS + "acme,small,2026-04-01,,3")
    assert (report.new, report.updated) == (0, 1)
    assert await desk.select(plans) == [("small", 3)]


async def test_the_end_column_can_settle_the_start_column(desk):
    await desk.load("subscriptions", SUBSCRIPTIONS + "acme,small,03/04/2026,30/06/2026")
    assert await desk.select("SELECT first_day::text FROM subscriptions") == [("2026-04-03",)]


async def test_bad_rows_name_their_column(desk):
    await desk.load("subscriptions", SUBSCRIPTIONS + "acme,small,2026-01-01")
    days = "2026-10-01,2026-10-03"
    files = {
        ("subscriptions", SUBSCRIPTIONS): [
            ("account", "nobody,small,2026-04-01"),
            ("plan", "acme,huge,2026-04-01"),
            ("end", "acme,small,2026-04-01,2026-03-31"),
            ("seats", "acme,small,2026-04-01,,1.5"),
            ("seats", "acme,small,2026-04-01,,NaN"),
        ],
        ("adjustments", ADJUSTMENTS): [
            ("kind", f"acme,change_plan,large,{days}"),
            ("value", f"acme,percent_off,101,{days}"),
            ("value", f"acme,amount_off,10%,{days}"),
            ("value", f"acme,amount_off,€10,{days}"),
            ("value", f"acme,waive_days,5,{days}"),
        ],
        ("notes", NOTES): [("period", "acme,2026-13,x"), ("note", "acme,2026-10," + "x" * 10_001)],
    }
    for (kind, headings), rows in files.items():
        with pytest.raises(RowsRejected) as refusal:
            await desk.load(kind, headings + "\n".join(row for _, row in rows))
        assert [p.column for p in refusal.value.report.rejections] == [name for name, _ in rows]


async def test_importing_again_changes_no_row(desk):
    files = {
        "subscriptions": SUBSCRIPTIONS + "acme,small,2026-01-01",
        "adjustments": ADJUSTMENTS + "acme,Amount off,£5.50,2026-10-01,2026-10-31",
        "notes": NOTES + "acme,2026-10,Waive the 3rd.",
    }
    for kind, content in files.items():
        assert (await desk.load(kind, content)).new == 1
        before = await desk.versions()
        for overlap in ("refuse", "add", "replace"):
            assert (await desk.load(kind, content, overlap=overlap)).duplicate == 1
        assert await desk.versions() == before


async def test_a_corrected_discount_never_stacks_unasked(desk):
    values = "SELECT account, value FROM adjustments ORDER BY account, value"
    await desk.load("adjustments", ADJUSTMENTS + percent_off(10) + percent_off(1, "mysore"))
    with pytest.raises(SettlementError, match=r"(?s)percent_off 10.*--add.*--replace"):
        await desk.load("adjustments", ADJUSTMENTS + percent_off(15))
    await desk.load("adjustments", ADJUSTMENTS + percent_off("15%"), overlap="replace")
    await desk.load("adjustments", ADJUSTMENTS + percent_off(5), overlap="add")
    await desk.load("adjustments", ADJUSTMENTS + percent_off(20, month="2026-11"))
    assert await desk.select(values) == [("acme", 5), ("acme", 15), ("acme", 20), ("mysore", 1)]

    report = await desk.load("adjustments", ADJUSTMENTS + "acme,,,,", overlap="replace")
    assert (report.rows, report.removed) == (1, 3)
    assert await desk.select(values) == [("mysore", 1)]


async def test_a_file_that_grows_adds_notes_but_a_reworded_note_is_asked_about(desk):
    first = NOTES + "acme,2026-10,Give 10% off.\n"
    await desk.load("notes", first)
    assert (await desk.load("notes", first + "acme,2026-10,Waive the 3rd.")).new == 1
    with pytest.raises(SettlementError, match="--replace"):
        await desk.load("notes", first.replace("10%", "15%"))


async def test_only_the_pinned_bills_that_would_differ_are_named(desk):
    await desk.load("subscriptions", SUBSCRIPTIONS + "acme,small,2026-01-01")
    await desk.pin("acme", "2026-09")
    await desk.pin("acme", "2026-10")
    for kind, content in {
        "subscriptions": SUBSCRIPTIONS + "acme,small,2026-01-01,2026-10-20",
        "adjustments": ADJUSTMENTS + percent_off(10),
        "notes": NOTES + "acme,2026-10,Waive the 3rd.",
    }.items():
        notices = (await desk.load(kind, content)).notices
        (notice,) = (each for each in notices if "settlement redraft" in each)
        assert notice.splitlines()[1:] == ["  acme 2026-10"]
