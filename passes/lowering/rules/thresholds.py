"""Thresholds absorb what comes before them, and end as integers."""

import numpy as np

from stitchboard.model.ir.datatypes import INT32, LARGEST_INT32
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.ranges import narrowest
from stitchboard.passes.lowering.algebra import (
    VIEWS,
    affine_before,
    along,
    read_affine,
    read_view,
    scaled,
    shifted,
    type_of,
    varying_axes,
)
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.moves import MAX_POOLS
from stitchboard.passes.lowering.threshold_steps import (
    ABOVE_ZERO,
    ThresholdSteps,
    read_steps,
)
from stitchboard.passes.lowering.write_back import NOISE

_FLOAT32_ERROR = 2.0**-22  # relative, of a scale and a bias applied in float32


@rule("MultiThreshold", phases=Phase.ALGEBRA | Phase.FINISH, rank=290)
def split_output_scale(site: Site) -> Outcome:
    """A MultiThreshold gives plain integers of a datatype that holds them; any other out_scale
    or out_bias becomes a Mul or an Add."""
    steps = read_steps(site, site.entry, plain=False)
    if steps is None or (steps.is_plain and site.is_integer(site.output)):
        return None
    if steps.is_plain:
        return steps.emit(site, site.input, site.entry)
    counted = ThresholdSteps(steps.table, steps.axis).emit(site, site.input, site.entry)
    return shifted(site, scaled(site, counted, steps.scale), steps.bias)


@rule("Add", phases=Phase.ALGEBRA, rank=80, finn="AbsorbSignBiasIntoMultiThreshold")
def absorb_output_bias(site: Site) -> Outcome:
    """A whole Add after thresholds joins their out_bias, if the output gets no wider."""
    add = read_affine(site, site.entry)
    maker = add and site.feeder(add.source, "MultiThreshold")
    steps = read_steps(site, maker)
    if add is None or maker is None or steps is None or add.constant.size > 1 or steps.scale != 1:
        return None
    moved = steps._replace(bias=steps.bias + add.constant.item())
    if not moved.is_plain or moved.datatype.bits > steps.datatype.bits:
        return None
    return moved.emit(site, maker.node.inputs[0], maker)


@rule("MultiThreshold", phases=Phase.ALGEBRA, rank=300, finn="AbsorbAddIntoMultiThreshold")
def absorb_add(site: Site) -> Outcome:
    """An Add of b before thresholds T goes: they become T - b."""
    steps, add = read_steps(site, site.entry), affine_before(site, site.input, "Add")
    if steps is None or add is None:
        return None
    steps, bias = steps.column(add.constant, "the Add before it")
    return steps.after_adding(bias).emit(site, add.source, site.entry)


@rule(
    "MultiThreshold",
    phases=Phase.ALGEBRA,
    rank=310,
    finn="AbsorbMulIntoMultiThreshold FactorOutMulSignMagnitude",
)
def absorb_mul(site: Site) -> Outcome:
    """A Mul by a before thresholds T goes: they become T/|a|. A Mul by the signs stays."""
    steps, mul = read_steps(site, site.entry), affine_before(site, site.input, "Mul")
    if steps is None or mul is None or (np.abs(mul.constant) == 1).all():
        return None
    steps, size = steps.column(np.abs(mul.constant), "the Mul before it")
    always = np.where(steps.table <= 0, -np.inf, np.inf)  # a scale of 0 leaves the input 0
    divided = np.where(steps.table == ABOVE_ZERO, ABOVE_ZERO, steps.table / size)
    table = np.where(size == 0, always, divided)
    signed = mul.emit(site, mul.source, np.where(mul.constant < 0, -1.0, 1.0))
    return steps._replace(table=table).emit(site, signed, site.entry)


@rule(
    "Mul",
    phases=Phase.FALLBACKS | Phase.BITS,
    rank=390,
    finn="Absorb1BitMulIntoMatMul Absorb1BitMulIntoConv",
)
def absorb_sign_into_weights(site: Site) -> Outcome:
    """A Mul by ±1 after a MatMul or Conv goes into its integer weights."""
    mul = read_affine(site, site.entry)
    if mul is None or (np.abs(mul.constant) != 1).any():
        return None
    sums, signs, views = mul.source, mul.constant, []
    while (entry := site.feeder(sums, *VIEWS)) and (view := read_view(site, entry)):
        sums, signs = entry.node.inputs[0], view.inverse.carry(signs)
        views.append(entry)
    if (layer := site.feeder(sums, "MatMul", "Conv")) is None:
        return None
    source, name, *bias = layer.node.inputs
    weights, is_conv = site.values(name), layer.kind == "Conv"
    if weights is None or any(bias) or not site.is_integer(name) or weights.ndim < 2:
        return None
    if varying_axes(signs) - {1 if is_conv else signs.ndim - 1}:
        return None
    signs = along(signs, 0 if is_conv else -1, weights.ndim).astype(np.float32)
    flipped = weights * signs + np.float32(0)  # no -0
    old = site.datatype(name)
    new = type_of(flipped, old)
    if new != old:
        site.patch.notes.append(
            f"The weights of {site.network.label(layer)} went from {old} to {new}, "
            "because a negative scale flipped their signs."
        )
    result = site.again(layer, source, site.constant(flipped, new))
    for entry in reversed(views):
        result = site.again(entry, result)
    return result


