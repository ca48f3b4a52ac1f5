"""Evaluates one node against its definition."""

from collections.abc import Iterator

from stitchboard.model.formats.tflite import records as tflite
from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.facts import UNKNOWN, TensorFacts, constant_facts
from stitchboard.model.ir.layouts import NC, NHWC, NWC, Layout
from stitchboard.model.ir.records import Node, canonical_domain
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.ir.value_types import ValueType, is_integer_element
from stitchboard.model.ops.attributes import read_attributes
from stitchboard.model.ops.definition import Inputs, Op, OpDefinition
from stitchboard.model.ops.finn.bodies import Container
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.ops.registry import Registry, is_finn_domain, load_ops
from stitchboard.model.ops.standard import annotations, schemas
from stitchboard.model.ops.standard.inference import check_arity, infer_types
from stitchboard.model.ops.standard.shapes import check_shapes, refine_shape, without_idle_windows
from stitchboard.model.ops.standard.small_values import small_values
from stitchboard.model.support.wording import listing, nearest, plural
from stitchboard.passes.analysis.results import Evaluation

# The standard ops for which the values of a float operand can matter.
_READS_FLOATS = {"Resize", "Upsample", "Range", "Pad", "Clip", "OneHot"}
_DEFAULT_LAYOUTS = {3: NWC, 4: NHWC}


class Evaluator:
    def __init__(self, registry: Registry, dialect: Dialect = Dialect.V0_10) -> None:
        self.registry, self._dialect = registry, dialect
        # Models repeat their blocks, and a call into ONNX is the costly part of a sweep.
        self._seen: dict[object, Evaluation] = {}
        self._ops: dict[object, Op | None] = {}

    def evaluate(self, node: Node, inputs: Inputs) -> Evaluation:
        if node.domain == tflite.DOMAIN:
            from stitchboard.model.ops.tflite import tflite_definition

            return Evaluation(tflite_definition(node))
        if canonical_domain(node.domain) not in schemas.STANDARD_DOMAINS:
            return self._evaluate(node, inputs)
        inputs, names = _essentials(node, inputs), node.inputs + node.outputs
        present = tuple(map(bool, names)) if "" in names else len(names)
        key = (node.domain, node.op_type, node.attributes, inputs, present)
        evaluation = self._seen.get(key)
        if evaluation is None:
            evaluation = self._evaluate(node, inputs)
            if not evaluation.diagnostics:  # their fixes name this node
                self._seen[key] = evaluation
        return evaluation

    def _evaluate(self, node: Node, inputs: Inputs) -> Evaluation:
        definition = self.registry.lookup(node)
        if definition is None:
            return Evaluation(diagnostics=tuple(self._unknown(node)))
        if definition.read is not None:
            return _evaluate_custom(definition, node, inputs, *self._read(definition, node))
        return self._evaluate_standard(definition, node, inputs)

    def _read(self, definition: OpDefinition, node: Node) -> tuple[Op | None, list[Diagnostic]]:
        key = (id(definition), node.attributes)
        if key in self._ops:
            return self._ops[key], []
        op, found = read_op(definition, node, self._dialect)
        if not found:
            self._ops[key] = op
        return op, found

    def _unknown(self, node: Node) -> Iterator[Diagnostic]:
        domain, op_type = canonical_domain(node.domain), node.op_type
        version = self.registry.opsets.get(domain)
        if not op_type:
            yield error("op.unknown", "The node has no op type.")
        elif domain not in schemas.STANDARD_DOMAINS or (version or 0) > schemas.NEWEST_OPSET:
            origin = "this FINN or QONNX op" if is_finn_domain(domain) else "this op"
            message = (
                f"{op_type} ({domain or 'ai.onnx'}) is not checked: Stitchboard has no definition "
                f"of {origin}. Its recorded shapes and datatypes are trusted."
            )
            yield warning("op.not-checked", " ".join((message, *load_ops()[1])))
        elif version is not None:  # a missing import is reported once, for the model
            first = schemas.first_version(domain, op_type)
            if first is not None:
                hint = f"It needs opset {first} or newer."
            elif home := self.registry.domain_of(op_type):
                hint = f"Its domain is missing; it belongs to {home}."
            else:
                hint = nearest(op_type, schemas.op_names(domain), "Known ops")
            yield error("op.unknown", f"ONNX opset {version} has no op {op_type}. {hint}")

    def _evaluate_standard(
        self, definition: OpDefinition, node: Node, inputs: Inputs
    ) -> Evaluation:
        opsets = self.registry.opsets
        schema = schemas.schema_of(definition.domain, node.op_type, opsets[definition.domain])
        assert schema is not None
        is_ahead = opsets[definition.domain] > schemas.NEWEST_OPSET
        _, found = read_attributes(node, definition.by_name, strict=not is_ahead)
        found += check_arity(schema, node)
        unbound = any(attribute.reference for attribute in node.attributes)
        if found or unbound or node.subgraphs:
            return Evaluation(definition, diagnostics=tuple(found))
        stored = node.get("value") or node.get("sparse_value") if node.op_type == "Constant" else 0
        if isinstance(stored, TensorData):
            return Evaluation(definition, outputs=(constant_facts(stored),))
        types = infer_types(schema, node, inputs, opsets)
        if isinstance(types, Diagnostic):
            return Evaluation(definition, diagnostics=(types,))
        if definition.domain or not types:
            return Evaluation(definition, outputs=tuple(map(TensorFacts, types)))
        if node.attribute("ceil_mode"):
            types = [t._replace(shape=without_idle_windows(node, inputs, t.shape)) for t in types]
        first = types[0]._replace(shape=refine_shape(node, inputs, types[0].shape))
        if faults := tuple(check_shapes(node, inputs, first.shape)):
            return Evaluation(definition, diagnostics=faults)
        return _annotated(definition, node, inputs, [first, *types[1:]])


