"""Scales and thresholds pass the ops that only pick, repeat or rearrange values."""

import numpy as np

from stitchboard.passes.lowering.algebra import affine_before, scaled, varying_axes, view_before
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Outcome, Phase, Site, rule
from stitchboard.passes.lowering.selections import (
    RESIZES,
    SELECTIONS,
    carried,
    depth_order,
    is_nearest,
    read_slice,
    read_spread,
    scaled_integers,
)
from stitchboard.passes.lowering.threshold_steps import ThresholdSteps, read_steps


@rule(
    *SELECTIONS,
    "ConvTranspose",
    phases=Phase.ALGEBRA,
    rank=225,
    finn="MoveScalarLinearPastSplit",
)
def move_past_selection(site: Site) -> Outcome:
    """A Mul or Add moves past a Slice, a nearest Resize, a DepthToSpace or a SpaceToDepth; a Mul,
    past zeros between pixels too."""
    if site.entry.kind == "ConvTranspose":
        found = read_spread(site, site.entry) and scaled_integers(site, site.input)
        if not found or found[0] == site.input or varying_axes(found[1]) - {1}:
            return None
        return scaled(site, site.again(site.entry, found[0]), found[1])
    affine = affine_before(site, site.input)
    if affine is None or (constant := carried(site, site.entry, affine.constant)) is None:
        return None
    return affine.emit(site, site.again(site.entry, affine.source), constant)


@rule("MultiThreshold", phases=Phase.ALGEBRA, rank=355)
def threshold_before_selection(site: Site) -> Outcome:
    """Thresholds move before an upsampling, and before a selection or a Concat of real values."""
    steps, tensor, view = read_steps(site, site.entry), site.input, None
    if steps and not site.is_integer(tensor) and (found := view_before(site, tensor)):
        view, tensor = found
        steps = steps.through(view.inverse)
    maker = site.network.producer(tensor)
    if steps is None or maker is None or maker.kind not in (*SELECTIONS, "Concat"):
        return None
    sources = maker.node.inputs if maker.kind == "Concat" else maker.node.inputs[:1]
    is_enlarged = maker.kind in RESIZES and site.shape(tensor) > site.shape(sources[0])
    if (site.is_integer(tensor) and not is_enlarged) or any(
        site.facts(n).constant for n in sources
    ):
        return None
    if (tables := _before(site, maker, steps)) is None:
        return None
    site.take(tensor)
    moved = (own.emit(site, name, site.entry) for own, name in zip(tables, sources, strict=True))
    selected = site.again(maker, *moved)
    return view.emit(site, selected) if view else selected


def _before(site: Site, maker: NetworkNode, steps: ThresholdSteps) -> list[ThresholdSteps] | None:
    """The steps for each tensor that the node selects from."""
    node, table, axis = maker.node, steps.table, steps.axis
    before, after = site.shape(node.inputs[0]), site.shape(node.outputs[0])
    if maker.kind in RESIZES and not is_nearest(maker):
        return None
    if maker.kind == "Concat":
        if len(table) == 1 or node.get("axis") % len(after) != axis:
            return [steps] * len(node.inputs)
        ends = np.cumsum([site.shape(name)[axis] for name in node.inputs])
        return [steps._replace(table=rows) for rows in np.split(table, ends[:-1])]
    if len(table) == 1 or (maker.kind in RESIZES and before[axis] == after[axis]):
        return [steps]
    rows = np.zeros(before[axis], np.intp)
    if kept := read_slice(site, maker):
        rows[kept[axis]] = np.arange(len(table))
    elif maker.kind == "DepthToSpace" and axis == 1:
        rows[depth_order(site, maker)] = np.resize(np.arange(len(table)), len(rows))
    else:
        return None
    return [steps._replace(table=table[rows])]
