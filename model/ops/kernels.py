"""The numpy arithmetic that several ops share."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from stitchboard.model.ir.tensor_data import Array

T = TypeVar("T")
ROUNDING: dict[str, Callable[[Array], Array]] = {
    "ROUND": np.rint,
    "HALF_EVEN": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "DOWN": np.trunc,
    "UP": lambda x: np.copysign(np.ceil(np.abs(x)), x),
    "HALF_UP": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "HALF_DOWN": lambda x: np.sign(x) * np.ceil(np.abs(x) - 0.5),
}
_FEW_STEPS = 16  # up to here, comparing with every step beats a search
_BUCKETS_PER_STEP = 4
_MOST_IN_A_BUCKET = 4
_WORTH_BUCKETS = 1 << 14  # values
_IN_CACHE = 1 << 16  # values
_derived: dict[Hashable, Any] = {}
Spread = Callable[[Array], Array]  # lays a value for each channel over a tensor


def derived(make: Callable[..., T], constant: Array, *more: Hashable) -> T:
    """`make(constant, *more)`, remembered for as long as a read-only constant lives."""
    if constant.flags.writeable:
        return make(constant, *more)
    key = (make, id(constant), *more)
    if key not in _derived:
        _derived[key] = make(constant, *more)
        weakref.finalize(constant, _derived.pop, key, None)
    return cast(T, _derived[key])


def thresholds_reached(values: Array, thresholds: Array, axis: int = -1) -> Array:
    """How many of its channel's thresholds each value is at or above."""
    (rows, steps), shape = thresholds.shape, values.shape
    along_channels, repeats = [1] * values.ndim, 1
    if values.ndim > 2 and values.size and axis in (-1, values.ndim - 1) and 1 < rows == shape[-1]:
        # numpy is slow along a short last axis, so a whole line of pixels is taken as one.
        values, along_channels, repeats = values.reshape(-1, shape[-2] * rows), [-1], shape[-2]
    elif values.ndim:
        along_channels[axis] = rows

    def spread(by_channel: Array) -> Array:
        return np.tile(by_channel, repeats).reshape(along_channels)

    if steps <= _FEW_STEPS:
        reached = np.zeros(values.shape, np.uint8)
        for step in np.tile(thresholds.T, repeats).copy():
            reached += np.asarray(values >= step.reshape(along_channels)).view(np.uint8)
        return reached.reshape(shape)
    dtype = np.result_type(values, thresholds, np.float32)
    if values.size >= _WORTH_BUCKETS and (buckets := derived(_Buckets.of, thresholds, dtype)):
        return buckets.reached(values, spread).reshape(shape)
    return _searched(values, thresholds, spread).reshape(shape)


def _searched(values: Array, thresholds: Array, spread: Spread) -> Array:
    """One binary search for all values. Order does not change a count, and NaN is never reached."""
    rows, steps = thresholds.shape
    width = 1 << steps.bit_length()
    table = np.full((rows, width), np.nan, np.result_type(thresholds, np.float32))
    table[:, 1 : steps + 1] = np.sort(thresholds, axis=1)
    first, reached = spread(np.arange(rows) * width), np.zeros(values.shape, np.intp)
    while width := width >> 1:
        reached += (values >= table.take(first + reached + width)) * width
    return reached


class _Buckets(NamedTuple):
    """Thresholds sorted into equal buckets, so that a value meets only those in its own."""

    low: Array  # these four are by channel
    high: Array
    density: Array
    first: Array
    starts: Array  # by bucket: its first place in the next two
    edges: Array  # each channel's distinct thresholds, and then a NaN
    below: Array  # how many thresholds lie below each edge
    crowd: int  # the most edges in a bucket

    @staticmethod
    def of(thresholds: Array, dtype: np.dtype[Any]) -> "_Buckets | None":
        """None if the thresholds are spaced too unevenly."""
        (rows, steps), ordered = thresholds.shape, np.sort(thresholds.astype(dtype), axis=1)
        width, low, high = steps * _BUCKETS_PER_STEP, ordered[:, :1], ordered[:, -1:]
        with np.errstate(all="ignore"):
            density = (width - 2) / np.where(high > low, high - low, 1)
            places = (ordered - low) * density
        if not np.isfinite(places).all():
            return None
        first = np.arange(rows) * width
        keys = np.c_[places.astype(np.intp), np.full(rows, width - 1)] + first[:, None]
        edges = np.c_[ordered, np.full(rows, np.nan, dtype)]
        is_new = np.c_[np.ones(rows, bool), edges[:, 1:] != edges[:, :-1]]
        if (crowd := int(np.bincount(keys[is_new]).max())) > _MOST_IN_A_BUCKET:
            return None
        starts = np.searchsorted(keys[is_new], np.arange(rows * width))
        below = np.nonzero(is_new)[1].astype(np.int32)
        ends = (item[:, 0].copy() for item in (low, high, density))
        return _Buckets(
            next(ends), next(ends), next(ends), first, starts, edges[is_new], below, crowd
        )

    def reached(self, values: Array, spread: Spread) -> Array:
        # Each step rounds as it did for the thresholds, so no larger value gets a lower bucket.
        places = np.fmax(values, spread(self.low))
        np.minimum(places, spread(self.high), out=places)
        places -= spread(self.low)
        places *= spread(self.density)
        found = self.starts.take(places.astype(np.int32) + spread(self.first))
        for _ in range(self.crowd):
            found += values >= self.edges.take(found)
        return self.below.take(found)


def is_whole(values: Array) -> bool:
    if values.dtype.kind != "f":
        return True
    flat = values.reshape(-1)
    blocks = (flat[start : start + _IN_CACHE] for start in range(0, flat.size, _IN_CACHE))
    return all((np.rint(block) == block).all() for block in blocks)


def signs(values: Array) -> Array:
    """The signs, with +1 for zero."""
    doubled = np.asarray(values >= 0).view(np.int8) * np.int8(2)
    return np.asarray(doubled - np.int8(1), values.dtype)


def sum_bits(taps: int, input_bits: int) -> int:
    """The width of a pool's sum."""
    return int(taps * (2**input_bits - 1)).bit_length()


def shifted_sum(total: Array, taps: int, input_bits: int, output_bits: int) -> Array:
    """A quantised average: the sum, less the low bits that the output has no room for."""
    shift = max(0, sum_bits(taps, input_bits) - output_bits)
    return np.asarray(np.rint(total).astype(np.int64) >> shift)
