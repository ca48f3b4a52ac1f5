"""Ops that only pick, repeat or rearrange values, as rules read and write them."""

from collections.abc import Callable, Sequence

import numpy as np

from stitchboard.model.ir.datatypes import BINARY
from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.algebra import (
    affine_before,
    compacted,
    nearly_whole,
    shifted,
    varying_axes,
)
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Site

RESIZES = ("Resize", "Upsample")
SELECTIONS = ("Slice", *RESIZES, "DepthToSpace", "SpaceToDepth")
Ranges = tuple[range, ...]  # the indices that are kept, along each axis
_SLICE_INPUTS = 10  # the opset from which a Slice takes tensors, and has steps
_RESIZE_MODES = 11  # the opset from which a Resize has coordinate and rounding modes
# Where the output's indices lie in the input, given those and the old and new sizes.
_COORDINATES: dict[str, Callable[[Array, int, int], Array]] = {
    "asymmetric": lambda at, old, new: at * old / new,
    "half_pixel": lambda at, old, new: (at + 0.5) * old / new - 0.5,
    "half_pixel_symmetric": lambda at, old, new: (at + 0.5) * old / new - 0.5,
    "pytorch_half_pixel": lambda at, old, new: ((at + 0.5) * old / new - 0.5) * (new > 1),
    "tf_half_pixel_for_nn": lambda at, old, new: (at + 0.5) * old / new,
    "align_corners": lambda at, old, new: at * (old - 1) / max(new - 1, 1),
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


def read_slice(site: Site, entry: NetworkNode | None) -> Ranges | None:
    """What a Slice keeps, if that is fixed and in its order."""
    if entry is None or entry.kind != "Slice" or site.facts(entry.node.inputs[0]).constant:
        return None
    node, shape = entry.node, site.shape(entry.node.inputs[0])
    lists = [node.get(name) for name in ("starts", "ends", "axes", "steps")]
    for place, name in enumerate(node.inputs[1:]):
        if name and (values := site.values(name)) is None:
            return None
        lists[place] = values.tolist() if name and values is not None else None
    starts, ends, axes, steps = lists
    kept = list(map(range, shape))
    for number, axis in enumerate(axes or range(len(starts))):
        kept[axis] = kept[axis][starts[number] : ends[number] : steps[number] if steps else 1]
    return tuple(kept) if all(own and own.step > 0 for own in kept) else None


def cut_axes(kept: Ranges, shape: Sequence[int]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if len(kept[axis]) < size]


def sliced(site: Site, tensor: str, cuts: dict[int, range], heir: NetworkNode | None = None) -> str:
    """The tensor with only these indices along some of its axes."""
    cuts = {axis: kept for axis, kept in cuts.items() if len(kept) < site.shape(tensor)[axis]}
    if not cuts:
        return tensor
    starts, ends = ([kept[end] - end for kept in cuts.values()] for end in (0, -1))
    steps = [kept.step if len(kept) > 1 else 1 for kept in cuts.values()]
    if site.network.opset >= _SLICE_INPUTS:
        lists = (site.integers(*numbers) for numbers in (starts, ends, cuts, steps))
        return site.emit("Slice", tensor, *lists, heir_of=heir)
    if max(steps) > 1:
        raise Blocked("it skips values, as a Slice can only from opset 10. Run convert-opset")
    return site.emit("Slice", tensor, starts=starts, ends=ends, axes=list(cuts), heir_of=heir)


def is_nearest(entry: NetworkNode) -> bool:
    """Whether each output of a Resize is one of its inputs."""
    is_crop = entry.node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    return entry.node.get("mode", "nearest") == "nearest" and not is_crop


def nearest_indices(site: Site, entry: NetworkNode) -> list[Array] | None:
    """The input's index for each output's, along each axis of a nearest Resize.

    None unless it enlarges by whole factors or shrinks by powers of two. For others, float32's
    rounding decides some indices, and runtimes differ.
    """
    node, has_modes = entry.node, entry.kind == "Resize" and site.network.opset >= _RESIZE_MODES
    sides = list(zip(site.shape(node.inputs[0]), site.shape(node.outputs[0]), strict=True))
    if not is_nearest(entry) or node.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    if any(new % old and (old % new or (old // new).bit_count() > 1) for old, new in sides):
        return None
    name = (*node.inputs, "", "")[1 + has_modes]
    if (scales := site.values(name) if name else node.get("scales", ())) is None:
        return None
    for axis, scale in zip(node.get("axes") or range(len(sides)), scales, strict=False):
        if scale != sides[axis][1] / sides[axis][0]:
            return None
    usual = ("half_pixel", "round_prefer_floor") if has_modes else ("asymmetric", "floor")
    place = _COORDINATES.get(node.get("coordinate_transformation_mode", usual[0]))
    rounded = _ROUNDINGS.get(node.get("nearest_mode", usual[1]))
    if place is None or rounded is None:
        return None
    return [
        rounded(place(np.arange(new), old, new)).clip(0, old - 1).astype(np.int64)
        if new != old
        else np.arange(new)
        for old, new in sides
    ]


def spread(site: Site, tensor: str, strides: Sequence[int]) -> str:
    """The channels-first tensor with zeros between its pixels, which then lie `strides` apart."""
    _, channels, *sides = site.shape(tensor)
    if all(1 in pair for pair in zip(sides, strides, strict=True)):
        return tensor
    ones = site.constant(np.ones((channels, 1, *[1] * len(sides)), np.float32), BINARY)
    sizes = {"group": channels, "kernel_shape": [1] * len(sides), "strides": list(strides)}
    return site.emit_many("ConvTranspose", (tensor, ones), 1, sizes)[0]


def read_spread(site: Site, entry: NetworkNode) -> tuple[int, ...] | None:
    """The strides of a ConvTranspose that only puts zeros between the pixels."""
    node, (_, channels, *sides) = entry.node, site.shape(entry.node.inputs[0])
    if {item.name for item in node.attributes} != {"group", "kernel_shape", "strides"}:
        return None
    weights = site.values(node.inputs[1])
    if weights is None or weights.size != channels or node.get("group") != channels:
        return None
    is_plain = len(node.inputs) == 2 and site.datatype(node.inputs[1]) == BINARY and weights.all()
    return tuple(node.get("strides")) if is_plain and sides else None


def carried(site: Site, entry: NetworkNode, operand: Array) -> Array | None:
    """An operand of a selection's input, as one of its output. None if that would grow."""
    axes, node = varying_axes(operand), entry.node
    before, after = site.shape(node.inputs[0]), site.shape(node.outputs[0])
    if entry.kind in RESIZES:
        is_alike = all(before[axis] == after[axis] for axis in axes)
        return operand if is_nearest(entry) and is_alike else None
    if not axes:
        return operand
    if kept := read_slice(site, entry):
        return operand[np.ix_(*(own if at in axes else [0] for at, own in enumerate(kept)))]
    if axes != {1} or entry.kind == "Slice":
        return None
    if entry.kind == "SpaceToDepth":
        return np.tile(operand, (1, after[1] // before[1], 1, 1))
    by_place = compacted(operand.reshape(-1)[depth_order(site, entry)].reshape(-1, after[1]))
    return by_place.reshape(1, -1, 1, 1) if len(by_place) == 1 else None


def depth_order(site: Site, entry: NetworkNode) -> Array:
    """The channels of a DepthToSpace's input, by their place in a block and then their channel."""
    channels = np.arange(site.shape(entry.node.inputs[0])[1])
    if entry.node.get("mode") != "CRD":
        return channels
    return channels.reshape(site.shape(entry.node.outputs[0])[1], -1).T.reshape(-1)


def scaled_integers(site: Site, tensor: str) -> tuple[str, Array] | None:
    """The integers of which a tensor is a multiple, and that scale, for a rule that will move it.

    A bias that is a whole multiple of the scale, as a zero point's is, joins the integers.
    """
    add = None if site.is_integer(tensor) else affine_before(site, tensor, "Add")
    mul = affine_before(site, add.source if add else tensor, "Mul")
    if mul is None or not site.is_integer(mul.source):
        return (tensor, np.ones(())) if site.is_integer(tensor) else None
    offset = nearly_whole(add.constant / mul.constant) if add else np.zeros(())
    return None if offset is None else (shifted(site, mul.source, offset), mul.constant)
