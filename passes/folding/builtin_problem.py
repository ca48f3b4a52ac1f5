"""Folding for the built-in layers, which also chooses their multipliers and memories."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import product
from math import ceil

import numpy as np

from stitchboard.model.ops.finn.common import EMBEDDED
from stitchboard.model.ops.finn.layer import HLS_MAX_WIDTH, Layer, Style
from stitchboard.model.ops.finn.resources import KINDS, Resources
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.errors import PassError
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.costs import cost_of
from stitchboard.passes.builtin.layers.routing import converter, fifo
from stitchboard.passes.builtin.registry import rtl_of
from stitchboard.passes.folding.choices import Choice, choices
from stitchboard.passes.folding.problem import UNCOUNTED, Floats, FoldingProblem, Indices
from stitchboard.passes.hardware.fifos_and_converters import (
    FifoSite,
    link_streams,
    with_converter,
    with_fifos,
)
from stitchboard.passes.hardware.join_depths import ring_tensors, safe_depths
from stitchboard.passes.hardware.streams import End, Link, Stage, stream_in
from stitchboard.passes.rtl.modules import constants_of, module_of
from stitchboard.passes.rtl.netlist import as_spare, fifo_depth, widens
from stitchboard.passes.rtl.preflight import check_node, is_finn_only


def _suits_the_library(layer: Layer) -> bool:
    window = layer.window_out
    is_whole = window and window.taps > 1 and window.is_parallel and not window.is_depthwise
    if window and is_whole and window.lanes != window.channels:
        return False
    faults = (f for f in layer.check_attributes() if f.is_error and not is_finn_only(f))
    return not any(fault.code.startswith("fold.") for fault in faults)


def _variants(stage: Stage) -> list[dict[str, object]]:
    """Each combination of multipliers and memories that the layer's op allows."""

    def is_allowed(name: str, value: object) -> bool:
        faults = stage.trial({name: value}).check_attributes()
        is_known = stage.definition.by_name[name].fault(value) is None
        return is_known and not any(f.is_error and f.attribute == name for f in faults)

    offered = {
        name: allowed
        for name, values in rtl_of(stage.layer).alternatives.items()
        if stage.has(name) and (allowed := [v for v in values if is_allowed(name, v)])
    }
    return [dict(zip(offered, values, strict=True)) for values in product(*offered.values())]


def _without_weight_stream(stage: Stage, layer: Layer) -> Mapping[str, object]:
    """Built-in layers have no stream of weights, so the model need not state one too wide."""
    is_too_wide = layer.style is Style.HLS and layer.weight_stream_width > HLS_MAX_WIDTH
    if not (is_too_wide and stage.has("mem_mode")):
        return {}
    is_old = stage.definition.by_name["mem_mode"].fault(EMBEDDED) is not None
    return {"mem_mode": "const" if is_old else EMBEDDED}


def _use(module: Module) -> Resources:
    return cost.resources if (cost := cost_of(module)) else UNCOUNTED


def _undominated(costed: list[tuple[Choice, Resources]]) -> Iterator[tuple[Choice, Resources]]:
    """Leaves out each that needs at least as much of everything as another."""
    kept: list[Sequence[int]] = []
    for choice, use in sorted(costed, key=lambda pair: pair[1].counts):
        if not any(all(map(int.__le__, other, use.counts)) for other in kept):
            kept.append(use.counts)
            yield choice, use