def _essentials(node: Node, inputs: Inputs) -> tuple[TensorFacts, ...]:
    """The inputs without what cannot affect a standard op, so that more nodes look alike."""
    for tensor in inputs:
        if tensor.data is not None:
            break
    else:
        return tuple(inputs)
    keeps_floats = node.op_type in _READS_FLOATS or None not in [t.values for t in inputs]
    return tuple([t if t.data is None else _without_data(t, keeps_floats) for t in inputs])


def _without_data(tensor: TensorFacts, keeps_floats: bool) -> TensorFacts:
    keeps_values = keeps_floats or is_integer_element(tensor.type.element)
    return tensor._replace(data=None, values=tensor.values if keeps_values else None)


def _annotated(
    definition: OpDefinition, node: Node, inputs: Inputs, types: list[ValueType]
) -> Evaluation:
    first = types[0]
    constant = _is_constant(node, inputs) or node.op_type == "Constant"
    outputs = [
        TensorFacts(
            found, layout=annotations.output_layout(node, inputs, found.shape), constant=constant
        )
        for found in types
    ]
    datatype = annotations.first_datatype(node, inputs, first.element)
    outputs[0] = outputs[0]._replace(
        datatype=datatype or FLOAT32,
        values=small_values(node, inputs, first),
        scaled=annotations.first_scaled(node, inputs),
    )
    counts = annotations.counts(node, inputs, first.shape)
    return Evaluation(definition, None, tuple(outputs), int(datatype is not None), (), counts)


def _is_constant(node: Node, inputs: Inputs) -> bool:
    given = [tensor for tensor, name in zip(inputs, node.inputs, strict=True) if name]
    return bool(given) and all(tensor.constant for tensor in given)


def read_op(
    definition: OpDefinition, node: Node, dialect: Dialect = Dialect.V0_10
) -> tuple[Op | None, list[Diagnostic]]:
    """A custom node's parameters, and the faults that show without looking at any tensor."""
    values, found = read_attributes(node, definition.by_name, strict=False)
    if values is None or definition.read is None:
        return None, found
    op = definition.read(values)
    op = op.in_dialect(dialect) if isinstance(op, Layer) else op
    return op, [*found, *op.check_attributes()]


def _evaluate_custom(
    definition: OpDefinition, node: Node, inputs: Inputs, op: Op | None, found: list[Diagnostic]
) -> Evaluation:
    if op is None or isinstance(op, Partition | Container):
        return Evaluation(definition, op, diagnostics=tuple(found))
    miscounted = list(_check_custom_arity(op, node))
    found += miscounted or op.check_inputs(inputs)
    failed = Evaluation(definition, op, diagnostics=tuple(found))
    if miscounted or failed.has_shape_fault:
        return failed
    constant = _is_constant(node, inputs)
    outputs = tuple(
        output._replace(layout=_custom_layout(output, inputs), constant=constant)
        for output in op.infer(inputs)
    )
    counts = op.counts(inputs, outputs) or None
    return Evaluation(definition, op, outputs, len(outputs), tuple(found), counts)


def _check_custom_arity(op: Op, node: Node) -> Iterator[Diagnostic]:
    names = op.input_names
    required = len(names) - op.OPTIONAL_INPUTS
    if not required <= len(node.inputs) <= len(names) or not all(node.inputs[:required]):
        message = (
            f"With these attributes {node.op_type} takes {plural(len(names), 'input')} "
            f"({listing(names)}), but this node has {sum(map(bool, node.inputs))}."
        )
        yield error("node.inputs", message)
    if len(node.outputs) != op.output_count:
        message = (
            f"With these attributes {node.op_type} has {plural(op.output_count, 'output')}, "
            f"but this node has {len(node.outputs)}."
        )
        yield error("node.outputs", message)


def _custom_layout(output: TensorFacts, inputs: Inputs) -> Layout:
    if output.shape is None:
        return ()
    rank, source = len(output.shape), (inputs[0] if inputs else UNKNOWN).layout
    if rank == 2:
        return NC
    return output.layout or (source if len(source) == rank else _DEFAULT_LAYOUTS.get(rank, ()))
