"""Activation quantisers become thresholds."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, element_name
from stitchboard.model.ops.qonnx.quantisers import (
    INTEGER_QUANTISERS,
    BipolarQuant,
    FirstTrunc,
    IntQuant,
    Trunc,
)
from stitchboard.model.ops.ranges import fits
from stitchboard.model.ops.standard.annotations import element_datatype
from stitchboard.model.ops.standard.linear_quantisers import clip_limits, linear_levels
from stitchboard.passes.lowering.algebra import VIEWS, aligned, along, scaled, shifted, varying_axes
from stitchboard.passes.lowering.layers import NO_BATCH
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.moves import MAX_POOLS
from stitchboard.passes.lowering.rules.weights import linear_operands
from stitchboard.passes.lowering.threshold_steps import (
    ABOVE_ZERO,
    JUST,
    ThresholdSteps,
    is_channel_axis,
)

MOST_BITS = 16
NO_QUANTISER = "no quantiser follows it, so it cannot become thresholds. Add one after it"
_LARGEST = np.finfo(np.float32).max
_UNDERFLOW = 1e-30  # a threshold nearer to 0 than this stands for 0
_CHOOSING = (*VIEWS, *MAX_POOLS, "Relu", "Clip")  # their outputs are among their inputs
_AT_RUN_TIME = "its parameters are computed at run time, and thresholds are fixed"


@rule(*INTEGER_QUANTISERS, phases=Phase.IMPORT, rank=140, finn="ConvertQuantActToMultiThreshold")
def quantiser_to_thresholds(site: Site) -> Outcome:
    """An activation quantiser becomes a MultiThreshold, an Add for any zero point, and a Mul by
    its scale."""
    return _as_thresholds(site)


@rule("Trunc", phases=Phase.FALLBACKS, rank=440)
def trunc_to_thresholds(site: Site) -> Outcome:
    """A Trunc with an output scale becomes a MultiThreshold and a Mul."""
    if isinstance(site.entry.op, FirstTrunc):
        raise Blocked(
            "a Trunc with five inputs lowers only as part of a square, unpadded average pool "
            "over integers, with FLOOR rounding. Export it with a newer Brevitas"
        )
    return _as_thresholds(site)


def _as_thresholds(site: Site) -> Outcome:
    op, rank = site.entry.op, len(site.shape(site.input))
    if site.facts(site.input).constant or not isinstance(op, IntQuant | BipolarQuant):
        return None
    stored = [values for name in site.node.inputs[1:] if (values := site.values(name)) is not None]
    if len(stored) < len(site.node.inputs) - 1:
        raise Blocked(_AT_RUN_TIME)
    axis, operands = _columns(site, [aligned(values, rank) for values in stored])
    if isinstance(op, BipolarQuant):
        signs = ThresholdSteps(np.zeros((1, 1)), axis, -1, 2).emit(site, site.input, site.entry)
        return scaled(site, signs, along(operands[0], axis, rank))
    if (operands[-1] != np.rint(operands[-1])).any():
        raise Blocked("its bit width is not a whole number")
    _check_width(site, int(operands[-1].max()))
    scale, unit = operands[0], operands[3 if isinstance(op, Trunc) else 0]
    # With a negative scale too, the output rises with the input: then the levels are mirrored.
    zero_point = np.sign(scale) * operands[1].astype(np.float64)
    offset, unit = zero_point / 2 ** np.rint(np.log2(np.abs(unit / scale))), np.abs(unit)

    def level(values: Array) -> Array:
        return np.asarray(np.rint(op.run([values, *operands])[0] / unit + offset))

    levels = _steps_of(site, level, axis, np.abs(scale), zero_point)
    return scaled(site, shifted(site, levels, along(-offset, axis, rank)), along(unit, axis, rank))


@rule("QuantizeLinear", phases=Phase.IMPORT, rank=145)
def quantize_to_thresholds(site: Site) -> Outcome:
    """QuantizeLinear, with any Clip after it, becomes a MultiThreshold and a Cast."""
    output, element = site.output, site.facts(site.output).type.element
    if site.facts(site.input).constant:
        return None
    if element_datatype(element) is None:
        raise Blocked(
            f"it rounds to {element_name(element)}, and hardware layers compute with integers. "
            "Quantise to integers instead"
        )
    if (found := linear_operands(site, site.entry)) is None:
        raise Blocked(_AT_RUN_TIME)
    axis, (scale, zero_point) = _columns(site, list(found))
    if (scale <= 0).any():
        raise Blocked("its scale is not positive")
    low, high = site.datatype(output).minimum, site.datatype(output).maximum
    readers = [] if site.network.is_shared(output) else site.network.readers(output)
    if readers and (limits := clip_limits(readers[0].node, site.facts, low, high)):
        output, (low, high) = readers[0].node.outputs[0], limits
    _check_width(site, int(high - low).bit_length())
    levels = _steps_of(site, lambda x: linear_levels(x, scale, zero_point, low, high), axis, scale)
    return {output: site.declare(site.emit("Cast", levels, to=element), site.datatype(output))}


@rule("DequantizeLinear", phases=Phase.IMPORT, rank=150)
def dequantize_to_affine(site: Site) -> Outcome:
    """DequantizeLinear becomes a Cast, an Add and a Mul."""
    datatype, operands = site.facts(site.output).scaled, linear_operands(site, site.entry)
    if site.facts(site.input).constant or datatype is None or datatype.bits > MOST_BITS:
        return None
    if operands is None:
        raise Blocked("its scale or zero point is computed at run time")
    integers = site.declare(site.emit("Cast", site.input, to=FLOAT), datatype)
    return scaled(site, shifted(site, integers, -operands[1]), operands[0])


@rule("Cast", phases=Phase.IMPORT, rank=155)
def drop_casts(site: Site) -> Outcome:
    """Casts to an integer type and back go, if that type holds the values. Views and max pools
    between them then work on float32."""
    source, passed = site.input, list[NetworkNode]()
    while (entry := site.network.producer(source)) and entry.node.op_type in (*VIEWS, "MaxPool"):
        source, passed = entry.node.inputs[0], [entry, *passed]
    stored = element_datatype(site.facts(source).type.element)
    if entry is None or entry.kind != "Cast" or stored is None:
        return None
    source = entry.node.inputs[0]
    if not site.is_integer(source) or not fits(value_range(site, source), stored):
        return None
    return reduce(lambda tensor, moved: site.again(moved, tensor), passed, source)


def _columns(site: Site, operands: list[Array]) -> tuple[int, list[Array]]:
    """The channel axis, and each of a quantiser's parameters as a column along it."""
    shape = site.shape(site.input)
    if len(shape) < 2:
        raise Blocked(NO_BATCH)
    axis, *others = set().union(*map(varying_axes, operands)) or {1}
    is_inside = all(np.broadcast_shapes(shape, item.shape) == shape for item in operands)
    if others or not is_channel_axis(axis, len(shape)) or not is_inside:
        raise Blocked(
            "its scale varies within a channel, and thresholds cannot. "
            "Give it one scale for each channel, or one for the tensor"
        )
    return axis, [item.reshape(-1, 1).astype(np.float32) for item in operands]


