"""A model's hardware as blocks and wires, with the converters and FIFOs that the model lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from stitchboard.model.ir.datatypes import BINARY
from stitchboard.model.ir.records import Node
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import Stream
from stitchboard.model.ops.finn.stream_adapters import Fifo, WidthConverter
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.layers.routing import converter, fifo
from stitchboard.passes.builtin.packing import Order
from stitchboard.passes.hardware.fifos_and_converters import (
    FifoSite,
    with_converter,
    with_fifos,
)
from stitchboard.passes.hardware.join_depths import ring_tensors, safe_depths
from stitchboard.passes.hardware.streams import Design, End, Link, Stage, stream_in
from stitchboard.passes.rtl.modules import layer_module
from stitchboard.passes.rtl.names import identifier
from stitchboard.passes.rtl.preflight import require_buildable
from stitchboard.passes.rtl.stream_orders import stream_orders


class StreamWire(NamedTuple):
    tensor: str
    stream: Stream
    order: Order


class DepthSlot(NamedTuple):
    """An entry of a layer's inFIFODepths or outFIFODepths."""

    node: Node
    attribute: str
    position: int
    length: int

    @property
    def stated(self) -> int | None:
        depths = self.node.get(self.attribute, ())
        return int(depths[self.position]) if self.position < len(depths) else None


@dataclass(frozen=True)
class Block:
    name: str  # a Verilog identifier
    label: str
    module: Module
    inputs: tuple[int, ...]  # wire numbers
    outputs: tuple[int, ...]
    node: int  # the layer, or for an added block the layer that it serves
    is_added: bool = False
    slots: tuple[DepthSlot, ...] = ()  # where the layers on either side state a FIFO's depth

    @property
    def is_fifo(self) -> bool:
        return self.module.name == "sb_fifo"

    @property
    def depth(self) -> int:
        return cast(int, self.module.parameters["DEPTH"])


@dataclass(frozen=True)
class Netlist:
    design: Design
    wires: list[StreamWire] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)  # producers first
    inputs: list[int] = field(default_factory=list)  # wire numbers, in the design's order
    outputs: list[int] = field(default_factory=list)

    @property
    def fifos(self) -> list[Block]:
        return [block for block in self.blocks if block.is_fifo]

    @property
    def layers(self) -> list[Block]:
        """The model's own layers, other than its FIFOs."""
        return [block for block in self.blocks if not block.is_added and not block.is_fifo]


def build_netlist(analysis: Analysis, progress: Progress) -> Netlist:
    """The netlist of the main graph's layers. Raises NotBuildable."""
    require_buildable(analysis)
    return _Builder(analysis).build(progress)


def _bits(stream: Stream) -> Stream:
    """The stream as wires see it, where only its width counts."""
    return Stream((stream.beats * stream.width,), BINARY, stream.width)


def _slots(source: End | None, sink: End | None) -> tuple[DepthSlot, ...]:
    """The entries in which these ends state the depth of a FIFO beside them."""
    slots = []
    if sink is not None:
        inputs = sink.stage.inputs
        slots.append(DepthSlot(sink.stage.node, IN_DEPTHS, inputs.index(sink), len(inputs)))
    if source is not None:
        count = len(source.stage.outputs)
        slots.append(DepthSlot(source.stage.node, OUT_DEPTHS, source.port, count))
    return tuple(slots)


def fifo_depth(site: FifoSite, burst: int, safe: int | None) -> int:
    """The depth of an added FIFO, given its reader's `input_burst` and what a join needs."""
    slots, least = _slots(site.source, site.sink), 0
    if site.sink is not None:
        least = safe or (burst if slots[0].stated is None else 0)
    return max(SHALLOW, least, *(slot.stated or 0 for slot in slots))


def widens(module: Module) -> bool:
    sizes = module.parameters
    return module.name == "sb_converter" and sizes["OUT_WIDTH"] == sizes["COMMON_WIDTH"]


def as_spare(fifo: Module) -> Module:
    return fifo._replace(parameters=fifo.parameters | {"SPARE": True})


def _mark_spare_fifos(netlist: Netlist) -> None:
    """Marks the FIFOs that become wires at the least depth: those at an input of the design, and
    those before a converter that widens, which takes a beat in every cycle by itself."""
    blocks, in_rings = netlist.blocks, ring_tensors(netlist.design)
    readers = {wire: block for block in blocks for wire in block.inputs}
    for number, block in enumerate(blocks):
        reader = readers.get(block.outputs[0]) if block.is_fifo else None
        if reader is None or len(reader.outputs) != 1:
            continue
        if netlist.wires[block.inputs[0]].tensor in in_rings:
            continue
        if widens(reader.module) or block.inputs[0] in netlist.inputs:
            blocks[number] = replace(block, module=as_spare(block.module))


