"""Carries out a structure edit, then removes leftovers and updates order and recorded types."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from stitchboard.model.ir import edits
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.reach import is_defined, is_used
from stitchboard.model.ir.records import Graph, Model, Node, Scope
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.edits.structure import (
    clips,
    connections,
    constants,
    header,
    interface,
    nodes,
)
from stitchboard.passes.edits.structure.context import EditContext, EditOutcome, StructureStep
from stitchboard.passes.transform.common import own_constants

_ACTIONS: dict[type, Callable[[EditContext, Any], EditOutcome]] = {
    edits.Connect: connections.connect,
    edits.Disconnect: connections.disconnect,
    edits.Redirect: connections.redirect,
    edits.RenameTensor: connections.rename_tensor,
    edits.SetNodeOutput: connections.set_node_output,
    edits.AddNode: nodes.add_node,
    edits.SpliceNode: nodes.splice_node,
    edits.ChangeOp: nodes.change_op,
    edits.Delete: nodes.delete,
    edits.Bypass: nodes.bypass,
    edits.Duplicate: clips.duplicate,
    edits.Paste: clips.paste,
    edits.MakeInput: interface.make_input,
    edits.MakeOutputs: interface.make_outputs,
    edits.RemovePort: interface.remove_port,
    edits.MovePort: interface.move_port,
    edits.SetTensorType: interface.set_tensor_type,
    edits.SetConstant: constants.set_constant,
    edits.SetElement: constants.set_element,
    edits.SetDoc: header.set_doc,
    edits.RenameGraph: header.rename_graph,
    edits.SetOpset: header.set_opset,
    edits.SetIrVersion: header.set_ir_version,
}


def restructure(
    edit: edits.StructureEdit, before: Model, analyser: Analyser, progress: Progress
) -> Step:
    context = EditContext(before, analyser, progress)
    outcome = _ACTIONS[type(edit)](context, edit)
    context.advance()
    # Emptying a body can free what it read from outside.
    leftovers = _Leftovers()
    while _drop_leftovers(context, before, leftovers) and len(context.model.scopes) > 1:
        pass
    context.notes += leftovers.notes()
    ends: list[str] = []
    for old, new in _changed(context, before):
        _keep_sorted(context, old.graph, new)
        ends += _new_loose_ends(old, new, outcome.made)
    if ends:
        context.notes.append(f"That leaves loose ends at {listing(dict.fromkeys(ends), 4)}.")
    for key, scope in context.model.scopes.items():
        if key in before.scopes:
            context.clear_stale(scope, _with_other_weights(before.scopes[key], scope))
    context.advance()
    if context.model is not before and not outcome.keeps_types:
        _follow_types(context, before)
    title = leftovers.title(outcome)
    return StructureStep(context.model, title, tuple(context.notes), made=outcome.made)


@dataclass
class _Leftovers:
    """The constants that lost their last reader in an edit."""

    nodes: int = 0  # Constant nodes
    constants: list[str] = field(default_factory=list)

    def title(self, outcome: EditOutcome) -> str:
        if not self.nodes:
            return outcome.title
        if outcome.with_leftovers is not None:
            return outcome.with_leftovers(self.nodes)
        return f"{outcome.title}, removing {plural(self.nodes, 'Constant node')}"

    def notes(self) -> list[str]:
        parts = [plural(self.nodes, "Constant node")] if self.nodes else []
        if self.constants:
            count = plural(len(self.constants), "constant")
            parts.append(count if self.constants[2:] else f"{count} ({listing(self.constants)})")
        return [f"Removed as unused: {' and '.join(parts)}."] if parts else []


def _changed(context: EditContext, before: Model) -> list[tuple[Scope, Scope]]:
    pairs = ((before.scopes.get(key), scope) for key, scope in context.model.scopes.items())
    return [(old, new) for old, new in pairs if old and old.graph is not new.graph]


def _drop_leftovers(context: EditContext, before: Model, leftovers: _Leftovers) -> bool:
    """Removes constants that lost their last reader, and the records of tensors that are gone."""
    for old, new in _changed(context, before):
        was, graph, editor = old.graph.index, new.graph, context.edit(new)
        mentioned = {*was.consumers, *was.output_names}
        unused = mentioned.difference(graph.index.consumers, graph.index.output_names)
        gone = unused & own_constants(new).keys()
        leftovers.constants += sorted(gone & graph.index.constants.keys())
        for maker in filter(None, map(graph.index.producer.get, unused)):
            if maker.standard_type == "Constant" and len(maker.outputs) == 1:
                editor.remove_node(maker.id)
                gone.update(maker.outputs)
                leftovers.nodes += 1
        lost = {*was.producer, *was.constants, *was.input_names}.difference(
            graph.index.producer, graph.index.constants, graph.index.input_names
        )
        gone.update(n for n in lost | unused if not is_defined(new, n) and not is_used(graph, n))
        editor.forget_tensors(gone)
    return context.advance()


def _keep_sorted(context: EditContext, old: Graph, new: Scope) -> None:
    index = new.graph.index
    if index.cycles and not old.index.cycles:
        names = listing(map(new.label, index.cycles[0]))
        raise EditError(f"That would make a cycle: {names}.")
    if not index.is_sorted and (old.index.is_sorted or old.index.cycles):
        context.edit(new).reorder(index.order)


def _follow_types(context: EditContext, before: Model) -> None:
    """Updates the recorded types that the edit changed. Older mistakes stay as they are."""
    earlier = None
    for key, scope in context.model.scopes.items():
        if scope.function is not None:  # its types differ from call to call
            continue
        index, found = scope.graph.index, context.analysis.graphs[key]
        open_outputs = [item.name for item in scope.graph.outputs if not item.type.known]
        types = {
            name: inferred
            for name in (*index.declared, *open_outputs)
            if name in index.producer
            and (inferred := found.tensor(name).type).known
            and inferred != index.declared.get(name)
        }
        if types and key in before.scopes:
            earlier = earlier or context.analyser.analyse(before, context.progress)
            was = earlier.graphs[key]
            types = {name: t for name, t in types.items() if t != was.tensor(name).type}
        context.edit(scope).set_types(types)
    context.advance()


def _new_loose_ends(old: Scope, new: Scope, made: Container[object]) -> list[str]:
    """The new loose ends. The owner of a subgraph counts only if it read the tensor before."""
    was, index = old.graph.index, new.graph.index
    free = sorted(set(index.free) - set(was.free))
    fresh = [name for name in free if not is_defined(new, name) and name not in made]
    ends = [
        new.label(node)
        for name in fresh
        for node in index.consumers.get(name, ())
        if node.id not in made and (name in node.inputs or name in was.consumers)
    ]
    return ends + [f"the output {name}" for name in fresh if name in index.output_names]


def _with_other_weights(old: Scope, new: Scope) -> list[Node]:
    """The custom nodes whose constants, or number of inputs, have changed."""

    def weights(scope: Scope, node: Node) -> list[object]:
        makers = (scope.defining(name).graph.index for name in node.inputs)
        return [
            index.constants.get(name) or _literal(index.producer.get(name))
            for index, name in zip(makers, node.inputs, strict=True)
        ]

    position = old.graph.index.position
    return [
        node
        for node in new.graph.nodes
        if node.domain
        and node.id in position
        and weights(new, node) != weights(old, old.graph.nodes[position[node.id]])
    ]


def _literal(maker: Node | None) -> object:
    return maker.attributes if maker and maker.standard_type == "Constant" else None
