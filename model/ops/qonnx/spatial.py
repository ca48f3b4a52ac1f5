"""QONNX's windowed ops and its channels-last forms of standard ops."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32, integer_type, product_type, smallest_holding
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.layouts import NCHW, NHWC
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import Dim, Shape, element_count, shape_text, shapes_conflict
from stitchboard.model.ops import kernels, ranges
from stitchboard.model.ops.attributes import (
    FLOAT,
    INT,
    INTS,
    STRING,
    Attr,
    Values,
    choice,
    flag,
    size,
    sizes,
)
from stitchboard.model.ops.definition import (
    Counts,
    Family,
    Inputs,
    Op,
    OpDefinition,
    check_rank,
    check_shape,
    mac_counts,
)
from stitchboard.model.ops.qonnx.domains import CHANNELS_LAST, GENERAL
from stitchboard.model.ops.windows import Window


@dataclass(frozen=True)
class WindowOp(Op):
    """An op that slides a window over a channels-last input."""

    window: Window

    def slid(self, shape: Shape | None, channels: Dim = None) -> Shape | None:
        if not shape:
            return None
        return (shape[0], *self.window.positions(shape[1:-1]), channels or shape[-1])

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return [inputs[0].derive(self.slid(inputs[0].shape))]

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        shape = inputs[0].shape
        yield from self.window.check(None if shape is None else shape[1:-1])

    def details(self) -> Sequence[str]:
        return [self.window.text]


class MaxPool(WindowOp):
    KEEPS_ROWS_APART = True

    @classmethod
    def read(cls, values: Values) -> Self:
        kernel, strides, pads = values["kernel_shape"], values["strides"], values["pads"]
        return cls(Window.of(kernel, strides, None, pads, bool(values.get("ceil_mode"))))

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return inputs[0].bounds and ranges.padded(inputs[0].bounds)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.window.maximum(inputs[0])]


@dataclass(frozen=True)
class Im2Col(WindowOp):
    KEEPS_ROWS_APART = True
    input_shape: tuple[int, ...]
    pad_value: int
    depthwise: bool

    @classmethod
    def read(cls, values: Values) -> Self:
        names = ("kernel_size", "stride", "dilations", "pad_amount")
        window = Window.of(*(values[name] for name in names))
        shape = tuple(map(int, re.findall("[0-9]{1,18}", str(values["input_shape"]))))
        return cls(window, shape, values["pad_value"], bool(values["depthwise"]))

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        batch = inputs[0].shape[0] if inputs[0].shape else 1
        columns = prod(self.window.kernel) * self.input_shape[-1]
        output = inputs[0].derive(self.slid((batch, *self.input_shape[1:]), columns))
        padding = [self.pad_value] if any(self.window.pads) else []
        return [output._replace(datatype=smallest_holding([output.datatype], padding))]

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return inputs[0].bounds and ranges.padded(inputs[0].bounds, self.pad_value)

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        shape = inputs[0].shape
        yield from check_rank(inputs[0], 4)
        actual = None if shape is None else shape[1:]
        if len(self.input_shape) != 4 or shapes_conflict(actual, self.input_shape[1:]):
            yield error(
                "shape.attributes",
                f"input_shape says {shape_text(self.input_shape)}, "
                f"but the input is {shape_text(shape)}.",
                attribute="input_shape",
                suggestion=str(shape).replace(" ", "") if element_count(shape) else None,
            )
        else:
            yield from self.window.check(self.input_shape[1:-1])

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.window.columns(inputs[0], self.pad_value)]


@dataclass(frozen=True)
class QuantAvgPool(WindowOp):
    KEEPS_ROWS_APART = True
    input_bits: int
    output_bits: int
    signed: bool
    channels_last: bool

    @classmethod
    def read(cls, values: Values) -> Self:
        window = Window.of((values["kernel"],) * 2, (values["stride"],) * 2)
        channels_last = values["data_layout"] == "NHWC"
        return cls(window, values["ibits"], values["obits"], bool(values["signed"]), channels_last)

    def _image(self, shape: Shape) -> Shape:
        return shape[1:-1] if self.channels_last else shape[2:]

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        shape = inputs[0].shape
        if shape and self.channels_last:
            shape = self.slid(shape)
        elif shape:
            shape = (*shape[:2], *self.window.positions(self._image(shape)))
        output = inputs[0].derive(shape, integer_type(self.output_bits, self.signed))
        return [output._replace(layout=NHWC if self.channels_last else NCHW)]

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        shape = inputs[0].shape
        yield from self.window.check(None if shape is None else self._image(shape))

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        images = inputs[0] if self.channels_last else np.moveaxis(inputs[0], 1, -1)
        total = self.window.pooled(images.astype(np.float64), np.add, 0)
        taps = prod(self.window.kernel)
        average = kernels.shifted_sum(total, taps, self.input_bits, self.output_bits)
        return [average if self.channels_last else np.moveaxis(average, -1, 1)]


@dataclass(frozen=True)
class Conv(WindowOp):
    INPUTS = ("input", "weights", "bias")
    OPTIONAL_INPUTS = 1
    groups: int

    @classmethod
    def read(cls, values: Values) -> Self:
        names = ("kernel_shape", "strides", "dilations", "pads")
        return cls(Window.of(*(values[name] for name in names)), values["group"])

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        shape = self.slid(inputs[0].shape)
        if shape is not None:
            shape = (*shape[:-1], inputs[1].shape[0] if inputs[1].shape else None)
        return [inputs[0].derive(shape, product_type([tensor.datatype for tensor in inputs]))]

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        yield from super().check_inputs(inputs)
        channels = inputs[0].shape[-1] if inputs[0].shape else None
        per_group = channels // self.groups if isinstance(channels, int) else None
        expected = (None, *self.window.kernel, per_group)
        yield from check_shape(inputs[1], expected, "weights", "the input, kernel_shape and group")

    def counts(self, inputs: Inputs, outputs: Inputs) -> Counts:
        if not (outputs[0].shape and inputs[1].shape):
            return {}
        return mac_counts(element_count(outputs[0].shape + inputs[1].shape[1:]), *inputs[:2])

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        images, weights, *bias = inputs
        patches, groups, taps = self.window.patches(images), self.groups, prod(self.window.kernel)
        positions = patches.shape[: self.window.rank + 1]
        rows = patches.reshape(prod(positions), taps, groups, -1).transpose(2, 0, 1, 3)
        filters = weights.reshape(groups, len(weights) // groups, -1).transpose(0, 2, 1)
        sums = rows.reshape(groups, prod(positions), -1) @ filters
        return [sums.transpose(1, 0, 2).reshape(*positions, -1) + sum(bias)]


@dataclass(frozen=True)
class BatchNormalization(Op):
    KEEPS_ROWS_APART = True
    INPUTS = ("input", "scale", "bias", "mean", "variance")
    epsilon: float

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        return [inputs[0].derive(inputs[0].shape, FLOAT32)]

    def check_inputs(self, inputs: Inputs) -> Iterator[Diagnostic]:
        channels = inputs[0].shape[-1] if inputs[0].shape else None
        for name, tensor in zip(self.INPUTS[1:], inputs[1:], strict=True):
            yield from check_shape(tensor, (channels,), name, "the input's channels")

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scale, bias, mean, variance = inputs
        return [(values - mean) / np.sqrt(variance + self.epsilon) * scale + bias]


_KERNEL = sizes("kernel_shape", "Size of the window along each image axis.")
_STRIDES = sizes("strides", "Step of the window along each image axis.")
_PADS = Attr("pads", INTS, "Padding: all the beginnings, then all the ends.", None, True, minimum=0)
_ZERO_PADS = replace(_PADS, default=(0, 0, 0, 0))
_DILATIONS = sizes("dilations", "Distance between the window's taps along each axis.")
_BITS = tuple(range(2, 33))

DEFINITIONS = (
    OpDefinition(
        GENERAL,
        "Im2Col",
        "Lays each window of an NHWC image out as a row, so that a MatMul can convolve.",
        Family.SHAPE,
        (
            sizes("kernel_size", "Height and width of the window.", 2),
            sizes("stride", "Step of the window, down and across.", 2),
            Attr("input_shape", STRING, "The input's shape as text: (1,H,W,C).", required=True),
            replace(_ZERO_PADS, name="pad_amount", required=False, length=4),
            Attr("pad_value", INT, "The value of the padding.", 0),
            flag("depthwise", "1 if the rows feed a depthwise convolution."),
            replace(_DILATIONS, default=(1, 1), required=False, length=2),
        ),
        Im2Col.read,
    ),
    OpDefinition(
        GENERAL,
        "MaxPoolNHWC",
        "Max pool over a channels-last image.",
        Family.POOL,
        (_KERNEL, _STRIDES, _PADS, flag("ceil_mode", "1 keeps a last, partial window.")),
        MaxPool.read,
        equivalent="MaxPool",
    ),
    OpDefinition(
        GENERAL,
        "QuantAvgPool2d",
        "Sums each window of integers and shifts the sum down to the output width.",
        Family.POOL,
        (
            replace(size("kernel", "Side of the square window."), default=1),
            replace(size("stride", "Step of the window."), default=1),
            Attr("ibits", INT, "Bits of each input value.", 1, True, choices=(1, *_BITS)),
            Attr("obits", INT, "Bits of each output value.", None, True, choices=_BITS),
            replace(flag("signed", "1 if the values are signed."), required=True),
            choice("data_layout", "Which axis holds the channels.", "NCHW", "NHWC", default="NCHW"),
        ),
        QuantAvgPool.read,
    ),
    OpDefinition(
        CHANNELS_LAST,
        "Conv",
        "Convolution with channels last in both the image and the weights.",
        Family.COMPUTE,
        (
            _KERNEL,
            _STRIDES,
            _DILATIONS,
            _ZERO_PADS,
            replace(size("group", "Number of groups that the channels split into."), default=1),
        ),
        Conv.read,
    ),
    OpDefinition(
        CHANNELS_LAST,
        "MaxPool",
        "Max pool over a channels-last image.",
        Family.POOL,
        (_KERNEL, _STRIDES, _ZERO_PADS),
        MaxPool.read,
    ),
    OpDefinition(
        CHANNELS_LAST,
        "BatchNormalization",
        "Batch normalisation over the last axis.",
        Family.NORMALISE,
        (
            Attr("epsilon", FLOAT, "Added to the variance before the division.", 1e-5, True),
            Attr("momentum", FLOAT, "Used in training only.", 0.9, True),
        ),
        lambda values: BatchNormalization(values["epsilon"]),
    ),
)
