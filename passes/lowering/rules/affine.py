"""Arithmetic with constants is brought to one form: a Mul, and then an Add."""

import numpy as np

from stitchboard.model.ops.ranges import is_nominal
from stitchboard.passes.lowering.algebra import (
    affine_before,
    aligned,
    along,
    read_affine,
    scaled,
    shifted,
)
from stitchboard.passes.lowering.rule import Outcome, Phase, Site, rule


@rule(
    "Identity",
    "Dropout",
    "Cast",
    "Mul",
    "Add",
    phases=Phase.IMPORT | Phase.ALGEBRA,
    rank=10,
    finn="RemoveIdentityOps",
)
def drop_identity(site: Site) -> Outcome:
    """A node that changes nothing goes: Identity, Dropout, a Cast to the same type, ×1, +0."""
    if site.entry.kind in ("Mul", "Add"):
        affine = read_affine(site, site.entry)
        return affine.source if affine and (affine.constant == affine.is_mul).all() else None
    if site.operand(2) or any(map(site.network.is_used, site.node.outputs[1:])):
        return None  # a Dropout that may be training, or whose mask is read
    return site.input if site.facts(site.input).type == site.facts(site.output).type else None


@rule("Sub", "Neg", phases=Phase.ALGEBRA, rank=50, finn="ConvertSubToAdd")
def sub_to_add(site: Site) -> Outcome:
    """x - c becomes x + (-c), and c - x becomes x·(-1) + c."""
    if affine := read_affine(site, site.entry, "Sub"):
        return shifted(site, affine.source, -affine.constant)
    source, shape = site.node.inputs[-1], site.shape(site.output)
    first = np.zeros(()) if site.entry.kind == "Neg" else site.values(site.input)
    if first is None or site.facts(source).constant or not shape or site.shape(source) != shape:
        return None
    return shifted(site, scaled(site, source, -1), aligned(first, len(shape)))


@rule("Div", phases=Phase.ALGEBRA, rank=60, finn="ConvertDivToMul")
def div_to_mul(site: Site) -> Outcome:
    """x / c becomes x·(1/c)."""
    affine = read_affine(site, site.entry, "Div")
    if affine is None or not np.isfinite((1 / affine.constant).astype(np.float32)).all():
        return None
    return scaled(site, affine.source, 1 / affine.constant)


@rule("BatchNormalization", phases=Phase.ALGEBRA, rank=70, finn="BatchNormToAffine")
def batch_norm_to_affine(site: Site) -> Outcome:
    """A batch norm becomes a Mul and an Add."""
    stored = [site.values(name) for name in site.node.inputs[1:]]
    known = [item.astype(np.float64) for item in stored if item is not None and item.ndim == 1]
    rank = len(site.shape(site.input))
    if len(known) < 4 or rank < 2 or len(site.node.outputs) > 1 or site.node.get("training_mode"):
        return None
    gain, bias, mean, variance = known
    factor = gain / np.sqrt(variance + site.node.get("epsilon", 1e-5))
    if not np.isfinite(factor).all():
        return None
    product = scaled(site, site.input, along(factor, 1, rank))
    return shifted(site, product, along(bias - mean * factor, 1, rank))


@rule("Mul", "Add", phases=Phase.ALGEBRA, rank=90, finn="CollapseRepeatedMul CollapseRepeatedAdd")
def merge_constants(site: Site) -> Outcome:
    """Two Muls in a row become one, and so do two Adds."""
    outer = read_affine(site, site.entry)
    inner = outer and affine_before(site, outer.source, site.entry.kind)
    if outer is None or inner is None:
        return None
    combine = np.multiply if outer.is_mul else np.add
    return outer.emit(site, inner.source, combine(inner.constant, outer.constant))


@rule("Mul", phases=Phase.ALGEBRA, rank=100, finn="MoveAddPastMul")
def move_add_past_mul(site: Site) -> Outcome:
    """(x + b)·a becomes x·a + a·b. A whole zero point stays with its levels, so that a moves on
    alone, also past padding."""
    mul = read_affine(site, site.entry)
    add = mul and affine_before(site, mul.source, "Add")
    if mul is None or add is None:
        return None
    is_zero_point = site.is_integer(mul.source) and not is_nominal(site.datatype(add.source))
    if is_zero_point and (mul.constant > 0).all() and site.output not in site.network.pinned:
        return None
    return add.emit(site, mul.emit(site, add.source), add.constant * mul.constant)
