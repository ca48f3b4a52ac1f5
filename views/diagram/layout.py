"""Positions for an outline's cards, and routes for its wires.

It works across and along the flow, so one algorithm serves both directions. A wire runs
straight through each row and bends only between rows, so it passes behind no card. Rows may be
wrapped into columns; a wire then runs back through the gutter to the start of the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from stitchboard.model.support.progress import Progress
from stitchboard.views.diagram.alignment import align
from stitchboard.views.diagram.boxes import Boxes, Floats, Numbers
from stitchboard.views.diagram.cards import CardKind, Form
from stitchboard.views.diagram.frames import INSET, TITLE, FrameRoom, frame_room
from stitchboard.views.diagram.layered_graph import (
    LayeredGraph,
    LinkEnds,
    group_starts,
    layered_graph,
    order_rows,
)
from stitchboard.views.diagram.outline import Outline
from stitchboard.views.diagram.wrapping import GUTTER, Rows, column_breaks

Point = tuple[float, float]

LABEL_HEIGHT, LABEL_WIDTH = 20.0, 168.0
WIRE_MARGIN = (-6, -10, 6, 10)  # around a wire's box, for its arrow and its label's height
_MAX_STACKED_LABELS = 3
_PORT_GAP = 22.0
_MOST_REPACKED = 300  # cards
_GAP, _BEAD_GAP = 18.0, 5.0  # the least room above a card, and above a bead or a tag
_TURN, _LANE = 20.0, 9.0  # from a column to the wires that turn at its ends, and between those
_SHORTEST = 170.0  # a first or last column that is shorter looks lost
_NEAR_SKIP = 230.0  # a frame takes in a wire that passes this near to the middle of its end
_CARD, _STUB, _SMALL, _BLOCK = range(4)
_SORTS = {Form.CARD: _CARD, Form.BEAD: _SMALL, Form.TAG: _SMALL, Form.BLOCK: _BLOCK}


@dataclass(frozen=True)
class LayoutPlan:
    """The part of a layout that does not depend on the cards' lengths along the flow."""

    sideways: bool
    ends: LinkEnds
    graph: LayeredGraph
    breadths: Floats
    slot: Numbers  # by vertex: its place in its row
    centre: Floats
    sorts: Numbers  # by card; only a plain one has labels on its wires
    frames: FrameRoom
    trunk_counts: Numbers  # by card: how many tensors leave it
    gaps: Floats  # below each row
    spans: Floats  # by link: how far it and its label reach across the flow, both ways
    links_by_card: Numbers
    link_starts: Numbers  # by card: where its links are in `links_by_card`

    def links_of(self, card: int) -> list[int]:
        start, end = self.link_starts[card : card + 2]
        return list(self.links_by_card[start:end].tolist())


def plan_layout(
    outline: Outline, sizes: Floats, sideways: bool, progress: Progress, last: LayoutPlan | None
) -> LayoutPlan:
    """The plan for cards of these widths and heights; from left to right if `sideways`."""
    ends, breadths = LinkEnds.of(outline), sizes[:, int(sideways)]
    is_stub = [card.kind is CardKind.STUB for card in outline.cards]
    sorts = np.where(is_stub, _STUB, np.array([_SORTS[c.form] for c in outline.cards], np.intp))
    frames = frame_room(outline, sideways)
    if last and last.sideways == sideways and last.ends.equal(ends):
        same = ((last.breadths, breadths), (last.sorts, sorts))
        rows = (last.graph.row_of[: len(sizes)], np.array(outline.rows))
        if all(
            np.array_equal(*pair) for pair in (*same, rows, *zip(last.frames, frames, strict=True))
        ):
            return last
    graph = layered_graph(outline, ends)
    progress.report("Laying out", 0.2)
    slot = order_rows(graph)
    progress.report("Laying out", 0.6)
    centre = align(graph, slot, breadths + frames.apart)
    reach = np.zeros(graph.row_count)
    np.maximum.at(
        reach, graph.row_of[graph.upper], np.abs(centre[graph.upper] - centre[graph.lower])
    )
    count, is_first = graph.card_count, ends.trunk == np.arange(len(ends.trunk))
    both = np.stack([ends.source, ends.target], axis=1).reshape(-1)
    has_card = np.bincount(graph.row_of[:count][sorts != _SMALL], minlength=graph.row_count) > 0
    gaps = np.where(np.roll(has_card, -1) | (reach > 0), _GAP + reach * 0.14, _BEAD_GAP)
    return LayoutPlan(
        sideways, ends, graph, breadths, slot, centre, sorts, frames,
        np.bincount(ends.source[is_first], minlength=count),
        np.rint(np.minimum(gaps, 110)) + frames.after + np.roll(frames.before, -1),
        _spans(graph, ends, centre, breadths, sideways),
        np.argsort(both, kind="stable") // 2,
        group_starts(both, count),
    )  # fmt: skip


