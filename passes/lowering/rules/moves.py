"""Scales and biases move down the graph, towards thresholds that can absorb them."""

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.qonnx.spatial import Im2Col
from stitchboard.passes.lowering.algebra import (
    VIEWS,
    Affine,
    affine_before,
    along,
    compacted,
    nearly_whole,
    read_view,
    read_window,
    read_zero_padding,
    scaled,
    shifted,
    varying_axes,
)
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule

MAX_POOLS = ("MaxPool", "MaxPoolNHWC", "GlobalMaxPool")
_AVERAGES = ("AveragePool", "GlobalAveragePool")


def stuck(site: Site, affine: Affine, fault: str, advice: str = "") -> Blocked:
    return Blocked(
        f"the {affine.entry.kind} before it {fault} and cannot pass this {site.node.op_type}"
        + (f". {advice}" if advice else "")
    )


def _per_channel(site: Site, affine: Affine, axis: int) -> Array:
    """One value for each channel of the node's input."""
    shape = site.shape(site.input)
    if varying_axes(affine.constant) - {axis % len(shape)}:
        raise stuck(site, affine, "varies within a channel")
    return np.broadcast_to(affine.constant.reshape(-1), shape[axis])


def _channel_scale(site: Site, affine: Affine) -> Blocked:
    advice = "Put a quantiser with one scale for the whole tensor right before this layer"
    return stuck(site, affine, "has a scale for each channel", advice)


def _padding(site: Site, affine: Affine) -> Blocked:
    advice = "Put a quantiser between them, or remove the padding"
    return stuck(site, affine, "would have to shift the padding too,", advice)


@rule(
    *VIEWS,
    phases=Phase.ALGEBRA,
    rank=180,
    finn="MoveScalarLinearPastInvariants MoveTransposePastScalarMul MoveFlattenPastAffine",
)
def move_past_view(site: Site) -> Outcome:
    """A Mul or Add moves past a Transpose, Reshape, Flatten, Squeeze or Unsqueeze."""
    affine, view = affine_before(site, site.input), read_view(site, site.entry)
    if affine is None or view is None:
        return None
    if site.is_integer(site.input) and site.output in site.network.pinned:
        return None  # nothing follows that could absorb it, and here it can be a hardware layer
    return affine.emit(site, site.again(site.entry, affine.source), view.carry(affine.constant))


@rule(
    "MatMul", phases=Phase.ALGEBRA, rank=190, finn="MoveScalarMulPastMatMul MoveScalarAddPastMatMul"
)
def move_past_matmul(site: Site) -> Outcome:
    """(x·a)W becomes (xW)·a if a is alike for all terms of a sum; (x + b)W becomes xW + bW."""
    affine, weights = affine_before(site, site.input), site.values(site.operand(1))
    if affine is None or weights is None or weights.ndim != 2:
        return None
    constant = affine.constant
    if not affine.is_mul:
        constant = np.broadcast_to(constant, (*constant.shape[:-1], len(weights))) @ weights
    elif constant.shape[-1] > 1:  # each sum of a depthwise layer sees one channel only
        factors, is_term = _per_channel(site, affine, -1), weights != 0
        chosen = factors[is_term.argmax(axis=0)]
        if (is_term & (factors[:, None] != chosen)).any():
            raise _channel_scale(site, affine)
        constant = along(chosen, -1, constant.ndim)
    return affine.emit(site, site.again(site.entry, affine.source), constant)


