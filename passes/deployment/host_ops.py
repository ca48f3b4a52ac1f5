"""A software node as steps of the driver, whose ops are in resources/driver/driver.py.

Opsets and defaults are settled here. The driver's arrays have the frames on axis 0, so each axis
is one higher there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.qonnx.general import DebugMarker, MultiThreshold
from stitchboard.model.ops.qonnx.quantisers import BipolarQuant, IntQuant
from stitchboard.model.ops.qonnx.spatial import Im2Col
from stitchboard.model.ops.standard.kernels import compute
from stitchboard.model.ops.standard.linear_quantisers import LINEAR_QUANTISERS
from stitchboard.passes.analysis.results import NodeAnalysis

Table = Callable[[], Array]  # makes a constant, which may be slow and is not always needed

_PLAIN = frozenset(
    """Abs Add And Ceil Div Equal Erf Exp Floor Greater GreaterOrEqual HardSwish Less LessOrEqual
    Log Max Min Mul Neg Not Or Pow PRelu Reciprocal Relu Round Sigmoid Sign Softplus Sqrt Sub Sum
    Tanh Where""".split()  # noqa: SIM905
)
_DEFAULTS: dict[str, dict[str, float]] = {
    **{name: {} for name in _PLAIN},
    "BatchNormalization": {"epsilon": 1e-5},
    "Elu": {"alpha": 1.0},
    "Gemm": {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "MatMul": {},
}
_COPIES = ("Cast", "CastLike", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_MOVES = (
    *("DepthToSpace", "Expand", "Gather", "Pad", "Resize"),
    *("Slice", "SpaceToDepth", "Split", "Tile"),
)
_POOLS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}
_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
# Each of these makes an op compute something that the driver's op of that name does not.
_UNCOVERED = ("broadcast", "block_size", "select_last_index", "training_mode")
_ALONG_ONE_AXIS = 13  # before this opset, Softmax took all axes from `axis` on as one
_RESIZE_OPSET = 11


class Uncomputable(Exception):
    """Raised with the end of the sentence "The driver cannot compute this node ..."."""


class HostOp(NamedTuple):
    """The driver's op for one output of a node."""

    name: str
    operands: Sequence[str | Table]  # a tensor, "" for one that is left out, or a new constant
    settings: Mapping[str, Any] = {}


def frame_shape(facts: TensorFacts) -> tuple[int, ...] | None:
    """The tensor's shape for one frame, in which an open batch size is 1."""
    if facts.shape is None or not all(isinstance(size, int) for size in facts.shape[1:]):
        return None
    return tuple(size if isinstance(size, int) else 1 for size in facts.shape)


def constant_of(facts: TensorFacts) -> Table | None:
    """The values of a tensor that is stored, or follows from shapes."""
    if facts.data is not None:
        return facts.data.array
    values, shape = facts.values, frame_shape(facts)
    if values is None or shape is None or not all(isinstance(value, int) for value in values):
        return None
    return lambda: np.array(values, numpy_type(facts.type.element)).reshape(shape)


def host_ops(result: NodeAnalysis, opsets: Mapping[str, int]) -> list[HostOp]:
    """The driver's ops for the node's outputs, in their order. Raises Uncomputable."""
    node, name = result.node, result.node.standard_type
    if odd := next(filter(node.get, _UNCOVERED), None):
        raise Uncomputable(f"with {odd}={node.get(odd)}")
    if name in _COPIES and not (name == "Dropout" and len(node.inputs) > 2):
        return [HostOp("Copy", node.inputs[:1])]
    shape = frame_shape(result.inputs[0]) if result.inputs else None
    if not name and shape is not None:
        return [_qonnx_op(result, shape)]
    if shape is None:
        raise Uncomputable("")
    if name == "Gather" and result.inputs[0].constant:
        return [HostOp(name, node.inputs, {"axis": node.get("axis", 0) % len(shape) + 1})]
    if name == "Conv":
        return [_convolution(result, shape)]
    if name in _MOVES:
        return _moves(result, shape, opsets)
    if name == "MatMul" and any(len(facts.shape or ()) < 2 for facts in result.inputs):
        raise Uncomputable("of a vector")
    if name in _DEFAULTS:
        settings = {key: node.get(key, value) for key, value in _DEFAULTS[name].items()}
        return [HostOp(name, node.inputs, settings)]
    return _along_axes(result, len(shape), opsets.get("", 0))


