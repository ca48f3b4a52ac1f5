"""The bits of a read-only memory that differ between its words. Synthesis drops the others."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.builtin.memories import LUT_WORDS
from stitchboard.passes.builtin.packing import codes


class VaryingBits(NamedTuple):
    columns: float  # the bits of a word that vary
    pieces: float  # the same, summed over the runs of words that fit one LUT
    memories: int = 1  # that are alike in this


def expected_bits(width: int, depth: int, ones: Sequence[float] = (0.5,)) -> VaryingBits:
    """For random words. `ones` has the share of set bits in each of some equal parts of a word."""

    def columns(words: int) -> float:
        return width * fmean(1 - share**words - (1 - share) ** words for share in ones)

    whole, rest = divmod(depth, LUT_WORDS)
    return VaryingBits(columns(depth), whole * columns(LUT_WORDS) + columns(max(rest, 1)))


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


def table_bits(values: Array, datatype: DataType, per_word: int) -> tuple[VaryingBits, ...]:
    """For the memory that `packing.memory` makes of the same arguments."""
    stored = codes(values, datatype).view(np.uint64) & np.uint64((1 << datatype.bits) - 1)
    return counted_bits(stored.reshape(1, -1, per_word))
