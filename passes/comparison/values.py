"""How far one tensor is from its counterpart, and the result of comparing two runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from math import inf
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.ir.layouts import Layout, channel_axis
from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.wording import number, plural
from stitchboard.passes.comparison.noise import LOWEST_SQNR, Noise, decibels, finite
from stitchboard.passes.comparison.run_tensors import RunTensor, run_tensors
from stitchboard.passes.comparison.structure import Difference
from stitchboard.passes.execution.run import Run

FEWEST_POINTS = 8  # a line through fewer points than this fits by chance
ROUNDING = 1e-4  # of the range of the values


class Tolerance(NamedTuple):
    """The allowed difference between two values: `absolute` + `relative` × the reference."""

    absolute: float = 1e-5
    relative: float = 1e-5


class Way(StrEnum):
    """How two tensors were brought to one scale."""

    DIRECT = "directly"
    SCALE = "through its scale"
    FIT = "by a fitted scale"
    CODES = "dequantised"
    LABELS = "as labels"
    UNLIKE = "not at all"  # they stand in the same place, but a rewrite gave one other values


class Gap(NamedTuple):
    """How far one tensor is from its counterpart."""

    counterpart: str
    reference: Array  # in our tensor's layout, if it can be brought to that
    largest: float
    differing: int
    size: int  # -1 if the shapes cannot be reconciled
    worst: tuple[int, ...] | None = None  # where the largest difference is
    noise: Noise | None = None  # None for labels, sizes and other values that are no amounts
    way: Way = Way.DIRECT
    ours: Array | None = None  # our values on the common scale, unless they were on it
    shift: float = 0  # the levels by which one was moved to meet the other
    ties: Array | None = None  # a mask of the levels that a rounding tie explains

    @property
    def sqnr_db(self) -> float:
        return self.noise.sqnr_db if self.noise else LOWEST_SQNR if self.differing else inf

    def plus(self, other: "Gap") -> "Gap":
        """The figures over the samples of both, with the values of these."""
        if min(self.size, other.size) < 0:
            return self
        return self._replace(
            largest=max(self.largest, other.largest),
            differing=self.differing + other.differing,
            size=self.size + other.size,
            noise=self.noise and other.noise and self.noise + other.noise,
        )

    @property
    def text(self) -> str:
        if self.size < 0:
            return f"its counterpart has another shape, {shape_text(self.reference.shape)}"
        if not self.differing:
            return "all values agree"
        amount = (
            "some are not finite" if self.largest == inf else f"by up to {number(self.largest)}"
        )
        return f"{self.differing:,} of {plural(self.size, 'value')} differ, {amount}"


class TensorError(NamedTuple):
    """A pair in a comparison's table."""

    tensor: RunTensor
    gap: Gap

    def as_json(self) -> dict[str, Any]:
        tensor, gap = self
        assert gap.noise is not None
        return {
            "name": tensor.name,
            "node": tensor.label or None,
            "counterpart": gap.counterpart,
            "compared": gap.way.value,
            "sqnr_db": finite(gap.noise.sqnr_db),
            "cosine": gap.noise.cosine,
            "largest_difference": finite(gap.largest),
            "differing": gap.differing,
            "size": gap.size,
            "depth": tensor.depth,
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    run: Run  # of all samples, or of the chunk of them that shows the first difference
    against: str
    gaps: Mapping[str, Gap]  # in the order that the tensors are made
    first: str | None
    structure: Difference | None = None
    skipped: int = 0  # pairs that a run did not reach or keep
    doubts: tuple[str, ...] = ()  # why `first` may not be where the fault is
    samples: int = 1

    @cached
    def tensors(self) -> dict[str, RunTensor]:
        return run_tensors(self.run.analysis)

    @cached
    def errors(self) -> list[TensorError]:
        """The like pairs, the noisiest first. Labels and sizes follow, if they differ."""
        found = (
            TensorError(self.tensors[name], gap)
            for name, gap in self.gaps.items()
            if name in self.tensors and gap.way is not Way.UNLIKE
            if gap.noise or gap.differing or gap.way is Way.LABELS
        )
        return sorted(found, key=lambda error: (error.gap.noise is None, error.gap.sqnr_db))

    @property
    def is_across_stages(self) -> bool:
        return self.structure is not None and not self.structure.matching.same_computation

    @property
    def unseen_changes(self) -> int:
        """The nodes that differ, although the values do not."""
        is_unseen = self.first is None and not self.is_across_stages
        return len(self.structure.changed) if self.structure and is_unseen else 0

    @property
    def agrees(self) -> bool:
        return self.first is None and not self.skipped and not self.unseen_changes

    @property
    def coverage(self) -> str:
        skipped = f" {self.skipped:,} more were not reached or not kept." if self.skipped else ""
        on = f", on {self.samples:,} samples" * (self.samples > 1)
        return f"{plural(len(self.gaps), 'tensor')} compared with {self.against}{on}.{skipped}"

    @property
    def verdict(self) -> str:
        unseen = f" {plural(self.skipped, 'tensor')} could not be compared." if self.skipped else ""
        if self.first is not None:
            label = self.tensors[self.first].label if self.first in self.tensors else ""
            maker = f", made by {label}" * bool(label)
            return f"First difference: {self.first}{maker}; {self.gaps[self.first].text}.{unseen}"
        if any(gap.differing for gap in self.gaps.values()):
            return f"The outputs agree; some inner tensors are expressed differently.{unseen}"
        changed = plural(self.unseen_changes, "node")
        note = f" These inputs do not show the change to {changed}." * bool(self.unseen_changes)
        return f"None of {plural(len(self.gaps), 'tensor')} differs.{note}{unseen}"

    @property
    def output_noise(self) -> str:
        """The SQNR of the worst output. Empty if they agree, or are labels."""
        names = self.run.analysis.model.graph.index.output_names
        gaps = (gap for tensor, gap in self.errors if tensor.name in names)
        worst = next((gap for gap in gaps if gap.noise and gap.differing), None)
        return f"SQNR of the output: {decibels(worst.sqnr_db)}." if worst else ""


def arrangements(
    values: Array, shape: tuple[int, ...], layouts: tuple[Layout, Layout]
) -> Iterator[Array]:
    """The ways in which `values` could be the same tensor as one of `shape`, likeliest first."""
    ours, theirs = layouts
    rank, orders = values.ndim, []
    if ours != theirs and sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours) <= rank:
        lead = rank - len(ours)
        orders.append((*range(lead), *(lead + theirs.index(letter) for letter in ours)))
    if values.shape == shape:
        orders.append(tuple(range(rank)))
    elif rank >= 3:  # channels last and channels first, where no layout is known
        orders += [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))]
    fitting = [values.transpose(order) for order in orders]
    yield from (item for item in fitting if item.shape == shape)
    if values.shape != shape and values.size == np.prod(shape):
        yield from (item.reshape(shape) for item in (values, *fitting))


