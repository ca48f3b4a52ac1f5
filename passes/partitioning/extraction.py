"""Cuts a model that runs out of a larger one: some nodes, or the part between tensors."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type, tensor_from_array
from stitchboard.model.formats.tflite.records import read_only_reason
from stitchboard.model.ir import reach
from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.encodings import ENCODING_KEY
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.layouts import stored_layout
from stitchboard.model.ir.records import (
    DATATYPE_KEY,
    LAYOUT_KEY,
    Graph,
    Initializer,
    Model,
    Node,
    OpsetImport,
    Scope,
    ValueInfo,
    new_id,
)
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ops.finn.dialects import keeping_dialect
from stitchboard.model.support.errors import EditError
from stitchboard.model.support.wording import listing, nearest
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.samples.stages import encoding_at


@dataclass(frozen=True)
class Piece:
    scope: Scope
    nodes: tuple[Node, ...]  # producers first
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: Mapping[str, TensorData] = field(default_factory=dict)


def scope_of(model: Model, node_ids: Collection[int]) -> Scope:
    """The outermost graph with any of the nodes. The rest must be in it, or inside those."""
    for scope in model.scopes.values():
        if not scope.graph.index.position.keys().isdisjoint(node_ids):
            return scope
    raise EditError("None of these nodes is in the model. Select some nodes first.")


def piece_of(
    analysis: Analysis, scope: Scope, node_ids: Collection[int], fed: Collection[str] = ()
) -> Piece:
    """The piece of these nodes, with their constants and what computes those, except `fed`."""
    index, facts = scope.graph.index, analysis.graphs[scope.graph.id]
    node_ids = set(node_ids)
    chosen = [node for node in index.order if node.id in node_ids]
    known = {"", *(name for node in chosen for name in node.outputs)}
    inputs, helpers, constants = list[str](), list[Node](), dict[str, TensorData]()
    wanted = [name for node in chosen for name in index.reads(node)]
    for name in wanted:
        if name in known:
            continue
        known.add(name)
        home = scope.defining(name)
        maker = home.graph.index.producer.get(name)
        if name in fed:
            inputs.append(name)
        elif (data := _stored(home, name)) is not None:
            constants[name] = data
        elif maker is not None and facts.tensor(name).constant:
            helpers.append(maker)
            known.update(maker.outputs)
            wanted += home.graph.index.reads(maker)
        else:
            inputs.append(name)
    return Piece(
        scope,
        tuple(_producers_first(scope, {node.id for node in (*helpers, *chosen)})),
        _as_listed(inputs, scope.graph.inputs),
        _as_listed(_leaving(scope.graph, chosen), scope.graph.outputs),
        constants,
    )


def _stored(scope: Scope, name: str) -> TensorData | None:
    """The values of an initializer, unless a loop overrides it as an input of its body."""
    index = scope.graph.index
    is_bound = scope.parent is not None and name in index.input_names
    return None if is_bound else index.constants.get(name)


def _producers_first(scope: Scope | None, node_ids: set[int]) -> Iterator[Node]:
    if scope is not None:
        yield from _producers_first(scope.parent, node_ids)
        yield from (node for node in scope.graph.index.order if node.id in node_ids)


def _leaving(graph: Graph, nodes: Sequence[Node]) -> Iterator[str]:
    """The tensors that are read from outside, and the first output of each unread node."""
    index, inside = graph.index, {node.id for node in nodes}
    for node in nodes:
        written = [name for name in node.outputs if name]
        used = [name for name in written if reach.is_used(graph, name)]
        for name in used or written[:1]:
            readers = index.consumers.get(name, ())
            if name in index.output_names or not used or any(r.id not in inside for r in readers):
                yield name


def _as_listed(names: Iterable[str], ports: Sequence[ValueInfo]) -> tuple[str, ...]:
    """The names, with the graph's own ports first and in their order."""
    place = {item.name: number for number, item in enumerate(ports)}
    return tuple(sorted(dict.fromkeys(names), key=lambda name: place.get(name, len(place))))


