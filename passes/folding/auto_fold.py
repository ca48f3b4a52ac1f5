"""The pass that searches for a folding, and the wording of its results."""

from dataclasses import asdict, dataclass
from fractions import Fraction
from math import isfinite

import numpy as np

from stitchboard.model.design_target import BUILTIN_LAYERS, FINN_LAYERS, LAYERS, DesignTarget
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, warning
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.parts import DEFAULT_CLOCK_NS, Part, find_part
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.splits import split_text, splitting_nodes
from stitchboard.passes.core.contract import PassContext, option
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.folding import search
from stitchboard.passes.folding.adapter_edits import deepen_fifos, fit_converters, note_stale_depths
from stitchboard.passes.folding.builtin_problem import BuiltinProblem
from stitchboard.passes.folding.choices import choices
from stitchboard.passes.folding.estimates import figure, frame_rate, rate_text, speed_text
from stitchboard.passes.folding.hardware_pass import HardwarePass, part_option
from stitchboard.passes.folding.loop_problem import LoopProblem, assign_choice
from stitchboard.passes.folding.problem import (
    LUT,
    OBJECTIVES,
    WEIGHTED,
    Floats,
    FoldingProblem,
    Solution,
    objective_weights,
)
from stitchboard.passes.hardware.streams import Design, Stage
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.design_costs import design_costs
from stitchboard.passes.rtl.preflight import is_finn_only

_FINN_WEIGHT_BITS = 36  # as in its builder
_MOST_RETRIES = 4


def use_text(solution: Solution, device: Part | None = None) -> str:
    """A solution's resources in words, each with its share of `device` if that is given."""
    available, texts = (device and device.resources) or {}, []
    for kind, count, is_low in zip(KINDS, solution.use, solution.is_lower_bound, strict=True):
        if count or kind == "LUT":
            share = f" ({count / available[kind]:.0%})" if available.get(kind) else ""
            texts.append(f"{figure(count, is_low)} {kind}{share}")
    return listing(texts)


def excess_text(solution: Solution, part: Part) -> str:
    """The remark that a solution exceeds the device; empty if it fits, or if that is unknown."""
    over = listing(part.lacks(dict(zip(KINDS, solution.use, strict=True))))
    return over and f"That is more {over} than {part.title} has."


def usual_objective(layers: str, part: Part) -> str:
    """For built-in layers, counting LUTs alone would spend a block RAM to save a few."""
    return WEIGHTED if layers == BUILTIN_LAYERS and part.resources else LUT


def usual_weight_cap(layers: str) -> int:
    return 0 if layers == BUILTIN_LAYERS else _FINN_WEIGHT_BITS


def cycles_for(fps: float, clock_ns: float) -> int:
    """The most cycles for a frame that still give that rate."""
    return int(10**9 / (Fraction(str(fps)) * Fraction(str(clock_ns))))


def shortfall(cycles: int | None, target: DesignTarget) -> str:
    """A sentence if a frame of so many cycles misses the target; else empty."""
    if not (cycles and target.fps and cycles > cycles_for(target.fps, target.clock)):
        return ""
    reached = rate_text(frame_rate(cycles, target.clock))
    return f"The target of {target.fps:,.10g} frames/s is missed: the design reaches {reached}."


