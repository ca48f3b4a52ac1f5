"""Attribute edits: which values are legal, and what they make stale, thresholds included."""

from collections.abc import Collection, Container
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from stitchboard.model.ir.datatypes import DataType, parse_datatype
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.editor import GraphEditor, ModelEditor
from stitchboard.model.ir.edits import Assignment, RemoveAttribute, SetAttributes
from stitchboard.model.ir.facts import Bounds
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import AttributeKind, Model, Node, Scope
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ops import ranges
from stitchboard.model.ops.attribute_text import coerce, guess_kind, value_text
from stitchboard.model.ops.attributes import Attr, Role, with_settings
from stitchboard.model.ops.definition import OpDefinition
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.functions import function_definition
from stitchboard.model.ops.registry import Registry, uses_old_dialect
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.wording import listing, nearest, plural
from stitchboard.passes.analysis.evaluation import read_op

REACH_ATTRIBUTES = (
    "inputDataType",
    "weightDataType",
    "runtime_writeable_weights",
    "binaryXnorMode",
)
S = TypeVar("S", bound=Step)
_LOWER_AGAIN = "Lower the export again with the wider datatype, or replace the thresholds first."
_EDIT_EARLIER = (
    "Edit the model from before its bit widths were minimised; or, if they were not clipped, "
    "set accDataType=INT32 first."
)


class FoldingChoice(NamedTuple):
    value: int
    cycles: int | None


def folding_choices(
    definition: OpDefinition, node: Node, name: str, dialect: Dialect = Dialect.V0_10
) -> list[FoldingChoice] | None:
    """The legal values of PE or SIMD, with the cycles that each gives. None if it does not fold."""

    def trial(value: int) -> tuple[Layer | None, list[Diagnostic]]:
        op, found = read_op(definition, with_settings(node, **{name: value}), dialect)
        return op if isinstance(op, Layer) else None, found

    layer, _ = trial(1)
    folding = next((f for f in layer.foldings if f.attribute == name), None) if layer else None
    if folding is None:
        return None
    choices = []
    for value in folding.divisors:
        layer, found = trial(value)
        if layer and not any(_forbids(item, definition.by_name[name]) for item in found):
            choices.append(FoldingChoice(value, layer.cycles))
    return choices


def _forbids(diagnostic: Diagnostic, attr: Attr) -> bool:
    """Whether the fault is in this attribute's own value.

    Other faults are left to Problems: getting from one sound model to another can take
    several edits.
    """
    if diagnostic.code == "fold.too-wide":
        return attr.role is Role.FOLDING
    is_own = diagnostic.attribute == attr.name
    return is_own and diagnostic.is_error and diagnostic.code.startswith(("attribute.", "fold."))


def clear_derived(
    graph: GraphEditor, node_id: int, definition: OpDefinition, keep: Container[str] = ()
) -> list[str]:
    """Drops a layer's cached estimates and generated-IP paths, and returns their names."""
    stale = [
        item.name
        for item in graph.nodes[node_id].attributes
        if item.value and item.name in definition.derived and item.name not in keep
    ]
    for name in stale:
        graph.remove_attribute(node_id, name)
    return stale


def cleared_notes(names: Collection[str]) -> tuple[str, ...]:
    note = f"Cleared the stale estimates and generated IP: {listing(names, 12)}."
    return (note,) if names else ()


def locate(model: Model, node_id: int) -> tuple[Scope, Node]:
    place = model.find(node_id)
    if place is None:
        raise EditError("That node is no longer in the model.")
    return place


