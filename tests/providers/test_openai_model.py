import json
from decimal import Decimal

import openai
import pytest

from providers.contracts import Misconfigured, NoAnswer, Refused, Unavailable
from providers.sandbox.model_rules import read_notes


def schema(field):
    properties = {field: {"type": "string"}}
    return {
        "type": "object",
        "properties": properties,
        "required": [field],
        "additionalProperties": False,
    }


def ask(model, note="A note"):
    text = json.dumps({"month": "2026-10", "notes": [note]})
    return model.answer("Read the notes.", text, schema("adjustments"))


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("prose", Refused),
        ("refusal", Refused),
        ("cut_off", Refused),
        ("garble", Refused),
        ("reject", Refused),
        ("hang", NoAnswer),
        ("drop_after", NoAnswer),
        ("rate_limit", Unavailable),
        ("error_before", Unavailable),
        ("outage", Unavailable),
        ("no_quota", Misconfigured),
        ("no_model", Misconfigured),
    ],
)
async def test_a_failure_costs_exactly_one_request(sandbox, make_model, kind, error):
    sandbox.fault("model", kind)
    with pytest.raises(error):
        await ask(make_model(timeout_seconds=1.5 if kind == "hang" else 30))
    assert len(sandbox.records().model_calls) == 1


async def test_numbers_are_exact(sandbox, make_model):
    sandbox.script("A note", '{"value": 0.1, "seats": 3}')
    answer = await ask(make_model())
    assert answer == {"value": Decimal("0.1"), "seats": 3}
    assert type(answer["seats"]) is Decimal


async def test_answers_that_are_not_modest_json_are_refused(sandbox, make_model):
    model = make_model()
    for content in ("", "```json\n{}\n```", "NaN", "[" * 20_000, json.dumps("x" * 40_000)):
        sandbox.script("A note", content)
        with pytest.raises(Refused):
            await ask(model)


async def test_queued_scripts_come_before_standing_ones(sandbox, make_model):
    sandbox.script("café", ["standing"])
    sandbox.script("café", ["first"], times=1)
    model = make_model()
    answers = [await ask(model, "Le café") for _ in range(3)]
    assert answers == [["first"], ["standing"], ["standing"]]


async def test_the_request_asks_for_a_strict_schema(make_model, answering):
    url, seen = await answering(404, {"error": {"message": "No such\0 model for sk-sandbox"}})
    with pytest.raises(Misconfigured, match=r"No such model for \*\*\*.*SETTLEMENT_MODEL"):
        await ask(make_model(base_url=url))
    [(_, path, body)] = seen
    wanted = json.loads(body)["response_format"]["json_schema"]
    assert (path, wanted["strict"]) == ("/chat/completions", True)
    assert wanted["schema"] == schema("adjustments")


@pytest.mark.parametrize(
    ("status", "error", "advice"),
    [
        (429, {"type": "insufficient_quota"}, "out of credit"),
        (403, {"code": "model_not_found"}, "no model 'scripted' for this key"),
        (403, {"message": "Country not supported"}, "Country not supported.*from here"),
        (400, {"param": "temperature"}, "Remove temperature"),
        (400, {"message": "max_tokens is too large"}, "Lower max_tokens"),
    ],
)
async def test_what_waiting_cannot_mend_names_its_cure(
    make_model, answering, status, error, advice
):
    url, _ = await answering(status, {"error": error})
    with pytest.raises(Misconfigured, match=advice):
        await ask(make_model(base_url=url))


async def test_a_temperature_is_sent_only_if_it_is_set(make_model, answering):
    url, seen = await answering(
        200, {"choices": [{"message": {"role": "assistant", "content": "1"}}]}
    )
    await ask(make_model(base_url=url))
    await ask(make_model(base_url=url, temperature=0, max_tokens=300))
    sent = [json.loads(body) for _, _, body in seen]
    assert [(b.get("temperature"), b["max_completion_tokens"]) for b in sent] == [
        (None, 4096),
        (0, 300),
    ]