@rule(
    "Conv",
    phases=Phase.ALGEBRA,
    rank=200,
    finn="MoveScalarMulPastConv MoveMulPastDWConv MoveAddPastConv",
)
def move_past_conv(site: Site) -> Outcome:
    """A Mul moves past a Conv if it is alike within each group; an Add, if there is no padding."""
    affine, weights = affine_before(site, site.input), site.values(site.operand(1))
    if affine is None or weights is None or site.operand(2):
        return None
    groups = site.node.get("group", 1)
    by_group = _per_channel(site, affine, 1).reshape(groups, -1)
    by_filter = by_group.repeat(len(weights) // groups, axis=0)
    if affine.is_mul and compacted(by_group).shape[1] > 1:
        raise _channel_scale(site, affine)
    if affine.is_mul:
        constant = by_filter[:, 0]
    elif any(read_window(site, site.entry).pads):
        raise _padding(site, affine)
    else:
        constant = (weights.reshape(*by_filter.shape, -1).sum(2, np.float64) * by_filter).sum(1)
    return affine.emit(
        site, site.again(site.entry, affine.source), along(constant, 1, weights.ndim)
    )


@rule("Conv", phases=Phase.ALGEBRA, rank=210)
def factor_out_offset(site: Site) -> Outcome:
    """Before a padded Conv, x·a + b becomes (x + b/a)·a if b/a is whole, and the Mul moves on."""
    add = affine_before(site, site.input, "Add")
    mul = add and affine_before(site, add.source, "Mul")
    if add is None or mul is None or mul.constant.size > 1 or site.operand(2):
        return None
    if not site.is_integer(mul.source) or not any(read_window(site, site.entry).pads):
        return None
    if (offset := nearly_whole(add.constant / mul.constant)) is None:
        return None
    return mul.emit(site, site.again(site.entry, shifted(site, mul.source, offset)))


@rule("Im2Col", "Pad", phases=Phase.ALGEBRA, rank=220)
def move_past_window(site: Site) -> Outcome:
    """A Mul moves past an Im2Col or a zero Pad; an Add, only where nothing is padded."""
    affine, op = affine_before(site, site.input), site.entry.op
    if affine is None:
        return None
    if isinstance(op, Im2Col):
        pads = None if op.pad_value else op.window.pads
        channels = _per_channel(site, affine, -1)
        constant = along(np.resize(channels, site.shape(site.output)[-1]), -1, 4)
    else:
        pads, constant = read_zero_padding(site, site.entry), affine.constant
        if pads and any(any(pads[axis :: constant.ndim]) for axis in varying_axes(constant)):
            return None
    if pads is None:
        return None
    if any(pads) and not affine.is_mul:
        raise _padding(site, affine)
    return affine.emit(site, site.again(site.entry, affine.source), constant)


@rule(*MAX_POOLS, *_AVERAGES, phases=Phase.ALGEBRA, rank=230, finn="MoveMulPastMaxPool")
def move_past_pool(site: Site) -> Outcome:
    """A Mul or Add for each channel moves past a pool. A negative scale cannot pass a maximum."""
    affine = affine_before(site, site.input)
    if affine is None or len(site.node.outputs) > 1:
        return None
    _per_channel(site, affine, -1 if site.entry.kind == "MaxPoolNHWC" else 1)
    if site.entry.kind in MAX_POOLS and affine.is_mul and (affine.constant < 0).any():
        raise stuck(site, affine, "has a negative scale, which turns maxima into minima,")
    counts_padding = site.node.get("count_include_pad") and any(read_window(site, site.entry).pads)
    if counts_padding and not affine.is_mul:
        raise _padding(site, affine)
    return affine.emit(site, site.again(site.entry, affine.source))


@rule(*MAX_POOLS, phases=Phase.FALLBACKS, rank=400)
def split_sign_at_pool(site: Site) -> Outcome:
    """Of a negative scale on integers, the sign stays before a max pool and the rest moves on."""
    mul = affine_before(site, site.input, "Mul")
    if mul is None or not site.is_integer(mul.source) or len(site.node.outputs) > 1:
        return None
    if (mul.constant >= 0).all() or (np.abs(mul.constant) == 1).all():
        return None
    _per_channel(site, mul, -1 if site.entry.kind == "MaxPoolNHWC" else 1)
    signed = scaled(site, mul.source, np.where(mul.constant < 0, -1.0, 1.0))
    return mul.emit(site, site.again(site.entry, signed), np.abs(mul.constant))


@rule("Relu", phases=Phase.FALLBACKS, rank=410)
def move_past_relu(site: Site) -> Outcome:
    """A positive Mul of integers moves past a Relu that no quantiser follows."""
    mul = affine_before(site, site.input, "Mul")
    if mul is None or not site.is_integer(mul.source) or (mul.constant < 0).any():
        return None
    rectified = site.declare(site.again(site.entry, mul.source), site.datatype(mul.source))
    return mul.emit(site, rectified) if site.datatype(rectified).holds_value(0) else None