def least_integers(table: Array) -> Array:
    """The least integers that reach the thresholds."""
    noise = NOISE * np.abs(table).clip(1, LARGEST_INT32)
    return np.where(table == ABOVE_ZERO, 1, np.ceil(table - noise) + 0.0)  # no -0


@rule("MultiThreshold", phases=Phase.ALGEBRA, rank=320)
def drop_unreachable_zero(site: Site) -> Outcome:
    """Thresholds that give -1, 0 or 1 become bipolar, if no integer input can give the 0."""
    steps = read_steps(site, site.entry)
    if steps is None or (steps.length, steps.bias) != (2, -1) or not site.is_integer(site.input):
        return None
    (low, high), table = value_range(site, site.input), np.sort(steps.table)
    # Nor may float32 round an input to 0, so none may lie near the thresholds either.
    margin = _FLOAT32_ERROR * np.abs(table).clip(1, LARGEST_INT32)
    first, last = np.ceil(table - margin)[:, 0], np.floor(table + margin)[:, 1]
    if (np.maximum(first, low) <= np.minimum(last, high)).any():
        return None
    return ThresholdSteps(table[:, :1], steps.axis, -1, 2).emit(site, site.input, site.entry)


@rule("MultiThreshold", phases=Phase.ALGEBRA, rank=345)
def drop_idle_thresholds(site: Site) -> Outcome:
    """Thresholds that give back their integer input go, as where it is quantised twice alike."""
    steps, datatype = read_steps(site, site.entry), site.datatype(site.input)
    if steps is None or not datatype.is_integer or datatype.bits > steps.datatype.bits:
        return None
    inputs = np.arange(datatype.minimum, datatype.maximum + 1)
    rows = np.unique(np.sort(least_integers(steps.table)), axis=0)
    levels = (steps.bias + steps.scale * np.searchsorted(row, inputs, "right") for row in rows)
    return site.input if all(np.array_equal(found, inputs) for found in levels) else None


@rule("MultiThreshold", phases=Phase.ALGEBRA | Phase.FINISH, rank=340)
def merge_thresholds(site: Site) -> Outcome:
    """Two MultiThresholds in a row become one."""
    maker = site.feeder(site.input, "MultiThreshold")
    outer, inner = read_steps(site, site.entry), read_steps(site, maker)
    if maker is None or outer is None or inner is None:
        return None
    if min(len(outer.table), len(inner.table)) > 1 and outer.axis != inner.axis:
        return None
    needed = (least_integers(outer.table) - inner.bias) / inner.scale
    needed = np.ceil(needed.clip(0, inner.length + 1)).astype(np.intp)
    bounded = np.pad(np.sort(inner.table), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    table = np.take_along_axis(bounded, needed, axis=1)
    merged = outer._replace(table=table, axis=(outer if len(outer.table) > 1 else inner).axis)
    return merged.emit(site, maker.node.inputs[0], site.entry)


@rule("MultiThreshold", phases=Phase.ALGEBRA, rank=350, finn="MoveMaxPoolPastMultiThreshold")
def threshold_before_max_pool(site: Site) -> Outcome:
    """Thresholds move before a max pool, which then works on few bits."""
    steps, pool = read_steps(site, site.entry), site.feeder(site.input, *MAX_POOLS)
    if steps is None or pool is None or len(pool.node.outputs) > 1:
        return None
    axis = 3 if pool.kind == "MaxPoolNHWC" else 1
    if len(steps.table) > 1 and steps.axis != axis:
        return None
    source = pool.node.inputs[0]
    if site.is_integer(source) and site.datatype(source).bits <= steps.datatype.bits:
        return None
    return site.again(pool, steps._replace(axis=axis).emit(site, source, site.entry))


@rule("MultiThreshold", phases=Phase.FINISH, rank=550, finn="RoundAndClipThresholds")
def round_thresholds(site: Site) -> Outcome:
    """Thresholds on integers are rounded up and sorted."""
    steps = read_steps(site, site.entry)
    if steps is None or not site.is_integer(site.input):
        return None
    low, high = value_range(site, site.input)
    if (low < INT32.minimum or high >= LARGEST_INT32) and np.abs(steps.table).max() > LARGEST_INT32:
        return None
    datatype = site.datatype(site.input)
    table = np.sort(least_integers(steps.table.clip(INT32.minimum, LARGEST_INT32)))
    if np.array_equal(table, steps.table) and site.is_integer(site.operand(1)):
        return None
    nominal = narrowest(datatype.minimum, datatype.maximum)
    held_in = type_of(table, nominal)
    return steps._replace(table=table).emit(site, site.input, site.entry, held_in)
