"""A graph ready to draw: cards, wires, the search for those in view, and walks by arrow key."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from operator import is_not
from typing import NamedTuple
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.records import Model, Scope
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis, GraphAnalysis
from stitchboard.views.diagram.blocks import Block
from stitchboard.views.diagram.boxes import Area, Boxes, BoxIndex, Floats
from stitchboard.views.diagram.cards import Card, CardKind, Form, Item
from stitchboard.views.diagram.frames import FrameBox, frame_boxes, invaded
from stitchboard.views.diagram.layout import (
    LABEL_HEIGHT,
    LABEL_WIDTH,
    WIRE_MARGIN,
    Layout,
    Point,
    plan_layout,
)
from stitchboard.views.diagram.level_choice import carried_over, is_remade, overview
from stitchboard.views.diagram.levels import EVERY_NODE, Level, View
from stitchboard.views.diagram.marks import mark_of
from stitchboard.views.diagram.outline import Outline, build_outline
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.diagram.reduced_graph import ReducedGraph
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.diagram.shown import Frame, Shown
from stitchboard.views.diagram.wiring import Link

CardSizer = Callable[[Card], Point]
_NEAR_ROWS = 60.0  # a card this far up or down the flow still counts as beside another
_SIDEWAYS_BEAD = (76, 44)  # its text is above it
_NUDGE = 260.0  # a card that is dragged further leaves the routes of its wires behind
_BEND = 20.0  # the least room along the flow for a wire's curve
_MOST_REMEMBERED = 50  # levels, for undo
_MOST_FOLLOWED = 200  # of a block's nodes, to find its first row
_LONGEST_LABEL = 26
_LONGEST_STREAM_LABEL = 32  # its spaces and dots are narrow
_LONG_SYMBOL = re.compile(r"\b([a-z]{5}(?=_)|[a-z]{3})\w{4,}(?=[×* ])")  # sequence_length: seq


class Wire(NamedTuple):
    source: int
    target: int
    tensor: str
    route: list[Point]
    label_at: Point | None

    @property
    def box(self) -> Area:
        xs, ys = map(list, zip(*self.route, strict=True))
        if self.label_at is not None:
            xs += [self.label_at[0] - LABEL_WIDTH / 2, self.label_at[0] + LABEL_WIDTH / 2]
        left, top, right, bottom = WIRE_MARGIN
        return min(xs) + left, min(ys) + top, max(xs) + right, max(ys) + bottom

    def dragged(self, offsets: Mapping[int, Point], sideways: bool) -> Wire:
        """The wire with its cards moved. If one has moved far from the other, it goes direct."""

        def shifted(point: Point, card: int) -> Point:
            across, down = offsets.get(card, (0, 0))
            return point[0] + across, point[1] + down

        label_at = self.label_at and shifted(self.label_at, self.source)
        if offsets.get(self.source) == offsets.get(self.target):
            route = [shifted(point, self.source) for point in self.route]
            return self._replace(route=route, label_at=label_at)
        moves = [offsets.get(card, (0, 0)) for card in (self.source, self.target)]
        if len(self.route) > 3 and np.abs(moves).max() <= _NUDGE:
            points = np.array(self.route)
            _move_end(points, moves[0], int(not sideways), 1)
            _move_end(points[::-1], moves[1], int(not sideways), -1)
            return self._replace(route=[(x, y) for x, y in points.tolist()], label_at=label_at)
        start = shifted(self.route[0], self.source)
        past_label = []
        if label_at is not None:
            x, y = label_at
            past_label = [(x + LABEL_WIDTH / 2, y) if sideways else (x, y + LABEL_HEIGHT / 2)]
        route = [start, *past_label, shifted(self.route[-1], self.target)]
        return self._replace(route=route, label_at=label_at)


def _move_end(points: Floats, by: Point, along: int, way: int) -> None:
    """Moves a route's first point with its card. `way` is 1 if the route follows the flow."""
    count = 1 + int(points[0, 1 - along] == points[1, 1 - along])
    is_turn = points[1, along] == points[2, along]
    points[:count] += by
    if is_turn:  # round the end of a column, to which it must come no nearer
        points[1:3, along] = way * (way * points[1:3, along]).max()
    elif count < len(points) - 1:
        least = way * points[count - 1, along] + _BEND
        if way * points[count, along] < least < way * points[count + 1, along]:
            points[count, along] = way * least


