"""QuantizeLinear and DequantizeLinear."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.index import GraphIndex
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.tensor_data import Array

LINEAR_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


def is_linear_quantiser(node: Node) -> bool:
    return node.standard_type in LINEAR_QUANTISERS


def as_operand(node: Node, values: Array, shape: Sequence[int]) -> Array:
    """A scale or zero point, for the tensor, an axis or blocks, as an operand of that shape."""
    if values.size == 1:
        return values.reshape(())
    axis = node.get("axis", 1) % len(shape)
    if block := node.get("block_size", 0):
        return values.repeat(block, axis).take(np.arange(shape[axis]), axis)
    return values.reshape(-1, *(1,) * (len(shape) - 1 - axis))


def clip_limits(
    node: Node, facts: Callable[[str], TensorFacts], low: float = -inf, high: float = inf
) -> tuple[float, float] | None:
    """What a Clip leaves of values from `low` to `high`. None unless it is one with fixed ends."""
    if node.standard_type != "Clip":
        return None
    stated = node.get("min", low), node.get("max", high)  # before opset 11
    given = zip((*node.inputs[1:], "", ""), stated, strict=False)
    first, last = (facts(name).scalar() if name else end for name, end in given)
    if first is None or last is None:
        return None
    return min(max(low, first), last), min(max(high, first), last)


def levels_in_use(
    node: Node, index: GraphIndex, facts: Callable[[str], TensorFacts], levels: DataType
) -> tuple[float, float]:
    """The ends of a QuantizeLinear's `levels`, as a Clip leaves them if nothing else reads them."""
    ends, output = (levels.minimum, levels.maximum), node.outputs[0]
    readers = index.consumers.get(output, [])
    is_shared = len(readers) != 1 or output in index.output_names
    return ends if is_shared else clip_limits(readers[0], facts, *ends) or ends


def linear_levels(values: Array, scale: Array, zero_point: Array, low: float, high: float) -> Array:
    """QuantizeLinear's integers. Unlike Quant, it adds the zero point after it has rounded."""
    return np.asarray(np.clip(np.rint(values / scale) + zero_point, low, high))