def as_model(analysis: Analysis, piece: Piece, title: str) -> Model:
    """The piece as a model. It records every shape and datatype, which FINN needs to run it."""
    model, scope = analysis.model, piece.scope
    facts = analysis.graphs[scope.graph.id]
    _require_whole(analysis, piece)
    computed = [name for node in piece.nodes for name in node.outputs if name]
    listed = piece.constants if model.ir_version < 4 else {}  # as old files must
    outputs = set(piece.outputs)
    inner = [name for name in (*computed, *piece.constants) if name not in outputs]

    def infos(names: Iterable[str]) -> tuple[ValueInfo, ...]:
        return tuple(ValueInfo(name, facts.tensor(name).type) for name in names)

    graph = Graph(
        new_id(),
        title,
        piece.nodes,
        infos([*piece.inputs, *listed]),
        infos(piece.outputs),
        infos(name for name in inner if name not in listed and facts.tensor(name).type.known),
        tuple(Initializer(name, data) for name, data in piece.constants.items()),
    )
    imports = model.opset_imports
    if scope.function is not None:
        imports = tuple(OpsetImport(*item) for item in model.opsets_in(scope).items())
    functions = reach.called_functions(model, piece.nodes)
    editor = ModelEditor(
        replace(model, graph=graph, opset_imports=imports, functions=functions, doc="", metadata=())
    )
    editor.graph(graph).annotate_all(_annotations(analysis, piece, computed))
    return keeping_dialect(analysis.dialect, editor.commit())


def _annotations(
    analysis: Analysis, piece: Piece, computed: Sequence[str]
) -> dict[str, dict[str, str]]:
    """The file's annotations, with what was inferred from the nodes that stay behind."""
    scope, inputs = piece.scope, set(piece.inputs)
    facts, is_main = analysis.graphs[scope.graph.id], scope.graph is analysis.model.graph
    annotations = {
        name: dict(scope.defining(name).graph.index.annotations.get(name, {}))
        for name in (*piece.inputs, *computed, *piece.constants)
    }
    for name in (*piece.inputs, *computed):
        tensor, own = facts.tensor(name), annotations[name]
        if tensor.datatype != FLOAT32 and (name in inputs or DATATYPE_KEY not in own):
            own[DATATYPE_KEY] = tensor.datatype.name
        if tensor.layout and name in inputs:
            own[LAYOUT_KEY] = stored_layout(tensor.layout)
        if name in inputs and is_main and (stands := encoding_at(analysis, name)):
            own[ENCODING_KEY] = stands.text
    return annotations


def _require_whole(analysis: Analysis, piece: Piece) -> None:
    scope, facts = piece.scope, analysis.graphs[piece.scope.graph.id]
    for name in piece.inputs:
        if not facts.tensor(name).type.known:
            raise EditError(
                f"The type of {name} is unknown, so it cannot become an input. Mend the problem "
                "before it, or cut elsewhere."
            )
    for node in piece.nodes:
        if any(attribute.reference for attribute in node.attributes):
            raise EditError(
                f"{scope.label(node)} takes an attribute from the caller of its function. "
                "Run inline-functions first."
            )


def downstream(graph: Graph, tensors: Iterable[str]) -> set[int]:
    """The ids of the nodes that depend on any of the tensors."""
    readers = (node for name in tensors for node in graph.index.consumers.get(name, ()))
    return set(reach.downstream(graph, readers))


def upstream(graph: Graph, tensors: Iterable[str], stops: Collection[str] = ()) -> set[int]:
    """The ids of the nodes that the tensors depend on, no further back than `stops`."""
    reached, pending = set[int](), list(tensors)
    for name in pending:
        node = None if name in stops else graph.index.producer.get(name)
        if node is not None and node.id not in reached:
            reached.add(node.id)
            pending += graph.index.reads(node)
    return reached


def extract_nodes(analysis: Analysis, node_ids: Collection[int]) -> Model:
    piece = piece_of(analysis, scope_of(analysis.model, node_ids), node_ids)
    return _extracted(analysis, piece, fed=())


