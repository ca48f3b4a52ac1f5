"""Whole multipliers that can stand for the real scales of a sum before thresholds.

The sum is a₁u₁ + … + aₖuₖ + bv, of integers in known ranges. For each threshold and each value of
the u's, the least v that reaches it follows by division. Multipliers are right if their whole sum
is larger at all those points than at all the points one step below. That is checked, point by
point, so it holds for every input.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import EXACT_LIMIT, LARGEST_INT32
from stitchboard.model.ir.facts import Bounds
from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.threshold_steps import ABOVE_ZERO
from stitchboard.passes.lowering.write_back import NOISE

_MOST_POINTS = 2**21
_BLOCKS = (1, 2**6, 2**10, 2**14, 2**18)  # of multipliers for v, tried together
_SIMPLE = 32  # no fraction of such numbers is that close to a ratio by chance
_FLOAT32_ERROR = 2.0**-22  # of a ratio of two products of scales


class WholeSum(NamedTuple):
    multipliers: Array
    thresholds: Array


def whole_sum(scales: Array, ranges: Sequence[Bounds], thresholds: Array) -> WholeSum | None:
    """Small multipliers, and the thresholds for them. The widest term must come last. None if
    the sum would need more digits than float32 has."""
    *narrow, (low, high) = ranges
    if np.prod([top - bottom + 1.0 for bottom, top in narrow]) * len(thresholds) > _MOST_POINTS:
        return None
    axes = np.meshgrid(*(np.arange(bottom, top + 1.0) for bottom, top in narrow))
    points, sign = np.stack(axes).reshape(len(narrow), -1), np.sign(scales[-1])
    low, high = sorted((sign * low, sign * high))
    unit = abs(scales[-1]) or np.abs(scales).max() or 1
    ratios, partial = scales[:-1] / unit, scales[:-1] @ points
    noise = NOISE * (np.abs(np.nan_to_num(thresholds))[:, None] + np.abs(partial))
    noise[thresholds == ABOVE_ZERO] *= -1
    least = np.ceil((thresholds[:, None] - partial - noise) / unit).clip(low, high + 1)
    reaches, misses = least <= high, least > low
    # Beyond this, one step of a u outweighs the whole range of v anyway.
    cut = ratios.clip(-(room := 2 * (high - low + 1)), room) if sign else ratios
    sizes = np.abs(points).max(1)
    # Rounding keeps the order, so only the terms and sums near a threshold need all their digits.
    near = np.maximum(np.abs(least), np.abs(cut @ points + least))[reaches & misses]
    span = np.abs(cut) @ sizes
    largest = min(
        EXACT_LIMIT / (near.max(initial=span) + 2), LARGEST_INT32 / (span + max(-low, high, 1))
    )
    for multiplier, others in _ever_closer(cut, sizes, int(largest)):
        sums = others @ points + multiplier * least
        above = np.where(reaches, sums, np.inf).min(1)
        below = np.where(misses, sums - multiplier, -np.inf).max(1)
        multipliers = np.append(others, sign * multiplier)
        if (below < above).all() and np.abs(others) @ sizes <= EXACT_LIMIT:
            return WholeSum(multipliers, np.where(np.isinf(below), below, above))
        is_simple = np.abs(multipliers).max() <= _SIMPLE  # as 0.3 is 3/2 of 0.2, but for float32
        if is_simple and np.allclose(others, multiplier * ratios, _FLOAT32_ERROR, 0):
            scaled = thresholds * multiplier / unit
            return WholeSum(multipliers, np.where(thresholds == ABOVE_ZERO, 1, scaled))
    return None


def _ever_closer(ratios: Array, sizes: Array, largest: int) -> Iterator[tuple[float, Array]]:
    """Each denominator, with its numerators, that comes closer to the ratios than all below it."""
    best = np.inf
    for start, stop in pairwise(_BLOCKS):
        tried = np.arange(start, min(stop, largest + 1), dtype=np.float64)
        numerators = np.rint(np.outer(tried, ratios))
        errors = np.append(best, np.abs(numerators / tried[:, None] - ratios) @ sizes)
        records = np.minimum.accumulate(errors)
        best = records[-1]
        for at in np.flatnonzero(records[1:] < records[:-1]):
            yield tried[at], numerators[at]
