"""The layers that one FINN has and another builds from others.

A translation fills a `Replacement`, and says whether it applied. It raises `Lacking` if the layer
cannot be had in the target at all.
"""

from collections.abc import Callable
from dataclasses import replace
from math import gcd, prod

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, smallest_holding
from stitchboard.model.ir.records import Node, new_id
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.finn.channelwise import ChannelwiseOp, CombineStreams
from stitchboard.model.ops.finn.common import IN_DEPTHS, OUT_DEPTHS, PARALLEL
from stitchboard.model.ops.finn.concat_and_lookup import Concat
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.elementwise import Elementwise
from stitchboard.model.ops.finn.images import DownSampler, Upsample
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.finn.parameters import INT2
from stitchboard.model.ops.finn.pools import Pool, StreamingMaxPool
from stitchboard.model.ops.finn.sliding_window import SlidingWindow
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.ops.ranges import narrowest
from stitchboard.model.ops.registry import family_name
from stitchboard.model.ops.windows import Window
from stitchboard.passes.analysis.streams import SHALLOW, stated_depth
from stitchboard.passes.dialects.replacement import (
    CHANNEL_FUNCTIONS,
    Flow,
    Replacement,
    require_vector_or_image,
    vector_attributes,
)
from stitchboard.passes.dialects.spelling import Lacking, respelled
from stitchboard.passes.hardware.fifos_and_converters import fifo_for
from stitchboard.passes.hardware.streams import Stage

Translation = Callable[[Replacement], bool]
_NO_SIMD = "v0.10 has no SIMD for {}, where all channels now move at once"
_MIRRORED = {"LessOrEqual": "GreaterOrEqual", "GreaterOrEqual": "LessOrEqual"}


# From v0.10 to dev and finn-plus.


def _window(made: Replacement, flow: Flow, window: Window, is_depthwise: bool) -> Flow:
    (_, *sides, channels), datatype = flow.stream.shape, flow.stream.datatype
    return made.layer(
        "ConvolutionInputGenerator", flow.tensor, is_heir=not is_depthwise,
        ConvKernelDim=window.kernel, Dilation=(1, 1), Stride=list(map(min, window.strides, sides)),
        IFMChannels=channels, IFMDim=sides, OFMDim=made.stage.layer.streams_out[0].shape[1:3],
        SIMD=flow.stream.per_beat, depthwise=is_depthwise, is1D=1 in sides,
        inputDataType=datatype, outputDataType=datatype,
    )  # fmt: skip


def _max_pool(made: Replacement) -> bool:
    """A depthwise window and a Pool, each as wide as the stream."""
    layer, flow = made.stage.layer, made.given()
    assert isinstance(layer, StreamingMaxPool)
    kernel, lanes, low = layer.window.kernel, flow.stream.per_beat, 0
    sides = zip(layer.output_image, kernel, layer.image, strict=True)
    if any(ends := [max(0, count * size - side) for count, size, side in sides]):
        if low := int(layer.datatype.minimum):  # the padding is 0, which must not beat any value
            flow = made.shifted(flow, -low, narrowest(0, layer.datatype.maximum - low))
        flow = made.layer(
            "FMPadding", flow.tensor, is_heir=False, ImgDim=layer.image, Padding=(0, 0, *ends),
            NumChannels=layer.channels, SIMD=lanes, inputDataType=flow.stream.datatype,
        )  # fmt: skip
    datatype = flow.stream.datatype
    pooled = made.layer(
        "Pool", _window(made, flow, layer.window, is_depthwise=True).tensor,
        Channels=layer.channels, PE=lanes, KernelSize=kernel, OutImgDims=layer.output_image,
        BatchSize=1, Function="MaxPool", InputDataType=datatype, OutputDataType=datatype,
    )  # fmt: skip
    made.finish(made.shifted(pooled, low, layer.datatype) if low else pooled)
    return True


def _down_sampler(made: Replacement) -> bool:
    layer = made.stage.layer
    assert isinstance(layer, DownSampler)
    if layer.batch > 1:
        raise Lacking("window for more than one image")
    window = Window.of((1, 1), (layer.stride, layer.stride))
    made.finish(_window(made, made.given(), window, is_depthwise=False))
    return True


def _two_streams(made: Replacement) -> bool:
    layer, (left, right) = made.stage.layer, (made.given(0), made.given(1))
    assert isinstance(layer, CombineStreams)
    shape = left.stream.shape
    combined = made.layer(
        f"Elementwise{layer.operation}", left.tensor, right.tensor, PE=layer.pe,
        lhs_dtype=left.stream.datatype, lhs_shape=shape, lhs_style="input",
        rhs_dtype=right.stream.datatype, rhs_shape=shape, rhs_style="input",
        out_dtype=layer.streams_out[0].datatype, out_shape=shape,
    )  # fmt: skip
    made.finish(combined)
    return True


