"""Passes that store weights as float16, and back as float32."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stitchboard.model.formats.onnx.tensors import SparseTensor, tensor_from_array
from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.diagnostics import warning
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.names import fresh_name, node_names, tensor_names
from stitchboard.model.ir.reach import is_function_body
from stitchboard.model.ir.records import Attribute, AttributeKind, Node, Scope, new_id
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ir.value_types import FLOAT, ValueType, element_name
from stitchboard.model.ops.definition import Family, NoKernel
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.ops.qonnx.general import MultiThreshold, XnorPopcountMatMul
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.model.ops.qonnx.spatial import QuantAvgPool
from stitchboard.model.ops.standard.casting import FLOAT16, losses
from stitchboard.model.ops.standard.kernels import compute
from stitchboard.model.support.wording import byte_size, listing, plural
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.core.contract import Pass, PassContext, option
from stitchboard.passes.transform.common import (
    STOP,
    advance_without_orphans,
    constant_value,
    is_cast,
    own_constants,
    readers,
    require_opset,
)

Tensor = tuple[int, str]  # the id of the graph that defines it, and its name
_SMOOTH_ELEMENTS = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
_STEPS = {
    "Sign", "Round", "Floor", "Ceil", "Mod", "ThresholdedRelu", "Shrink", "Hardmax", "Range",
    "OneHot", "Unique", "Bernoulli", "BitCast", "MaxRoiPool", "QuantizeLinear",
    "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul",
}  # fmt: skip
_ML_STEPS = ("Binarizer", "LabelEncoder", "OneHotEncoder", "Imputer", "TreeEnsemble")
_INSENSITIVE = {"Shape", "Size", "IsNaN", "IsInf"}  # no rounding within range changes their result
# Their indices are a classifier's answer, unless the model goes on to compute with them.
_RANKINGS = {"ArgMax", "ArgMin", "TopK"}
# onnxruntime's fused float ops. Any other op without a definition may be a quantiser.
_FUSED = {
    "Attention", "BiasGelu", "EmbedLayerNormalization", "FastGelu", "FusedConv", "FusedGemm",
    "FusedMatMul", "Gelu", "MultiHeadAttention", "QuickGelu", "SkipLayerNormalization",
}  # fmt: skip
# After their first input, these ops take scales, where a small change moves a whole step.
_TAKE_SCALES = {
    "Resize", "Upsample", "QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul",
}  # fmt: skip
_ROUNDINGS = {"QuantizeLinear", "Sign", "Round", "Floor", "Ceil"}
# From this port on, the ops magnify the error of a small value as a division does.
_DIVISORS = {"Div": 1, "Reciprocal": 0, "Log": 0, "Sqrt": 0, "Pow": 0, "BatchNormalization": 4}
_TO_FLOAT = Attribute("to", AttributeKind.INT, FLOAT)


class Discontinuities:
    """The tensors that feed a step: a quantiser, threshold, comparison or other node that jumps."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._sources: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.reached: dict[Tensor, str] = {}  # the name of the nearest step that each one feeds
        for scope, node in analysis.model.all_nodes():
            self._add(scope, analysis.graphs[scope.graph.id].nodes[node.id])
        pending = deque(self.reached)
        while pending:
            tensor = pending.popleft()
            for source in self._sources.get(tensor, ()):
                if source[1] and source not in self.reached:  # "" is a port that is left out
                    self.reached[source] = self.reached[tensor]
                    pending.append(source)

    def _add(self, scope: Scope, result: NodeAnalysis) -> None:
        node, model = result.node, self._analysis.model
        inputs, outputs = _tensors(scope, node.inputs), _tensors(scope, node.outputs)
        if function := model.functions_by_key.get(node.function_key):
            ins, outs = _ports(model.scopes[function.body.id])
            passed = (*zip(ins, inputs, strict=False), *zip(outputs, outs, strict=False))
            for later, earlier in passed:
                self._sources[later].append(earlier)
        elif node.standard_type in _INSENSITIVE:
            return
        else:
            for port in _stepped_ports(result):
                if node.inputs[port]:
                    self.reached.setdefault(inputs[port], scope.label(node))
            for output in outputs:
                self._sources[output] += inputs
        for _, body in node.subgraphs:  # what a body gives may come round to it again
            ins, outs = _ports(model.scopes[body.id])
            for tensor in (*ins, *outputs):
                self._sources[tensor] += (*inputs, *outs)


