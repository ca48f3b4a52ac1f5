"""Replays the steps that a design remembers on another export. Each is checked before it runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import AttributeKind, Model, Node
from stitchboard.model.ops.attribute_text import coerce
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS
from stitchboard.model.support.errors import Error, PassError, RecipeError, VerificationError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import capitalised, listing
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.streams import SHALLOW
from stitchboard.passes.core.contract import PassContext, run_pass
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.edits.perform import open_partition, perform
from stitchboard.passes.edits.recipes import trust
from stitchboard.passes.edits.recipes.anchors import Anchors
from stitchboard.passes.edits.recipes.entries import require_one_verb, to_edit
from stitchboard.passes.edits.recipes.memory import KeptStep
from stitchboard.passes.edits.recipes.stored_steps import NOT_KNOWN, StoredStep, relabelled
from stitchboard.passes.folding.manual_settings import SetFolding
from stitchboard.passes.partitioning.children import in_partition
from stitchboard.passes.partitioning.hardware import hardware_of
from stitchboard.passes.registry import PASSES
from stitchboard.passes.rtl.preflight import is_finn_only

_MOST_INPUT_VALUES = 1 << 26  # that a step may enlarge the inputs to, since checks run on them
_LONGEST_REASON = 400


class Remark(NamedTuple):
    number: int  # of the stored step, from 1
    title: str
    text: str

    def __str__(self) -> str:
        name = self.title.partition(" ")[0]
        lead = f"“{PASSES[name].title}”" if name in PASSES else "A step"
        return f"{lead} ({self.title}) {self.text}"


@dataclass
class Replay:
    steps: list[Step] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)  # wholly, or for some layers
    kept: list[Remark] = field(default_factory=list)  # not run, but their results were taken over


def replay(
    stored: Sequence[StoredStep], model: Model, analyser: Analyser, progress: Progress
) -> Replay:
    """Goes on past a step that cannot apply. Raises VerificationError if one goes wrong."""
    found = Replay()
    most = max(_MOST_INPUT_VALUES, _input_values(model, analyser, progress))
    for number, item in enumerate(stored, start=1):
        progress.report(f"Replaying {item.title}", number / len(stored))
        faults: list[str] = []
        if reason := _obstacle(item):
            found.skipped.append(Remark(number, item.title, f"was skipped: {reason}."))
            continue
        try:
            step = _inside(item, item.inside, model, analyser, progress, faults)
            if _input_values(step.model, analyser, progress) > most:
                raise RecipeError(f"It gives the inputs more than {most:,} values.")
        except VerificationError:
            raise
        except Error as cause:
            faults = [capitalised(str(cause)) if not isinstance(cause, PassError) else str(cause)]
            text = "no longer applies."
        else:
            if step.model is not model:
                found.steps.append(step)
            model, text = step.model, "applies only in part."
            if item.settings is not None and trust.pass_obstacle(item.name):
                outcome = "keeps the settings that it made, and was not run again."
                found.kept.append(Remark(number, item.title, outcome))
        if faults:
            said = " ".join(fault[:_LONGEST_REASON] for fault in faults)
            found.skipped.append(Remark(number, item.title, f"{text} {said}"))
    return found


def _input_values(model: Model, analyser: Analyser, progress: Progress) -> int:
    facts = analyser.analyse(model, progress).main
    return sum(facts.tensor(name).size or 0 for name in model.graph.index.fed_inputs)


def _obstacle(item: StoredStep) -> str | None:
    if item.withheld:
        return item.withheld if item.withheld in trust.REASONS else NOT_KNOWN
    if item.entry is not None:
        return trust.obstacle(item.entry)
    pairs = (pair for own in (item.settings or {}).values() for pair in own.items())
    return next(filter(None, (trust.attribute_obstacle(*pair) for pair in pairs)), None)


def _inside(
    item: StoredStep,
    path: Sequence[str],
    model: Model,
    analyser: Analyser,
    progress: Progress,
    faults: list[str],
) -> Step:
    if not path:
        if item.entry is None:
            return _with_settings(item, model, analyser, progress, faults)
        require_one_verb(item.entry)
        labels, anchors = Labels(model), Anchors(model)

        def counterpart(label: str) -> str:
            if (node := anchors.find(item.nodes[label]) if label in item.nodes else None) is None:
                raise RecipeError(f"{label} has no counterpart in the new network.")
            return labels.of(node.id)

        edit = to_edit(relabelled(item.entry, counterpart), model)
        return perform(edit, model, analyser, progress)
    node, child, its_analyser = open_partition(path[0], model, analyser)
    inner = _inside(item, path[1:], child, its_analyser, progress, faults)
    return replace(in_partition(model, node, child, inner), diagnostics=inner.diagnostics)


class _KeepSettings(SetFolding):
    def change(self, context: PassContext) -> None:
        """Also writes the least depth, which is the default, since it marks a stream as sized."""
        labels, graph = Labels(context.model), context.editor.graph(context.model.graph)
        for label, name, text in self._entries():
            node = labels.find(label)
            is_new = name in (IN_DEPTHS, OUT_DEPTHS) and node.attribute(name) is None
            if is_new and set(depths := coerce(name, text, AttributeKind.INTS)) == {SHALLOW}:
                graph.set_attribute(node.id, name, AttributeKind.INTS, depths)
        context.advance()
        super().change(context)

    def may_cause(self, fault: Diagnostic) -> bool:
        """A folding for the built-in layers may pass the limits of FINN's own."""
        return fault.is_for_finn or is_finn_only(fault)


