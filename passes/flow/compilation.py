"""From an export to a design that meets its target in simulation, as a list of ordinary steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stitchboard.model.design_target import (
    BUILTIN_LAYERS,
    DesignTarget,
    readable_target,
    stored_target,
)
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.support.errors import PassError, UsageError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.splits import split_text, splitting_nodes
from stitchboard.passes.edits.perform import perform
from stitchboard.passes.evaluation.evaluate import Accuracy, Trial
from stitchboard.passes.flow.figures import Figures, estimate_for, scored, simulated
from stitchboard.passes.folding.auto_fold import cycles_for, shortfall, usual_weight_cap
from stitchboard.passes.folding.problem import WEIGHTED
from stitchboard.passes.lowering.reasons import needs_lowering, software_reasons, software_warnings
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.preflight import require_buildable
from stitchboard.passes.simulation.toolchain import find_compiler, find_verilator

SHARE = 0.7  # of the device, to fill where there is no target
_MOST_FOLDINGS = 5


@dataclass(frozen=True)
class CompileRequest:
    """What is None is taken from the design's target."""

    part: str | None = None
    clock_ns: float | None = None
    target_fps: float | None = None  # 0 is none
    layers: str | None = None
    pixels: bool = False  # the input is to take bytes, which the model saw divided by 255
    top_k: int | None = None
    trial: Trial | None = None


@dataclass
class Compilation:
    start: Model
    steps: list[Step] = field(default_factory=list)
    scores: list[tuple[str, Accuracy]] = field(default_factory=list)  # by stage
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    figures: Figures = field(init=False)


def compile_design(
    model: Model, analyser: Analyser, request: CompileRequest, progress: Progress
) -> Compilation:
    """Raises an Error that names the limit if the target cannot be met. It changes nothing."""
    return _Compiler(model, analyser, request, progress).run()


