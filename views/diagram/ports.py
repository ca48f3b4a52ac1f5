"""The ports of cards, the ends of wires, and the edit that a dragged wire would make."""

from dataclasses import replace
from typing import NamedTuple

from stitchboard.model.ir.edits import Connect, Redirect
from stitchboard.model.ir.facts import UNKNOWN
from stitchboard.model.ir.reach import cyclic_sources, is_defined, upstream
from stitchboard.model.ir.records import Graph, Node
from stitchboard.model.ops.registry import Registry
from stitchboard.passes.analysis.evaluation import Evaluator
from stitchboard.passes.edits.structure.connections import cycle_reason
from stitchboard.passes.edits.structure.signatures import signature_of
from stitchboard.views.diagram.cards import CardKind
from stitchboard.views.diagram.layout import Point
from stitchboard.views.diagram.scene import Scene

_GAP, _INSET = 17.0, 8.0
_MOST_BESIDE = 8
_MOST_INPUTS = 64  # further ones are reached through the Connect dialog


class Port(NamedTuple):
    card: int
    at: Point
    is_output: bool
    name: str
    tensor: str  # empty for an input that is left out
    number: int = 0  # among a node's inputs
    is_open: bool = False  # an input that nothing feeds
    readers: tuple[int, ...] = ()  # of a card of several nodes: those that read this input


class WireEnds(NamedTuple):
    """A tensor and some of its users, in the order in which edits take them."""

    tensor: str
    readers: tuple[int, ...] = ()
    to_output: bool = False


def all_ends(graph: Graph, tensor: str) -> WireEnds:
    readers = dict.fromkeys(node.id for node in graph.index.consumers.get(tensor, ()))
    return WireEnds(tensor, tuple(readers), tensor in graph.index.output_names)


def wire_ends(scene: Scene, number: int) -> WireEnds:
    wire = scene.wires[number]
    target, every = scene.cards[wire.target], all_ends(scene.scope.graph, wire.tensor)
    reached = set(target.leads_to or target.selects)
    readers = tuple(key for key in every.readers if key in reached)
    return WireEnds(wire.tensor, readers, every.to_output and wire.tensor in reached)


def ports_of(scene: Scene, number: int) -> list[Port]:
    """A card's ports. A wired one lies where its wire ends, and the others in the room left."""
    card, scope = scene.cards[number], scene.scope
    if card.kind is CardKind.NODE and len(card.selects) > 1:
        return [] if scene.sample_around(number) else _outer_ports(scene, number)
    if card.kind is CardKind.STUB or len(card.selects) > 1:
        return []
    if isinstance(card.item, str):
        is_output = card.kind is CardKind.INPUT
        at = _places(scene, number, is_output, [card.item])[0]
        is_open = not is_defined(scope, card.item)
        return [Port(number, at, is_output, card.item, card.item, 0, is_open)]
    result = scene.analysis.graphs[scene.graph_id].nodes[card.item]
    node = result.node
    signature = signature_of(scene.analysis.model, result.definition, node)
    inputs = [
        node.inputs[p] if p < len(node.inputs) else "" for p in signature.ports(node)[:_MOST_INPUTS]
    ]
    outputs = [name for name in node.outputs if name]
    ports = [
        Port(number, at, False, signature.name(port), name, port, not is_defined(scope, name))
        for port, (name, at) in enumerate(
            zip(inputs, _places(scene, number, False, inputs), strict=True)
        )
    ]
    places = _places(scene, number, True, outputs)
    if outputs and (end := scene.unused_end(number)):
        places[0] = end
    leaving = zip(outputs, places, strict=True)
    return ports + [Port(number, at, True, name, name) for name, at in leaving]


def _outer_ports(scene: Scene, number: int) -> list[Port]:
    """The ports of a closed block or a tag: one for each tensor that enters, or leaves by wire."""
    card, scope = scene.cards[number], scene.scope
    links = [scene.wires.links[wire] for wire in scene.wires_of(number)]
    entering = [tensor for _, target, tensor in links if target == number]
    if card.block:
        entering += [tensor for _, tensor in scene.graph.tree.blocks[card.block].reads]
    entering = list(dict.fromkeys(entering))[:_MOST_BESIDE]
    leaving = list(dict.fromkeys(tensor for source, _, tensor in links if source == number))
    ports = []
    for name, at in zip(entering, _places(scene, number, False, entering), strict=True):
        every = all_ends(scope.graph, name).readers
        if readers := tuple(key for key in every if scene.card_of.get(key) == number):
            ports.append(
                Port(number, at, False, name, name, 0, not is_defined(scope, name), readers)
            )
    places = zip(leaving, _places(scene, number, True, leaving), strict=True)
    return ports + [Port(number, at, True, name, name) for name, at in places]


