"""Rules that remove what does not change the ranking of scores before a TopK."""

import numpy as np

from stitchboard.model.ir.datatypes import EXACT_LIMIT
from stitchboard.model.ops.ranges import narrowest, with_constants
from stitchboard.passes.lowering.algebra import affine_before, scaled, shifted
from stitchboard.passes.lowering.layers import channelwise, refuse_used_scores
from stitchboard.passes.lowering.linear_form import linear_form
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.moves import stuck

_WIDEST_SCORE = 2**52  # float64, in which ranges are worked out, holds every integer up to here


@rule("TopK", "ArgMax", phases=Phase.ALGEBRA, rank=240, finn="AbsorbScalarMulAddIntoTopK")
def drop_before_topk(site: Site) -> Outcome:
    """A positive Mul or an Add that is alike for all scores goes, if only the labels are used."""
    affine, node = affine_before(site, site.input), site.node
    if affine is None:
        return None
    refuse_used_scores(site)
    if affine.constant.shape[node.get("axis", -1 if site.entry.kind == "TopK" else 0)] > 1:
        what = "scale" if affine.is_mul else "bias"
        raise stuck(site, affine, f"has a {what} for each class")
    if affine.is_mul and (affine.constant <= 0).any():
        raise stuck(site, affine, "has a scale that is not positive")
    return {node.outputs[-1]: site.again_many(site.entry, affine.source)[-1]}


@rule("TopK", "ArgMax", phases=Phase.ALGEBRA, rank=250)
def drop_softmax(site: Site) -> Outcome:
    """A Softmax goes if only the best label is used. Further down, underflow would make ties."""
    node, softmax = site.node, site.feeder(site.input, "Softmax", "LogSoftmax")
    is_top_k, labels = site.entry.kind == "TopK", node.outputs[-1]
    if softmax is None or len(site.shape(site.input)) != 2 or site.shape(labels)[1:] != (1,):
        return None
    if {softmax.node.get("axis", -1), node.get("axis", -is_top_k)} - {1, -1}:
        return None
    if not node.get("largest", 1) or (is_top_k and site.network.is_used(site.output)):
        return None
    return {labels: site.again_many(site.entry, softmax.node.inputs[0])[-1]}


@rule("TopK", "ArgMax", phases=Phase.FALLBACKS, rank=420)
def rank_class_bias(site: Site) -> Outcome:
    """Integer scores with a scale and a real bias for each class become integers that rank alike:
    the whole part of each bias is added, and the order of the fractions breaks the ties."""
    add, node = affine_before(site, site.input, "Add"), site.node
    if add is None or site.is_integer(site.input):
        return None
    mul = affine_before(site, add.source, "Mul")
    source, scale = (mul.source, mul.constant) if mul else (add.source, np.ones(()))
    if not site.is_integer(source) or scale.size > 1 or scale.item() <= 0:
        return None
    if site.entry.kind == "TopK" and site.network.is_used(site.output):
        return None
    bias = add.constant / scale
    bias = np.where(np.isclose(bias, np.rint(bias), 1e-6, 0), np.rint(bias), bias)  # quantised
    fractions, order = np.unique(bias % 1, return_inverse=True)
    offsets = np.floor(bias) * fractions.size + order.reshape(bias.shape)
    reach = max(map(abs, value_range(site, source))) * fractions.size + np.abs(offsets).max()
    if reach > EXACT_LIMIT:
        return None
    scores = shifted(site, scaled(site, source, fractions.size), offsets)
    return {node.outputs[-1]: site.again_many(site.entry, scores)[-1]}


@rule("TopK", "ArgMax", phases=Phase.LAYERS, rank=665)
def scale_class_scores(site: Site) -> Outcome:
    """A scale and a bias for each class become ChannelwiseOps. A common power of two makes whole
    numbers of them, with all 24 bits of the largest scale, so they rank as finely as float32."""
    source, scale, bias = linear_form(site, site.input)
    if site.is_integer(site.input) or not site.is_integer(source) or not scale.any():
        return None
    if scale.ndim != 2 or len(scale) > 1 or len(bias) > 1:
        return None
    refuse_used_scores(site)
    power = EXACT_LIMIT / 2.0 ** np.frexp(np.abs(scale).max())[1]
    factors, offsets = (np.rint(v * power).astype(np.float32).astype(float) for v in (scale, bias))
    bounds = value_range(site, source)
    if max(map(abs, bounds)) * EXACT_LIMIT + np.abs(offsets).max() > _WIDEST_SCORE:
        raise Blocked("its scores would need more than 52 bits. Put a quantiser before it")
    common = np.gcd.reduce(np.append(factors, offsets).astype(np.int64))
    for name, function, values in (("mul", np.multiply, factors), ("add", np.add, offsets)):
        if (values / common != function.identity).any():
            bounds = with_constants(function, bounds, values / common)
            source = channelwise(site, source, name, values / common, narrowest(*bounds))
    return {site.node.outputs[-1]: site.again_many(site.entry, source)[-1]}
