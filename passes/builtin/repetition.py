"""What sb_repeat does to a stream: upsampling, and broadcasting an operand."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from stitchboard.model.ops.finn.layer import Stream
from stitchboard.passes.builtin.contract import Beats, Parameters

_PLACES = ("OUTER", "INNER")


class Repetition(NamedTuple):
    runs: Sequence[tuple[int, int]]  # the beats and the repeats of each, the outermost first

    @classmethod
    def broadcasting(cls, operand: Stream, result: Stream) -> "Repetition":
        own, full = ((*s.shape[:-1], s.shape[-1] // s.per_beat) for s in (operand, result))
        own = (1,) * (len(full) - len(own)) + own
        axes, runs = (axis for axis, size in enumerate(full) if size > 1), []
        for is_repeated, group in groupby(axes, lambda axis: own[axis] == 1):
            if is_repeated and (together := list(group)):
                runs.append((prod(own[together[0] :]), prod(full[axis] for axis in together)))
        return cls(runs)

    @property
    def fits_module(self) -> bool:
        return len(self.runs) <= len(_PLACES)

    def parameters(self, prefix: str = "") -> Parameters:
        runs = [*(run for run in self.runs if run[1] > 1), *[(1, 1)] * len(_PLACES)]
        return {
            f"{prefix}{place}_{name}": value
            for place, run in zip(_PLACES, runs, strict=False)
            for name, value in zip(("BEATS", "REPEATS"), run, strict=True)
        }

    def beats_given(self, taken: Beats) -> Beats:
        for beats, repeats in self.runs:
            whole, rest = np.divmod(taken, beats)
            taken = whole * beats * repeats + rest
        return taken
