import asyncio
import json
import random

import pytest

from settlement.errors import SettlementError
from settlement.importing.files import RowsRejected

WITH_IDS = "id,account,meter,quantity,timestamp\n"
PLAIN = "account,meter,quantity,timestamp\n"


def calls(*rows):
    """A file of acme's calls without ids, from (quantity, day of November)."""
    return PLAIN + "".join(f"acme,calls,{quantity},2026-11-{day:02}\n" for quantity, day in rows)


def json_lines(*objects):
    return "\n".join(map(json.dumps, objects))


async def quantities(desk):
    return [int(row[2]) for row in await desk.usage()]


async def test_one_id_four_times_counts_once_and_the_conflict_is_reported(desk):
    rows = "".join(f"e1,acme,calls,5,2026-11-01T10:0{minute}:00Z\n" for minute in (2, 1, 3, 1))
    report = await desk.load("usage", WITH_IDS + rows)
    assert (report.new, report.duplicate, report.conflicting) == (1, 3, 2)
    assert [conflict.line for conflict in report.conflicts] == [2, 4]

    report = await desk.load("usage", WITH_IDS + "e1,acme,calls,9,2026-11-01T09:00:00Z")
    assert (report.new, report.conflicting) == (0, 1)
    assert await desk.usage() == [("acme", "calls", "5", "11-01 10:01")]


async def test_stripe_rows_find_their_account_and_its_local_day(desk):
    await desk.load(
        "usage",
        "timestamp,event_name,payload_stripe_customer_id,payload_value\n"
        "2026-10-01,calls,cus_mysore,1\n2026-10-01,calls,cus_acme,2\n"
        "1792054800,calls,cus_acme,1.234\n2026-10-16T05:30:00+0530,calls,cus_acme,4\n",
    )
    assert await desk.usage() == [
        ("mysore", "calls", "1", "09-30 18:30"),
        ("acme", "calls", "2", "09-30 23:00"),
        ("acme", "calls", "1.234", "10-15 09:00"),
        ("acme", "calls", "4", "10-16 00:00"),
    ]


async def test_lago_events_take_their_quantity_from_their_properties(desk):
    def event(number, code, **properties):
        return {
            "transaction_id": f"t{number}",
            "external_subscription_id": "acme",
            "code": code,
            "timestamp": 1792054800 + 60 * number,
            "properties": properties,
        }

    content = json_lines(
        {"event": event(1, "calls", value="3", retries=9)},
        event(2, "calls", gb=2.125, user_id=77, region="eu"),
        event(3, "logins", attempts=4),
        event(4, "calls", read=5, written=6),
    )
    report = await desk.load("usage", content, skip_invalid=True)
    assert [row[2] for row in await desk.usage()] == ["3", "2.125", "1"]
    assert "--map quantity=properties.NAME" in report.rejections[0].reason
    assert "calls: gb" in report.notices[0]

    rejects = report.rejects_file.read_bytes()
    await desk.load("usage", rejects, columns={"quantity": "properties.written"})
    assert [row[2] for row in await desk.usage()] == ["3", "2.125", "1", "6"]


async def test_a_cloudevent_is_known_by_its_source_and_id(desk):
    event = {"specversion": "1.0", "type": "calls", "subject": "acme", "data": {"value": 2}}
    event["time"] = "2026-11-01T00:00:00Z"
    pairs = [("a", "1"), ("b", "1"), ("a", "1"), ("a b", "c"), ("a", "b c")]
    events = [event | {"source": source, "id": number} for source, number in pairs]
    report = await desk.load("usage", json.dumps(events))
    assert (report.new, report.duplicate) == (4, 1)


async def test_without_ids_equal_rows_all_count_but_the_same_file_does_not(desk):
    assert (await desk.load("usage", calls((5, 1), (5, 1), (7, 2)))).new == 3
    before = await desk.versions()
    resaved = "Quantity;Account;Meter;Date\n7,0;acme;calls;2 Nov 2026\n"
    resaved += "5;acme;calls;1 Nov 2026\n" * 2
    for overlap in ("refuse", "add", "replace"):
        assert (await desk.load("usage", resaved, overlap=overlap)).duplicate == 3
    assert await desk.versions() == before


async def test_an_overlap_is_refused_until_the_user_adds(desk):
    await desk.load("usage", calls((5, 1), (7, 3)))
    await desk.load("usage", calls((6, 2)))
    for content in (calls((7, 3)), WITH_IDS + "e1,acme,calls,7,2026-11-03T23:00:00Z"):
        with pytest.raises(SettlementError, match=r"(?s)acme, calls.*2026-11-03.*--add.*--replace"):
            await desk.load("usage", content)
    await desk.load("usage", calls((7, 3)), overlap="add")
    await desk.load("usage", calls((7, 3)), overlap="add")
    assert await quantities(desk) == [5, 6, 7, 7]

    await desk.load("usage", WITH_IDS + "e1,acme,calls,7,2026-11-09T23:00:00Z")
    with pytest.raises(SettlementError, match="overlaps"):
        await desk.load("usage", calls((7, 9)))


