"""Tells whether a lowered model parts from its export only where a value lies on a rounding tie."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.comparison.values import Gap, Tolerance, Way

TIE_MARGIN = 4e-6  # of a tensor's largest value: the error that float32 sums gather


def on_ties(unrounded: Array, one: Array, other: Array, step: Array) -> Array:
    """A mask of where two neighbouring levels were chosen for a value half-way between them."""
    margin = TIE_MARGIN * np.abs(unrounded[np.isfinite(unrounded)]).max(initial=0)
    are_neighbours = np.abs(one - other) < 1.5 * np.abs(step)
    return np.asarray(are_neighbours & (np.abs(unrounded - (one + other) / 2) <= margin))


@dataclass
class TiedSamples:
    """Follows each sample to its first difference. What comes after a tie says nothing."""

    tolerance: Tolerance
    count: int = 0  # samples that first differ on a tie
    places: dict[str, None] = field(default_factory=dict)  # the tensors where they do
    faults: set[str] = field(default_factory=set)  # those where the other samples first differ

    def add(self, gaps: Mapping[str, Gap], outputs: Mapping[str, Any], samples: int) -> set[str]:
        """Takes in a chunk of samples, and returns its own faults."""
        is_open, faults = np.ones(samples, bool), set()
        for name, gap in gaps.items():
            if not gap.differing or not (gap.way is Way.SCALE or name in outputs):
                continue
            ours = outputs[name] if gap.ours is None else gap.ours
            if gap.size < 0 or ours.size % samples:
                faults.add(name)
                continue
            differs = ~np.isclose(ours, gap.reference, *self.tolerance[::-1], equal_nan=True)
            is_untied = differs if gap.ties is None else differs & ~gap.ties
            parted, faulty = (m.reshape(samples, -1).any(1) & is_open for m in (differs, is_untied))
            if faulty.any():
                faults.add(name)
            if (tied := parted & ~faulty).any():
                self.count += int(tied.sum())
                self.places[name] = None
            is_open &= ~parted
        self.faults |= faults
        return faults

    def text(self, samples: int) -> str:
        where = (
            f"In {self.count:,} of {plural(samples, 'sample')}, a value at "
            f"{listing(self.places, 3)} lay on a rounding tie and went the other way"
        )
        if self.faults:
            return f"{where}. That is no fault, but the first difference is not on a tie."
        rest = "The other samples agree." if self.count < samples else "It may hide a later one."
        return f"Every difference begins at a rounding tie. {where}, which is no fault. {rest}"