class _Compiler:
    def __init__(
        self, model: Model, analyser: Analyser, request: CompileRequest, progress: Progress
    ) -> None:
        self._analyser, self._request, self._progress = analyser, request, progress
        self._made = Compilation(model)

    @property
    def _model(self) -> Model:
        return self._made.steps[-1].model if self._made.steps else self._made.start

    @property
    def _analysis(self) -> Analysis:
        return self._analyser.analyse(self._model, self._progress)

    def _do(self, name: str, **options: object) -> None:
        edit = RunPass(name, {key: value for key, value in options.items() if value is not None})
        step = perform(edit, self._model, self._analyser, self._progress)
        if step.model is not self._model:
            self._made.steps.append(step)
            self._progress.log.add(" ".join((f"{step.title}.", *step.notes)))

    def _score(self, stage: str) -> Accuracy | None:
        found = scored(self._analysis, self._request.trial, self._progress)
        if found is not None:
            self._made.scores.append((stage, found))
        return found

    def run(self) -> Compilation:
        target = self._aim()
        find_verilator(), find_compiler()  # before the long work
        is_export = not hardware_of(self._analysis).main.has_layers
        self._score("export" if is_export else "before")
        self._lower(is_export)
        for name in ("remove-fifos", "specialize", "minimize-bits"):
            self._do(name)
        require_buildable(hardware_of(self._analysis))
        self._made.figures = self._fold(target)
        return self._made

    def _aim(self) -> DesignTarget:
        request = self._request
        was = (readable_target if request.part else stored_target)(self._model)
        if not (request.part or was.part):
            raise UsageError("The model has no target yet. Give a board with --part (part=).")
        self._do(
            "set-target",
            part=request.part,
            clock_ns=was.clock if request.clock_ns is None else request.clock_ns,
            target_fps=request.target_fps,
            layers=request.layers or was.layers or BUILTIN_LAYERS,
        )
        return stored_target(self._model)

    def _lower(self, is_export: bool) -> None:
        request, progress = self._request, self._progress
        changes_ports = request.pixels or request.top_k is not None
        if changes_ports and self._analysis.main.has_partitions:
            self._do("inline-partitions")
        if request.pixels:
            self._do("merge-input-scaling")
        if request.top_k is not None:
            self._do("append-topk", k=request.top_k)
        if is_export or needs_lowering(software_reasons(self._analysis, progress)):
            self._do("lower")
            self._score("lowered")
        hardware = hardware_of(self._analysis)
        reasons = software_reasons(self._analysis, progress)
        causes = [item.message for item in software_warnings(self._model, reasons)]
        if not hardware.main.has_layers:
            lead = "Lowering made no hardware layer, so there is nothing to compile."
            raise PassError(_lines(lead, causes or ["It takes a quantised export."]))
        if split := split_text(splitting_nodes(hardware)):
            raise PassError(_lines(split, causes))
        self._made.warnings += (f"{cause} The frame rate leaves that out." for cause in causes)

    def _fold(self, target: DesignTarget) -> Figures:
        """Folds, and again for fewer cycles while the simulation is slower than the estimate."""
        made, unfolded = self._made, len(self._made.steps)
        wanted = budget = cycles_for(target.fps, target.clock) if target.fps else None
        if wanted == 0:
            raise PassError(
                f"At {target.clock:g} ns, {target.fps:,.10g} frames/s is more than a frame in "
                "each cycle. Lower the target, or shorten the clock period."
            )
        last: Figures | None = None
        for _ in range(_MOST_FOLDINGS):
            del made.steps[unfolded:]
            try:
                self._auto_fold(target, budget, is_first=last is None)
            except PassError as cause:
                if last is None:
                    raise PassError(f"The target cannot be met. {cause}") from cause
                raise PassError(f"{_missed(last)} Folding further fails. {cause}") from cause
            last = self._tried(target)
            assert last.cycles and last.estimate
            if wanted is None or last.cycles <= wanted:
                made.scores += [("compiled", last.accuracy)] if last.accuracy else []
                faults = hardware_of(last.analysis).errors[:1]
                made.warnings += (
                    f"FINN's layers could not be built so. {f.message}" for f in faults
                )
                return last
            estimated = last.estimate.max_cycles or 1
            budget = max(min(estimated * wanted // last.cycles, estimated - 1), 1)
            made.notes.append(
                f"A folding for {plural(estimated, 'cycle')} took {last.cycles:,} in simulation, "
                f"so it was folded again for {budget:,}."
            )
            self._progress.log.add(made.notes[-1])
        assert last is not None
        raise PassError(f"{_missed(last)} That is after {_MOST_FOLDINGS} foldings.")

    def _auto_fold(self, target: DesignTarget, budget: int | None, is_first: bool) -> None:
        """Folds within the device. The usual cap on weight bits gives way to the target."""
        aim: dict[str, object] = {"share": SHARE} if budget is None else {}
        if not is_first:
            aim["target_cycles"] = budget
        count = len(self._made.steps)
        try:
            self._do("auto-fold", **aim)
        except PassError:
            if budget is None or not usual_weight_cap(target.layers or ""):
                raise
            aim["max_weight_bits"] = 0
            self._do("auto-fold", **aim)
        if _excess(self._analysis, target):
            del self._made.steps[count:]
            self._do("auto-fold", **{"share": 1.0, **aim, "objective": WEIGHTED})

    def _tried(self, target: DesignTarget) -> Figures:
        for name in ("insert-converters", "size-fifos", "insert-fifos"):
            try:
                self._do(name)
            except PassError as cause:  # the built-in layers get both without nodes
                if name == "size-fifos" or target.layers != BUILTIN_LAYERS:
                    raise
                self._progress.log.add(str(cause))
        analysis = self._analysis
        if excess := _excess(analysis, target):
            raise PassError(
                f"With its FIFOs, the design needs {excess}. Lower the target, or choose a "
                "larger part."
            )
        accuracy = scored(analysis, self._request.trial, self._progress)
        simulation = simulated(analysis, accuracy, self._progress)
        if not simulation.exact:
            raise PassError(f"The design fails in simulation. {simulation.verdict}")
        return Figures(analysis, target, estimate_for(analysis, target), accuracy, simulation)


def _lines(lead: str, causes: Sequence[str]) -> str:
    return "\n".join([lead, *causes[:5]])


def _excess(analysis: Analysis, target: DesignTarget) -> str:
    """The resources of which it needs more than the device has."""
    estimate = estimate_for(analysis, target)
    if estimate is None:
        return ""
    return listing(f"{estimate.use_text(kind)} {kind}" for kind in estimate.exceeded)


def _missed(last: Figures) -> str:
    assert last.simulation is not None
    busiest = max(last.simulation.layers, key=lambda layer: layer.busy)
    return f"{shortfall(last.cycles, last.target)} In simulation, {busiest.label} is the busiest."
