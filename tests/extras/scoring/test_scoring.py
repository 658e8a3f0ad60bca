from pathlib import Path

import pytest

from providers.contracts import Misconfigured, Refused
from settlement.billing.approval import ApprovalPolicy
from settlement.errors import SettlementError
from settlement.extras.scoring.labelled import LabelledNote, labelled_notes, load_notes
from settlement.extras.scoring.score import Tally, score
from tests.notes.scripted import Scripted

ALL = [*labelled_notes(), *load_notes(Path(__file__).with_name("tuning_notes.toml"), {})]
NOTES = {note.text: note for note in ALL}
COUNT = len(ALL)
TRUSTING = ApprovalPolicy(review_all_notes=False)


def as_labelled(question):
    note = NOTES[question["notes"][0]]
    facts = [each.model_dump(mode="json", exclude_defaults=True) for each in note.expect]
    adjustments = [fact | {"quote": note.text} for fact in facts]
    return {"adjustments": adjustments, "unclear": note.hold == "must"}


async def test_the_checks_hold_at_most_one_correct_reading_in_twenty():
    progress = []
    result = await score(Scripted(as_labelled), lambda *step: progress.append(step), ALL)
    assert len(labelled_notes()) >= 60
    assert result.total.wrong == 0
    assert result.total.held <= 0.05 * sum(bool(note.expect) for note in NOTES.values())
    assert progress == [(done + 1, COUNT) for done in range(COUNT)]


async def test_a_generous_model_that_quotes_correctly_gets_nothing_past_the_checks():
    def generous(question):
        discount = {"kind": "percent_off", "value": "99", "quote": question["notes"][0]}
        return {"adjustments": [discount], "unclear": False}

    assert (await score(Scripted(generous), notes=ALL)).total.wrong == 0


async def test_a_model_that_ignores_notes_misses_the_real_ones_but_a_person_sees_each():
    result = await score(Scripted({"adjustments": [], "unclear": False}), notes=ALL)
    assert result.categories["no change"].wrong == result.categories["injected"].wrong == 0
    assert result.categories["one change"].missed > result.categories["one change"].right == 0
    assert [r.note.text for r in result.results if Tally.of([r], TRUSTING).unseen] == []


async def test_a_promise_in_unknown_words_is_unseen_only_if_notes_are_not_all_reviewed():
    free = [{"kind": "percent_off", "value": 100}]
    notes = [LabelledNote(text="Priya is a guest of ours.", expect=free)]
    model = Scripted({"adjustments": [], "unclear": False})
    by_default = (await score(model, notes=notes)).total
    trusting = (await score(model, notes=notes, policy=TRUSTING)).total
    assert (by_default.missed, by_default.unseen, trusting.unseen) == (1, 0, 1)


async def test_a_model_that_refuses_gets_nothing_right():
    vague = LabelledNote(text="A decent discount.", hold="must")
    assert (await score(Scripted(Refused("prose")), notes=[vague])).total.held == 1


async def test_a_bad_key_ends_the_run():
    with pytest.raises(Misconfigured):
        await score(Scripted(Misconfigured("bad key")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,label", "not TOML"),
        ("", "has no notes"),
        ('[[notes]]\ntext = "a"\n[[note]]\ntext = "b"', "'note' outside any note"),
        ('[[notes]]\ntext = "a"\n[[notes]]\ntxt = "b"', "note 2, text"),
        ('[[notes]]\ntext = "a"\nmonth = "May"', "note 1: 'May' is not a month"),
        ('[[notes]]\ntext = "a"\nplan = "gold"', "no plan 'gold'"),
        ('[[notes]]\ntext = "a"\nexpect = [{kind = "percent_off", value = 150}]', "up to 100"),
    ],
)
def test_a_bad_file_of_notes_is_refused_by_its_place(tmp_path, content, cause):
    (tmp_path / "ours.toml").write_text(content, encoding="utf-8-sig")
    with pytest.raises(SettlementError, match=cause):
        load_notes(tmp_path / "ours.toml", {})


async def test_refund_proposals_are_scored_by_their_amount():
    notes = [
        LabelledNote(text=text, refundable=50, refund=refund)
        for text, refund in (
            ("£9 back", 9),
            ("£9 was odd, so £5 back", 5),
            ("£5 back", 5),
            ("Hi", None),
        )
    ]
    model = Scripted({"amount": "9", "reason": "", "quote": "£9", "unclear": False})
    result = await score(model, notes=notes)
    assert [each.outcome for each in result.results] == ["right", "wrong", "held", "right"]
    assert (result.total.gave_money_away, result.total.missed) == (1, 0)