def extract_between(analysis: Analysis, starts: Sequence[str], ends: Sequence[str]) -> Model:
    """The model between tensors: by default from the inputs, and to the outputs."""
    scope = _scope_with(analysis, [*ends, *starts])
    graph, facts = scope.graph, analysis.graphs[scope.graph.id]
    starts, after = list(dict.fromkeys(starts)), downstream(graph, starts)
    makers = graph.index.producer
    outputs = [item.name for item in graph.outputs]
    reached = [name for name in outputs if name in makers and makers[name].id in after]
    ends = list(dict.fromkeys(ends or reached or outputs))
    for name in ends:
        if name in starts or name not in makers:
            raise EditError(
                f"No node would compute {name}: it is an input or a constant of the piece. "
                "End the piece at a later tensor."
            )
    # Sizes that are worked out before the cut are taken as constants.
    shape_values = {
        name
        for name, maker in (makers.items() if starts else ())
        if maker.id not in after and name not in ends and _shape_values(facts.tensor(name))
    }
    nodes = upstream(graph, ends, {*starts, *shape_values})
    piece = piece_of(analysis, scope, nodes, starts)
    if idle := [name for name in starts if name not in piece.inputs]:
        raise EditError(
            f"{listing(ends, 3)} does not depend on {listing(idle, 3)}, or only by way of another "
            "starting tensor. Start at a tensor before it."
        )
    _refuse_bypass(analysis, piece, starts, after, shape_values)
    others = [name for name in piece.inputs if name not in starts]
    piece = replace(piece, inputs=(*starts, *others), outputs=tuple(ends))
    return _extracted(analysis, piece, fed=starts)


def _scope_with(analysis: Analysis, tensors: Sequence[str]) -> Scope:
    model, scopes = analysis.model, list(analysis.model.scopes.values())
    if not tensors:
        return scopes[0]
    for name in tensors:
        if not any(scope.graph.index.defines(name) for scope in scopes):
            for result in analysis.main.nodes.values():
                if (inner := result.evaluation.inner) and inner.main.index.defines(name):
                    place = f"{name} is inside the partition {result.node.name}"
                    raise EditError(f"{place}. Run inline-partitions first.")
            index = model.graph.index
            node = next((node for node in model.graph.nodes if node.name == name), None)
            hint = (
                f"That is a node; it reads {listing(node.inputs)} and writes "
                f"{listing(node.outputs)}."
                if node
                else nearest(name, [*index.fed_inputs, *reversed(index.producer)], "It has")
            )
            raise EditError(f"The model has no tensor {name}. {hint}")
    for scope in scopes:
        if all(scope.defining(name).graph.index.defines(name) for name in tensors):
            return scope
    raise EditError(f"{listing(tensors)} are in different subgraphs. Choose tensors of one graph.")


def _refuse_bypass(
    analysis: Analysis, piece: Piece, starts: list[str], after: set[int], shape_values: set[str]
) -> None:
    """Refuses a branch around the cut, such as a skip connection, which brings in earlier nodes."""
    graph, facts = piece.scope.graph, analysis.graphs[piece.scope.graph.id]
    before = upstream(graph, starts)
    feeding = {
        name for node in graph.nodes if node.id in before for name in graph.index.reads(node)
    }
    shared = [n for n in piece.inputs if n in feeding and n not in starts and n not in shape_values]
    around = downstream(graph, shared) - after
    makers = graph.index.producer
    entering = dict.fromkeys(
        name
        for node in piece.nodes
        if node.id in after
        for name in graph.index.reads(node)
        if name in makers and makers[name].id in around
        if name not in starts and name not in shape_values and not facts.tensor(name).constant
    )
    if entering:
        flags = " ".join(f"--from {name}" for name in entering)
        raise EditError(
            f"The piece also reads {listing(entering)}, on a branch that goes around "
            f"{listing(starts, 3)}. Add {flags}, or start before the branch."
        )


def _shape_values(facts: TensorFacts) -> TensorData | None:
    """The values that follow from shapes alone. As an input, they would be fed random sizes."""
    values = facts.values
    if values is None or facts.constant or not all(isinstance(v, int | float) for v in values):
        return None
    shape = [size for size in facts.shape or () if isinstance(size, int)]
    return tensor_from_array(np.array(values, numpy_type(facts.type.element)).reshape(shape))


def _extracted(analysis: Analysis, piece: Piece, fed: Collection[str]) -> Model:
    if reason := read_only_reason(analysis.model):
        raise EditError(reason)
    facts = analysis.graphs[piece.scope.graph.id]
    found = {name: _shape_values(facts.tensor(name)) for name in piece.inputs if name not in fed}
    shape_values = {name: data for name, data in found.items() if data is not None}
    inputs = tuple(name for name in piece.inputs if name not in shape_values)
    piece = replace(piece, inputs=inputs, constants={**piece.constants, **shape_values})
    return as_model(analysis, piece, "extracted")
