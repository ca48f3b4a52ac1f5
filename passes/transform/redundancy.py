"""Passes that remove nodes which change nothing, and merge those which compute the same."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from stitchboard.model.formats.onnx.tensors import SparseTensor
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.reach import is_used
from stitchboard.model.ir.records import Node, Scope, canonical_domain
from stitchboard.model.ir.tensor_data import TensorData, computable, is_real
from stitchboard.model.ir.value_types import STRING, broadcast, static_shape
from stitchboard.model.support.errors import DataError
from stitchboard.model.support.wording import plural
from stitchboard.passes.comparison.fingerprints import fingerprint, leading_bytes
from stitchboard.passes.core.contract import Pass, PassContext, option
from stitchboard.passes.transform.common import (
    advance_without_orphans,
    invariant_facts,
    is_random,
    own_constants,
    readers,
    require_known_opset,
    stops_propagation,
)

# The neutral operand, and the ports where it may stand.
_NEUTRAL = {"Add": (0, (1, 0)), "Sub": (0, (1,)), "Mul": (1, (1, 0)), "Div": (1, (1,))}


@dataclass(frozen=True)
class RemoveIdentity(Pass):
    """Removes nodes that pass their input on unchanged: Identity, adding 0, multiplying by 1,
    Dropout outside training, and a Cast, Reshape, Expand or Transpose that changes nothing."""

    name = "remove-identity"
    title = "Remove identities"
    group = "Clean up"
    takes_selection = True

    def run(self, context: PassContext) -> None:
        require_known_opset(context.model)
        removed = 0
        while True:  # a node may now read a constant that an identity hid
            # Inner graphs first, so that an outer graph's renaming reaches what they now read.
            removed += sum(_bypass(context, s) for s in reversed(context.model.scopes.values()))
            if not advance_without_orphans(context):
                break
        if removed:
            context.notes.append(f"Removed {plural(removed, 'node')}.")


def _bypass(context: PassContext, scope: Scope) -> int:
    editor, index = context.edit(scope), scope.graph.index
    sources: dict[str, str] = {}
    renamed: dict[str, str] = {}  # tensors that take over a graph output's name
    for node in filter(context.is_selected, index.order):
        source = _passed_on(context, scope, node)
        if not source:
            continue
        source, output = sources.get(source, source), node.outputs[0]
        if source == output or not index.inner_names.isdisjoint((source, output)):
            continue
        if output not in index.output_names:
            sources[output] = source
        elif (
            source in index.producer and source not in index.output_names and source not in renamed
        ):
            renamed[source] = output
            sources[output] = source
        else:
            continue  # both names are part of the graph's interface
        editor.remove_node(node.id)
    # The surviving name keeps its annotations, and gains those that only the other one had.
    annotations: dict[str, dict[str, str]] = {}
    for old, source in sources.items():
        if source in renamed or (index.defines(source) and source not in index.constants):
            name = renamed.get(source, source)
            entries = [index.annotations.get(item, {}) for item in (old, source, name)]
            if any(entries):
                annotations.setdefault(name, {}).update(entries[0] | entries[1] | entries[2])
    editor.annotate_all(annotations)
    editor.redirect({old: renamed.get(new, new) for old, new in sources.items()} | renamed)
    for key in {index.producer[source].id for source in renamed}:
        editor.update_node(key, outputs=tuple(renamed.get(n, n) for n in editor.nodes[key].outputs))
    return len(sources)


def _passed_on(context: PassContext, scope: Scope, node: Node) -> str | None:
    """The input that the node's output equals."""
    op_type = node.standard_type
    result = context.analysis.graphs[scope.graph.id].nodes[node.id]
    if not op_type or result.definition is None or any(d.is_error for d in result.diagnostics):
        return None
    inputs = tuple(invariant_facts(context, scope, name) for name in node.inputs)
    if op_type in _NEUTRAL:
        value, ports = _NEUTRAL[op_type]
        neutral = (port for port in ports if _is_neutral(inputs[port], value, inputs[1 - port]))
        return next((node.inputs[1 - port] for port in neutral), None)
    match op_type:
        case "Identity":
            is_same = True
        case "Dropout":
            mask_is_used = any(is_used(scope.graph, name) for name in node.outputs[1:])
            is_same = not (mask_is_used or is_random(node, inputs, context.model.opsets.get("", 0)))
        case "Cast":
            is_same = node.get("to") == inputs[0].type.element and not stops_propagation(node)
        case "Reshape" | "Expand":
            shape = static_shape(inputs[0].shape)
            is_same = shape is not None and shape == result.evaluation.outputs[0].shape
        case "Transpose":
            order = node.get("perm")
            is_same = bool(order) and order == tuple(range(len(order)))
        case _:
            is_same = False
    return node.inputs[0] if is_same else None


