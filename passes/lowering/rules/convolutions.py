"""Convolutions become matrix products, and bipolar products become counts of matching bits."""

from math import prod

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, BIPOLAR
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.ops.windows import Window
from stitchboard.passes.lowering.algebra import (
    TO_FIRST,
    TO_LAST,
    VIEWS,
    as_2d,
    read_window,
    read_zero_padding,
    reshaped,
    scaled,
    shifted,
    transposed,
    type_of,
    zero_padded,
)
from stitchboard.passes.lowering.layers import decoded
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.threshold_steps import ThresholdSteps

_SELECTING = (*VIEWS, "Im2Col", "MaxPool", "MaxPoolNHWC")
_MOST_WEIGHTS = 2**28  # of a grouped convolution, once it is spread into a full matrix


def channels_last(site: Site, tensor: str) -> str:
    """A channels-first line or image as a channels-last image."""
    shape = site.shape(tensor)
    if len(shape) > 4:
        raise Blocked(f"it is {len(shape) - 2}-D, and hardware windows are 1-D or 2-D")
    return transposed(site, reshaped(site, tensor, (*shape, 1)[:4]), TO_LAST)


def require_one_image(site: Site) -> None:
    if (batch := site.shape(site.input)[0]) != 1:
        raise Blocked(f"its batch size is {batch}, not 1. Run set-batch-size:size=1 first")


def as_output(site: Site, image: str) -> str:
    """A channels-last image in the shape of the node's own output."""
    return reshaped(site, transposed(site, image, TO_FIRST), site.shape(site.output))


@rule("Conv", phases=Phase.ALGEBRA, rank=170)
def merge_pad_into_conv(site: Site) -> Outcome:
    """Zero padding before a Conv becomes its own padding."""
    maker = site.network.producer(site.input)
    pads, rank = read_zero_padding(site, maker), len(site.shape(site.input))
    if maker is None or pads is None or any(pads[:2] + pads[rank : rank + 2]):
        return None
    site.take(site.input)
    total = np.add(read_window(site, site.entry).pads, pads[2:rank] + pads[rank + 2 :])
    return site.again(site.entry, maker.node.inputs[0], pads=total.tolist(), auto_pad="NOTSET")


@rule("Conv", phases=Phase.CONVOLUTIONS, rank=520, finn="LowerConvsToMatMul Change3DTo4DTensors")
def conv_to_matmul(site: Site) -> Outcome:
    """A Conv with integer weights becomes Im2Col and MatMul, between two Transposes."""
    weights, datatype = site.values(site.operand(1)), site.datatype(site.operand(1))
    if weights is None or not datatype.is_integer or site.operand(2):
        return None
    require_one_image(site)  # qonnx's Im2Col mixes up the images of a batch
    groups, filters, source = site.node.get("group", 1), len(weights), site.input
    if weights.size * groups > _MOST_WEIGHTS:
        raise Blocked(f"as a matrix it would have {weights.size * groups:,} weights")
    if any(read_window(site, site.entry).pads):
        source = decoded(site, source)
    image, window = channels_last(site, source), as_2d(read_window(site, site.entry))
    is_depthwise = 1 < groups == filters and weights.shape[1] == 1
    if is_depthwise or window != Window.of((1, 1)):
        image = columns(site, image, window, is_depthwise)
    # Rows go by kernel position and then channel; each group fills a block of its own.
    blocks = weights.reshape(groups, filters // groups, weights.shape[1], -1).transpose(0, 3, 2, 1)
    matrix = np.zeros((prod(window.kernel), groups, weights.shape[1], *blocks.shape[::3]), "f4")
    matrix[:, np.arange(groups), :, np.arange(groups)] = blocks
    if groups > 1 and not datatype.holds_value(0):
        datatype = type_of(matrix)
    sparsity = {"tensor_sparsity": str({"dw": {"kernel_shape": list(window.kernel)}})}
    stored = site.constant(matrix.reshape(-1, filters), datatype, sparsity if is_depthwise else {})
    return as_output(site, site.emit("MatMul", image, stored, heir_of=site.entry))


def columns(site: Site, image: str, window: Window, is_depthwise: bool) -> str:
    pads, sides = window.pads, site.shape(image)[1:3]
    if any(side == 1 and any(pads[axis::2]) for axis, side in enumerate(sides)):
        # qonnx's Im2Col takes an axis of size 1 for one that it need not slide along.
        image, pads = zero_padded(site, image, (0, *pads[:2], 0, 0, *pads[2:], 0)), (0,) * 4
    return site.emit(
        "Im2Col",
        image,
        domain=GENERAL,
        kernel_size=window.kernel,
        stride=window.strides,
        dilations=window.dilations,
        pad_amount=pads,
        input_shape=str(site.shape(image)).replace(" ", ""),
        depthwise=is_depthwise,
    )


@rule("MatMul", phases=Phase.BITS, rank=530, finn="ConvertBipolarMatMulToXnorPopcount")
def bipolar_to_xnor(site: Site) -> Outcome:
    """A product of bipolar values becomes XnorPopcountMatMul on bits: 2·matches - terms."""
    weights = site.values(site.operand(1))
    is_bipolar = set(map(site.datatype, site.node.inputs)) == {BIPOLAR}
    if weights is None or weights.ndim != 2 or not is_bipolar:
        return None
    # The values turn into bits as early as they can, where other thresholds may take that on.
    source, passed = site.input, []
    while (entry := site.feeder(source, *_SELECTING)) and len(entry.node.outputs) == 1:
        passed.append(entry)
        source = entry.node.inputs[0]
    if len(site.shape(source)) < 2:
        return None
    bits = ThresholdSteps(np.ones((1, 1)), 1).emit(site, source)
    for entry in reversed(passed):
        bits = site.again(entry, bits)
    stored = site.constant((weights > 0).astype(np.float32), BINARY)
    matches = site.emit("XnorPopcountMatMul", bits, stored, domain=GENERAL, heir_of=site.entry)
    return shifted(site, scaled(site, matches, 2), -len(weights))