def _in_columns(plan: LayoutPlan, breaks: Sequence[int]) -> LayoutPlan:
    """The plan with each column packed on its own."""
    if len(plan.breadths) > _MOST_REPACKED:
        return plan
    centre = align(plan.graph, plan.slot, plan.breadths + plan.frames.apart, breaks)
    spans = _spans(plan.graph, plan.ends, centre, plan.breadths, plan.sideways)
    return replace(plan, centre=centre, spans=spans)


def _spans(
    graph: LayeredGraph, ends: LinkEnds, centre: Floats, breadths: Floats, sideways: bool
) -> Floats:
    def port_room(cards: Numbers) -> Floats:
        others = np.bincount(cards)[cards] - 1
        return np.asarray(np.minimum(others * _PORT_GAP, breadths[cards] / 2))

    leaving = port_room(ends.source) + (0 if sideways else LABEL_WIDTH / 2)
    start, end, arriving = centre[ends.source], centre[ends.target], port_room(ends.target)
    low = np.minimum(start - leaving, end - arriving)
    high = np.maximum(start + leaving, end + arriving)
    passed = graph.row_of[ends.target] - graph.row_of[ends.source] - 1
    links = np.flatnonzero(passed)
    for step in range(int(passed.max(initial=0))):
        links = links[passed[links] > step]
        bend = centre[graph.first_bend[links] + step]
        low[links], high[links] = np.minimum(low[links], bend), np.maximum(high[links], bend)
    return np.stack([low, high], axis=1)


