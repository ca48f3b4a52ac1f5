"""How far values are from a reference: SQNR, cosine and the largest difference."""

from dataclasses import dataclass
from math import inf, log10, sqrt

import numpy as np

from stitchboard.model.ir.tensor_data import Array, computable

LOWEST_SQNR = -300.0  # dB; it stands for noise without a signal, or values that are not finite
_BLOCK = 1 << 15  # values widened at a time


@dataclass(frozen=True)
class Noise:
    """Sums over pairs of values. Those of several chunks of samples add up."""

    signal: float = 0.0  # the squares of the reference
    error: float = 0.0  # the squares of the differences
    power: float = 0.0  # the squares of our values
    product: float = 0.0
    largest: float = 0.0

    @staticmethod
    def between(ours: Array, reference: Array) -> "Noise":
        """NaN or infinity counts for nothing where both have it, and else as endless noise."""
        total, flat = Noise(), [computable(values).reshape(-1) for values in (ours, reference)]
        with np.errstate(all="ignore"):
            for start in range(0, ours.size, _BLOCK):
                total += _of_block(*(v[start : start + _BLOCK].astype(np.float64) for v in flat))
        return total

    def __add__(self, other: "Noise") -> "Noise":
        return Noise(
            self.signal + other.signal,
            self.error + other.error,
            self.power + other.power,
            self.product + other.product,
            max(self.largest, other.largest),
        )

    @property
    def sqnr_db(self) -> float:
        """The reference's power over that of the differences. Infinite if there are none."""
        if not self.error:
            return inf
        ratio = self.signal / self.error
        return max(10 * log10(ratio), LOWEST_SQNR) if ratio > 0 else LOWEST_SQNR

    @property
    def cosine(self) -> float:
        if not self.error:
            return 1.0
        lengths = sqrt(self.signal) * sqrt(self.power)
        is_defined = 0 < lengths < inf and self.error < inf
        return max(-1.0, min(self.product / lengths, 1.0)) if is_defined else 0.0


def _of_block(one: Array, other: Array) -> Noise:
    difference = one - other
    if not (is_finite := np.isfinite(difference)).all():
        alike = np.array_equal(one[~is_finite], other[~is_finite], equal_nan=True)
        rest = _of_block(one[is_finite], other[is_finite])
        return rest if alike else rest + Noise(error=inf, largest=inf)
    pairs = ((other, other), (difference, difference), (one, one), (one, other))
    sums = (float(np.einsum("i,i", *pair)) for pair in pairs)  # BLAS would start its threads
    return Noise(*sums, largest=float(np.abs(difference).max(initial=0)))  # type: ignore[misc]


def decibels(sqnr: float) -> str:
    return "exact" if sqnr == inf else "no signal" if sqnr <= LOWEST_SQNR else f"{sqnr:.1f} dB"


def finite(figure: float) -> float | None:
    """The figure for JSON, which has no infinity."""
    return None if figure == inf else figure
