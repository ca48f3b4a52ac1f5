"""The user's pinned cards and choice of every node, and their file in the user's data folder.

Among every node, a pin is a place. In the overview, where each level has its own layout, what
lasts is how far a card was moved.
"""

import hashlib
import json
import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from stitchboard.model.ir.records import Model, Scope
from stitchboard.model.storage.atomic import atomic_write, save_error
from stitchboard.model.storage.text_files import UnreadableFile, read_json
from stitchboard.model.storage.user_folders import data_folder
from stitchboard.views.diagram.alignment import CARD_GAP
from stitchboard.views.diagram.boxes import Boxes, overlapping
from stitchboard.views.diagram.cards import CardKind
from stitchboard.views.diagram.layout import Point
from stitchboard.views.diagram.scene import Scene

Pins = dict[Hashable, Point]  # by card key: its top left corner
_ATTACHED = (CardKind.LOOSE, CardKind.STUB)  # these go along with their node
_MOST_TRACKED_PINS = 200  # that other cards make way for, and that follow their neighbours
FORMAT, VERSION = "stitchboard-layout", 2
_FLOWS = {"down": False, "right": True}
_FARTHEST = 1e8


class Arrangement:
    def __init__(self) -> None:
        self.plain: set[int] = set()  # the graphs of which every node is drawn
        self.collapsed: dict[int, frozenset[str]] = {}  # by graph: the closed blocks of those
        self.pins: dict[tuple[int, bool], Pins] = {}  # by graph, and whether it flows sideways
        self.moves: dict[tuple[int, bool], Pins] = {}  # the same for the overview, as offsets
        self._overview_pins: dict[tuple[int, bool], Pins] = {}
        self._seen: set[Hashable] = set()

    def pins_of(self, scene: Scene) -> Pins:
        pins = self._overview_pins if scene.view.aids else self.pins
        return pins.setdefault((scene.graph_id, scene.sideways), {})

    def _moves_of(self, scene: Scene) -> Pins:
        return (
            self.moves.setdefault((scene.graph_id, scene.sideways), {}) if scene.view.aids else {}
        )

    def tidy(self, scene: Scene) -> None:
        self.pins_of(scene).clear()
        self._moves_of(scene).clear()

    def pin(self, scene: Scene, numbers: Iterable[int], by: Point = (0, 0)) -> None:
        pins = self.pins_of(scene)
        for number in numbers:
            left, top = scene.boxes[number, :2].tolist()
            pins[scene.cards[number].key] = (left + by[0], top + by[1])

    def with_attached(self, scene: Scene, offsets: dict[int, Point]) -> dict[int, Point]:
        pins, moved = self.pins_of(scene), dict(offsets)
        for number, offset in offsets.items():
            for other in scene.neighbours(number):
                if scene.cards[other].kind in _ATTACHED and scene.cards[other].key not in pins:
                    moved.setdefault(other, offset)
        return moved

    def _offsets(self, automatic: Scene) -> dict[int, Point]:
        pins = self.pins_of(automatic)
        numbers = [n for n, card in enumerate(automatic.cards) if card.key in pins] if pins else []
        corners = zip(numbers, automatic.boxes[numbers, :2].tolist(), strict=True)
        places = ((n, pins[automatic.cards[n].key], corner) for n, corner in corners)
        return {n: (pin[0] - corner[0], pin[1] - corner[1]) for n, pin, corner in places}

    def apply(self, automatic: Scene) -> Scene:
        """The scene to show. Cards that a pinned one would cover make way."""
        pinned, moves = self._offsets(automatic), self._moves_of(automatic)
        for card in automatic.cards if moves else ():
            moves.pop(card.key, None)
        moves.update((automatic.cards[number].key, by) for number, by in pinned.items())
        if not pinned:
            return automatic
        offsets, boxes = self.with_attached(automatic, pinned), automatic.boxes.copy()
        boxes[list(offsets)] += np.tile(list(offsets.values()), 2)
        for number in list(offsets)[:_MOST_TRACKED_PINS]:
            for other in overlapping(boxes, boxes[number].tolist()).tolist():
                if other != number and other not in pinned:
                    _make_way(boxes, other, automatic.sideways)
                    across, down = (boxes[other, :2] - automatic.boxes[other, :2]).tolist()
                    offsets[other] = (across, down)
        return automatic.moved(offsets)

    def carry_over(self, old: Scene | None, new: Scene) -> None:
        """Adapts the pins to a new automatic layout. Call it for each, with the one before."""
        if old is not None and old.boxes is new.boxes and old.view.aids == new.view.aids:
            return
        if old is not None and old.card_of is new.card_of and not self.pins_of(new):
            return  # the same cards
        is_same = old is not None and (old.graph_id, old.sideways) == (new.graph_id, new.sideways)
        is_edit = old is not None and is_same and old.analysis.model is not new.analysis.model
        if new.view.aids and not is_edit:
            self._pin_by_moves(new)
        elif old is not None and is_same and old.view.aids == new.view.aids and self.pins_of(new):
            self._follow_renames(old, new)
            self._follow_neighbours(old, new)
            self._place_new_cards(old, new)
        self._seen.update([card.key for card in new.cards])

    def _pin_by_moves(self, new: Scene) -> None:
        self.pins_of(new).clear()
        moves = self._moves_of(new)
        for number, card in enumerate(new.cards) if moves else ():
            if card.key in moves:
                self.pin(new, [number], moves[card.key])

    def _follow_renames(self, old: Scene, new: Scene) -> None:
        pins = self.pins_of(new)
        for kind in (CardKind.INPUT, CardKind.OUTPUT, CardKind.LOOSE):
            was, now = ({c.key: c for c in scene.cards if c.kind is kind} for scene in (old, new))
            if len(was) == len(now):
                gone, come = [k for k in was if k not in now], [k for k in now if k not in was]
                pins.update((b, pins[a]) for a, b in zip(gone, come, strict=True) if a in pins)

    def _follow_neighbours(self, old: Scene, new: Scene) -> None:
        """Shifts all pins by the median move of their guides, since a layout shifts regions.

        A pin's guide is the nearest unpinned card that stays wired to it, or else the nearest.
        """
        pins, places = self.pins_of(new), {card.key: n for n, card in enumerate(new.cards)}
        free = {
            number: places[card.key]
            for number, card in enumerate(old.cards)
            if card.key in places and card.key not in pins and card.kind not in _ATTACHED
        }
        everywhere = np.array(list(free))

        def shift(number: int) -> list[float]:
            key = old.cards[number].key
            wired = new.neighbours(places[key]) if key in places else set()
            kept = [other for other in sorted(old.neighbours(number)) if free.get(other) in wired]
            guides = np.array(kept) if kept else everywhere
            guide = guides[np.abs(old.boxes[guides, :2] - pins[key]).sum(axis=1).argmin()]
            return list(map(float, new.boxes[free[guide], :2] - old.boxes[guide, :2]))

        shown = [number for number, card in enumerate(old.cards) if card.key in pins]
        if free and shown:
            across, down = map(
                median_low, zip(*map(shift, shown[:_MOST_TRACKED_PINS]), strict=True)
            )
            pins.update({key: (x + across, y + down) for key, (x, y) in pins.items()})

    def _place_new_cards(self, old: Scene, new: Scene) -> None:
        """Pins each new card that is wired to a pinned one next to it."""
        pins, offsets = self.pins_of(new), self._offsets(new)
        for number, card in enumerate(new.cards):
            if card.key in self._seen or card.key in pins or card.kind in _ATTACHED:
                continue
            if isinstance(card.item, int) and card.item in old.card_of:
                continue  # it has only come out of a block
            if anchors := sorted(offsets.keys() & new.neighbours(number)):
                moves = [*offsets.values(), offsets[anchors[0]]]
                boxes = new.boxes[[*offsets, number]] + np.tile(moves, 2)
                _make_way(boxes, len(offsets), new.sideways)
                pins[card.key] = (float(boxes[-1, 0]), float(boxes[-1, 1]))