class _Change:
    """One attribute edit in progress, with the nodes that it touches."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._editor = ModelEditor(model)
        self._old_dialect = uses_old_dialect(model)
        self._touched: dict[int, list[str]] = {}

    def open(self, node_id: int, name: str) -> tuple[GraphEditor, Node, OpDefinition | None]:
        scope, _ = locate(self._model, node_id)
        self._touched.setdefault(node_id, []).append(name)
        graph = self._editor.graph(scope.graph)
        return graph, graph.nodes[node_id], self._definition(scope, graph.nodes[node_id])

    def _definition(self, scope: Scope, node: Node) -> OpDefinition | None:
        function = self._model.functions_by_key.get(node.function_key)
        if function is not None:
            return function_definition(function)
        return Registry.of(self._model, scope, self._old_dialect).lookup(node)

    def label(self, node_id: int) -> str:
        scope, node = locate(self._model, node_id)
        return scope.label(node)

    def finish(self, action: str) -> Step:
        cleared: dict[str, None] = {}
        for node_id, names in self._touched.items():
            scope, original = locate(self._model, node_id)
            graph = self._editor.graph(scope.graph)
            node = graph.nodes[node_id]
            definition = self._definition(scope, node)
            if definition is None:
                continue
            _refuse_illegal(scope.label(original), definition, node, names)
            if node is not original and not definition.derived.issuperset(names):
                cleared.update(dict.fromkeys(clear_derived(graph, node_id, definition, names)))
        ids = list(self._touched)
        subject = self.label(ids[0]) if len(ids) == 1 else plural(len(ids), "node")
        step = Step(self._editor.commit(), f"{action} on {subject}", cleared_notes(cleared))
        changes_reach = any(n in REACH_ATTRIBUTES for own in self._touched.values() for n in own)
        return with_thresholds_right(self._model, step) if changes_reach else step


def _refuse_illegal(label: str, definition: OpDefinition, node: Node, names: list[str]) -> None:
    _, found = read_op(definition, node)
    for attr in (definition.by_name[name] for name in names if name in definition.by_name):
        for fault in (item for item in found if _forbids(item, attr)):
            message = fault.message
            if attr.role is Role.FOLDING and (
                legal := folding_choices(definition, node, attr.name)
            ):
                values = listing((choice.value for choice in legal), 48)
                message = f"{message.partition(' Legal:')[0]} Legal {attr.name}: {values}."
            raise EditError(f"{label}: {message}")


def set_attributes(model: Model, edit: SetAttributes) -> Step:
    change, shown = _Change(model), dict[str, None]()
    for assignment in edit.assignments:
        name = assignment.name
        graph, node, definition = change.open(assignment.node, name)
        try:
            kind, value = _typed_value(node, definition, assignment)
        except EditError as cause:
            raise EditError(f"{change.label(node.id)}: {cause}") from None
        graph.set_attribute(node.id, name, kind, value)
        shown[f"{name}={value_text(value)[:40]}"] = None
    return change.finish(f"Set {listing(shown, 3)}")


def _typed_value(
    node: Node, definition: OpDefinition | None, assignment: Assignment
) -> tuple[AttributeKind, Any]:
    name, stored = assignment.name, node.attribute(assignment.name)
    attr = definition.by_name.get(name) if definition else None
    if not name:
        raise EditError("An attribute needs a name.")
    if definition is not None and attr is None and stored is None:
        offered = [item.name for item in definition.attributes if not item.later]
        raise EditError(
            f"{node.op_type} has no attribute {name}. {nearest(name, offered, 'It has')}"
        )
    kind = (attr and attr.kind) or assignment.kind or (stored and stored.kind)
    kind = kind or guess_kind(assignment.value)
    value = assignment.value
    if attr is not None and attr.role is Role.DATATYPE:
        text = str(getattr(value, "name", value)).strip()  # qonnx's datatypes have a name
        datatype = parse_datatype(text.upper())
        value = datatype.name if datatype else text
    elif attr is not None and isinstance(value, str):
        value = {label: key for key, label in attr.labels.items()}.get(value.lower(), value)
    return kind, coerce(name, value, kind)


def remove_attribute(model: Model, edit: RemoveAttribute) -> Step:
    change, verb = _Change(model), "Remove"
    for node_id in edit.nodes:
        graph, _, definition = change.open(node_id, edit.name)
        graph.remove_attribute(node_id, edit.name)
        if definition is not None and edit.name in definition.by_name:
            verb = "Reset"
    return change.finish(f"{verb} {edit.name}")


class _Compared(NamedTuple):
    """A layer's thresholds, and the values that can reach them."""

    sum_type: DataType | None  # None if the layer compares its inputs
    thresholds: TensorData
    bounds: Bounds


def with_thresholds_right(before: Model, step: S) -> S:
    """The step, with a wider accDataType where thresholded sums outgrow theirs.

    Raises EditError where values would pass the end at which thresholds were cut off.
    """
    graph, editor, notes = step.model.graph, ModelEditor(step.model), []
    for node in graph.nodes if graph is not before.graph else ():
        place = before.find(node.id) if node.attribute("weightDataType") else None
        if place is None or _sources(before, place[1]) == _sources(step.model, node):
            continue
        old, new = _compared(before, place[1]), _compared(step.model, node)
        if not old or not new or node.get("accDataType") != place[1].get("accDataType"):
            continue
        label = place[0].label(node)
        if old.thresholds is new.thresholds:
            _refuse_past_cut(label, old, new.bounds)
        held = new.sum_type
        if held and held.is_integer and not ranges.fits(new.bounds, held):
            wider = ranges.widened(held, new.bounds).name
            editor.graph(graph).set_attribute(node.id, "accDataType", AttributeKind.STRING, wider)
            notes.append(f"Widened the accDataType of {label} to {wider}, which holds its sums.")
    return replace(step, model=editor.commit(), notes=(*step.notes, *notes)) if notes else step


def _sources(model: Model, node: Node) -> list[object]:
    """The weights and attributes on which the values before the thresholds depend."""
    weights = map(model.graph.index.constants.get, node.inputs[1:2])
    return [*weights, *map(node.get, REACH_ATTRIBUTES)]


def _compared(model: Model, node: Node) -> _Compared | None:
    registry = Registry.of(model, model.main_scope, uses_old_dialect(model))
    definition = registry.lookup(node)
    layer = read_op(definition, node)[0] if definition else None
    if not isinstance(layer, Layer) or layer.threshold_port is None:
        return None
    constants = list(map(model.graph.index.constants.get, node.inputs))
    if len(constants) != len(layer.input_names):
        return None
    thresholds, bounds = constants[layer.threshold_port], layer.thresholded_bounds(constants[1])
    return _Compared(layer.sum_type, thresholds, bounds) if thresholds and bounds else None


def _refuse_past_cut(label: str, old: _Compared, bounds: Bounds) -> None:
    """Refuses values beyond thresholds that end just where the old values do.

    Those were cut off there: FINN cuts an MVAU's or VVAU's when it minimises accDataType, and a
    Thresholding layer needs its own cut.
    """
    table, (low, high) = old.thresholds.numbers(), old.bounds
    if table is None or not table.size or table.min() < low or table.max() > high + 1:
        return
    is_cut_above, way_out = table.max() == high + 1, _LOWER_AGAIN
    if old.sum_type:
        if ranges.is_nominal(old.sum_type):
            return
        is_cut_above, way_out = table.max() >= high, _EDIT_EARLIER
    if (is_cut_above and bounds[1] > high) or (table.min() == low and bounds[0] < low):
        raise EditError(
            f"{label}: its thresholds end where its values do, at {low:,} to {high:,}, so they "
            f"were probably clipped. Values from {bounds[0]:,} to {bounds[1]:,} would give wrong "
            f"outputs. {way_out}"
        )