class Wires:
    """A scene's wires, each routed when it is first asked for."""

    def __init__(
        self, links: Sequence[Link], layout: Layout, routed: Mapping[int, Wire] | None = None
    ) -> None:
        self.links, self.layout = links, layout
        self._routed = dict(routed or {})

    def __len__(self) -> int:
        return len(self.links)

    def __getitem__(self, number: int) -> Wire:
        if number not in self._routed:
            self._routed[number] = Wire(*self.links[number], *self.layout.route(int(number)))
        return self._routed[number]

    def __iter__(self) -> Iterator[Wire]:
        return map(self.__getitem__, range(len(self)))

    def with_routes(self, wires: Mapping[int, Wire]) -> Wires:
        return Wires(self.links, self.layout, {**self._routed, **wires})


class WireLabel(NamedTuple):
    text: str
    is_alarming: bool = False


def wire_label(found: GraphAnalysis, tensor: str) -> WireLabel:
    facts, widths = found.tensor(tensor), found.stream_widths(tensor)
    summary = facts.summary
    if len(summary) > _LONGEST_LABEL:
        summary = _LONG_SYMBOL.sub(r"\1", summary)
    if not widths:
        return WireLabel(summary)
    bits = " ≠ ".join(map(str, widths)) + (" bit" if widths[-1] == 1 else " bits")
    # The width matters most on a stream, so the rest gives way to it.
    texts = (f"{lead} · {bits}" for lead in (summary, facts.type_text) if lead)
    longest = _LONGEST_LABEL if len(widths) > 1 else _LONGEST_STREAM_LABEL
    text = next((text for text in texts if len(text) <= longest), bits)
    return WireLabel(text, is_alarming=len(widths) > 1)


