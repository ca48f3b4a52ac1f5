"""The order in which FINN stores nodes, and so numbers them. Its configs go by those numbers.

After each step FINN sorts the nodes by their distance from the inputs, and keeps the order among
equals. A converter or a FIFO lengthens a branch, so the order changes when they are inserted.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from stitchboard.model.ir.records import Graph, Node
from stitchboard.passes.hardware.fifos_and_converters import link_streams
from stitchboard.passes.hardware.streams import Design, End, Link

T = TypeVar("T", bound=Hashable)


def _by_distance(items: Sequence[T], sources: Callable[[T], Iterable[T]]) -> list[T]:
    """The items, of which each must come after its sources, as FINN sorts them."""
    distances: dict[T, int] = {}
    for item in items:
        distances[item] = 1 + max((distances.get(source, 0) for source in sources(item)), default=0)
    return sorted(items, key=distances.__getitem__)


def in_finn_order(graph: Graph) -> list[Node]:
    producers = graph.index.producer
    return _by_distance(
        graph.index.order, lambda node: (producers[n] for n in node.inputs if n in producers)
    )


class FifoPlace(NamedTuple):
    """Where FINN puts a FIFO. An end is None at a converter and at a port of the design."""

    source: End | None
    sink: End | None
    is_at_port: bool = False


@dataclass(eq=False)
class _Block:
    """A layer, a converter or a FIFO."""

    sources: list["_Block"] = field(default_factory=list)
    sent: list["_Wire"] = field(default_factory=list)  # to other blocks, by port
    fifo: FifoPlace | None = None


class _Wire(NamedTuple):
    reader: _Block
    source: End | None
    sink: End | None
    needs_converter: bool = False


def fifo_places(design: Design) -> list[FifoPlace]:
    """The FIFOs that FINN's builder gives a design which has none, by their numbers."""
    layers = [s for n in in_finn_order(design.graph) if (s := design.stages.get(n.id))]
    blocks = {stage: _Block() for stage in layers}
    for link in sorted(design.links, key=lambda link: link.source.port if link.source else 0):
        if link.source and link.sink:
            sender, reader = blocks[link.source.stage], blocks[link.sink.stage]
            sender.sent.append(_Wire(reader, link.source, link.sink, _changes_width(link)))
            reader.sources.append(sender)
    order = _sorted(_inserted(list(blocks.values()), _converter_on))
    order = _inserted(order, _fifo_on)
    place = design.graph.index.position
    for end in sorted(design.inputs, key=lambda end: place[end.stage.node.id]):
        if not end.is_weights:
            order.insert(0, _Block(fifo=FifoPlace(None, end, is_at_port=True)))
            blocks[end.stage].sources.append(order[0])
    for end in sorted(design.outputs, key=lambda end: (place[end.stage.node.id], end.port)):
        order.append(_Block([blocks[end.stage]], fifo=FifoPlace(end, None, is_at_port=True)))
    return [block.fifo for block in _sorted(order) if block.fifo]


def _changes_width(link: Link) -> bool:
    streams = link_streams(link)
    return streams is not None and streams[0].per_beat != streams[1].per_beat


def _sorted(blocks: Sequence[_Block]) -> list[_Block]:
    return _by_distance(blocks, lambda block: block.sources)


def _converter_on(wire: _Wire) -> _Block | None:
    return _Block() if wire.needs_converter else None


def _fifo_on(wire: _Wire) -> _Block:
    return _Block(fifo=FifoPlace(wire.source, wire.sink))


def _inserted(order: Sequence[_Block], make: Callable[[_Wire], _Block | None]) -> list[_Block]:
    """The blocks with new ones on their wires. FINN puts each straight after its sender."""
    result = []
    for block in order:
        added = []
        for port, wire in enumerate(block.sent):
            if new := make(wire):
                new.sources, new.sent = [block], [_Wire(wire.reader, None, wire.sink)]
                wire.reader.sources.append(new)
                block.sent[port] = _Wire(new, wire.source, None)
                added.append(new)
        result += [block, *reversed(added)]
    return result
