"""Ops that enlarge or rearrange an image: Resize, ConvTranspose, DepthToSpace and SpaceToDepth."""

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.ranges import is_nominal, narrowest
from stitchboard.model.ops.windows import Window
from stitchboard.passes.lowering.algebra import (
    along,
    compacted,
    read_view,
    reshaped,
    scaled,
    view_before,
)
from stitchboard.passes.lowering.layers import HostWork, decoded, layer, stream_type
from stitchboard.passes.lowering.network import is_layer
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.convolutions import (
    as_output,
    channels_last,
    columns,
    require_one_image,
)
from stitchboard.passes.lowering.rules.matrix_layers import NOT_CONSTANT, UNQUANTISED
from stitchboard.passes.lowering.rules.reshapes import leads_to_layer, reordered
from stitchboard.passes.lowering.rules.weights import (
    Quantised,
    parameter,
    quantised,
    scaled_by_output,
)
from stitchboard.passes.lowering.selections import (
    RESIZES,
    depth_order,
    is_nearest,
    nearest_indices,
    read_spread,
    sliced,
    spread,
)

_EARLY = Phase.IMAGES | Phase.LAYERS


@rule("ConvTranspose", phases=Phase.IMPORT, rank=105, finn="InferPixelPaddingDeconv")
def deconv_to_conv(site: Site) -> Outcome:
    """A ConvTranspose becomes zeros between the pixels, and a Conv with the kernel turned round."""
    if site.facts(site.input).constant or read_spread(site, site.entry):
        return None
    node, groups = site.node, site.node.get("group", 1)
    filters, scale, datatype = scaled_by_output(_turned(_integer_filters(site), groups), 0)
    window = Window.of(filters.shape[2:], node.get("strides"), node.get("dilations"))
    source, sides = spread(site, site.input, window.strides), site.shape(site.output)[2:]
    # Where the output starts and ends, counted from the spread input's first and last pixel.
    reach, lengths = np.array(window.spans) - 1, np.array(site.shape(source)[2:])
    starts = reach - _leading_pads(site, lengths + reach - sides)
    ends = sides + reach - lengths - starts
    sums = site.emit(
        "Conv",
        source,
        site.constant(filters, datatype),
        heir_of=site.entry,
        group=groups,
        kernel_shape=window.kernel,
        dilations=window.dilations,
        pads=np.maximum([*starts, *ends], 0).tolist(),
    )
    skipped = np.maximum(-starts, 0).tolist()
    cuts = {2 + at: range(skipped[at], skipped[at] + side) for at, side in enumerate(sides)}
    result = scaled(site, sliced(site, sums, cuts), along(scale, 1, filters.ndim))
    if not (bias := site.operand(2)):
        return result
    shape, values = (1, -1, *[1] * len(sides)), parameter(site, bias)
    if values is None:
        return site.emit("Add", result, site.emit("Reshape", bias, site.integers(*shape)))
    return site.emit("Add", result, site.constant(values.reshape(shape)))


def _integer_filters(site: Site) -> Quantised:
    name = site.operand(1)
    if not site.facts(name).constant:
        raise Blocked(NOT_CONSTANT)
    if found := quantised(site, name):
        return found
    if (values := site.values(name)) is None or not site.is_integer(name):
        raise Blocked(UNQUANTISED)
    return Quantised(values, np.ones((1,) * values.ndim), site.datatype(name))


def _turned(weights: Quantised, groups: int) -> Quantised:
    """A ConvTranspose's weights as those of a Conv."""
    shape, turned = weights.levels.shape, []
    for values in (weights.levels, weights.scale):
        blocks = np.broadcast_to(values, shape).reshape(groups, -1, *shape[1:]).swapaxes(1, 2)
        turned.append(np.flip(blocks.reshape(-1, *blocks.shape[2:]), tuple(range(2, len(shape)))))
    return Quantised(turned[0].copy(), compacted(turned[1]), weights.datatype)


