"""Turns a history into the steps that a design remembers.

Snapshots do not carry them, so an edit costs nothing more. They are added as a model leaves: in a
save, a journal or a copy. A model remembers nothing until a step has made a design of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from stitchboard.model.design_target import TARGET_KEY
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import MAX_STEPS, History, RecoveredStep, Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.ops.attribute_text import EDITABLE_KINDS
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.ops.registry import family_name
from stitchboard.model.support.errors import Error, RecipeError
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.edits.recipes import trust
from stitchboard.passes.edits.recipes.anchors import Anchor, Anchors
from stitchboard.passes.edits.recipes.entries import Entry, to_entry
from stitchboard.passes.edits.recipes.recipe import RecipeStep
from stitchboard.passes.edits.recipes.stored_steps import (
    NOT_KNOWN,
    STEPS_KEY,
    StoredStep,
    UpdateStep,
    name_of,
    relabelled,
    steps_text,
    stored_steps,
    with_steps,
)
from stitchboard.passes.folding.set_target import SetTarget
from stitchboard.passes.partitioning.children import ChildStep

_STARTS_A_DESIGN = frozenset({
    "lower", "import-qonnx", "streamline", "to-hardware", "merge-input-scaling", "append-topk",
    "quantize-input", "specialize", "auto-fold", SetTarget.name,
})  # fmt: skip
# What these chose is stored in their place: on other weights they might choose otherwise.
_CHOOSING = ("auto-fold", "set-folding", "apply-config", "size-fifos")
_ADAPTERS = ("StreamingFIFO", "StreamingDataWidthConverter")
# The rest of an adapter follows from the layers around it.
_CHOSEN_OF_ADAPTERS = ("depth", "ram_style", "impl_style", IN_DEPTHS, OUT_DEPTHS)
_AHEAD = 25  # more steps than one operation adds
_OLDEST = StoredStep("the oldest steps", withheld=NOT_KNOWN)


@dataclass(frozen=True, kw_only=True)
class KeptStep(Step):
    """A step that gave layers the settings which the pass `chosen_by` once chose."""

    chosen_by: str


class _Remembered(NamedTuple):
    steps: tuple[StoredStep, ...]
    is_design: bool


class StepMemory:
    def __init__(self, history: History) -> None:
        self._known = WeakKeyDictionary[Model, _Remembered]()
        self._history = history

    def look_ahead(self, analyser: Analyser) -> None:
        """Takes note of the oldest steps, before a full history drops them."""
        steps = list(self._history.steps)
        if len(steps) < MAX_STEPS - _AHEAD:
            return
        if self.may_remember(steps):
            self._at(steps[: 2 * _AHEAD], analyser)
        elif len(steps) == MAX_STEPS:
            self._known[steps[2].model] = _Remembered((_OLDEST,), False)

    def may_remember(self, steps: Sequence[Step]) -> bool:
        """Whether the last of these steps is a design that has a record, or gets one."""
        known = filter(None, (self._known.get(step.model) for step in steps))
        return (
            steps_text(steps[-1].model) is not None
            or any(map(_starts_design, steps))
            or any(item.is_design for item in known)
        )

    def steps_to(self, model: Model) -> Sequence[Step]:
        """The history up to that snapshot. It is quick, and `remembering` may then be slow."""
        steps = list(self._history.steps)
        places = (at for at, step in enumerate(steps) if step.model is model)
        return steps[: next(places, -1) + 1] or [Step(model, "")]

    def remembering(self, steps: Sequence[Step], analyser: Analyser) -> Model:
        """The last step's model, with the steps that led to it if it is a design."""
        model = steps[-1].model
        if not self.may_remember(steps):
            return model
        found = self._at(steps, analyser)
        is_news = found.is_design and found != _as_stored(model)
        return with_steps(model, found.steps) if is_news else model

    def _at(self, steps: Sequence[Step], analyser: Analyser) -> _Remembered:
        start = len(steps) - 1
        while start and steps[start].model not in self._known and not _is_base(steps, start):
            start -= 1
        found = self._known.get(steps[start].model) or _of_base(steps[start])
        for earlier, step in pairwise(steps[start:]):
            stored = list(found.steps)
            for added in _stored(step, earlier.model, analyser):
                stored = [*_without_overwritten(stored, added), added]
            found = _Remembered(tuple(stored), found.is_design or _starts_design(step))
            self._known[step.model] = found
        return found


def _as_stored(model: Model) -> _Remembered:
    try:
        found = stored_steps(model)
    except RecipeError:  # it stays as it is, unless the model is made a design anew
        found = None
    return _Remembered(tuple(found or ()), found is not None)