def _tensors(scope: Scope, names: Sequence[str]) -> list[Tensor]:
    return [(scope.defining(name).graph.id, name) for name in names]


def _ports(scope: Scope) -> Iterator[list[Tensor]]:
    for side in (scope.graph.inputs, scope.graph.outputs):
        yield _tensors(scope, [item.name for item in side])


def _is_discrete(tensor: TensorFacts) -> bool:
    element = tensor.type.element
    return bool(element) and element_name(element) not in _SMOOTH_ELEMENTS


def _stepped_ports(result: NodeAnalysis) -> Sequence[int]:
    node, op_type = result.node, result.node.standard_type
    ports = range(len(node.inputs))
    if _is_step(result):
        return ports
    discrete = [port for port in ports if _is_discrete(result.inputs[port])]
    smooth = [port for port in ports if port not in discrete]
    if op_type in ("Resize", "Upsample"):  # the scales decide sizes and positions
        return ports[1:]
    if op_type == "GridSample" and node.get("mode") == "nearest":
        return ports[1:]
    if op_type == "Cast":  # in a function, each call may choose the type
        return () if element_name(node.get("to", 0)) in _SMOOTH_ELEMENTS else smooth
    if not all(map(_is_discrete, result.outputs)):
        return discrete  # such as the indices that pick from a code book
    return () if op_type in _RANKINGS or node.subgraphs or node.domain else smooth


def _is_step(result: NodeAnalysis) -> bool:
    node, op, inner = result.node, result.evaluation.op, result.evaluation.inner
    if isinstance(op, Partition):
        return inner is None or bool(Discontinuities(inner).reached)
    if result.definition is None:
        return node.domain != "com.microsoft" or node.op_type not in _FUSED
    if node.domain == "ai.onnx.ml":
        return node.op_type.startswith(_ML_STEPS)
    return (
        isinstance(op, Quantiser | MultiThreshold | QuantAvgPool | XnorPopcountMatMul)
        or result.layer is not None
        or node.standard_type in _STEPS
        or (op is not None and result.family is Family.QUANTISE)
    )


@dataclass(frozen=True)
class CompressFp16(Pass):
    """Stores float32 weights as float16, each behind a Cast back to float32 that folding leaves
    alone. A constant stays as it is if its rounding could move the level of a quantiser, a
    threshold or any other step after it, or if its values are too large or too small for float16.
    So do quantiser parameters, thresholds, scales and the constants of hardware layers."""

    name = "compress-fp16"
    title = "Compress weights to float16"
    group = "Convert"
    takes_selection = True
    tolerance = 0.01
    verifies_by_default = True

    min_elements: int = option(16, "Leave tensors with fewer values than this.")

    def run(self, context: PassContext) -> None:
        steps, left = Discontinuities(context.analysis), defaultdict[str, list[str]](list)
        scopes = context.model.scopes
        chosen = {key: self._halves(context, scope, steps, left) for key, scope in scopes.items()}
        for reason, names in left.items():
            tensors = plural(len(names), "tensor")
            context.notes.append(f"Left {tensors} as float32, since {reason}: {listing(names, 4)}.")
        halves = [data for group in chosen.values() for data in group.values()]
        if not halves:
            return
        require_opset(context, 6, "A Cast")
        taken = tensor_names(context.model) | node_names(context.model)
        for key, group in chosen.items():
            _restore_behind_casts(context, scopes[key], group, taken)
        saved = byte_size(sum(data.byte_count for data in halves))
        context.notes.insert(0, f"Compressed {plural(len(halves), 'tensor')}, which saves {saved}.")

    def _halves(
        self, context: PassContext, scope: Scope, steps: Discontinuities, left: dict[str, list[str]]
    ) -> dict[str, TensorData]:
        """The float16 values of the weights to compress. Adds the others to `left`, by reason."""
        constants, halves = _stored_constants(scope), {}
        for count, (name, data) in enumerate(constants.items()):
            context.progress.report("Compressing", count / len(constants))
            values = data.numbers() if _is_weight(context, scope, name, data) else None
            if values is None:
                continue
            with np.errstate(all="ignore"):
                half = values.astype(np.float16)
            lost = losses(values, half, FLOAT, FLOAT16)
            datatype = context.analysis.graphs[scope.graph.id].tensor(name).datatype
            step = steps.reached.get((scope.graph.id, name))
            if lost.to_infinity:
                message = (
                    f"{name} stays float32: {lost.to_infinity:,} of {data.size:,} values are "
                    "beyond 65504, the most that float16 holds."
                )
                _warn(context, scope, name, "compress.overflow", message)
            elif data.size < self.min_elements:
                continue
            elif np.array_equal(values, half):
                halves[name] = tensor_from_array(half)
            elif datatype != FLOAT32:
                left["float16 cannot hold the datatype exactly"].append(f"{name} ({datatype})")
            elif step and not _keeps_levels(context, scope, name, values, half):
                left["rounding could move a level further on"].append(f"{name} (at {step})")
            elif _is_too_small(context, scope, name, values):
                left["the values are too small for float16"].append(name)
            else:
                halves[name] = tensor_from_array(half)
                if lost.to_zero and not step:
                    share = f"{lost.to_zero:,} of {data.size:,} values"
                    message = f"{name} is now float16: {share} were rounded to zero."
                    _warn(context, scope, name, "cast.zero", message)
        return halves


