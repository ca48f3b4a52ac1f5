"""Pools become sums or shifts of integers, with the channels last."""

from dataclasses import replace
from math import prod

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, product_type
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.kernels import sum_bits
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.ops.qonnx.quantisers import FirstTrunc, Trunc
from stitchboard.model.ops.qonnx.spatial import QuantAvgPool
from stitchboard.model.ops.ranges import narrowest
from stitchboard.passes.lowering.algebra import (
    TO_FIRST,
    TO_LAST,
    aligned,
    as_2d,
    read_affine,
    read_window,
    reshaped,
    scaled,
    transposed,
    varying_axes,
)
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.convolutions import as_output, channels_last

_AXES_AS_INPUT = 13  # the opset from which ReduceSum takes its axes as a tensor


def reduced_axes(site: Site, entry: NetworkNode) -> set[int] | None:
    node = entry.node
    given = site.values(node.inputs[1]) if any(node.inputs[1:]) else node.get("axes")
    return None if given is None else {int(a) % len(site.shape(node.inputs[0])) for a in given}


def _without_scales(site: Site, tensor: str) -> tuple[str, Array]:
    factor = np.ones(())
    while mul := read_affine(site, site.network.producer(tensor), "Mul"):
        tensor, factor = mul.source, factor * mul.constant
    return tensor, factor


@rule("Trunc", phases=Phase.IMPORT | Phase.ALGEBRA, rank=370, finn="AvgPoolAndTruncToQuantAvgPool")
def truncating_pool(site: Site) -> Outcome:
    """An average pool of scaled integers and a Trunc, in either form, become QuantAvgPool2d."""
    op, (average, after) = site.entry.op, _without_scales(site, site.input)
    pool = site.feeder(average, "AveragePool", "GlobalAveragePool")
    stored = [site.values(name) for name in site.node.inputs[1:]]
    operands = [aligned(item, 4) for item in stored if item is not None and item.ndim <= 4]
    if pool is None or len(operands) < len(stored) or not isinstance(op, Trunc | FirstTrunc):
        return None
    window, (source, before) = read_window(site, pool), _without_scales(site, pool.node.inputs[0])
    (scale, zero_point, input_bits, *_, bits), datatype = operands, site.datatype(source)
    is_square = window.rank == 2 and len({*window.kernel}) == len({*window.strides}) == 1
    if not is_square or any(window.pads) or window.spans != window.kernel or zero_point.any():
        return None
    taps = prod(window.kernel)
    if op.rounding != "FLOOR" or not datatype.is_integer or datatype == BIPOLAR:
        return None
    if varying_axes(before) - {1} or not np.allclose(before * after / taps / scale, 1, 1e-6, 0):
        return None  # the Trunc does not see the plain sum of the integers
    unit = operands[3] if isinstance(op, Trunc) else scale
    shifts = np.rint(np.log2(unit / scale)) if isinstance(op, Trunc) else input_bits - bits
    if np.ptp(shifts) or shifts.min() < 0 or shifts.min() % 1:
        return None
    shift = int(shifts.min())
    width = sum_bits(taps, datatype.bits) - shift
    ends = np.floor(np.array([[datatype.minimum], [datatype.maximum]]) * taps / 2**shift)
    is_clipped = isinstance(op, Trunc) and (op.to_level(ends, bits.reshape(-1)) != ends).any()
    if is_clipped or not 2 <= width <= 32 or datatype.bits > 32:
        return None
    pooled = site.emit(
        "QuantAvgPool2d",
        source,
        domain=GENERAL,
        heir_of=pool,
        kernel=window.kernel[0],
        stride=window.strides[0],
        ibits=datatype.bits,
        obits=width,
        signed=datatype.signed,
        data_layout="NCHW",
    )
    return scaled(site, pooled, unit)


@rule("ReduceMean", phases=Phase.ALGEBRA, rank=360)
def mean_to_pool(site: Site) -> Outcome:
    """A ReduceMean over the image becomes a GlobalAveragePool."""
    rank, axes = len(site.shape(site.input)), reduced_axes(site, site.entry)
    if rank not in (3, 4) or axes not in (set(range(2, rank)), set(range(1, rank - 1))):
        return None
    source = site.input
    if 1 in (axes or ()):
        source = site.emit("Transpose", source, perm=(0, rank - 1, *range(1, rank - 1)))
    pooled = site.emit("GlobalAveragePool", source, heir_of=site.entry)
    return reshaped(site, pooled, site.shape(site.output))


