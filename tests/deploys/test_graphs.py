"""Rules that every graph keeps, a fork's too."""

import json
from pathlib import Path

import pytest

from scripts import draw_graph
from settlement.agent.flow import EffectClass
from settlement.agent.state import FLOW_VERSION
from tests.support.graphs import graphs, shapes


@pytest.mark.parametrize("kind", graphs())
def test_every_node_declares_its_effect_class_a_timeout_and_a_retry_rule(kind):
    for name, node in graphs()[kind].nodes.items():
        assert (node.metadata or {}).get("effect_class") in list(EffectClass), name
        assert node.metadata["timeout_seconds"] and node.retry_policy, name


@pytest.mark.parametrize("kind", graphs())
def test_nothing_follows_an_irreversible_node(kind):
    graph = graphs()[kind]
    irreversible = {
        name
        for name, node in graph.nodes.items()
        if node.metadata["effect_class"] == EffectClass.IRREVERSIBLE
    }
    edges = graph.compile().get_graph().edges
    assert {edge.target for edge in edges if edge.source in irreversible} == {"__end__"}


def test_nodes_and_state_change_only_with_a_new_flow_version():
    saved = Path(__file__).parent / "parked" / f"flow-{FLOW_VERSION}" / "graphs.json"
    assert saved.exists(), "Run: uv run python -m scripts.park_threads"
    assert shapes() == json.loads(saved.read_text()), "Raise FLOW_VERSION in agent/state.py"


def test_the_diagrams_in_the_docs_are_of_the_real_graphs():
    page = draw_graph.PAGE.read_text()
    assert draw_graph.mermaid("bill") in page, "Run: uv run python scripts/draw_graph.py"
    assert draw_graph.states() in page
    assert draw_graph.redrawn(page) == page
