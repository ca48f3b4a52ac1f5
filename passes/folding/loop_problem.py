"""Folding with FINNLoops, each of which offers the cheapest foldings of its body as its choices."""

import numpy as np

from stitchboard.model.ops.finn.bodies import FinnLoop
from stitchboard.model.ops.finn.resources import KINDS, Resources
from stitchboard.passes.analysis.loops import with_layers
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import PassContext
from stitchboard.passes.folding.choices import Choice
from stitchboard.passes.folding.hardware_pass import assign
from stitchboard.passes.folding.problem import (
    LUT,
    OBJECTIVES,
    FoldingProblem,
    Indices,
    Solution,
    objective_weights,
)
from stitchboard.passes.hardware.streams import Stage


class LoopProblem(FoldingProblem):
    """A problem in which a loop costs what the layers and converters in its body do."""

    def _costed(self, stage: Stage) -> list[tuple[Choice, Resources]]:
        body = self.design.bodies.get(stage)
        if body is None or not body.layers:
            return super()._costed(stage)
        locked = body.stages.keys() if stage.node.id in self.locked else self.locked
        inside = _BodyProblem(body, self.progress, locked, self.max_weight_bits)
        return [inside.as_choice(stage, found) for found in inside.cheapest_at_each_speed()]


class _BodyProblem(LoopProblem):
    def fast_enough(self, target: int) -> list[Indices]:
        """A loop waits for every layer, so the others may speed up once the slowest cannot."""
        return [np.flatnonzero(own.cycles <= max(target, own.cycles.min())) for own in self.layers]

    def cheapest_at_each_speed(self) -> list[Solution]:
        part = self.design.part
        weights = [objective_weights(o, part) for o in (OBJECTIVES if part.resources else (LUT,))]
        speeds = sorted({int(n) for own in self.layers for n in own.cycles}, reverse=True)
        found = (self.cheapest(cycles, own) for cycles in speeds for own in weights)
        return list(dict.fromkeys(filter(None, found)))

    def as_choice(self, loop: Stage, found: Solution) -> tuple[Choice, Resources]:
        assert isinstance(loop.layer, FinnLoop)
        picked = zip(self.layers, found.picks, strict=True)
        inside = tuple((own.stage, own.choices[pick]) for own, pick in picked)
        layers = {stage.node.id: choice.layer for stage, choice in inside}
        lows = {kind: "" for kind, low in zip(KINDS, found.is_lower_bound, strict=True) if low}
        lut, bram, uram, dsp = found.use
        use = Resources(lut, bram, uram, dsp, undercounts=lows)
        return Choice({}, with_layers(loop.layer, self.design.graph, layers), inside), use


def assign_choice(context: PassContext, stage: Stage, choice: Choice) -> list[Stage]:
    """Folds a layer, or those in a loop's body, and gives the ones that changed."""
    if not choice.inside:
        return [stage] if assign(context, stage, choice.settings) else []
    changed = [own for pair in choice.inside for own in assign_choice(context, *pair)]
    if changed:
        graph = context.edit(context.model.scopes[stage.graph_id])
        clear_derived(graph, stage.node.id, stage.definition)
    return changed
