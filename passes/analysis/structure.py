"""Faults in how a graph or a model is put together, and their fixes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.editor import FREE_CONSTANTS_IR
from stitchboard.model.ir.edits import (
    ImportOpsets,
    MakeInput,
    MakeOutputs,
    Redirect,
    RemovePort,
    RenameNode,
    RunPass,
    SetIrVersion,
    SetNodeOutput,
)
from stitchboard.model.ir.names import fresh_name
from stitchboard.model.ir.reach import downstream, is_used
from stitchboard.model.ir.records import Model, Node, Scope, canonical_domain
from stitchboard.model.ir.value_types import UNKNOWN_TYPE, ValueType, shapes_conflict
from stitchboard.model.ops.standard.schemas import NEWEST_IR, NEWEST_OPSET, STANDARD_DOMAINS
from stitchboard.model.support.cached_property import cached
from stitchboard.model.support.wording import listing, plural

_MOST_LOOSE = 20  # each takes a walk through the graph, and with more nothing is plain


def _on(node: Node, diagnostic: Diagnostic) -> Diagnostic:
    return replace(diagnostic, node=node.id)


def check_graph(scope: Scope) -> Iterator[Diagnostic]:
    yield from _check_wiring(scope)
    yield from _check_writers(scope)
    yield from _check_node_names(scope)
    index = scope.graph.index
    for cycle in index.cycles:
        names = listing(scope.label(node) for node in cycle)
        message = f"These nodes form a cycle, so none of them can run first: {names}."
        yield _on(cycle[0], error("graph.cycle", message))
    if not index.is_sorted and not index.cycles:
        message = "Some nodes are stored before the nodes that feed them; ONNX asks for that order."
        yield warning("graph.order", message, fix=Fix("Sort nodes", RunPass("sort")))


def _check_wiring(scope: Scope) -> Iterator[Diagnostic]:
    graph, index = scope.graph, scope.graph.index
    loose = [name for name in index.free if scope.defining(name) is scope]
    repairs = _Repairs(scope, loose)
    for name in loose:
        fix = repairs.for_loose_end(name)
        readers = [node for node in index.consumers.get(name, ()) if name in node.inputs]
        for node in dict.fromkeys(readers):
            message = (
                f"The input {name} is undefined: no node, constant or graph input provides it."
            )
            yield _on(node, error("graph.loose-input", message, tensor=name, fix=fix))
        if name in index.output_names:
            message = f"No node makes the graph output {name}."
            yield error("graph.loose-output", message, tensor=name, fix=fix)
    if not graph.outputs:
        yield warning("graph.no-outputs", "The graph has no outputs.", fix=repairs.for_no_outputs())
    elif not loose and len(index.live) < len(graph.nodes):
        dead = [node for node in graph.nodes if node.id not in index.live]
        names = listing((scope.label(node) for node in dead), 4)
        whose = "its result is" if len(dead) == 1 else "their results are"
        message = f"{names} can be removed: {whose} not used for any output."
        fix = Fix("Remove unused", RunPass("remove-unused"))
        yield _on(dead[0], warning("graph.unused", message, fix=fix))


def _check_writers(scope: Scope) -> Iterator[Diagnostic]:
    graph, index = scope.graph, scope.graph.index
    for noun, items in (("graph input", graph.inputs), ("initializer", graph.initializers)):
        for name, count in Counter(item.name for item in items).items():
            if count > 1:
                message = f"There is more than one {noun} named {name}; names must be unique."
                fix = Fix("Remove the repeat", RemovePort(graph.id, name, is_output=False))
                is_input = items is graph.inputs  # of two initializers, either may be the right one
                yield error(
                    "graph.duplicate-tensor", message, tensor=name, fix=fix if is_input else None
                )
    taken: set[str] = set()
    written = index.producer.keys()
    is_plain = len(written) == sum([len(node.outputs) for node in graph.nodes]) and (
        written.isdisjoint(index.constants) and written.isdisjoint(index.input_names)
    )
    for node in () if is_plain else graph.nodes:
        for name in dict.fromkeys(filter(None, node.outputs)):
            first = index.producer[name]
            if name in index.constants or name in index.input_names:
                rival = "a constant" if name in index.constants else "a graph input"
            elif first is not node or node.outputs.count(name) > 1:
                rival = f"written by {scope.label(first)}"
            else:
                continue
            message = f"The output {name} is also {rival}. A tensor has only one producer."
            port = len(node.outputs) - 1 - node.outputs[::-1].index(name)
            taken = taken or {*index.producer, *index.constants, *index.input_names, *index.free}
            other = fresh_name(name, taken)
            fix = Fix(f"Rename it to {other}", SetNodeOutput(node.id, port, other))
            yield _on(node, error("graph.two-writers", message, tensor=name, fix=fix))


def _check_node_names(scope: Scope) -> Iterator[Diagnostic]:
    nodes = scope.graph.nodes
    taken = {node.name for node in nodes}
    seen = set()
    for node in nodes if len(taken) < len(nodes) else ():
        if node.name in seen:
            name = fresh_name(node.name, taken)
            message = f"Duplicate name: more than one node is called {node.name}."
            fix = Fix(f"Rename to {name}", RenameNode(node.id, name))
            yield _on(node, error("graph.duplicate-name", message, fix=fix))
        elif node.name:
            seen.add(node.name)


def check_model(model: Model) -> Iterator[Diagnostic]:
    if isinstance(model, TfliteModel):  # its version is that of another schema
        return
    if model.ir_version > NEWEST_IR:
        message = (
            f"IR version {model.ir_version} is newer than {NEWEST_IR}, the newest that the "
            "installed onnx knows. Runtimes may refuse the file."
        )
        fix = Fix(f"Set IR version {NEWEST_IR}", SetIrVersion(NEWEST_IR))
        yield warning("model.ir-version", message, fix=fix)
    elif model.ir_version < 1:
        yield warning("model.ir-version", "The IR version is not set. Runtimes refuse such files.")
    elif model.ir_version < FREE_CONSTANTS_IR and (unlisted := _unlisted_constants(model)):
        message = (
            f"IR version {model.ir_version} needs each constant to be a graph input too, so the "
            f"ONNX checker refuses {listing(unlisted, 3)}."
        )
        fix = Fix(f"Set IR version {FREE_CONSTANTS_IR}", SetIrVersion(FREE_CONSTANTS_IR))
        yield warning("model.ir-version", message, fix=fix)
    if model.opsets.get("", 0) > NEWEST_OPSET:
        message = (
            f"Opset {model.opsets['']} is newer than {NEWEST_OPSET}, the newest that the "
            f"installed onnx knows. Nodes are checked against opset {NEWEST_OPSET}."
        )
        yield warning("model.opset", message)
    yield from _check_imports(model)


def _unlisted_constants(model: Model) -> list[str]:
    return [
        item.name
        for scope in model.scopes.values()
        for item in scope.graph.initializers
        if item.name not in scope.graph.index.input_names
    ]


def _check_imports(model: Model) -> Iterator[Diagnostic]:
    missing: dict[str, int] = {}
    for scope in model.scopes.values():
        own = scope.function.opsets if scope.function else {}
        for (stored, _), positions in scope.graph.index.op_kinds.items():
            domain, nodes = canonical_domain(stored), scope.graph.nodes
            if domain not in model.opsets and domain not in own:
                versions = (lowest_version(nodes[n]) for n in positions)
                missing[domain] = max(missing.get(domain, 1), *versions)
    for domain in STANDARD_DOMAINS:
        if missing.pop(domain, None):
            message = (
                f"The model has no opset import for {domain or 'standard ONNX'}, so those nodes "
                "cannot be checked or run. The file may be cut short; export it again, or add the "
                "import in the Inspector."
            )
            yield error("model.opset-import", message)
    if missing:
        yield warning(
            "model.opset-import",
            f"No opset import for {listing(missing)}. Most tools accept that, but the ONNX "
            "checker does not.",
            fix=Fix("Add imports", ImportOpsets(tuple(missing.items()))),
        )


class _Repairs:
    def __init__(self, scope: Scope, loose: list[str]) -> None:
        self._scope = scope
        self._graph = scope.graph
        self._loose = loose

    @cached
    def _unread(self) -> list[str]:
        """The inputs that nothing reads, and the results of nodes that feed nothing."""
        graph = self._graph
        ends = (n for n in graph.nodes if not any(is_used(graph, name) for name in n.outputs))
        inputs = [name for name in graph.index.fed_inputs if not is_used(graph, name)]
        return inputs + [node.outputs[0] for node in ends if node.outputs and node.outputs[0]]

    @cached
    def _candidates(self) -> dict[str, list[str]]:
        """The unread tensors that could feed each loose end."""
        index, found = self._graph.index, {}
        for name in self._loose if len(self._loose) <= _MOST_LOOSE else ():
            after = downstream(self._graph, index.consumers.get(name, ()))
            wanted = self._type(name)
            found[name] = [
                source
                for source in self._unread
                if not (source in index.producer and index.producer[source].id in after)
                and not shapes_conflict(wanted.shape, (own := self._type(source)).shape)
                and (wanted.element == own.element or not (wanted.known and own.known))
            ]
        return found

    def _type(self, name: str) -> ValueType:
        return self._graph.index.declared.get(name, UNKNOWN_TYPE)

    def for_loose_end(self, name: str) -> Fix | None:
        graph, index = self._graph, self._graph.index
        sources = self._candidates.get(name, [])
        is_output = name in index.output_names
        if len(sources) == 1 and sum(sources[0] in s for s in self._candidates.values()) == 1:
            readers = tuple(dict.fromkeys(node.id for node in index.consumers.get(name, ())))
            edit = Redirect(graph.id, name, sources[0], readers, is_output)
            return Fix(f"Connect to {sources[0]}", edit)
        if self._scope.parent is not None or self._scope.function is not None:
            return None  # its caller would have to change too
        if name not in index.consumers:
            is_spare = len(graph.outputs) > 1
            return Fix("Remove the output", RemovePort(graph.id, name, True)) if is_spare else None
        if self._type(name).known:
            return Fix("Make it a graph input", MakeInput(graph.id, name))
        return None

    def for_no_outputs(self) -> Fix | None:
        ends = tuple(name for name in self._unread if name in self._graph.index.producer)
        if not ends:
            return None
        label = (
            f"Make {ends[0]} the output" if len(ends) == 1 else f"Add {plural(len(ends), 'output')}"
        )
        return Fix(label, MakeOutputs(self._graph.id, ends))


def lowest_version(node: Node) -> int:
    """The lowest opset of a custom node's domain. QONNX's second gave Trunc a sixth input."""
    return 2 if node.op_type == "Trunc" and len(node.inputs) > 5 else 1