def _words(position: int, values: Mapping[str, Any]) -> str:
    """One layer's settings, as set-folding takes them."""
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        for name, value in values.items()
    }
    if not all(
        name.isidentifier() and len(f"{name}={text}".split()) == 1 for name, text in texts.items()
    ):
        raise RecipeError("Its settings are damaged.")
    return " ".join(f"#{position}.{name}={text}" for name, text in texts.items())


def _with_settings(
    item: StoredStep, model: Model, analyser: Analyser, progress: Progress, faults: list[str]
) -> Step:
    """Gives each layer its settings: all at once, or else to each one that still takes them."""

    def set_on(nodes: Sequence[Node]) -> Step:
        places = hardware.graph.index.position
        values = " ".join(_words(places[n.id], wanted[n]) for n in nodes if n.id in places)
        step = run_pass(_KeepSettings(values=values), model, analyser, progress)
        return replace(step, edit=RunPass(SetFolding.name, {"values": values}))

    hardware, settings = hardware_of(analyser.analyse(model, progress)).model, item.settings or {}
    anchors = Anchors(hardware)
    found = {label: anchors.find(item.nodes[label]) for label in settings}
    wanted = {node: settings[label] for label, node in found.items() if node}
    if lost := [label for label, node in found.items() if node is None]:
        faults.append(f"The new network has no counterpart of {listing(lost, 4)}.")
        if not wanted:
            raise RecipeError(faults[-1])
    if reshaped := [
        label
        for label, node in found.items()
        if node and anchors.of(node).shapes != item.nodes[label].shapes
    ]:
        faults.append(f"It was made for other shapes of {listing(reshaped, 4)}.")
    if not wanted:
        return Step(model, item.name)
    try:
        step = set_on(list(wanted))
    except PassError as cause:
        taken, refused = list[Node](), list[str]()
        for node in wanted:
            try:
                set_on([*taken, node])
                taken.append(node)
            except PassError:
                refused.append(node.name or node.op_type)
        if not taken:
            raise
        faults.append(f"Its settings do not suit {listing(refused, 4)} ({cause})")
        step = set_on(taken)
    is_own = item.name == SetFolding.name or item.name not in PASSES
    title = step.title if is_own else f"{PASSES[item.name].title}, as before"
    return KeptStep(step.model, title, (), step.diagnostics, step.edit, chosen_by=item.name)
