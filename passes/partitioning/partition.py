"""Passes that move nodes into a partition, and back out of it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count

from stitchboard.model.children import partition_nodes, partition_of, with_child
from stitchboard.model.ir.diagnostics import Fix
from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.encodings import ENCODING_KEY
from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.records import (
    Attribute,
    AttributeKind,
    HeldChild,
    Model,
    Node,
    Scope,
    canonical_domain,
    new_id,
)
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.partitions import DATAFLOW, GENERIC
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.analysis.splits import causes_first
from stitchboard.passes.core.attribute_edits import locate
from stitchboard.passes.core.contract import Pass, PassContext
from stitchboard.passes.partitioning.extraction import (
    as_model,
    downstream,
    piece_of,
    scope_of,
    upstream,
)
from stitchboard.passes.transform.common import advance_without_orphans, with_new_ids

# What FINN copies from the layers to their partition, with the value that means "anywhere".
_PLACEMENT = {"partition_id": 0, "slr": -1, "mem_port": ""}


@dataclass(frozen=True)
class MakePartition(Pass):
    """Moves the hardware layers into a child model, one for each `partition_id`, and leaves a
    StreamingDataflowPartition in their place. With a selection, it moves those nodes. Saving
    writes parent and child together."""

    name = "partition"
    title = "Partition"
    group = "Lower to hardware"
    also_known_as = ("CreateDataflowPartition", "PartitionFromDict")
    takes_selection = True

    def run(self, context: PassContext) -> None:
        if context.selection:
            _wrap(context, set(context.selection))
            return
        groups = defaultdict(set)
        for key, result in context.analysis.main.nodes.items():
            if is_hardware(result):
                groups[str(result.node.get("partition_id", 0))].add(key)
        for group in groups.values():
            _wrap(context, group)
        if not groups and not any(partition_nodes(context.model)):
            raise PassError(
                "the model has no hardware layers. Run lower first, or select the nodes to wrap.",
                Fix("Lower to hardware", RunPass("lower")),
            )


def is_hardware(result: NodeAnalysis) -> bool:
    return result.layer is not None or result.node.get("backend") == common.BACKEND


def _wrap(context: PassContext, node_ids: set[int]) -> None:
    model, analysis = context.model, context.analysis
    scope = scope_of(model, node_ids)
    if scope.function is not None:
        raise PassError("a partition cannot be made inside a function. Run inline-functions first.")
    results = analysis.graphs[scope.graph.id].nodes
    piece = piece_of(analysis, scope, node_ids)
    chosen = [node for node in piece.nodes if node.id in node_ids]
    is_dataflow = all(is_hardware(results[node.id]) for node in chosen)
    _refuse_split(context, scope, chosen, piece.inputs)
    taken = node_names(model)
    number = next(n for n in count() if f"GenericPartition_{n}" not in taken)
    name, stored = f"GenericPartition_{number}", f"partition_{number}.onnx"
    child = HeldChild(stored, as_model(analysis, piece, f"partition_{number}"), is_new=True)
    attributes = [Attribute("model", AttributeKind.STRING, stored)]
    attributes += _placement(chosen) if is_dataflow else []
    op_type, domain = (DATAFLOW, common.DOMAIN) if is_dataflow else (GENERIC, GENERAL)
    node = Node(
        new_id(), name, op_type, domain, piece.inputs, piece.outputs, tuple(attributes), child=child
    )
    replacements = {item.id: [node] if item is chosen[-1] else [] for item in chosen}
    context.edit(scope).splice(replacements)
    context.editor.import_opset(domain, 1)
    advance_without_orphans(context)
    graph = context.model.scopes[scope.graph.id].graph
    context.editor.graph(graph).reorder(graph.index.order)
    context.advance()
    context.notes.append(f"{name} holds {plural(len(piece.nodes), 'node')}.")


def _refuse_split(
    context: PassContext, scope: Scope, nodes: list[Node], inputs: Collection[str]
) -> None:
    """Refuses nodes outside the partition that both read from it and feed it."""
    graph, inside = scope.graph, {node.id for node in nodes}
    written = [name for node in nodes for name in node.outputs]
    between = (downstream(graph, written) & upstream(graph, inputs)) - inside
    if not between:
        return
    names = causes_first(scope, (node for node in graph.index.order if node.id in between))
    verb, them = ("splits", "it") if len(names) == 1 else ("split", "them")
    if context.selection:
        raise PassError(
            f"{listing(names)} {verb} the selection in two, and a partition must be one piece. "
            f"Select {them} too, or only the nodes on one side."
        )
    raise PassError(
        f"{listing(names)} {verb} the hardware in two, and a partition must be one piece. "
        f"Mend what keeps {them} in software, which lower reports, or give the layers after {them} "
        "another partition_id. Each partition is then a design of its own."
    )


def _placement(layers: list[Node]) -> list[Attribute]:
    attributes = []
    for name, anywhere in _PLACEMENT.items():
        given = (node.get(name, anywhere) for node in layers)
        values = {value for value in given if type(value) is type(anywhere)} - {anywhere}
        if len(values) > 1:
            raise PassError(
                f"the layers of one partition must agree on {name}, but they have "
                f"{listing(sorted(map(str, values)))}. Set one value, or give them different "
                "partition_ids."
            )
        kind = AttributeKind.STRING if isinstance(anywhere, str) else AttributeKind.INT
        attributes.append(Attribute(name, kind, values.pop() if values else anywhere))
    return attributes


@dataclass(frozen=True)
class InlinePartitions(Pass):
    """Puts the nodes of each partition's child in the place of the partition. The child's file
    is left as it is."""

    name = "inline-partitions"
    title = "Inline partitions"
    group = "Clean up"
    takes_selection = True
    may_reveal_errors = True  # a child's errors count as one until they are in the open

    def run(self, context: PassContext) -> None:
        keys = [node.id for node, _ in partition_nodes(context.model) if context.is_selected(node)]
        for key in keys:
            _inline(context, *locate(context.model, key))
            context.advance()


def _inline(context: PassContext, scope: Scope, node: Node) -> None:
    label = scope.label(node)
    if scope.function is not None:
        raise PassError(f"{label} is inside a function. Run inline-functions first.")
    child = _bound(_child(context, scope, node), context.model, node)
    _share_opsets(context, child, label)
    _share_functions(context, child, label)
    graph, editor, index = child.graph, context.edit(scope), child.graph.index
    taken = node_names(context.model) - {node.name}
    named = (replace(n, name=fresh_name(n.name, taken)) if n.name else n for n in graph.nodes)
    editor.splice({node.id: list(named)})
    editor.set_constants(index.constants)
    known = scope.graph.index
    recorded = {*known.declared, *node.inputs}
    editor.set_types({name: t for name, t in index.declared.items() if name not in recorded})
    editor.annotate_all(
        {
            name: {**entries, ENCODING_KEY: None, **known.annotations.get(name, {})}
            for name, entries in index.annotations.items()
            if name not in node.inputs or known.defines(name)
        }
    )
    context.editor.require_ir_version(child.ir_version)
    context.notes.append(f"Inlined {plural(len(graph.nodes), 'node')} from {label}.")


def _child(context: PassContext, scope: Scope, node: Node) -> Model:
    for fault in context.analysis.graphs[scope.graph.id].nodes[node.id].diagnostics:
        if fault.code in ("partition.file", "partition.ports"):
            raise PassError(f"{scope.label(node)} cannot be inlined. {fault.message}")
    found = context.analyser.child_of(node)
    assert found is not None
    child, analyser = found
    # Its own partitions are named from its folder, which may not be the parent's.
    for inner, _ in list(partition_nodes(child)):
        if grandchild := analyser.files.readable_child_of(inner, analyser.home):
            child = with_child(child, inner.id, grandchild.model)
    if not any(context.model.find(item.id) for _, item in child.all_nodes()):
        return child
    # Two partitions may stand for one file.
    nodes = tuple(map(with_new_ids, child.graph.nodes))
    return replace(child, graph=replace(child.graph, id=new_id(), nodes=nodes))


def _bound(child: Model, parent: Model, node: Node) -> Model:
    """The child with the node's tensors at its ports, and no other name that the parent uses."""
    graph, index = child.graph, child.graph.index
    names = dict(zip(index.fed_inputs, node.inputs, strict=True))
    passed_on = []  # outputs that are inputs or constants too, or that are listed twice
    for port, outer in zip(graph.outputs, node.outputs, strict=True):
        if outer and port.name in index.producer and port.name not in names:
            names[port.name] = outer
        elif outer:
            passed_on.append((port.name, outer))
    used, own = tensor_names(parent), tensor_names(child)
    taken = used | own
    for name in sorted((own & used) - names.keys()):
        names[name] = fresh_name(name, taken)
    editor = ModelEditor(child)
    editor.graph(graph).rename_tensors(names)
    for scope in child.scopes.values():
        if scope.parent is not None and scope.function is None:
            inner = scope.graph.index
            clashing = sorted({*inner.producer, *inner.constants, *inner.input_names} & used)
            editor.graph(scope.graph).rename_tensors({n: fresh_name(n, taken) for n in clashing})
    copies = [Node(new_id(), "", "Identity", "", (names.get(a, a),), (b,)) for a, b in passed_on]
    editor.graph(graph).nodes.update((copy.id, copy) for copy in copies)
    return editor.commit()


