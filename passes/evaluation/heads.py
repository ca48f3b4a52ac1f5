"""Reads a model's output as classes: from scores, from class numbers, or from a single score."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import prod

import numpy as np

from stitchboard.model.ir.layouts import channel_axis
from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.ir.value_types import element_bits, is_integer_element
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.samples.axes import Sizes, without_ones
from stitchboard.passes.samples.outputs import ranking_of

TOP = 5
NO_CLASS = -1  # what scores that hold NaN amount to


class Kind(Enum):
    SCORES = auto()  # one for each class
    RANKED = auto()  # the numbers of the best classes
    SINGLE = auto()  # one score, which is class 1 above a threshold


@dataclass(frozen=True)
class Head:
    output: str
    kind: Kind
    sizes: tuple[int, int, int]  # of a sample: before the axis of the classes, along it, after it
    classes: int | None
    threshold: float = 0.0

    @property
    def places(self) -> int:
        """The labels that a sample has: one, or one for each pixel."""
        return self.sizes[0] * self.sizes[2]

    @property
    def knows_top5(self) -> bool:
        return self.kind is not Kind.RANKED or self.sizes[1] >= min(TOP, self.classes or TOP)

    def by_place(self, values: Array) -> Array:
        """The output as samples × places × its values for each."""
        ordered = computable(values).reshape(-1, *self.sizes).swapaxes(2, 3)
        return ordered.reshape(len(ordered), self.places, -1)

    def best(self, values: Array) -> Array:
        """The best class in each place. As in TopK, the lower number wins a tie."""
        if self.kind is Kind.RANKED:
            return values[..., 0].astype(np.int64)
        best = values.argmax(-1) if self.kind is Kind.SCORES else values[..., 0] > self.threshold
        return np.where(np.isnan(values).any(-1), NO_CLASS, best)

    def in_top5(self, values: Array, labels: Array) -> Array:
        if self.kind is Kind.RANKED:
            return np.asarray((values[..., :TOP] == labels[..., None]).any(-1))
        is_sound = ~np.isnan(values).any(-1)
        if values.shape[-1] <= TOP:
            return np.asarray(is_sound)
        own = np.take_along_axis(values, labels.clip(0)[..., None], -1)
        is_earlier = np.arange(values.shape[-1]) < labels[..., None]
        ahead = ((values > own) | ((values == own) & is_earlier)).sum(-1)
        return np.asarray((ahead < TOP) & is_sound)

    def with_threshold_for(self, values: Array) -> "Head":
        """Scores that stay within 0 to 1 are probabilities, and any others are logits."""
        is_probability = bool(((values >= 0) & (values <= 1)).all())
        return replace(self, threshold=0.5 * is_probability)


def head_of(
    analysis: Analysis, output: str, values: object, batch: int, label_shape: Sizes | None
) -> Head | None:
    """How to read an output, from its `values` for one batch. None if the labels do not fit it."""
    if not isinstance(values, np.ndarray) or not is_real(values) or not values.size:
        return None
    if values.size % batch:
        return None
    shape, facts = values.shape, analysis.main.tensor(output)
    shape = shape[1:] if batch > 1 and shape[:1] == (1,) else shape
    shape = (shape[1:] if shape[:1] == (batch,) else shape) or (1,)
    rank, ranking = len(shape), ranking_of(analysis, output)
    is_numbers = is_integer_element(facts.type.element) and element_bits(facts.type.element) > 16
    heads = []
    if ranking is not None:
        axis = ranking.axis if ranking.k > 1 and -ranking.axis <= rank else None
        heads.append((Kind.RANKED, axis, ranking.classes))
    else:
        known = channel_axis(facts.layout, rank + 1)
        usual = -rank if rank >= 3 else -1
        axes = [
            a for a in (known, usual, *range(-1, -rank - 1, -1)) if a is not None and -a <= rank
        ]
        heads += [(Kind.SCORES, axis, shape[axis]) for axis in axes if shape[axis] > 1]
        # One score in each place. A flat output of several is a classifier's.
        single = (Kind.RANKED, None, None) if is_numbers else (Kind.SINGLE, None, 2)
        if shape[axes[0]] == 1 and len(without_ones(shape)) != 1:
            heads.insert(0, single)
        elif rank > 1 or is_numbers:
            heads.append(single)
    for kind, axis, classes in heads:
        at = rank if axis is None else rank + axis
        before, along, after = shape[:at], shape[at : at + 1], shape[at + 1 :]
        places = without_ones((*before, *after))
        if label_shape is None or without_ones(label_shape) in (places, (prod(places),)):
            return Head(output, kind, (prod(before), prod(along), prod(after)), classes)
    return None