def _places(scene: Scene, number: int, is_output: bool, tensors: list[str]) -> list[Point]:
    across, box = int(scene.sideways), scene.boxes[number].tolist()
    low, high, edge = box[across], box[across + 2], box[1 - across + 2 * is_output]
    wires = (scene.wires[wire] for wire in scene.wires_of(number))
    wired = {
        wire.tensor: wire.route[0 if is_output else -1][across]
        for wire in wires
        if number == (wire.source if is_output else wire.target)
    }
    spots = [wired.pop(name, None) for name in tensors]
    taken, middle = [spot for spot in spots if spot is not None], (low + high) / 2
    # Onwards from the middle, then backwards; beside the card once its side is full.
    steps = range(int((high - middle - _INSET) / _GAP) + 1)
    room = [middle + step * _GAP for step in (*steps, *(-step for step in steps[1:]))]
    room += [high + step * _GAP for step in range(1, _MOST_BESIDE + 1)]
    free = (spot for spot in room if all(abs(spot - other) > 13 for other in taken))
    filled = (next(free, room[-1]) if spot is None else spot for spot in spots)
    return [(edge, spot) if scene.sideways else (spot, edge) for spot in filled]


class ConnectionVerdict(NamedTuple):
    """An edit and any objection. A misfit, which a later edit may mend, is allowed; a cycle not."""

    edit: Connect | Redirect
    objection: str = ""
    is_cycle: bool = False


class ConnectionPreview:
    def __init__(self, scene: Scene, start: Port) -> None:
        self.start = start
        self._scene = scene
        self._scope = scope = scene.scope
        self._found = scene.analysis.graphs[scene.graph_id]
        registry = Registry.of(scene.analysis.model, scope, scene.analysis.old_dialect)
        self._evaluator = Evaluator(registry)
        self._verdicts: dict[Port, ConnectionVerdict] = {}
        # One walk for the whole drag: the nodes, or the tensors, that would close a cycle.
        self._barred: set[int | str] = set()
        if not start.is_output:
            self._barred.update(cyclic_sources(scope, self._readers(start)))
        elif maker := scope.graph.index.producer.get(start.tensor):
            self._barred.update(upstream(scope.graph, [maker]))

    def _readers(self, sink: Port) -> list[Node]:
        item = self._scene.cards[sink.card].item
        if isinstance(item, int):
            return [self._found.nodes[key].node for key in sink.readers or (item,)]
        return self._scope.graph.index.consumers.get(item, []) if sink.is_open else []

    def verdict(self, end: Port) -> ConnectionVerdict:
        """The verdict on a drop at `end`: an input if the start is an output, and vice versa."""
        if end not in self._verdicts:
            source, sink = (self.start, end) if self.start.is_output else (end, self.start)
            self._verdicts[end] = self._judge(source.tensor, sink)
        return self._verdicts[end]

    def _judge(self, source: str, sink: Port) -> ConnectionVerdict:
        card, readers = self._scene.cards[sink.card], self._readers(sink)
        edit: Connect | Redirect
        if card.kind is CardKind.NODE and not sink.readers:
            edit, port = Connect(readers[0].id, sink.number, source), sink.number
        else:
            to_output = not sink.readers and all_ends(self._scope.graph, sink.tensor).to_output
            ids = tuple(dict.fromkeys(node.id for node in readers))
            edit = Redirect(self._scene.graph_id, sink.tensor, source, ids, to_output)
            readers = sorted(readers, key=lambda node: sink.tensor not in node.inputs)
            port = (*readers[0].inputs, sink.tensor).index(sink.tensor) if readers else 0
        for reader in readers:
            if reader.id in self._barred or source in self._barred:
                return ConnectionVerdict(
                    edit, cycle_reason(self._scope, source, reader), is_cycle=True
                )
        return ConnectionVerdict(edit, self._misfit(readers[0], port, source) if readers else "")

    def _misfit(self, node: Node, port: int, source: str) -> str:
        names = [*node.inputs, *[""] * (port + 1 - len(node.inputs))]
        names[port] = source
        facts = tuple(self._found.tensor(name) if name else UNKNOWN for name in names)
        found = self._evaluator.evaluate(replace(node, inputs=tuple(names)), facts).diagnostics
        faults = (d for d in found if d.is_error and d.code.startswith(("shape.", "datatype.")))
        return next((fault.message for fault in faults), "")
