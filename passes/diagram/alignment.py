"""Places each vertex across the flow: straight columns, packed closely, with no drift.

Vertices are tied into columns along their most important edges. A long graph is placed in
bands, and a band that would start too far from the axis is brought back to it.
"""

from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise
from statistics import median

from stitchboard.passes.diagram.ordering import Layered

CARD_GAP, WIRE_GAP = 28.0, 22.0
_BAND_ROWS = 32  # a band ends at the narrowest place within one to two times this
_MAX_DRIFT = 260.0
_ROUNDS = 6


def align(graph: Layered) -> list[float]:
    """The centre of each vertex."""
    centre = [0.0] * len(graph.row_of)
    rows, start = graph.rows, 0
    while start < len(rows):
        end = len(rows)
        if end - start > 2 * _BAND_ROWS:
            ends = range(start + _BAND_ROWS, start + 2 * _BAND_ROWS)
            end = min(ends, key=lambda row: len(rows[row - 1]) + len(rows[row]))
        band = rows[start:end]
        placed = _place_band(graph, band)
        if placed:
            shift = _shift(graph, band[0], placed, centre)
            for vertex, position in placed.items():
                centre[vertex] = position + shift
        start = end
    return centre


def _shift(graph: Layered, top: list[int], placed: dict[int, float], centre: list[float]) -> float:
    middle = median(placed.values())
    entries = [(upper, lower) for lower in top for upper in graph.above[lower]]
    if not entries:
        return -middle
    upper, lower = max(entries, key=graph.priority.__getitem__)
    straight = centre[upper] - placed[lower]
    return straight if abs(middle + straight) <= _MAX_DRIFT else -middle


def _columns(graph: Layered, band: list[list[int]]) -> dict[int, int]:
    """Each vertex's column, named after its top vertex. Ties never cross each other."""
    slot = graph.slot
    column = {vertex: vertex for row in band for vertex in row}

    def off_centre(vertex: int, siblings: list[int]) -> float:
        return abs(slot[vertex] - sum([slot[other] for other in siblings]) / len(siblings))

    def rank(edge: tuple[int, int]) -> tuple[float, float]:
        upper, lower = edge
        skew = off_centre(lower, graph.below[upper]) + off_centre(upper, graph.above[lower])
        return -graph.priority[edge], skew

    for row in band[1:]:
        edges = [(upper, lower) for lower in row for upper in graph.above[lower]]
        ties: list[tuple[float, float]] = []
        for upper, lower in sorted(edges, key=rank) if len(edges) > 1 else edges:
            tie = (slot[upper], slot[lower])
            at = bisect_left(ties, tie)
            clear_left = at == 0 or (ties[at - 1][0] < tie[0] and ties[at - 1][1] < tie[1])
            clear_right = at == len(ties) or (ties[at][0] > tie[0] and ties[at][1] > tie[1])
            if clear_left and clear_right:
                ties.insert(at, tie)
                column[lower] = column[upper]
    return column


def _place_band(graph: Layered, band: list[list[int]]) -> dict[int, float]:
    column = _columns(graph, band)
    lefts: dict[int, dict[int, float]] = {name: {} for name in column.values()}
    rights: dict[int, dict[int, float]] = {name: {} for name in lefts}
    for row in band:
        for one, other in pairwise(row):
            gap = CARD_GAP if max(one, other) < graph.card_count else WIRE_GAP
            left, right = column[one], column[other]
            distance = (graph.breadth[one] + graph.breadth[other]) / 2 + gap
            rights[left][right] = lefts[right][left] = max(distance, rights[left].get(right, 0))
    pulls = defaultdict(list)
    for lower, name in column.items():
        for upper in graph.above[lower]:
            if column.get(upper, name) != name:
                pulls[name].append(column[upper])
                pulls[column[upper]].append(name)
    order = _left_to_right(lefts, rights)
    position = _between_extremes(order, lefts, rights)
    for turn in range(_ROUNDS):
        for name in order if turn % 2 else reversed(order):
            others = pulls.get(name)
            wanted = sum([position[other] for other in others]) / len(others) if others else 0.0
            for right, distance in rights[name].items():
                wanted = min(wanted, position[right] - distance)
            for left, distance in lefts[name].items():
                wanted = max(wanted, position[left] + distance)
            position[name] = wanted
    return {vertex: round(position[name]) for vertex, name in column.items()}


def _left_to_right(
    lefts: dict[int, dict[int, float]], rights: dict[int, dict[int, float]]
) -> list[int]:
    waiting = {name: len(others) for name, others in lefts.items()}
    order = [name for name, count in waiting.items() if not count]
    for name in order:
        for right in rights[name]:
            waiting[right] -= 1
            if not waiting[right]:
                order.append(right)
    return order


def _between_extremes(
    order: list[int], lefts: dict[int, dict[int, float]], rights: dict[int, dict[int, float]]
) -> dict[int, float]:
    """Midway between packing everything to the left and to the right."""
    low: dict[int, float] = {}
    high: dict[int, float] = {}
    for name in order:
        low[name] = max([low[left] + gap for left, gap in lefts[name].items()], default=0.0)
    for name in reversed(order):
        high[name] = min([high[right] - gap for right, gap in rights[name].items()], default=0.0)
    return {name: (low[name] + high[name]) / 2 for name in order}
