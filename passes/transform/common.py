"""Helpers that several passes share."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.diagnostics import Fix
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts
from stitchboard.model.ir.records import (
    Attribute,
    AttributeKind,
    Graph,
    Model,
    Node,
    Scope,
    new_id,
)
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ops.standard.schemas import NEWEST_OPSET, RANDOM_OPS
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import nearest
from stitchboard.passes.core.contract import PassContext

_LITERALS = {
    "value_float": np.float32, "value_floats": np.float32,
    "value_int": np.int64, "value_ints": np.int64,
}  # fmt: skip
# ONNX has no such attribute, so the mark is node metadata, which runtimes ignore.
STOP = ("stitchboard.stop_propagation", "1")


def is_random(node: Node, inputs: tuple[TensorFacts, ...], opset: int) -> bool:
    if node.standard_type != "Dropout":
        return node.standard_type in RANDOM_OPS
    if opset < 7:
        return not node.get("is_test")
    return len(node.inputs) > 2 and bool(node.inputs[2]) and inputs[2].scalar() != 0


def constant_value(node: Node) -> TensorData | None:
    """The value of a Constant node."""
    if node.standard_type != "Constant" or len(node.attributes) != 1 or len(node.outputs) != 1:
        return None
    name, value = node.attributes[0].name, node.attributes[0].value
    if name in _LITERALS and isinstance(value, int | float | tuple):
        return tensor_from_array(np.array(value, _LITERALS[name]))
    return value if isinstance(value, TensorData) else None


def constant_node(name: str, data: TensorData) -> Node:
    value = Attribute("value", AttributeKind.TENSOR, data)
    return Node(new_id(), "", "Constant", "", (), (name,), (value,))


def with_new_ids(node: Node) -> Node:
    """A copy that can stand in one model with the node, as can the nodes of its subgraphs."""

    def graph(old: Graph) -> Graph:
        return replace(old, id=new_id(), nodes=tuple(map(with_new_ids, old.nodes)))

    def attribute(old: Attribute) -> Attribute:
        if not old.graphs:
            return old
        graphs = tuple(map(graph, old.graphs))
        return replace(old, value=graphs if isinstance(old.value, tuple) else graphs[0])

    return replace(node, id=new_id(), attributes=tuple(map(attribute, node.attributes)))


def own_constants(scope: Scope) -> dict[str, TensorData]:
    """The graph's initializers, but for those that a loop overrides as inputs of its body."""
    index = scope.graph.index
    bound = index.input_names if scope.parent is not None else ()
    return {name: data for name, data in index.constants.items() if name not in bound}


def invariant_facts(context: PassContext, scope: Scope, name: str) -> TensorFacts:
    """The facts that hold on every run. Those in a function are of just one call, so none do."""
    facts = context.analysis.graphs[scope.graph.id].tensor(name)
    return UNKNOWN if scope.function is not None or facts.recorded else facts


def readers(scope: Scope, name: str, model: Model) -> Iterator[Node]:
    """The nodes that have the tensor as an input, in subgraphs too."""
    index = scope.graph.index
    for node in dict.fromkeys(index.consumers.get(name, ())):
        if name in node.inputs:
            yield node
        for _, graph in node.subgraphs:
            if not graph.index.defines(name):
                yield from readers(model.scopes[graph.id], name, model)


def require_input(name: str, inputs: Collection[str]) -> None:
    if name not in inputs:
        raise PassError(f"the model has no input {name}. {nearest(name, inputs, 'The inputs are')}")


def require_known_opset(model: Model) -> None:
    if model.opsets.get("", 0) > NEWEST_OPSET:
        raise PassError(
            f"opset {model.opsets['']} is newer than {NEWEST_OPSET}, the newest that the installed "
            "onnx knows, so its ops may mean something else. Upgrade the onnx package."
        )


def require_opset(context: PassContext, version: int, what: str) -> None:
    """Refuses a standard opset older than `version`. A model without one gets the import."""
    require_known_opset(context.model)
    current = context.model.opsets.get("", version)
    if current < version:
        raise PassError(
            f"{what} needs opset {version} or newer, but the model has opset {current}. "
            f"Run convert-opset:version={version} first.",
            Fix(f"Convert to opset {version}", RunPass("convert-opset", {"version": version})),
        )
    context.editor.import_opset("", version)


def advance_without_orphans(context: PassContext) -> bool:
    """Advances the context, and removes the nodes and constants that lost their last reader."""
    before = context.model
    if not context.advance():
        return False
    while True:  # emptying a subgraph can free what it read from outside
        for key, scope in context.model.scopes.items():
            if key in before.scopes and scope.graph is not before.scopes[key].graph:
                _drop_orphans(context, before.scopes[key], scope)
        has_subgraphs = len(context.model.scopes) > 1
        if not context.advance() or not has_subgraphs:
            return True


def _drop_orphans(context: PassContext, old: Scope, new: Scope) -> None:
    was, index = old.graph.index, new.graph.index
    editor = context.edit(new)
    uses = Counter({name: len(nodes) for name, nodes in index.consumers.items()})
    uses.update(index.output_names)
    gone = {name for name in was.producer if not index.defines(name)}
    for node in reversed(index.order):
        if not any(map(uses.get, node.outputs)) and any(n in was.consumers for n in node.outputs):
            editor.remove_node(node.id)
            uses.subtract(filter(None, index.reads(node)))
            gone.update(node.outputs)
    gone.update(name for name in own_constants(new) if not uses[name] and name in was.consumers)
    editor.forget_tensors(gone)


def is_cast(node: Node) -> bool:
    return node.standard_type == "Cast"


def stops_propagation(node: Node) -> bool:
    return STOP in node.metadata
