"""Softmax and layer normalisation, which work in floats along the last axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.attributes import FLOAT, Attr, Values, datatype, size, sizes
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Device, Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA


def softmax(values: Array) -> Array:
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Normaliser(Layer):
    KEEPS_ROWS_APART = True
    DEFAULT_RESOURCES = NO_FORMULA
    STARTS_UNFOLDED = True

    given: Stream

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.given]

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("SIMD", self.given.per_beat, self.given.shape[-1], "the last axis")]

    @property
    def vector_beats(self) -> int:
        return self.given.shape[-1] // self.given.per_beat

    @property
    def needs_versal_dsps(self) -> bool:
        return self.style is Style.RTL

    def styles(self, preferred: str, inputs: Inputs, device: Device) -> Sequence[Style]:
        return super().styles(preferred, inputs, device) if device.is_versal else (Style.HLS,)

    def vectors(self, values: Array) -> Array:
        return values.reshape(-1, self.given.shape[-1])


class Softmax(Normaliser):
    ACCEPTS_ANY_DATATYPE = True

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        name = "input_data_type"
        return cls(style, Stream(values["ifm_dim"] or (1,), values[name], values["SIMD"], name))

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [replace(self.given, datatype=FLOAT32)]

    def count_cycles(self) -> int:
        beats, each = self.given.beats, self.vector_beats
        if self.style is Style.RTL:
            return beats + each + 50
        if self.dialect is Dialect.DEV:
            return 0  # it has no formula yet
        return beats + 2 * (beats // each + each) + 30

    def check_layer(self) -> Iterator[Diagnostic]:
        if not self.given.datatype.holds_value(0):
            message = f"input_data_type={self.given.datatype} is not allowed: it must hold 0."
            yield error("layer.datatypes", message, attribute="input_data_type")

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.given.shaped(softmax(self.vectors(inputs[0]).astype(np.float32)))]


@dataclass(frozen=True)
class LayerNorm(Normaliser):
    result: Stream
    epsilon: float

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        given, result = (
            Stream(values["ifm_dim"] or (1,), values[name], values["SIMD"], name)
            for name in ("inputDataType", "outputDataType")
        )
        return cls(style, given, result, values["epsilon"])

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.result]

    def count_cycles(self) -> int:
        if self.style is not Style.RTL:
            return 0  # FINN has no formula for it
        adder_levels = (self.given.per_beat - 1).bit_length()
        return self.given.beats + 2 * self.vector_beats + 4 * adder_levels + 36

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.style is Style.RTL and self.given.datatype != FLOAT32:
            message = f"An RTL LayerNorm takes FLOAT32, not {self.given.datatype}. Use the HLS one."
            yield error("layer.datatypes", message, attribute="inputDataType")
        if not self.epsilon >= 0:
            message = f"epsilon={self.epsilon:g} is not allowed. It must be at least 0."
            yield error("attribute.value", message, attribute="epsilon")

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        vectors = self.vectors(inputs[0]).astype(np.float64)
        centred = vectors - vectors.mean(axis=-1, keepdims=True)
        spread = np.sqrt(vectors.var(axis=-1, keepdims=True) + self.epsilon)
        return [self.result.shaped(centred / spread)]


_SIMD_HELP = "Elements in each cycle. Must divide the last axis."
_SHAPE = sizes("ifm_dim", "Shape of the input and of the output.")

DEFINITIONS = (
    LayerFamily(
        "HWSoftmax",
        "Softmax along the last axis. Its output is FLOAT32.",
        Family.NORMALISE,
        Softmax.read,
        (
            common.folding("SIMD", _SIMD_HELP, 1),
            _SHAPE,
            size("NumChannels", "Size of the last axis, which only FINN's folding reads.", 128),
            datatype("input_data_type", "Datatype of the input stream."),
        ),
        hls=common.FREE_RUNNING,
        rtl=(),
        equivalent="Softmax",
    ),
    LayerFamily(
        "LayerNorm",
        "Gives each vector along the last axis a mean of 0 and a variance of 1.",
        Family.NORMALISE,
        LayerNorm.read,
        (
            common.folding("SIMD", _SIMD_HELP),
            _SHAPE,
            Attr("epsilon", FLOAT, "Added to the variance before its root is taken.", 1e-5, True),
            common.INPUT_TYPE,
            common.OUTPUT_TYPE,
        ),
        hls=common.FREE_RUNNING,
        rtl=(),
        equivalent="LayerNormalization",
    ),
)
