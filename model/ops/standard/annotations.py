"""How standard ops carry quantised datatypes and layouts, and what they cost."""

from collections.abc import Sequence

from stitchboard.model.ir.datatypes import (
    BINARY,
    BIPOLAR,
    FLOAT32,
    DataType,
    parse_datatype,
    product_type,
    smallest_holding,
)
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.layouts import DUMMY_AXIS, NC, Layout
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.value_types import Shape, element_count, element_name, is_integer_element
from stitchboard.model.ops.definition import Counts, mac_counts
from stitchboard.model.ops.ranges import is_nominal, narrowest
from stitchboard.model.ops.standard.linear_quantisers import clip_limits

_PRODUCTS = {"MatMul", "Gemm", "Conv", "Add", "Sub", "Mul"}
_MOVES = {
    "Reshape", "Transpose", "Flatten", "Slice", "Gather", "GatherElements", "GatherND",
    "Identity", "Expand", "MaxPool", "GlobalMaxPool", "Squeeze", "Unsqueeze", "Tile",
    "DepthToSpace", "SpaceToDepth", "ReduceMax", "ReduceMin",
}  # fmt: skip
_SCATTERS = {"Scatter", "ScatterElements", "ScatterND"}
_WEIGHT_PORT = {
    "MatMul": 1, "MatMulInteger": 1, "Gemm": 1, "QLinearMatMul": 3,
    "Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3,
}  # fmt: skip


def element_datatype(element: int) -> DataType | None:
    return parse_datatype(element_name(element).upper()) if is_integer_element(element) else None


def first_datatype(node: Node, inputs: Sequence[TensorFacts], element: int) -> DataType | None:
    """The first output's datatype, or None if the op has no rule and its annotation stands."""
    op_type = node.op_type
    types = [tensor.datatype for tensor, name in zip(inputs, node.inputs, strict=True) if name]
    if op_type == "Sign":
        return BIPOLAR  # FINN's convention, although Sign maps 0 to 0
    if op_type == "QuantizeLinear":
        return element_datatype(element) or FLOAT32
    if op_type == "Gemm" and not all(node.get(n, 1.0).is_integer() for n in ("alpha", "beta")):
        return FLOAT32
    if op_type in _PRODUCTS:
        negates = op_type == "Sub" or min(node.get("alpha", 1), node.get("beta", 1)) < 0
        return product_type(types, negates)
    if op_type in _MOVES:
        return types[0]
    if op_type in ("Resize", "Upsample"):
        return types[0] if node.get("mode", "nearest") == "nearest" else FLOAT32
    if op_type == "Abs" and types[0].is_integer:
        return narrowest(0, max(-types[0].minimum, types[0].maximum))
    if op_type == "ConvTranspose" and types[1:] == [BINARY] and _has_one_term(node, inputs[1]):
        return smallest_holding(types[:1], [0])
    if op_type == "Concat":
        return smallest_holding(types)
    if op_type in _SCATTERS:
        if node.get("reduction", "none") in ("add", "mul"):
            return product_type([types[0], types[2]])
        return smallest_holding([types[0], types[2]])
    if op_type == "Pad":
        return _padded(node, inputs)
    return _clipped(node, inputs) if op_type == "Clip" else None


def _has_one_term(node: Node, weights: TensorFacts) -> bool:
    """Whether each output of a ConvTranspose meets a single weight."""
    return bool(weights.size == node.get("group", 1))


def _padded(node: Node, inputs: Sequence[TensorFacts]) -> DataType:
    if node.get("mode", "constant") != "constant":
        return inputs[0].datatype
    if len(inputs) < 3 or not node.inputs[2]:
        return smallest_holding([inputs[0].datatype], [node.get("value", 0)])
    value = inputs[2].scalar()
    if value is None:
        return smallest_holding([inputs[0].datatype, inputs[2].datatype])
    return smallest_holding([inputs[0].datatype], [value])