def _of_base(step: Step) -> _Remembered:
    if isinstance(step, UpdateStep):
        return _Remembered(step.stored, True)
    return _as_stored(step.model)


def _is_base(steps: Sequence[Step], at: int) -> bool:
    """Whether the step brings its own record, or takes the record away."""
    is_rewritten = steps_text(steps[at].model) != steps_text(steps[at - 1].model)
    return is_rewritten or isinstance(steps[at], RecoveredStep | UpdateStep)


def _starts_design(step: Step) -> bool:
    if isinstance(step, UpdateStep):
        return True
    if isinstance(step, RecipeStep):
        return any(map(_starts_design, step.parts))
    if isinstance(step, ChildStep):
        return _starts_design(step.inner)
    return isinstance(step.edit, RunPass) and step.edit.name in _STARTS_A_DESIGN


def _stored(step: Step, before: Model, analyser: Analyser) -> Iterator[StoredStep]:
    if step.model is before:
        return
    try:
        if isinstance(step, RecipeStep):
            for earlier, part in pairwise([Step(before, ""), *step.parts]):
                yield from _stored(part, earlier.model, analyser)
        elif isinstance(step, ChildStep):
            label = Labels(before).of(step.partition)
            for inner in _stored(step.inner, step.before, analyser):
                yield replace(inner, inside=(label, *inner.inside))
        elif isinstance(step.edit, RunPass) and step.edit.name in _CHOOSING:
            name = step.chosen_by if isinstance(step, KeptStep) else step.edit.name
            yield _settings(name, before, step.model, analyser)
        elif step.edit is None:  # a task's result, such as generated IP
            if step.model.graph.nodes != before.graph.nodes:
                yield StoredStep("the result of a task", withheld=NOT_KNOWN)
        elif not (isinstance(step.edit, RunPass) and step.edit.name == SetTarget.name):
            yield from _entry(to_entry(step.edit, before, step.model), before)
    except (Error, KeyError):  # as for a constant that is too large for a recipe
        yield StoredStep(type(step.edit).__name__ if step.edit else "a step", withheld=NOT_KNOWN)


def _entry(entry: Entry, before: Model) -> Iterator[StoredStep]:
    if "metadata" in entry:
        entry = _without_keys(entry, {"metadata": (STEPS_KEY, TARGET_KEY)})
        if not any(entry.values()):
            return
    if reason := trust.obstacle(entry):
        yield StoredStep(name_of(entry), withheld=reason)
        return
    labels, anchors, nodes = Labels(before), Anchors(before), dict[str, Anchor]()

    def note(label: str) -> str:
        nodes[label] = anchors.of(labels.find(label))
        return label

    yield StoredStep(name_of(entry), relabelled(entry, note), nodes=nodes)


def _without_keys(entry: Entry, keys: Entry) -> Entry:
    return {
        holder: {key: text for key, text in own.items() if key not in keys.get(holder, ())}
        for holder, own in entry.items()
    }


def _without_overwritten(steps: list[StoredStep], added: StoredStep) -> Iterator[StoredStep]:
    """The steps without the text that `added` replaces, which must not live on in the file."""
    new = added.entry or {}
    for step in steps:
        old = step.entry or {}
        if step.inside != added.inside or step.name != added.name:
            yield step
        elif "metadata" in new and all(isinstance(own, dict) for own in old.values()) and old:
            if any((rest := _without_keys(old, new)).values()):
                yield replace(step, entry=rest)
        elif new.get("edit") != "set-doc" or {**old, "text": ""} != {**new, "text": ""}:
            yield step


def _settings(name: str, before: Model, after: Model, analyser: Analyser) -> StoredStep:
    now = {
        node.id: node
        for member in analyser.files.members(after, analyser.home)
        for node in member.graph.nodes
    }
    for member in analyser.files.members(before, analyser.home):
        changes = {node: _changes(node, now.get(node.id, node)) for node in member.graph.nodes}
        if changed := {node: own for node, own in changes.items() if own}:
            labels, anchors = Labels(member), Anchors(member)
            return StoredStep(
                name,
                settings={labels.of(node.id): own for node, own in changed.items()},
                nodes={labels.of(node.id): anchors.of(node) for node in changed},
            )
    return StoredStep(name, settings={})


def _changes(old: Node, new: Node) -> dict[str, Any]:
    is_adapter = family_name(new.op_type) in _ADAPTERS
    return {
        item.name: list(item.value) if isinstance(item.value, tuple) else item.value
        for item in (() if new is old else new.attributes)
        if item.kind in EDITABLE_KINDS and item.value != old.get(item.name)
        if item.name in _CHOSEN_OF_ADAPTERS or not is_adapter
        if not trust.attribute_obstacle(item.name, item.value)
    }
