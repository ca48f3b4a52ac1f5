"""StreamingSplit, which FINN's dev branch and finn-plus have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.attributes import Values, sizes
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA


@dataclass(frozen=True)
class Split(Layer):
    KEEPS_ROWS_APART = True
    KEEPS_DATATYPE = True
    DEFAULT_RESOURCES = NO_FORMULA
    STARTS_UNFOLDED = True

    parts: tuple[int, ...]
    datatype: DataType
    vectors: tuple[int, ...]
    simd: int

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        parts = values["ChannelsPerStream"] or (1,)
        return cls(style, parts, values["inputDataType"], values["numInputVectors"], values["SIMD"])

    def _stream(self, channels: int) -> Stream:
        return Stream((*self.vectors, channels), self.datatype, self.simd, "inputDataType")

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self._stream(sum(self.parts))]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self._stream(part) for part in self.parts]

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("SIMD", self.simd, gcd(*self.parts), "the streams' common divisor")]

    def count_cycles(self) -> int:
        return self.streams_in[0].beats

    def details(self) -> Sequence[str]:
        return [f"channels {' + '.join(map(str, self.parts))}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return np.split(inputs[0], np.cumsum(self.parts[:-1], dtype=np.int64), axis=-1)


DEFINITIONS = (
    LayerFamily(
        "StreamingSplit",
        "Deals the channels of a stream out to several streams.",
        Family.SHAPE,
        Split.read,
        (
            replace(common.SIMD, required=True),
            sizes("ChannelsPerStream", "Channels of each output."),
            common.VECTORS,
            common.INPUT_TYPE,
        ),
        equivalent="Split",
    ),
)