class _Builder:
    def __init__(self, analysis: Analysis) -> None:
        self._design = design = Design(analysis, as_written=True)
        self._orders = stream_orders(design)
        self._safe_depths = safe_depths(design)
        self._netlist = Netlist(design)
        self._entries: dict[End, int] = {}
        self._wire_from: dict[End, int] = {}
        self._block_of: dict[int, int] = {}

    def build(self, progress: Progress) -> Netlist:
        design, netlist = self._design, self._netlist
        for done, stage in enumerate(design.stages.values()):
            progress.report("Generating Verilog", done / len(design.stages))
            self._add_layer(stage, [self._lead_in(end) for end in stage.inputs])
        for sink, source in design.sources.items():
            if source.output_width == sink.input_width:
                self._note_neighbour(source, sink)
        netlist.inputs.extend(self._entries[end] for end in design.inputs)
        for end in design.outputs:
            wire, link = self._wire_from[end], Link(end, None, (end.output_tensor,))
            netlist.outputs.append(self._add_adapters(link, wire, netlist.wires[wire].stream))
        _mark_spare_fifos(netlist)
        return netlist

    def _wire(self, tensor: str, stream: Stream) -> int:
        self._netlist.wires.append(StreamWire(tensor, stream, self._orders[tensor]))
        return len(self._netlist.wires) - 1

    def _name(self, text: str) -> str:
        return f"u{len(self._netlist.blocks)}_{identifier(text)}"

    def _add_layer(self, stage: Stage, taken: Sequence[int]) -> None:
        node, layer, blocks = stage.node, stage.layer, self._netlist.blocks
        module = layer_module(stage.result)
        for end in stage.outputs:
            self._wire_from[end] = self._wire(end.output_tensor, layer.streams_out[end.port])
        given = tuple(self._wire_from[end] for end in stage.outputs)
        self._block_of[node.id] = len(blocks)
        name = self._name(stage.label)
        blocks.append(Block(name, stage.label, module, tuple(taken), given, node.id))

    def _lead_in(self, sink: End) -> int:
        """The wire that reaches an input, after its adapters."""
        source, taken = self._design.sources.get(sink), stream_in(sink.stage.layer, sink.port)
        if source is None:
            self._entries[sink] = self._wire(sink.input_tensor, taken)
        wire = self._entries[sink] if source is None else self._wire_from[source]
        return self._add_adapters(Link(source, sink, (sink.input_tensor,)), wire, taken)

    def _add_adapters(self, link: Link, wire: int, taken: Stream) -> int:
        """Gives a link a FIFO, or a converter with one on each side. Returns the last wire."""
        stream = self._netlist.wires[wire].stream
        converters = with_converter(link, _bits(stream), _bits(taken))
        adapters = with_fifos(link, converters, _bits(stream), self._depth_at)
        for place, (layer, _) in enumerate(adapters):
            sink = link.sink if place == len(adapters) - 1 else None
            slots: tuple[DepthSlot, ...] = ()
            if isinstance(layer, WidthConverter):
                module, stream = converter(layer.in_width, layer.out_width), taken
                role, stage = "Converter before", link.stages[-1]
            else:
                module = fifo(stream.width, layer.depth)
                slots = _slots(None if place else link.source, sink)
                role, stage = "FIFO after", link.stages[0]
                if sink is not None:
                    port = f" input {sink.port} of" if len(sink.stage.inputs) > 1 else ""
                    role, stage = f"FIFO before{port}", sink.stage
            before, wire = wire, self._wire(link.tensors[0], stream)
            label, key = f"{role} {stage.label}", stage.node.id
            block = Block(self._name(label), label, module, (before,), (wire,), key, True, slots)
            self._netlist.blocks.append(block)
        return wire

    def _depth_at(self, site: FifoSite) -> int:
        burst = site.sink.stage.layer.input_burst if site.sink else 0
        return fifo_depth(site, burst, site.sink and self._safe_depths.get(site.sink))

    def _note_neighbour(self, source: End, sink: End) -> None:
        """Records that a layer beside one of the model's FIFOs states that FIFO's depth too."""
        from_fifo, to_fifo = (isinstance(end.stage.layer, Fifo) for end in (source, sink))
        if from_fifo != to_fifo:
            slots = _slots(None, sink) if from_fifo else _slots(source, None)
            stage, blocks = (source if from_fifo else sink).stage, self._netlist.blocks
            number = self._block_of[stage.node.id]
            blocks[number] = replace(blocks[number], slots=(*blocks[number].slots, *slots))