def _stored_integers(tensor: TensorFacts) -> DataType | None:
    """The datatype of a tensor whose elements are integers as narrow as a quantiser's."""
    stored = element_datatype(tensor.type.element)
    if stored is None or is_nominal(stored):
        return None
    return tensor.datatype if tensor.datatype.is_integer else stored


def _clipped(node: Node, inputs: Sequence[TensorFacts]) -> DataType:
    """The datatype after a Clip. A bound counts only if the input's type reaches beyond it."""
    own = inputs[0].datatype
    if stored := _stored_integers(inputs[0]):  # here a Clip gives a quantiser its bit width
        facts = dict(zip(node.inputs, inputs, strict=True))
        if limits := clip_limits(node, facts.__getitem__, stored.minimum, stored.maximum):
            return narrowest(*limits, stored.signed)
    types, values = [own], []
    for port, name in ((1, "min"), (2, "max")):
        is_input = port < len(inputs) and node.inputs[port]
        bound = inputs[port].scalar() if is_input else node.get(name)
        if bound is None:
            types += [inputs[port].datatype] if is_input else []
        elif bound > own.minimum if name == "min" else bound < own.maximum:
            values.append(bound)
    return smallest_holding(types, values)


def first_scaled(node: Node, inputs: Sequence[TensorFacts]) -> DataType | None:
    if node.op_type == "DequantizeLinear":
        return _stored_integers(inputs[0]) or element_datatype(inputs[0].type.element)
    return inputs[0].scaled if node.op_type in _MOVES else None


def output_layout(node: Node, inputs: Sequence[TensorFacts], shape: Shape | None) -> Layout:
    if shape is None:
        return ()
    source = inputs[0] if inputs else TensorFacts()
    layout, rank = source.layout, len(shape)
    match node.op_type:
        case "Transpose":
            order = node.get("perm") or range(len(layout))[::-1]
            return tuple(layout[axis] for axis in order) if len(layout) == rank else ()
        case "Unsqueeze":
            added = {axis % rank for axis in _axes(node, inputs) or ()}
            letters = iter(layout)
            if not layout or len(layout) + len(added) != rank:
                return ()
            return tuple(DUMMY_AXIS if axis in added else next(letters) for axis in range(rank))
        case "Squeeze":
            if not layout:
                return ()
            units = [axis for axis, size in enumerate(source.shape or ()) if size == 1]
            dropped = {axis % len(layout) for axis in _axes(node, inputs) or units}
            kept = tuple(letter for axis, letter in enumerate(layout) if axis not in dropped)
            return kept if len(kept) == rank else ()
    if rank == 2:
        return NC
    if node.op_type == "Reshape" and source.shape != shape:
        return ()
    return layout if len(layout) == rank else ()


def _axes(node: Node, inputs: Sequence[TensorFacts]) -> list[int] | None:
    axes = inputs[1].values if len(inputs) > 1 else node.get("axes")
    return None if axes is None else [axis for axis in axes if isinstance(axis, int)]


def counts(node: Node, inputs: Sequence[TensorFacts], output: Shape | None) -> Counts | None:
    """The operations and parameters; None if the op has no formula, or its shapes are unknown."""
    if node.op_type not in _WEIGHT_PORT:
        return None
    data, weights = inputs[0], inputs[_WEIGHT_PORT[node.op_type]]
    if not data.shape or not weights.shape or output is None:
        return None
    if node.op_type == "ConvTranspose":
        sizes = data.shape + weights.shape[1:]
    elif "Conv" in node.op_type:
        sizes = output + weights.shape[1:]
    else:
        sizes = (*output, data.shape[0 if node.get("transA") else -1])
    # Counts are for one inference, so a symbolic batch is one sample.
    macs = element_count(sizes if isinstance(sizes[0], int) else sizes[1:])
    if macs is None and weights.constant and weights.size is not None:
        return {f"param_weight_{weights.bits}b": weights.size}
    return mac_counts(macs, data, weights) or None
