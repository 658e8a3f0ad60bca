"""Lay out the real graph: one column in running order, skips to its right, loops to its left.

A column can't be drawn wrong, whatever nodes a fork adds, and it fits a phone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from langgraph.graph import END, START

from settlement.agent import bill
from settlement.agent.flow import Graph
from settlement.config import Settings
from settlement.config.timeouts import Timeouts

_LEFT, _BOX_WIDTH, _BOX_HEIGHT, _PITCH = 44, 168, 42, 62
_RIGHT = _LEFT + _BOX_WIDTH
_LANE = 16


@dataclass(frozen=True)
class Box:
    name: str
    effect_class: str
    y: int
    is_last: bool
    """The graph can end here."""
    x: int = _LEFT
    width: int = _BOX_WIDTH
    height: int = _BOX_HEIGHT


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    path: str
    is_conditional: bool


@dataclass(frozen=True)
class Diagram:
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    left: int
    width: int
    height: int


def of_billing(settings: Settings) -> Diagram:
    return draw(bill.build(Timeouts.of(settings)))


def draw(graph: Graph) -> Diagram:
    real = graph.compile().get_graph()
    links = {(edge.source, edge.target): edge.conditional for edge in real.edges}
    order = _running_order(list(real.nodes), list(links))
    boxes = [
        Box(
            name,
            (real.nodes[name].metadata or {}).get("effect_class", ""),
            row * _PITCH + 4,
            (name, END) in links,
        )
        for row, name in enumerate(order)
    ]
    rows = [(order.index(a), order.index(b)) for a, b in links if a != START and b != END]
    skips = _lanes([(a, b) for a, b in rows if b > a + 1])
    loops = _lanes([(a, b) for a, b in rows if b <= a])
    arrows = [
        Arrow(
            order[a],
            order[b],
            _path(boxes[a], boxes[b], (skips | loops).get((a, b), 0)),
            links[order[a], order[b]],
        )
        for a, b in rows
    ]
    left = _LEFT - _LANE * (max(loops.values(), default=0) + 1)
    right = _RIGHT + _LANE * (max(skips.values(), default=0) + 1)
    return Diagram(boxes, arrows, left, right - left, boxes[-1].y + _BOX_HEIGHT + 4)


def _running_order(names: Sequence[str], links: Sequence[tuple[str, str]]) -> list[str]:
    """Only true loops point upwards. Ties keep the order of the source."""
    rough = [START, *_depth_first(names, links), END]
    onward = [(a, b) for a, b in links if rough.index(a) < rough.index(b)]
    return _depth_first(names[::-1], onward)


def _depth_first(names: Sequence[str], links: Sequence[tuple[str, str]]) -> list[str]:
    seen = {END}
    finished: list[str] = []

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for target in names:
                if (name, target) in links:
                    visit(target)
            finished.append(name)

    visit(START)
    return [name for name in reversed(finished) if name != START] + [
        name for name in names if name not in seen
    ]


def _lanes(spans: Sequence[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """Short arrows run nearest the column, and none shares a lane with one that it overlaps."""
    lanes: dict[tuple[int, int], int] = {}
    for span in sorted(spans, key=lambda each: (abs(each[1] - each[0]), each)):
        beside = [
            n for other, n in lanes.items() if min(other) < max(span) and min(span) < max(other)
        ]
        lanes[span] = max(beside, default=0) + 1
    return lanes


def _path(source: Box, target: Box, lane: int) -> str:
    if not lane:
        return f"M{_LEFT + _BOX_WIDTH // 2} {source.y + _BOX_HEIGHT}V{target.y - 1}"
    # Arrows leave below a box's middle and arrive above it. A loop is a skip turned half round.
    edge, way = (_RIGHT, 1) if target.y > source.y else (_LEFT, -1)
    middle, bend = _BOX_HEIGHT // 2, 8 * way
    start, end = source.y + middle + bend, target.y + middle - bend
    out = edge + way * (lane * _LANE + 8)
    return (
        f"M{edge} {start}H{out - bend}Q{out} {start} {out} {start + bend}"
        f"V{end - bend}Q{out} {end} {out - bend} {end}H{edge + way}"
    )
