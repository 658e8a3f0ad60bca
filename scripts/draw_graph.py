"""Redraw the diagrams in docs/how-it-works.md from the real graphs.

uv run python scripts/draw_graph.py
"""

import re
from pathlib import Path

from settlement.agent.driver import flows
from settlement.config.timeouts import Timeouts

PAGE = Path(__file__).parents[1] / "docs" / "how-it-works.md"


def mermaid(kind: str) -> str:
    graph = flows(Timeouts(1, 1, 1, 1))[kind].graph
    lines = ["flowchart TD", f"  %% The {kind} graph, drawn by scripts/draw_graph.py"]
    for name, node in graph.nodes.items():
        lines.append(f'  {name}["{name}<br/><i>{(node.metadata or {})["effect_class"]}</i>"]')
    for edge in graph.compile().get_graph().edges:
        if not edge.source.startswith("__") and not edge.target.startswith("__"):
            lines.append(f"  {edge.source} {'-.->' if edge.conditional else '-->'} {edge.target}")
    return "\n".join(lines) + "\n"


def redrawn(page: str) -> str:
    return re.sub(r"flowchart TD\n  %% The (\w+) graph[^`]*", lambda found: mermaid(found[1]), page)


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text()))
