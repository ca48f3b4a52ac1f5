"""Products of two streams, as in squeeze-and-excite, and absolute differences."""

from math import prod

import numpy as np

from stitchboard.model.ir.datatypes import EXACT_LIMIT
from stitchboard.model.ir.value_types import broadcast
from stitchboard.model.ops.ranges import magnitude_of, narrowest, product_of
from stitchboard.passes.lowering.algebra import (
    View,
    aligned,
    reshaped,
    scaled,
    view_before,
)
from stitchboard.passes.lowering.layers import elementwise, stream_type
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.selections import scaled_integers


def _has_only_streams(site: Site) -> bool:
    return not any(site.facts(name).constant for name in site.node.inputs)


@rule("Mul", phases=Phase.IMPORT | Phase.ALGEBRA, rank=15)
def drop_expand(site: Site) -> Outcome:
    """An Expand before a Mul goes, if the Mul broadcasts to the same shape by itself."""
    for port, name in enumerate(site.node.inputs):
        maker, inputs = site.network.producer(name), list(site.node.inputs)
        if maker is not None and maker.kind == "Expand":
            inputs[port] = maker.node.inputs[0]
            if broadcast(*map(site.shape, inputs)) == site.shape(site.output):
                return site.again(site.entry, *inputs)
    return None


@rule("Mul", "Abs", phases=Phase.ALGEBRA, rank=275, finn="MoveLinearPastEltwiseMul")
def move_scale_past_product(site: Site) -> Outcome:
    """For integers x and y, (x·a)·(y·b) becomes (x·y)·ab, and |x·a| becomes |x|·|a|."""
    if not _has_only_streams(site):
        return None
    factors = [found for name in site.node.inputs if (found := scaled_integers(site, name))]
    sources = tuple(source for source, _ in factors)
    if len(sources) < len(site.node.inputs) or sources == site.node.inputs:
        return None
    rank = len(site.shape(site.output))
    scale = np.asarray(prod(aligned(factor, rank) for _, factor in factors))
    scale = np.abs(scale) if site.entry.kind == "Abs" else scale
    return scaled(site, site.again(site.entry, *sources), scale)


@rule("Mul", "Abs", phases=Phase.LAYOUT, rank=505)
def move_view_past_product(site: Site) -> Outcome:
    """A Transpose to channels-first moves past an Abs, or a product of two integer streams."""
    shape = site.shape(site.output)
    if not _has_only_streams(site) or not all(map(site.is_integer, site.node.inputs)):
        return None
    for name in site.node.inputs:
        found = view_before(site, name)
        if found is None or not (view := found[0]).leaves_image:
            continue
        if view.perm and len(view.after) == len(shape):
            return _in_view(site, View.transposing(shape, view.inverse.perm or ()))
        if view.after == shape:
            return _in_view(site, view.inverse)
    return None


def _in_view(site: Site, view: View) -> str | None:
    """The same op on inputs that have gone through `view`, and then the way back."""
    sources = []
    for name in site.node.inputs:
        own = ((1,) * len(view.before) + site.shape(name))[-len(view.before) :]
        if view.perm:
            sources.append(View.transposing(own, view.perm).emit(site, reshaped(site, name, own)))
            continue
        places = view.carry(np.arange(prod(own)).reshape(own))
        if places.size != prod(own):
            return None  # the reshape merges an axis that is broadcast with one that is not
        sources.append(reshaped(site, name, places.shape))
    return view.inverse.emit(site, site.again(site.entry, *sources))


@rule("Mul", phases=Phase.LAYERS, rank=655, finn="InferElementwiseBinaryOperation")
def make_multiplier(site: Site) -> Outcome:
    """A Mul of two integer streams becomes ElementwiseMul. Either may be broadcast."""
    if not _has_only_streams(site):
        return None
    for name in site.node.inputs:
        stream_type(site, name)
    low, high = product_of(*(value_range(site, name) for name in site.node.inputs))
    if max(-low, high) > EXACT_LIMIT:
        raise Blocked("its products may need more than 24 bits. Quantise its inputs to fewer bits")
    one, other = site.node.inputs
    return elementwise(site, "Mul", one, other, narrowest(low, high))


@rule("Abs", phases=Phase.LAYERS, rank=656)
def make_abs_diff(site: Site) -> Outcome:
    """An Abs joins the Sub of two streams before it, as AbsDiff. Alone, it is an AbsDiff from 0."""
    stream_type(site, site.input)
    maker = site.feeder(site.input, "StreamingEltwise")
    if maker is not None and maker.node.get("eltwiseOp") == "Sub":
        return site.again(maker, eltwiseOp="AbsDiff")
    bounds = value_range(site, site.input)
    if bounds[0] >= 0:
        return site.input
    return elementwise(site, "AbsDiff", site.input, 0, narrowest(*magnitude_of(bounds)))