def _along_axes(result: NodeAnalysis, rank: int, opset: int) -> list[HostOp]:
    node, name, first = result.node, result.node.op_type, result.node.inputs[:1]

    def axis(default: int) -> int:
        return int(node.get("axis", default)) % max(rank, 1) + 1

    if name == "Transpose":
        order = node.get("perm") or range(rank)[::-1]
        return [HostOp(name, first, {"axes": [item % rank + 1 for item in order]})]
    if name in ("Concat", *LINEAR_QUANTISERS):
        return [HostOp(name, node.inputs, {"axis": axis(1)})]
    if name == "Clip":
        limits = (node.get(key) for key in ("min", "max"))
        stated = ["" if limit is None else partial(np.array, limit, "f4") for limit in limits]
        return [HostOp(name, node.inputs if len(node.inputs) > 1 else [*first, *stated])]
    if name in ("Softmax", "LogSoftmax"):
        axes = [axis(-1)] if opset >= _ALONG_ONE_AXIS else list(range(axis(1), rank + 1))
        return [HostOp(name, first, {"axes": axes})]
    if name in _POOLS:
        return [HostOp(_POOLS[name], first, {"axes": list(range(3, rank + 1))})]
    if name in _REDUCTIONS:
        given = _integers(result, "axes") or range(rank * (not node.get("noop_with_empty_axes")))
        return [HostOp(name, first, {"axes": [item % rank + 1 for item in given]})]
    if name in ("ArgMax", "ArgMin"):
        return [HostOp("TopIndices", first, {"axis": axis(0), "k": 1, "largest": name == "ArgMax"})]
    if name == "TopK":
        (count,) = _integers(result, "k")
        settings = {"axis": axis(-1), "k": count, "largest": bool(node.get("largest", 1))}
        return [HostOp(op, first, settings) for op in ("TopValues", "TopIndices")]
    raise Uncomputable("")


def _constant(result: NodeAnalysis, port: int) -> Array | None:
    if port >= len(result.node.inputs) or not result.node.inputs[port]:
        return None
    if (table := constant_of(result.inputs[port])) is None:
        raise Uncomputable(f"unless {result.node.inputs[port]} is a constant")
    return table()


def _integers(result: NodeAnalysis, attribute: str) -> list[int]:
    """What newer opsets give as the second input, and older ones as an attribute."""
    given = _constant(result, 1)
    values = result.node.get(attribute, ()) if given is None else given
    return [int(value) for value in np.ravel(values)]


def _numbered(shape: tuple[int, ...]) -> Array:
    return np.arange(1, prod(shape) + 1, dtype=np.float64).reshape(shape)


def _moves(result: NodeAnalysis, shape: tuple[int, ...], opsets: Mapping[str, int]) -> list[HostOp]:
    """Ops that only move values about. Run on numbered places, each gives its own table."""
    node = result.node
    others = [_constant(result, port) for port in range(1, len(node.inputs))]
    if node.op_type == "Pad" and (node.get("value") or any(map(np.any, others[1:2]))):
        raise Uncomputable("with another value than 0")
    if node.op_type == "Resize":
        crops = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        if node.get("mode", "nearest") != "nearest" or crops or opsets[""] < _RESIZE_OPSET:
            raise Uncomputable(
                f"unless it takes the nearest pixel, in opset {_RESIZE_OPSET} or later"
            )
        others = [values if values is not None and values.size else None for values in others]
        inputs = (name * (v is not None) for name, v in zip(node.inputs[1:], others, strict=True))
        node = replace(node, inputs=(node.inputs[0], *inputs))

    def table(port: int) -> Array:
        return np.rint(compute(node, [_numbered(shape), *others], opsets)[port]).astype(np.int32)

    return [HostOp("Take", [node.inputs[0], partial(table, n)]) for n in range(len(node.outputs))]


def _convolution(result: NodeAnalysis, shape: tuple[int, ...]) -> HostOp:
    node, rank = result.node, len(shape) - 2
    kernel = (frame_shape(result.inputs[1]) or ())[2:]
    if node.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID") or len(kernel) != rank:
        raise Uncomputable("unless its pads and its kernel's shape are stated")
    pads = node.get("pads", [0] * 2 * rank)
    strides, gaps = (node.get(key, [1] * rank) for key in ("strides", "dilations"))

    def windows() -> Array:
        image = np.pad(_numbered(shape[2:]), list(zip(pads[:rank], pads[rank:], strict=True)))
        spans = [gap * (size - 1) + 1 for size, gap in zip(kernel, gaps, strict=True)]
        chosen = tuple(slice(None, None, step) for step in (*strides, *gaps))
        taps = np.lib.stride_tricks.sliding_window_view(image, spans)[chosen]
        return np.asarray(taps.reshape(-1, prod(kernel)).T, np.int32)

    operands: list[str | Table] = [node.inputs[0], windows, *node.inputs[1:]]
    return HostOp("Conv", operands, {"group": node.get("group", 1)})


def _qonnx_op(result: NodeAnalysis, shape: tuple[int, ...]) -> HostOp:
    op, inputs = result.evaluation.op, result.node.inputs
    if isinstance(op, DebugMarker):
        return HostOp("Copy", inputs[:1])
    if isinstance(op, BipolarQuant):
        return HostOp("BipolarQuant", inputs)
    if type(op) is IntQuant:
        settings = {"signed": op.signed, "narrow": int(op.narrow), "rounding": op.rounding}
        return HostOp("Quant", inputs, settings)
    if isinstance(op, MultiThreshold):
        if not result.inputs[1].constant:
            raise Uncomputable("unless its thresholds are constant")
        axis = op.channel_axis(len(shape)) + 1
        return HostOp("MultiThreshold", inputs, {"axis": axis, "scale": op.scale, "bias": op.bias})
    if isinstance(op, Im2Col) and not (op.pad_value and any(op.window.pads)):
        return HostOp("Take", [inputs[0], lambda: op.run([_numbered(shape)])[0].astype(np.int32)])
    raise Uncomputable("")
