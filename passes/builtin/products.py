"""The ways in which sb_dot multiplies, and how weights are stored for each."""

from dataclasses import dataclass
from enum import IntEnum
from math import ceil

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.ranges import narrowest

_WIDE_PORT, _NARROW_PORT = 25, 18  # the signed bits that a DSP slice of any family multiplies


class Form(IntEnum):
    """What a weight's digits are, numbered as in sb_products."""

    UNSIGNED = 0
    SIGNED = 1
    BIPOLAR = 2
    TERNARY = 3


@dataclass(frozen=True)
class Arithmetic:
    form: Form
    digits: int
    dsp_lanes: int = 0  # that share a slice; 0 if the products are made in LUTs

    @property
    def planes(self) -> int:
        """The bits that are stored for a weight."""
        return self.digits * (2 if self.form is Form.TERNARY else 1)

    def excess(self, rows: Array, top_rank: int) -> Array:
        """For each row of weights, by how much its total exceeds the sum of weights times ranks."""
        depth = rows.shape[1]
        if self.form in (Form.BIPOLAR, Form.TERNARY):
            negative = np.maximum(-rows, 0) if self.digits == 1 else _signed_digits(rows)[1]
            return np.asarray(negative.sum(axis=1) * top_rank)
        each = (top_rank << self.digits - 1) * (self.form is Form.SIGNED) + bool(self.dsp_lanes)
        return np.full(len(rows), each * depth)

    def largest_product(self, top_rank: int) -> int:
        return top_rank * ((1 << self.digits) - 1) + bool(self.dsp_lanes)

    def stored(self, words: Array) -> tuple[Array, int]:
        """Words of weights as the numbers that make up the memory's words, and the bits of each."""
        if self.dsp_lanes:
            return words + (self.form is Form.SIGNED) * (1 << self.digits - 1), self.digits
        codes = {Form.BIPOLAR: [words > 0], Form.TERNARY: _signed_digits(words)}.get(
            self.form, [words]
        )
        planes = [
            (code >> digit & 1).astype(np.int8) for code in codes for digit in range(self.digits)
        ]
        return np.concatenate(planes, axis=1), 1


def _signed_digits(weights: Array) -> tuple[Array, Array]:
    """The positive and the negative digits of the form that has the fewest other than 0."""
    half = weights >> 1
    more = weights + half
    return more & (half ^ more), half & (half ^ more)


def in_luts(least: int, most: int, has_zero: bool, is_constant: bool) -> Arithmetic:
    """The cheapest form for weights in a range. Constant weights need no logic for a digit of 0."""
    if least >= -1 and most <= 1 and not has_zero:
        return Arithmetic(Form.BIPOLAR, 1)
    if least == -1 and most <= 1:
        return Arithmetic(Form.TERNARY, 1)
    if is_constant:
        return Arithmetic(Form.TERNARY, max(3 * max(most, -least) // 2, 1).bit_length())
    held = narrowest(least, most)
    return Arithmetic(Form.SIGNED if held.signed else Form.UNSIGNED, held.bits)


def in_dsps(least: int, most: int, input_bits: int, lanes: int) -> Arithmetic | None:
    """The form for `lanes` products of one input; None if a product is too wide for a slice."""
    held = narrowest(least, most)
    bits = max(held.bits, 2)
    ports = sorted((bits, input_bits + 1))
    if ports[0] > _NARROW_PORT or ports[1] > _WIDE_PORT:
        return None
    fitting = 1 + (_WIDE_PORT - bits) // (input_bits + bits - 1) if input_bits < _NARROW_PORT else 1
    even = ceil(lanes / ceil(lanes / fitting))
    return Arithmetic(Form.SIGNED if held.signed else Form.UNSIGNED, bits, even)
