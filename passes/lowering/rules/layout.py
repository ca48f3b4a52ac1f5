"""Transposes and reshapes move together and cancel, until the channels are last throughout."""

import numpy as np

from stitchboard.passes.lowering.algebra import (
    TO_FIRST,
    TO_LAST,
    VIEWS,
    View,
    read_affine,
    read_view,
    read_zero_padding,
    varying_axes,
    view_before,
    zero_padded,
)
from stitchboard.passes.lowering.rule import Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.joins import JOINS, is_join, join_in_view
from stitchboard.passes.lowering.threshold_steps import read_steps


@rule(
    *VIEWS,
    phases=Phase.ALGEBRA | Phase.LAYOUT,
    rank=380,
    finn="AbsorbConsecutiveTransposes AbsorbTransposeIntoFlatten",
)
def merge_views(site: Site) -> Outcome:
    """Transposes in a row become one or none, and so do reshapes."""
    outer = read_view(site, site.entry)
    if outer is None or site.facts(site.input).constant:
        return None
    if outer.before == outer.after and outer.keeps_order:
        return site.input
    if (found := view_before(site, site.input)) is None:
        return None
    inner, source = found
    if outer.perm and inner.perm:
        perm = tuple(inner.perm[axis] for axis in outer.perm)
        if perm in (TO_LAST, TO_FIRST):
            return None  # other rules would move it, and could undo what made these two
        return View.transposing(inner.before, perm).emit(site, source, site.entry)
    if outer.keeps_order and inner.keeps_order:
        return View(inner.before, outer.after).emit(site, source, site.entry)
    if outer.perm and (found := view_before(site, source)) and found[0].perm:
        order = outer.of(inner.of(found[0].positions())).reshape(-1)
        if (order[1:] > order[:-1]).all():
            return View(found[0].before, outer.after).emit(site, found[1], site.entry)
    return None


@rule(*VIEWS, phases=Phase.LAYOUT, rank=460)
def share_view(site: Site) -> Outcome:
    """Two equal Transposes or reshapes of one tensor become one."""
    view = read_view(site, site.entry)
    for twin in site.network.readers(site.input) if view else ():
        is_earlier = twin.place < site.entry.place and twin.node.inputs[0] == site.input
        if is_earlier and read_view(site, twin) == view and site.output not in site.network.pinned:
            return twin.node.outputs[0]
    return None


def _is_near_input(site: Site, tensor: str) -> bool:
    """Whether only views, Casts and constants have acted on it."""
    while entry := site.network.producer(tensor):
        affine = read_affine(site, entry)
        if affine is None and entry.kind not in (*VIEWS, "Cast"):
            return False
        tensor = affine.source if affine else entry.node.inputs[0]
    return True


def _exit_before(site: Site, tensor: str) -> tuple[View, str] | None:
    found = view_before(site, tensor)
    if found is None or not found[0].leaves_image:
        return None
    # A model's first flatten stays first: the layers then fold over the whole vector.
    return None if found[0].perm is None and _is_near_input(site, found[1]) else found


@rule(
    "MultiThreshold",
    phases=Phase.ALGEBRA | Phase.LAYOUT,
    rank=470,
    finn="AbsorbTransposeIntoMultiThreshold",
)
def threshold_before_view(site: Site) -> Outcome:
    """Thresholds move before a Transpose to channels-first, or before a flatten."""
    steps, found = read_steps(site, site.entry), _exit_before(site, site.input)
    if steps is None or found is None or (moved := steps.through(found[0].inverse)) is None:
        return None
    view, source = found
    thresholded = moved.emit(site, source, site.entry, site.datatype(site.operand(1)))
    return view.emit(site, thresholded, site.network.producer(site.input))


def _towards_last(site: Site, source: str, axes: set[int]) -> View | None:
    """The view in which an op on integers, whose constants vary along `axes`, suits hardware."""
    if not (site.is_integer(source) and site.is_integer(site.output)):
        return None
    shape = site.shape(source)
    if axes == {1} and len(shape) in (3, 4):
        return View.transposing(shape, TO_LAST) if len(shape) == 4 else View(shape, (*shape, 1))
    return None if axes else entrance_after(site)


def entrance_after(site: Site) -> View | None:
    """A view that takes the node's output to channels-last, unless it is about to go anyway."""
    views = filter(None, (read_view(site, entry) for entry in site.network.readers(site.output)))
    entering = (v for v in views if v.inverse.leaves_image)
    return next((v for v in entering if v.before != v.after or not v.keeps_order), None)


@rule("MultiThreshold", "Mul", *JOINS, phases=Phase.FINISH, rank=540)
def put_channels_last(site: Site) -> Outcome:
    """Thresholds and arithmetic on integers move to the channels-last side of a Transpose."""
    if steps := read_steps(site, site.entry):
        view = _towards_last(site, site.input, {steps.axis} if len(steps.table) > 1 else set())
        if view is None or (moved := steps.through(view)) is None:
            return None
        held_in = site.datatype(site.operand(1))
        result = moved.emit(site, view.emit(site, site.input), site.entry, held_in)
    elif affine := read_affine(site, site.entry):
        found = _exit_before(site, affine.source) if site.is_integer(site.output) else None
        if found and len(varying_axes(found[0].inverse.carry(affine.constant))) <= 1:
            view, source = found[0].inverse, found[1]
        elif view := _towards_last(site, affine.source, varying_axes(affine.constant)):
            source = view.emit(site, affine.source)
        else:
            return None
        result = affine.emit(site, source, view.carry(affine.constant))
    elif site.entry.kind in JOINS and is_join(site):
        rank = len(site.shape(site.output))
        axes = {site.node.get("axis") % rank} if site.entry.kind == "Concat" else set()
        view = _towards_last(site, site.input, axes)
        return None if view is None else join_in_view(site, view)
    else:
        return None
    return view.inverse.emit(site, result)


@rule("Pad", phases=Phase.LAYOUT, rank=480)
def pad_before_view(site: Site) -> Outcome:
    """Zero padding moves before a Transpose to channels-first."""
    pads, found = read_zero_padding(site, site.entry), _exit_before(site, site.input)
    if pads is None or found is None or (back := found[0].inverse.perm) is None:
        return None
    if not site.datatype(site.input).holds_value(0):
        return None
    moved = tuple(pads[side + axis] for side in (0, len(back)) for axis in back)
    return site.emit("Transpose", zero_padded(site, found[1], moved), perm=found[0].perm)


@rule("MatMul", "XnorPopcountMatMul", phases=Phase.LAYOUT, rank=490)
def transpose_into_weights(site: Site) -> Outcome:
    """A Transpose before a flatten and a dense layer goes: the weights' rows are reordered."""
    weights, flatten = site.values(site.operand(1)), view_before(site, site.input)
    found = flatten and view_before(site, flatten[1])
    if weights is None or flatten is None or found is None or weights.ndim != 2:
        return None
    (transpose, source), shape = found, site.shape(site.input)
    if flatten[0].perm or not transpose.perm:
        return None
    order = transpose.positions().reshape(-1, len(weights))
    if (order != order[0] + len(weights) * np.arange(len(order))[:, None]).any():
        return None  # it mixes the vectors with each other
    reordered = site.constant(weights[np.argsort(order[0])], site.datatype(site.operand(1)))
    return site.again(site.entry, View(transpose.before, shape).emit(site, source), reordered)
