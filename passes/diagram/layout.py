"""Positions for an outline's cards, and routes for its wires.

It works across and along the flow, so one algorithm serves both directions. A wire runs
straight through each row and bends only between rows, so it passes behind no card.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from stitchboard.model.progress import Progress
from stitchboard.passes.diagram.alignment import align
from stitchboard.passes.diagram.cards import Kind
from stitchboard.passes.diagram.ordering import Layered, order_rows
from stitchboard.passes.diagram.outline import Outline

Point = tuple[float, float]
K = TypeVar("K", bound=Hashable)

LABEL_HEIGHT, LABEL_WIDTH = 20.0, 168.0
_MAX_STACKED_LABELS = 3
_PORT_GAP = 22.0


@dataclass(frozen=True)
class Layout:
    corners: list[Point]  # the top left of each card
    routes: list[list[Point]]  # for each link; between two points it is a line or an S-curve
    labels: dict[int, Point]  # by link: the centre of its tensor's label, once for each tensor


def lay_out(outline: Outline, sizes: Sequence[Point], sideways: bool, progress: Progress) -> Layout:
    """`sizes` are widths and heights; `sideways` makes the graph flow from left to right."""
    if sideways:
        sizes = [(height, width) for width, height in sizes]
    graph, paths = _layered(outline, sizes)
    progress.report("Laying out", 0.2)
    order_rows(graph)
    progress.report("Laying out", 0.5)
    centre = align(graph)
    progress.report("Laying out", 0.8)
    layout = _route(outline, graph, paths, sizes, centre, sideways)
    if not sideways:
        return layout
    return Layout(
        [(y, x) for x, y in layout.corners],
        [[(y, x) for x, y in route] for route in layout.routes],
        {link: (y, x) for link, (x, y) in layout.labels.items()},
    )


def _layered(outline: Outline, sizes: Sequence[Point]) -> tuple[Layered, list[list[int]]]:
    """The wires of one tensor share their bends, and so run as one until they part."""
    count = len(outline.cards)
    above: list[list[int]] = [[] for _ in range(count)]
    below: list[list[int]] = [[] for _ in range(count)]
    graph = Layered(count, list(outline.rows), [size[0] for size in sizes], above, below)
    trunks: dict[tuple[int, str], list[int]] = {}
    paths = []
    for source, target, tensor in outline.links:
        trunk = trunks.setdefault((source, tensor), [source])
        span = outline.rows[target] - outline.rows[source]
        weight = outline.depth[source] + outline.height[target]
        while len(trunk) < span:
            trunk.append(graph.add_bend(outline.rows[source] + len(trunk)))
            graph.join(trunk[-2], trunk[-1], float("inf") if len(trunk) > 2 else weight - 0.5)
        graph.join(trunk[span - 1], target, weight - (0.5 if span > 1 else 0))
        paths.append([*trunk[:span], target])
    return graph, paths


def _ports(own: float, breadth: float, others: dict[K, float]) -> dict[K, float]:
    """Spreads ports along a card's side in the order of their other ends.

    A wire that comes in straight keeps the middle.
    """
    if len(others) == 1:
        return dict.fromkeys(others, own)
    keys = sorted(others, key=others.__getitem__)
    straight = (place for place, key in enumerate(keys) if others[key] == own)
    middle = next(straight, (len(keys) - 1) / 2)
    step = min(_PORT_GAP, (breadth / 2 - 10) / max(middle, len(keys) - 1 - middle))
    return {key: own + (place - middle) * step for place, key in enumerate(keys)}


def _route(
    outline: Outline,
    graph: Layered,
    paths: list[list[int]],
    sizes: Sequence[Point],
    centre: list[float],
    sideways: bool,
) -> Layout:
    leaving: dict[int, dict[str, float]] = defaultdict(dict)
    arriving: dict[int, dict[int, float]] = defaultdict(dict)
    for number, (link, path) in enumerate(zip(outline.links, paths, strict=True)):
        ends = leaving[link.source]
        if ends.get(link.tensor) != centre[link.source]:
            ends[link.tensor] = centre[path[1]]
        arriving[link.target][number] = centre[path[-2]]
    exits = {card: _ports(centre[card], sizes[card][0], ends) for card, ends in leaving.items()}
    entries = {card: _ports(centre[card], sizes[card][0], ends) for card, ends in arriving.items()}

    def label_room(card: int) -> float:
        if card not in exits or outline.cards[card].kind is Kind.STUB:
            return 0
        stacked = min(len(exits[card]), _MAX_STACKED_LABELS)
        return LABEL_WIDTH if sideways else 8 + LABEL_HEIGHT * stacked

    tops, bottoms, top = [], [], 0.0
    for row in graph.rows:
        cards = [vertex for vertex in row if vertex < graph.card_count]
        bottom = top + max([sizes[card][1] + label_room(card) for card in cards], default=0)
        reach = max([abs(centre[a] - centre[b]) for a in row for b in graph.below[a]], default=0)
        tops.append(top)
        bottoms.append(bottom)
        top = bottom + round(min(18 + reach * 0.14, 110))
    corners = [(centre[c] - size[0] / 2, tops[outline.rows[c]]) for c, size in enumerate(sizes)]
    for card, (across, _) in enumerate(corners):
        if outline.cards[card].kind is Kind.STUB and card in exits:  # close to its consumer
            corners[card] = (across, bottoms[outline.rows[card]] - sizes[card][1])

    routes, labels, labelled = [], {}, set()
    for number, ((source, target, tensor), path) in enumerate(
        zip(outline.links, paths, strict=True)
    ):
        start = (exits[source][tensor], corners[source][1] + sizes[source][1])
        route = [start, (start[0], bottoms[outline.rows[source]])]
        for bend in path[1:-1]:
            route += [(centre[bend], side[graph.row_of[bend]]) for side in (tops, bottoms)]
        route.append((entries[target][number], corners[target][1]))
        routes.append(_without_idle_points(route))
        if (source, tensor) not in labelled and (room := label_room(source)):
            labelled.add((source, tensor))
            place = list(exits[source]).index(tensor)
            if place < _MAX_STACKED_LABELS:
                along = room / 2 + 4 if sideways else 7 + LABEL_HEIGHT * (place + 0.5)
                labels[number] = (start[0], start[1] + along)
    return Layout(corners, routes, labels)


def _without_idle_points(route: list[Point]) -> list[Point]:
    kept = [route[0]]
    for point, following in pairwise(route[1:]):
        if point != kept[-1] and not kept[-1][0] == point[0] == following[0]:
            kept.append(point)
    return [*kept, route[-1]]