def _leading_pads(site: Site, surplus: Array) -> Array:
    """What a ConvTranspose drops at the start of each axis, of the `surplus` that it computes."""
    node, mode = site.node, site.node.get("auto_pad", "NOTSET")
    if not (mode.startswith("SAME") or node.get("output_shape")):
        return np.array(node.get("pads") or [0] * len(surplus))[: len(surplus)]
    total = np.maximum(surplus + (node.get("output_padding") or 0), 0)
    return np.asarray(total // 2 if mode == "SAME_UPPER" else total - total // 2)


def _is_ready(site: Site) -> bool:
    """Whether the input's datatype is settled. A sum's is not, until it is a layer."""
    entry = site.network.producer(site.input)
    while entry and read_view(site, entry):
        entry = site.network.producer(entry.node.inputs[0])
    return not is_nominal(stream_type(site, site.input)) or entry is None or is_layer(entry)


@rule("ConvTranspose", phases=_EARLY, rank=565)
def make_pixel_padding(site: Site) -> Outcome:
    """Zeros between the pixels become FMPadding_Pixel."""
    if (strides := read_spread(site, site.entry)) is None or not _is_ready(site):
        return None
    require_one_image(site)
    image = decoded(site, channels_last(site, site.input))
    _, *sides, channels = site.shape(image)
    made = layer(
        site,
        "FMPadding_Pixel",
        image,
        heir_of=site.entry,
        ImgDim=sides,
        Stride=(*strides, 1)[:2],
        NumChannels=channels,
        SIMD=channels,
        inputDataType=site.datatype(image),
    )
    return as_output(site, made)


@rule(*RESIZES, phases=_EARLY, rank=566, finn="InferUpsample MakeScaleResizeNHWC")
def make_upsample(site: Site) -> Outcome:
    """A nearest Resize of an image by whole factors becomes UpsampleNearestNeighbour."""
    if not is_nearest(site.entry):
        raise Blocked("it interpolates, and hardware only repeats pixels. Use the mode nearest")
    before, after = site.shape(site.input), site.shape(site.output)
    factors = [new // old for old, new in zip(before, after, strict=True)]
    repeats = (np.arange(old).repeat(n) for old, n in zip(before, factors, strict=True))
    indices = nearest_indices(site, site.entry)
    if indices is None or not all(map(np.array_equal, indices, repeats)):
        raise Blocked(
            "it does not repeat each pixel equally often, as hardware does. "
            "Enlarge by a whole factor, with the modes asymmetric and floor"
        )
    if not _is_ready(site):
        return None
    require_one_image(site)
    if len(before) not in (3, 4) or factors[0] > 1 or min(factors[1], factors[-1]) > 1:
        raise Blocked("hardware enlarges only the sides of a line or an image")
    beside = (site.network.producer(site.input), *site.network.readers(site.output))
    is_first = factors[1] == 1 and (factors[-1] > 1 or any(read_view(site, e) for e in beside))
    if is_first:
        image, sides = channels_last(site, site.input), (*after[2:], 1)
    else:
        image = reshaped(site, site.input, (*before[:-1], 1)[:3] + before[-1:])
        sides = (*after[1:-1], 1)
    _, height, width, channels = site.shape(image)
    sizes = {"HI": height, "WI": width, "HO": sides[0], "WO": sides[1], "NumChannels": channels}
    made = layer(
        site,
        "UpsampleNearestNeighbour",
        image,
        heir_of=site.entry,
        SIMD=1,
        inputDataType=site.datatype(image),
        **sizes,
    )
    return as_output(site, made) if is_first else reshaped(site, made, after)


@rule("SpaceToDepth", phases=Phase.CONVOLUTIONS, rank=525)
def space_to_windows(site: Site) -> Outcome:
    """A SpaceToDepth of integers becomes an Im2Col whose windows tile the image."""
    if not site.is_integer(site.input):
        return None
    require_one_image(site)
    block = (site.node.get("blocksize"),) * 2
    tiles = columns(site, channels_last(site, site.input), Window.of(block, block), False)
    return as_output(site, tiles)


@rule("DepthToSpace", phases=Phase.IMAGES, rank=567)
def depth_to_rows(site: Site) -> Outcome:
    """A DepthToSpace between layers splits its channels into the rows of a block, and joins those
    side by side. The product before it gives its channels in the order that this needs."""
    stream_type(site, site.input)
    if not leads_to_layer(site, site.output):
        raise HostWork("it only lays out the results, so the host does it")
    found, order = view_before(site, site.input), depth_order(site, site.entry)
    if found is None or not found[0].leaves_image or found[0].perm is None:
        raise HostWork("it rearranges data that the host holds, so the host does it")
    require_one_image(site)
    image: str | None = found[1]
    if (np.diff(order) < 0).any():
        image = None if site.network.is_shared(site.input) else reordered(site, found[1], order)
    if image is None:
        choice = site.constant(np.eye(len(order), dtype=np.float32)[:, order], narrowest(-2, 1))
        image = site.emit("MatMul", decoded(site, found[1]), choice)
    row = len(order) // site.node.get("blocksize")
    rows = [sliced(site, image, {3: range(at, at + row)}) for at in range(0, len(order), row)]
    joined = site.emit("Concat", *rows, axis=2, heir_of=site.entry)
    _, channels, *sides = site.shape(site.output)
    return as_output(site, reshaped(site, joined, (1, *sides, channels)))
