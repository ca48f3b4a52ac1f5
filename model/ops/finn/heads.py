"""finn-plus's layers around attention: they copy a stream, and split and merge its heads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.attributes import Values, datatype, flag, size, sizes
from stitchboard.model.ops.definition import Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.channelwise import MOST_STREAMS, DuplicateStreams
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.layer import Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.resources import NO_FORMULA


class SequenceLayer(Layer):
    """A layer that gives a vector for each of its first input's, with that input's outer axes.

    Sequences come with and without axes of size 1, and the attributes do not say which.
    """

    RESHAPES_INPUT = True

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        outputs, given = super().infer(inputs), inputs[0].shape
        if not given or given[-1] != self.streams_in[0].shape[-1]:
            return outputs
        return [
            facts._replace(type=facts.type._replace(shape=(*given[:-1], stream.shape[-1])))
            for facts, stream in zip(outputs, self.streams_out, strict=True)
        ]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        outputs, given = super().run(inputs), inputs[0].shape
        if given[-1:] != self.streams_in[0].shape[-1:]:
            return outputs
        return [values.reshape(*given[:-1], -1) for values in outputs]


class ReplicateStream(DuplicateStreams):
    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        shape = values["num_elems"], values["num_inputs"]
        return cls(style, values["PE"], *shape, values["dtype"], min(values["num"], MOST_STREAMS))

    @property
    def foldings(self) -> Sequence[Folding]:
        return [Folding("PE", self.pe, self.channels, "num_elems")]

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.stream(self.input_type, "dtype")]


@dataclass(frozen=True)
class HeadLayer(Layer):
    """A layer that moves a whole vector in each cycle."""

    RESHAPES_INPUT = True
    DEFAULT_RESOURCES = NO_FORMULA

    given: Stream
    heads: int

    @staticmethod
    def shared(values: Values) -> tuple[Stream, int]:
        shape = (*(values["num_inputs"] or (1,)), values["num_elems"])
        given = Stream(shape, values["dtype"], shape[-1], "dtype")
        return given, min(values["heads"], MOST_STREAMS)

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [self.given]

    def count_cycles(self) -> int:
        return self.given.beats

    def details(self) -> Sequence[str]:
        return [f"heads {self.heads}"]

    def vectors(self, *shape: int) -> Stream:
        return Stream(shape, self.given.datatype, shape[-1])


class HeadSplitter(HeadLayer):
    KEEPS_DATATYPE = True

    @staticmethod
    def read(style: Style, values: Values) -> "HeadSplitter":
        return (PackedSplit if values["packed"] else StreamSplit)(style, *HeadLayer.shared(values))

    @property
    def head_size(self) -> int:
        return max(1, self.given.shape[-1] // self.heads)

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.given.shape[-1] % self.heads:
            message = f"heads={self.heads} does not divide num_elems={self.given.shape[-1]}."
            yield error("shape.attributes", message, attribute="heads")


class StreamSplit(HeadSplitter, SequenceLayer):
    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.vectors(*self.given.shape[:-1], self.head_size)] * self.heads

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return np.split(inputs[0], self.heads, axis=-1)


class PackedSplit(HeadSplitter):
    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.vectors(self.heads, self.given.beats, self.head_size)]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        frames = inputs[0].reshape(-1, self.given.beats, self.heads, self.head_size)
        return [self.streams_out[0].shaped(frames.swapaxes(1, 2))]


@dataclass(frozen=True)
class HeadMerger(HeadLayer):
    is_packed: bool
    is_squeezed: bool

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(style, *cls.shared(values), bool(values["packed"]), bool(values["squeezed"]))

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("input",) if self.is_packed else tuple(f"head {n}" for n in range(self.heads))

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [replace(self.given, port=port) for port in range(len(self.input_names))]

    @property
    def streams_out(self) -> Sequence[Stream]:
        *outer, elements = self.given.shape[self.is_packed :]
        return [self.vectors(*outer, *[1] * (not self.is_squeezed), self.heads * elements)]

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.is_packed and self.given.shape[0] != self.heads:
            message = f"With packed=1, num_inputs must begin with the {self.heads} heads."
            yield error("shape.attributes", message, attribute="num_inputs")

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if self.is_packed:
            tokens, elements = prod(self.given.shape[1:-1]), self.given.shape[-1]
            merged = inputs[0].reshape(-1, self.heads, tokens, elements).swapaxes(1, 2)
        else:
            merged = np.concatenate(inputs, axis=-1)
        return [self.streams_out[0].shaped(merged)]


_STREAM = (
    size("num_elems", "Elements in each input vector."),
    sizes("num_inputs", "The axes before that."),
    datatype("dtype", "Datatype of the streams."),
    common.PYTHON_EXECUTION,
)
_HEADS = (
    *_STREAM,
    size("heads", "Number of heads."),
    flag(
        "packed", "1 keeps the heads on the first axis of one tensor; 0 gives each its own.", None
    ),
)

DEFINITIONS = (
    LayerFamily(
        "ReplicateStream",
        "Copies a stream to several consumers.",
        Family.STREAM,
        ReplicateStream.read,
        (
            common.PE,
            *_STREAM,
            size("num", "Number of copies."),
            common.fifo_depths(common.OUT_DEPTHS),
        ),
        equivalent="DuplicateStreams",
    ),
    LayerFamily(
        "SplitMultiHeads",
        "Cuts each vector into equal parts, one for each attention head.",
        Family.SHAPE,
        HeadSplitter.read,
        (*_HEADS, common.fifo_depths(common.OUT_DEPTHS)),
    ),
    LayerFamily(
        "MergeMultiHeads",
        "Joins the vectors of the attention heads.",
        Family.SHAPE,
        HeadMerger.read,
        (
            *_HEADS,
            flag("squeezed", "0 gives the output an axis of size 1 before its last.", None),
            common.fifo_depths(common.IN_DEPTHS),
        ),
    ),
)
