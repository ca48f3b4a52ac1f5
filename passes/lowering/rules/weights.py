"""Quantised constants become typed integers, and layers lose their biases."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.qonnx.quantisers import (
    INTEGER_QUANTISERS,
    BipolarQuant,
    IntQuant,
    Quantiser,
)
from stitchboard.model.ops.standard.annotations import element_datatype
from stitchboard.model.ops.standard.linear_quantisers import as_operand
from stitchboard.passes.lowering.algebra import (
    LARGEST_RATIO,
    aligned,
    along,
    is_whole,
    nearly_whole,
    read_view,
    reshaped,
    scaled,
    transposed,
    type_of,
    varying_axes,
)
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule

_ARITHMETIC = {"Mul": np.multiply, "Div": np.divide, "Add": np.add, "Sub": np.subtract}
_LONGEST_CHAIN = 16


class Quantised(NamedTuple):
    levels: Array
    scale: Array  # an operand of the levels
    datatype: DataType


def linear_operands(site: Site, entry: NetworkNode) -> tuple[Array, Array] | None:
    """The scale and zero point of a QuantizeLinear or DequantizeLinear, if they are stored."""
    source, *names = (*entry.node.inputs, "")[:3]
    scale, zero_point = (site.values(name) if name else np.zeros(()) for name in names)
    if scale is None or zero_point is None:
        return None
    shape = site.shape(source)
    scale, zero_point = (as_operand(entry.node, item, shape) for item in (scale, zero_point))
    return aligned(scale, len(shape)), aligned(zero_point, len(shape))


def whole_multiples(scales: Array, axes: tuple[int, ...]) -> tuple[Array, Array] | None:
    """The scales as whole numbers, and their unit: the smallest along these axes."""
    unit = np.abs(scales).min(axes, keepdims=True)
    ratios = nearly_whole(scales / unit, LARGEST_RATIO)
    return None if ratios is None else (ratios, unit)


def computed(site: Site, tensor: str, depth: int = 0) -> Array | None:
    """The values of a constant, also if quantisers, views and arithmetic make it."""
    stored, entry = site.values(tensor), site.network.producer(tensor)
    if stored is not None or entry is None or not entry.kind or depth > _LONGEST_CHAIN:
        return stored
    if not site.facts(tensor).constant:
        return None
    found = [computed(site, name, depth + 1) for name in entry.node.inputs]
    inputs = [item.astype(np.float32) for item in found if item is not None]
    if len(inputs) < len(found):
        return None
    if view := read_view(site, entry):
        return view.of(inputs[0])
    if entry.kind == "DequantizeLinear" and (operands := linear_operands(site, entry)):
        return np.asarray((inputs[0] - operands[1]) * operands[0], np.float32)
    if entry.kind in _ARITHMETIC:
        return np.asarray(_ARITHMETIC[entry.kind](*inputs))
    return np.asarray(entry.op.run(inputs)[0]) if isinstance(entry.op, Quantiser) else None


def parameter(site: Site, tensor: str) -> Array | None:
    """The `computed` values, but with a quantiser's levels times its scale in float64: a bias
    that is a multiple of the sums' scale must keep their ties exact."""
    try:
        found = quantised(site, tensor)
    except Blocked:
        found = None
    return computed(site, tensor) if found is None else np.asarray(found.levels * found.scale)


def quantised(site: Site, tensor: str, depth: int = 0) -> Quantised | None:
    entry = site.network.producer(tensor)
    if entry is None or not site.facts(tensor).constant or depth > _LONGEST_CHAIN:
        return None
    if entry.kind in INTEGER_QUANTISERS:
        return _levels(site, entry)
    if entry.kind == "DequantizeLinear":
        return _stored_levels(site, entry)
    view, inputs = read_view(site, entry), entry.node.inputs
    if view is not None and (inner := quantised(site, inputs[0], depth + 1)):
        return Quantised(view.of(inner.levels), view.carry(inner.scale), inner.datatype)
    for source, other in {"Mul": (inputs, inputs[::-1]), "Div": (inputs,)}.get(entry.kind, ()):
        factor = site.values(other)
        if factor is None or site.shape(source) != site.shape(tensor):
            continue
        if inner := quantised(site, source, depth + 1):
            factor = aligned(factor, inner.levels.ndim)
            return inner._replace(scale=_ARITHMETIC[entry.kind](inner.scale, factor))
    return None


def _levels(site: Site, entry: NetworkNode) -> Quantised | None:
    op, inputs = entry.op, entry.node.inputs
    values, scale = computed(site, entry.node.outputs[0]), computed(site, inputs[1])
    if values is None or scale is None or not isinstance(op, IntQuant | BipolarQuant):
        return None
    zero_point = computed(site, inputs[2]) if isinstance(op, IntQuant) else None
    if zero_point is not None and not is_whole(zero_point):
        raise Blocked(
            f"the zero point of its weights, in {site.network.label(entry)}, is not a whole "
            "number. Round it, or export them with symmetric quantisation"
        )
    nominal = op.levels([site.facts(name) for name in inputs]) or BIPOLAR
    return _typed(np.rint(values / scale), scale, nominal)


def _stored_levels(site: Site, entry: NetworkNode) -> Quantised | None:
    """The levels of a DequantizeLinear, from the integers that it reads."""
    source = entry.node.inputs[0]
    stored, operands = site.values(source), linear_operands(site, entry)
    nominal = element_datatype(site.facts(source).type.element)
    if stored is None or operands is None or nominal is None:
        return None
    nominal = site.datatype(source) if site.is_integer(source) else nominal
    return _typed(stored - operands[1], operands[0], nominal)