async def test_replacing_touches_only_the_days_in_the_file_and_records_them(desk):
    await desk.load("usage", calls((1, 1), (2, 2), (2, 2), (3, 3), (4, 4)))
    corrected = calls((2, 2), (40, 4))
    report = await desk.load("usage", corrected, overlap="replace")
    assert (report.new, report.duplicate, report.removed) == (1, 1, 2)
    assert "Kept 1 stored row" in report.notices[0]
    assert await quantities(desk) == [1, 2, 3, 40]
    assert await desk.select(
        """SELECT extract(day FROM first_at AT TIME ZONE 'UTC') AS first,
                  extract(day FROM last_at AT TIME ZONE 'UTC')
           FROM usage_changes ORDER BY import_id"""
    ) == [(1, 4), (2, 4)]
    assert (await desk.load("usage", corrected)).duplicate == 2


async def test_replacing_corrects_an_event_that_has_an_id(desk):
    await desk.load("usage", WITH_IDS + "e1,acme,calls,5,2026-11-01")
    report = await desk.load("usage", WITH_IDS + "e1,acme,calls,6,2026-11-20", overlap="replace")
    assert (report.new, report.updated, report.removed) == (0, 1, 0)
    assert await desk.usage() == [("acme", "calls", "6", "11-20 00:00")]


async def test_a_file_read_again_in_another_date_order_does_not_count_twice(desk):
    content = PLAIN + "acme,calls,5,01/11/2026"
    with pytest.raises(SettlementError, match=r"line 2, column timestamp.*--date-order"):
        await desk.load("usage", content, skip_invalid=True)
    await desk.load("usage", content, date_order="mdy")
    with pytest.raises(SettlementError, match="overlaps"):
        await desk.load("usage", content, date_order="dmy")
    await desk.load("usage", content, date_order="dmy", overlap="replace")
    assert await desk.usage() == [("acme", "calls", "5", "11-01 00:00")]


async def test_one_bad_row_stores_nothing_unless_it_is_skipped(desk):
    content = calls((5, 1), (-1, 2)) + "=cmd(),calls,1,2026-11-01\nlater,calls,8,2026-11-05\n"
    before = await desk.versions()
    with pytest.raises(RowsRejected, match="line 3, column quantity: '-1' is negative"):
        await desk.load("usage", content)
    with pytest.raises(RowsRejected, match="--replace needs the whole file"):
        await desk.load("usage", content, skip_invalid=True, overlap="replace")
    report = await desk.load("usage", content, skip_invalid=True, dry_run=True)
    assert (report.new, report.rejected, report.rejects_file) == (1, 3, None)
    assert await desk.versions() == before

    report = await desk.load("usage", content, skip_invalid=True)
    assert ",'=cmd(),calls,1," in report.rejects_file.read_text("utf-8-sig")
    await desk.run("UPDATE accounts SET id = 'later' WHERE id = 'mysore'")
    report = await desk.load("usage", content, skip_invalid=True)
    assert (report.new, report.duplicate, report.rejected) == (1, 1, 2)
    assert await quantities(desk) == [5, 8]


async def test_usage_for_a_pinned_month_is_said_to_be_late(desk):
    await desk.pin("mysore", "2026-10")
    report = await desk.load("usage", WITH_IDS + "e1,mysore,calls,1,2026-10-31T18:30:00Z")
    assert report.notices == []
    report = await desk.load("usage", WITH_IDS + "e2,mysore,calls,1,2026-10-31T18:29:00Z")
    assert "late usage.\n  mysore 2026-10" in report.notices[0]


async def test_the_same_file_twice_at_once_counts_once(desk):
    reports = await asyncio.gather(*(desk.load("usage", calls((5, 1))) for _ in range(3)))
    assert sorted(report.new for report in reports) == [0, 0, 1]
    assert await quantities(desk) == [5]


@pytest.mark.slow
async def test_neither_the_order_of_files_nor_of_rows_matters(desk):
    for seed in range(4):
        draw = random.Random(seed)

        def row(event, draw=draw):
            return f"{event},acme,calls,{draw.randint(1, 3)},2026-11-0{draw.randint(1, 3)}\n"

        shared = [row(f"shared{n}") for n in range(6)]
        files = [
            draw.sample(shared, 3)
            + [row(f"own{file}-{draw.randint(1, 2)}") for _ in range(4)]
            + [row("") for _ in range(4 + file)]
            for file in range(3)
        ]
        results = []
        for _ in range(2):
            await desk.run("DELETE FROM usage; DELETE FROM usage_changes; DELETE FROM imports")
            for rows in draw.sample([*files, files[0]], 4):
                content = WITH_IDS + "".join(draw.sample(rows, len(rows)))
                assert (await desk.load("usage", content, overlap="add")).rows == len(rows)
            results.append(await desk.usage())
        ids = {line.partition(",")[0] for rows in files for line in rows} - {""}
        assert len(results[0]) == len(ids) + 4 + 5 + 6
        assert results[0] == results[1]
