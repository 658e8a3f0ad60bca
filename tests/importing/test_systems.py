"""Other systems' exports, with no flags."""

import json

import pytest

from settlement.importing.files import RowsRejected


async def test_stripes_meter_events_as_json(desk):
    event = {
        "object": "billing.meter_event",
        "created": 1792059999,
        "event_name": "calls",
        "identifier": "e1",
        "livemode": True,
        "payload": {"value": "25", "stripe_customer_id": "cus_acme"},
        "timestamp": 1792054800,
    }
    await desk.load("usage", json.dumps({"object": "list", "data": [event, event]}))
    assert await desk.usage() == [("acme", "calls", "25", "10-15 09:00")]


async def test_lagos_events_by_customer_and_the_ones_that_are_no_quantity(desk):
    event = {"external_customer_id": "acme", "code": "calls", "timestamp": 1792054800}
    events = [
        event | {"transaction_id": "1", "properties": {"gb": 2}},
        event | {"transaction_id": "2", "external_subscription_id": "s1", "properties": {"gb": 3}},
        event | {"transaction_id": "3", "properties": {"seat": 4711, "operation_type": "add"}},
    ]
    report = await desk.load("usage", json.dumps(events), skip_invalid=True)
    assert [row[2] for row in await desk.usage()] == ["2", "3"]
    assert "operation_type" in report.rejections[0].reason


async def test_a_cloud_event_with_no_time_is_refused_for_that(desk):
    event = {"specversion": "1.0", "id": "e1", "source": "api", "type": "logins", "subject": "acme"}
    with pytest.raises(RowsRejected, match="time: the event has none"):
        await desk.load("usage", json.dumps(event))
    await desk.load("usage", json.dumps(event), defaults={"timestamp": "2026-01-05"})
    assert await desk.usage() == [("acme", "logins", "1", "01-05 00:00")]
