"""Passes that record in the model what the analysis infers."""

from dataclasses import dataclass

from stitchboard.model.ir.datatypes import FLOAT32, parse_datatype
from stitchboard.model.ir.layouts import parse_layout, stored_layout
from stitchboard.model.ir.records import DATATYPE_KEY, LAYOUT_KEY, Scope
from stitchboard.model.ir.value_types import ValueType
from stitchboard.model.ops.attributes import STRING
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import Pass, PassContext


@dataclass(frozen=True)
class InferShapes(Pass):
    """Records the shape and element type of every tensor, through custom ops and partitions."""

    name = "infer-shapes"
    title = "Infer shapes"
    group = "Infer"
    may_reveal_errors = True  # a stale shape can hide a mismatch further on

    def run(self, context: PassContext) -> None:
        written, unknown = 0, []
        for scope in context.model.scopes.values():
            if scope.function is not None:  # a body's shapes differ from call to call
                continue
            index, tensors = scope.graph.index, context.analysis.graphs[scope.graph.id]
            recorded_constants = [name for name in index.constants if name in index.declared]
            types: dict[str, ValueType] = {}
            for name in [*reversed(index.producer), *recorded_constants]:
                found = tensors.tensor(name).type
                if found.shape is None and found.container is None:
                    unknown.append(name)
                if found.known and found != index.declared.get(name):
                    types[name] = found
            for name in index.input_names & types.keys():
                del types[name]
            context.edit(scope).set_types(types)
            written += len(types)
        if written:
            context.notes.append(f"Recorded {plural(written, 'shape')}.")
        if unknown:
            context.notes.append(f"No shape is known for {listing(unknown, 4)}.")


@dataclass(frozen=True)
class InferLayouts(Pass):
    """Annotates tensors with their layout. An input without one is taken as NC, NWC or NCHW."""

    name = "infer-layouts"
    title = "Infer layouts"
    group = "Infer"

    def run(self, context: PassContext) -> None:
        written, assumed, unknown = 0, [], []
        for scope in context.model.scopes.values():
            if scope.function is not None:  # ONNX gives functions no annotations
                continue
            index, tensors = scope.graph.index, context.analysis.graphs[scope.graph.id]
            changed = {}
            for name in [*index.fed_inputs, *reversed(index.producer)]:
                facts = tensors.tensor(name)
                stored = parse_layout(index.annotations.get(name, {}).get(LAYOUT_KEY, "[]"))
                if facts.layout != stored:
                    changed[name] = stored_layout(facts.layout)
                    if name in index.input_names and facts.layout:
                        assumed.append(f"{name} is {''.join(facts.layout)}")
                if not facts.layout and not facts.constant and len(facts.shape or ()) > 2:
                    unknown.append(name)
            context.edit(scope).annotate(LAYOUT_KEY, changed)
            written += len(changed)
        if written:
            context.notes.append(f"Annotated {plural(written, 'tensor')}.")
        if assumed:
            context.notes.append(f"Assumed that {listing(assumed)}.")
        if unknown:
            context.notes.append(
                f"No layout follows for {listing(unknown, 4)}: a reshape or a change of rank "
                "leaves the axes' meaning open. Set it in the inspector."
            )


@dataclass(frozen=True)
class InferDatatypes(Pass):
    """Annotates every computed tensor with its quantised datatype. As in FINN, a hardware
    layer's input datatype follows the tensor that feeds it."""

    name = "infer-datatypes"
    title = "Infer datatypes"
    group = "Infer"
    may_reveal_errors = True  # a wider input may not fit the layer

    def run(self, context: PassContext) -> None:
        # A layer's new input type can change its output type, and so the next layer's.
        for _ in context.model.graph.nodes:
            for scope in context.model.scopes.values():
                _retype_layers(context, scope)
            if not context.advance():
                break
        written = sum(_annotate(context, scope) for scope in context.model.scopes.values())
        if written:
            context.notes.insert(0, f"Annotated {plural(written, 'tensor')}.")


def _retype_layers(context: PassContext, scope: Scope) -> None:
    for result in context.analysis.graphs[scope.graph.id].nodes.values():
        node, layer = result.node, result.layer
        if layer is None or result.definition is None or not result.evaluation.outputs:
            continue
        arriving: dict[str, set[str]] = {}
        for stream in layer.streams_in:
            arriving.setdefault(stream.type_attribute, set()).add(
                result.inputs[stream.port].datatype.name
            )
        for attribute in layer.FOLLOWS_INPUT_TYPE:
            arriving[attribute] = arriving[layer.streams_in[0].type_attribute]
        for attribute, (name, *others) in arriving.items():
            declared = result.definition.by_name.get(attribute)
            old = node.get(attribute, declared.default) if declared else ""
            if old and not others and parse_datatype(name) not in (FLOAT32, parse_datatype(old)):
                graph = context.editor.graph(scope.graph)
                graph.set_attribute(node.id, attribute, STRING, name)
                clear_derived(graph, node.id, result.definition)
                context.notes.append(f"{scope.label(node)}: {attribute} went from {old} to {name}.")


def _annotate(context: PassContext, scope: Scope) -> int:
    if scope.function is not None:  # ONNX gives functions no annotations
        return 0
    index, tensors = scope.graph.index, context.analysis.graphs[scope.graph.id]
    changed = {}
    for name in reversed(index.producer):
        datatype = tensors.tensor(name).datatype
        stored = index.annotations.get(name, {}).get(DATATYPE_KEY, FLOAT32.name)
        if parse_datatype(stored) != datatype:
            changed[name] = datatype.name
    context.editor.graph(scope.graph).annotate(DATATYPE_KEY, changed)
    return len(changed)
