"""The range that a tensor cannot leave, whatever the inputs, if the datatypes hold.

It starts at the nearest quantiser or hardware layer, and follows the real arithmetic from there.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from math import inf, isfinite

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type
from stitchboard.model.ir.records import canonical_domain
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops import ranges
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.passes.analysis.results import GraphAnalysis, NodeAnalysis

Interval = tuple[Array, Array]  # the ends, which broadcast over the tensor

_DEEPEST = 48  # nodes
_ANY: Interval = (np.array(-inf), np.array(inf))
_PICK = {
    "Flatten", "Gather", "GlobalAveragePool", "GlobalMaxPool", "Identity", "MaxPool", "ReduceMax",
    "ReduceMean", "ReduceMin", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze",
}  # fmt: skip
_FIXED = {"Sigmoid": (0, 1), "Softmax": (0, 1), "HardSigmoid": (0, 1), "Tanh": (-1, 1)}
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


def proven_range(found: GraphAnalysis, tensor: str) -> tuple[float, float] | None:
    """None if either end is unknown. Float32's rounding may pass an end by its last digits."""
    with np.errstate(all="ignore"):
        low, high = _Prover(found).interval(tensor, 0)
    ends = float(low.min(initial=inf)), float(high.max(initial=-inf))
    return ends if all(map(isfinite, ends)) else None


def _ends(low: float, high: float) -> Interval:
    return np.array(low, np.float64), np.array(high, np.float64)


def _hull(*parts: Array) -> Interval:
    """By place. NaN, as from infinity times zero, leaves the ends unknown."""
    stack = np.stack(np.broadcast_arrays(*parts))
    return _ANY if np.isnan(stack).any() else (stack.min(0), stack.max(0))


def _overall(interval: Interval, with_zero: bool = False) -> Interval:
    start = 0 if with_zero else inf
    return _ends(interval[0].min(initial=start), interval[1].max(initial=-start))


class _Prover:
    def __init__(self, found: GraphAnalysis) -> None:
        self._found = found
        self.interval, self._constant = cache(self._interval), cache(self._constant_values)

    def _maker(self, name: str) -> NodeAnalysis | None:
        node = self._found.index.producer.get(name)
        result = self._found.nodes.get(node.id) if node else None
        return result if result and not result.evaluation.has_error else None

    def _interval(self, name: str, depth: int) -> Interval:
        facts, maker = self._found.tensor(name), self._maker(name)
        if facts.constant and (values := self._constant(name, depth)) is not None:
            return values, values
        if facts.bounds is not None:
            return _ends(*facts.bounds)
        if maker is not None and depth < _DEEPEST and name == maker.node.outputs[0]:
            with suppress(ValueError, LookupError):  # operands that do not fit
                made = self._made(maker, depth + 1)
                if all(np.isfinite(end).all() for end in made) or not facts.datatype.is_integer:
                    return made
        if facts.datatype.is_integer and not ranges.is_nominal(facts.datatype):
            return _ends(*ranges.type_bounds(facts.datatype))
        return _ANY

    def _constant_values(self, name: str, depth: int) -> Array | None:
        """Stored values, also after a quantiser or a Transpose, as weights are."""
        facts, maker = self._found.tensor(name), self._maker(name)
        if facts.data is not None or not facts.constant or maker is None or depth > _DEEPEST:
            return facts.numbers()
        if facts.scalar() is not None:
            return np.array(facts.scalar())
        operands = [self._constant(operand, depth + 1) for operand in maker.node.inputs]
        given = [values for values in operands if values is not None]
        if len(given) < len(operands):
            return None
        if isinstance(op := maker.evaluation.op, Quantiser):
            return op.run(given)[0]
        if maker.node.op_type == "DequantizeLinear" and given[1].size == 1:
            return np.asarray((given[0] - sum(v.astype(np.float64) for v in given[2:])) * given[1])
        is_turned = maker.node.op_type == "Transpose"
        return given[0].transpose(maker.node.get("perm")) if is_turned else None

    def _made(self, result: NodeAnalysis, depth: int) -> Interval:
        node, op = result.node, result.evaluation.op
        constants = [self._constant(name, depth) for name in node.inputs[1:] if name]
        known = [values for values in constants if values is not None]
        has_constants = len(known) == len(constants)

        def operand(port: int = 0) -> Interval:
            return self.interval(node.inputs[port], depth)

        if isinstance(op, Quantiser) and has_constants:  # all of them rise or fall with the input
            ends = [np.asarray(end, np.float32) for end in _overall(operand())]
            return _hull(*(op.run([end, *known])[0] for end in ends))
        if isinstance(op, MultiThreshold) and has_constants:
            return _hull(*_ends(op.bias, op.bias + op.scale * known[0].shape[1]))
        if op is not None or canonical_domain(node.domain):
            return _ANY
        match node.op_type:
            case kind if kind in _FIXED:
                return _ends(*_FIXED[kind])
            case kind if kind in _PICK:
                return _overall(operand())
            case "AveragePool":
                return _overall(operand(), with_zero=bool(node.get("count_include_pad")))
            case "Concat":
                parts = (_overall(operand(port)) for port in range(len(node.inputs)))
                return _hull(*(end for part in parts for end in part))
            case "Relu":
                low, high = operand()
                return np.maximum(low, 0), np.maximum(high, 0)
            case kind if kind in _ARITHMETIC and result.inputs[0].type.element_text == "float32":
                one, other = operand(), operand(1)
                if kind == "Div" and not (other[0] * other[1] > 0).all():
                    return _ANY
                return _hull(*(_ARITHMETIC[kind](a, np.float64(b)) for a in one for b in other))
            case "DequantizeLinear" if has_constants and known[0].size == 1:
                limits = np.iinfo(numpy_type(result.inputs[0].type.element))
                zero = sum(values.astype(np.float64) for values in known[1:])
                return _hull(*((end - zero) * known[0] for end in _ends(limits.min, limits.max)))
            case "BatchNormalization" if has_constants and len(node.outputs) == 1:
                spread = (-1, *(1,) * (len(result.inputs[0].shape or ()) - 2))
                gain, bias, mean, variance = (np.float64(v).reshape(spread) for v in known)
                slope = gain / np.sqrt(variance + node.get("epsilon", 1e-5))
                return _hull(*((end - mean) * slope + bias for end in operand()))
            case "Conv" | "MatMul" | "Gemm" if has_constants:
                return _product(result, _overall(operand(), node.op_type == "Conv"), known)
        return _ANY


def _product(result: NodeAnalysis, given: Interval, constants: Sequence[Array]) -> Interval:
    node, weights, bias = result.node, constants[0], sum(constants[1:], np.zeros(()))
    if node.op_type == "Conv":
        rows, spread = weights.reshape(len(weights), -1), (-1, *(1,) * (weights.ndim - 2))
        bias = bias.reshape(spread)
    elif weights.ndim == 2:
        rows, spread = (weights if node.get("transB") else weights.T), (-1,)
        rows, bias = rows * node.get("alpha", 1.0), bias * node.get("beta", 1.0)
    else:
        return _ANY
    rising, falling = (side(rows, 0).sum(1, np.float64) for side in (np.maximum, np.minimum))
    ends = (rising * given[0] + falling * given[1], rising * given[1] + falling * given[0])
    return _hull(*(end.reshape(spread) + bias for end in ends))
