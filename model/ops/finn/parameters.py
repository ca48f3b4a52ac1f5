"""A layer's constants: the staircase of its thresholds, edits to them, and FINN's files of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, BIPOLAR, DataType, integer_type
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops import constants, kernels

INT2, UINT2 = integer_type(2, signed=True), integer_type(2, signed=False)
WIDER = {BIPOLAR: INT2, BINARY: UINT2}  # two bits for the same values


def two_bits(datatype: DataType) -> DataType:
    return WIDER.get(datatype, datatype)


class LayerEdit(NamedTuple):
    """Changes that a layer proposes for itself. They leave its output values as they are."""

    attributes: Mapping[str, DataType | int] = {}
    datatypes: Mapping[int, DataType] = {}  # of its constants, by port
    values: Mapping[int, Array] = {}  # of those constants that change too
    output: Mapping[str, DataType] = {}  # attributes that change only if its readers allow it
    note: str = ""  # for the user, with {} for the node's label


@dataclass(frozen=True)
class Staircase:
    """Thresholding that gives `bias` plus the number reached, or -1 and +1 if BIPOLAR."""

    channels: int
    bias: int
    output_type: DataType

    def climb(self, values: Array, thresholds: Array) -> Array:
        reached = kernels.thresholds_reached(values, thresholds).astype(np.float32)
        if self.output_type == BIPOLAR:
            reached *= 2
        if bias := -1 if self.output_type == BIPOLAR else self.bias:
            reached += bias
        return reached

    def levels(self, thresholds: TensorFacts) -> Bounds | None:
        steps = constants.step_count(thresholds)
        if steps is None:
            return None
        bipolar = self.output_type == BIPOLAR
        return (-1, 2 * steps - 1) if bipolar else (self.bias, self.bias + steps)

    def widening(self, thresholds: TensorFacts, port: int) -> LayerEdit | None:
        """The edit to two output bits. BIPOLAR's one step becomes two at the same threshold."""
        if (table := thresholds.numbers()) is None:
            return None
        if self.output_type != BIPOLAR:
            return LayerEdit({"outputDataType": two_bits(self.output_type)})
        attributes: dict[str, DataType | int] = {"outputDataType": INT2, "ActVal": -1}
        return LayerEdit(attributes, {port: thresholds.datatype}, {port: table.repeat(2, -1)})

    def check(self, thresholds: TensorFacts, held: DataType, held_by: str) -> Iterator[Diagnostic]:
        yield from constants.check_threshold_shape(thresholds, self.channels)
        yield from constants.check_values(thresholds, held, "thresholds", held_by)
        yield from constants.check_ascending(thresholds)
        if levels := self.levels(thresholds):
            yield from constants.check_levels(*levels, self.output_type, "outputDataType")


def whole_numbers(tensor: TensorFacts) -> Array | None:
    """The stored values, if there are some and all are integers."""
    values = tensor.numbers()
    if values is None or not values.size or not np.isfinite(values).all():
        return None
    return values if (values == np.floor(values)).all() else None


class Encoding(Enum):
    NUMBERS = auto()  # the initialiser of a variable in a C++ header
    WORDS = auto()  # a C++ header with a hexadecimal word for each row
    STREAMED = auto()  # the streamer's memory file, with a word for each row
    SEARCH_TREE = auto()  # memory files for each lane and each round of a binary search


class ParameterFile(NamedTuple):
    """Constants, in the order in which FINN writes them into a layer's generated code."""

    encoding: Encoding
    values: Array
    datatype: DataType
    name: str = ""  # of a header
    variable: str = "threshs"
    other_layouts: tuple[Array, ...] = ()  # that FINN may have written instead


def by_lane(rows: Array, channels: int, pe: int) -> Array:
    """The rows of each lane: channel c belongs to lane c % pe. One row stands for every channel."""
    every = np.broadcast_to(rows, (channels, rows.shape[1]))
    return every.reshape(-1, pe, rows.shape[1]).swapaxes(0, 1)