@dataclass(frozen=True)
class Scene:
    graph: ReducedGraph = field(repr=False)
    view: View  # with the level that it has
    sideways: bool
    cards: list[Card]
    boxes: Boxes
    wires: Wires
    wire_boxes: Boxes
    card_of: Mapping[Item, int]  # where each node and tensor is shown; a focus leaves some out
    outline: Outline = field(repr=False)
    is_remade: bool = False  # so much changed since the scene before that this one starts afresh
    # The levels that edits have left since the user last chose one, to which undo returns.
    left: tuple[tuple[ref[Model], Level], ...] = field(default=(), repr=False)

    @property
    def analysis(self) -> Analysis:
        return self.graph.analysis

    @property
    def graph_id(self) -> int:
        return self.graph.graph_id

    @property
    def level(self) -> Level:
        return self.view.level or Level()

    @property
    def overpasses(self) -> int:
        return self.wires.layout.overpasses

    @cached
    def frame_boxes(self) -> list[FrameBox]:
        layout = self.wires.layout
        extents = layout.framed_extents(self.boxes) if self.outline.frames else self.boxes
        return frame_boxes(self.outline, extents, layout.column_of)

    @cached
    def problems(self) -> dict[int, Diagnostic]:
        """The worst problem of each card's nodes."""
        found = ((self.card_of.get(d.node or 0), d) for d in reversed(self.analysis.diagnostics))
        return {number: problem for number, problem in found if number is not None}

    def block_of(self, items: tuple[Item, ...]) -> Block | None:
        """The block that holds just these items; or the one that stands for theirs in a run."""
        if len(items) < 2:
            return None
        card = self.cards[self.card_of[items[0]]] if items[0] in self.card_of else None
        if card and card.form is Form.BLOCK and card.leads_to == items:
            return self.graph.tree.blocks[card.block]
        around = self.outline.frames_around(self.card_of[items[0]]) if card else ()
        for frame in (self.outline.frames[number] for number in around):
            is_as_many = self.graph.tree.size(frame.block) <= len(items) and len(frame.shifts) > 1
            if is_as_many and self.held_by(frame) == items:
                return frame.block
        return self.graph.tree.block_of(items)

    def sample_around(self, card: int) -> Frame | None:
        """The outermost run for each of whose blocks this card stands."""
        frames = (self.outline.frames[n] for n in self.outline.frames_around(card)[::-1])
        return next((frame for frame in frames if frame.is_sample), None)

    def held_by(self, frame: Frame) -> tuple[Item, ...]:
        return tuple(chain(*(self.graph.tree.items(frame.block, shift) for shift in frame.shifts)))

    def overlaid(self, overlay: Overlay | None) -> Overlay | None:
        """The overlay with one figure for each card, under its item."""
        if overlay is None:
            return None
        is_folded, vertex_of = self.graph.reduction.is_folded, self.graph.wiring.vertex_of
        # A side computation adds to a sum and counts as a change, but is never the worst node.
        counts_sides = overlay.amounts is not None or overlay.ends is None
        groups = {
            int(card.item): [
                int(i) for i in card.holds if counts_sides or not is_folded[vertex_of[i]]
            ]
            for card in self.cards
            if card.kind is CardKind.NODE and (card.leads_to or card.folded)
        }
        return overlay.combined(groups)

    @property
    def scope(self) -> Scope:
        return self.analysis.model.scopes[self.graph_id]

    def wires_of(self, card: int) -> list[int]:
        return self.wires.layout.plan.links_of(card)

    def unused_end(self, card: int) -> Point | None:
        """The end of the short wire of a node that feeds nothing, or None."""
        if self.wires.layout.plan.trunk_counts[card]:
            return None
        left, top, right, bottom = self.boxes[card].tolist()
        return (
            (right + 9, (top + bottom) / 2) if self.sideways else ((left + right) / 2, bottom + 9)
        )

    def neighbours(self, card: int) -> set[int]:
        return {end for n in self.wires_of(card) for end in self.wires.links[n][:2]} - {card}

    @cached
    def bounds(self) -> Area:
        if not self.cards:
            return 0, 0, 1, 1
        sides = [np.concatenate([self.boxes[:, n], self.wire_boxes[:, n]]) for n in range(4)]
        if framed := [piece.box for piece in self.frame_boxes]:
            sides = [
                np.append(side, more) for side, more in zip(sides, np.array(framed).T, strict=True)
            ]
        left, top, right, bottom = sides
        return float(left.min()), float(top.min()), float(right.max()), float(bottom.max())

    @cached
    def _card_index(self) -> BoxIndex:
        return BoxIndex(self.boxes, self.sideways)

    @cached
    def _wire_index(self) -> BoxIndex:
        return BoxIndex(self.wire_boxes, self.sideways)

    def index_boxes(self) -> None:
        """Builds the bounds and indexes, which would otherwise be built while the window paints."""
        _ = self.bounds, self._card_index, self._wire_index, self.problems

    def cards_in(self, area: Area, about: int | None = None) -> NDArray[np.intp]:
        return self._card_index.within(area, about)

    def wires_in(self, area: Area) -> NDArray[np.intp]:
        return self._wire_index.within(area)

    def label(self, wire: Wire) -> WireLabel:
        return wire_label(self.analysis.graphs[self.graph_id], wire.tensor)

    def moved(self, offsets: Mapping[int, Point]) -> Scene:
        """The scene with some cards moved by these offsets."""
        if not offsets:
            return self
        boxes, wire_boxes, dragged = self.boxes.copy(), self.wire_boxes.copy(), {}
        for card, offset in offsets.items():
            boxes[card] += offset * 2
        for number in {number for card in offsets for number in self.wires_of(card)}:
            dragged[number] = self.wires[number].dragged(offsets, self.sideways)
            wire_boxes[number] = dragged[number].box
        wires = self.wires.with_routes(dragged)
        return replace(self, boxes=boxes, wires=wires, wire_boxes=wire_boxes)


