"""Constant folding, and the repair of constants that are used as shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stitchboard.model.formats.onnx.tensors import (
    SparseTensor,
    StoredTensor,
    element_of,
    numpy_type,
    tensor_from_array,
)
from stitchboard.model.ir.datatypes import FLOAT32, Kind, parse_datatype
from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.names import fresh_name, tensor_names
from stitchboard.model.ir.reach import is_function_body
from stitchboard.model.ir.records import DATATYPE_KEY, Node, Scope
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ir.value_types import (
    BOOL,
    FLOAT,
    INT64,
    element_bits,
    element_name,
    shape_text,
    shapes_conflict,
)
from stitchboard.model.ops.definition import NoKernel
from stitchboard.model.ops.qonnx.general import DebugMarker
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.model.ops.standard.casting import FLOAT16, is_number_element, losses
from stitchboard.model.ops.standard.kernels import compute
from stitchboard.model.support.errors import DataError, PassError
from stitchboard.model.support.progress import paced
from stitchboard.model.support.wording import byte_size, listing, number, plural
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.core.contract import Pass, PassContext, option
from stitchboard.passes.transform.common import (
    advance_without_orphans,
    constant_node,
    constant_value,
    invariant_facts,
    is_random,
    own_constants,
    require_known_opset,
    stops_propagation,
)

_PORTS = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0, "Resize": 3}
_ELEMENTS = ("float32", "float64", "int32", "int64", "uint8")
Value = TensorData | Array  # stored, or just computed
_OPEN = -1  # stands for a size that is not known


@dataclass(frozen=True)
class FoldConstants(Pass):
    """Replaces nodes that depend only on constants or known shapes with their values. Random ops,
    hardware layers, loops, Casts that stop propagation and Casts that restore float16 weights
    stay."""

    name = "fold-constants"
    title = "Fold constants"
    group = "Clean up"
    takes_selection = True

    max_bytes: int = option(
        1 << 20, "Leave a node whose result is larger than this, and larger than its inputs."
    )
    quantisers: bool = option(False, "Fold quantisers too, which loses their bit widths.")

    def run(self, context: PassContext) -> None:
        if self.max_bytes < 0:
            raise PassError(f"max_bytes must be 0 or more, not {self.max_bytes}.")
        require_known_opset(context.model)
        known, folded = len(context.diagnostics), 0
        while True:  # a folded value can tell a shape that was unknown
            sweeps: dict[int, _ConstantSweep] = {}
            _mend_shape_operands(context)
            advance_without_orphans(context)
            for key, scope in context.model.scopes.items():
                outer = sweeps[scope.parent.graph.id].values if scope.parent else {}
                sweeps[key] = _ConstantSweep(self, context, scope, outer)
                sweeps[key].run()
                folded += _store(context, scope, sweeps[key])
            if not advance_without_orphans(context):
                break
        # A node that stays is reported by each sweep.
        once = {(item.node, item.code): item for item in context.diagnostics[known:]}
        context.diagnostics[known:] = once.values()
        if folded:
            context.notes.append(f"Folded {plural(folded, 'node')}.")
        scopes = context.model.scopes
        if left := [scopes[key].label(node) for key in sweeps for node in sweeps[key].too_large]:
            context.notes.append(
                f"Left {plural(len(left), 'node')} with a result over "
                f"{byte_size(self.max_bytes)}: {listing(left, 4)}."
            )
        if casts := {node.id for sweep in sweeps.values() for node in sweep.restoring}:
            context.notes.append(
                f"Left {plural(len(casts), 'Cast')} of float16 weights to decompress-fp16."
            )


def _as_array(value: Value) -> Array:
    return value.array() if isinstance(value, TensorData) else value


def _byte_count(value: Value) -> int:
    return value.byte_count if isinstance(value, TensorData) else value.nbytes


class _ConstantSweep:
    """One walk through a graph, which finds the nodes whose values follow from constants."""

    def __init__(
        self, options: FoldConstants, context: PassContext, scope: Scope, outer: Mapping[str, Value]
    ) -> None:
        self._options, self._context, self._scope = options, context, scope
        self._results = context.analysis.graphs[scope.graph.id].nodes
        self._opsets = context.model.opsets_in(scope)
        self._open_shapes: dict[str, Array] = {}  # outputs of Shape with some sizes unknown
        captured = scope.graph.index.free if outer else ()
        self.values = {name: outer[name] for name in captured if name in outer}
        self.values.update(own_constants(scope))
        self.folded: list[Node] = []
        self.too_large: list[Node] = []
        self.restoring: list[Node] = []  # the Casts of compressed weights

    def run(self) -> None:
        index = self._scope.graph.index
        for count, node in enumerate(paced(index.order)):
            if count % 256 == 0:
                self._context.progress.report("Folding", count / len(index.order))
            stored = constant_value(node)
            values = self._values_of(node) if stored is None else [stored]
            if values is not None and all(self._is_sole_writer(node, n) for n in node.outputs if n):
                self.values.update((n, v) for n, v in zip(node.outputs, values, strict=True) if n)
                if self._context.is_selected(node):
                    self.folded.append(node)

    def _is_sole_writer(self, node: Node, name: str) -> bool:
        index = self._scope.graph.index
        rivals = (index.constants, index.input_names, index.inner_names)
        return index.producer[name] is node and not any(name in names for names in rivals)

    def _values_of(self, node: Node) -> Sequence[Value] | None:
        op_type = node.standard_type
        if op_type in ("Shape", "Size") and len(node.inputs) == len(node.outputs) == 1:
            return self._measured(node)
        picks_sizes = op_type in ("Gather", "Slice") and any(
            name in self._open_shapes for name in node.inputs[:1]
        )
        # A node without inputs is not one whose inputs are all constant.
        if not node.inputs or not self._context.is_selected(node):
            return None
        for name in node.inputs[picks_sizes:]:
            if name and name not in self.values:
                return None
        result = self._results[node.id]
        if self._is_left_alone(node, result):
            return None
        try:
            if faults := [item for item in result.evaluation.diagnostics if item.is_error]:
                raise ValueError(faults[0].message)
            if op_type == "If":
                return self._branch_values(node)
            if op_type == "Identity" and self._can_share(node.inputs[0], result):
                return [self.values[node.inputs[0]]]
            return self._picked_sizes(node) if picks_sizes else self._computed(node, result)
        except (NoKernel, DataError):  # the checks report data that cannot be read
            return None
        except Exception as cause:  # kernels raise anything on operands that do not suit them
            reason = " ".join(str(cause).split())[:200].rstrip(".") or type(cause).__name__
            self._report(
                node, warning("fold.failed", f"cannot be computed, so it stays: {reason}.")
            )
            return None

    def _is_left_alone(self, node: Node, result: NodeAnalysis) -> bool:
        op, op_type = result.evaluation.op, node.standard_type
        if isinstance(op, Quantiser) or op_type == "DequantizeLinear":
            return not self._options.quantisers
        if op_type == "Cast" and not stops_propagation(node) and node.get("to") == FLOAT:
            # Compressed weights, whose mark another tool may have dropped.
            value = self.values.get(node.inputs[0])
            element = value.element if isinstance(value, TensorData) else FLOAT
            stays = element == FLOAT16 and not self._context.selection
            if stays:
                self.restoring.append(node)
            return stays
        return (
            result.definition is None
            or result.layer is not None
            or isinstance(op, DebugMarker)
            or stops_propagation(node)
            or node.function_key in self._context.model.functions_by_key
            or is_random(node, result.inputs, self._opsets.get("", 0))
            or any(item.reference or (item.graphs and op_type != "If") for item in node.attributes)
        )

    def _can_share(self, name: str, result: NodeAnalysis) -> bool:
        """Whether an Identity's output can share its input's weight, which is then not read."""
        value = self.values[name]
        is_stored = isinstance(value, StoredTensor) and not value.fault()
        return is_stored and not any(facts.recorded for facts in result.outputs)

    def _measured(self, node: Node) -> list[Array] | None:
        source = node.inputs[0]
        holder = self.values.get(source)
        shape = (
            invariant_facts(self._context, self._scope, source) if holder is None else holder
        ).shape
        if shape is None or self._results[node.id].diagnostics:
            return None
        if any(item.reference for item in node.attributes):
            return None
        sizes = [size if isinstance(size, int) else _OPEN for size in shape]
        values = np.array(sizes[node.get("start", 0) : node.get("end")], np.int64)
        if _OPEN not in values and self._context.is_selected(node):
            return [values if node.op_type == "Shape" else np.asarray(values.prod())]
        if node.op_type == "Shape":
            self._open_shapes[node.outputs[0]] = values
        return None

    def _picked_sizes(self, node: Node) -> list[Array] | None:
        """The sizes that a Gather or Slice picks from a shape, if all of those are known."""
        inputs = [self._open_shapes[node.inputs[0]], *self._arrays(node.inputs[1:])]
        values = compute(node, inputs, self._opsets)
        return None if _OPEN in values[0] else values

    def _branch_values(self, node: Node) -> list[Value] | None:
        """The outputs of an If with a constant condition, once its branch has been folded."""
        taken = _as_array(self.values[node.inputs[0]]).item()
        branch = node.get("then_branch" if taken else "else_branch")
        names, constants = [item.name for item in branch.outputs], branch.index.constants
        return [constants[n] for n in names] if all(n in constants for n in names) else None

    def _arrays(self, names: Sequence[str]) -> list[Array | None]:
        return [_as_array(self.values[name]) if name else None for name in names]

    def _computed(self, node: Node, result: NodeAnalysis) -> list[Array] | None:
        # In a function, the inferred shapes of constants hold too: no call can change them.
        outputs = [facts for facts, n in zip(result.outputs, node.outputs, strict=True) if n]
        if any(facts.type.container for facts in outputs):
            return None
        inputs = [self.values[name] for name in node.inputs if name]
        is_unmeasured = any(facts.size is None for facts in outputs)
        if is_unmeasured and not all(isinstance(value, TensorData) for value in inputs):
            return None  # once its inputs are stored, the next sweep may know its size
        allowed = max(self._options.max_bytes, sum(map(_byte_count, inputs)))
        if sum((f.size or 0) * element_bits(f.type.element) for f in outputs) <= 8 * allowed:
            arrays = self._run(node, result)
            if arrays is None or sum(array.nbytes for array in arrays) <= allowed:
                return arrays
            if not is_unmeasured:
                return arrays  # numpy gives a whole byte to each narrow value
        self.too_large.append(node)
        return None

    def _run(self, node: Node, result: NodeAnalysis) -> list[Array] | None:
        inputs, op = self._arrays(node.inputs), result.evaluation.op
        if op is not None:
            arrays = list(op.run([array for array in inputs if array is not None]))
        elif node.standard_type in ("Cast", "CastLike"):
            return self._cast(node, inputs, result.evaluation.outputs[0].type.element)
        else:
            arrays = compute(node, inputs, self._opsets)
        typed = []
        for array, facts in zip(arrays, result.outputs, strict=True):
            if facts.recorded or shapes_conflict(array.shape, facts.shape):
                expected = (facts.recorded or facts.type).shape
                raise ValueError(f"it gives {shape_text(array.shape)}, not {shape_text(expected)}")
            typed.append(np.asarray(array, numpy_type(facts.type.element)))
        return typed

    def _cast(self, node: Node, inputs: list[Array | None], target: int) -> list[Array] | None:
        before, dtype = inputs[0], numpy_type(target)
        assert before is not None
        source = element_of(before)
        if dtype is None or not all(is_number_element(e) or e == BOOL for e in (source, target)):
            raise NoKernel  # runtimes differ in how they write numbers as text
        with np.errstate(all="ignore"):
            is_plain = dtype.isbuiltin == 1
            after = before.astype(dtype) if is_plain else compute(node, inputs, self._opsets)[0]
        lost = losses(before, after, source, target)
        for count, make, code, what in (
            (lost.undefined, error, "undefined", "are NaN or out of range, so it is not folded"),
            (lost.to_infinity, error, "infinity", "were clipped to infinity"),
            (lost.to_zero, warning, "zero", "were clipped to zero"),
            (lost.truncated * (not lost.undefined), warning, "truncated", "were truncated"),
            (lost.wrapped, warning, "wrapped", "were out of range and wrapped around"),
        ):
            if count:
                share = f"{count:,} of {before.size:,} values"
                message = f"casts to {element_name(target)}: {share} {what}."
                self._report(node, make(f"cast.{code}", message))
        return None if lost.undefined else [after]

    def _report(self, node: Node, found: Diagnostic) -> None:
        # The message names the node, which may be gone by the time that it is read.
        message = f"{self._scope.label(node)} {found.message}"
        self._context.report(replace(found, message=message), self._scope, node)


def _store(context: PassContext, scope: Scope, sweep: _ConstantSweep) -> int:
    """Replaces the folded nodes with the values that are still needed, and gives their number."""
    index = scope.graph.index
    is_function = is_function_body(scope)
    folded = {
        node.id: node
        for node in sweep.folded
        if node.standard_type != "Constant"
        or not (is_function or isinstance(sweep.values.get(node.outputs[0]), SparseTensor))
    }
    if not folded:
        return 0
    needed: dict[str, TensorData] = {}
    for name in (name for node in folded.values() for name in node.outputs if name):
        if name in index.output_names or any(
            reader.id not in folded for reader in index.consumers.get(name, ())
        ):
            value = sweep.values[name]
            needed[name] = value if isinstance(value, TensorData) else tensor_from_array(value)
    editor = context.edit(scope)
    # A function has no initializers.
    holders = [constant_node(*item) for item in needed.items()] if is_function else []
    editor.splice(dict.fromkeys(folded, ()), holders)
    if not is_function:
        editor.set_constants(needed)
    if scope.function is None:
        editor.annotate(DATATYPE_KEY, _datatypes(context, scope, needed))
    return len(folded)


def _datatypes(
    context: PassContext, scope: Scope, constants: dict[str, TensorData]
) -> dict[str, str | None]:
    """The datatype annotations that replace what followed from the folded nodes."""
    tensors, annotations = context.analysis.graphs[scope.graph.id], scope.graph.index.annotations
    changed: dict[str, str | None] = {}
    for name, data in constants.items():
        stored = parse_datatype(annotations.get(name, {}).get(DATATYPE_KEY, "")) or FLOAT32
        candidates = (item for item in (stored, tensors.tensor(name).datatype) if item != FLOAT32)
        fitting = next((item for item in candidates if not data.outliers(item)), FLOAT32)
        if fitting != stored:
            changed[name] = None if fitting == FLOAT32 else fitting.name
            if stored != FLOAT32:
                context.notes.append(f"{name} is now {fitting}: its values do not fit {stored}.")
    return changed


def _read_shape(tensor: TensorFacts) -> tuple[int, ...]:
    """The sizes in a stored constant, with 0 and -1 as they are. Raises DataError."""
    assert tensor.data is not None
    if len(tensor.data.shape) != 1:
        raise DataError(f"it must be a vector, but is {shape_text(tensor.data.shape)}")
    if tensor.datatype.kind in (Kind.FIXED, Kind.SCALED):
        raise DataError(f"it is quantised as {tensor.datatype}")
    if (element := element_name(tensor.data.element)) not in _ELEMENTS:
        raise DataError(f"it is {element}, and not one of {listing(_ELEMENTS)}")
    sizes = tensor.data.array().tolist()
    for size in sizes:
        if not abs(size) < 2**63 or size != int(size):
            raise DataError(f"{number(size)} is not a size")
    return tuple(map(int, sizes))


def _mend_shape_operands(context: PassContext) -> None:
    """Gives each shape operand as int64, in a new constant, since others may share the old one."""
    taken: set[str] = set()
    for scope in context.model.scopes.values():
        constants = {}
        for node in scope.graph.nodes:
            port = _PORTS.get(node.standard_type, len(node.inputs))
            if port >= len(node.inputs) or not context.is_selected(node):
                continue
            name, inputs = node.inputs[port], list(node.inputs)
            tensor = invariant_facts(context, scope, name)
            if tensor.data is None or (tensor.data.element, len(tensor.data.shape)) == (INT64, 1):
                continue
            try:
                sizes = _read_shape(tensor)
            except DataError as fault:
                message = f"{scope.label(node)} cannot use {name} as a shape: {fault}."
                context.report(error("fold.shape", message, tensor=name), scope, node)
                continue
            taken = taken or tensor_names(context.model)
            inputs[port] = fresh_name(name, taken)
            constants[inputs[port]] = tensor_from_array(np.array(sizes, np.int64))
            context.edit(scope).update_node(node.id, inputs=tuple(inputs))
            context.notes.append(f"{scope.label(node)} now has its shape, {name}, as int64.")
        if constants:
            context.edit(scope).set_constants(constants)