def _stored_constants(scope: Scope) -> dict[str, TensorData]:
    """Initializers, and the tensors in Constant nodes."""
    held = ((node, constant_value(node)) for node in scope.graph.nodes if node.attribute("value"))
    return own_constants(scope) | {node.outputs[0]: data for node, data in held if data is not None}


def _replace_constants(
    context: PassContext, scope: Scope, constants: dict[str, TensorData]
) -> None:
    editor, index = context.edit(scope), scope.graph.index
    editor.set_constants({name: constants[name] for name in constants if name in index.constants})
    in_nodes = {name: data for name, data in constants.items() if name not in index.constants}
    for name, data in in_nodes.items():
        editor.set_attribute(index.producer[name].id, "value", AttributeKind.TENSOR, data)
    recorded = {name: data for name, data in in_nodes.items() if name in index.declared}
    editor.set_types({name: ValueType(data.element, data.shape) for name, data in recorded.items()})


def _is_weight(context: PassContext, scope: Scope, name: str, data: TensorData) -> bool:
    is_output = name in scope.graph.index.output_names
    if data.element != FLOAT or isinstance(data, SparseTensor) or is_output:
        return False
    users = list(readers(scope, name, context.model))
    for node in users:
        result = context.analysis.node(node.id)
        assert result is not None
        is_quantiser = isinstance(result.evaluation.op, Quantiser | MultiThreshold)
        takes_scales = is_quantiser or node.standard_type in _TAKE_SCALES
        if result.layer or (takes_scales and name in node.inputs[1:]):
            return False
    return any(map(context.is_selected, users))


def _keeps_levels(
    context: PassContext, scope: Scope, name: str, values: Array, half: Array
) -> bool:
    """Whether only quantisers read the constant, and they give the same for its rounded values."""
    for node in readers(scope, name, context.model):
        result = context.analysis.node(node.id)
        assert result is not None
        op = result.evaluation.op
        is_quantiser = isinstance(op, Quantiser) or node.standard_type in _ROUNDINGS
        # In a function, the parameters are those of just one call.
        if not is_quantiser or scope.function or any(d.is_error for d in result.diagnostics):
            return False
        rest = [tensor.numbers() for tensor in result.inputs[1:]]
        given = [array for array in rest if array is not None]
        if len(given) < len(rest):
            return False
        try:
            with np.errstate(all="ignore"):
                before, after = (
                    op.run(inputs) if op else compute(node, inputs, context.model.opsets)
                    for inputs in ([values, *given], [half.astype(np.float32), *given])
                )
        except (NoKernel, ValueError):
            return False
        if not np.array_equal(before[0], after[0]):
            return False
    return True