def build_scene(
    analysis: Analysis,
    graph_id: int,
    sideways: bool,
    measure: CardSizer,
    progress: Progress,
    previous: Scene | None = None,
    view: View = EVERY_NODE,
) -> Scene:
    """The scene of a view. Its level speaks of the blocks of `previous`, if there is one."""
    previous = previous if previous and previous.graph_id == graph_id else None
    graph, changed = _reduced(analysis, graph_id, view.aids, previous)
    is_alike = previous is not None and (previous.sideways, previous.view) == (sideways, view)
    if previous and is_alike and changed is not None:
        updated = _updated_scene(previous, graph, changed, measure)
        if updated is not None:
            return updated
    progress.report("Drawing")
    is_new = previous is not None and changed is None and is_remade(previous.graph, graph)
    level = view.level
    if Aid.BLOCKS in view.aids or (level and level.toggled):
        graph.find_blocks(progress)
    left = previous.left if previous and is_alike else ()
    known = [was for model, was in left if model() is analysis.model]
    if previous and changed is None and is_alike:
        left = (*left[-_MOST_REMEMBERED:], (ref(previous.analysis.model), previous.level))
    if known and changed is None:
        level = known[-1]
    elif is_new and Aid.BLOCKS in view.aids:
        level = None
    elif level and previous and changed is None:
        level = carried_over(level, previous.graph, graph)
    if view.focus and all(graph.head_of(item) < 0 for item in view.focus.items):
        view = replace(view, focus=None)
    draw = partial(_draw, graph, sideways, measure, progress)
    if level is None and Aid.BLOCKS in view.aids:
        scene = overview(
            graph, lambda level: draw(replace(view, level=level, focus=None)), progress
        )
        scene = draw(replace(view, level=scene.view.level)) if view.focus else scene
    else:
        scene = draw(replace(view, level=level or Level()), None if is_new else previous)
    return replace(scene, is_remade=is_new, left=left) if is_new or left else scene


def _reduced(
    analysis: Analysis, graph_id: int, aids: Aid, previous: Scene | None
) -> tuple[ReducedGraph, list[int] | None]:
    """The graph; and the nodes with new results, if its units and blocks are as they were."""
    if previous and previous.graph.aids == aids:
        changed = _new_results(previous, analysis)
        if changed is not None:
            is_same = previous.analysis is analysis
            return previous.graph if is_same else previous.graph.revised(analysis, changed), changed
    return ReducedGraph(analysis, graph_id, aids, previous.graph if previous else None), None


def _new_results(scene: Scene, analysis: Analysis) -> list[int] | None:
    """The nodes with new results, or None unless only attributes changed, and no unit by that."""
    old, new = scene.analysis.graphs[scene.graph_id], analysis.graphs[scene.graph_id]
    if old is new and scene.analysis.diagnostics == analysis.diagnostics:
        return []
    scope, reduction = analysis.model.scopes[scene.graph_id], scene.graph.reduction
    edited = scope.graph.index.attribute_changes_since(scene.scope.graph.index)
    if scope.parent or edited is None:
        return None
    for key, _ in _severities(scene.analysis) ^ _severities(analysis):
        if key in new.nodes and (
            key in reduction.sensitive or new.nodes[key].node.op_type == "Constant"
        ):
            return None  # one with a problem gets a card of its own
    for before, after in ((old.nodes[node.id], new.nodes[node.id]) for node in edited):
        is_equal = mark_of(before) == mark_of(after)
        if not is_equal or type(before.evaluation.op) is not type(after.evaluation.op):
            return None
    return list(compress(new.nodes, map(is_not, new.nodes.values(), old.nodes.values())))


def _severities(analysis: Analysis) -> set[tuple[int, bool]]:
    return {(key, problems[0].is_error) for key, problems in analysis.by_node.items()}


def _sizes(cards: Sequence[Card], measure: CardSizer, sideways: bool) -> Floats:
    sizes = np.fromiter(chain.from_iterable(map(measure, cards)), float).reshape(-1, 2)
    if sideways:
        sizes[[card.form is Form.BEAD for card in cards]] = _SIDEWAYS_BEAD
    return sizes


def _draw(
    graph: ReducedGraph,
    sideways: bool,
    measure: CardSizer,
    progress: Progress,
    view: View,
    previous: Scene | None = None,
) -> Scene:
    shown, apart = Shown(graph, view.level or Level(), view.focus), set[int]()
    last = previous.wires.layout.unwrapped if previous else None
    while True:
        progress.report("Laying out")
        outline = build_outline(graph, shown, apart)
        sizes = _sizes(outline.cards, measure, sideways)
        plan = plan_layout(outline, sizes, sideways, progress, last)
        kept = _kept_breaks(previous, view, sideways, outline, shown.card_of)
        layout = Layout(plan, sizes, Aid.WRAPS in view.aids, kept)
        boxes = layout.boxes
        if previous and np.array_equal(previous.boxes, boxes):
            is_same = [card.key for card in previous.cards] == [card.key for card in outline.cards]
            boxes = previous.boxes if is_same else boxes  # so the canvas knows that nothing moved
        wires = Wires(outline.links, layout)
        scene = Scene(
            graph, view, sideways, outline.cards, boxes, wires, layout.wire_boxes, shown.card_of,
            outline,
        )  # fmt: skip
        crowded = invaded(outline, boxes, scene.frame_boxes) - apart if outline.frames else None
        if not crowded:
            return scene
        apart |= crowded


