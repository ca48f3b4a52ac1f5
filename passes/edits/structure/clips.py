"""Copy, paste and duplicate. A clip is a small ONNX model of its own."""

from dataclasses import replace

from stitchboard.model.formats.loading import load_bytes
from stitchboard.model.formats.onnx.tensors import stored_tensors
from stitchboard.model.formats.tflite.records import TfliteModel
from stitchboard.model.ir import edits
from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.names import fresh_name, tensor_names
from stitchboard.model.ir.reach import (
    called_functions,
    cyclic_sources,
    is_defined,
    is_function_body,
)
from stitchboard.model.ir.records import (
    Annotation,
    Graph,
    Initializer,
    Model,
    Node,
    Scope,
    ValueInfo,
    canonical_domain,
    new_id,
)
from stitchboard.model.ir.value_types import shapes_conflict
from stitchboard.model.ops.registry import NodeClass, classify, uses_old_dialect
from stitchboard.model.ops.standard.conversion import schema_version
from stitchboard.model.saving.save import InliningWriter
from stitchboard.model.storage.file_slices import size_of
from stitchboard.model.support.errors import EditError, Error
from stitchboard.model.support.wording import byte_size, listing
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import run_pass
from stitchboard.passes.edits.structure.context import (
    EditContext,
    EditOutcome,
    stored_constant,
    subject,
)
from stitchboard.passes.registry import build_pass
from stitchboard.passes.transform.common import with_new_ids

_MOST_BYTES = 1_000_000_000
_FUNCTIONS_IR = 8


def clip_of(analysis: Analysis, graph_id: int, ids: tuple[int, ...]) -> Model:
    """A clip of the nodes, their constants and annotations. What else they read is an input."""
    model, found, chosen = analysis.model, analysis.graphs[graph_id], set(ids)
    scope = model.scopes[graph_id]
    index = scope.graph.index
    nodes = [node for node in index.order if node.id in chosen]
    written = dict.fromkeys(name for node in nodes for name in node.outputs if name)
    read = dict.fromkeys(name for node in nodes for name in index.reads(node) if name)
    outside = {name: stored_constant(scope, name) for name in read if name not in written}
    homes = {name: scope.defining(name).graph.index for name in (*outside, *written)}

    def infos(names: list[str]) -> tuple[ValueInfo, ...]:
        return tuple(ValueInfo(name, found.tensor(name).type) for name in names)

    graph = Graph(
        new_id(),
        "clip",
        tuple(map(with_new_ids, nodes)),
        infos([name for name, data in outside.items() if data is None]),
        infos([name for name in written if name not in read]),
        infos([name for name in written if name in read and name in index.declared]),
        tuple(Initializer(name, data) for name, data in outside.items() if data is not None),
        tuple(
            Annotation(name, tuple(home.annotations[name].items()))
            for name, home in homes.items()
            if name in home.annotations
        ),
    )
    return Model(
        graph, max(model.ir_version, 4), model.opset_imports, called_functions(model, nodes)
    )


def copy_nodes(analysis: Analysis, graph_id: int, ids: tuple[int, ...]) -> bytes:
    clip = clip_of(analysis, graph_id, ids)
    tensors = list(stored_tensors(clip))
    if fault := next(filter(None, (data.fault() for data in tensors if data.is_external)), None):
        raise EditError(f"A constant cannot be copied: {fault}.")
    if (size := sum(data.byte_count for data in tensors if data.is_external)) <= _MOST_BYTES:
        chunks = InliningWriter(clip).model(clip)
        if (size := size_of(chunks)) <= _MOST_BYTES:
            return b"".join(chunks)
    raise EditError(f"{byte_size(size)} is too much for the clipboard. Extract the nodes instead.")


def duplicate(context: EditContext, edit: edits.Duplicate) -> EditOutcome:
    scope = context.scope(edit.graph)
    nodes = context.nodes(scope, edit.nodes)
    clip = clip_of(context.analysis, edit.graph, edit.nodes)
    shared = {name for name in clip.graph.index.fed_inputs if is_defined(scope, name)}
    return EditOutcome(f"Duplicate {subject(scope, nodes)}", _insert(context, scope, clip, shared))


def paste(context: EditContext, edit: edits.Paste) -> EditOutcome:
    clip = load_bytes(edit.content, "The clipboard", progress=context.progress)
    if isinstance(clip, TfliteModel) or any(data.is_external for data in stored_tensors(clip)):
        raise EditError("The clipboard does not hold nodes with their constants. Copy them again.")
    _check_dialect(context.model, clip)
    clip = _in_same_opset(context, clip)
    _import_needs(context, context.scope(edit.graph), clip)
    scope = context.scope(edit.graph)
    if scope.function is None and any(
        item.reference
        for inner, node in clip.all_nodes()
        for item in (node.attributes if inner.function is None else ())
    ):
        raise EditError("These nodes use a function's parameters, so they belong in a function.")
    shared = _shared_names(context, scope, clip)
    made = _insert(context, scope, clip, shared)
    if shared:
        context.notes.append(f"Connected by name: {listing(sorted(shared))}.")
    return EditOutcome(f"Paste {subject(clip.main_scope, list(clip.graph.nodes))}", made)


