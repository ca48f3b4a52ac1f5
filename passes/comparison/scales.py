"""Brings unscaled integers to the scale of the real values that they stand for."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.layouts import Layout, channel_axis
from stitchboard.model.ir.tensor_data import Array, computable
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.passes.comparison.run_tensors import Role, RunTensor
from stitchboard.passes.comparison.values import FEWEST_POINTS
from stitchboard.passes.execution.run import Run

# Which input is the scale of the output. The zero point follows it.
_SCALE_PORTS = {
    "QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearAdd": 6, "QLinearMul": 6,
}  # fmt: skip
_SLOPES = (1, -1, 2, -2, 0.5)  # levels may run the other way, and 0 or 1 may stand for -1 or +1
_TRIED = 1 << 14  # values


class Scaled(NamedTuple):
    values: Array
    shift: float = 0  # the levels that had to be added


def _operand(run: Run, tensor: RunTensor, port: int) -> Array | None:
    if tensor.maker is None or port >= len(tensor.maker.inputs):
        return None
    values = tensor.maker.inputs[port].numbers()
    values = run.values.get(tensor.reads[port]) if values is None else values
    return computable(values) if isinstance(values, np.ndarray) else None


def step_of(run: Run, tensor: RunTensor) -> Array | None:
    """The distance between the levels of a quantiser's output, if it is known."""
    if tensor.role is not Role.QUANTISED or tensor.maker is None:
        return None
    if isinstance(op := tensor.maker.evaluation.op, Quantiser):
        return _operand(
            run, tensor, op.INPUTS.index("output scale") if "output scale" in op.INPUTS else 1
        )
    step = _operand(run, tensor, 1)
    return step.reshape(()) if step is not None and step.size == 1 else None


def dequantised(run: Run, tensor: RunTensor, codes: Array) -> Array | None:
    """The real values of a QDQ model's integers, if their maker states one scale for them."""
    port = _SCALE_PORTS.get(tensor.maker.node.op_type) if tensor.maker else None
    if port is None or (scale := _operand(run, tensor, port)) is None or scale.size != 1:
        return None
    zero = _operand(run, tensor, port + 1)
    steps = computable(codes).astype(np.float32) - np.float32(0 if zero is None else zero.item())
    return np.asarray(steps * np.float32(scale.item()))


def through_step(levels: Array, real: Array, step: Array) -> Scaled:
    """The levels times the step. Lowering may count them from another end, which is undone."""
    stride = levels.size // _TRIED | 1
    ours, steps, theirs = (item.flat[::stride].astype(np.float64) for item in (levels, step, real))
    best = (-1, 1.0, 0.0, False)
    for is_unsigned in (False, True)[: 1 + bool((steps < 0).any())]:
        wanted = np.rint(theirs / (np.abs(steps) if is_unsigned else steps))
        for slope in _SLOPES:
            rest = np.nan_to_num(wanted - slope * ours)
            for shift in (0.0, float(np.sort(rest)[rest.size // 2])):
                # Another reading must halve the misses, lest it merely suit the noise of a fault.
                hits = int(np.count_nonzero(rest == shift))
                if best[0] < 0 or 2 * (rest.size - hits) < rest.size - best[0]:
                    best = hits, slope, shift, is_unsigned
    _, slope, shift, is_unsigned = best
    counted = levels.astype(real.dtype) * real.dtype.type(slope) + real.dtype.type(shift)
    return Scaled(counted * (np.abs(step) if is_unsigned else step), shift if slope == 1 else 0)


def fitted(sums: Array, real: Array, layout: Layout) -> Array | None:
    """The sums under each channel's best factor and offset. None if too few values tell those."""
    axis = channel_axis(layout, sums.ndim)
    if axis is None or sums.size < FEWEST_POINTS * sums.shape[axis]:
        return None
    others = tuple(n for n in range(sums.ndim) if n != axis % sums.ndim)
    centred = sums - sums.mean(others, np.float64, keepdims=True)
    spread = np.square(centred).sum(others, keepdims=True)
    slope = (centred * real).sum(others, keepdims=True) / np.where(spread, spread, 1)
    line = centred * slope + real.mean(others, np.float64, keepdims=True)
    return np.asarray(line, np.float32)