def measure(
    ours: Array,
    theirs: Array,
    name: str,
    tolerance: Tolerance,
    layouts: tuple[Layout, Layout] = ((), ()),
) -> Gap:
    gaps = []
    for reference in arrangements(theirs, ours.shape, layouts):
        gaps.append(_gap(ours, reference, name, tolerance))
        if not gaps[-1].differing:
            break
    return min(gaps, key=lambda gap: gap.differing, default=Gap(name, theirs, inf, 1, -1))


def _gap(ours: Array, reference: Array, name: str, tolerance: Tolerance) -> Gap:
    if not (is_real(ours) and is_real(reference)):
        differing = int(np.count_nonzero(ours != reference))
        return Gap(name, reference, inf if differing else 0.0, differing, ours.size)
    is_amount = not any(values.dtype in (np.int64, np.bool_) for values in (ours, reference))
    noise = Noise.between(ours, reference) if is_amount else None
    if np.array_equal(computable(ours), computable(reference)):
        return Gap(name, reference, 0.0, 0, ours.size, None, noise)
    one, other = (computable(values).astype(np.float64) for values in (ours, reference))
    with np.errstate(all="ignore"):
        alike = (one == other) | (np.isnan(one) & np.isnan(other))
        error = np.where(alike, 0, np.nan_to_num(np.abs(one - other), nan=inf, posinf=inf))
        allowed = tolerance.absolute + tolerance.relative * np.nan_to_num(np.abs(other), posinf=0)
    worst = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
    differing = int(np.count_nonzero(error > allowed))
    return Gap(name, reference, float(error.max()), differing, ours.size, worst, noise)


def is_rescaled(ours: Array, reference: Array, layout: Layout) -> bool:
    """Whether two tensors differ only by a factor and an offset, overall or for each channel."""
    if ours.shape != reference.shape or not (ours.size and is_real(ours) and is_real(reference)):
        return False
    pair = [computable(values).astype(np.float64) for values in (ours, reference)]
    if _on_lines(*(values.reshape(1, -1) for values in pair)):
        return True
    axis = channel_axis(layout, ours.ndim)
    if axis is None:
        return False
    return _on_lines(*(np.moveaxis(v, axis, 0).reshape(v.shape[axis], -1) for v in pair))


def _on_lines(ours: Array, reference: Array) -> bool:
    """Whether each row of one is a sloping straight line of the other's."""
    with np.errstate(all="ignore"):
        ours, reference = (rows - rows.mean(1, keepdims=True) for rows in (ours, reference))
        reach, other_reach = (np.abs(rows).max(1, keepdims=True) for rows in (ours, reference))
        if ours.shape[1] < FEWEST_POINTS or not reach.any():
            return False
        ours = ours / np.where(reach, reach, 1)
        reference = reference / np.where(other_reach, other_reach, 1)
        rising, falling = (np.abs(ours - sign * reference).max(1) for sign in (1, -1))
    return bool((np.minimum(rising, falling) <= ROUNDING).all())
