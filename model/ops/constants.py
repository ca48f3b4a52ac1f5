"""Checks of constant operands by value, since their annotations are often loose."""

from collections.abc import Iterator

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.value_types import Dim, shape_text
from stitchboard.model.support.wording import number


def check_values(
    tensor: TensorFacts, datatype: DataType, role: str, attribute: str
) -> Iterator[Diagnostic]:
    outliers = tensor.data.outliers(datatype) if tensor.data else None
    if outliers is not None:
        yield error(
            "values.range",
            f"{outliers.total:,} of the {role} lie outside {attribute}={datatype} "
            f"({datatype.range_text}), such as {number(outliers.example)}.",
            attribute=attribute,
        )


def check_per_channel(tensor: TensorFacts, channels: int, role: str) -> Iterator[Diagnostic]:
    if tensor.size not in (None, 1, channels):
        message = (
            f"The shape of the {role} is {shape_text(tensor.shape)}, but the layer needs one "
            f"value, or one for each of the {channels} channels."
        )
        yield error("shape.attributes", message, attribute="NumChannels")


def check_threshold_shape(thresholds: TensorFacts, channels: Dim) -> Iterator[Diagnostic]:
    shape = thresholds.shape
    if shape is None:
        return
    rows_differ = isinstance(channels, int) and len(shape) == 2 and shape[0] not in (1, channels)
    if len(shape) != 2 or (rows_differ and isinstance(shape[0], int)):
        yield error(
            "shape.thresholds",
            f"The shape of the thresholds is {shape_text(shape)}, but they need one row of steps, "
            f"or a row for each of the {channels or 'input'} channels.",
        )


def check_ascending(thresholds: TensorFacts) -> Iterator[Diagnostic]:
    values = thresholds.numbers()
    if values is None or values.ndim != 2:
        return
    falling = np.flatnonzero((values[:, 1:] < values[:, :-1]).any(axis=1))
    if falling.size:
        others = f" and {falling.size - 1:,} more" if falling.size > 1 else ""
        message = f"The thresholds must be ascending, but fall in channel {falling[0]}{others}."
        yield error("values.thresholds", message)


def check_levels(
    lowest: float, highest: float, datatype: DataType, attribute: str, what: str = "outputs"
) -> Iterator[Diagnostic]:
    """The fault of an output type that does not hold every value that the op can give."""
    if min(lowest, highest) < datatype.minimum or max(lowest, highest) > datatype.maximum:
        yield error(
            "datatype.levels",
            f"The {what} range from {number(lowest)} to {number(highest)}, "
            f"outside {attribute}={datatype} ({datatype.range_text}).",
            attribute=attribute,
        )


def step_count(thresholds: TensorFacts) -> int | None:
    shape = thresholds.shape
    return shape[1] if shape and len(shape) == 2 and isinstance(shape[1], int) else None
