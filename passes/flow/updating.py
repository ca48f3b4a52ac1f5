"""Makes a design anew from a retrained export, and finds what that changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stitchboard.model.design_target import BUILTIN_LAYERS, DesignTarget, is_locked, stored_target
from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops.registry import family_name
from stitchboard.model.support.errors import DataError, PassError, RecipeError, RunError, ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.edits.perform import perform
from stitchboard.passes.edits.recipes.anchors import Anchors
from stitchboard.passes.edits.recipes.stored_steps import StoredStep, steps_text, stored_steps
from stitchboard.passes.edits.replay import Remark, Replay, replay
from stitchboard.passes.evaluation.evaluate import Accuracy, Trial
from stitchboard.passes.flow.figures import Figures, estimate_for, scored, simulated
from stitchboard.passes.folding.auto_fold import shortfall
from stitchboard.passes.folding.set_target import SetTarget
from stitchboard.passes.hardware.streams import Design, Stage
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.rtl.preflight import NotBuildable, is_finn_only
from stitchboard.passes.simulation.results import Simulation

_FOLDING = ("PE", "SIMD", "parallel_window", "EmbFold", "SeqFold")


class Change(NamedTuple):
    node: str  # its label in the new design
    attribute: str
    before: Any
    after: Any

    def __str__(self) -> str:
        return f"{self.node} {self.attribute} {self.before} → {self.after}"


@dataclass
class Update:
    steps: list[Step]  # from the new export on
    skipped: list[Remark]
    kept: list[Remark]
    before: Figures
    after: Figures
    export_accuracy: Accuracy | None
    shapes: list[Change]
    widths: list[Change]
    folding: list[Change]
    unmatched: list[str]  # the layers that only one design has
    warnings: list[str]
    faults: list[str]  # for which the result must not be built


def update_design(
    design: Analysis,
    export: Model,
    analyser: Analyser,
    trial: Trial | None,
    simulates: bool,
    progress: Progress,
) -> Update:
    """`design` holds its steps, and `analyser` is the export's. It changes neither model."""
    stored, target = stored_steps(design.model), stored_target(design.model)
    if stored is None:
        raise RecipeError(
            "The design does not remember its steps: it was made by another tool, or by an earlier "
            "Stitchboard. Compile the new export, or replay a recipe on it."
        )
    start = analyser.analyse(export, progress)
    _refuse_design(start, [item.name for item in stored])
    export_accuracy = scored(start, trial, progress)
    replayed, pairs, unmatched = _remade(design, stored, export, analyser, progress)
    model = replayed.steps[-1].model if replayed.steps else export
    result, warnings, old_accuracy = analyser.analyse(model, progress), list[str](), None
    faults = list(_faults(result, target))
    accuracy = None if faults else scored(result, trial, progress)
    try:
        old_accuracy = scored(design, trial, progress)
    except (RunError, DataError) as cause:
        warnings.append(f"The old design was not scored. {cause}")
    simulation = None
    if simulates and hardware_of(result).main.has_layers and not faults:
        simulation = _simulation(result, accuracy, warnings, progress)
    before = Figures(design, target, estimate_for(design, target), old_accuracy)
    after = Figures(result, target, estimate_for(result, target), accuracy, simulation)
    warnings += (item.message for item in result.diagnostics if item.code == "lower.software")
    warnings += filter(None, [shortfall(after.cycles, target), *_excess(after)])
    if simulation is not None and not simulation.exact:
        faults.append(simulation.verdict)
    changes = [change for pair in pairs for change in _changes(*pair)]
    widths = [change for change in changes if change.attribute not in _FOLDING]
    folding = [change for change in changes if change.attribute in _FOLDING]
    shapes = [change for pair in pairs for change in _reshaped(*pair)]
    return Update(
        replayed.steps, replayed.skipped, replayed.kept, before, after, export_accuracy, shapes,
        widths, folding, unmatched, warnings, faults,
    )  # fmt: skip


