"""Interval arithmetic on integer tensors, and the datatypes that hold an interval.

Each op gives its own range with these formulas, in `Op.output_bounds`. Checks, lowering, bit
minimising and the built-in RTL all go by them.
"""

from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from stitchboard.model.ir.datatypes import DataType, integer_type
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array, TensorData, computable, is_real
from stitchboard.model.support.errors import DataError

OVERFLOW = "datatype.overflow"
_NOMINAL_BITS = 32
_PIECE = 1 << 20  # weights summed at a time
_TOTALS = WeakKeyDictionary[TensorData, dict[tuple[int, int], Array | None]]()


def is_nominal(datatype: DataType) -> bool:
    """Whether it says nothing of the values: FINN types any sum as 32 bits until minimised."""
    return datatype.bits >= _NOMINAL_BITS


def type_bounds(datatype: DataType) -> Bounds:
    return int(datatype.minimum), int(datatype.maximum)


def arriving(tensor: TensorFacts, datatype: DataType) -> Bounds | None:
    """The bounds of a stream that is read as `datatype`. None if nothing is known of them."""
    if tensor.bounds is not None and tensor.datatype == datatype:
        return tensor.bounds
    return type_bounds(datatype) if datatype.is_integer and not is_nominal(datatype) else None


def fits(bounds: Bounds, datatype: DataType) -> bool:
    return datatype.minimum <= bounds[0] and bounds[1] <= datatype.maximum


def narrowest(low: float, high: float, signed: bool = False, multiple: int = 1) -> DataType:
    """The INTn or UINTn for a range, with n a `multiple` of so many bits."""
    signed = signed or low < 0
    largest = max(int(high), -int(low) - 1, 1)
    return integer_type(-(-(largest.bit_length() + signed) // multiple) * multiple, signed)


def widened(datatype: DataType, bounds: Bounds) -> DataType:
    """The narrowest type that holds `bounds` and all that `datatype` holds."""
    return narrowest(min(bounds[0], datatype.minimum), max(bounds[1], datatype.maximum))


def overflow_text(what: str, bounds: Bounds, attribute: str, datatype: DataType) -> str:
    return (
        f"The {what} can range from {bounds[0]:,} to {bounds[1]:,}, "
        f"outside {attribute}={datatype} ({datatype.range_text})."
    )


def hull(parts: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*parts, strict=True)
    return min(lows), max(highs)


def padded(bounds: Bounds, padding: int = 0) -> Bounds:
    return min(bounds[0], padding), max(bounds[1], padding)


def sum_of(one: Bounds, other: Bounds) -> Bounds:
    return one[0] + other[0], one[1] + other[1]


def difference_of(one: Bounds, other: Bounds) -> Bounds:
    return one[0] - other[1], one[1] - other[0]


def product_of(one: Bounds, other: Bounds) -> Bounds:
    return hull((x * y, x * y) for x in one for y in other)


def magnitude_of(bounds: Bounds) -> Bounds:
    return 0, max(-bounds[0], bounds[1])


def total_of(bounds: Bounds, terms: int) -> Bounds:
    return bounds[0] * terms, bounds[1] * terms


def with_constants(function: np.ufunc, bounds: Bounds, constants: Array) -> Bounds:
    """The bounds of values that are added to, or multiplied by, any of `constants`."""
    reached = function.outer(np.array(bounds, np.float64), constants)
    return int(reached.min()), int(reached.max())


def any_dot_product_bounds(inputs: Bounds, weights: Bounds, terms: int) -> Bounds:
    """The bounds of a dot product with any weights in a range. They always include 0."""
    return total_of(product_of(padded(inputs), weights), terms)


def dot_product_bounds(inputs: Bounds, rows: Array) -> Bounds:
    """The bounds of the dot products with each of `rows`. Padding must be within `inputs`."""
    return _extremes(inputs, _signed_totals(rows, axis=1))


def stored_dot_product_bounds(
    inputs: Bounds, weights: TensorData, row: int, axis: int
) -> Bounds | None:
    """The same for stored weights, along `axis` of rows of length `row`; None if unusable."""
    known = _TOTALS.setdefault(weights, {})
    if (row, axis) not in known:
        known[row, axis] = _stored_totals(weights, row, axis)
    return None if (totals := known[row, axis]) is None else _extremes(inputs, totals)


def _extremes(inputs: Bounds, totals: Array) -> Bounds:
    (rising, falling), (low, high) = totals, map(float, inputs)
    return int((rising * low + falling * high).min()), int((rising * high + falling * low).max())


def _signed_totals(weights: Array, axis: int) -> Array:
    """The total of each dot product's positive weights, and that of its negative ones."""
    return np.stack([side(weights, 0).sum(axis, np.float64) for side in (np.maximum, np.minimum)])


def _stored_totals(weights: TensorData, row: int, axis: int) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            parts = [_signed_totals(rows, axis) for rows in _whole_rows(weights, row)]
    except DataError:
        return None
    if not parts:
        return None
    totals: Array = np.concatenate(parts, axis=1) if axis else np.sum(parts, axis=0)
    return totals if np.isfinite(totals).all() else None


def _whole_rows(weights: TensorData, row: int) -> Iterator[Array]:
    """The rows, a few at a time, so that weights on disk need not all be in memory."""
    rest: Array = np.zeros(0, np.int8)
    for block in map(computable, filter(is_real, weights.blocks())):
        for start in range(0, block.size, _PIECE):
            rest = np.concatenate((rest, block[start : start + _PIECE]))
            if whole := rest.size - rest.size % row:
                yield rest[:whole].reshape(-1, row)
                rest = rest[whole:]
