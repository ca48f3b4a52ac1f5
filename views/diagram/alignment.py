"""Coordinate assignment across the flow: straight columns, packed closely, with no drift.

Vertices are tied into columns along their most important edges. A long graph is placed in
bands, and a band that would start too far from the axis is brought back to it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.support.progress import paced
from stitchboard.views.diagram.boxes import Floats, Numbers
from stitchboard.views.diagram.layered_graph import LayeredGraph, group_starts, grouped

CARD_GAP, WIRE_GAP = 28.0, 22.0
_BAND_ROWS = 32  # a band ends at the narrowest place within one to two times this
_MAX_DRIFT = 260.0
_ROUNDS = 6

Sides = list[list[tuple[int, float]]]  # by column: its neighbours on one side, and how far apart


def align(
    graph: LayeredGraph, slot: Numbers, card_breadths: Floats, breaks: Sequence[int] = ()
) -> Floats:
    """The centre of each vertex. No column runs on past a row of `breaks`."""
    starts = group_starts(graph.row_of, graph.row_count)
    place = starts[graph.row_of] + slot  # in reading order, through all rows
    in_order = np.argsort(place)
    bands = sorted({*_bands(np.diff(starts).tolist()), *breaks})
    inside = ~np.isin(graph.row_of[graph.lower], bands)  # by edge
    column = _columns(graph, place, inside)
    breadth = np.concatenate([card_breadths, np.zeros(len(slot) - graph.card_count)])
    centre = np.rint(_pack(graph, column, in_order, breadth, inside))[column]
    entering = np.flatnonzero(~inside)
    entering = entering[np.lexsort((-place[graph.lower[entering]], graph.priority[entering]))]
    main_entry = dict(zip(graph.row_of[graph.lower[entering]].tolist(), entering, strict=True))
    for start, end in pairwise(bands):
        members = in_order[starts[start] : starts[end]]
        middle = float(np.sort(centre[members])[len(members) // 2]) if len(members) else 0.0
        shift = -middle
        if (edge := main_entry.get(start)) is not None:
            straight = centre[graph.upper[edge]] - centre[graph.lower[edge]]
            shift = straight if abs(middle + straight) <= _MAX_DRIFT else shift
        centre[members] += shift
    return centre


def _bands(widths: list[int]) -> list[int]:
    """The row at which each band starts, and the number of rows."""
    starts = [0]
    while len(widths) - starts[-1] > 2 * _BAND_ROWS:
        ends = range(starts[-1] + _BAND_ROWS, starts[-1] + 2 * _BAND_ROWS)
        starts.append(min(ends, key=lambda row: widths[row - 1] + widths[row]))
    return [*starts, len(widths)]


def _columns(graph: LayeredGraph, place: Numbers, inside: NDArray[np.bool_]) -> Numbers:
    """Each vertex's column, numbered in reading order. Ties never cross each other."""
    count = len(place)
    edges = np.flatnonzero(inside)
    edges = edges[np.lexsort((place[graph.lower[edges]], place[graph.upper[edges]]))]
    start, end = place[graph.upper[edges]], place[graph.lower[edges]]
    is_clear = np.ones(len(edges), bool)  # of all others, so that no choice is needed
    is_clear[1:] = (start[1:] > start[:-1]) & (end[1:] > np.maximum.accumulate(end)[:-1])
    is_clear[:-1] &= (start[:-1] < start[1:]) & (
        end[:-1] < np.minimum.accumulate(end[::-1])[-2::-1]
    )
    top = np.arange(count)
    top[end[is_clear]] = start[is_clear]
    edges, start, end = edges[~is_clear], start[~is_clear], end[~is_clear]
    skew = _off_centre(place[graph.lower], graph.upper) + _off_centre(
        place[graph.upper], graph.lower
    )
    ranked = np.lexsort(
        (end, skew[edges], -graph.priority[edges], graph.row_of[graph.lower[edges]])
    )
    starts, ends = [-1, count], [-1, count]
    for upper, lower in zip(start[ranked].tolist(), end[ranked].tolist(), strict=True):
        at = bisect_left(starts, upper)
        if starts[at] != upper and ends[at - 1] < lower < ends[at]:
            starts.insert(at, upper)
            ends.insert(at, lower)
    top[ends[1:-1]] = starts[1:-1]
    while not np.array_equal(higher := top[top], top):
        top = higher
    return np.asarray((np.cumsum(top == np.arange(count)) - 1)[top[place]])


