"""Computes one standard node: common ops with numpy, the rest with ONNX's reference code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import erf, pi, prod, sqrt
from typing import Any

import numpy as np
import onnx

from stitchboard.model.ir.records import Node, canonical_domain
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.definition import NoKernel
from stitchboard.model.ops.standard.lone_node import by_port, lone_node

Kernel = Callable[[Node, list[Any]], Any]

_ALONG_ONE_AXIS = 13  # before this opset, these ops took all axes from `axis` on as one
_NORMALISERS = {"Softmax", "LogSoftmax", "Hardmax"}
# The reference code and the runtimes disagree on these, or it knows only their newest form.
_UNRELIABLE = {"LRN", "LpNormalization", "MaxUnpool", "RoiAlign", "Upsample", "Scatter"}
_RELIABLE_FROM = {"Resize": 11, "BatchNormalization": 14, "GroupNormalization": 21}


def compute(node: Node, inputs: Sequence[Array | None], opsets: Mapping[str, int]) -> list[Array]:
    """The node's outputs. Raises NoKernel, or whatever numpy raises on bad operands."""
    op_type, version = node.op_type, opsets.get("", 0)
    with np.errstate(all="ignore"):
        if canonical_domain(node.domain):
            return _by_reference(node, inputs, opsets)
        has_old_broadcast = node.get("broadcast") and node.attribute("axis")
        if op_type in _UNRELIABLE or version < _RELIABLE_FROM.get(op_type, 0) or has_old_broadcast:
            raise NoKernel
        if op_type in _KERNELS:
            result = _KERNELS[op_type](node, list(inputs))
            return list(map(np.asarray, result if isinstance(result, list) else [result]))
        if op_type in _NORMALISERS and version < _ALONG_ONE_AXIS and inputs[0] is not None:
            rows = _flatten(inputs[0], node.get("axis", 1))
            (result,) = _by_reference(replace(node, attributes=()), [rows], {"": _ALONG_ONE_AXIS})
            return [result.reshape(inputs[0].shape)]
        return _by_reference(node, inputs, opsets)


def _by_reference(
    node: Node, inputs: Sequence[Array | None], opsets: Mapping[str, int]
) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # slow to import

    outputs = [f"o{port}" for port in range(len(node.outputs))]
    # Copies, since some of the reference ops write into their operands.
    feeds = {f"i{port}": array.copy() for port, array in enumerate(inputs) if array is not None}
    graph = onnx.GraphProto(
        node=[lone_node(node, by_port("i", node.inputs), outputs)],
        input=[onnx.ValueInfoProto(name=name) for name in feeds],
        output=[onnx.ValueInfoProto(name=name) for name in outputs],
    )
    try:
        results = ReferenceEvaluator(graph, opsets=dict(opsets)).run(None, feeds)
    except (NotImplementedError, ImportError) as cause:
        raise NoKernel from cause
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise NoKernel  # a sequence or a map, which no initializer can hold
    return list(map(np.asarray, results))


def _operand(node: Node, inputs: list[Any], port: int, name: str) -> Any:
    """A list of integers that newer opsets give as an input, and older ones as an attribute."""
    given = inputs[port] if port < len(inputs) else None
    return node.get(name) if given is None else tuple(given.reshape(-1).tolist())


def _flatten(data: Array, axis: int) -> Array:
    return data.reshape(prod(data.shape[:axis]), prod(data.shape[axis:]))


def _divide(_: Node, inputs: list[Any]) -> Any:
    top, bottom = inputs
    if top.dtype.kind not in "iu":
        return top / bottom
    if not bottom.all():
        raise ZeroDivisionError("an integer is divided by zero")
    return (top - np.fmod(top, bottom)) // bottom  # ONNX rounds toward zero


def _reshape(node: Node, inputs: list[Any]) -> Any:
    sizes = _operand(node, inputs, 1, "shape")
    if not node.get("allowzero"):
        sizes = [size or inputs[0].shape[axis] for axis, size in enumerate(sizes)]
    return inputs[0].reshape(sizes)


def _slice(node: Node, inputs: list[Any]) -> Any:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (_operand(node, inputs, *item) for item in enumerate(names, 1))
    index = [slice(None)] * inputs[0].ndim
    for entry, axis in enumerate(axes or range(len(starts))):
        # Going backwards from before the first element, ONNX still takes that element.
        start = max(starts[entry], -inputs[0].shape[axis])
        index[axis] = slice(start, ends[entry], steps[entry] if steps else 1)
    return inputs[0][tuple(index)]


def _split(node: Node, inputs: list[Any]) -> Any:
    axis, parts = node.get("axis", 0), len(node.outputs)
    sizes = _operand(node, inputs, 1, "split") or [-(-inputs[0].shape[axis] // parts)] * parts
    return np.split(inputs[0], np.cumsum(sizes[:-1], dtype=np.int64), axis)


def _filled(node: Node, inputs: list[Any]) -> Any:
    fill = np.zeros((), np.float32) if node.get("value") is None else node.get("value").array()
    return np.broadcast_to(fill.reshape(()), inputs[0].tolist())


def _expand(_: Node, inputs: list[Any]) -> Any:
    return np.broadcast_to(inputs[0], np.broadcast_shapes(inputs[0].shape, inputs[1].tolist()))


def _erf(values: Array) -> Array:
    """In the values' own precision. The reference code rounds to float32."""
    return np.asarray(np.frompyfunc(erf, 1, 1)(values), np.float64).astype(values.dtype)


def _gelu(node: Node, inputs: list[Any]) -> Any:
    x, is_exact = inputs[0], node.get("approximate", "none") == "none"
    odd = _erf(x / sqrt(2)) if is_exact else np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))
    return (x * (1 + odd) / 2).astype(x.dtype)


def _plain(function: Callable[..., Any]) -> Kernel:
    return lambda _, inputs: function(*inputs)


_KERNELS: dict[str, Kernel] = {
    "Abs": _plain(np.abs),
    "Add": _plain(np.add),
    "Ceil": _plain(np.ceil),
    "Concat": lambda node, a: np.concatenate(a, node.get("axis", 1)),
    "ConstantOfShape": _filled,
    "Div": _divide,
    "Equal": _plain(np.equal),
    "Erf": _plain(_erf),
    "Expand": _expand,
    "Flatten": lambda node, a: _flatten(a[0], node.get("axis", 1)),
    "Floor": _plain(np.floor),
    "Gather": lambda node, a: np.take(a[0], a[1], node.get("axis", 0)),
    "Gelu": _gelu,
    "Greater": _plain(np.greater),
    "Identity": lambda _, a: a[0],
    "Less": _plain(np.less),
    "Max": lambda _, a: reduce(np.maximum, a),
    "Min": lambda _, a: reduce(np.minimum, a),
    "Mul": _plain(np.multiply),
    "Neg": _plain(np.negative),
    "Not": _plain(np.logical_not),
    "Reciprocal": _plain(np.reciprocal),
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Sqrt": _plain(np.sqrt),
    "Squeeze": lambda node, a: np.squeeze(a[0], _operand(node, a, 1, "axes") or None),
    "Sub": _plain(np.subtract),
    "Transpose": lambda node, a: a[0].transpose(node.get("perm")),
    "Unsqueeze": lambda node, a: np.expand_dims(a[0], _operand(node, a, 1, "axes")),
    "Where": _plain(np.where),
}