class Layout:
    """The boxes of all cards and wires. A wire's route is worked out when it is first drawn."""

    def __init__(
        self,
        plan: LayoutPlan,
        sizes: Floats,
        wraps: bool = False,
        kept: Sequence[int] | None = None,
    ) -> None:
        """`kept` are the rows at which the columns began before, if the user has seen them."""
        self.unwrapped, self.plan, self.sizes, self.wraps = plan, plan, sizes, wraps
        rows, lengths = plan.graph.row_of[: len(sizes)], sizes[:, int(not plan.sideways)]
        stacked = 8 + LABEL_HEIGHT * np.minimum(plan.trunk_counts, _MAX_STACKED_LABELS)
        feeds = plan.trunk_counts > 0
        has_label = feeds & (plan.sorts == _CARD)
        self._label_room = np.where(has_label, LABEL_WIDTH if plan.sideways else stacked, 0)
        depths = np.zeros(len(plan.gaps))
        np.maximum.at(depths, rows, lengths + self._label_room)
        self._bottoms = np.cumsum(depths + plan.gaps) - plan.gaps
        self._tops = self._bottoms - depths
        self._ports: dict[tuple[int, bool], dict[int, float]] = {}
        self._shifts = np.zeros(len(depths))  # by row: across the flow
        self._turns: dict[int, Point] = {}  # by trunk: where it turns back, along and across
        self._heights: dict[int, float] = {}  # by trunk: where it runs above the columns
        self.overpasses = 0  # how many trunks pass over a whole column
        self.breaks: list[int] = []
        if wraps and len(depths) > 1:
            self.breaks = column_breaks(self._rows(), plan.sideways, kept)
        if self.breaks:
            self.plan = plan = _in_columns(plan, self.breaks)
            self._wrap()
        self.column_of = np.searchsorted(self.breaks, rows, "right")  # by card
        # A stub sits close to its consumer.
        self._starts = np.where(
            feeds & (plan.sorts == _STUB), self._bottoms[rows] - lengths, self._tops[rows]
        )
        self._stops = self._starts + lengths
        near = plan.centre[: len(sizes)] - plan.breadths / 2 + self._shifts[rows]
        self.boxes = self._boxes(near, self._starts, near + plan.breadths, self._stops)
        source, target = plan.ends.source, plan.ends.target
        low, high = plan.spans.T + self._shifts[rows[source]]
        self.wire_boxes = self._boxes(low, self._stops[source], high, self._starts[target])
        for link in np.flatnonzero(self.column_of[source] != self.column_of[target]).tolist():
            points = np.array([*self.route(link)[0], self.wire_boxes[link, :2]])
            self.wire_boxes[link] = *points.min(axis=0), *points.max(axis=0)
        self.wire_boxes += WIRE_MARGIN

    def framed_extents(self, boxes: Boxes) -> Boxes:
        """These boxes of the cards, grown by their labels and by the skips that end in them."""
        grown, plan, across = boxes.copy(), self.plan, int(self.plan.sideways)
        grown[:, 3 - across] += self._label_room
        rows = plan.graph.row_of
        for link in np.flatnonzero(rows[plan.ends.target] - rows[plan.ends.source] > 1).tolist():
            *_, bend, card = self._path(link)
            apart = plan.centre[bend] - plan.centre[card]
            if abs(apart) < _NEAR_SKIP:
                at = boxes[card, across::2].mean() + apart
                grown[card, across::2] = (
                    min(at, grown[card, across]),
                    max(at, grown[card, across + 2]),
                )
        return grown

    def _rows(self) -> Rows:
        plan, row_of, count = self.plan, self.plan.graph.row_of, len(self._tops)
        halves = (TITLE if plan.sideways else INSET) * plan.frames.depth[row_of]
        halves[: len(self.sizes)] = (plan.breadths + plan.frames.across) / 2
        near, far = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(near, row_of, plan.centre - halves)
        np.maximum.at(far, row_of, plan.centre + halves)
        near[np.isinf(near)], far[np.isinf(far)] = 0, 0
        # A break is dear where many wires cross it, within a frame, and beside a stub or a bead.
        upper, lower = row_of[plan.ends.source], row_of[plan.ends.target]
        costs = np.bincount(row_of[plan.graph.upper], minlength=count).astype(float)
        costs += 2 * np.sqrt(plan.frames.depth)
        costs[upper[plan.sorts[plan.ends.source] == _STUB]] += 4
        costs[upper[plan.sorts[plan.ends.target] == _STUB]] += 4
        costs[lower[plan.sorts[plan.ends.target] == _SMALL] - 1] += 2
        starts, stops = self._tops - plan.frames.before, self._bottoms + plan.frames.after
        costs[(stops < starts[0] + _SHORTEST) | (np.roll(starts, -1) > stops[-1] - _SHORTEST)] += 6
        return Rows(starts, stops, near, far, costs)

    def _wrap(self) -> None:
        plan, edge, (_, _, near, far, _) = self.plan, 0.0, self._rows()
        upper, lower = (plan.graph.row_of[end] for end in (plan.ends.source, plan.ends.target))
        reached = np.zeros(len(lower), np.intp)  # by trunk: its last column
        np.maximum.at(reached, plan.ends.trunk, np.searchsorted(self.breaks, lower, "right"))
        gutters: list[tuple[int, int, int, int]] = []  # how many, the lane, the first, the trunk
        for column, (first, stop) in enumerate(pairwise([0, *self.breaks, len(near)])):
            # The frames that go on from the column before start anew here.
            depth = plan.frames.depth.item(first - 1) if first else 0
            top = self._tops[first] - plan.frames.before[first] - depth * TITLE
            self._tops[first:stop] -= top
            self._bottoms[first:stop] -= top
            self._shifts[first:stop] = edge - near[first:stop].min() if first else 0
            edge = far[first:stop].max() + self._shifts[first] + GUTTER / 2
            links = np.flatnonzero((upper >= first) & (upper < stop) & (lower >= stop)).tolist()
            links.sort(key=lambda link: -self._across(link, stop - 1))
            trunks = dict.fromkeys(plan.ends.trunk[links].tolist())
            end = self._bottoms[stop - 1] + plan.frames.after[stop - 1] + _TURN
            end += plan.frames.depth[stop - 1] * INSET
            # The outermost wire turns first, runs nearest, and climbs highest: none cross.
            for n, trunk in enumerate(trunks):
                self._turns[trunk] = (float(end + n * _LANE), float(edge + n * _LANE))
                gutters.append((reached.item(trunk) - column, -n, column, trunk))
            edge += max(len(trunks) - 1, 0) * _LANE + GUTTER / 2
        # Each wire runs above all shorter ones that share a gutter with it, so that skips nest.
        taken = [_LANE - _TURN - 6] * len(self.breaks)
        for count, _, column, trunk in sorted(gutters):
            height = min(taken[column : column + count]) - _LANE * min(count, 2)
            taken[column : column + count] = [height] * count
            self._heights[trunk] = height
            self.overpasses += count > 1

    def _across(self, link: int, row: int) -> float:
        """Where a link leaves a row, before wrapping."""
        path = self._path(link)
        step = row - self.plan.graph.row_of.item(path[0])
        if step:
            return self.plan.centre.item(path[step])
        return self._ports_of(path[0], True)[self.plan.ends.trunk.item(link)]

    def _boxes(self, near: Floats, start: Floats, far: Floats, end: Floats) -> Boxes:
        sides = (start, near, end, far) if self.plan.sideways else (near, start, far, end)
        return np.stack(sides, axis=1)

    def _path(self, link: int) -> list[int]:
        """A link's vertices: its two cards and the bends between them."""
        ends, graph = self.plan.ends, self.plan.graph
        source, target, first = (
            side.item(link) for side in (ends.source, ends.target, graph.first_bend)
        )
        passed = graph.row_of.item(target) - graph.row_of.item(source) - 1
        return [source, *range(first, first + passed), target]

    def _ports_of(self, card: int, is_exit: bool) -> dict[int, float]:
        """The positions of a card's exits, by trunk, or of its entries, by link."""
        if (card, is_exit) not in self._ports:
            plan, others = self.plan, dict[int, float]()
            own, side = plan.centre.item(card), plan.ends.source if is_exit else plan.ends.target
            for link in (link for link in plan.links_of(card) if side.item(link) == card):
                key = plan.ends.trunk.item(link) if is_exit else link
                if others.get(key) != own:
                    others[key] = plan.centre.item(self._path(link)[1 if is_exit else -2])
            self._ports[card, is_exit] = _spread(own, plan.breadths.item(card), others)
        return self._ports[card, is_exit]

    def route(self, link: int) -> tuple[list[Point], Point | None]:
        """A link's points, and the place of its tensor's label if this link carries that."""
        plan, (source, *bends, target) = self.plan, self._path(link)
        trunk, row = plan.ends.trunk.item(link), plan.graph.row_of.item(source)
        exits = self._ports_of(source, True)
        across, along = exits[trunk] + self._shifts.item(row), self._stops.item(source)
        route = [(across, along), (across, self._bottoms.item(row))]
        places = [*map(plan.centre.item, bends), self._ports_of(target, False)[link]]
        turns = [start for start in self.breaks if row < start <= row + len(places)]
        for crossed, place in enumerate(places, start=row + 1):
            if turns and turns[0] <= crossed < turns[-1]:
                continue  # it passes above the columns in between
            middle = place + self._shifts.item(crossed)
            if turns and crossed == turns[-1]:
                (end, lane), start = self._turns[trunk], self._heights[trunk]
                route += (route[-1][0], end), (lane, end), (lane, start), (middle, start)
            if crossed - row < len(places):
                route += (middle, self._tops.item(crossed)), (middle, self._bottoms.item(crossed))
                continue
            if room := plan.frames.before.item(crossed):  # it has done bending before the frame
                route.append((middle, self._tops.item(crossed) - room))
            route.append((middle, self._starts.item(target)))
        route, label = _without_idle_points(route), None
        stack = list(islice(exits, _MAX_STACKED_LABELS))
        if trunk == link and trunk in stack and plan.sorts[source] == _CARD:
            below = 7 + LABEL_HEIGHT * (stack.index(trunk) + 0.5)
            label = (across, along + (LABEL_WIDTH / 2 + 4 if plan.sideways else below))
        if plan.sideways:
            return [(y, x) for x, y in route], label and (label[1], label[0])
        return route, label


def _spread(own: float, breadth: float, others: dict[int, float]) -> dict[int, float]:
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


def _without_idle_points(route: list[Point]) -> list[Point]:
    kept = [route[0]]
    for point, following in pairwise(route[1:]):
        if point != kept[-1] and not kept[-1][0] == point[0] == following[0]:
            kept.append(point)
    return [*kept, route[-1]]
