"""The bits of a read-only memory that differ between its words. Synthesis drops the others."""

from collections.abc import Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.builtin.memories import LUT_WORDS


class VaryingBits(NamedTuple):
    columns: float  # the bits of a word that vary
    pieces: float  # the same, summed over the runs of words that fit one LUT
    memories: int = 1  # that are alike in this


def expected_bits(width: int, depth: int, ones: Sequence[float] = (0.5,)) -> VaryingBits:
    """For random words. `ones` has the share of set bits in each of some equal parts of a word."""
    part = width / len(ones)
    columns = sum(part * (1 - share**depth - (1 - share) ** depth) for share in ones)
    pieces = depth / LUT_WORDS * sum(part * _entropy(share) ** 0.5 for share in ones)
    return VaryingBits(columns, pieces)


def counted_bits(memories: Array) -> tuple[VaryingBits, ...]:
    """For integers, given as [memory, word, place in the word]."""

    def varying(starts: Array) -> Array:
        ever = np.bitwise_or.reduceat(memories, starts, axis=1)
        always = np.bitwise_and.reduceat(memories, starts, axis=1)
        return np.asarray(np.bitwise_count(ever ^ always).sum(axis=(1, 2)))

    columns, pieces = varying(np.zeros(1, int)), varying(np.arange(0, memories.shape[1], LUT_WORDS))
    return tuple(
        VaryingBits(int(own), float(pieces[columns == own].mean()), int(count))
        for own, count in zip(*np.unique(columns, return_counts=True), strict=True)
    )


def _entropy(share: float) -> float:
    return -sum(part * log2(part) for part in (share, 1 - share) if part > 0)
