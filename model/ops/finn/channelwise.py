"""Layers that take PE channels of a vector in each cycle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import DataType, smallest_for
from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import INT64
from stitchboard.model.ops import ranges
from stitchboard.model.ops.attributes import Values, choice, datatype, size
from stitchboard.model.ops.constants import check_levels, check_per_channel, check_values
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily, OldName
from stitchboard.model.ops.finn.layer import Constants, Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.parameters import (
    Encoding,
    LayerEdit,
    ParameterFile,
    by_lane,
    two_bits,
)
from stitchboard.model.ops.finn.resources import NO_FORMULA, Resources, channel_table

MOST_STREAMS = 1024
_CHANNEL_FUNCTIONS = {
    "add": np.add,
    "mul": np.multiply,
    "cmp_le": np.less_equal,
    "cmp_ge": np.greater_equal,
}


def _sum_type(low: float, high: float) -> DataType:
    return smallest_for(low if low < 0 else high)


@dataclass(frozen=True)
class ChannelLayer(Layer):
    DEFAULT_RESOURCES = NO_FORMULA

    pe: int
    channels: int
    vectors: tuple[int, ...]
    input_type: DataType

    @staticmethod
    def shared(
        values: Values, channels: str = "NumChannels", input_type: str = "inputDataType"
    ) -> tuple[int, int, tuple[int, ...], DataType]:
        return values["PE"], values[channels], values["numInputVectors"], values[input_type]

    def stream(self, datatype: DataType, type_attribute: str = "", port: int = 0) -> Stream:
        return Stream((*self.vectors, self.channels), datatype, self.pe, type_attribute, port)

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.pe, self.channels, "NumChannels")]

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.stream(self.input_type, "inputDataType")]

    @property
    def misreads_bipolar(self) -> bool:
        return not self.KEEPS_DATATYPE

    @property
    def shows_folding(self) -> bool:
        return self.pe > 1

    def count_cycles(self) -> int:
        return prod(self.vectors) * self.channels // self.pe


@dataclass(frozen=True)
class CombineStreams(ChannelLayer):
    """AddStreams and StreamingEltwise."""

    KEEPS_ROWS_APART = True
    INPUTS = ("first input", "second input")
    second_type: DataType
    operation: str
    type_attributes: tuple[str, str]

    @classmethod
    def read_add(cls, style: Style, values: Values) -> Self:
        names = ("inputDataType", "inputDataType")
        return cls(style, *cls.shared(values), values[names[1]], "Add", names)

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        names = ("inputDataType0", "inputDataType1")
        shared = cls.shared(values, input_type=names[0])
        return cls(style, *shared, values[names[1]], values["eltwiseOp"], names)

    @property
    def streams_in(self) -> Sequence[Stream]:
        types = (self.input_type, self.second_type)
        return [self.stream(types[port], self.type_attributes[port], port) for port in (0, 1)]

    @property
    def streams_out(self) -> Sequence[Stream]:
        one, other = self.input_type, self.second_type
        if self.operation == "Add":
            summed = _sum_type(one.minimum + other.minimum, one.maximum + other.maximum)
            return [self.stream(summed)]
        gap = max(abs(one.maximum - other.minimum), abs(other.maximum - one.minimum))
        return [self.stream(smallest_for(-gap if self.operation == "Sub" else gap))]

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        one, other = inputs[0].bounds, inputs[1].bounds
        if not (one and other):
            return None
        bounds = (ranges.sum_of if self.operation == "Add" else ranges.difference_of)(one, other)
        return ranges.magnitude_of(bounds) if self.operation == "AbsDiff" else bounds

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.input_type.signed != self.second_type.signed:
            message = (
                f"The two inputs must both be signed or both unsigned, "
                f"not {self.input_type} and {self.second_type}."
            )
            yield error("layer.signedness", message, attribute=self.type_attributes[1])

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        one, other = inputs
        if self.operation == "Add":
            return [one + other]
        return [one - other if self.operation == "Sub" else np.abs(one - other)]


@dataclass(frozen=True)
class DuplicateStreams(ChannelLayer):
    KEEPS_ROWS_APART = True
    KEEPS_DATATYPE = True
    COPIES_INPUT = True
    copies: int

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), min(values["NumOutputStreams"], MOST_STREAMS))

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream(self.input_type)] * self.copies

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0]] * self.copies


@dataclass(frozen=True)
class ChannelwiseOp(ChannelLayer):
    KEEPS_ROWS_APART = True
    INPUTS = ("input", "parameters")
    ACCEPTS_ANY_DATATYPE = True
    IS_POINTWISE = True
    function: str
    parameter_type: DataType
    output_type: DataType
    ram_style: str

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        own = (values[name] for name in ("Func", "paramDataType", "outputDataType", "ram_style"))
        return cls(style, *cls.shared(values), *own)

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream(self.output_type)]

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        yield from check_per_channel(inputs[1], self.channels, "parameters")
        yield from check_values(inputs[1], self.parameter_type, "parameters", "paramDataType")
        bounds = self.output_bounds(inputs)
        if bounds and not ranges.fits(bounds, self.output_type):
            # Without bounds, the input may use less than its datatype's range.
            yield (error if inputs[0].bounds else warning)(
                ranges.OVERFLOW,
                ranges.overflow_text("results", bounds, "outputDataType", self.output_type),
                attribute="outputDataType",
                suggestion=ranges.narrowest(*bounds).name,
            )

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        given, values = ranges.arriving(inputs[0], self.input_type), inputs[1].numbers()
        if given is None or values is None or self.function not in ("add", "mul"):
            return None
        if not values.size or not self.parameter_type.is_integer:
            return None
        if not self.parameter_type.holds(values).all():  # which is a fault of its own
            return None
        return ranges.with_constants(_CHANNEL_FUNCTIONS[self.function], given, values)

    def widened_output(self, inputs: Inputs) -> LayerEdit:
        return LayerEdit({"outputDataType": two_bits(self.output_type)})

    def count_resources(self, is_versal: bool) -> Resources:
        return channel_table(self.streams_in[0].width, self.channels // self.pe, self.ram_style)

    def parameter_files(self, constants: Constants) -> Iterator[ParameterFile]:
        if (values := constants[1]) is not None:
            lanes = by_lane(values.reshape(-1, 1), self.channels, self.pe)
            yield ParameterFile(Encoding.NUMBERS, lanes, self.parameter_type, "params.h")

    def details(self) -> Sequence[str]:
        return [self.function, *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [_CHANNEL_FUNCTIONS[self.function](inputs[0], inputs[1].reshape(-1))]


class GlobalAccPool(ChannelLayer):
    KEEPS_ROWS_APART = True

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values))

    @property
    def streams_out(self) -> Sequence[Stream]:
        pixels = prod(self.vectors[1:])
        summed = _sum_type(pixels * self.input_type.minimum, pixels * self.input_type.maximum)
        return [Stream((*self.vectors[:1], 1, 1, self.channels), summed, self.pe)]

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return inputs[0].bounds and ranges.total_of(inputs[0].bounds, prod(self.vectors[1:]))

    def count_cycles(self) -> int:
        return (prod(self.vectors) + 1) * self.channels // self.pe

    def check_layer(self) -> Iterator[Diagnostic]:
        if len(self.vectors) != 3:
            message = "numInputVectors must have 3 entries: [1, H, W]."
            yield error("attribute.value", message, attribute="numInputVectors")

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0].sum(axis=(1, 2), keepdims=True, dtype=np.float64)]


@dataclass(frozen=True)
class LabelSelect(ChannelLayer):
    KEEPS_ROWS_APART = True
    ACCEPTS_ANY_DATATYPE = True
    count: int
    output_type: DataType

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        output_type = values["outputDataType"] or smallest_for(values["Labels"] - 1)
        return cls(style, *cls.shared(values, "Labels"), values["K"], output_type)

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.pe, self.channels, "Labels")]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [Stream((*self.vectors, self.count), self.output_type, 1)]

    def count_cycles(self) -> int:
        return self.channels // self.pe

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        (labels,) = super().infer(inputs)
        return [labels._replace(type=labels.type._replace(element=INT64))]

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.count > self.channels:
            message = f"K={self.count} is not allowed. It must be at most Labels={self.channels}."
            yield error("attribute.value", message, attribute="K")
        if len(self.vectors) != 1:
            message = "numInputVectors must have 1 entry."
            yield error("attribute.value", message, attribute="numInputVectors")
        yield from check_levels(0, self.channels - 1, self.output_type, "outputDataType", "labels")

    def details(self) -> Sequence[str]:
        return [f"top {self.count} of {self.channels}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        ranking = np.argsort(-inputs[0].astype(np.float64), kind="stable")  # ties: the lowest index
        return [ranking[..., : self.count]]


_BASE = (common.PE, common.CHANNELS, common.VECTORS, common.INPUT_TYPE)
_TWO_FIFOS = common.fifo_depths(common.IN_DEPTHS, 2, 2)

DEFINITIONS = (
    LayerFamily(
        "AddStreams",
        "Adds two streams.",
        Family.ARITHMETIC,
        CombineStreams.read_add,
        (*_BASE, _TWO_FIFOS),
        old=(OldName("AddStreams_Batch"),),
        equivalent="Add",
    ),
    LayerFamily(
        "StreamingEltwise",
        "Adds or subtracts two streams.",
        Family.ARITHMETIC,
        CombineStreams.read,
        (
            *_BASE[:3],
            datatype("inputDataType0", "Datatype of the first input."),
            datatype("inputDataType1", "Datatype of the second input."),
            choice("eltwiseOp", "What is computed.", "Add", "Sub", "AbsDiff", default=None),
            _TWO_FIFOS,
        ),
        old=(OldName("StreamingEltwise"),),
    ),
    LayerFamily(
        "DuplicateStreams",
        "Copies a stream to several consumers.",
        Family.STREAM,
        DuplicateStreams.read,
        (*_BASE, size("NumOutputStreams", "Number of copies.")),
        old=(OldName("DuplicateStreams_Batch"),),
    ),
    LayerFamily(
        "ChannelwiseOp",
        "Adds, multiplies or compares each channel with a constant.",
        Family.ARITHMETIC,
        ChannelwiseOp.read,
        (
            *_BASE,
            choice("Func", "What is computed.", *_CHANNEL_FUNCTIONS, default="cmp_le"),
            datatype("paramDataType", "Datatype of the constants."),
            common.OUTPUT_TYPE,
            common.ram_style(
                "The kind of memory for the constants.", "distributed", "block", "distributed"
            ),
        ),
        old=(OldName("ChannelwiseOp_Batch"),),
    ),
    LayerFamily(
        "GlobalAccPool",
        "Sums each channel over the whole image.",
        Family.POOL,
        GlobalAccPool.read,
        _BASE,
        old=(OldName("GlobalAccPool_Batch"),),
    ),
    LayerFamily(
        "LabelSelect",
        "Gives the indices of the K largest values.",
        Family.POOL,
        LabelSelect.read,
        (
            replace(common.PE, help="Scores compared in each cycle. Must divide Labels."),
            size("Labels", "Number of scores."),
            size("K", "Number of indices to give."),
            common.VECTORS,
            common.INPUT_TYPE,
            datatype("outputDataType", "Datatype of the indices; empty takes the smallest.", ""),
        ),
        old=(OldName("LabelSelect_Batch"),),
        equivalent="TopK",
    ),
)
