"""The one way to change a model, for the window, commands, recipes, tasks and Python."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from stitchboard.model.children import held_child, partition_nodes, with_child
from stitchboard.model.formats.tflite.records import read_only_reason
from stitchboard.model.ir import edits
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ops.finn.dialects import dialect_of, keeping_dialect
from stitchboard.model.support.errors import (
    EditError,
    Error,
    PassError,
    PassUsageError,
    RecipeError,
    VerificationError,
)
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.analyser import Analyser, IncludesItself
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.attribute_edits import (
    remove_attribute,
    set_attributes,
    with_thresholds_right,
)
from stitchboard.passes.core.contract import run_pass
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.edits import properties, verification
from stitchboard.passes.edits.recipes.entries import Entry, require_one_verb, to_edit
from stitchboard.passes.edits.recipes.recipe import Recipe, RecipeStep
from stitchboard.passes.edits.structure.dispatch import restructure
from stitchboard.passes.folding.set_target import remembering_options, with_stored_options
from stitchboard.passes.hardware.stitch_mark import without_stale_mark
from stitchboard.passes.partitioning.children import child_models, in_partition
from stitchboard.passes.registry import PASSES, build_pass


@dataclass(frozen=True)
class TaskResult:
    """A change that a finished task asks for. `make` gets the model as it is by then."""

    title: str
    make: Callable[[Model, Progress], Step]
    keeps_stitch_mark: bool = False  # true for a task that sets the mark itself


Request = edits.Edit | Recipe | TaskResult


def perform(
    edit: Request, model: Model, analyser: Analyser, progress: Progress, verify: bool | None = None
) -> Step:
    """The step that `edit` makes. Its model is `model` itself if nothing changes.

    With `verify`, a pass must keep the model's outputs. None leaves that to the pass.
    """
    if isinstance(edit, Recipe):  # each of its steps comes through here
        return _replay(edit, model, analyser, progress, verify)
    reason = read_only_reason(model)
    if reason is not None and not isinstance(edit, edits.UpdateVersions):
        raise EditError(reason)
    if isinstance(edit, TaskResult):
        step, keeps_mark = edit.make(model, progress), edit.keeps_stitch_mark
    else:
        step = replace(_apply(edit, model, analyser, progress, verify), edit=edit)
        keeps_mark = isinstance(edit, edits.RunPass) and PASSES[edit.name].keeps_stitch_mark
    return step if keeps_mark else without_stale_mark(model, step, analyser)


def _apply(
    edit: edits.Edit, model: Model, analyser: Analyser, progress: Progress, verify: bool | None
) -> Step:
    match edit:
        case edits.SetAttributes() if not all(model.find(a.node) for a in edit.assignments):
            return _set_across_partitions(analyser.analyse(model, progress), edit)
        case edits.SetAttributes():
            return set_attributes(model, edit)
        case edits.RemoveAttribute():
            return remove_attribute(model, edit)
        case edits.RenameNode():
            return properties.rename_node(model, edit)
        case edits.SetDatatype():
            return properties.set_datatype(model, edit)
        case edits.SetLayout():
            return properties.set_layout(model, edit, analyser)
        case edits.ImportOpsets():
            return properties.import_opsets(model, edit)
        case edits.SetMetadata():
            return properties.set_metadata(model, edit)
        case edits.SetPropagation():
            return properties.set_propagation(model, edit)
        case edits.UpdateVersions():
            return properties.update_versions(model)
        case edits.RunPass():
            return _run_verified(edit, model, analyser, progress, verify)
        case _:
            step = with_thresholds_right(model, restructure(edit, model, analyser, progress))
            return replace(step, model=keeping_dialect(dialect_of(model), step.model))


def _run_verified(
    edit: edits.RunPass, model: Model, analyser: Analyser, progress: Progress, verify: bool | None
) -> Step:
    options = edit.options
    if edit.name in PASSES:
        options = with_stored_options(PASSES[edit.name], options, model, analyser)
    chosen = build_pass(edit.name, options)
    verifies = chosen.verifies_by_default if verify is None else verify
    before = analyser.analyse(model, progress) if verifies else None
    step = run_pass(chosen, model, analyser, progress, edit.selection)
    step = replace(step, model=remembering_options(chosen, edit.options, step.model))
    if before is None or step.model is model:
        return step
    after = analyser.analyse(step.model, progress)
    proof = verification.verify(chosen, before, after, progress, required=bool(verify))
    return replace(step, notes=(*step.notes, proof))


def _set_across_partitions(analysis: Analysis, edit: edits.SetAttributes) -> Step:
    """Sets attributes as one step of the parent, whichever of its children the nodes are in."""
    model, children = analysis.model, child_models(analysis)
    groups: dict[Node | None, list[edits.Assignment]] = defaultdict(list)
    for assignment in edit.assignments:
        homes = (node for node, child in children.items() if child.find(assignment.node))
        groups[None if model.find(assignment.node) else next(homes, None)].append(assignment)
    steps = []
    for partition, assignments in groups.items():
        subject = model if partition is None else children[partition]
        steps.append(step := set_attributes(subject, edits.SetAttributes(tuple(assignments))))
        if partition is not None and len(groups) == 1:  # so that a recipe can hold it
            made = in_partition(model, partition, subject, replace(step, edit=edit))
            return replace(made, title=step.title)
        if step.model is not subject:
            model = step.model if partition is None else with_child(model, partition.id, step.model)
    notes = tuple(note for step in steps for note in step.notes)
    return Step(model, "; ".join(step.title for step in steps), notes)


def _replay(
    recipe: Recipe, model: Model, analyser: Analyser, progress: Progress, verify: bool | None
) -> Step:
    """Applies all of the recipe as one step, or raises and applies none of it."""
    steps: list[Step] = []
    for number, entry in enumerate(recipe.entries, start=1):
        try:
            steps.append(_replay_entry(entry, model, analyser, progress, verify))
        except Error as cause:
            is_pass = isinstance(cause, PassError) and not isinstance(cause, PassUsageError)
            message = f"Step {number} of {recipe.name} failed, so nothing was applied. {cause}"
            kind = VerificationError if isinstance(cause, VerificationError) else PassError
            raise (kind if is_pass else RecipeError)(message) from cause
        model = steps[-1].model
    notes = (" ".join((f"{step.title}.", *step.notes)) for step in steps)
    diagnostics = tuple(item for step in without_outdated(steps) for item in step.diagnostics)
    title = f"Recipe {recipe.name} ({plural(len(steps), 'step')})"
    return RecipeStep(
        model, title, tuple(notes), diagnostics, entries=recipe.entries, parts=tuple(steps)
    )


def _replay_entry(
    entry: Entry, model: Model, analyser: Analyser, progress: Progress, verify: bool | None
) -> Step:
    require_one_verb(entry)
    match entry:
        case {"partition": str(label), "steps": list(entries)}:
            node, child, its_analyser = open_partition(label, model, analyser)
            recipe = Recipe(f"the steps in {label}", tuple(entries))
            inner = _replay(recipe, child, its_analyser, progress, verify)
            made = in_partition(model, node, child, inner)
            return replace(made, title=f"In {label}", diagnostics=inner.diagnostics)
    return perform(to_edit(entry, model), model, analyser, progress, verify)


def open_partition(label: str, model: Model, analyser: Analyser) -> tuple[Node, Model, Analyser]:
    """The partition that a step names, with its model and that model's analyser."""
    node = Labels(model).find(label)
    with suppress(IncludesItself):
        if found := analyser.child_of(node):
            return node, *found
    raise RecipeError(f"{label} is not a partition whose model can be opened.")


def without_outdated(steps: Sequence[Step]) -> list[Step]:
    """The same steps, each with the diagnostics that still hold after the last."""
    kept: list[Step] = []
    said_later: set[tuple[int | None, str]] = set()
    for step in reversed(steps):
        standing = tuple(
            item
            for item in step.diagnostics
            if item.is_error
            or ((item.node, item.code) not in said_later and _holds(item, step, steps[-1]))
        )
        said_later |= {(item.node, item.code) for item in standing if item.node is not None}
        kept.append(replace(step, diagnostics=standing))
    return kept[::-1]


def _holds(item: Diagnostic, step: Step, last: Step) -> bool:
    """Whether a warning still applies. One about a node that its own step removed always does."""
    if item.node is None or (then := _find(step.model, item.node)) is None:
        return True
    now = _find(last.model, item.node)
    if now is None or now.op_type != then.op_type:
        return False
    return now.name == then.name or not (then.name and then.name in item.message)


def _find(model: Model, node_id: int) -> Node | None:
    if place := model.find(node_id):
        return place[1]
    children = filter(None, (held_child(node) for node, _ in partition_nodes(model)))
    return next(filter(None, (_find(child, node_id) for child in children)), None)