def _domains(model: Model) -> set[str]:
    nodes = (node for _, node in model.all_nodes() if partition_of(node) is None)
    return {canonical_domain(node.domain) for node in nodes}


def _share_opsets(context: PassContext, child: Model, label: str) -> None:
    ours = _domains(context.model)
    for domain in sorted({canonical_domain(node.domain) for _, node in child.all_nodes()}):
        mine, theirs = context.model.opsets.get(domain), child.opsets.get(domain)
        if theirs is None or theirs == mine:
            continue
        if mine is None:
            context.editor.import_opset(domain, theirs)
        elif domain not in ours:
            context.editor.set_opset(domain, theirs)
        elif not domain:
            older = "the partition" if theirs < mine else "this model"
            raise PassError(
                f"{label} has opset {theirs} and this model has opset {mine}, so one op may mean "
                f"two things. Run convert-opset:version={max(mine, theirs)} on {older} first."
            )


def _share_functions(context: PassContext, child: Model, label: str) -> None:
    for key, function in child.functions_by_key.items():
        known = context.model.functions_by_key.get(key)
        if known is None:
            context.editor.functions += (function,)
        elif known is not function and not (
            known.untouched and function.untouched and known.source == function.source
        ):
            raise PassError(
                f"{label} and this model each have their own function {function.name}. "
                "Run inline-functions on one of them first."
            )
