"""The parameters and memories of sb_thresholding, by itself or inside sb_dot."""

from collections.abc import Callable

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.parameters import Staircase
from stitchboard.passes.builtin.contract import Parameters
from stitchboard.passes.builtin.memories import is_block
from stitchboard.passes.builtin.packing import Memory, memory_text

_MOST_COMPARED = 3  # beyond that, a search needs less logic
_STEM = "_thresholds"


def threshold_unit(
    staircase: Staircase,
    steps: int,
    ranks: Callable[[], Array],
    bits: int,
    lanes: int,
    style: str,
    trigger: int = 0,
) -> tuple[Parameters, dict[str, Memory]]:
    """`ranks` gives the thresholds on the scale of the `bits`-bit ranks that they meet.

    A `trigger` overrules the `style`: memories of at least that depth are block RAM.
    """
    groups, width = staircase.channels // lanes, bits + 1
    rounds = steps.bit_length() if steps > _MOST_COMPARED else 0
    sizes = [(width, groups << n) for n in range(rounds)] or [(lanes * steps * width, groups)]
    in_luts = (
        size[1] < max(trigger, 2) if trigger else not is_block(style, *size) for size in sizes
    )
    parameters: Parameters = {
        "STEPS": steps,
        "BIAS": 0 if staircase.output_type == BIPOLAR else staircase.bias,
        "SEARCH": bool(rounds),
        "FIRST_BLOCK": sum(in_luts),
        "THRESHOLD_STEM": _STEM,
    }
    made: list[Array] = []

    def table() -> Array:
        """A row for each channel: a spare entry, the rising thresholds, and ones out of reach."""
        if not made:
            beyond = 1 << bits
            rising = np.sort(
                np.clip(np.nan_to_num(np.ceil(ranks()), nan=beyond), 0, beyond), axis=1
            )
            made.append(np.full((staircase.channels, max(steps + 1, 1 << rounds)), beyond))
            made[0][:, 1 : steps + 1] = rising
        return made[0]

    def file(rows: slice, columns: slice, per_word: int) -> Memory:
        return lambda: memory_text(table()[rows, columns].reshape(-1, per_word), width)

    if not rounds:
        return parameters, {f"{_STEM}.mem": file(np.s_[:], np.s_[1:], lanes * steps)}
    return parameters, {
        f"{_STEM}_{lane:04}_{number:02}.mem": file(np.s_[lane::lanes], np.s_[gap :: 2 * gap], 1)
        for number, gap in enumerate(1 << bit for bit in reversed(range(rounds)))
        for lane in range(lanes)
    }
