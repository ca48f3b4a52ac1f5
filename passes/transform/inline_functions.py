from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.reach import called_functions
from stitchboard.model.ir.records import (
    Attribute,
    Function,
    Graph,
    Model,
    Node,
    canonical_domain,
    new_id,
)
from stitchboard.model.ops.functions import bind_attributes, with_bindings
from stitchboard.model.ops.standard.conversion import schema_version
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import plural
from stitchboard.passes.core.contract import Pass, PassContext

Key = tuple[str, str, str]  # a function's domain, name and overload


@dataclass(frozen=True)
class InlineFunctions(Pass):
    """Replaces each call of a function that the model defines with the function's nodes, and
    removes the functions that are no longer called."""

    name = "inline-functions"
    title = "Inline functions"
    group = "Clean up"
    takes_selection = True

    def run(self, context: PassContext) -> None:
        before, inlined = context.model, 0
        while count := _inline_calls(context):  # a body may hold further calls
            inlined += count
            context.advance()
        idle = set(before.functions_by_key) - _called(before) if context.selection else set()
        needed = _called(context.model, idle)
        context.editor.functions = tuple(
            item for item in context.model.functions if item.key in needed
        )
        context.advance()
        in_use = {node.domain for _, node in context.model.all_nodes()}
        in_use.update(item.domain for item in context.model.functions)
        for domain in {item.domain for item in before.functions} - in_use - {""}:
            context.editor.set_opset(domain, None)
        if inlined:
            context.notes.append(f"Inlined {plural(inlined, 'call')}.")


def _called(model: Model, also: Collection[Key] = ()) -> set[Key]:
    """The functions that the main graph reaches, or that those in `also` do."""
    bodies = (item.body for item in model.functions if item.key in also)
    nodes = (node for graph in (model.graph, *bodies) for node in graph.nodes)
    return {*also, *(item.key for item in called_functions(model, nodes))}


def _inline_calls(context: PassContext) -> int:
    model, count = context.model, 0
    tensors, nodes = tensor_names(model), node_names(model)
    imported: set[Key] = set()
    for scope in model.scopes.values():
        bodies = {}
        for call in filter(context.is_selected, scope.graph.nodes if not scope.function else ()):
            if function := model.functions_by_key.get(call.function_key):
                context.progress.report("Inlining")
                for item in context.analysis.by_node.get(call.id, ()):
                    if item.code == "node.inputs":
                        raise PassError(f"{scope.label(call)} cannot be inlined. {item.message}")
                if function.key not in imported:
                    imported.add(function.key)
                    _import_opsets(context, function)
                bodies[call.id] = Expansion(function, call, tensors, nodes).nodes()
        context.edit(scope).splice(bodies)
        count += len(bodies)
    if count and any(item.code == "function.recursive" for item in context.analysis.errors):
        raise PassError("a function calls itself, so inlining would never end. Remove that call.")
    return count


def _import_opsets(context: PassContext, function: Function) -> None:
    if function.opsets.items() <= context.model.opsets.items():
        return
    for scope, node in context.model.all_nodes():
        domain = canonical_domain(node.domain)
        if scope.function is not function or domain not in function.opsets:
            continue
        own = function.opsets[domain]
        outer = context.model.opsets.get(domain, own)
        if schema_version(domain, node.op_type, own) != schema_version(domain, node.op_type, outer):
            raise PassError(
                f"the function {function.name} has opset {own} and the model {outer}, and "
                f"{node.op_type} differs between them. Export the model with one opset."
            )
        context.editor.import_opset(domain, own)


class Expansion:
    """A copy of a function's body for one call, with names and ids of its own."""

    def __init__(self, function: Function, call: Node, tensors: set[str], nodes: set[str]) -> None:
        self._function, self._call = function, call
        self._tensors, self._nodes = tensors, nodes
        self._prefix = f"{call.name or function.name}/"

    def nodes(self) -> list[Node]:
        body, call = self._function.body, self._call
        given = (*call.inputs, *[""] * len(body.inputs))
        names = {item.name: name for item, name in zip(body.inputs, given, strict=False)}
        copies = []
        for item, name in zip(body.outputs, call.outputs, strict=False):
            if name and names.setdefault(item.name, name) != name:  # an input, or given twice
                copies.append(Node(new_id(), "", "Identity", "", (names[item.name],), (name,)))
        bindings = bind_attributes(self._function, call)
        return [*self._graph(body, names, bindings, bound=True).nodes, *copies]

    def _graph(
        self,
        graph: Graph,
        outer: Mapping[str, str],
        bindings: Mapping[str, Attribute],
        bound: bool = False,
    ) -> Graph:
        index, names = graph.index, dict(outer)
        for name in (*index.fed_inputs, *index.constants, *reversed(index.producer)):
            if not (bound and name in outer):
                names[name] = fresh_name(self._prefix + name, self._tensors)
        parts = {
            part: tuple(replace(i, name=names.get(i.name, i.name)) for i in getattr(graph, part))
            for part in ("inputs", "outputs", "value_info", "initializers")
        }
        return replace(
            graph,
            id=new_id(),
            nodes=tuple(self._node(node, names, bindings) for node in index.order),
            annotations=tuple(
                replace(item, tensor=names.get(item.tensor, item.tensor))
                for item in graph.annotations
            ),
            **parts,  # type: ignore[arg-type]
        )

    def _node(
        self, node: Node, names: Mapping[str, str], bindings: Mapping[str, Attribute]
    ) -> Node:
        attributes = []
        for item in with_bindings(node, bindings).attributes:
            # A graph that the caller passes in reads the caller's tensors.
            visible = names if item in node.attributes else {}
            if graphs := tuple(self._graph(graph, visible, bindings) for graph in item.graphs):
                item = replace(item, value=graphs if isinstance(item.value, tuple) else graphs[0])
            attributes.append(item)
        return replace(
            node,
            id=new_id(),
            name=fresh_name(self._prefix + (node.name or node.op_type), self._nodes),
            inputs=tuple(names.get(name, name) for name in node.inputs),
            outputs=tuple(names.get(name, name) for name in node.outputs),
            attributes=tuple(attributes),
        )
