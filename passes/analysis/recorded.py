"""Compares what was inferred with the types and annotations that the file records."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from stitchboard.model.ir.datatypes import BIPOLAR, FLOAT32, FORMS, parse_datatype
from stitchboard.model.ir.diagnostics import Diagnostic, Fix, error, warning
from stitchboard.model.ir.edits import RunPass, SetDatatype, SetLayout
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts, constant_facts
from stitchboard.model.ir.layouts import NC, NCHW, NWC, Layout, parse_layout
from stitchboard.model.ir.records import DATATYPE_KEY, LAYOUT_KEY, Graph, Node
from stitchboard.model.ir.value_types import (
    UNKNOWN_TYPE,
    Dim,
    Shape,
    ValueType,
    element_name,
    shape_text,
    shapes_conflict,
)
from stitchboard.model.ops.finn.dialects import is_finn_layer
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.support.progress import paced
from stitchboard.model.support.wording import number
from stitchboard.passes.analysis.results import Evaluation

Annotations = Mapping[str, str] | None
ASSUMED_LAYOUTS = {2: NC, 3: NWC, 4: NCHW}
_RECOMPUTE_SHAPES = Fix("Recompute shapes", RunPass("infer-shapes"))


def stored_layout(annotations: Annotations, shape: Shape | None) -> Layout:
    """The annotated layout, if it has a letter for each axis."""
    layout = parse_layout(annotations.get(LAYOUT_KEY, "")) if annotations else None
    return layout if layout and (shape is None or len(shape) == len(layout)) else ()


def _with_annotations(facts: TensorFacts, annotations: Annotations, typed: bool) -> TensorFacts:
    if not annotations:
        return facts
    annotated = None if typed else parse_datatype(annotations.get(DATATYPE_KEY, ""))
    return facts._replace(
        datatype=annotated or facts.datatype,
        doubtful=facts.doubtful and annotated is None,
        layout=facts.layout or stored_layout(annotations, facts.shape),
    )


def source_facts(graph: Graph, given: Mapping[str, TensorFacts]) -> dict[str, TensorFacts]:
    """The graph's inputs and constants. `given` is what its caller knows about the inputs."""
    index, tensors = graph.index, {}
    for name in index.fed_inputs:
        declared, facts = index.declared.get(name, UNKNOWN_TYPE), given.get(name, UNKNOWN)
        facts = facts._replace(type=merged_type(facts.type, declared), doubtful=False)
        facts = _with_annotations(facts, index.annotations.get(name), typed=False)
        if not facts.layout and not given:
            facts = facts._replace(layout=ASSUMED_LAYOUTS.get(len(facts.shape or ()), ()))
        tensors[name] = facts
    for name, data in paced(index.constants.items()):
        tensors[name] = _with_annotations(constant_facts(data), index.annotations.get(name), False)
    return tensors


def merged_type(inferred: ValueType, declared: ValueType) -> ValueType:
    """The inferred type, with its gaps filled from the file."""
    if inferred == declared or declared is UNKNOWN_TYPE:
        return inferred
    if inferred.container or (declared.container and not inferred.known):
        return inferred if inferred.container else declared
    shape = declared.shape if inferred.shape is None else inferred.shape
    if inferred.shape and declared.shape and not shapes_conflict(inferred.shape, declared.shape):
        shape = tuple(map(_better_size, inferred.shape, declared.shape))
    return ValueType(inferred.element or declared.element, shape)


def _better_size(inferred: Dim, declared: Dim) -> Dim:
    made_up = isinstance(inferred, str) and "*" in inferred and declared is not None
    return declared if inferred is None or made_up else inferred


def reconcile(
    graph: Graph, node: Node, evaluation: Evaluation, found: list[Diagnostic]
) -> tuple[TensorFacts, ...]:
    """The node's outputs. Conflicts with the file are added to `found`."""
    index, outputs = graph.index, []
    for port, name in enumerate(node.outputs):
        facts = evaluation.outputs[port] if port < len(evaluation.outputs) else UNKNOWN
        declared = index.declared.get(name)
        if declared is not None and declared != facts.type:
            if evaluation.op is not None and declared.element:
                # FINN stores any integers in any element type, so the file decides.
                facts = facts._replace(type=facts.type._replace(element=declared.element))
            conflict = _conflict(name, facts.type, declared)
            facts = facts._replace(type=merged_type(facts.type, declared))
            if conflict is not None:
                found.append(conflict)
                facts = facts._replace(recorded=declared)
        annotations = index.annotations.get(name)
        typed = port < evaluation.typed_outputs
        is_checked = typed and evaluation.op is not None and not facts.doubtful
        if is_checked and (stale := _stale_datatype(name, facts, annotations, evaluation)):
            found.append(stale)
            facts = facts._replace(doubtful=True)
        outputs.append(_with_annotations(facts, annotations, typed))
    return tuple(outputs)


