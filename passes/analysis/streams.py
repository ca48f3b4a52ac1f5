"""Checks along the wires between hardware layers."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from math import ceil

from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import Assignment, RunPass, SetAttributes
from stitchboard.model.ir.index import GraphIndex
from stitchboard.model.ir.records import AttributeKind, Node, Scope
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.support.progress import paced
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import NodeAnalysis

_INSERT_CONVERTERS = Fix("Insert converters", RunPass("insert-converters"))
_SIZE_FIFOS = Fix("Size FIFOs", RunPass("size-fifos"))
SHALLOW = 2  # every layer's ports hold this many beats without a FIFO


def check_streams(
    scope: Scope, nodes: Mapping[int, NodeAnalysis], among: Iterable[int]
) -> dict[int, tuple[Diagnostic, ...]]:
    """The stream faults, by node id, of the layers whose ids are `among`."""
    wires, found = _Wires(scope, nodes), {}
    for result in map(nodes.__getitem__, paced(among)):
        layer, node = result.evaluation.op, result.node
        if layer and isinstance(layer, Layer) and (faults := list(wires.check(node, layer))):
            found[node.id] = tuple(replace(f, node=node.id, graph=scope.graph.id) for f in faults)
    return found


def checked_against(
    index: GraphIndex, nodes: Mapping[int, NodeAnalysis], changed: Collection[int]
) -> set[int]:
    """The nodes whose stream checks look at any of `changed`, and those themselves."""
    pending, reached = [nodes[key].node for key in changed], set(changed)
    feeding = {
        index.producer[n].id for node in pending for n in index.reads(node) if n in index.producer
    }
    while pending:
        for reader in (r for name in pending.pop().outputs for r in index.consumers.get(name, ())):
            layer = nodes[reader.id].layer
            if reader.id not in reached and layer and layer.FORWARDS_STREAM:
                pending.append(reader)
            reached.add(reader.id)
    return reached | feeding | _joins_after(index, nodes, changed)


def _joins_after(
    index: GraphIndex, nodes: Mapping[int, NodeAnalysis], changed: Collection[int]
) -> set[int]:
    """The layers at which the branches through `changed` end."""
    pending, passed, joins = [nodes[key].node for key in changed], set(changed), set()
    while pending:
        for reader in (r for name in pending.pop().outputs for r in index.consumers.get(name, ())):
            if reader.id not in passed and (layer := nodes[reader.id].layer):
                passed.add(reader.id)
                if len(layer.streams_in) > 1:
                    joins.add(reader.id)
                elif len(reader.outputs) == 1:
                    pending.append(reader)
    return joins


def is_missing_adapter(fault: Diagnostic) -> bool:
    """Whether it asks for a converter or a FIFO, which a build of built-in layers adds itself."""
    return fault.code in ("stream.join", "stream.width") and fault.attribute is None


def bare_joins(scope: Scope, nodes: Mapping[int, NodeAnalysis]) -> list[Node]:
    """The layers at which branches meet that have neither FIFO nodes nor depths."""
    wires = _Wires(scope, nodes)
    return [r.node for r in nodes.values() if r.layer and wires.is_bare_join(r.node, r.layer)]


class _Wires:
    def __init__(self, scope: Scope, nodes: Mapping[int, NodeAnalysis]) -> None:
        self._scope = scope
        self._index = scope.graph.index
        self._nodes = nodes
        self._is_main = scope.parent is None and scope.function is None

    def _source(self, node: Node, port: int) -> tuple[Node, Layer] | None:
        """The layer that feeds an input, unless its folding is already at fault."""
        producer = self._index.producer.get(node.inputs[port]) if port < len(node.inputs) else None
        layer = producer and self._nodes[producer.id].layer
        return (producer, layer) if producer and layer and layer.is_folded_legally else None

    def check(self, node: Node, layer: Layer) -> Iterator[Diagnostic]:
        yield from self._check_forks(node)
        if layer.is_folded_legally:
            misordered = list(self._check_window(node, layer))
            yield from misordered or self._check_widths(node, layer)
        if self.is_bare_join(node, layer):
            message = (
                "Branches meet here with neither FIFO nodes nor depths, so FINN's layers may "
                "deadlock. Size the FIFOs before FINN builds this. The built-in layers get safe "
                "depths by themselves."
            )
            yield warning("stream.join", message, fix=_SIZE_FIFOS if self._is_main else None)

    def is_bare_join(self, node: Node, layer: Layer) -> bool:
        if len(node.inputs) < 2 or len(layer.streams_in) < 2:
            return False
        branches = [self._branch(node, stream.port) for stream in layer.streams_in]
        # Streams that come straight from outside can wait there.
        can_block = sum(is_inner for is_inner, _ in branches) > 1
        return can_block and not any(has_fifo for _, has_fifo in branches)

    def _branch(self, node: Node, port: int) -> tuple[bool, bool]:
        """Whether the way to an input begins at a fork or a join, and whether it has a FIFO."""
        has_fifo, passed = _asks_for_fifo(node, IN_DEPTHS, port), {node.id}
        while port < len(node.inputs) and (maker := self._index.producer.get(node.inputs[port])):
            layer = self._nodes[maker.id].layer
            if layer is None or maker.id in passed:
                break
            has_fifo |= isinstance(layer, Fifo)
            has_fifo |= _asks_for_fifo(maker, OUT_DEPTHS, maker.outputs.index(node.inputs[port]))
            if len(maker.outputs) > 1 or len(layer.streams_in) != 1:
                return True, has_fifo
            has_fifo |= _asks_for_fifo(maker, IN_DEPTHS, 0)
            node, port = maker, layer.streams_in[0].port
            passed.add(node.id)
        return False, has_fifo

    def _check_forks(self, node: Node) -> Iterator[Diagnostic]:
        for name in node.outputs:
            readers = self._index.consumers.get(name, [])
            if len(readers) > 1 and any(self._nodes[reader.id].layer for reader in readers):
                message = (
                    f"The stream {name} has {len(readers)} consumers "
                    f"({listing(map(self._scope.label, readers), 4)}), but may have only one. "
                    "A fork needs a DuplicateStreams layer."
                )
                yield error("stream.fork", message, tensor=name)

    def _check_widths(self, node: Node, layer: Layer) -> Iterator[Diagnostic]:
        for stream in layer.streams_in:
            source = self._source(node, stream.port)
            if source is None:
                continue
            producer, feeding = source
            sent = dict(zip(producer.outputs, feeding.streams_out, strict=False))
            incoming = sent.get(node.inputs[stream.port])
            if incoming is None:
                continue
            if feeding.SEES_ONLY_BITS or layer.SEES_ONLY_BITS:
                fits = ceil(incoming.width / 8) == ceil(stream.width / 8)  # ports are whole bytes
            else:
                fits = incoming.per_beat == stream.per_beat  # unequal datatypes are another fault
            if not fits and isinstance(layer, WidthConverter):
                yield warning(
                    "stream.width",
                    f"inWidth={stream.width}, but the stream from {self._scope.label(producer)} "
                    f"is {plural(incoming.width, 'bit')} wide.",
                    attribute="inWidth",
                    fix=_set(node, "inWidth", incoming.width),
                )
            elif not fits:
                message = (
                    f"The stream from {self._scope.label(producer)} is "
                    f"{plural(incoming.width, 'bit')} wide, but this layer reads {stream.width:,}. "
                    "It needs a width converter, which FINN inserts before stitching."
                )
                fix = _INSERT_CONVERTERS if self._is_main else None
                yield warning("stream.width", message, tensor=node.inputs[stream.port], fix=fix)

    def _check_window(self, node: Node, layer: Layer) -> Iterator[Diagnostic]:
        """Faults in the order of a window's elements, which no converter can mend."""
        if layer.window_in is None:
            return
        source, passed = self._source(node, 0), set()
        while source and source[1].FORWARDS_STREAM and source[0].id not in passed:
            passed.add(source[0].id)
            source = self._source(source[0], 0)
        if source and source[1].window_out:
            yield from window_faults(source[0], self._scope.label(source[0]), source[1], layer)


