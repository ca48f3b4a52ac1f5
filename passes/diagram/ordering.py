"""Orders each row of a layered graph so that few wires cross."""

from bisect import bisect_right, insort
from dataclasses import dataclass, field

_SWEEPS = 3


@dataclass
class Layered:
    """Cards, and bends where a wire crosses a row. Every edge joins neighbouring rows."""

    card_count: int  # vertices from this number on are bends
    row_of: list[int]
    breadth: list[float]  # size across the flow
    above: list[list[int]]
    below: list[list[int]]
    priority: dict[tuple[int, int], float] = field(default_factory=dict)  # for being straight
    rows: list[list[int]] = field(default_factory=list)
    slot: list[float] = field(default_factory=list)  # position in the row

    def add_bend(self, row: int) -> int:
        self.row_of.append(row)
        self.breadth.append(0)
        self.above.append([])
        self.below.append([])
        return len(self.row_of) - 1

    def join(self, upper: int, lower: int, priority: float) -> None:
        if (upper, lower) not in self.priority:
            self.below[upper].append(lower)
            self.above[lower].append(upper)
            self.priority[upper, lower] = priority


def order_rows(graph: Layered) -> None:
    _start_depth_first(graph)
    best, fewest = [row[:] for row in graph.rows], _crossings(graph)
    for _ in range(_SWEEPS):
        if not fewest:
            break
        for rows, neighbours in ((graph.rows, graph.above), (graph.rows[::-1], graph.below)):
            for row in rows:
                if len(row) > 1:
                    _sort_by_neighbours(row, neighbours, graph.slot)
            crossings = _crossings(graph)
            if crossings < fewest:
                best, fewest = [row[:] for row in graph.rows], crossings
    graph.rows = best
    for row in best:
        _number(row, graph.slot)


def _start_depth_first(graph: Layered) -> None:
    """Upwards from the outputs, first operands first: already free of crossings for a tree."""
    count = len(graph.row_of)
    graph.rows = [[] for _ in range(max(graph.row_of, default=-1) + 1)]
    graph.slot = [0.0] * count
    seen = [False] * count
    sinks = [vertex for vertex in range(count) if not graph.below[vertex]]
    pending = sorted(sinks, key=lambda vertex: (graph.row_of[vertex], -vertex))
    while pending:
        vertex = pending.pop()
        if not seen[vertex]:
            seen[vertex] = True
            row = graph.rows[graph.row_of[vertex]]
            graph.slot[vertex] = len(row)
            row.append(vertex)
            pending += reversed(graph.above[vertex])


def _number(row: list[int], slot: list[float]) -> None:
    for position, vertex in enumerate(row):
        slot[vertex] = position


def _sort_by_neighbours(row: list[int], neighbours: list[list[int]], slot: list[float]) -> None:
    """A vertex with no neighbour on that side moves with the one before it."""
    keys, key = {}, -1.0
    for vertex in row:
        if others := neighbours[vertex]:
            key = sum([slot[other] for other in others]) / len(others)
        keys[vertex] = key
    row.sort(key=keys.__getitem__)
    _number(row, slot)


def _crossings(graph: Layered) -> int:
    total = 0
    for row in graph.rows:
        if len(row) > 1:
            reached: list[float] = []
            for vertex in row:
                for slot in sorted([graph.slot[lower] for lower in graph.below[vertex]]):
                    total += len(reached) - bisect_right(reached, slot)
                    insort(reached, slot)
    return total
