"""Layers that change an image's size: padding, down-sampling and up-sampling."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar, Self

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops.attributes import INT, INTS, Attr, Values, size, sizes
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily, OldName
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA

Pair = tuple[int, ...]


@dataclass(frozen=True)
class ImageLayer(Layer):
    KEEPS_DATATYPE = True
    DEFAULT_RESOURCES = NO_FORMULA
    ADDS_ZEROS: ClassVar[bool] = False
    simd: int | None  # None: all channels move at once
    channels: int
    batch: int
    datatype: DataType
    image: Pair

    @staticmethod
    def shared(values: Values) -> tuple[int | None, int, int, DataType]:
        batch = values.get("numInputVectors") or values["batchSize"]
        return values.get("SIMD"), values["NumChannels"], batch, values["inputDataType"]

    @property
    @abstractmethod
    def output_image(self) -> Pair: ...

    @property
    def foldings(self) -> Sequence[Folding]:
        if self.simd is None:
            return ()
        return [Folding("SIMD", self.simd, self.channels, "NumChannels")]

    def _stream(self, image: Pair) -> Stream:
        shape = (self.batch, *image, self.channels)
        return Stream(shape, self.datatype, self.simd or self.channels, "inputDataType")

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self._stream(self.image)]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self._stream(self.output_image)]

    def count_cycles(self) -> int:
        return self._stream(max(self.image, self.output_image, key=prod)).beats

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.ADDS_ZEROS and not self.datatype.holds_value(0):
            message = f"Padding adds zeros, which inputDataType={self.datatype} cannot hold."
            yield error("layer.padding", message, attribute="inputDataType")

    def details(self) -> Sequence[str]:
        return [f"{shape_text(self.image)} to {shape_text(self.output_image)}", *super().details()]


@dataclass(frozen=True)
class Padding(ImageLayer):
    KEEPS_ROWS_APART = True
    FINN_SOURCES: ClassVar = {
        "v0.10": "{top}.v fmpadding.sv fmpadding_axi.sv axi2we.sv",
        "finn-plus": "{top}.v lib/fmpadding/hdl/fmpadding.sv lib/fmpadding/hdl/fmpadding_axi.sv "
        "lib/fmpadding/hdl/axi2we.sv",
    }
    ADDS_ZEROS = True
    pads: tuple[int, ...]  # top, left, bottom, right

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), values["ImgDim"], values["Padding"])

    @property
    def output_image(self) -> Pair:
        return tuple(side + sum(self.pads[axis::2]) for axis, side in enumerate(self.image))

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [np.pad(inputs[0], [(0, 0), self.pads[0::2], self.pads[1::2], (0, 0)])]


@dataclass(frozen=True)
class PixelPadding(ImageLayer):
    KEEPS_ROWS_APART = True
    ADDS_ZEROS = True
    strides: Pair

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), values["ImgDim"], values["Stride"])

    @property
    def output_image(self) -> Pair:
        return tuple((n - 1) * step + 1 for n, step in zip(self.image, self.strides, strict=True))

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        spread = np.zeros((len(inputs[0]), *self.output_image, self.channels), inputs[0].dtype)
        spread[:, :: self.strides[0], :: self.strides[1]] = inputs[0]
        return [spread]


@dataclass(frozen=True)
class DownSampler(ImageLayer):
    KEEPS_ROWS_APART = True
    stride: int

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        side = values["ImgDim"]
        line = (side, 1) if values["is1D_unitx"] else (1, side)
        image = line if values["is1D"] else (side, side)
        return cls(style, *cls.shared(values), image, values["Stride"])

    @property
    def output_image(self) -> Pair:
        return tuple((side - 1) // self.stride + 1 for side in self.image)

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0][:, :: self.stride, :: self.stride]]


@dataclass(frozen=True)
class Upsample(ImageLayer):
    KEEPS_ROWS_APART = True
    target: Pair

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        if "HI" in values:
            sides = [(values[height], values[width]) for height, width in _LATER_SIDES]
        else:
            lengths = (values["IFMDim"], values["OFMDim"])
            sides = [(side, 1 if values["DimMode"] else side) for side in lengths]
        return cls(style, *cls.shared(values), sides[0], sides[1])

    @property
    def output_image(self) -> Pair:
        return self.target

    def check_layer(self) -> Iterator[Diagnostic]:
        if any(new < old for old, new in zip(self.image, self.target, strict=True)):
            sizes = shape_text(self.target), shape_text(self.image)
            message = "The output, {}, must be at least as large as the input, {}.".format(*sizes)
            yield error("layer.upsampling", message)

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        sides = zip(self.image, self.target, strict=True)
        rows, columns = (np.arange(new) * old // new for old, new in sides)
        return [inputs[0][:, rows][:, :, columns]]


_LATER_SIDES = (("HI", "WI"), ("HO", "WO"))
_BASE = (common.SIMD, common.CHANNELS, common.BATCH, common.INPUT_TYPE)
_IMAGE = sizes("ImgDim", "Height and width of the input.", 2)
_PADS = Attr(
    "Padding", INTS, "Zeros added at the top, left, bottom and right.", (1, 1, 1, 1), True,
    minimum=0, length=4, group="Dimensions",
)  # fmt: skip
_UPSAMPLE = "Enlarges an image by repeating pixels."

DEFINITIONS = (
    LayerFamily(
        "FMPadding",
        "Adds a border of zeros to an image.",
        Family.SHAPE,
        Padding.read,
        (*_BASE, _IMAGE, _PADS),
        rtl=(common.DYNAMIC_MODE,),
        old=(
            OldName("FMPadding_Batch"),
            OldName("FMPadding_rtl", (common.DYNAMIC_MODE,), style=Style.RTL),
        ),
    ),
    LayerFamily(
        "FMPadding_Pixel",
        "Puts zeros between the pixels of an image, for a transposed convolution.",
        Family.SHAPE,
        PixelPadding.read,
        (*_BASE, _IMAGE, sizes("Stride", "Distance between the input's pixels in the output.", 2)),
    ),
    LayerFamily(
        "DownSampler",
        "Keeps every n-th pixel of an image.",
        Family.SHAPE,
        DownSampler.read,
        (
            *_BASE,
            size("ImgDim", "Side of the input."),
            replace(size("Stride", "Distance between the pixels that are kept."), default=2),
            Attr("is1D", INT, "1 if the image is a single line.", 0),
            Attr("is1D_unitx", INT, "For a single line: 1 if its width is 1, 0 if its height.", 1),
        ),
        old=(OldName("DownSampler"),),
        equivalent="Im2Col",
    ),
    LayerFamily(
        "UpsampleNearestNeighbour",
        _UPSAMPLE,
        Family.SHAPE,
        Upsample.read,
        (
            *_BASE[1:],
            size("IFMDim", "Side of the input."),
            size("OFMDim", "Side of the output."),
            Attr("DimMode", INT, "0 for a square image, 1 for a single column.", 0),
        ),
        old=(OldName("UpsampleNearestNeighbour_Batch"),),
    ),
    LayerFamily(
        "UpsampleNearestNeighbour",
        _UPSAMPLE,
        Family.SHAPE,
        Upsample.read,
        (
            replace(common.SIMD, required=True),
            common.CHANNELS,
            common.INPUT_TYPE,
            replace(common.BATCH, name="batchSize"),
            size("HI", "Height of the input."),
            size("WI", "Width of the input."),
            size("HO", "Height of the output."),
            size("WO", "Width of the output."),
        ),
        applies=lambda node: node.attribute("HI") is not None,
    ),
)