def window_faults(node: Node, name: str, sender: Layer, reader: Layer) -> Iterator[Diagnostic]:
    """Faults in the order of the elements between a window, which is `node`, and its reader."""
    sent, read = sender.window_out, reader.window_in
    if sent is None or read is None:
        return
    if not read.is_depthwise:
        if sent.is_depthwise and sent.taps > 1 and sent.lanes != sent.channels:
            message = f"The window {name} needs depthwise=0 to feed this layer."
            yield error("stream.depthwise", message, fix=_set_window(node, "depthwise", 0))
    elif sent.is_depthwise and sent.lanes != read.lanes:
        yield error(
            "stream.depthwise",
            f"{read.lanes_attribute}={read.lanes} must equal {sent.lanes_attribute}={sent.lanes} "
            f"of the depthwise window {name}, or the values arrive in the wrong order.",
            attribute=read.lanes_attribute,
            fix=_set_window(node, sent.lanes_attribute, read.lanes),
        )
    elif not sent.is_depthwise and sent.taps > 1 and read.lanes != read.channels:
        message = f"The window {name} needs depthwise=1 to feed this layer."
        yield error("stream.depthwise", message, fix=_set_window(node, "depthwise", 1))
    if read.taps_per_beat > 1 and not sent.is_parallel:
        yield error(
            "stream.parallel-window",
            f"{read.taps_attribute}={read.taps_per_beat} needs {sent.taps_attribute}=1 on the "
            f"window {name}.",
            attribute=read.taps_attribute,
            fix=_set_window(node, sent.taps_attribute, 1),
        )


def stated_depth(node: Node, attribute: str, port: int) -> int:
    """A port's entry in inFIFODepths or outFIFODepths. A faulty one reads as the default."""
    stored = node.attribute(attribute)
    depths = node.get(attribute, ()) if stored and stored.kind is AttributeKind.INTS else ()
    return max([SHALLOW, *depths[port : port + 1]])


def _asks_for_fifo(node: Node, attribute: str, port: int) -> bool:
    return stated_depth(node, attribute, port) > SHALLOW


def _set(node: Node, attribute: str, value: int, whose: str = "") -> Fix:
    edit = SetAttributes((Assignment(node.id, attribute, value),))
    return Fix(f"Set {whose}{attribute}={value}", edit)


def _set_window(window: Node, attribute: str, value: int) -> Fix:
    return _set(window, attribute, value, "the window's ")