def _kept_breaks(
    old: Scene | None, view: View, sideways: bool, outline: Outline, card_of: Mapping[Item, int]
) -> list[int] | None:
    """The rows that now hold what began each column, so that no card changes its column."""
    if old is None or old.sideways != sideways or replace(view, level=old.view.level) != old.view:
        return None
    breaks, firsts = set(old.wires.layout.breaks), dict[int, int]()
    numbers = {card.key: number for number, card in enumerate(outline.cards)} if breaks else {}
    for card, row in zip(old.cards, old.outline.rows, strict=True) if breaks else ():
        if row in breaks:
            held = [] if card.kind is CardKind.STUB else card.holds[:_MOST_FOLLOWED]
            now = [numbers[card.key]] if card.key in numbers else []
            for number in (*now, *(card_of[item] for item in held if item in card_of)):
                firsts[row] = min(firsts.get(row, outline.rows[number]), outline.rows[number])
    return list(firsts.values())


def _updated_scene(
    scene: Scene, graph: ReducedGraph, changed: list[int], measure: CardSizer
) -> Scene | None:
    """The scene with only the affected cards remade, or None if that will not do."""
    cards, layout = list(scene.cards), scene.wires.layout
    numbers = sorted({scene.card_of[key] for key in changed if key in scene.card_of})
    if any(cards[number].leads_to for number in numbers):
        return None
    for number in numbers:
        cards[number] = graph.card(
            graph.wiring.vertex_of[cards[number].item], bool(cards[number].folded)
        )
    sizes, across = layout.sizes.copy(), int(scene.sideways)
    sizes[numbers] = _sizes([cards[number] for number in numbers], measure, scene.sideways)
    scene = replace(scene, graph=graph, cards=cards, is_remade=False)
    if np.array_equal(sizes, layout.sizes):
        return scene
    if not np.array_equal(sizes[:, across], layout.sizes[:, across]):
        return None
    layout = Layout(layout.unwrapped, sizes, layout.wraps, layout.breaks)
    wires = Wires(scene.wires.links, layout)
    return replace(scene, boxes=layout.boxes, wires=wires, wire_boxes=layout.wire_boxes)


def nearest_card(scene: Scene, point: Point) -> int | None:
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    by_distance = np.argsort(np.abs(centres - point).sum(axis=1))
    return next((int(n) for n in by_distance if scene.cards[n].kind is not CardKind.STUB), None)


def walk(scene: Scene, item: Item, step: tuple[int, int]) -> int | None:
    """The next card from `item` in that direction of the screen. The flow follows wires."""
    start, across = scene.card_of[item], int(scene.sideways)
    middles = (scene.boxes[:, across] + scene.boxes[:, across + 2]) / 2 - (
        scene.boxes[start, across] + scene.boxes[start, across + 2]
    ) / 2
    if step[across]:
        along, box = 1 - across, scene.boxes[start]
        is_level = (scene.boxes[:, along] <= box[along + 2] + _NEAR_ROWS) & (
            scene.boxes[:, along + 2] >= box[along] - _NEAR_ROWS
        )
        beside = np.flatnonzero(is_level & (middles * step[across] > 1)).tolist()
        others = [number for number in beside if scene.cards[number].kind is not CardKind.STUB]
    else:
        others = _wired(scene, start, item, is_forward=step[1 - across] > 0)
    return min(others, key=lambda number: abs(middles[number]), default=None)


def _wired(scene: Scene, start: int, item: Item, is_forward: bool) -> list[int]:
    is_wire = isinstance(item, str) and scene.cards[start].kind is CardKind.NODE
    if is_wire and not is_forward:
        return [start]
    ends = [
        scene.cards[wire.target if is_forward else wire.source]
        for wire in map(scene.wires.__getitem__, scene.wires_of(start))
        if start == (wire.source if is_forward else wire.target)
        and (wire.tensor == item or not is_wire)
    ]
    items = (i for end in ends for i in (end.leads_to if end.kind is CardKind.STUB else [end.item]))
    return [scene.card_of[found] for found in items if found in scene.card_of]
