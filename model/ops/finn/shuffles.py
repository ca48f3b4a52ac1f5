"""Transposes. FINN takes a Shuffle apart into an InnerShuffle and some OuterShuffles."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from math import gcd, prod
from typing import Self

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.ops.attributes import INT, INTS, STRING, Attr, Values, datatype, size, sizes
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.loop_nests import LoopNest, hls_cycles, strides_of
from stitchboard.model.ops.finn.resources import NO_FORMULA

Axes = tuple[int, ...]
_MOST_AXES = 7  # of a Shuffle that is timed: the search for its stages tries every order
# A deeper buffer is in UltraRAM, which Vitis HLS 2024.2 and newer read once in three cycles.
_DEEPEST_FAST, _SLOW_READ = 1 << 18, 3


def _swapped(axes: Axes, one: int, other: int) -> Axes:
    moved = list(axes)
    moved[one], moved[other] = axes[other], axes[one]
    return tuple(moved)


@lru_cache(maxsize=256)
def _swaps_for(order: Axes) -> tuple[tuple[int, int], ...]:
    """The fewest swaps that give an order. The last axis swaps only with its neighbour."""
    last, start = len(order) - 1, tuple(range(len(order)))
    swaps = [(last - 1, last), *combinations(range(last), 2)]
    ways, pending = dict[Axes, tuple[tuple[int, int], ...]]({start: ()}), deque([start])
    while order not in ways:
        axes = pending.popleft()
        for swap in swaps:
            if (reached := _swapped(axes, *swap)) not in ways:
                ways[reached] = (*ways[axes], swap)
                pending.append(reached)
    return ways[order]


def _inner_cycles(shape: Axes, simd: int) -> int:
    return 2 * (prod(shape) // simd) + prod(shape[-2:]) // simd


def _outer_cycles(shape: Axes, order: Axes, simd: int) -> int | None:
    counts, strides = [shape[axis] for axis in order], strides_of(shape)
    counts[-1] //= simd
    in_words = (1 if strides[axis] == 1 else strides[axis] // simd for axis in order)
    nest = LoopNest(prod(counts), tuple(counts), tuple(in_words))
    cycles = hls_cycles(nest)
    return cycles and cycles * (_SLOW_READ if nest.hls_depth > _DEEPEST_FAST else 1)


@dataclass(frozen=True)
class Shuffle(Layer):
    KEEPS_ROWS_APART = True
    KEEPS_DATATYPE = True
    DEFAULT_RESOURCES = NO_FORMULA
    STARTS_UNFOLDED = True

    given: Stream
    viewed: Axes  # the shape that is transposed
    order: Axes
    stated: Axes  # what the node says that this gives
    output_shape: Axes

    @staticmethod
    def stream(values: Values) -> Stream:
        return Stream(values["in_shape"] or (1,), values["data_type"], values["SIMD"], "data_type")

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        viewed, stated, output = (
            values[name] or (1,)
            for name in ("transpose_in_shape", "transpose_out_shape", "out_shape")
        )
        return cls(style, cls.stream(values), viewed, values["perm"], stated, output)

    @property
    def has_order(self) -> bool:
        return sorted(self.order) == list(range(len(self.viewed)))

    @property
    def transposed(self) -> Axes:
        return tuple(self.viewed[axis] for axis in self.order) if self.has_order else self.stated

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.given]

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [replace(self.given, shape=self.output_shape)]

    @property
    def foldings(self) -> Sequence[Folding]:
        shapes = (self.given.shape, self.viewed, self.transposed, self.output_shape)
        ends = {shape[-1] for shape in shapes}
        name = "the last axis" if len(ends) == 1 else "the common factor of the last axes"
        return [Folding("SIMD", self.given.per_beat, gcd(*ends), name)]

    def count_cycles(self) -> int | None:
        """The cycles of the slowest of its stages."""
        if not self.has_order or len(self.order) > _MOST_AXES:
            return None
        shape, simd, slowest = self.viewed, self.given.per_beat, 0
        for swap in _swaps_for(self.order):
            order = _swapped(tuple(range(len(shape))), *swap)
            is_inner = len(shape) - 1 in swap
            cycles = _inner_cycles(shape, simd) if is_inner else _outer_cycles(shape, order, simd)
            if cycles is None:
                return None
            shape, slowest = _swapped(shape, *swap), max(slowest, cycles)
        return slowest

    def check_layer(self) -> Iterator[Diagnostic]:
        if not self.has_order:
            message = (
                f"perm={value_text(self.order)} must name each of the {len(self.viewed)} axes of "
                f"transpose_in_shape once."
            )
            yield error("shape.attributes", message, attribute="perm")
        elif self.stated != self.transposed:
            yield error(
                "shape.attributes",
                f"transpose_out_shape is {shape_text(self.stated)}, but perm gives "
                f"{shape_text(self.transposed)}.",
                attribute="transpose_out_shape",
                suggestion=self.transposed,
            )
        for name, shape in (("in_shape", self.given.shape), ("out_shape", self.output_shape)):
            if prod(shape) != prod(self.viewed):
                message = (
                    f"{name}, {shape_text(shape)}, and transpose_in_shape, "
                    f"{shape_text(self.viewed)}, differ in their number of elements."
                )
                yield error("shape.attributes", message, attribute=name)

    def details(self) -> Sequence[str]:
        return [f"perm {value_text(self.order)}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        frames = inputs[0].reshape(-1, *self.viewed)
        return [self.streams_out[0].shaped(frames.transpose(0, *(n + 1 for n in self.order)))]


class OuterShuffle(Shuffle):
    def count_cycles(self) -> int | None:
        simd = self.given.per_beat
        return _outer_cycles(self.viewed, self.order, simd) if self.has_order else None


class InnerShuffle(Shuffle):
    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        given = cls.stream(values)
        viewed = values["transpose_in_shape"] or given.shape
        viewed = viewed if len(viewed) > 1 else (1, *viewed)
        order, output = _swapped(tuple(range(len(viewed))), -2, -1), _swapped(viewed, -2, -1)
        return cls(style, given, viewed, order, output, output)

    @property
    def foldings(self) -> Sequence[Folding]:
        rows = self.output_shape[-1]
        return [Folding("SIMD", self.given.per_beat, rows, "the output's last axis")]

    def count_cycles(self) -> int:
        return _inner_cycles(self.viewed, self.given.per_beat)


_VIEWED = sizes("transpose_in_shape", "The shape that the input is given before it is transposed.")
_SHARED = (
    common.folding("SIMD", "Elements in each cycle.", 1),
    sizes("in_shape", "Shape of the input."),
    datatype("data_type", "Datatype of the stream."),
    Attr("original_node_name", STRING, "The Shuffle that it was made from.", ""),
    Attr("original_simd", INT, "The SIMD of that Shuffle.", 1),
)
_ANY_ORDER = (
    *_SHARED,
    _VIEWED,
    Attr("perm", INTS, "For each axis of the result, the axis that it was.", None, True,
         minimum=0, group="Dimensions"),
    sizes("transpose_out_shape", "The shape straight after the transpose."),
    sizes("out_shape", "Shape of the output."),
    size("NumChannels", "Size of the last axis, which only FINN's folding reads.", 128),
)  # fmt: skip

DEFINITIONS = (
    LayerFamily(
        "Shuffle",
        "A transpose, with the reshapes before and after it.",
        Family.SHAPE,
        Shuffle.read,
        _ANY_ORDER,
        hls=None,
    ),
    LayerFamily(
        "OuterShuffle",
        "A transpose that leaves the last axis in its place.",
        Family.SHAPE,
        OuterShuffle.read,
        (
            *_ANY_ORDER,
            Attr("loop_coeffs", INTS, "The input's stride along each output axis.", None, True),
        ),
    ),
    LayerFamily(
        "InnerShuffle",
        "Swaps the last two axes.",
        Family.SHAPE,
        InnerShuffle.read,
        (*_SHARED, replace(_VIEWED, required=False)),  # FINN's dev branch has none
        hls=None,
        rtl=(),
    ),
)