def _is_too_small(context: PassContext, scope: Scope, name: str, values: Array) -> bool:
    """Whether values fall below float16's least normal number: all of them, or any in a divisor."""
    is_tiny = np.abs(values) < np.finfo(np.float16).smallest_normal
    is_divisor = any(
        name in node.inputs[_DIVISORS.get(node.standard_type, len(node.inputs)) :]
        for node in readers(scope, name, context.model)
    )
    return bool(is_tiny.all() or (is_divisor and values[is_tiny].any()))


def _warn(context: PassContext, scope: Scope, name: str, code: str, message: str) -> None:
    context.report(warning(code, message, tensor=name), scope, scope.graph.index.consumers[name][0])


def _restore_behind_casts(
    context: PassContext, scope: Scope, halves: dict[str, TensorData], taken: set[str]
) -> None:
    editor, index = context.edit(scope), scope.graph.index
    restored = {name: fresh_name(f"{name}/restored_convert", taken) for name in halves}
    editor.redirect(restored)
    _replace_constants(context, scope, halves)
    casts = {
        old: Node(new_id(), new, "Cast", "", (old,), (new,), (_TO_FLOAT,), metadata=(STOP,))
        for old, new in restored.items()
    }
    holders = {name: index.producer[name].id for name in halves if name not in index.constants}
    editor.splice(
        {key: (editor.nodes[key], casts[name]) for name, key in holders.items()},
        [cast for name, cast in casts.items() if name not in holders],
    )
    recorded = [name for name in halves if name in index.declared]
    editor.set_types({restored[name]: ValueType(FLOAT, halves[name].shape) for name in recorded})
    moved = {name: index.annotations[name] for name in halves if name in index.annotations}
    editor.annotate_all({restored[name]: entries for name, entries in moved.items()})
    editor.annotate_all({name: dict.fromkeys(entries) for name, entries in moved.items()})


@dataclass(frozen=True)
class DecompressFp16(Pass):
    """Stores float16 weights that are cast to float32 as float32, and removes the Casts. The
    precision that compression lost does not come back."""

    name = "decompress-fp16"
    title = "Decompress float16 weights"
    group = "Convert"
    takes_selection = True

    def run(self, context: PassContext) -> None:
        constants = {key: _stored_constants(scope) for key, scope in context.model.scopes.items()}
        count = 0
        for scope in context.model.scopes.values():
            casts = {}
            for node in filter(_casts_to_float, scope.graph.nodes):
                data = constants[scope.defining(node.inputs[0]).graph.id].get(node.inputs[0])
                users = (node, *readers(scope, node.outputs[0], context.model))
                if data and data.element == FLOAT16 and any(map(context.is_selected, users)):
                    casts[node] = tensor_from_array(data.array().astype(np.float32))
            count += _remove_casts(context, scope, casts)
        advance_without_orphans(context)
        if count:
            context.notes.append(f"Decompressed {plural(count, 'tensor')}.")


def _casts_to_float(node: Node) -> bool:
    return is_cast(node) and node.get("to") == FLOAT and len(node.inputs) == len(node.outputs) == 1


def _remove_casts(context: PassContext, scope: Scope, casts: dict[Node, TensorData]) -> int:
    editor, index = context.edit(scope), scope.graph.index
    in_place, copies, sources = {}, {}, {}
    for node, data in casts.items():
        source, restored = node.inputs[0], node.outputs[0]
        is_private = index.defines(source) and index.consumers[source] == [node]
        is_free = index.output_names.isdisjoint((source, restored))
        if is_private and is_free and source not in index.inner_names:
            in_place[source], sources[restored] = data, source
        elif restored in index.inner_names or is_function_body(scope):
            continue  # no initializer can stand here
        else:
            copies[restored] = data
        editor.remove_node(node.id)
    _replace_constants(context, scope, in_place)
    editor.set_constants(copies)
    editor.redirect(sources)
    editor.annotate_all({new: index.annotations.get(old, {}) for old, new in sources.items()})
    return len(in_place) + len(copies)