def _make_way(boxes: Boxes, number: int, sideways: bool) -> None:
    """Slides a box across the flow, the shorter way, until it overlaps no other."""
    axis, start = int(sideways), boxes[number].copy()

    def slid(forwards: bool) -> Boxes:
        boxes[number] = start
        while len(found := overlapping(boxes, boxes[number].tolist())) > 1:
            others, own = boxes[found[found != number]], boxes[number]
            ahead = others[:, axis + 2].max() + CARD_GAP - own[axis]
            own[axis::2] += ahead if forwards else others[:, axis].min() - CARD_GAP - own[axis + 2]
        return np.array(boxes[number])

    boxes[number] = min(slid(True), slid(False), key=lambda box: abs(box[axis] - start[axis]))


def arrangement_path(model_path: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(os.path.realpath(model_path))).hexdigest()
    return data_folder() / "layouts" / f"{digest[:32]}.json"


def _stored_key(scope: Scope, key: Hashable) -> str | None:
    """A card's key in the file, or None for a node that is not in the saved model."""
    if isinstance(key, tuple):
        return f"{key[0]}:{key[1]}"
    place = scope.graph.index.position.get(key) if isinstance(key, int) else None
    return None if place is None else f"node:{scope.label(scope.graph.nodes[place])}"


def _stored_pins(arrangement: Arrangement, graph_id: int) -> dict[str, Pins]:
    """A graph's pins and moves, by their names in the file."""
    return {
        prefix + flow: kept.setdefault((graph_id, sideways), {})
        for prefix, kept in (("", arrangement.pins), ("moved_", arrangement.moves))
        for flow, sideways in _FLOWS.items()
    }


