"""Padding, sliding windows and pools."""

from math import prod
from typing import Any

from stitchboard.model.ir.datatypes import BIPOLAR, EXACT_LIMIT
from stitchboard.model.ops.kernels import sum_bits
from stitchboard.model.ops.qonnx.spatial import Im2Col, MaxPool, QuantAvgPool
from stitchboard.model.ops.ranges import narrowest
from stitchboard.model.ops.windows import Window
from stitchboard.passes.lowering.algebra import read_zero_padding
from stitchboard.passes.lowering.layers import (
    channelwise,
    decoded,
    layer,
    retyped,
    stream_type,
    vector_attributes,
)
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.convolutions import require_one_image
from stitchboard.passes.lowering.rules.matrix_layers import depthwise_filters
from stitchboard.passes.lowering.rules.pools import reduced_axes


def _image(site: Site) -> tuple[tuple[int, ...], int]:
    """The sides and the channels of the node's input."""
    stream_type(site, site.input)
    require_one_image(site)
    _, *sides, channels = site.shape(site.input)
    return tuple(sides), channels


def _padded(site: Site, image: str, pads: tuple[int, ...]) -> str:
    if not any(pads):
        return image
    image = decoded(site, image)
    _, *sides, channels = site.shape(image)
    sizes: dict[str, Any] = {"ImgDim": sides, "NumChannels": channels, "SIMD": channels}
    return layer(
        site, "FMPadding", image, Padding=pads, inputDataType=site.datatype(image), **sizes
    )


def _windows(site: Site, image: str, window: Window, depthwise: bool) -> str:
    image = _padded(site, image, window.pads)
    (_, *sides, channels), datatype = site.shape(image), site.datatype(image)
    return layer(
        site,
        "ConvolutionInputGenerator",
        image,
        ConvKernelDim=window.kernel,
        IFMChannels=channels,
        IFMDim=sides,
        OFMDim=site.shape(site.output)[1:3],
        SIMD=channels,
        Stride=list(map(min, window.strides, sides)),  # beyond that, it makes no difference
        Dilation=window.dilations,
        inputDataType=datatype,
        outputDataType=datatype,
        depthwise=depthwise,
        is1D=1 in sides,
    )


@rule("Im2Col", phases=Phase.LAYERS, rank=560, finn="InferConvInpGen")
def make_window(site: Site) -> Outcome:
    """Im2Col becomes FMPadding and a window generator, or a DownSampler for a strided 1×1."""
    if not isinstance(op := site.entry.op, Im2Col):
        return None
    (sides, channels), window = _image(site), op.window
    if op.pad_value and any(window.pads):
        raise Blocked(f"it pads with {op.pad_value}, and hardware pads with 0")
    depthwise = op.depthwise and _feeds_depthwise(site, channels)
    lines = {(side, step) for side, step in zip(sides, window.strides, strict=True) if side > 1}
    if depthwise or window.kernel != (1, 1) or any(window.pads) or len(lines) > 1:
        return _windows(site, site.input, window, depthwise)
    side, stride = min(lines, default=(1, 1))
    if stride == 1:
        return site.input
    return layer(
        site,
        "DownSampler",
        site.input,
        heir_of=site.entry,
        ImgDim=side,
        NumChannels=channels,
        SIMD=channels,
        Stride=stride,
        inputDataType=site.datatype(site.input),
        is1D=1 in sides,
        is1D_unitx=sides[1] == 1,
    )


def _feeds_depthwise(site: Site, channels: int) -> bool:
    readers = site.network.readers(site.output)
    if site.network.is_shared(site.output) or not readers or readers[0].kind != "MatMul":
        return False
    matrix = site.values(readers[0].node.inputs[1])
    return (
        matrix is not None and matrix.ndim == 2 and depthwise_filters(matrix, channels) is not None
    )


@rule("Pad", phases=Phase.LAYERS, rank=570)
def make_padding(site: Site) -> Outcome:
    """Zero padding of a channels-last image becomes FMPadding."""
    pads = read_zero_padding(site, site.entry)
    stream_type(site, site.input)
    if pads is None or len(pads) != 8 or any(pads[0::4] + pads[3::4]):
        raise Blocked("hardware pads only the sides of a channels-last image, and only with zeros")
    _image(site)
    return _padded(site, site.input, pads[1:3] + pads[5:7])


