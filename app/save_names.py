"""Suggests a new file name for a model that has reached another stage of the flow. No Qt."""

import os
import re
from collections import Counter
from dataclasses import replace
from glob import escape
from itertools import count
from pathlib import Path

from stitchboard.app.workspace import Workspace
from stitchboard.model.children import ChildFiles
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.ops.partitions import OP_TYPES, ModelLocation
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.edits.recipes.recipe import RecipeStep
from stitchboard.passes.flow.stages import FlowStage, NextStep, flow_status
from stitchboard.passes.folding.auto_fold import AutoFold
from stitchboard.passes.folding.set_target import SetTarget
from stitchboard.passes.partitioning.children import ChildStep
from stitchboard.passes.partitioning.hardware import hardware_of, with_hardware
from stitchboard.passes.registry import PASSES

_IMPORTED, _OTHER = "imported", "edited"
_WORDS = "|".join((*(stage.name.lower() for stage in FlowStage), _IMPORTED, _OTHER))
_STAGE_IN_NAME = re.compile(rf"_({_WORDS})(-\d+)?$")
_TOLD_BY_FOLDING = {stage.name.lower() for stage in (FlowStage.SPECIALISED, FlowStage.FOLDED)}


def may_have_left_stage(workspace: Workspace) -> bool:
    """Whether the stage may differ from the file's: the ops changed, or a step folded them."""
    if workspace.path is None or not os.path.exists(workspace.path):
        return False
    files, home = workspace.analyser.files, workspace.analyser.home
    new, old = (_ops(model, files, home) for model in (workspace.model, workspace.saved))
    is_for_finn = any(domain for domain, _ in new | old)
    return is_for_finn and (new != old or any(map(_folds, _unsaved_steps(workspace))))


def _ops(model: Model, files: ChildFiles, home: ModelLocation) -> Counter[tuple[str, str]]:
    """The count of each op, over the model and its partitions."""
    ops = Counter[tuple[str, str]]()
    for member in files.members(model, home):
        kinds = member.graph.index.op_kinds.items()
        ops.update({kind: len(places) for kind, places in kinds if kind[1] not in OP_TYPES})
    return ops


def name_for_new_stage(workspace: Workspace, model: Model, progress: Progress) -> str | None:
    """A free name beside the model's file, or None if `model` is at the stage of that file."""
    assert workspace.path is not None
    new = _stage(model, workspace.analyser, progress)
    old = _stage(workspace.saved, workspace.analyser.fork(), progress)
    is_retuned = {new, old} == _TOLD_BY_FOLDING and not any(map(_folds, _unsaved_steps(workspace)))
    if new == old or is_retuned:
        return None
    return free_name(workspace.path.parent, f"{_STAGE_IN_NAME.sub('', workspace.path.stem)}_{new}")


def free_name(folder: Path, stem: str) -> str:
    """A file name that no model, child or data file in the folder has taken."""
    stems = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(f"{free}.onnx" for free in stems if not any(folder.glob(f"{escape(free)}.*")))


def _unsaved_steps(workspace: Workspace) -> list[Step]:
    """The steps between the saved one and the current one; from the first if none is saved."""
    steps, now = workspace.history.steps, workspace.history.position
    saved = next((place for place, step in enumerate(steps) if step.model is workspace.saved), -1)
    return list(map(_innermost, steps[min(saved, now) + 1 : max(saved, now) + 1]))


def _innermost(step: Step) -> Step:
    return _innermost(step.inner) if isinstance(step, ChildStep) else step


def _folds(step: Step) -> bool:
    if isinstance(step.edit, RunPass):
        return PASSES[step.edit.name].group == AutoFold.group and step.edit.name != SetTarget.name
    return isinstance(step, RecipeStep)


def _stage(model: Model, analyser: Analyser, progress: Progress) -> str:
    analysis = analyser.analyse(model, progress)
    found = flow_status(analysis, progress)
    if found is not None and found.stage is FlowStage.STITCHED:  # which only adds a mark
        unmarked = with_hardware(analysis, replace(hardware_of(analysis).model, metadata=()))
        found = flow_status(analyser.fork().analyse(unmarked, progress), progress)
    if found is None:
        return _OTHER
    is_imported = found.stage is FlowStage.EXPORT and found.move is not NextStep.IMPORT
    return _IMPORTED if is_imported else found.stage.name.lower()