def _remade(
    design: Analysis,
    stored: Sequence[StoredStep],
    export: Model,
    analyser: Analyser,
    progress: Progress,
) -> tuple[Replay, list[tuple[Stage, Stage]], list[str]]:
    """The steps made again, with the design's target and locks, and what `_paired` then finds."""
    steps, target = list[Step](), stored_target(design.model)

    def model() -> Model:
        return steps[-1].model if steps else export

    def aim(**options: object) -> None:
        given = {key: value for key, value in options.items() if value}
        step = perform(RunPass(SetTarget.name, given), model(), analyser, progress)
        if step.model is not model():
            steps.append(step)

    part = (device := target.device) and device.title
    aims = {"clock_ns": target.clock_ns, "target_fps": target.fps, "layers": target.layers}
    aim(part=part, **aims)
    replayed = replay(stored, model(), analyser, progress)
    steps += replayed.steps
    aim(part=part, **aims)  # a step may have been for another
    old, new = hardware_of(design), hardware_of(analyser.analyse(model(), progress))
    if old.main.has_layers and not new.main.has_layers:
        lead = "The steps make no hardware layers of the new export, so nothing was updated."
        raise PassError("\n".join([lead, *map(str, replayed.skipped[:5])]))
    pairs, unmatched = _paired(old, new)
    places = new.model.graph.index.position
    aim(lock=" ".join(f"#{places[now.node.id]}" for was, now in pairs if is_locked(was.node)))
    return replace(replayed, steps=steps), pairs, unmatched


def _faults(result: Analysis, target: DesignTarget) -> Iterator[str]:
    """Its errors, without those that the built-in layers do not have if it is for them."""
    hardware, is_builtin = hardware_of(result), target.layers == BUILTIN_LAYERS
    for analysis in [result, *([] if hardware is result else [hardware])]:
        for item in analysis.errors:
            is_repeated = item.code == "partition.errors" and hardware is not result
            if not (is_repeated or (is_builtin and (item.is_for_finn or is_finn_only(item)))):
                yield f"{analysis.label(item) or 'The model'}: {item.message}"


def _refuse_design(export: Analysis, names: list[str]) -> None:
    is_lowered_here = {"lower", "to-hardware"} & set(names)
    if is_lowered_here and steps_text(export.model) and hardware_of(export).main.has_layers:
        raise RecipeError(
            "The new export is itself a design. Give the design first, and then the export."
        )


def _simulation(
    result: Analysis, accuracy: Accuracy | None, warnings: list[str], progress: Progress
) -> Simulation | None:
    try:
        return simulated(result, accuracy, progress)
    except (NotBuildable, ToolError, RunError) as cause:
        warnings.append(f"It was not simulated. {' '.join(str(cause).splitlines())}")
        return None


def _excess(figures: Figures) -> Iterator[str]:
    estimate = figures.estimate if figures.target.part else None
    if estimate and estimate.exceeded:
        yield f"It needs more {listing(estimate.exceeded)} than {estimate.design.part.title} has."


def _paired(old: Analysis, new: Analysis) -> tuple[list[tuple[Stage, Stage]], list[str]]:
    """Each layer with its counterpart, and the labels of those that have none."""
    ours, theirs = Anchors(old.model), Anchors(new.model)
    left: dict[Node | None, Stage] = {stage.node: stage for stage in Design(new).layers}
    pairs, unmatched = [], []
    for stage in Design(old).layers:
        if partner := left.pop(theirs.find(ours.of(stage.node)), None):
            pairs.append((stage, partner))
        else:
            unmatched.append(f"{stage.label} (gone)")
    return pairs, [*unmatched, *(f"{stage.label} (new)" for stage in left.values())]


def _reshaped(was: Stage, now: Stage) -> Iterator[Change]:
    """How the layer's outputs differ. Their last axis holds the channels, or a window of them."""
    is_window = family_name(now.op_type) == "ConvolutionInputGenerator"
    for old, new in zip(was.layer.streams_out, now.layer.streams_out, strict=False):
        if old.shape[:-1] != new.shape[:-1] or (is_window and old.shape != new.shape):
            yield Change(now.label, "output", shape_text(old.shape), shape_text(new.shape))
        elif old.shape != new.shape:
            yield Change(now.label, "channels", old.shape[-1], new.shape[-1])


def _changes(was: Stage, now: Stage) -> Iterator[Change]:
    for name, value in now.values.items():
        earlier = was.values.get(name, value)
        is_type = isinstance(value, str) and parse_datatype(value) is not None
        if earlier != value and (is_type or name in _FOLDING):
            yield Change(now.label, name, earlier, value)
