"""Forks and joins."""

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.algebra import (
    LARGEST_RATIO,
    VIEWS,
    View,
    affine_before,
    compacted,
    nearly_whole,
    read_affine,
    read_view,
    scaled,
    shifted,
    varying_axes,
    view_before,
)
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule

JOINS = ("Add", "Sub", "Concat")


def is_join(site: Site) -> bool:
    """Whether the node joins computed tensors, none of which is broadcast."""
    inputs, shape = site.node.inputs, site.shape(site.output)
    if any(site.facts(name).constant for name in inputs) or not shape:
        return False
    return site.entry.kind == "Concat" or all(site.shape(name) == shape for name in inputs)


def _branches(site: Site, kind: str) -> tuple[list[str], list[Array]]:
    """The source and the constant of each input's Mul or Add; a neutral one if it has none."""
    neutral = np.full((1,) * len(site.shape(site.output)), float(kind == "Mul"))
    found = [(name, affine_before(site, name, kind)) for name in site.node.inputs]
    return (
        [affine.source if affine else name for name, affine in found],
        [affine.constant if affine else neutral for _, affine in found],
    )


@rule("Mul", "Add", *VIEWS, phases=Phase(0), finn="MoveLinearPastFork MoveTransposePastFork")
def copy_past_fork(site: Site) -> Outcome:
    """Each reader of a Mul, an Add or a view gets its own copy. The passes do this as needed."""
    if not (read_affine(site, site.entry) or read_view(site, site.entry)):
        return None
    uses = site.network.ports_reading(site.output)
    for use in uses[site.output not in site.network.pinned :]:
        site.patch.rewired[use] = site.again(site.entry)
    return {} if site.patch.rewired else None


@rule("Add", "Sub", phases=Phase.ALGEBRA, rank=260)
def move_bias_past_join(site: Site) -> Outcome:
    """(x + b) + y becomes (x + y) + b."""
    if not is_join(site):
        return None
    sources, (one, other) = _branches(site, "Add")
    if tuple(sources) == site.node.inputs:
        return None
    bias = one + other if site.entry.kind == "Add" else one - other
    return shifted(site, site.again(site.entry, *sources), bias)


@rule("Add", "Sub", phases=Phase.ALGEBRA, rank=270, finn="MoveLinearPastEltwiseAdd")
def move_scale_past_join(site: Site) -> Outcome:
    """x·a + y·a becomes (x + y)·a. One scale may be a whole multiple of the other."""
    if not is_join(site):
        return None
    sources, factors = _branches(site, "Mul")
    common = compacted(np.minimum(*map(np.abs, factors)))
    ratios = [factor / common for factor in factors]
    if np.array_equal(factors[0], factors[1]):
        common, ratios = factors[0], [np.ones(())] * 2
    elif not all(map(site.is_integer, sources)):
        return None
    whole = [found for r in ratios if (found := nearly_whole(r, LARGEST_RATIO)) is not None]
    if len(whole) < len(ratios):
        raise Blocked(
            "its two inputs have different scales, which cannot pass it. "
            "Give both branches one shared quantiser, or quantise each branch and the sum"
        )
    if (common == 1).all():
        return None
    terms = [scaled(site, name, r) for name, r in zip(sources, whole, strict=True)]
    return scaled(site, site.again(site.entry, *terms), common)


@rule("Concat", phases=Phase.ALGEBRA, rank=280, finn="MoveAffinePastJoinConcat")
def move_past_concat(site: Site) -> Outcome:
    """The Muls or Adds before a Concat become one after it."""
    if not is_join(site):
        return None
    axis = site.node.get("axis") % len(site.shape(site.output))
    for kind, emit in (("Add", shifted), ("Mul", scaled)):
        sources, constants = _branches(site, kind)
        if tuple(sources) != site.node.inputs and all(varying_axes(c) <= {axis} for c in constants):
            parts = [
                constant.repeat(site.shape(name)[axis] // constant.size, axis)
                for name, constant in zip(sources, constants, strict=True)
            ]
            return emit(site, site.again(site.entry, *sources), np.concatenate(parts, axis))
    return None


@rule(*JOINS, phases=Phase.LAYOUT, rank=500, finn="MoveTransposePastJoinAdd")
def move_view_past_join(site: Site) -> Outcome:
    """A Transpose to channels-first moves past a join; the other branches get its inverse."""
    if not is_join(site):
        return None
    found = [view_before(site, name) for name in site.node.inputs]
    view = next((item[0] for item in found if item and item[0].leaves_image), None)
    return None if view is None else join_in_view(site, view.inverse)


def join_in_view(site: Site, view: View) -> str | None:
    """The same join, of inputs that have gone through `view`, and then the way back."""
    views, changes = [view] * len(site.node.inputs), {}
    if site.entry.kind == "Concat":
        axis = site.node.get("axis") % len(view.before)
        if not (moved := view.axis_after(axis)):  # nor may it turn into the batch axis
            return None
        sizes = (site.shape(name)[axis] for name in site.node.inputs)
        views, changes = [view.resized(axis, moved, size) for size in sizes], {"axis": moved}
    sources = []
    for name, own in zip(site.node.inputs, views, strict=True):
        found = view_before(site, name)
        sources.append(found[1] if found and found[0] == own.inverse else own.emit(site, name))
    joined = site.again(site.entry, *sources, **changes)
    return View(site.shape(joined), site.shape(site.output), view.inverse.perm).emit(site, joined)