@dataclass(frozen=True)
class AutoFold(HardwarePass):
    """Finds the cheapest PE, SIMD and parallel_window that meet a target, or the fastest that fit
    a share of the device. The search is exact, and counts the width converters, and the FIFOs of
    built-in layers."""

    name = "auto-fold"
    title = "Fold automatically"
    also_known_as = ("SetFolding",)
    options_matter = True

    part: str = part_option()
    target_cycles: int | None = option(None, "The most cycles that any layer may take for a frame.")
    target_fps: float | None = option(None, "Frames per second, in place of target_cycles.")
    clock_ns: float = option(DEFAULT_CLOCK_NS, "The clock period, for target_fps.")
    share: float | None = option(
        None, "The most of each resource to use, such as 0.7. Without a target: as fast as fits."
    )
    layers: str = option(
        FINN_LAYERS,
        "Whose layers to cost. For built-in ones it also chooses resType and the RAM styles.",
        LAYERS,
    )
    objective: str | None = option(
        None,
        "LUTs alone, or the sum of the device's shares of LUT, BRAM, URAM and DSP. "
        "The default is lut for FINN's layers, and weighted for built-in ones.",
        OBJECTIVES,
    )
    max_weight_bits: int | None = option(
        None,
        "The most that an MVAU's SIMD × weight bits may be; 0 is any. "
        "The default is 36 for FINN's layers, and 0 for built-in ones.",
    )
    lock: str = option("", "Layers to leave as they are, by name, with spaces between.")

    @property
    def _is_builtin(self) -> bool:
        return self.layers == BUILTIN_LAYERS

    @property
    def chosen_objective(self) -> str:
        return self.objective or usual_objective(self.layers, find_part(self.part))

    @property
    def weight_cap(self) -> int:
        cap = self.max_weight_bits
        return usual_weight_cap(self.layers) if cap is None else cap

    def may_cause(self, fault: Diagnostic) -> bool:
        return fault.is_for_finn or (self._is_builtin and is_finn_only(fault))

    def explain(self, analysis: Analysis) -> str:
        target = self._target()
        aim = "fastest folding"
        if target is not None:
            aim = f"cheapest folding for {self._speed(target, hardware_of(analysis))}"
        return f"The {aim}" + (f" within {self._budget}." if self.share else ".")

    @property
    def _budget(self) -> str:
        return f"{100 * (self.share or 0):g}% of {find_part(self.part).title}"

    def _speed(self, cycles: int, hardware: Analysis) -> str:
        if splitting_nodes(hardware):
            return f"{plural(cycles, 'cycle')} in the slowest layer"
        return f"{plural(cycles, 'cycle')} ({speed_text(cycles, self.clock_ns)})"

    def _target(self) -> int | None:
        for name in ("target_cycles", "target_fps", "clock_ns", "share"):
            value = getattr(self, name)
            if value is not None and not (0 < value < 1e18 and isfinite(1e18 / value)):
                raise PassError(f"{name} must be above 0 and below 10^18, not {value}.")
        if self.share is not None and self.share > 1:
            raise PassError(f"share goes from 0 to 1. For {self.share:g}%, divide it by 100.")
        if self.weight_cap < 0:
            raise PassError("max_weight_bits must be 0, which lifts the cap, or more.")
        if self.target_cycles and self.target_fps:
            raise PassError("give target_cycles or target_fps, not both.")
        if not (self.target_cycles or self.target_fps or self.share):
            raise PassError("give a target_cycles, a target_fps, or a share of the device to fill.")
        return cycles_for(self.target_fps, self.clock_ns) if self.target_fps else self.target_cycles

    def problem(self, analysis: Analysis, progress: Progress) -> tuple[FoldingProblem, Floats]:
        """The problem for an analysis of the hardware, and the objective's weights."""
        design = Design(analysis, find_part(self.part), as_written=self._is_builtin)
        weights, labels = (
            objective_weights(self.chosen_objective, design.part),
            Labels(analysis.model),
        )
        locked = {labels.find(label).id for label in self.lock.split()}
        kind = BuiltinProblem if self._is_builtin else LoopProblem
        return kind(design, progress, locked, self.weight_cap, bool(self.share)), weights

    def solve(self, analysis: Analysis, progress: Progress) -> tuple[FoldingProblem, Solution]:
        self._target()
        problem, _ = self.problem(analysis, progress)
        return problem, self._solution(problem, np.zeros(len(KINDS)))

    def _solution(self, problem: FoldingProblem, reserve: Floats) -> Solution:
        """The best folding that leaves a `reserve` of each resource."""
        target, part = self._target(), problem.design.part
        weights = objective_weights(self.chosen_objective, part)
        reachable = problem.targets[-1] if target is None else min(target, problem.targets[-1])
        found = problem.cheapest(reachable, weights)
        if found is None:
            raise self._too_fast(problem, search.fastest(problem, weights), reachable)
        if not (self.share or (self._is_builtin and part.resources)):
            return found
        # Free to trade one resource for another, the search stays within the device if it can.
        limits = search.limits_of(part, self.share or 1) - reserve
        if target is None:
            within = search.fastest_within(problem, weights, limits)
        else:
            within = search.cheapest_within(problem, reachable, weights, limits)
        if within is None and self.share:
            raise self._too_large(problem, reachable, limits)
        return within or found

    def remark(self, problem: FoldingProblem, found: Solution) -> str:
        """Why the fastest folding leaves some of its share unused; empty if the share limits it."""
        if self._target() is not None or not found.cycles:
            return ""
        if problem.cheapest(found.cycles - 1, objective_weights(LUT, problem.design.part)):
            return ""
        return f"A larger share would not help: {self._limit(problem, found)}."

    def _limit(self, problem: FoldingProblem, best: Solution) -> str:
        """What keeps the fastest folding from being faster."""
        slowest = (
            options
            for options, pick in zip(problem.layers, best.picks, strict=True)
            if options.cycles[pick] == best.cycles
        )
        options = max(slowest, key=lambda own: own.cycles.min())
        stage, reason = options.stage, "can go no faster"
        if stage.node.id in problem.locked:
            reason = "is locked"
        elif options.cycles.min() < best.cycles:
            reason = "can go no faster beside its neighbours"
        elif self.weight_cap and any((c.layer.cycles or 0) < best.cycles for c in choices(stage)):
            reason += f" with max_weight_bits={self.weight_cap} (0 lifts that cap)"
        return f"{stage.label} {reason}"

    def _too_fast(self, problem: FoldingProblem, best: Solution, target: int) -> PassError:
        aim = f"{self.target_fps:,.10g} frames/s" if self.target_fps else plural(target, "cycle")
        given = {name: value for name, value in asdict(self).items() if name != "target_fps"}
        retry = RunPass(self.name, {**given, "target_cycles": best.cycles})
        return PassError(
            f"no folding reaches {aim}, because {self._limit(problem, best)}. "
            f"The best is {self._speed(best.cycles, problem.design.analysis)}.",
            Fix(f"Fold for {plural(best.cycles, 'cycle')}", retry),
        )

    def _too_large(self, problem: FoldingProblem, target: int, limits: Floats) -> PassError:
        needs = zip(KINDS, search.least_use(problem, target), limits, strict=True)
        over = [f"{least:,} {kind} (of {most:,.0f})" for kind, least, most in needs if least > most]
        cause = f"It needs at least {listing(over)}" if over else "One resource or another runs out"
        aim = f" for {plural(target, 'cycle')}" if self._target() else ""
        ways = "Raise the share, choose a larger part, or change the layers' RAM styles"
        if self._is_builtin:
            ways = "Raise the share, or choose a larger part"
        return PassError(f"no folding{aim} fits {self._budget}. {cause}. {ways}.")

    def _apply(self, context: PassContext, problem: FoldingProblem, found: Solution) -> set[Stage]:
        """Folds the model. Returns the layers that changed."""
        picked = zip(problem.layers, found.picks, strict=True)
        changed = {
            stage
            for own, pick in picked
            for stage in assign_choice(context, own.stage, own.choices[pick])
        }
        if problem.design.has_adapters:
            fit_converters(context, for_hls=not self._is_builtin)
        if changed and problem.design.has_fifos:
            deepen_fifos(context)
        return changed

    def _apply_built_in(
        self, context: PassContext, problem: FoldingProblem, found: Solution
    ) -> tuple[set[Stage], Solution]:
        """Folds the model, and again with a reserve if the FIFOs at joins outgrow the limits."""
        part, changed, reserve = problem.design.part, set[Stage](), np.zeros(len(KINDS))
        limits = search.limits_of(part, self.share or 1) if part.resources else np.inf
        for retry in range(_MOST_RETRIES + 1):
            if retry:
                found = self._solution(problem, reserve)
            changed |= self._apply(context, problem, found)
            context.advance()
            costs = design_costs(context.analysis)
            built = found.use if costs.obstacle else tuple(costs.total[kind] for kind in KINDS)
            is_over = np.greater(built, limits) & np.less_equal(found.use, limits)
            if not is_over.any():
                break
            reserve = np.where(is_over, np.subtract(built, found.use), reserve)
        return changed, found._replace(use=built)

    def change(self, context: PassContext) -> None:
        problem, found = self.solve(context.analysis, context.progress)
        design, place = problem.design, len(context.notes)
        if self._is_builtin:
            changed, found = self._apply_built_in(context, problem, found)
            counted = "as built-in layers, with FIFOs and converters"
        else:
            changed, counted = self._apply(context, problem, found), "with converters"
        speed = self._speed(found.cycles, design.analysis)
        done = (
            f"Refolded {plural(len(changed), 'layer')} for {speed}: {use_text(found)}, {counted}."
        )
        context.notes[place:place] = filter(None, (done, self.remark(problem, found)))
        if changed:
            note_stale_depths(context, design)
        if split := split_text(splitting_nodes(design.analysis)):
            context.diagnostics.append(warning("fold.split", split))
        if excess := excess_text(found, design.part):
            context.diagnostics.append(warning("fold.too-large", excess))
        if design.unknown:
            names = listing(map(design.scope.label, design.unknown), 4)
            message = f"Left out of the folding, because they cannot be read as layers: {names}."
            context.diagnostics.append(warning("fold.left-out", message))
