"""Whatever takes a part of a tensor becomes a Slice, and then padding, a split or a crop."""

from itertools import accumulate, pairwise
from math import gcd, prod

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.common import BACKEND, DOMAIN, OUT_DEPTHS
from stitchboard.model.ops.windows import Window
from stitchboard.passes.lowering.algebra import (
    View,
    read_window,
    read_zero_padding,
    reshaped,
    view_before,
)
from stitchboard.passes.lowering.layers import HostWork, layer, stream_type
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.convolutions import columns
from stitchboard.passes.lowering.rules.reshapes import follows_layer, restreamed
from stitchboard.passes.lowering.selections import (
    RESIZES,
    cut_axes,
    nearest_indices,
    read_slice,
    sliced,
)

_CANONICAL = Phase.ALGEBRA | Phase.FINISH


@rule("Split", phases=_CANONICAL, rank=172)
def split_to_slices(site: Site) -> Outcome:
    """A Split becomes a Slice for each part that is used."""
    if site.facts(site.input).constant:
        return None
    axis, parts = site.node.get("axis", 0) % len(site.shape(site.input)), site.node.outputs
    spans = pairwise(accumulate((site.shape(name)[axis] for name in parts), initial=0))
    return {
        name: sliced(site, site.input, {axis: range(*span)}, site.entry)
        for name, span in zip(parts, spans, strict=True)
        if site.network.is_used(name)
    } or None


def _as_range(indices: Array) -> range | None:
    """The indices, if they rise in even steps."""
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    kept = range(int(indices[0]), int(indices[-1]) + 1, max(step, 1))
    return kept if np.array_equal(kept, indices) else None


@rule("Gather", *RESIZES, phases=_CANONICAL, rank=174)
def pick_to_slice(site: Site) -> Outcome:
    """A Gather of evenly spaced constant indices becomes a Slice, as does a Resize that shrinks."""
    shape = site.shape(site.input)
    if site.facts(site.input).constant:
        return None
    if site.entry.kind != "Gather":
        picked = dict(enumerate(nearest_indices(site, site.entry) or ()))
    elif (indices := site.values(site.operand(1))) is not None:
        axis = site.node.get("axis", 0) % len(shape)
        picked = {axis: indices.reshape(-1) % shape[axis]}
    else:
        return None
    cuts = {axis: kept for axis, indices in picked.items() if (kept := _as_range(indices))}
    if not picked or len(cuts) < len(picked):
        return None
    return reshaped(site, sliced(site, site.input, cuts, site.entry), site.shape(site.output))


@rule("Pad", phases=Phase.IMPORT | Phase.ALGEBRA, rank=16)
def drop_empty_pad(site: Site) -> Outcome:
    """A Pad that adds nothing goes. A U-Net has one wherever its skip fits already."""
    pads = read_zero_padding(site, site.entry)
    return site.input if pads and not any(pads) else None


@rule("Slice", phases=Phase.ALGEBRA, rank=176)
def slice_into_padding(site: Site) -> Outcome:
    """A Slice that drops the ends of a Conv's output takes from its padding instead."""
    kept, conv = read_slice(site, site.entry), site.feeder(site.input, "Conv")
    if kept is None or conv is None or min(cut_axes(kept, site.shape(site.input)), default=0) < 2:
        return None
    window, sides = read_window(site, conv), site.shape(conv.node.inputs[0])[2:]
    starts, ends = [], []
    for axis, own in enumerate(kept[2:]):
        stride, old = window.strides[axis], window.pads[axis]
        starts.append(old - own[0] * stride)
        ends.append(own[-1] * stride + window.spans[axis] - sides[axis] - old)
        if starts[-1] < 0 or ends[-1] <= -stride or own[-1] - own[0] >= len(own):
            return None
    return site.again(conv, pads=[max(pad, 0) for pad in (*starts, *ends)], auto_pad="NOTSET")