def _off_centre(places: Numbers, shared_end: Numbers) -> Floats:
    """The distance of each edge from the middle of the edges with which it shares an end."""
    middle = np.bincount(shared_end, places)[shared_end] / np.bincount(shared_end)[shared_end]
    return np.asarray(np.abs(places - middle))


def _pack(
    graph: LayeredGraph,
    column: Numbers,
    in_order: Numbers,
    breadth: Floats,
    inside: NDArray[np.bool_],
) -> list[float]:
    """Positions that put each column as near to its wired columns as its neighbours allow."""
    count = int(column.max(initial=-1)) + 1
    lefts, rights = _neighbours(graph, column, in_order, breadth, count)
    upper, lower = column[graph.upper[inside]], column[graph.lower[inside]]
    upper, lower = upper[upper != lower], lower[upper != lower]
    pulls = grouped(np.concatenate([upper, lower]), np.concatenate([lower, upper]), count)
    order = _left_to_right(lefts, rights)
    position = _between_extremes(order, lefts, rights)
    columns = [(name, pulls[name], lefts[name], rights[name]) for name in order]
    for turn in paced(range(_ROUNDS)):
        for name, others, on_left, on_right in columns if turn % 2 else reversed(columns):
            wanted = 0.0
            for other in others:
                wanted += position[other]
            wanted /= len(others) or 1
            for right, distance in on_right:
                if wanted > position[right] - distance:
                    wanted = position[right] - distance
            for left, distance in on_left:
                if wanted < position[left] + distance:
                    wanted = position[left] + distance
            position[name] = wanted
    return position


def _neighbours(
    graph: LayeredGraph, column: Numbers, in_order: Numbers, breadth: Floats, count: int
) -> tuple[Sides, Sides]:
    in_one_row = graph.row_of[in_order[:-1]] == graph.row_of[in_order[1:]]
    one, other = in_order[:-1][in_one_row], in_order[1:][in_one_row]
    gap = np.where(np.maximum(one, other) < graph.card_count, CARD_GAP, WIRE_GAP)
    pairs, pair_of = np.unique(column[one] * count + column[other], return_inverse=True)
    distances = np.zeros(len(pairs))
    np.maximum.at(distances, pair_of, (breadth[one] + breadth[other]) / 2 + gap)
    lefts: Sides = [[] for _ in range(count)]
    rights: Sides = [[] for _ in range(count)]
    for pair, distance in zip(pairs.tolist(), distances.tolist(), strict=True):
        left, right = divmod(pair, count)
        lefts[right].append((left, distance))
        rights[left].append((right, distance))
    return lefts, rights


def _left_to_right(lefts: Sides, rights: Sides) -> list[int]:
    waiting = list(map(len, lefts))
    order = [name for name, count in enumerate(waiting) if not count]
    for name in order:
        for right, _ in rights[name]:
            waiting[right] -= 1
            if not waiting[right]:
                order.append(right)
    return order


def _between_extremes(order: list[int], lefts: Sides, rights: Sides) -> list[float]:
    """The positions midway between packing everything to the left and to the right."""
    low, high = [0.0] * len(order), [0.0] * len(order)
    for name in order:
        for left, gap in lefts[name]:
            low[name] = max(low[name], low[left] + gap)
    for name in reversed(order):
        for right, gap in rights[name]:
            high[name] = min(high[name], high[right] - gap)
    return [(one + other) / 2 for one, other in zip(low, high, strict=True)]
