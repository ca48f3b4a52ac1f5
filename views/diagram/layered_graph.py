"""An outline as a layered graph of cards and bends, and its order with few crossings."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.support.progress import paced
from stitchboard.views.diagram.boxes import Floats, Numbers
from stitchboard.views.diagram.outline import Outline

_SWEEPS = 3
_FURTHEST = 64  # wires further apart than this are not tested for a crossing


@dataclass(frozen=True)
class LinkEnds:
    """The ends of each link. The links of one tensor share a trunk until they part."""

    source: Numbers
    target: Numbers
    trunk: Numbers  # the number of the trunk's first link

    @classmethod
    def of(cls, outline: Outline) -> "LinkEnds":
        firsts: dict[tuple[int, str], int] = {}
        links = outline.links
        trunks = [firsts.setdefault((link[0], link[2]), n) for n, link in enumerate(links)]
        columns = ([link[0] for link in links], [link[1] for link in links], trunks)
        return cls(*(np.array(column, np.intp) for column in columns))

    def equal(self, other: "LinkEnds") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class LayeredGraph:
    """A graph in rows, in which every edge joins neighbouring rows."""

    card_count: int  # vertices from this number on are bends
    row_of: Numbers
    upper: Numbers  # of each edge
    lower: Numbers
    priority: Floats  # for being straight
    first_bend: Numbers  # by link; its other bends follow in order

    @property
    def row_count(self) -> int:
        return int(self.row_of.max(initial=-1)) + 1


def layered_graph(outline: Outline, ends: LinkEnds) -> LayeredGraph:
    count, rows = len(outline.cards), np.array(outline.rows, np.intp)
    source, target, trunk = ends.source, ends.target, ends.trunk
    passed = rows[target] - rows[source] - 1  # rows that each link crosses
    weight = np.array(outline.depth, float)[source] + np.array(outline.height, float)[target]
    weight -= 0.5 * (passed > 0)
    bends = np.zeros_like(trunk)
    np.maximum.at(bends, trunk, passed)
    first_bend = count + np.cumsum(bends) - bends
    owner = np.repeat(np.arange(len(trunk)), bends)
    bend = count + np.arange(len(owner))
    step = bend - first_bend[owner]
    long = np.flatnonzero(passed)[::-1]
    opening = np.zeros(len(trunk))  # a trunk leaves its card as its first long link would
    opening[trunk[long]] = weight[long]
    last = np.where(passed > 0, first_bend[trunk] + passed - 1, source)
    single = np.sort(np.unique(last * count + target, return_index=True)[1])
    return LayeredGraph(
        count,
        np.concatenate([rows, rows[source[owner]] + step + 1]),
        np.concatenate([np.where(step > 0, bend - 1, source[owner]), last[single]]),
        np.concatenate([bend, target[single]]),
        np.concatenate([np.where(step > 0, np.inf, opening[owner]), weight[single]]),
        first_bend[trunk],
    )


def group_starts(keys: Numbers, count: int) -> Numbers:
    """The start of each key from 0 to `count` among the sorted keys."""
    return np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])


def grouped(keys: Numbers, values: NDArray[Any], count: int) -> list[list[Any]]:
    """The values of each key below `count`, in their order."""
    flat = values[np.argsort(keys, kind="stable")].tolist()
    return [flat[start:end] for start, end in pairwise(group_starts(keys, count).tolist())]


def order_rows(graph: LayeredGraph) -> Numbers:
    """Each vertex's place in its row.

    A row of one vertex parts the graph into stretches, and each keeps its own best order.
    """
    count = len(graph.row_of)
    above = grouped(graph.lower, graph.upper, count)
    rows, slot = _depth_first(graph, above)
    is_wide = np.array([len(row) > 1 for row in rows], bool)
    stretch_of = np.cumsum(~is_wide)  # by row
    best = np.array(slot, np.intp)
    fewest = _crossings(graph, best, stretch_of)
    tangled = fewest > 0
    below = grouped(graph.upper, graph.lower, count) if tangled.any() else []
    for _ in range(_SWEEPS):
        wide = [rows[n] for n in np.flatnonzero(is_wide & tangled[stretch_of]).tolist()]
        before = fewest
        for sequence, neighbours in ((wide, above), (wide[::-1], below)) if wide else ():
            for row in paced(sequence):
                _sort_by_neighbours(row, neighbours, slot)
            slots = np.array(slot, np.intp)
            crossings = _crossings(graph, slots, stretch_of)
            best = np.where((crossings < fewest)[stretch_of[graph.row_of]], slots, best)
            fewest = np.minimum(fewest, crossings)
        tangled = (fewest > 0) & (fewest < before)
    return best


def _depth_first(graph: LayeredGraph, above: list[list[int]]) -> tuple[list[list[int]], list[int]]:
    """A first order, depth first from the outputs, which has no crossings for a tree."""
    row_of = graph.row_of.tolist()
    rows: list[list[int]] = [[] for _ in range(graph.row_count)]
    slot = [-1] * len(row_of)
    sinks = np.flatnonzero(np.bincount(graph.upper, minlength=len(row_of)) == 0).tolist()
    pending = sorted(sinks, key=lambda vertex: (row_of[vertex], -vertex))
    while pending:
        vertex = pending.pop()
        if slot[vertex] < 0:
            row = rows[row_of[vertex]]
            slot[vertex] = len(row)
            row.append(vertex)
            pending += above[vertex][::-1]
    return rows, slot


def _sort_by_neighbours(row: list[int], neighbours: list[list[int]], slot: list[int]) -> None:
    """Sorts a row by barycentre. A vertex with no neighbour moves with the one before it."""
    keys, key, is_in_order = [], -1.0, True
    for vertex in row:
        if others := neighbours[vertex]:
            last = key
            key = (
                slot[others[0]]
                if len(others) == 1
                else sum([slot[n] for n in others]) / len(others)
            )
            is_in_order = is_in_order and last <= key
        keys.append(key)
    if not is_in_order:
        row.sort(key=lambda vertex: keys[slot[vertex]])
        for position, vertex in enumerate(row):
            slot[vertex] = position


def _crossings(graph: LayeredGraph, slot: Numbers, stretch_of: Numbers) -> Numbers:
    """The number of crossings in each stretch."""
    width = len(slot)
    start, end = (graph.row_of[side] * width + slot[side] for side in (graph.upper, graph.lower))
    end = end[np.lexsort((end, start))]
    total = np.zeros(int(stretch_of.max(initial=0)) + 1, np.intp)
    crossing = np.flatnonzero(end > np.minimum.accumulate(end[::-1])[::-1])
    for apart in range(1, _FURTHEST):
        crossing = crossing[crossing + apart < len(end)]
        row = end[crossing] // width
        crosses = end[crossing] > end[crossing + apart]
        total += np.bincount(stretch_of[row[crosses]], minlength=len(total))
        crossing = crossing[row == end[crossing + apart] // width]
        if not len(crossing):
            break
    return total
