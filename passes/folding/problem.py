"""Folding as a search: each layer's choices with their costs, and the cost of each pair of ends."""

from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import islice, product
from math import lcm
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.finn.resources import KINDS, Resources
from stitchboard.model.ops.finn.stream_adapters import WidthConverter
from stitchboard.model.parts import Part
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.folding.choices import (
    Choice,
    can_feed,
    choices,
    folding_faults,
    is_needlessly_parallel,
)
from stitchboard.passes.folding.elimination import CostTable, minimise
from stitchboard.passes.hardware.fifos_and_converters import (
    can_be_built,
    link_streams,
    with_converter,
)
from stitchboard.passes.hardware.streams import Design, Link, Stage, stream_in

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
LUT, WEIGHTED = "lut", "weighted"
OBJECTIVES = (LUT, WEIGHTED)
UNCOUNTED = Resources(undercounts=dict.fromkeys(KINDS, ""))  # for what has no formula


def device_counts(part: Part) -> list[int]:
    if part.resources is None:
        raise PassError(
            f"the resources of {part.name} are not known. Choose a board, or add the part to yours."
        )
    return [part.resources[kind] for kind in KINDS]


def objective_weights(objective: str, part: Part) -> Floats:
    """The weight of each kind of resource. They are whole numbers, so that ties are exact."""
    if objective == LUT:
        return np.array([1.0, 0, 0, 0])
    counts = device_counts(part)
    scale = lcm(*filter(None, counts))
    return np.array([scale // count if count else 0 for count in counts], np.float64)


class LayerCosts(NamedTuple):
    """One layer's choices, and their figures in the same order."""

    stage: Stage
    choices: list[Choice]
    cycles: NDArray[np.float64]
    use: Floats  # [choice, kind]
    is_lower_bound: NDArray[np.bool_]  # [choice, kind]
    parallelism: Floats


class LinkCosts(NamedTuple):
    """A link's costs. Choices that look alike from it share a class, which keeps tables small."""

    layers: tuple[int, ...]  # one or two
    classes: tuple[Indices, ...]  # for each of those layers: each choice's class
    use: Floats  # [class, (class,) kind]
    allowed: NDArray[np.bool_]


class Solution(NamedTuple):
    picks: tuple[int, ...]  # for each layer: which of its choices
    cycles: int
    use: tuple[int, ...]  # by kind, with the converters
    is_lower_bound: tuple[bool, ...]  # by kind


class FoldingProblem:
    """The costs of all foldings of a design. `locked` holds the ids of layers that stay."""

    def __init__(
        self,
        design: Design,
        progress: Progress,
        locked: Collection[int] = (),
        max_weight_bits: int = 0,
        count_fifos: bool = False,
    ) -> None:
        for cycle in design.graph.index.cycles:
            raise PassError(f"{listing(map(design.scope.label, cycle))} form a cycle. Break it.")
        self.design, self.progress, self.locked = design, progress, locked
        self.max_weight_bits = max_weight_bits
        self._count_fifos = count_fifos
        self._may_be_parallel = {
            window
            for reader, window in design.windows.items()
            if (taken := reader.layer.window_in) and taken.taps_attribute
        }
        self._numbers = {stage: number for number, stage in enumerate(design.layers)}
        self.layers = [self._layer_costs(stage) for stage in design.layers]
        self.links = [self._link_costs(link) for link in design.links]

    def _resources(self, layer: Layer) -> Resources:
        found = layer.in_dialect(self.design.analysis.dialect).resources(self.design.part.is_versal)
        return found or UNCOUNTED

    def _costed(self, stage: Stage) -> list[tuple[Choice, Resources]]:
        if stage.node.id in self.locked:
            found = [Choice({}, stage.layer)]
        else:
            found = list(choices(stage, self.max_weight_bits, stage in self._may_be_parallel))
        return [(choice, self._resources(choice.layer)) for choice in found]

    def _need(self, layer: Layer) -> Hashable:
        """What the cost of the link into a layer depends on, beside the width."""
        return None

    def _why(self, stage: Stage) -> str:
        """The end of a refusal: the cap on weights, or the fault of the least parallel folding."""
        if any(choices(stage)):
            return f" with max_weight_bits={self.max_weight_bits}. Raise that, or set it to 0."
        least = islice(choices(stage, accepts=lambda _: True), 1)
        faults = [fault for choice in least for fault in folding_faults(choice.layer)]
        return f". At its least parallel: {faults[0].message}" if faults else "."

    def _layer_costs(self, stage: Stage) -> LayerCosts:
        self.progress.report("Listing foldings", self._numbers[stage] / len(self._numbers))
        costed = self._costed(stage)
        found, costs = [choice for choice, _ in costed], [use for _, use in costed]
        if not found:
            raise PassError(f"{stage.label} has no folding that FINN can build{self._why(stage)}")
        if not found[0].layer.is_folded_legally:
            raise PassError(f"{stage.label} is locked at an illegal folding. Unlock or mend it.")
        return LayerCosts(
            stage,
            found,
            np.array([choice.layer.least_cycles for choice in found], np.float64),
            np.array([cost.counts for cost in costs], np.float64),
            np.array([[kind in cost.undercounts for kind in KINDS] for cost in costs]),
            np.array([choice.parallelism for choice in found], np.float64),
        )

    def _link_costs(self, link: Link) -> LinkCosts:
        self.progress.report("Costing converters")
        source, sink, stages = link.source, link.sink, link.stages
        is_window = len(stages) == 2 and self.design.windows.get(stages[1]) is stages[0]
        beats: list[Callable[[Layer], Hashable]] = []
        if source:
            beats.append(lambda layer: layer.streams_out[source.port].per_beat)
        if sink:
            beats.append(lambda layer: (stream_in(layer, sink.port).per_beat, self._need(layer)))
        numbers, classes, samples = [self._numbers[stage] for stage in stages], [], []
        for number, beat in zip(numbers, beats, strict=True):
            layers = [choice.layer for choice in self.layers[number].choices]
            keys = [
                (beat(layer), is_window and (layer.window_out or layer.window_in))
                for layer in layers
            ]
            distinct = dict(zip(keys, layers, strict=True))
            places = {key: place for place, key in enumerate(distinct)}
            classes.append(np.array([places[key] for key in keys]))
            samples.append(list(distinct.values()))
        shape = tuple(map(len, samples))
        use, allowed = np.zeros((*shape, len(KINDS))), np.zeros(shape, np.bool_)
        for place, ends in zip(np.ndindex(shape), product(*samples), strict=True):
            if not is_window or self._suit_each_other(stages[0], *ends):
                allowed[place], use[place] = self._adapter_use(link, ends)
        if not allowed.any():
            names = " and ".join(stage.label for stage in stages)
            raise PassError(
                f"no foldings of {names} suit each other. Unlock them, or see the problems there."
            )
        return LinkCosts((*numbers,), (*classes,), use, allowed)

    def _suit_each_other(self, window: Stage, sender: Layer, reader: Layer) -> bool:
        is_wasteful = window.node.id not in self.locked and is_needlessly_parallel(sender, reader)
        return not is_wasteful and can_feed(window, sender, reader)

    def _adapter_use(self, link: Link, ends: Sequence[Layer]) -> tuple[bool, list[int]]:
        streams = link_streams(link, dict(zip(link.stages, ends, strict=True)))
        assert streams is not None
        is_possible, use = True, [0] * len(KINDS)
        for layer, _ in with_converter(link, *streams):
            if isinstance(layer, WidthConverter):
                is_possible = is_possible and can_be_built(layer)
            if isinstance(layer, WidthConverter) or self._count_fifos:
                use = list(map(add, use, self._resources(layer).counts))
        return is_possible, use

    @cached
    def targets(self) -> list[int]:
        """The numbers of cycles that the slowest layer could take, lowest first."""
        floor = max((options.cycles.min() for options in self.layers), default=0)
        every = {int(n) for options in self.layers for n in options.cycles if n >= floor}
        return sorted(every) or [0]

    def fast_enough(self, target: int) -> list[Indices]:
        """Each layer's choices that take at most `target` cycles."""
        return [np.flatnonzero(options.cycles <= target) for options in self.layers]

    def _contenders(self, target: int, weights: Floats) -> list[Indices]:
        """Each layer's choices that may be part of the cheapest folding."""
        return self.fast_enough(target)

    def cheapest(self, target: int, weights: Floats) -> Solution | None:
        """The least parallel of the cheapest foldings in which no layer exceeds `target`."""
        self.progress.report("Searching", self.progress.fraction)
        kept = self._contenders(target, weights)
        tables = [
            CostTable((number,), (options.use @ weights + 1j * options.parallelism)[kept[number]])
            for number, options in enumerate(self.layers)
        ]
        for link in self.links:
            costs = np.where(link.allowed, link.use @ weights, np.inf).astype(np.complex128)
            ends = (own[kept[n]] for n, own in zip(link.layers, link.classes, strict=True))
            tables.append(CostTable(link.layers, costs[np.ix_(*ends)]))
        values = minimise([len(own) for own in kept], tables)
        if values is None:
            return None
        return self.solution([int(own[value]) for own, value in zip(kept, values, strict=True)])

    def solution(self, picks: Sequence[int]) -> Solution:
        picked = list(zip(self.layers, picks, strict=True))
        use = sum((options.use[pick] for options, pick in picked), np.zeros(len(KINDS)))
        for link in self.links:
            ends = zip(link.layers, link.classes, strict=True)
            use += link.use[tuple(own[picks[number]] for number, own in ends)]
        cycles = max((options.cycles[pick] for options, pick in picked), default=0)
        is_low = np.full(len(KINDS), bool(self.design.unknown))
        for options, pick in picked:
            is_low |= options.is_lower_bound[pick]
        return Solution((*picks,), int(cycles), (*map(int, use),), (*map(bool, is_low),))
