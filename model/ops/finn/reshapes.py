"""Layers that give a stream another shape, and leave its elements in their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import ClassVar, Self

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops.attributes import INTS, Attr, Values, datatype, sizes
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA


@dataclass(frozen=True)
class Reshape(Layer):
    FINN_SOURCES: ClassVar = {"finn-plus": "{top}.v vpc.sv dwc_axi.sv"}
    KEEPS_ROWS_APART = True
    KEEPS_DATATYPE = True
    FORWARDS_STREAM = True
    DEFAULT_RESOURCES = NO_FORMULA
    STARTS_UNFOLDED = True

    given: Stream
    result: Stream

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        given = Stream(values["inp_shape"] or (1,), values["dtype"], values["PE"], "dtype")
        return cls(style, given, replace(given, shape=values["out_shape"] or (1,)))

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.given]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.result]

    @property
    def foldings(self) -> Sequence[Folding]:
        before, after = self.given.shape[-1], self.result.shape[-1]
        name = "the last axis" if before == after else "the common factor of the two last axes"
        return [Folding("PE", self.given.per_beat, gcd(before, after), name)]

    def count_cycles(self) -> int:
        return self.result.beats

    def check_layer(self) -> Iterator[Diagnostic]:
        if prod(self.given.shape) != prod(self.result.shape):
            message = (
                f"inp_shape, {shape_text(self.given.shape)}, and out_shape, "
                f"{shape_text(self.result.shape)}, differ in their number of elements."
            )
            yield error("shape.attributes", message, attribute="out_shape")

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.result.shaped(inputs[0])]


@dataclass(frozen=True)
class Squeeze(Reshape):
    """Squeeze and Unsqueeze. Their hardware goes by the two shapes, whatever the axes say."""

    INPUTS = ("input", "axes")
    OPTIONAL_INPUTS = 1
    FOLLOWS_INPUT_TYPE = ("out_dtype",)

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        given, result = (
            Stream(values[f"{side}_shape"] or (1,), values[name], values["PE"], name)
            for side, name in (("inp", "inp_dtype"), ("out", "out_dtype"))
        )
        return cls(style, given, result)

    def check_layer(self) -> Iterator[Diagnostic]:
        before, after = ([n for n in s.shape if n != 1] for s in (self.given, self.result))
        if before != after:
            message = (
                f"inp_shape, {shape_text(self.given.shape)}, and out_shape, "
                f"{shape_text(self.result.shape)}, may differ only in axes of size 1."
            )
            yield error("shape.attributes", message, attribute="out_shape")
        if self.given.datatype != self.result.datatype:
            yield error(
                "layer.datatypes",
                f"out_dtype={self.result.datatype} must equal inp_dtype={self.given.datatype}.",
                attribute="out_dtype",
                suggestion=self.given.datatype.name,
            )


_SHAPES = (
    common.folding("PE", "Elements in each cycle. Must divide the last axis of both shapes.", 1),
    sizes("inp_shape", "Shape of the input."),
    sizes("out_shape", "Shape of the output."),
)

DEFINITIONS = (
    LayerFamily(
        "Reshape",
        "Gives a stream another shape. Its elements stay in their order.",
        Family.SHAPE,
        Reshape.read,
        (*_SHAPES, datatype("dtype", "Datatype of the stream.")),
        hls=None,
        rtl=(),
    ),
    *(
        LayerFamily(
            op_type,
            f"{verb} axes of size 1. The stream stays as it is.",
            Family.SHAPE,
            Squeeze.read,
            (
                *_SHAPES,
                Attr("axes", INTS, "The axes of size 1.", group="Dimensions"),
                datatype("inp_dtype", "Datatype of the input stream."),
                datatype("out_dtype", "Datatype of the output stream, which is the same."),
                common.PYTHON_EXECUTION,
            ),
        )
        for op_type, verb in (("Squeeze", "Removes"), ("Unsqueeze", "Adds"))
    ),
)
