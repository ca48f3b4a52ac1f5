"""Requant: a quantised activation as a scale, a bias and a rounding, in place of thresholds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops import ranges
from stitchboard.model.ops.attributes import Values, flag
from stitchboard.model.ops.constants import check_per_channel
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.channelwise import ChannelLayer
from stitchboard.model.ops.finn.common import DECOUPLED, EMBEDDED, LayerFamily
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Device, Stream, Style

_HLS_OVERHEAD = 10  # cycles


@dataclass(frozen=True)
class Requant(ChannelLayer):
    KEEPS_ROWS_APART = True
    INPUTS = ("input", "scale", "bias")
    OPTIONAL_INPUTS = 2
    ACCEPTS_ANY_DATATYPE = True
    output_type: DataType
    is_narrow: bool

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), values["outputDataType"], bool(values["narrow"]))

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream(self.output_type)]

    @property
    def levels(self) -> Bounds:
        low, high = ranges.type_bounds(self.output_type)
        return (low + self.is_narrow, high) if low < 0 else (low, high - self.is_narrow)

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return self.levels if self.output_type.is_integer else None

    def count_cycles(self) -> int:
        return super().count_cycles() + (_HLS_OVERHEAD if self.style is Style.HLS else 0)

    def styles(self, preferred: str, inputs: Inputs, device: Device) -> Sequence[Style]:
        if self.dialect is Dialect.DEV and self.output_type.signed:
            return (Style.HLS,)
        return super().styles(preferred, inputs, device)

    def check_layer(self) -> Iterator[Diagnostic]:
        if not self.output_type.is_integer or self.output_type == BIPOLAR:
            message = f"outputDataType={self.output_type} is not allowed. Legal: INTn, UINTn."
            yield error("layer.datatypes", message, attribute="outputDataType")
        if self.style is Style.RTL and (self.is_narrow or not self.input_type.is_integer):
            message = "An RTL Requant needs an integer input and narrow=0. Use the HLS one."
            yield error("layer.rtl-requant", message)

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        for role, tensor in zip(self.INPUTS[1:], inputs[1:], strict=False):
            yield from check_per_channel(tensor, self.channels, role)

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values = inputs[0].astype(np.float32)
        for function, operand in zip((np.multiply, np.add), inputs[1:], strict=False):
            if operand is not None:
                values = function(values, operand.ravel(), dtype=np.float32)
        return [np.floor(values + np.float32(0.5)).clip(*map(float, self.levels))]


DEFINITIONS = (
    LayerFamily(
        "Requant",
        "Scales, adds a bias, rounds halves up and clips: a quantised activation.",
        Family.QUANTISE,
        Requant.read,
        (
            common.folding("PE", common.PE.help, 1),
            common.CHANNELS,
            common.VECTORS,
            common.INPUT_TYPE,
            common.OUTPUT_TYPE,
            flag("narrow", "1 leaves out the lowest signed level, or the highest unsigned one."),
        ),
        rtl=(
            common.memory_mode(
                "Whether the scale and the bias are built in or streamed.", EMBEDDED, DECOUPLED
            ),
            common.WRITEABLE,
        ),
        equivalent="MultiThreshold",
    ),
)