def _conflict(name: str, inferred: ValueType, declared: ValueType) -> Diagnostic | None:
    if shapes_conflict(inferred.shape, declared.shape):
        message = (
            f"The shape of {name} is recorded as {shape_text(declared.shape)}, "
            f"but this node makes {shape_text(inferred.shape)}."
        )
    elif inferred.element and declared.element and inferred.element != declared.element:
        message = (
            f"The element type of {name} is recorded as {element_name(declared.element)}, "
            f"but this node makes {element_name(inferred.element)}."
        )
    else:
        return None
    return error("shape.recorded", message, tensor=name, fix=_RECOMPUTE_SHAPES)


def _stale_datatype(
    name: str, facts: TensorFacts, annotations: Annotations, evaluation: Evaluation
) -> Diagnostic | None:
    annotated = parse_datatype(annotations.get(DATATYPE_KEY, "")) if annotations else None
    types = (annotated, facts.datatype)
    if annotated and annotated != facts.datatype and all(t and t.is_integer for t in types):
        return (error if isinstance(evaluation.op, Layer) else warning)(
            "datatype.stale",
            f"{name} is annotated {annotated}, but this node makes {facts.datatype}.",
            tensor=name,
            fix=Fix("Infer datatypes", RunPass("infer-datatypes")),
        )
    return None


def tensor_faults(graph: Graph) -> tuple[Diagnostic, ...]:
    """Faults of constants and annotations, each naming its tensor."""
    return tuple(replace(_on_reader(graph, item), graph=graph.id) for item in _check_tensors(graph))


def _on_reader(graph: Graph, diagnostic: Diagnostic) -> Diagnostic:
    """The diagnostic, placed on a node that uses its tensor, since a constant has no card."""
    name, index = diagnostic.tensor or "", graph.index
    if diagnostic.code == "model.external-data":  # a fault of the model, not of one layer
        return diagnostic
    node = index.producer.get(name) or next(iter(index.consumers.get(name, ())), None)
    return replace(diagnostic, node=node.id) if node else diagnostic


def _check_tensors(graph: Graph) -> Iterator[Diagnostic]:
    index = graph.index
    unreadable_files = set()
    for name, data in paced(index.constants.items()):
        fault = data.fault()
        if fault is not None and fault not in unreadable_files:
            message = f"The values of {name} cannot be read: {fault}."
            if data.is_external:  # one message for the file, however many tensors it holds
                unreadable_files.add(fault)
            yield error(
                "model.external-data" if data.is_external else "tensor.data", message, tensor=name
            )
        declared = index.declared.get(name, UNKNOWN_TYPE)
        if shapes_conflict(declared.shape, data.shape):
            message = (
                f"The shape of {name} is recorded as {shape_text(declared.shape)}, "
                f"but its values are {shape_text(data.shape)}."
            )
            yield warning("shape.constant", message, tensor=name, fix=_RECOMPUTE_SHAPES)
    for name, annotations in paced(index.annotations.items()):
        yield from _check_annotations(graph, name, annotations)


def _is_elementwise_constant(graph: Graph, name: str) -> bool:
    """Whether only Elementwise layers read it, whose zeros FINN annotates as BIPOLAR."""
    readers = graph.index.consumers.get(name, ())
    own = [is_finn_layer(node) and node.op_type.startswith("Elementwise") for node in readers]
    return bool(own) and all(own)


def _check_annotations(
    graph: Graph, name: str, annotations: Mapping[str, str]
) -> Iterator[Diagnostic]:
    text = annotations.get(DATATYPE_KEY, FLOAT32.name)
    datatype, data = parse_datatype(text), graph.index.constants.get(name)
    if datatype is None:
        yield error(
            "annotation.datatype",
            f"{name} is annotated {text or '(empty)'}, which is not a datatype. Legal: {FORMS}.",
            tensor=name,
            fix=Fix("Remove annotation", SetDatatype(graph.id, name, "")),
        )
    elif data is not None and datatype != FLOAT32 and (outliers := data.outliers(datatype)):
        message = (
            f"{outliers.total:,} of the values of {name} lie outside its datatype {datatype} "
            f"({datatype.range_text}), such as {number(outliers.example)}."
        )
        if not (datatype == BIPOLAR and _is_elementwise_constant(graph, name)):
            yield error("values.range", message, tensor=name)
    if parse_layout(annotations.get(LAYOUT_KEY, "[]")) is None:
        yield warning(
            "annotation.layout",
            f"The layout of {name}, {annotations[LAYOUT_KEY][:60]}, is not a list of letters.",
            tensor=name,
            fix=Fix("Remove annotation", SetLayout(graph.id, name, "")),
        )
