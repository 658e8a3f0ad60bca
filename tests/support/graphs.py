from typing import get_type_hints

from settlement.agent.driver import flows
from settlement.config.timeouts import Timeouts


def graphs():
    return {kind: flow.graph for kind, flow in flows(Timeouts(1, 1, 1, 1)).items()}


def shapes():
    """All that a parked checkpoint depends on: the names of nodes, and the state."""
    return {
        kind: {
            "nodes": sorted(graph.nodes),
            "state": {key: str(hint) for key, hint in get_type_hints(graph.state_schema).items()},
        }
        for kind, graph in graphs().items()
    }
