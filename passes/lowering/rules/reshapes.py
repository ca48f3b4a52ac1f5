"""Reshapes between layers: a stream changes its shape freely, but never its order."""

from collections.abc import Sequence

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.algebra import (
    TO_FIRST,
    VIEWS,
    read_affine,
    read_view,
    reshaped,
    scaled,
    shifted,
    varying_axes,
    view_before,
)
from stitchboard.passes.lowering.layers import layer
from stitchboard.passes.lowering.linear_form import linear_form
from stitchboard.passes.lowering.network import NetworkNode, is_layer
from stitchboard.passes.lowering.rule import Outcome, Phase, Site, rule
from stitchboard.passes.lowering.threshold_steps import read_steps

_LONGEST_CHAIN = 16
_BECOME_LAYERS = (
    "MatMul", "XnorPopcountMatMul", "MultiThreshold", "MaxPoolNHWC", "ReduceSum", "TopK",
)  # fmt: skip


def follows_layer(site: Site, tensor: str, in_any_order: bool = False) -> bool:
    """Whether it holds the stream of a hardware layer, in any shape."""
    entry = site.network.producer(tensor)
    while entry and (view := read_view(site, entry)) and (in_any_order or view.keeps_order):
        entry = site.network.producer(entry.node.inputs[0])
    return is_layer(entry)


def leads_to_layer(site: Site, tensor: str) -> bool:
    """Whether a hardware layer, or what is sure to become one, is computed from it."""
    pending, seen = [tensor], {tensor}
    while pending:
        for reader in site.network.readers(pending.pop()):
            if reader.kind in _BECOME_LAYERS or is_layer(reader):
                return True
            pending += set(reader.node.outputs) - seen
            seen.update(reader.node.outputs)
    return False


def restreamed(
    site: Site, tensor: str, shape: Sequence[int], heir: NetworkNode | None = None
) -> str:
    """The stream in another shape."""
    if earlier := site.feeder(tensor, "ReshapeLayer"):
        tensor = earlier.node.inputs[0]
    if site.shape(tensor) == tuple(shape):
        return tensor
    sizes = {"inp_shape": site.shape(tensor), "out_shape": shape}
    return layer(site, "Reshape", tensor, heir_of=heir, PE=1, dtype=site.datatype(tensor), **sizes)


def reordered(site: Site, tensor: str, order: Array, depth: int = 0) -> str | None:
    """The tensor with its last axis in this order, if the product that makes it can give that."""
    entry, last = site.network.producer(tensor), len(site.shape(tensor)) - 1
    if entry is None or site.network.is_shared(tensor) or depth > _LONGEST_CHAIN:
        return None
    inputs = entry.node.inputs
    if entry.kind in ("MatMul", "XnorPopcountMatMul"):
        if (weights := site.values(inputs[1])) is None or weights.ndim != 2:
            return None
        matrix = site.constant(weights[:, order], site.datatype(inputs[1]))
        return site.again(entry, inputs[0], matrix)
    steps, affine = read_steps(site, entry), read_affine(site, entry)
    is_table = entry.kind == "Gather" and len(site.shape(inputs[0])) == 1
    if not (steps or affine or is_table or entry.kind == "Cast"):
        return None
    source = reordered(site, affine.source if affine else inputs[is_table], order, depth + 1)
    if source is None:
        return None
    if affine:
        constant = affine.constant
        return affine.emit(site, source, constant[..., order] if constant.shape[-1] > 1 else None)
    if steps:
        if steps.axis == last and len(steps.table) > 1:
            steps = steps._replace(table=steps.table[order])
        return steps.emit(site, source, entry, site.datatype(inputs[1]))
    return site.declare(site.again(entry, *inputs[:is_table], source), site.datatype(tensor))


@rule("MultiThreshold", phases=Phase.ALGEBRA, rank=295)
def threshold_before_reshape(site: Site) -> Outcome:
    """Thresholds move before a dense layer's reshape to an image, with the scales and biases of
    its outputs. After it, those vary within a channel."""
    steps, (source, scale, bias) = read_steps(site, site.entry), linear_form(site, site.input)
    found = view_before(site, source)
    if steps is None or found is None or len(found[0].before) != 2:
        return None
    axes = varying_axes(scale) | varying_axes(bias)
    (view, vectors), moved = found, steps.through(found[0].inverse)
    if moved is None or axes <= {steps.axis} or len(view.after) < 3:
        return None
    site.take(site.input)
    scale, bias = map(view.inverse.carry, (scale, bias))
    sums = shifted(site, scaled(site, vectors, scale), bias)
    return view.emit(site, moved.emit(site, sums, site.entry))


@rule("Transpose", phases=Phase.LAYOUT, rank=495)
def transpose_into_columns(site: Site) -> Outcome:
    """A Transpose after a dense layer and a reshape goes: the columns of the weights, and the
    thresholds, are reordered."""
    outer, found = read_view(site, site.entry), view_before(site, site.input)
    if outer is None or outer.perm == TO_FIRST or outer.keeps_order:
        return None
    if found is None or found[0].perm or site.network.is_shared(site.input):
        return None
    (inner, source), length = found, found[0].before[-1]
    order = outer.of(inner.positions()).reshape(-1, length)
    if (order != order[0] + length * np.arange(len(order))[:, None]).any():
        return None  # it mixes the vectors with each other
    vectors = reordered(site, source, order[0])
    return vectors and reshaped(site, vectors, outer.after)


@rule(*VIEWS, phases=Phase.FORKS, rank=685, finn="InferReshape")
def make_reshape(site: Site) -> Outcome:
    """Any other view between two layers that keeps the stream's order becomes a Reshape layer."""
    view, network = read_view(site, site.entry), site.network
    if view is None or not view.keeps_order or min(len(view.before), len(view.after)) < 2:
        return None
    if not is_layer(network.producer(site.input)) or not site.is_integer(site.input):
        return None
    feeds_layer = any(map(is_layer, network.readers(site.output)))
    return restreamed(site, site.input, view.after, site.entry) if feeds_layer else None
