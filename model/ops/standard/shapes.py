"""Additions to ONNX's shape inference: symbolic operands, and faults that it lets pass."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.facts import SMALL, Scalar, TensorFacts
from stitchboard.model.ir.records import Node
from stitchboard.model.ir.value_types import (
    Dim,
    Shape,
    broadcast,
    element_count,
    shape_text,
    shapes_conflict,
)
from stitchboard.model.ops.standard.small_values import factors, product, quotient

_TO_THE_END = 2**31 - 1
POOLS = ("MaxPool", "AveragePool", "LpPool")


def refine_shape(node: Node, inputs: Sequence[TensorFacts], found: Shape | None) -> Shape | None:
    """The first output's shape, with the sizes that ONNX left open filled in where known."""
    ours = _symbolic_shape(node, inputs) if inputs else None
    if found is None or ours is None or len(ours) != len(found):
        return ours if found is None else found
    return tuple(mine if size is None else size for size, mine in zip(found, ours, strict=True))


def without_idle_windows(
    node: Node, inputs: Sequence[TensorFacts], found: Shape | None
) -> Shape | None:
    """A pool's shape without a last `ceil_mode` window that would start in the padding. Runtimes
    leave that out, but before opset 22 ONNX's inference counts it."""
    image = inputs[0].shape if node.op_type in POOLS and node.get("ceil_mode") else None
    if image is None or found is None or node.get("auto_pad", "NOTSET").startswith("SAME"):
        return found
    sizes = list(found)
    windows = zip(
        image[2:],
        found[2:],
        node.get("strides") or repeat(1),
        node.get("pads") or repeat(0),
        strict=False,
    )
    for axis, (size, count, stride, pad) in enumerate(windows, start=2):
        if isinstance(size, int) and isinstance(count, int) and (count - 1) * stride >= size + pad:
            sizes[axis] = count - 1
    return tuple(sizes)


def _sizes(tensor: TensorFacts) -> Sequence[Scalar] | None:
    """A shape operand's entries; unknown ones if only their number is known."""
    if tensor.values is not None:
        return tensor.values
    length = element_count(tensor.shape)
    return None if length is None or length > SMALL else [None] * length


def _dims(sizes: Sequence[Scalar]) -> Shape:
    return tuple(None if isinstance(size, float) else size for size in sizes)


def _symbolic_shape(node: Node, inputs: Sequence[TensorFacts]) -> Shape | None:
    shape, sizes = inputs[0].shape, _sizes(inputs[-1])
    match node.op_type, len(inputs):
        case ("Reshape", 2) if sizes is not None:
            return _reshaped(shape, _dims(sizes), bool(node.get("allowzero")))
        case ("Expand", 2) if sizes is not None and shape is not None:
            return broadcast(shape, _dims(sizes))
        case ("ConstantOfShape", 1) | ("Resize", 4) if sizes:
            return None if node.get("axes") else _dims(sizes)
        case ("Tile", 2) if sizes is not None and shape is not None and len(sizes) == len(shape):
            return tuple(product(pair) for pair in zip(shape, sizes, strict=True))
        case ("Flatten", 1) if shape is not None:
            axis = node.get("axis", 1)
            return product(shape[:axis]), product(shape[axis:])
        case ("Range", 3) if (inputs[0].scalar(), inputs[2].scalar()) == (0, 1):
            return _dims(inputs[1].values or [None])
        case ("Slice", _) if shape is not None and len(inputs) > 1:
            return _sliced(shape, inputs)
        case ("Slice", 1) if shape is not None:
            return _sliced_by_attributes(shape, node)
    return None


def _reshaped(shape: Shape | None, target: Shape, zero_is_size: bool) -> Shape:
    dims: list[Dim] = [
        (shape[axis] if shape and axis < len(shape) else None)
        if size == 0 and not zero_is_size
        else size
        for axis, size in enumerate(target)
    ]
    if dims.count(-1) == 1 and shape is not None:
        dims[dims.index(-1)] = quotient(shape, [size for size in dims if size != -1])
    return tuple(None if size == -1 else size for size in dims)