def _channelwise(made: Replacement) -> bool:
    layer, stage = made.stage.layer, made.stage
    assert isinstance(layer, ChannelwiseOp)
    if (values := stage.result.inputs[1].numbers()) is None:
        raise Lacking("layer for parameters that are no stored constant")
    constant = stage.node.inputs[1]
    if values.ndim != 1:
        constant = made.constant(values.reshape(-1), layer.parameter_type)
    operation = next(name for name, own in CHANNEL_FUNCTIONS.items() if own == layer.function)
    held = INT2 if layer.parameter_type == BIPOLAR else layer.parameter_type
    types, memory = (held, layer.output_type), layer.ram_style
    made.finish(
        made.with_constant(made.given(), operation, constant, (values.size,), types, True, memory)
    )
    return True


def _folded_concat(made: Replacement) -> bool:
    layer = made.stage.layer
    assert isinstance(layer, Concat)
    if layer.simd is not None:
        return False
    joined = made.layer(
        "StreamingConcat", *made.stage.node.inputs, ChannelsPerStream=layer.parts,
        SIMD=gcd(*layer.parts) if made.design.shows_folding else 1,
        inputDataTypes=list(layer.types), numInputVectors=layer.vectors,
    )  # fmt: skip
    made.finish(joined)
    made.note = "The inputs of {} now come in turn, SIMD channels at a time"
    return True


def _folded_upsample(made: Replacement) -> bool:
    layer = made.stage.layer
    assert isinstance(layer, Upsample)
    if layer.simd is not None:
        return False
    enlarged = made.layer(
        "UpsampleNearestNeighbour", made.given().tensor, is_heir=True, SIMD=layer.channels,
        NumChannels=layer.channels, inputDataType=layer.datatype, batchSize=layer.batch,
        **dict(zip(("HI", "WI", "HO", "WO"), (*layer.image, *layer.target), strict=True)),
    )  # fmt: skip
    made.finish(enlarged)
    return True


# From dev and finn-plus to v0.10.


def _streaming_max_pool(made: Replacement) -> bool:
    """One layer for a window and its Pool, if that keeps their folding and their FIFOs."""
    pool, stage = made.stage.layer, made.design.windows.get(made.stage)
    if stage is None or not isinstance(pool, Pool) or not isinstance(stage.layer, SlidingWindow):
        return False
    window, kernel, between = stage.layer, pool.kernel, made.link_in().adapters
    is_line = (1, 1) in zip(window.image, kernel, strict=True)
    covered = tuple(count * size for count, size in zip(window.output_image, kernel, strict=True))
    depths = [stated_depth(stage.node, OUT_DEPTHS, 0), stated_depth(made.stage.node, IN_DEPTHS, 0)]
    if not (
        pool.function == "MaxPool"
        and _is_plain(stage)
        and covered == window.image
        and window.window.strides == window.window.kernel == kernel
        and window.simd == pool.pe
        and (pool.input_type.bits > 1 if is_line else pool.pe == pool.channels)
        and all(isinstance(s.layer, Fifo) and s.layer.depth <= SHALLOW for s in between)
        and max(depths) <= SHALLOW
    ):
        return False
    made.others += [stage, *between]
    pooled = made.layer(
        "StreamingMaxPool", stage.node.inputs[0], ImgDim=window.image, PoolDim=kernel,
        NumChannels=pool.channels, PE=pool.pe if is_line else 1, dataType=pool.input_type,
    )  # fmt: skip
    made.finish(pooled)
    return True


def _is_plain(window: Stage) -> bool:
    values = window.values
    is_tuned = values.get("dynamic_mode") or (values.get(PARALLEL) and values["depthwise"])
    return not is_tuned and max(values["Dilation"]) == 1


def _strided_window(made: Replacement) -> bool:
    """A DownSampler for a window that only skips pixels."""
    layer = made.stage.layer
    assert isinstance(layer, SlidingWindow)
    axes = zip(layer.image, layer.window.strides, strict=True)
    lines = {(side, step) for side, step in axes if side > 1}
    if layer.taps > 1 or layer.depthwise or len(lines) != 1 or not _is_plain(made.stage):
        return False
    ((side, stride),) = lines
    if stride == 1:
        return False
    sampled = made.layer(
        "DownSampler", made.given().tensor, ImgDim=side, Stride=stride, SIMD=layer.simd,
        NumChannels=layer.channels, inputDataType=layer.input_type,
        is1D=1 in layer.image, is1D_unitx=layer.image[1] == 1,
    )  # fmt: skip
    made.finish(sampled)
    return True