def _is_neutral(operand: TensorFacts, value: int, other: TensorFacts) -> bool:
    """Whether the operand is all `value`, and too small to broadcast the other one."""
    if operand.data is None:
        return False
    shape = other.shape or ()
    if broadcast(shape, operand.data.shape) != shape:
        return False
    try:  # by blocks, so that a large weight is not read whole
        return all(is_real(b) and (computable(b) == value).all() for b in operand.data.blocks())
    except DataError:
        return False


@dataclass(frozen=True)
class MergeDuplicates(Pass):
    """Keeps one of each set of equal constants, and of nodes that compute the same from the same
    inputs. Random ops, unknown ops, and hardware layers and their constants stay apart."""

    name = "merge-duplicates"
    title = "Merge duplicates"
    group = "Clean up"
    takes_selection = True

    constants: bool = option(True, "Merge constants with the same values and annotations.")
    nodes: bool = option(True, "Merge nodes with the same op, attributes and inputs.")

    def run(self, context: PassContext) -> None:
        require_known_opset(context.model)
        constants = nodes = 0
        while True:  # merging outer tensors can make the nodes of a subgraph alike
            for scope in reversed(context.model.scopes.values()):
                kept = _equal_constants(context, scope) if self.constants else {}
                constants += len(kept)
                nodes += _merge_nodes(context, scope, kept) if self.nodes else 0
                context.edit(scope).redirect(kept)
            if not advance_without_orphans(context):
                break
        if constants or nodes:
            context.notes.append(
                f"Merged {plural(constants, 'constant')} and {plural(nodes, 'node')}."
            )


def _equal_constants(context: PassContext, scope: Scope) -> dict[str, str]:
    """Each duplicate, with the first constant that equals it."""
    index, alike = scope.graph.index, defaultdict(list)
    for name, data in own_constants(scope).items():
        users = list(readers(scope, name, context.model))
        results = (context.analysis.node(node.id) for node in users)
        # FINN changes a layer's constants in place.
        in_hardware = any(result and result.layer for result in results)
        is_pinned = in_hardware or name in index.output_names or name in index.inner_names
        if not is_pinned and any(map(context.is_selected, users)):
            alike[data.element, data.shape, _annotations(scope, name)].append(name)
    kept: dict[str, str] = {}
    for group in alike.values():
        for likely in _agreeing(context, group, index.constants, _leading_bytes):
            for first, *others in _agreeing(context, likely, index.constants, _fingerprint):
                kept.update(dict.fromkeys(others, first))
    return kept


def _agreeing(
    context: PassContext,
    names: list[str],
    constants: Mapping[str, TensorData],
    key: Callable[[TensorData], object],
) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names if len(names) > 1 else ():  # a lone weight is never read
        context.progress.report("Comparing constants")
        groups[key(constants[name])].append(name)
    return list(groups.values())


def _merge_nodes(context: PassContext, scope: Scope, kept: dict[str, str]) -> int:
    index, merged = scope.graph.index, 0
    first: dict[object, Node] = {}
    for node in index.order:
        if not _can_merge(context, scope, node):
            continue
        key = (
            (canonical_domain(node.domain), node.op_type, stops_propagation(node)),
            tuple(kept.get(name, name) for name in node.inputs),
            frozenset((a.name, a.reference, _fingerprint(a.value)) for a in node.attributes),
            tuple(name and _annotations(scope, name) for name in node.outputs),
        )
        twin = first.setdefault(key, node)
        if twin is not node and index.output_names.isdisjoint(node.outputs):
            kept.update(pair for pair in zip(node.outputs, twin.outputs, strict=True) if pair[0])
            context.edit(scope).remove_node(node.id)
            merged += 1
    return merged


def _can_merge(context: PassContext, scope: Scope, node: Node) -> bool:
    result = context.analysis.graphs[scope.graph.id].nodes[node.id]
    inputs = tuple(invariant_facts(context, scope, name) for name in node.inputs)
    return context.is_selected(node) and not (
        result.definition is None
        or result.layer
        or node.subgraphs
        or node.function_key in context.model.functions_by_key  # its body may be random
        or is_random(node, inputs, context.model.opsets.get("", 0))
        or any(item.is_error for item in result.diagnostics)
        or not scope.graph.index.inner_names.isdisjoint(node.outputs)
    )


def _annotations(scope: Scope, name: str) -> frozenset[tuple[str, str]]:
    return frozenset(scope.graph.index.annotations.get(name, {}).items())


def _leading_bytes(data: TensorData) -> object:
    return data if isinstance(data, SparseTensor) else leading_bytes(data)


def _fingerprint(value: object) -> object:
    """A key that is equal only for values with the same bits, so 0.0 differs from -0.0."""
    if isinstance(value, tuple):
        return tuple(map(_fingerprint, value))
    if not isinstance(value, TensorData):
        return repr(value)
    if isinstance(value, SparseTensor) or value.element == STRING or value.fault():
        return value
    return fingerprint(value)
