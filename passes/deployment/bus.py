"""How a frame lies on the DMA's bus: each port in turn, packed densely, and in whole words."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from stitchboard.model.ops.finn.layer import Stream
from stitchboard.passes.builtin.packing import Order
from stitchboard.passes.folding.estimates import Estimate
from stitchboard.passes.hardware.streams import Design, stream_in
from stitchboard.passes.rtl.stream_orders import stream_orders


class BusPort(NamedTuple):
    """One of the design's own streams."""

    tensor: str
    stream: Stream
    order: Order
    repeats: int  # of the stream's frame in one of the model's, which may be a batch
    bus_bits: int

    @property
    def beats(self) -> int:
        return self.repeats * self.stream.beats

    @property
    def bits(self) -> int:
        return self.beats * self.stream.width

    @property
    def words(self) -> int:
        return -(-self.bits // self.bus_bits)


@dataclass(frozen=True)
class Bus:
    bits: int
    inputs: tuple[BusPort, ...]
    outputs: tuple[BusPort, ...]
    layer_cycles: int  # for a frame, as estimated for the slowest layer
    latency_cycles: int  # as estimated along the longest path
    serial_cycles: int  # if one layer worked at a time

    @property
    def request_words(self) -> int:
        return sum(port.words for port in self.inputs)

    @property
    def reply_words(self) -> int:
        return sum(port.words for port in self.outputs)

    @property
    def word_cycles(self) -> int:
        """The cycles that the bus needs for a frame. Both directions move at once."""
        return max(self.request_words, self.reply_words)

    @property
    def cycles(self) -> int:
        return max(self.layer_cycles, self.word_cycles)

    @property
    def most_cycles(self) -> int:
        """The cycles for a frame that no working design exceeds."""
        return 2 * (self.serial_cycles + self.request_words + self.reply_words)


def plan_bus(design: Design, bits: int) -> Bus:
    orders, estimate = stream_orders(design), Estimate(design)

    def port(tensor: str, stream: Stream) -> BusPort:
        size = design.analysis.main.tensor(tensor).size or 0
        return BusPort(tensor, stream, orders[tensor], max(size // prod(stream.shape), 1), bits)

    inputs = [port(e.input_tensor, stream_in(e.stage.layer, e.port)) for e in design.inputs]
    outputs = [port(e.output_tensor, e.stage.layer.streams_out[e.port]) for e in design.outputs]
    repeats = max(item.repeats for item in (*inputs, *outputs))
    cycles = [
        repeats
        * max(layer.cycles or 0, *(s.beats for s in (*layer.streams_in, *layer.streams_out)))
        for layer in (stage.layer for stage in design.stages.values())
    ]
    latency = repeats * estimate.critical_path
    return Bus(bits, (*inputs,), (*outputs,), max(cycles), latency, sum(cycles) + 64 * len(cycles))