def write_arrangement(arrangement: Arrangement, model: Model, model_path: Path) -> None:
    """Stores an arrangement under the names in `model`, which must be the saved snapshot."""
    graphs: dict[str, dict[str, object]] = {}
    for graph_id, scope in model.scopes.items():
        entry: dict[str, object] = {"collapsed": sorted(arrangement.collapsed.get(graph_id, ()))}
        entry["every_node"] = graph_id in arrangement.plain
        for flow, pins in _stored_pins(arrangement, graph_id).items():
            named = ((_stored_key(scope, key), corner) for key, corner in pins.items())
            entry[flow] = {name: [round(x, 1), round(y, 1)] for name, (x, y) in named if name}
        if any(entry.values()):
            graphs[scope.prefix] = entry
    path = arrangement_path(model_path)
    try:
        if not graphs:
            if path.exists():
                path.unlink()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise save_error(path, cause) from cause
    document = {"format": FORMAT, "version": VERSION, "model": str(model_path), "graphs": graphs}
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(document) + "\n", "utf-8")


def read_arrangement(model: Model, model_path: Path) -> Arrangement:
    """The stored arrangement. What cannot be read is left to the automatic layout."""
    arrangement = Arrangement()
    try:
        document = read_json(arrangement_path(model_path))
    except UnreadableFile:
        return arrangement
    match document:
        case {"format": form, "version": 1 | 2, "graphs": dict(graphs)} if form == FORMAT:
            for scope in model.scopes.values():
                if isinstance(entry := graphs.get(scope.prefix), dict):
                    _read_graph(arrangement, scope, entry)
    return arrangement


def _read_graph(arrangement: Arrangement, scope: Scope, entry: dict[str, Any]) -> None:
    graph = scope.graph
    if isinstance(collapsed := entry.get("collapsed"), list) and collapsed:
        arrangement.collapsed[graph.id] = frozenset(map(str, collapsed))
    stored = _stored_pins(arrangement, graph.id)
    named = graph.nodes if any(map(entry.get, stored)) else ()
    ids = {scope.label(node): node.id for node in reversed(named)}
    for flow, pins in stored.items():
        for name, corner in entry[flow].items() if isinstance(entry.get(flow), dict) else ():
            kind, _, label = name.partition(":")
            match corner:
                case [int() | float() as x, int() | float() as y] if (
                    abs(x) < _FARTHEST and abs(y) < _FARTHEST and (kind != "node" or label in ids)
                ):
                    pins[ids[label] if kind == "node" else (kind, label)] = (x, y)
    # Version 1 knew no overview, so its places are those among every node.
    is_arranged = any(arrangement.pins[graph.id, sideways] for sideways in _FLOWS.values())
    if entry.get("every_node", is_arranged or graph.id in arrangement.collapsed) is True:
        arrangement.plain.add(graph.id)
