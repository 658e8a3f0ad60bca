import pytest

from settlement.agent.bill import build
from settlement.agent.flow import EffectClass, Step, add_steps
from settlement.config.timeouts import Timeouts
from settlement.extras.dashboard.diagram import draw
from settlement.extras.dashboard.rendering import highlight


async def update_crm(state, runtime):
    """A node that a fork might add."""


def test_a_forks_new_node_is_drawn_where_it_runs():
    timeouts = Timeouts(1, 1, 1, 1)
    graph = build(timeouts)
    add_steps(graph, [Step(update_crm, EffectClass.KEYED)], timeouts)
    graph.edges.remove(("prorate", "price"))
    graph.add_edge("prorate", "update_crm")
    graph.add_edge("update_crm", "price")

    diagram = draw(graph)

    boxes = {box.name: box for box in diagram.boxes}
    assert boxes.keys() == graph.nodes.keys()
    assert boxes["prorate"].y < boxes["update_crm"].y < boxes["price"].y
    assert boxes["approve"].y < boxes["charge"].y < boxes["send_receipt"].y < boxes["unwind"].y
    assert boxes["update_crm"].effect_class == "external, keyed"
    arrows = {(each.source, each.target): each.is_conditional for each in diagram.arrows}
    assert ("prorate", "price") not in arrows
    assert (arrows["prorate", "update_crm"], arrows["await_payment", "charge"]) == (False, True)


@pytest.mark.parametrize(
    ("note", "quotes", "marked"),
    [
        ("So: we  DON’T\nbill it. Thanks", ["we don't bill it."], ["we  DON’T\nbill it"]),
        ("Not 110% off but 10% off", ["10% off"], ["10% off"]),
        ("Give £5 off (once)", ["£5 off", "off (once"], ["£5 off (once"]),
        ("ठीक है, दस दिन माफ़ हैं", ["दस दिन"], ["दस दिन"]),
        ("Nothing agreed", ["elsewhere", ""], []),
    ],
)
def test_quoted_words_are_marked_and_nothing_is_lost(note, quotes, marked):
    runs = highlight(note, quotes)
    assert "".join(text for text, _ in runs) == note
    assert [text for text, is_quoted in runs if is_quoted] == marked