def _check_dialect(model: Model, clip: Model) -> None:
    """Refuses to mix dialects: one old name makes all of a model's layers read as FINN v0.9's."""
    has_layers = any(classify(node) is NodeClass.DATAFLOW for _, node in model.all_nodes())
    if has_layers and uses_old_dialect(clip) and not uses_old_dialect(model):
        raise EditError(
            "These layers are from FINN v0.9 or older, and this model's are newer. "
            "Paste them into a model of their own age, or add the layers anew."
        )


def _in_same_opset(context: EditContext, clip: Model) -> Model:
    theirs, ours = clip.opsets.get(""), context.model.opsets.get("")
    if theirs is None or ours is None:
        return clip
    used = {node.standard_type for _, node in clip.all_nodes()}
    if all(schema_version("", op, theirs) == schema_version("", op, ours) for op in used):
        return clip
    try:
        converter = build_pass("convert-opset", {"version": ours})
        converted = run_pass(converter, clip, Analyser(), context.progress).model
    except Error as cause:
        raise EditError(
            f"The nodes are from opset {theirs}, and this model has opset {ours}. {cause}"
        ) from cause
    context.notes.append(f"Converted the nodes from opset {theirs} to {ours}.")
    return converted


def _import_needs(context: EditContext, scope: Scope, clip: Model) -> None:
    for domain in dict.fromkeys(canonical_domain(node.domain) for _, node in clip.all_nodes()):
        version = context.model.opsets.get(domain) or clip.opsets.get(domain, 1)
        if domain and clip.opsets.get(domain, version) != version:
            context.notes.append(f"The nodes are from version {clip.opsets[domain]} of {domain}.")
        context.editor.import_opset(domain, version, scope.function)
    writer = InliningWriter(clip)
    for key, function in clip.functions_by_key.items():
        rival = context.model.functions_by_key.get(key)
        if rival is None:
            context.editor.functions += (function,)
            context.editor.require_ir_version(_FUNCTIONS_IR)
        elif b"".join(writer.function(rival)) != b"".join(writer.function(function)):
            raise EditError(
                f"This model has another function called {function.name}. "
                "Run Inline functions on one of the two models first."
            )
    context.advance()


def _shared_names(context: EditContext, scope: Scope, clip: Model) -> set[str]:
    """The clip's inputs that this graph provides, and its outputs that this graph lacks."""
    found, index, own = context.analysis.graphs[scope.graph.id], scope.graph.index, clip.graph
    cyclic = cyclic_sources(scope, [])
    inputs = {
        item.name
        for item in own.inputs
        if is_defined(scope, item.name)
        and item.name not in cyclic
        and item.name not in own.index.constants
        and not shapes_conflict(item.type.shape, found.tensor(item.name).shape)
    }
    loose = {
        name for name in index.free if name in own.index.producer and not is_defined(scope, name)
    }
    return inputs if _closes_cycle(scope.graph, own, inputs | loose) else inputs | loose


def _closes_cycle(graph: Graph, clip: Graph, shared: set[str]) -> bool:
    def apart(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name if name in shared or not name else f"\0{name}" for name in names)

    wires = (
        Node(node.id, "", "", "", apart(clip.index.reads(node)), apart(node.outputs))
        for node in clip.nodes
    )
    joined = replace(graph, nodes=(*graph.nodes, *wires))
    return len(joined.index.cycles) > len(graph.index.cycles)


def _insert(context: EditContext, scope: Scope, clip: Model, shared: set[str]) -> tuple[int, ...]:
    """Adds the clip's nodes and returns their ids. All tensors but `shared` get unused names."""
    brought = tensor_names(clip)
    clashing = (brought & context.tensor_names) - shared
    context.tensor_names.update(brought)
    fresh = {name: context.fresh_tensor(name) for name in sorted(clashing)}
    renamer = ModelEditor(clip)
    for inner in (item for item in clip.scopes.values() if item.function is None):
        own = renamer.graph(inner.graph)
        own.rename_tensors({n: new for n, new in fresh.items() if inner.graph.index.defines(n)})
        for node in (node for node in inner.graph.nodes if node.name):
            own.rename_node(node.id, fresh_name(node.name, context.node_names))
    graph, editor = renamer.commit().graph, context.edit(scope)
    editor.splice({}, last=graph.nodes)
    context.add_constants(scope, graph.index.constants)
    context.clear_stale(scope, graph.nodes)  # generated IP bears the name of its node
    if not is_function_body(scope):
        borrowed = shared - graph.index.producer.keys()
        editor.annotate_all({n: a for n, a in graph.index.annotations.items() if n not in borrowed})
        is_recorded = bool(scope.graph.value_info)
        kept = (graph.index.declared.keys() if is_recorded else graph.index.input_names) - shared
        editor.set_types({name: t for name, t in graph.index.declared.items() if name in kept})
    return tuple(node.id for node in graph.nodes)