def _elementwise(made: Replacement) -> bool:
    stage = made.stage
    family, values = family_name(stage.node.op_type), stage.values
    operation, result = family.removeprefix("Elementwise"), stage.layer.streams_out[0]
    for datatype in (values[f"{side}_dtype"] for side in ("lhs", "rhs", "out")):
        if not datatype.is_integer:
            raise Lacking(f"{family} for {datatype}")
    ports = [port for port, tensor in enumerate(stage.result.inputs) if tensor.data is None]
    if not ports or any(values[("lhs_shape", "rhs_shape")[port]] != result.shape for port in ports):
        raise Lacking(f"{family} that broadcasts a stream")
    if len(result.shape) < 2 or values.get("mlo_max_iter"):
        raise Lacking(f"{family} of this kind")
    if len(ports) == 2:
        made.finish(_combined(made, operation))
    else:
        made.finish(_by_channel(made, operation, 1 - ports[0]))
    return True


def _combined(made: Replacement, operation: str) -> Flow:
    if operation not in ("Add", "Sub", "AbsDiff"):
        raise Lacking(f"Elementwise{operation} of two streams")
    flows = [made.given(0), made.given(1)]
    if any(flow.stream.datatype.signed for flow in flows):  # then both must be
        types = [flow.stream.datatype for flow in flows]
        signed = [t if t.signed else narrowest(0, t.maximum, signed=True) for t in types]
        flows = list(map(made.retyped, flows, signed))
    (left, one), (right, other) = flows
    shared = {"PE": one.per_beat, **vector_attributes(one)}
    if operation == "Add" and one.datatype == other.datatype:
        return made.layer(
            "AddStreams", left, right, is_heir=True, inputDataType=one.datatype, **shared
        )
    return made.layer(
        "StreamingEltwise", left, right, is_heir=True, eltwiseOp=operation, **shared,
        inputDataType0=one.datatype, inputDataType1=other.datatype,
    )  # fmt: skip


def _by_channel(made: Replacement, operation: str, port: int) -> Flow:
    """The ChannelwiseOp for an Elementwise layer whose input `port` is a constant."""
    stage, family = made.stage, f"Elementwise{operation}"
    assert isinstance(stage.layer, Elementwise)
    values, flow = stage.result.inputs[port].numbers(), made.given(1 - port)
    if values is None or prod(values.shape[:-1]) > 1:
        raise Lacking(f"{family} with a constant for each pixel")
    if stage.values.get("runtime_writeable_weights"):
        raise Lacking(f"{family} with runtime_writeable_weights=1")
    datatype, constant = stage.layer.constant_type(port), stage.node.inputs[port]
    channels = flow.stream.shape[-1:]
    if is_negated := operation == "Sub" and port == 1:
        operation, values = "Add", -values.astype(np.float32)
        datatype = narrowest(float(values.min()), float(values.max()))
    elif port == 0:
        operation = _MIRRORED.get(operation, operation)
    if operation not in CHANNEL_FUNCTIONS:
        raise Lacking(f"{family} with a constant")
    if is_negated or values.shape != channels or stage.result.inputs[port].datatype == BIPOLAR:
        constant = made.constant(np.resize(values, channels).astype(np.float32), datatype)
    types = datatype, stage.layer.streams_out[0].datatype
    memory = "block" if stage.values["ram_style"] == "block" else None
    return made.with_constant(flow, operation, constant, channels, types, ram_style=memory)


def _own_channelwise(made: Replacement) -> bool:
    require_vector_or_image(made.given().stream)
    return False


def _whole_concat(made: Replacement) -> bool:
    layer = made.stage.layer
    assert isinstance(layer, Concat)
    if layer.simd is None:
        return False
    datatype = smallest_holding(layer.types)
    if not datatype.is_integer:
        raise Lacking(f"StreamingConcat for {datatype}")
    if len(set(layer.types)) > 1 or datatype == BIPOLAR:
        datatype = layer.streams_out[0].datatype
    parts = [made.retyped(made.given(port), datatype).tensor for port in range(len(layer.parts))]
    joined = made.layer(
        "StreamingConcat", *parts, ElemsPerStream=layer.parts, inputDataType=datatype,
        numInputVectors=layer.vectors,
    )  # fmt: skip
    made.finish(joined)
    made.note = _NO_SIMD
    return True


def _whole_upsample(made: Replacement) -> bool:
    layer = made.stage.layer
    assert isinstance(layer, Upsample)
    if layer.simd is None:
        return False
    (height, width), (new_height, new_width) = layer.image, layer.target
    is_column = width == new_width == 1
    if new_height % height or not (is_column or (height, new_height) == (width, new_width)):
        raise Lacking("upsampling but by a whole factor, of a square image or a column")
    enlarged = made.layer(
        "UpsampleNearestNeighbour", made.given().tensor, IFMDim=height, OFMDim=new_height,
        DimMode=is_column, NumChannels=layer.channels, inputDataType=layer.datatype,
        numInputVectors=layer.batch,
    )  # fmt: skip
    made.finish(enlarged)
    if layer.simd != layer.channels:
        made.note = _NO_SIMD
    return True