def _typed(levels: Array, scale: Array, nominal: DataType) -> Quantised:
    if not is_whole(levels):
        raise Blocked("its weights are too wide to be stored exactly in float32")
    levels = levels.astype(np.float32) + np.float32(0)  # no -0
    return Quantised(levels, aligned(scale, levels.ndim), type_of(levels, nominal))


def scaled_by_output(weights: Quantised, axis: int) -> Quantised:
    """The same weights, with a scale that varies only along the axis of the outputs."""
    if not (summed := varying_axes(weights.scale) - {axis}):
        return weights
    if (found := whole_multiples(weights.scale, tuple(summed))) is None:
        raise Blocked(
            "the scales of its weights within an output channel are not whole multiples of the "
            "smallest. Export them with one scale for each output channel"
        )
    return _typed(weights.levels * found[0], found[1], weights.datatype)


@rule(
    "MatMul",
    "Conv",
    phases=Phase.IMPORT,
    rank=120,
    finn="FoldQuantWeights FoldTransposeIntoQuantInit",
)
def integer_weights(site: Site) -> Outcome:
    """Quantised weights become typed integers, less any zero point, and their scale a Mul after
    the layer. Scales within one sum may be whole multiples of the smallest."""
    weights = None if site.operand(2) else quantised(site, site.operand(1))
    if weights is None or (site.entry.kind == "MatMul" and weights.levels.ndim != 2):
        return None
    is_conv = site.entry.kind == "Conv"
    weights = scaled_by_output(weights, 0 if is_conv else 1)
    sums = site.again(site.entry, site.input, site.constant(weights.levels, weights.datatype))
    return scaled(site, sums, along(weights.scale, 1 if is_conv else -1, len(site.shape(sums))))


@rule("MatMul", "Conv", "Mul", "Add", phases=Phase.ALGEBRA | Phase.FINISH, rank=160)
def type_whole_constant(site: Site) -> Outcome:
    """A constant of whole numbers that acts on integers gets a datatype."""
    for port in (1, 0) if site.entry.kind in _ARITHMETIC else (1,):
        inputs = list(site.node.inputs)
        if site.is_integer(inputs[1 - port]) and not site.is_integer(inputs[port]):
            values = site.values(inputs[port])
            if values is not None and is_whole(values):
                preferred = () if site.entry.kind in _ARITHMETIC else (BIPOLAR,)
                inputs[port] = site.constant(values, type_of(values, *preferred))
                return site.again(site.entry, *inputs)
    return None


@rule(*_ARITHMETIC, "BatchNormalization", *INTEGER_QUANTISERS, phases=Phase.IMPORT, rank=130)
def fold_parameters(site: Site) -> Outcome:
    """A bias or scale that a quantiser computes from constants is stored as its values."""
    if site.facts(site.output).constant:
        return None
    inputs = list(site.node.inputs)
    for port, name in enumerate(inputs):
        if site.values(name) is None and (values := parameter(site, name)) is not None:
            inputs[port] = site.constant(values)
    return None if tuple(inputs) == site.node.inputs else site.again(site.entry, *inputs)


@rule("Gemm", phases=Phase.IMPORT, rank=30, finn="GemmToMatMul")
def gemm_to_matmul(site: Site) -> Outcome:
    """Gemm becomes a MatMul, a Mul and an Add."""
    operands = [
        _permuted(site, name, (1, 0)) if site.node.get(flag) else name
        for name, flag in zip(site.node.inputs, ("transA", "transB"), strict=False)
    ]
    product = site.emit("MatMul", *operands, heir_of=site.entry)
    product = scaled(site, product, site.node.get("alpha", 1.0))
    if not (bias := site.operand(2)):
        return product
    beta, values = site.node.get("beta", 1.0), parameter(site, bias)
    bias = scaled(site, bias, beta) if values is None else site.constant(values * beta)
    return site.emit("Add", product, bias)


@rule("Conv", phases=Phase.IMPORT | Phase.ALGEBRA, rank=110, finn="ExtractBiasFromConv")
def extract_conv_bias(site: Site) -> Outcome:
    """The bias of a Conv becomes an Add after it."""
    if not (bias := site.operand(2)):
        return None
    shape = (1, *site.shape(bias), *(1,) * (len(site.shape(site.output)) - 2))
    values = parameter(site, bias)
    bias = reshaped(site, bias, shape) if values is None else site.constant(values.reshape(shape))
    attributes = {item.name: item.value for item in site.node.attributes}
    sums = site.emit("Conv", *site.node.inputs[:2], heir_of=site.entry, **attributes)
    return site.emit("Add", sums, bias)


@rule(
    "ChannelsLastConv",
    "ChannelsLastMaxPool",
    "ChannelsLastBatchNormalization",
    phases=Phase.IMPORT,
    rank=20,
)
def unwrap_channels_last(site: Site) -> Outcome:
    """One of QONNX's channels-last ops becomes the standard op between two Transposes."""
    rank = len(site.shape(site.input))
    first, last = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    inputs = [
        _permuted(site, name, first) if len(site.shape(name)) == rank else name
        for name in site.node.inputs
    ]
    attributes = {item.name: item.value for item in site.node.attributes}
    result = site.emit(site.node.op_type, *inputs, heir_of=site.entry, **attributes)
    return transposed(site, result, last)


def _permuted(site: Site, tensor: str, perm: tuple[int, ...]) -> str:
    values = site.values(tensor)
    if values is None:
        return transposed(site, tensor, perm)
    return site.constant(values.transpose(perm), site.datatype(tensor))