def _sliced(shape: Shape, inputs: Sequence[TensorFacts]) -> Shape:
    """The shape after a Slice with run-time bounds. `[0:N]` gives N, as exporters mean it."""
    count = inputs[1].size or 0
    usual: list[Sequence[Scalar]] = [(), (), range(count), [1] * count]
    starts, ends, axes, steps = (
        _sizes(inputs[port]) if port < len(inputs) and inputs[port].type.known else default
        for port, default in enumerate(usual, start=1)
    )
    if not (starts and ends and axes and steps):
        return (None,) * len(shape)
    dims = list(shape)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        if not isinstance(axis, int) or not -len(dims) <= axis < len(dims):
            return (None,) * len(shape)
        is_prefix = (start, step) == (0, 1)
        is_whole = is_prefix and isinstance(end, int) and end >= _TO_THE_END
        dims[axis] = dims[axis] if is_whole else end if is_prefix and isinstance(end, str) else None
    return tuple(dims)


def _sliced_by_attributes(shape: Shape, node: Node) -> Shape | None:
    """The shape after a Slice of opset 9 or older. ONNX gives up on its negative bounds."""
    dims, starts = list(shape), node.get("starts", ())
    axes = node.get("axes") or range(len(starts))
    for start, end, axis in zip(starts, node.get("ends", ()), axes, strict=False):
        if not -len(dims) <= axis < len(dims):
            return None
        size = dims[axis]
        dims[axis] = len(range(size)[start:end]) if isinstance(size, int) else None
    return tuple(dims)


def check_shapes(
    node: Node, inputs: Sequence[TensorFacts], output: Shape | None
) -> Iterator[Diagnostic]:
    shape = inputs[0].shape if inputs else None
    if output and any(isinstance(size, int) and size < 0 for size in output):
        message = f"The output would have a negative size: {shape_text(output)}."
        yield error("shape.negative", message)
    if shape is None:
        return
    if node.op_type == "Reshape":
        have, need = element_count(shape), element_count(output)
        if have is not None and need is not None and have != need:
            message = (
                f"Cannot reshape {shape_text(shape)} ({have:,} elements) "
                f"to {shape_text(output)} ({need:,} elements)."
            )
            yield error("shape.reshape", message)
        elif have is None and output is not None:
            yield from _check_open_reshape(shape, output)
    elif node.op_type == "Transpose" and len(order := node.get("perm") or shape) != len(shape):
        message = f"perm has {len(order)} entries, but the input has {len(shape)} axes."
        yield error("shape.rank", message, attribute="perm")
    elif node.op_type in ("BatchNormalization", "InstanceNormalization") and len(shape) > 1:
        wrong = [
            t
            for t in inputs[1:]
            if len(t.shape or ()) == 1 and shapes_conflict(t.shape, shape[1:2])
        ]
        if wrong:
            message = (
                f"The input has {shape[1]} channels, but a parameter has {wrong[0].size} values."
            )
            yield error("shape.channels", message)
    elif node.op_type == "Conv" and len(shape) > 2 and len(inputs[1].shape or ()) > 2:
        yield from _check_conv(node, shape, inputs)


def _check_open_reshape(shape: Shape, output: Shape) -> Iterator[Diagnostic]:
    have, need = factors(shape), factors(output)
    if have is None or need is None:
        return
    change = f"{shape_text(shape)} to {shape_text(output)}"
    if have[1] == need[1] and have[0] != need[0]:
        yield error("shape.reshape", f"Cannot reshape {change}: their elements differ in number.")
    elif not need[1] and element_count(shape[1:]) == need[0]:
        message = (
            f"Reshaping {change} works only for a batch of 1. Set the batch size to 1 and then "
            f"to {shape[0]} again, which adapts this node."
        )
        yield warning("reshape.batch", message)


def _check_conv(node: Node, shape: Shape, inputs: Sequence[TensorFacts]) -> Iterator[Diagnostic]:
    weights, groups = inputs[1].shape or (), node.get("group", 1)
    if shapes_conflict(shape[1:2], [product((weights[1], groups))]):
        message = (
            f"The input has {shape[1]} channels, but weights of shape {shape_text(weights)} "
            f"with group={groups} take {product((weights[1], groups))}."
        )
        yield error("shape.channels", message)
    if shapes_conflict(node.get("kernel_shape"), weights[2:]):
        yield error(
            "shape.attributes",
            f"kernel_shape is {shape_text(node.get('kernel_shape'))}, "
            f"but the shape of the weights is {shape_text(weights)}.",
            attribute="kernel_shape",
            suggestion=weights[2:],
        )
    if len(inputs) > 2 and shapes_conflict(inputs[2].shape, weights[:1]):
        message = f"The bias is {shape_text(inputs[2].shape)}, but there are {weights[0]} filters."
        yield error("shape.channels", message)
