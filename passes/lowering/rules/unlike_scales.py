"""Scales that differ where they meet: in a sum of branches, or in the sums of a layer."""

from functools import reduce

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.algebra import affine_before, along, scaled, type_of
from stitchboard.passes.lowering.linear_form import linear_form
from stitchboard.passes.lowering.multipliers import whole_sum
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.weights import whole_multiples
from stitchboard.passes.lowering.threshold_steps import read_steps

_MOST_TERMS = 8


@rule("MultiThreshold", phases=Phase.FALLBACKS, rank=460)
def weigh_branches(site: Site) -> Outcome:
    """Before thresholds, a sum of branches with unrelated scales gets whole multipliers in their
    place. They are proved to give the same level for every input."""
    steps, found = read_steps(site, site.entry), _terms(site, site.input)
    if steps is None or found is None or len(found[0]) < 2:
        return None
    terms, bias = found
    ranges = {name: value_range(site, name) for name in terms}
    names = sorted(terms, key=lambda name: ranges[name][1] - ranges[name][0])
    operands = np.broadcast_arrays(bias, *(terms[name] for name in names))
    steps, biases = steps.column(operands[0], "a scale or bias before it")
    table = steps.after_adding(biases).table
    scales = np.stack([item.reshape(-1) for item in operands[1:]], axis=1)
    sums = []
    for own, row in zip(np.resize(scales, (len(table), len(names))), table, strict=True):
        if (whole := whole_sum(own, [ranges[name] for name in names], row)) is None:
            raise Blocked(
                "the branches of the sum before it have unrelated scales, and too many levels for "
                "whole multipliers of 24 bits. Quantise each branch, and add two at a time"
            )
        sums.append(whole)
    site.take(site.input)
    multipliers, table = map(np.stack, zip(*sums, strict=True))
    weighed = [
        scaled(site, name, along(column, steps.axis, bias.ndim))
        for name, column in zip(names, multipliers.T, strict=True)
    ]
    join = site.network.producer(linear_form(site, site.input).source)
    total = reduce(lambda one, other: site.emit("Add", one, other), weighed[:-1])
    total = site.emit("Add", total, weighed[-1], heir_of=join)
    return steps._replace(table=table).emit(site, total, site.entry)


def _terms(site: Site, tensor: str, depth: int = 0) -> tuple[dict[str, Array], Array] | None:
    """The tensor as a sum: the scale of each integer tensor in it, and a bias."""
    source, scale, bias = linear_form(site, tensor)
    if site.is_integer(source):
        return None if site.facts(source).constant else ({source: scale}, bias)
    join, terms = site.network.producer(source), dict[str, Array]()
    if join is None or join.kind not in ("Add", "Sub") or depth > _MOST_TERMS:
        return None
    for name, sign in zip(join.node.inputs, (1, 1 if join.kind == "Add" else -1), strict=True):
        if site.shape(name) != site.shape(source) or not (found := _terms(site, name, depth + 1)):
            return None
        bias = bias + sign * scale * found[1]
        for term, factor in found[0].items():
            terms[term] = terms.get(term, 0) + sign * scale * factor
    return terms, bias


@rule("MatMul", "Conv", phases=Phase.FALLBACKS, rank=470)
def scales_into_weights(site: Site) -> Outcome:
    """Scales for each input channel that are whole multiples of the smallest, as powers of two
    are, go into wider integer weights. The smallest moves on."""
    mul, name = affine_before(site, site.input, "Mul"), site.operand(1)
    weights, is_conv = site.values(name), site.entry.kind == "Conv"
    if mul is None or weights is None or not site.is_integer(name) or site.operand(2):
        return None
    channels = mul.constant.shape[1 if is_conv else -1]
    if not 1 < channels == mul.constant.size or (not is_conv and weights.ndim != 2):
        return None
    groups = site.node.get("group", 1)
    if (found := whole_multiples(mul.constant.reshape(groups, -1), (1,))) is None:
        return None
    ratios, units = (item.repeat(len(weights) // groups if is_conv else 1, 0) for item in found)
    ratios = ratios.reshape(*ratios.shape, *(1,) * (weights.ndim - 2)) if is_conv else ratios.T
    wider = (weights * ratios).astype(np.float32) + np.float32(0)  # no -0
    sums = site.again(site.entry, mul.source, site.constant(wider, type_of(wider)))
    return mul.emit(site, sums, along(units, 1, mul.constant.ndim))
