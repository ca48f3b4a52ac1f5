"""PWPolyF: a smooth activation as a polynomial on each piece of its input's range."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32, DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.attributes import INT, Attr, Values, choice
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.channelwise import ChannelLayer
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Stream, Style
from stitchboard.model.ops.finn.resources import Resources, bram_blocks

_OCTAVES = (0.25, 0.5, 1, 2, 4)  # where each begins. One piece lies between -0.25 and 0.25
_REACH = 8  # from this magnitude on, the output is the function's limit
_SAMPLES = 1000  # to which each piece is fitted
_LUTS_PER_STAGE = 100


class Curve(NamedTuple):
    exact: Callable[[Array], Array]
    far_below: float
    far_above: float | None  # None: the input itself


_CURVES = {
    "gelu": Curve(lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))), 0, None),
    "silu": Curve(lambda x: x / (1 + np.exp(-x)), 0, None),
    "sigmoid": Curve(lambda x: 1 / (1 + np.exp(-x)), 0, 1),
    "tanh": Curve(np.tanh, -1, 1),
}


def _starts(split_bits: int) -> Array:
    """The magnitudes at which pieces begin."""
    count = 1 << split_bits
    return np.outer(_OCTAVES, 1 + np.arange(count) / count).ravel()


@lru_cache(maxsize=16)
def _coefficients(function: str, split_bits: int, degree: int) -> Array:
    """Least-squares fits: a row for each piece from left to right, the constant term first."""
    upward = [*_starts(split_bits), _REACH]
    edges = [*(-edge for edge in reversed(upward)), *upward]
    pieces = (np.linspace(low, high, _SAMPLES) for low, high in pairwise(edges))
    fit, exact = np.polynomial.polynomial.polyfit, _CURVES[function].exact
    return np.array([fit(points, exact(points), degree) for points in pieces], np.float32)


@dataclass(frozen=True)
class Polynomial(ChannelLayer):
    KEEPS_ROWS_APART = True
    needs_versal_dsps = True

    output_type: DataType
    function: str
    split_bits: int
    degree: int

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        own = (values[name] for name in ("outputDataType", "func", "K", "degree"))
        return cls(style, *cls.shared(values), *own)

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream(self.output_type)]

    def count_resources(self, is_versal: bool) -> Resources:
        pieces, stages = 1 + (2 * len(_OCTAVES) << self.split_bits), self.pe * self.degree
        tables = self.pe * (self.degree - 1)
        return Resources(_LUTS_PER_STAGE * stages, tables * bram_blocks(32, pieces), dsp=stages)

    def check_layer(self) -> Iterator[Diagnostic]:
        types = {"inputDataType": self.input_type, "outputDataType": self.output_type}
        for name, datatype in types.items():
            if datatype != FLOAT32:
                message = f"{name}={datatype} is not allowed. Legal: FLOAT32."
                yield error("layer.datatypes", message, attribute=name, suggestion=FLOAT32.name)

    def details(self) -> Sequence[str]:
        return [f"{self.function}, degree {self.degree}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, curve = inputs[0].astype(np.float32), _CURVES[self.function]
        starts, inner = _starts(self.split_bits), values.clip(-_REACH, _REACH)
        outward = np.searchsorted(starts, np.abs(inner), side="right")
        pieces = starts.size + np.where(inner < 0, -outward, outward)
        result = np.zeros_like(values)
        for column in _coefficients(self.function, self.split_bits, self.degree).T[::-1]:
            result = column[pieces] + inner * result
        above = values if curve.far_above is None else curve.far_above
        return [np.select([values <= -_REACH, values >= _REACH], [curve.far_below, above], result)]


DEFINITIONS = (
    LayerFamily(
        "PWPolyF",
        "Approximates GELU, SiLU, Sigmoid or Tanh by piecewise polynomials, on a Versal.",
        Family.ACTIVATION,
        Polynomial.read,
        (
            common.PE,
            common.CHANNELS,
            common.VECTORS,
            choice("func", "The function that is approximated.", *_CURVES, default=None),
            Attr("K", INT, "Each octave of the input has 2^K pieces.", 3, choices=(*range(9),)),
            Attr("degree", INT, "Degree of the polynomials.", 2, choices=(*range(1, 9),)),
            common.INPUT_TYPE,
            common.OUTPUT_TYPE,
        ),
        hls=None,
        rtl=(),
    ),
)