@rule("Slice", phases=Phase.LAYOUT, rank=485, finn="MoveTransposePastSplit")
def slice_before_view(site: Site) -> Outcome:
    """A Slice moves before a Transpose to channels-first."""
    kept, found = read_slice(site, site.entry), view_before(site, site.input)
    if kept is None or found is None or not found[0].leaves_image:
        return None
    (view, source), cuts = found, {}
    for axis in cut_axes(kept, view.after):
        if (moved := view.inverse.axis_after(axis)) is None:
            return None
        cuts[moved] = kept[axis]
    part = sliced(site, source, cuts, site.entry)
    return View(site.shape(part), site.shape(site.output), view.perm).emit(site, part)


@rule("Slice", phases=Phase.LAYERS, rank=662, finn="InferSplitLayer")
def make_split(site: Site) -> Outcome:
    """Slices that share out all channels of a stream become one StreamingSplit."""
    *vectors, channels = shape = site.shape(site.input)
    if not site.is_integer(site.input) or not vectors or not follows_layer(site, site.input):
        return None
    parts = {}  # by tensor: its channels
    for reader in site.network.readers(site.input):
        kept = read_slice(site, reader)
        if kept and cut_axes(kept, shape) == [len(vectors)] and kept[-1].step == 1:
            parts[reader.node.outputs[0]] = kept[-1]
    if site.output not in parts:
        return None
    run = [site.output]
    ending, starting = ({getattr(p, end): n for n, p in parts.items()} for end in ("stop", "start"))
    while name := ending.get(parts[run[0]].start):
        run.insert(0, name)
    while name := starting.get(parts[run[-1]].stop):
        run.append(name)
    if sum(sizes := [len(parts[name]) for name in run]) < channels:
        return None
    attributes = {
        "backend": BACKEND,
        "SIMD": 1,
        "ChannelsPerStream": sizes,
        "inputDataType": site.datatype(site.input),
        "numInputVectors": vectors,
        OUT_DEPTHS: [2] * len(run),
    }
    made = site.emit_many("StreamingSplit", (site.input,), len(run), attributes, DOMAIN, site.entry)
    return dict(zip(run, made, strict=True))


@rule("Slice", phases=Phase.LAYERS, rank=664, finn="InferCrop")
def make_crop(site: Site) -> Outcome:
    """Any other Slice of a stream becomes a Crop, and a DownSampler if it has steps."""
    stream_type(site, site.input)
    if (kept := read_slice(site, site.entry)) is None:
        raise Blocked("it reverses an axis or has no fixed ends, and a stream keeps its order")
    if not follows_layer(site, site.input):
        raise HostWork("it picks from data that the host holds, so the host does it")
    stream, shape = site.input, site.shape(site.input)
    axes = cut_axes(kept, shape)
    if len(shape) == 4 and shape[0] == 1:
        stream, axes = _cropped(site, stream, *kept[1:3]), [axis for axis in axes if axis == 3]
    for axis in axes:  # the stream is seen as an image whose columns are this axis
        shape, own = site.shape(stream), kept[axis]
        run = gcd(own.start, len(own), shape[axis]) if own.step == 1 else 1
        image = (1, prod(shape[:axis]), shape[axis] // run, run * prod(shape[axis + 1 :]))
        cut = range(own.start // run, own[-1] // run + 1, own.step)
        stream = _cropped(site, restreamed(site, stream, image), range(image[1]), cut)
        stream = restreamed(site, stream, (*shape[:axis], len(own), *shape[axis + 1 :]))
    return stream


def _cropped(site: Site, image: str, rows: range, across: range) -> str:
    _, height, width, channels = site.shape(image)
    # What follows the last pixel of a grid goes by itself.
    south, east = height - 1 - rows[-1], width - 1 - across[-1]
    if rows.start or across.start or south >= rows.step or east >= across.step:
        image = layer(
            site,
            "Crop",
            image,
            heir_of=site.entry,
            ImgDim=(height, width),
            NumChannels=channels,
            numInputVectors=[1],
            SIMD=1,
            DataType=site.datatype(image),
            CropNorth=rows.start,
            CropSouth=south,
            CropWest=across.start,
            CropEast=east,
        )
    if site.shape(image)[1:3] == (len(rows), len(across)):
        return image
    return columns(site, image, Window.of((1, 1), (rows.step, across.step)), False)