def _pool(site: Site, image: str, window: Window, function: str, **attributes: object) -> str:
    channels = site.shape(image)[-1]
    return layer(
        site,
        "Pool",
        _windows(site, image, window, depthwise=True),
        heir_of=site.entry,
        Channels=channels,
        PE=channels,
        KernelSize=window.kernel,
        OutImgDims=site.shape(site.output)[1:3],
        BatchSize=1,
        Function=function,
        InputDataType=site.datatype(image),
        **attributes,
    )


@rule("MaxPoolNHWC", phases=Phase.LAYERS, rank=580, finn="InferStreamingMaxPool")
def make_max_pool(site: Site) -> Outcome:
    """A max pool whose windows tile the image becomes StreamingMaxPool; any other, a window
    generator and a Pool."""
    if not isinstance(op := site.entry.op, MaxPool) or op.window.rank != 2:
        return None
    (sides, channels), window, datatype = _image(site), op.window, site.datatype(site.input)
    counts = site.shape(site.output)[1:3]
    axes = list(zip(sides, window.kernel, window.strides, counts, window.pads, strict=False))
    ends = [max(0, (count - 1) * step + k - side - start) for side, k, step, count, start in axes]
    window = Window.of(window.kernel, window.strides, None, (*window.pads[:2], *ends))
    tiles = all(side == k * count and (k == step or count == 1) for side, k, step, count, _ in axes)
    if tiles and not any(window.pads):
        is_line = (1, 1) in zip(sides, window.kernel, strict=True)  # FINN pools no bits in 1-D
        image = decoded(site, site.input) if is_line else site.input
        sizes = {"ImgDim": sides, "PoolDim": window.kernel, "NumChannels": channels, "PE": 1}
        kept = site.datatype(image)
        return layer(site, "StreamingMaxPool", image, heir_of=site.entry, dataType=kept, **sizes)
    if not (datatype.signed and any(window.pads)):
        image = decoded(site, site.input)
        return _pool(site, image, window, "MaxPool", OutputDataType=site.datatype(image))
    # The padding is 0, which must not beat any value: the values are lifted above it meanwhile.
    low, high = value_range(site, image := decoded(site, site.input))
    if high - low > EXACT_LIMIT:
        raise Blocked("it pads signed values that are too wide to lift above the padding's 0")
    lifted = channelwise(site, image, "add", -low, narrowest(0, high - low))
    pooled = _pool(site, lifted, window, "MaxPool", OutputDataType=site.datatype(lifted))
    return channelwise(site, pooled, "add", low, narrowest(low, high))


@rule("QuantAvgPool2d", phases=Phase.LAYERS, rank=590, finn="InferPool")
def make_average_pool(site: Site) -> Outcome:
    """QuantAvgPool2d becomes a window generator and a Pool."""
    if not isinstance(op := site.entry.op, QuantAvgPool):
        return None
    _image(site)
    datatype = site.datatype(site.input)
    if not op.channels_last:
        return None
    if (datatype.bits, datatype.signed) != (op.input_bits, op.signed):
        raise Blocked(f"its ibits and signed do not describe its input, {datatype}. Correct them")
    if datatype == BIPOLAR:
        raise Blocked("its input is BIPOLAR, and FINN's pool misreads that")
    total = sum_bits(prod(op.window.kernel), op.input_bits)
    shift = {"AccumBits": total, "Size": max(0, total - op.output_bits)}
    result = site.datatype(site.output)
    return _pool(site, site.input, op.window, "QuantAvgPool", OutputDataType=result, **shift)


@rule("ReduceSum", phases=Phase.LAYERS, rank=600, finn="InferGlobalAccPoolLayer")
def make_global_pool(site: Site) -> Outcome:
    """A sum over a whole channels-last image becomes GlobalAccPool."""
    shape = site.shape(site.input)
    if len(shape) != 4 or site.shape(site.output) != (shape[0], 1, 1, shape[3]):
        return None
    if reduced_axes(site, site.entry) != {1, 2}:
        return None
    _image(site)
    datatype = site.datatype(site.input)
    image = retyped(site, site.input, narrowest(datatype.minimum, datatype.maximum))
    return layer(site, "GlobalAccPool", image, heir_of=site.entry, **vector_attributes(site, image))
