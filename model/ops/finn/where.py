"""HWWhere: a choice between two streams by a third."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import BINARY
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import broadcast, shape_text
from stitchboard.model.ops.attributes import INT, Attr, Values, datatype, sizes
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.loop_nests import LoopNest, strides_of
from stitchboard.model.ops.finn.resources import Memory, Resources, memory_use

_OPERANDS = {"Cond": "condition", "X": "values if true", "Y": "values if false"}
_LOGIC = 64  # LUTs
_LEAST_BLOCK_BITS = 1024  # with ram_style=auto, a smaller buffer goes into LUTs
_LATENCY = 4


@dataclass(frozen=True)
class Where(Layer):
    INPUTS = tuple(_OPERANDS.values())
    RESHAPES_INPUT = True
    STARTS_UNFOLDED = True
    pe: int
    operands: tuple[Stream, ...]
    result: Stream
    ram_style: str

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        whole = values["Shape"] or (1,)

        def stream(shape: tuple[int, ...], name: str, port: int = 0) -> Stream:
            held = values[name] or values["inputDataType"]
            return Stream(shape, held, values["PE"] if shape[-1] > 1 else 1, name, port)

        operands = []
        for port, side in enumerate(_OPERANDS):
            shape = values[f"{side}Shape"] or ((1,) if values[f"{side}Rank"] == 0 else whole)
            operands.append(stream(shape, "inputDataType" if port else "conditionDataType", port))
        result = stream(whole, "outputDataType")
        return cls(style, values["PE"], tuple(operands), result, values["ram_style"])

    @property
    def streams_in(self) -> Sequence[Stream]:
        return self.operands

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.result]

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.result.per_beat, self.result.shape[-1], "the last axis")]

    def _fits(self, operand: Stream) -> bool:
        return broadcast(operand.shape, self.result.shape) == self.result.shape

    def count_cycles(self) -> int:
        return max(operand.beats for operand in self.operands) + self.result.beats + _LATENCY

    def _buffer(self, operand: Stream) -> Memory:
        """The memory from which an operand is read again where it is broadcast."""
        own, whole = (
            (*s.shape[:-1], s.shape[-1] // s.per_beat) for s in (operand, self.result)
        )  # in beats
        own = (1,) * (len(whole) - len(own)) + own
        axes = zip(own, whole, strides_of(own), strict=True)
        strides = tuple(0 if size < wanted else stride for size, wanted, stride in axes)
        memory = Memory(operand.width, LoopNest(prod(own), whole, strides).depth, self.ram_style)
        is_small = self.ram_style == "auto" and memory.bits < _LEAST_BLOCK_BITS
        return memory._replace(ram_style="distributed") if is_small else memory

    def count_resources(self, is_versal: bool) -> Resources | None:
        if not all(map(self._fits, self.operands)):
            return None
        logic = _LOGIC + self.pe * self.result.datatype.bits
        return memory_use(map(self._buffer, self.operands), logic)

    def check_layer(self) -> Iterator[Diagnostic]:
        for side, operand in zip(_OPERANDS, self.operands, strict=True):
            if not self._fits(operand):
                message = (
                    f"{side}Shape, {shape_text(operand.shape)}, does not broadcast to Shape, "
                    f"{shape_text(self.result.shape)}."
                )
                yield error("shape.broadcast", message, attribute=f"{side}Shape")
        for stream, held in ((self.operands[0], BINARY), (self.result, self.operands[1].datatype)):
            if stream.datatype != held:
                name = stream.type_attribute
                message = f"{name}={stream.datatype} is not allowed. Legal: {held}."
                yield error("layer.datatypes", message, attribute=name, suggestion=held.name)

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        rank = len(self.result.shape)
        condition, *choices = (
            values.reshape(-1, *(1,) * (rank - len(operand.shape)), *operand.shape)
            for values, operand in zip(inputs, self.operands, strict=True)
        )
        chosen = np.where(condition != 0, *choices)
        return [self.result.shaped(np.broadcast_to(chosen, (len(chosen), *self.result.shape)))]


DEFINITIONS = (
    LayerFamily(
        "HWWhere",
        "Takes each element from one of two tensors, as a condition says.",
        Family.ARITHMETIC,
        Where.read,
        (
            common.folding("PE", "Elements in each cycle. Must divide the last axis.", 1),
            sizes("Shape", "Shape of the output."),
            *(
                sizes(f"{side}Shape", f"Shape of the {role}, if not the output's.", None, ())
                for side, role in _OPERANDS.items()
            ),
            *(
                replace(
                    Attr(f"{side}Rank", INT, f"Axes of the {role}: 0 for a scalar, or -1.", -1),
                    group="Dimensions",
                )
                for side, role in _OPERANDS.items()
            ),
            datatype("conditionDataType", "Datatype of the condition.", "BINARY"),
            datatype("inputDataType", "Datatype of both streams of values."),
            datatype("outputDataType", "Datatype of the output stream, which is the same.", ""),
            common.ram_style("The kind of memory for the inputs' buffers.", "auto"),
            common.fifo_depths(common.IN_DEPTHS, 2, 2, 2),
        ),
        hls=None,
        rtl=(),
        equivalent="Where",
    ),
)