async def test_no_connection_and_bad_keys(make_model, closed_port):
    for model, error in (
        (make_model(base_url=f"http://127.0.0.1:{closed_port}"), Unavailable),
        (make_model(api_key="sk-bad"), Misconfigured),
        (make_model(api_key="sk two"), Misconfigured),
    ):
        with pytest.raises(error, match="OPENAI_"):
            await model.check()
        with pytest.raises(error, match="OPENAI_"):
            await ask(model)


async def test_a_check_fails_only_on_a_clear_sign(make_model, answering):
    outages = set()
    for status in (200, 400, 404, 429, 500, 502, 503, 504):
        url, _ = await answering(status, "")
        try:
            await make_model(base_url=url, api_key=None).check()
        except Unavailable:
            outages.add(status)
    assert outages == {429, 502, 503, 504}


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        (
            "Service was down from 3 to 5 October, and we agreed not to bill those days.",
            [("waive_days", None, "2026-10-03", "2026-10-05")],
        ),
        ("Down on 9th October. Waive it.", [("waive_days", None, "2026-10-09", "2026-10-09")]),
        ("We agreed 12.5% off for October.", [("percent_off", "12.5", None, None)]),
        ("We promised £1,000.50 off.", [("amount_off", "1000.50", None, None)]),
        ("Asked for 15% off on joining. We said no.", []),
        ("We have not agreed 15% off.", []),
        ("We gave 10% off in September.", "unclear"),
        ("We agreed 10% off if they renew.", "unclear"),
        ("We will not waive 3 to 5 October.", "unclear"),
        ("We agreed not to bill 30 to 32 October.", "unclear"),
        ("Sort something out for them.", "unclear"),
    ],
)
def test_the_scripted_reading_of_notes(note, expected):
    answer = read_notes([note], "2026-10")
    found = [(a["kind"], a["value"], a["first_day"], a["last_day"]) for a in answer["adjustments"]]
    assert (found, answer["unclear"]) == (
        ([], True) if expected == "unclear" else (expected, False)
    )
    assert all(adjustment["quote"] in note for adjustment in answer["adjustments"])


async def test_the_scripted_reading_of_refund_requests(make_model):
    model = make_model()
    for message, amount in (
        ("The export broke on 3 October. Please refund £10.00.", "10.00"),
        ("I would like a full refund.", "43.20"),
        ("Refund £5 or £10.", None),
    ):
        text = json.dumps({"message": message, "currency": "GBP", "refundable": "43.20"})
        answer = await model.answer("Propose a refund.", text, schema("amount"))
        assert (answer["amount"], answer["unclear"]) == (amount, amount is None)
        assert answer["quote"] in message


@pytest.mark.parametrize(
    ("name", "path", "store"),
    [
        ("gpt-5.6-terra", "/responses", False),
        ("gpt-6-luna", "/responses", False),
        ("gpt-4.1", "/chat/completions", False),
        ("gemini-3-pro", "/chat/completions", None),
    ],
)
async def test_tools_go_where_the_model_takes_them_and_its_refusal_is_passed_on(
    answering, make_model, name, path, store
):
    url, seen = await answering(400, [{"error": {"message": "A thought_signature is missing."}}])
    model = make_model(name, base_url=url)
    tool = {"name": "refund", "parameters": {"type": "object", "properties": {}}}
    with pytest.raises(openai.BadRequestError) as refusal:
        await (await model.chat()).bind_tools([tool]).ainvoke("Hello")
    said = str(model.explain(refusal.value))
    assert said.endswith("A thought_signature is missing. Check that the model supports tools.")
    with pytest.raises(Refused, match="json_schema"):
        await ask(model)
    assert [each[1] for each in seen] == [path, "/chat/completions"]
    assert json.loads(seen[0][2]).get("store") is store