@rule("ReduceMax", phases=Phase.ALGEBRA, rank=362)
def maximum_to_pool(site: Site) -> Outcome:
    """A ReduceMax over sides of the image, or over its channels, becomes a MaxPool."""
    source, axes = site.input, reduced_axes(site, site.entry)
    rank = len(shape := site.shape(source))
    if not axes or 0 in axes or rank > 4 or site.facts(source).constant:
        return None
    if rank > 2 and axes == set(range(1, rank - 1)):  # the sides of a channels-last image
        source = site.emit("Transpose", source, perm=(0, rank - 1, *range(1, rank - 1)))
        kernel = shape[1:-1]
    elif axes == {1}:  # an image of one channel, with a row for each pixel
        vectors = transposed(site, source, TO_LAST) if rank == 4 else source
        image = reshaped(site, vectors, (shape[0], prod(shape[2:]), shape[1], 1))
        source, kernel = transposed(site, image, TO_FIRST), (1, shape[1])
    elif 1 in axes:
        return None
    else:
        kernel = tuple(shape[axis] if axis in axes else 1 for axis in range(2, rank))
    pooled = site.emit("MaxPool", source, kernel_shape=kernel, strides=kernel, heir_of=site.entry)
    return reshaped(site, pooled, site.shape(site.output))


@rule("AveragePool", "GlobalAveragePool", phases=Phase.FALLBACKS, rank=450)
def average_to_sum(site: Site) -> Outcome:
    """An average of integers becomes a Mul after a sum: a ReduceSum over the whole image, or
    else a depthwise Conv with equal weights."""
    if not site.is_integer(site.input):
        return None
    window, shape = read_window(site, site.entry), site.shape(site.input)
    if any(window.pads) and (not site.node.get("count_include_pad") or site.node.get("ceil_mode")):
        raise Blocked("its windows at the border average fewer values. Set count_include_pad=1")
    weight = 1
    if window.kernel == shape[2:] and not any(window.pads):
        image = channels_last(site, site.input)
        if site.network.opset < _AXES_AS_INPUT:
            total = site.emit("ReduceSum", image, axes=(1, 2), heir_of=site.entry)
        else:
            total = site.emit("ReduceSum", image, site.integers(1, 2), heir_of=site.entry)
        total = as_output(site, site.declare(total, product_type([site.datatype(image)])))
    else:
        weight = 2  # FINN would narrow weights of 1 to BINARY, which its VVAU cannot build
        weights = np.full((shape[1], 1, *window.kernel), weight, np.float32)
        total = site.emit(
            "Conv",
            site.input,
            site.constant(weights, narrowest(-weight, weight)),
            heir_of=site.entry,
            group=shape[1],
            kernel_shape=window.kernel,
            strides=window.strides,
            dilations=window.dilations,
            pads=window.pads,
        )
    return scaled(site, total, 1 / (weight * prod(window.kernel)))


@rule(
    "MaxPool",
    "GlobalMaxPool",
    "QuantAvgPool2d",
    phases=Phase.LAYOUT,
    rank=510,
    finn="MakeMaxPoolNHWC ChangeDataLayoutQuantAvgPool2d",
)
def pool_channels_last(site: Site) -> Outcome:
    """A pool of integers becomes its channels-last form, between two Transposes."""
    op = site.entry.op
    if not site.is_integer(site.input) or (isinstance(op, QuantAvgPool) and op.channels_last):
        return None
    image = channels_last(site, site.input)
    if isinstance(op, QuantAvgPool):
        return as_output(site, site.again(site.entry, image, data_layout="NHWC"))
    window = as_2d(read_window(site, site.entry))
    if any(map(site.network.is_used, site.node.outputs[1:])):
        raise Blocked("the positions of its maxima are used, and hardware gives only the values")
    if window.spans != window.kernel:
        raise Blocked("it is dilated, and hardware pools are not")
    # qonnx infers shapes for even padding only. A maximum ignores padding, so any will do that
    # gives as many windows.
    sides = site.shape(image)[1:3]
    even = (replace(window, pads=window.pads[:2] * 2, round_up=up) for up in (False, True))
    window = next((w for w in even if w.positions(sides) == window.positions(sides)), window)
    pooled = site.emit(
        "MaxPoolNHWC",
        image,
        domain=GENERAL,
        heir_of=site.entry,
        kernel_shape=window.kernel,
        strides=window.strides,
        pads=window.pads,
        ceil_mode=window.round_up,
    )
    return as_output(site, pooled)