def _check_width(site: Site, bits: int) -> None:
    if bits > site.choices.max_bits:
        raise Blocked(
            f"it is {bits} bits wide, which takes {2**bits - 1:,} thresholds for each channel. "
            f"Quantise to {site.choices.max_bits} bits or fewer"
            + f", or run lower with max_bits={bits}"
            * (bits <= MOST_BITS)
        )


def _steps_of(
    site: Site,
    level: Callable[[Array], Array],
    axis: int,
    scale: Array,
    zero_point: Array | float = 0,
) -> str:
    """Emits the thresholds of a quantiser that adds `zero_point` before it rounds."""
    steps = _staircase(level, axis)
    if _is_computed(site, site.input):
        steps = _exactly(steps, level, scale.astype(np.float64), zero_point % 0.5)
    return steps.emit(site, site.input, site.entry)


def _staircase(level: Callable[[Array], Array], axis: int) -> ThresholdSteps:
    """Finds the least float32 that reaches each level, by bisection on the quantiser itself. So
    the thresholds follow any rounding mode, and send a tie the way that the quantiser does."""
    ends = level(np.array([[-_LARGEST, _LARGEST]], np.float32))
    low, high = int(ends.min()), int(ends.max())
    is_bipolar = (low, high) == (-1, 1) and bool(level(np.zeros((1, 1), np.float32)).all())
    wanted = np.arange(high if is_bipolar else low + 1, high + 1)
    if not wanted.size:
        raise Blocked("it has only one level, so its output is constant")
    top = int(_LARGEST.view(np.int32))
    below = np.full((len(ends), wanted.size), -top, np.int64)
    above = -below
    for _ in range(32):
        middle = (below + above) >> 1
        reached = level(_nth_float(middle)) >= wanted
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    table = _nth_float(above).astype(np.float64)
    table = np.where(np.abs(table) < _UNDERFLOW, ABOVE_ZERO * (table > 0), table)
    return ThresholdSteps(table, axis, low, 2 if is_bipolar else 1)


def _is_computed(site: Site, tensor: str) -> bool:
    """Whether arithmetic made it. Every runtime quantises the model's own inputs alike."""
    while (entry := site.network.producer(tensor)) and entry.kind in _CHOOSING:
        tensor = entry.node.inputs[0]
    return entry is not None


def _exactly(
    steps: ThresholdSteps, level: Callable[[Array], Array], scale: Array, shift: Array | float
) -> ThresholdSteps:
    """The steps in float64, which holds the multiples of half the scale, less `shift`, at which
    levels change. A threshold lies on such a tie if the rounding takes that up, else just above."""
    ties = (np.rint(2 * (steps.table / scale + shift)) / 2 - shift) * scale + 0.0  # no -0
    goes_up = level(ties) >= steps.bias + steps.scale * np.arange(1, steps.length + 1)
    above = np.where(ties == 0, ABOVE_ZERO, ties + JUST * (np.abs(ties) + 8 * scale))
    return steps._replace(table=np.where(goes_up, ties, above))


def _nth_float(ranks: Array) -> Array:
    """The float32 values in their order, counted from 0."""
    return np.asarray(np.copysign(np.abs(ranks).astype(np.int32).view(np.float32), ranks), "f4")


@rule("Relu", phases=Phase.FALLBACKS | Phase.RELUS, rank=430)
def relu_to_thresholds(site: Site) -> Outcome:
    """A Relu of integers with few levels becomes a MultiThreshold."""
    if not site.is_integer(site.input) or len(site.shape(site.input)) < 2:
        return None
    low, high = value_range(site, site.input)
    if low >= 0:
        return site.input
    if not 0 < high < 2**site.choices.max_bits:
        raise Blocked(NO_QUANTISER)
    return ThresholdSteps(np.arange(1.0, high + 1)[None], 1).emit(site, site.input, site.entry)


@rule("Sign", phases=Phase.SIGNS, rank=40, finn="ConvertSignToThres")
def sign_to_thresholds(site: Site) -> Outcome:
    """Sign becomes two thresholds, so that 0 stays 0."""
    if site.facts(site.input).constant or len(site.shape(site.input)) < 2:
        return None
    return ThresholdSteps(np.array([[0, ABOVE_ZERO]]), 1, -1).emit(site, site.input, site.entry)
