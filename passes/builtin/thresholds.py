"""The parameters and memories of sb_thresholding, by itself or inside sb_dot."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.parameters import Staircase
from stitchboard.model.ops.kernels import derived
from stitchboard.passes.builtin.contract import Module, Parameters
from stitchboard.passes.builtin.memories import is_block, table_banks
from stitchboard.passes.builtin.packing import in_banks, memory_text
from stitchboard.passes.builtin.varying_bits import VaryingBits, counted_bits

MOST_COMPARED = 3  # beyond that, a search needs less logic
_STEM = "_thresholds"


class RankScale(NamedTuple):
    """A unit compares ranks of `bits` bits. A value is `scale` times its rank, plus an offset."""

    bits: int
    scale: int
    offsets: tuple[int, ...]  # for each channel, or one for all


class _Plan(NamedTuple):
    ranks: RankScale
    channels: int
    lanes: int
    banks: tuple[int, ...]  # for each round of a search, or for the one memory of a comparison


def threshold_unit(
    staircase: Staircase,
    thresholds: Array,
    ranks: RankScale,
    lanes: int,
    style: str,
    trigger: int = 0,
) -> Module:
    """sb_thresholding, without the parameters of its streams.

    A `trigger` overrules the `style`: memories of at least that depth are block RAM.
    """
    groups, width, steps = staircase.channels // lanes, ranks.bits + 1, thresholds.shape[1]
    rounds = _rounds(steps)
    sizes = [(width, groups << n) for n in range(rounds)] or [(lanes * steps * width, groups)]
    first_block = sum(
        size[1] < max(trigger, 2) if trigger else not is_block(style, *size) for size in sizes
    )
    banks = tuple(table_banks(*size, n >= first_block) for n, size in enumerate(sizes))
    parameters: Parameters = {
        "STEPS": steps,
        "BIAS": 0 if staircase.output_type == BIPOLAR else staircase.bias,
        "SEARCH": bool(rounds),
        "FIRST_BLOCK": first_block,
        "THRESHOLD_BANKS": banks,
        "THRESHOLD_STEM": _STEM,
    }
    plan = _Plan(ranks, staircase.channels, lanes, banks)
    contents = cache(partial(_contents, thresholds, plan))

    def text(number: int, lane: int) -> str:
        return memory_text(contents()[number][lane], width)

    files = {
        f"{_STEM}_{lane:04}_{number:02}.mem": partial(text, number, lane)
        for number in range(rounds)
        for lane in range(lanes)
    } or {f"{_STEM}.mem": partial(text, 0, 0)}
    varying = derived(_varying, thresholds, plan)
    return Module("sb_thresholding", parameters, files, varying=varying)


def _rounds(steps: int) -> int:
    return steps.bit_length() if steps > MOST_COMPARED else 0


def _contents(thresholds: Array, plan: _Plan) -> list[Array]:
    """For each round, the thresholds as [memory, line of its file, place in the line]."""
    (bits, scale, offsets), channels, lanes, banks = plan
    steps, beyond = thresholds.shape[1], 1 << bits
    ranks = (np.ceil(thresholds.astype(np.float64)) - np.array(offsets)[:, None]) / scale
    rising = np.sort(np.clip(np.nan_to_num(np.ceil(ranks), nan=beyond), 0, beyond), axis=1)
    rounds = _rounds(steps)
    table = np.full((channels, max(steps, (1 << rounds) - 1)), beyond)
    table[:, :steps] = rising
    if not rounds:
        return [in_banks(table.reshape(1, -1, lanes * steps), banks[0])]
    by_lane = table.reshape(channels // lanes, lanes, -1).swapaxes(0, 1)
    gaps = (1 << bit for bit in reversed(range(rounds)))
    return [
        in_banks(by_lane[..., gap - 1 :: 2 * gap].reshape(lanes, -1, 1), own)
        for gap, own in zip(gaps, banks, strict=True)
    ]


def _varying(thresholds: Array, plan: _Plan) -> tuple[tuple[VaryingBits, ...], ...]:
    return tuple(map(counted_bits, _contents(thresholds, plan)))
