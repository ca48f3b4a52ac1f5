"""Layers that drop pixels or tokens from a stream, or add tokens to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text, shapes_conflict
from stitchboard.model.ops.attributes import INT, INTS, Attr, Values, datatype, size
from stitchboard.model.ops.constants import check_values
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA, Resources

_SIDES = {"North": "top", "South": "bottom", "West": "left", "East": "right"}
_PAD_LOGIC = 128  # LUTs


@dataclass(frozen=True)
class VectorMover(Layer):
    """A layer that moves whole vectors of channels, SIMD at a time."""

    KEEPS_ROWS_APART = True
    KEEPS_DATATYPE = True
    DEFAULT_RESOURCES = NO_FORMULA
    STARTS_UNFOLDED = True

    given: Stream

    @property
    def channels(self) -> int:
        return self.given.shape[-1]

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.given]

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("SIMD", self.given.per_beat, self.channels, "NumChannels")]

    def count_cycles(self) -> int:
        return max(self.given.beats, self.streams_out[0].beats)


@dataclass(frozen=True)
class Crop(VectorMover):
    image: tuple[int, ...]  # a height of 0 stands for a line, which has no such axis
    margins: tuple[int, ...]  # in the order of _SIDES

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        height, width = image = values["ImgDim"]
        outer = filter(None, (*values["numInputVectors"], height))
        shape = (*outer, max(width, 1), values["NumChannels"])
        given = Stream(shape, values["DataType"], values["SIMD"], "DataType")
        return cls(style, given, image, tuple(values[f"Crop{side}"] for side in _SIDES))

    @property
    def kept(self) -> tuple[int, int]:
        top, bottom, left, right = self.margins
        return max(self.image[0], 1) - top - bottom, self.image[1] - left - right

    @property
    def streams_out(self) -> Sequence[Stream]:
        sides = [max(side, 1) for side in self.kept[0 if self.image[0] else 1 :]]
        outer = self.given.shape[: -1 - len(sides)]
        return [replace(self.given, shape=(*outer, *sides, self.channels))]

    def check_layer(self) -> Iterator[Diagnostic]:
        if min(self.kept) < 1:
            message = f"The four margins leave nothing of ImgDim={shape_text(self.image)}."
            yield error("shape.attributes", message, attribute="ImgDim")

    def details(self) -> Sequence[str]:
        return [f"keeps {shape_text(self.kept[0 if self.image[0] else 1 :])}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        images = inputs[0].reshape(-1, max(self.image[0], 1), self.image[1], self.channels)
        (top, _, left, _), (height, width) = self.margins, self.kept
        return [self.streams_out[0].shaped(images[:, top : top + height, left : left + width])]


@dataclass(frozen=True)
class TokenLayer(VectorMover):
    FOLLOWS_INPUT_TYPE = ("outputDataType",)
    stated_output_type: DataType | None

    @staticmethod
    def shared(values: Values) -> tuple[Stream, DataType | None]:
        shape = (1, values["NumTokens"], values["NumChannels"])
        given = Stream(shape, values["inputDataType"], values["SIMD"], "inputDataType")
        return given, values["outputDataType"]

    @property
    def tokens(self) -> int:
        return self.given.shape[1]

    def check_layer(self) -> Iterator[Diagnostic]:
        stated, given = self.stated_output_type, self.given.datatype
        if stated not in (None, given):
            message = f"outputDataType={stated} must equal inputDataType={given}."
            yield error(
                "layer.datatypes", message, attribute="outputDataType", suggestion=given.name
            )


@dataclass(frozen=True)
class SelectToken(TokenLayer):
    index: int

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), values["TokenIndex"])

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [replace(self.given, shape=(1, self.channels))]

    def check_layer(self) -> Iterator[Diagnostic]:
        yield from super().check_layer()
        if not -self.tokens <= self.index < self.tokens:
            message = (
                f"TokenIndex={self.index} is not allowed with NumTokens={self.tokens}. "
                f"Legal: {-self.tokens} to {self.tokens - 1}."
            )
            yield error("attribute.value", message, attribute="TokenIndex")

    def details(self) -> Sequence[str]:
        return [f"token {self.index} of {self.tokens:,}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0][:, self.index]]


@dataclass(frozen=True)
class TokenPadding(TokenLayer):
    INPUTS = ("input", "left tokens", "right tokens")
    OPTIONAL_INPUTS = 2
    KEEPS_DATATYPE = False  # its own tokens must fit too
    added: tuple[int, int]  # tokens before and after

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), (values["PadLeft"], values["PadRight"]))

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [replace(self.given, shape=(1, self.tokens + sum(self.added), self.channels))]

    def count_resources(self, is_versal: bool) -> Resources:
        return Resources(_PAD_LOGIC + self.channels * max(1, sum(self.added)))

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        if any(self.added[len(inputs) - 1 :]):
            message = "PadLeft needs its tokens as the second input, and PadRight as the third."
            yield error("node.inputs", message)
        for count, role, tensor in zip(self.added, self.INPUTS[1:], inputs[1:], strict=False):
            shapes = dict.fromkeys((1, tokens, self.channels) for tokens in (count, 1))
            if count and all(shapes_conflict(tensor.shape, shape) for shape in shapes):
                message = (
                    f"The shape of the {role} is {shape_text(tensor.shape)}, but the layer's "
                    f"attributes call for {' or '.join(map(shape_text, shapes))}."
                )
                yield error("shape.attributes", message)
            yield from check_values(tensor, self.given.datatype, role, "inputDataType")

    def details(self) -> Sequence[str]:
        return ["adds {} and {} tokens".format(*self.added), *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        def padding(port: int) -> list[Array]:
            shape = (len(inputs[0]), self.added[port - 1], self.channels)
            return [np.broadcast_to(inputs[port], shape)] if shape[1] else []

        return [np.concatenate([*padding(1), inputs[0], *padding(2)], axis=1)]


def _count(name: str, help: str, default: int | None = None) -> Attr:
    return replace(size(name, help, default), minimum=0)


_CROP = (
    Attr("ImgDim", INTS, "Height and width of the input. The height of a line is 0.", None, True,
         minimum=0, length=2, group="Dimensions"),
    *(_count(f"Crop{side}", f"Pixels dropped on the {place}.") for side, place in _SIDES.items()),
    Attr("numInputVectors", INTS, "The axes before the image; [] or [0] for none.", (), minimum=0,
         group="Dimensions"),
    datatype("DataType", "Datatype of the stream."),
)  # fmt: skip
_TOKENS = (
    common.SIMD,
    common.CHANNELS,
    size("NumTokens", "Tokens in the input."),
    common.INPUT_TYPE,
    datatype("outputDataType", "Datatype of the output stream, which is the same.", ""),
)

DEFINITIONS = (
    LayerFamily(
        "Crop",
        "Drops the margins of an image, or the ends of a line.",
        Family.SHAPE,
        Crop.read,
        (common.SIMD, common.CHANNELS, *_CROP),
        rtl=(),
    ),
    LayerFamily(
        "SelectToken",
        "Keeps one token of a sequence, such as a transformer's class token.",
        Family.SHAPE,
        SelectToken.read,
        (
            *_TOKENS,
            Attr("TokenIndex", INT, "The token to keep. -1 is the last.", None, True),
        ),
        hls=None,
        # finn-plus builds it as a Crop, and so accepts those attributes, but never reads them.
        rtl=tuple(common.later(replace(attr, required=False)) for attr in _CROP),
    ),
    LayerFamily(
        "Pad1D",
        "Adds constant tokens before and after a sequence.",
        Family.SHAPE,
        TokenPadding.read,
        (
            *_TOKENS,
            _count("PadLeft", "Tokens added before the first, from the second input.", 0),
            _count("PadRight", "Tokens added after the last, from the third input.", 0),
        ),
        hls=None,
        rtl=(),
    ),
)