class BuiltinProblem(FoldingProblem):
    """Its costs are those of the netlist, but for the depths of the FIFOs before joins.

    Those follow from the whole folding. Here they hold as many elements as they do at present.
    """

    def _costed(self, stage: Stage) -> list[tuple[Choice, Resources]]:
        for fault in check_node(stage.result):
            raise PassError(f"the built-in layers cannot make {stage.label}. {fault.message}")
        constants = constants_of(stage.result)

        def costed(settings: Mapping[str, object]) -> tuple[Choice, Resources]:
            layer = stage.trial(settings) if settings else stage.layer
            use = _use(module_of(layer, constants)) if layer.is_folded_legally else UNCOUNTED
            return Choice(settings, layer), use

        if stage.node.id in self.locked:
            return [costed({})]
        found, variants = list[tuple[Choice, Resources]](), _variants(stage)
        parallel = stage in self._may_be_parallel
        for folding, layer, _ in choices(stage, self.max_weight_bits, parallel, _suits_the_library):
            self.progress.report(self.progress.stage, self.progress.fraction)
            settings = {**folding, **_without_weight_stream(stage, layer)}
            found += _undominated([costed(settings | variant) for variant in variants])
        return found

    def _need(self, layer: Layer) -> Hashable:
        return layer.input_burst

    @cached
    def _in_rings(self) -> set[str]:
        return ring_tensors(self.design)

    @cached
    def _held_at_joins(self) -> dict[End, int]:
        if not self.design.analysis.main.is_folded_legally:
            return {}
        depths = safe_depths(self.design).items()
        return {end: n * stream_in(end.stage.layer, end.port).per_beat for end, n in depths}

    def _adapter_use(self, link: Link, ends: Sequence[Layer]) -> tuple[bool, list[int]]:
        streams = link_streams(link, dict(zip(link.stages, ends, strict=True)))
        assert streams is not None
        (sent, taken), reader = streams, ends[-1]

        def depth_at(site: FifoSite) -> int:
            held = site.sink and self._held_at_joins.get(site.sink)
            return fifo_depth(site, reader.input_burst, held and ceil(held / taken.per_beat))

        modules = [
            fifo(layer.stream.width, layer.depth, layer.memory)
            if isinstance(layer, Fifo)
            else converter(layer.in_width, layer.out_width)
            for layer, _ in with_fifos(link, with_converter(link, sent, taken), sent, depth_at)
        ]
        # For each module: whether its reader widens. None where no spare FIFO can stand.
        readers: list[bool | None] = [*map(widens, modules[1:]), self._widens(link.sink)]
        use, is_in_ring = np.zeros(len(KINDS), int), link.tensors[0] in self._in_rings
        for place, (module, is_widened) in enumerate(zip(modules, readers, strict=True)):
            is_first = link.source is None and place == 0
            may_be_spare = module.name == "sb_fifo" and is_widened is not None
            is_spare = may_be_spare and not is_in_ring and (is_widened or is_first)
            use += _use(as_spare(module) if is_spare else module).counts
        return True, use.tolist()

    def _widens(self, sink: End | None) -> bool | None:
        if sink is None or len(sink.stage.outputs) != 1:
            return None
        return sink.stage in self._widening

    @cached
    def _widening(self) -> set[Stage]:
        """The layers that are built as a converter, as a Reshape is."""
        plain = (own for own in self.layers if len(own.stage.layer.input_names) == 1)
        return {own.stage for own in plain if widens(module_of(own.choices[0].layer, {}))}

    @cached
    def _foldings(self) -> list[Indices]:
        """For each layer and choice, a number shared by choices that look alike from links."""
        found = []
        for number, own in enumerate(self.layers):
            sides = (zip(link.layers, link.classes, strict=True) for link in self.links)
            classes = [c for side in sides for layer, c in side if layer == number]
            keys = np.array([np.zeros(len(own.choices), np.intp), *classes])
            found.append(np.unique(keys, axis=1, return_inverse=True)[1].reshape(-1))
        return found

    def _contenders(self, target: int, weights: Floats) -> list[Indices]:
        found = []
        for own, kept, alike in zip(
            self.layers, self.fast_enough(target), self._foldings, strict=True
        ):
            best_first = kept[np.lexsort((own.parallelism[kept], own.use[kept] @ weights))]
            found.append(best_first[np.unique(alike[best_first], return_index=True)[1]])
        return found
