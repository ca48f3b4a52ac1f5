"""Layers at the edge of a design: DMA engines, frame markers and checksums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, BIPOLAR
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.attributes import STRING, Attr, Values, choice, flag, size
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily, OldName
from stitchboard.model.ops.finn.layer import AXI_CONTROL, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA
from stitchboard.model.ops.finn.stream_adapters import FOLDED, NORMAL, Conduit, unfolded


class ShellBlock(Conduit):
    """A block that passes a tensor on with its shape and datatype, and has no cycle formula."""

    def count_cycles(self) -> None:
        return None

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return [inputs[0].derive(inputs[0].shape)]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs


class UntypedBlock(ShellBlock):
    SEES_ONLY_BITS = True

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        yield from self.check_operands(inputs)

    def details(self) -> Sequence[str]:
        return [f"{self.stream.width:,} bits"]


@dataclass(frozen=True)
class Dma(UntypedBlock):
    output_count = 1
    control_pin = AXI_CONTROL

    reads_memory: bool
    memory_width: int
    total_bits: int

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        bits = prod(values["numInputVectors"]) * values["NumChannels"] * values["dataType"].bits
        stream = Stream((bits,), BINARY, values["streamWidth"])
        return cls(style, stream, values["direction"] == "in", values["intfWidth"], bits)

    @property
    def streams_in(self) -> Sequence[Stream]:
        return () if self.reads_memory else [self.stream]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream] if self.reads_memory else ()

    @property
    def axi_master_width(self) -> int:
        return self.memory_width

    def right_direction(self, is_first: bool, is_last: bool) -> tuple[str, str] | None:
        if is_first if self.reads_memory else is_last:
            return None
        return "direction", "out" if self.reads_memory else "in"

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.total_bits % self.stream.width:
            message = (
                f"An IODMA moves whole words, but streamWidth={self.stream.width} does not "
                f"divide its {self.total_bits:,} bits."
            )
            yield error("layer.width", message, attribute="streamWidth")

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        tensor = inputs[0]
        if tensor.size is None or not tensor.datatype.is_integer:
            return
        bits = tensor.size * tensor.datatype.bits
        beats = self.total_bits // self.stream.width
        if not 0 <= self.total_bits - bits < 8 * max(beats, 1):  # each beat is padded to bytes
            message = (
                f"The attributes describe {self.total_bits:,} bits, but the tensor "
                f"({tensor.summary}) has {bits:,}."
            )
            yield error("layer.size", message, attribute="NumChannels")

    def details(self) -> Sequence[str]:
        return [f"{'from' if self.reads_memory else 'to'} memory, {self.stream.width:,} bits"]


@dataclass(frozen=True)
class LastMarker(UntypedBlock):
    faces_in: bool
    has_dynamic_count: bool

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        width = values["StreamWidth"]
        stream = Stream((width * values["NumIters"],), BINARY, width)
        return cls(style, stream, values["Direction"] == "in", bool(values["DynIters"]))

    @property
    def control_pin(self) -> str | None:
        return AXI_CONTROL if self.has_dynamic_count else None

    def right_direction(self, is_first: bool, is_last: bool) -> tuple[str, str] | None:
        if is_first in (is_last, self.faces_in):
            return None
        return "Direction", "out" if self.faces_in else "in"


class CheckSum(ShellBlock):
    """A checksum, which only hardware computes. That output keeps what the file records."""

    output_count = 2
    control_pin = "s_axi_checksum"

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        folded = values["folded_shape"] or (1,)
        stream = Stream(unfolded(folded), values["inputDataType"], folded[-1], "inputDataType")
        return cls(style, stream)


class Blank(Conduit):
    """A stand-in that keeps a stream's handshakes and sends zero bits, for timing simulations."""

    KEEPS_DATATYPE = FORWARDS_STREAM = False
    DEFAULT_RESOURCES = NO_FORMULA

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        per_beat = (values["folded_shape"] or (1,))[-1]
        shape = values["normal_shape"] or (1,)
        return cls(style, Stream(shape, values["dataType"], per_beat, "dataType"))

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [np.full_like(inputs[0], -1 if self.stream.datatype == BIPOLAR else 0)]


DEFINITIONS = (
    LayerFamily(
        "RemoveDataPath",
        "Keeps a stream's timing and drops its values, so that a simulation is faster.",
        Family.STREAM,
        Blank.read,
        (FOLDED, NORMAL, common.DATA_TYPE),
        abstract=False,
        hls=None,
        rtl=(),
    ),
    LayerFamily(
        "IODMA",
        "Moves a tensor between external memory and a stream.",
        Family.STREAM,
        Dma.read,
        (
            choice("direction", "in reads memory; out writes it.", "in", "out", default="in"),
            size("streamWidth", "Bits in each beat of the stream.", 32),
            size("intfWidth", "Bits in each word of the memory interface.", 32),
            common.CHANNELS,
            common.VECTORS,
            common.DATA_TYPE,
            choice(
                "burstMode",
                "wrap reads the same buffer for every frame.",
                "increment",
                "wrap",
                default="increment",
            ),
            Attr("intfName", STRING, "Name of the memory interface.", ""),
        ),
        abstract=False,
        old=(OldName("IODMA"),),
    ),
    LayerFamily(
        "TLastMarker",
        "Marks the last beat of each frame, or strips that mark.",
        Family.STREAM,
        LastMarker.read,
        (
            choice("Direction", "out adds TLAST; in removes it.", "in", "out", default="out"),
            size("NumIters", "Beats in each frame."),
            size("StreamWidth", "Bits in each beat."),
            size("ElemWidth", "Bits in each element."),
            replace(flag("DynIters", "1 lets software set the number of beats.", 1), choices=()),
            choice(
                "Protocol",
                "external for a kernel's own port, else internal.",
                "external",
                "internal",
                default="external",
            ),
            common.later(replace(NORMAL, required=False)),
            common.later(replace(common.DATA_TYPE, required=False)),
        ),
        abstract=False,
        old=(OldName("TLastMarker"),),
    ),
    LayerFamily(
        "CheckSum",
        "Passes a stream on and computes a checksum of each frame.",
        Family.STREAM,
        CheckSum.read,
        (
            size("words_per_frame", "Beats in each frame."),
            size("items_per_word", "Elements in each beat."),
            FOLDED,
            common.INPUT_TYPE,
        ),
        abstract=False,
        old=(OldName("CheckSum"),),
    ),
)