# From finn-plus to the others.


def _duplicate(made: Replacement) -> bool:
    tensor, stream = made.given()
    copies = made.layers(
        "DuplicateStreams", tensor, is_heir=True, PE=stream.per_beat, **vector_attributes(stream),
        NumOutputStreams=len(made.stage.layer.streams_out), inputDataType=stream.datatype,
    )  # fmt: skip
    made.finish(*copies)
    return True


def _reshape(made: Replacement) -> bool:
    """At an end of the hardware the host reshapes. A dense layer needs nobody to."""
    stage, before, after = made.stage, made.link_in(), made.link_out()
    given, shape = made.given(), stage.layer.streams_out[0].shape
    if before.source is None:
        made.others += before.adapters
        flow = _on_host(made, Flow(before.tensors[0], given.stream), shape)
        made.finish(_through(made, flow, before.adapters))
    elif after.sink is None:
        made.others += after.adapters
        flow = _through(made, given, after.adapters)
        made.finish(_on_host(made, flow, shape), like=(stage, *after.adapters)[-1])
    elif after.sink.stage.layer.RESHAPES_INPUT:
        made.aliases[stage.node.outputs[0]] = given.tensor
    else:
        raise Lacking(
            f"{family_name(stage.node.op_type)} between two layers, other than before an MVAU"
        )
    return True


def _on_host(made: Replacement, flow: Flow, shape: tuple[int, ...]) -> Flow:
    old, target = made.stage.node, made.constant(np.array(shape, np.int64))
    node = Node(new_id(), "", "Reshape", "", (flow.tensor, target), ())
    made.note = "The host now does the work of {}"
    node = replace(node, id=old.id, name=old.name)
    return made.add(node, [replace(flow.stream, shape=shape)])[0]


def _through(made: Replacement, flow: Flow, adapters: tuple[Stage, ...]) -> Flow:
    """The flow after these FIFOs and converters, which now see its shape."""
    for stage in adapters:
        node, shape = respelled(stage.result, made.target, []), flow.stream.shape
        stream = replace(stage.layer.streams_out[0], shape=shape)
        if isinstance(stage.layer, Fifo):
            fifo = fifo_for(stream, stage.layer.depth)
            node = with_settings(
                node, normal_shape=fifo.stream.shape, folded_shape=fifo.folded_shape
            )
            stream = fifo.stream
        else:
            node = with_settings(node, shape=shape)
        (flow,) = made.add(replace(node, inputs=(flow.tensor,)), [stream])
    return flow


def _rtl_window(made: Replacement) -> bool:
    """An HLS window ignores parallel_window unless it can do it, which the RTL one does not."""
    layer, stage = made.stage.layer, made.stage
    assert isinstance(layer, SlidingWindow)
    if layer.is_parallel == replace(layer, style=Style.RTL).is_parallel or layer.taps == 1:
        return False
    node = with_settings(respelled(stage.result, made.target, []), **{PARALLEL: 0})
    made.finish(*made.add(node, layer.streams_out))
    return True


_TO_LATER: dict[str, Translation] = {
    "AddStreams": _two_streams,
    "ChannelwiseOp": _channelwise,
    "ConvolutionInputGenerator": _rtl_window,
    "DownSampler": _down_sampler,
    "StreamingConcat": _folded_concat,
    "StreamingEltwise": _two_streams,
    "StreamingMaxPool": _max_pool,
    "UpsampleNearestNeighbour": _folded_upsample,
}
_TO_V0_10: dict[str, Translation] = {
    "ChannelwiseOp": _own_channelwise,
    "StreamingConcat": _whole_concat,
    "UpsampleNearestNeighbour": _whole_upsample,
    **{f"Elementwise{name}": _elementwise for name in (*CHANNEL_FUNCTIONS, "Sub", "AbsDiff")},
}
_FROM_PLUS: dict[str, Translation] = {
    "ReplicateStream": _duplicate,
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), _reshape),
}
# v0.10 has these layers too, but its own flow makes others in their place.
_IDIOMS: dict[str, Translation] = {
    "ConvolutionInputGenerator": _strided_window,
    "Pool": _streaming_max_pool,
}


def translation_of(family: str, source: Dialect, target: Dialect) -> Translation | None:
    if target is not Dialect.PLUS and family in _FROM_PLUS:
        return _FROM_PLUS[family]
    if target is not Dialect.V0_10:
        return _TO_LATER.get(family)
    return _TO_V0_10.get(family) or (None if source is target else _IDIOMS.get(family))
