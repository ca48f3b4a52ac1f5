"""Pool, which follows a sliding window, and StreamingMaxPool, which needs none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, BIPOLAR, DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text, static_shape
from stitchboard.model.ops import kernels, ranges
from stitchboard.model.ops.attributes import INT, Attr, Values, choice, datatype, size, sizes
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily, OldName
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style, WindowStream
from stitchboard.model.ops.finn.resources import NO_FORMULA
from stitchboard.model.ops.windows import Window


@dataclass(frozen=True)
class Pool(Layer):
    KEEPS_ROWS_APART = True
    DEFAULT_RESOURCES = NO_FORMULA
    misreads_bipolar = True

    pe: int
    channels: int
    kernel: tuple[int, ...]
    vectors: tuple[int, ...]
    function: str
    input_type: DataType
    output_type: DataType
    sum_bits: int  # 0 if the node does not say

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(
            style,
            values["PE"],
            values["Channels"],
            values["KernelSize"],
            (values["BatchSize"], *values["OutImgDims"]),
            values["Function"],
            values["InputDataType"],
            values["OutputDataType"],
            values["AccumBits"],
        )

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.pe, self.channels, "Channels")]

    @property
    def streams_in(self) -> Sequence[Stream]:
        shape = (*self.vectors, prod(self.kernel) * self.channels)
        return [Stream(shape, self.input_type, self.pe, "InputDataType")]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [Stream((*self.vectors, self.channels), self.output_type, self.pe)]

    @property
    def carries_values(self) -> bool:
        return self.function == "MaxPool"

    @property
    def depends_on_input_bits(self) -> bool:
        return not self.carries_values  # an average's shift follows from them

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return inputs[0].bounds if self.carries_values else None

    def count_cycles(self) -> int:
        return self.streams_in[0].beats

    @property
    def window_in(self) -> WindowStream:
        return WindowStream(prod(self.kernel), self.channels, self.pe, is_depthwise=True)

    def check_layer(self) -> Iterator[Diagnostic]:
        types = f"InputDataType={self.input_type} and OutputDataType={self.output_type}"
        if self.function == "MaxPool" and self.input_type != self.output_type:
            yield error(
                "layer.datatypes",
                f"A MaxPool keeps its datatype, but {types} differ.",
                attribute="OutputDataType",
                suggestion=self.input_type.name,
            )
        if self.function == "QuantAvgPool" and self.input_type.signed != self.output_type.signed:
            message = f"A QuantAvgPool keeps its signedness, but {types} differ in it."
            yield error("layer.signedness", message, attribute="OutputDataType")
        if self.input_type.is_integer and not ranges.is_nominal(self.input_type):
            yield from self._check_sums()

    def _check_sums(self) -> Iterator[Diagnostic]:
        low, high = ranges.total_of(ranges.type_bounds(self.input_type), prod(self.kernel))
        needed = ranges.narrowest(low, high)
        if self.function != "MaxPool" and 0 < self.sum_bits < needed.bits:
            message = f"The sums need {needed.bits} bits, but AccumBits={self.sum_bits}."
            yield error(ranges.OVERFLOW, message, attribute="AccumBits", suggestion=needed.bits)
        if self.function == "AccPool" and not ranges.fits((low, high), self.output_type):
            message = ranges.overflow_text("sums", (low, high), "OutputDataType", self.output_type)
            yield error(
                ranges.OVERFLOW, message, attribute="OutputDataType", suggestion=needed.name
            )

    def details(self) -> Sequence[str]:
        return [f"{self.function} {shape_text(self.kernel)}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        taps = prod(self.kernel)
        windows = inputs[0].reshape(*inputs[0].shape[:-1], taps, self.channels)
        if self.function == "MaxPool":
            return [windows.max(axis=-2)]
        total = windows.sum(axis=-2, dtype=np.float64)
        if self.function == "QuantAvgPool":
            return [kernels.shifted_sum(total, taps, self.input_type.bits, self.output_type.bits)]
        return [total / taps if self.function == "AvgPool" else total]


@dataclass(frozen=True)
class StreamingMaxPool(Layer):
    KEEPS_ROWS_APART = True
    KEEPS_DATATYPE = True
    DEFAULT_RESOURCES = NO_FORMULA

    pe: int
    channels: int
    image: tuple[int, ...]
    window: Window
    datatype: DataType

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        kernel = values["PoolDim"]
        window = Window.of(kernel, kernel, round_up=bool(values["CeilMode"]))
        return cls(
            style, values["PE"], values["NumChannels"], values["ImgDim"], window, values["dataType"]
        )

    @property
    def is_1d(self) -> bool:
        return (1, 1) in zip(self.image, self.window.kernel, strict=True)

    @property
    def refused_types(self) -> tuple[DataType, ...]:
        return (BINARY, BIPOLAR) if self.is_1d else ()

    @property
    def output_image(self) -> tuple[int, ...]:
        return static_shape(self.window.positions(self.image)) or ()

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.pe, self.channels, "NumChannels")] if self.is_1d else ()

    def _stream(self, image: tuple[int, ...]) -> Stream:
        per_beat = self.pe if self.is_1d else self.channels
        return Stream((1, *image, self.channels), self.datatype, per_beat, "dataType")

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self._stream(self.image)]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self._stream(self.output_image)]

    def count_cycles(self) -> int:
        if self.is_1d:
            return self.streams_out[0].beats * (prod(self.window.kernel) + 1)
        width, kernel = self.image[1], self.window.kernel[1]  # FINN ignores the height
        return int(width * width * (1 + 1 / (kernel * kernel)))

    def check_layer(self) -> Iterator[Diagnostic]:
        yield from self.window.check(self.image)
        kernel = self.window.kernel
        if not self.is_1d and any(n % k for n, k in zip(self.image, kernel, strict=True)):
            message = (
                f"PoolDim={shape_text(kernel)} does not divide ImgDim={shape_text(self.image)}."
            )
            yield error("layer.pool-size", message, attribute="PoolDim")

    def details(self) -> Sequence[str]:
        return [f"kernel {shape_text(self.window.kernel)}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.window.maximum(inputs[0])]


DEFINITIONS = (
    LayerFamily(
        "Pool",
        "Reduces each window from a sliding window to its maximum or average.",
        Family.POOL,
        Pool.read,
        (
            replace(common.PE, default=1),
            size("Channels", "Number of channels."),
            sizes("KernelSize", "Height and width of the window.", 2),
            sizes("OutImgDims", "Height and width of the output.", 2),
            size("BatchSize", "Batch size.", 1),
            datatype("InputDataType", "Datatype of the input stream."),
            datatype("OutputDataType", "Datatype of the output stream."),
            replace(
                choice("Function", "What is computed.", "MaxPool", "QuantAvgPool", default=None),
                later_choices=("AccPool", "AvgPool"),
            ),
            Attr("AccumBits", INT, "Bits of the sum in an average pool.", 0, minimum=0),
            Attr("Size", INT, "Bits by which an average pool shifts its sum down.", 1, minimum=0),
        ),
        old=(OldName("Pool_Batch"),),
    ),
    LayerFamily(
        "StreamingMaxPool",
        "Max pool whose stride equals its window.",
        Family.POOL,
        StreamingMaxPool.read,
        (
            common.folding("PE", "Channels in each cycle, in 1-D. A 2-D pool takes them all.", 0),
            common.CHANNELS,
            sizes("ImgDim", "Height and width of the input.", 2),
            sizes("PoolDim", "Height and width of the window.", 2),
            Attr("CeilMode", INT, "1 keeps a last, partial window, in 1-D.", 0),
            common.DATA_TYPE,
        ),
        old=(OldName("StreamingMaxPool_Batch"),),
        equivalent="MaxPool",
    ),
)
