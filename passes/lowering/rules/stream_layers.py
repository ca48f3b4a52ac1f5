"""Layers that combine, copy and rank streams."""

from math import prod

from stitchboard.model.ops.finn.common import BACKEND, DOMAIN, OUT_DEPTHS
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.ranges import is_nominal, narrowest
from stitchboard.passes.lowering.algebra import is_whole, read_affine, varying_axes
from stitchboard.passes.lowering.layers import (
    HostWork,
    channelwise,
    decoded,
    layer,
    refuse_used_scores,
    retyped,
    stream_type,
    vector_attributes,
)
from stitchboard.passes.lowering.network import is_layer
from stitchboard.passes.lowering.ranges import affine_range, value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.joins import is_join
from stitchboard.passes.lowering.rules.reshapes import follows_layer, leads_to_layer, restreamed


@rule("Mul", "Add", phases=Phase.LAYERS, rank=640, finn="InferChannelwiseLinearLayer")
def make_channelwise(site: Site) -> Outcome:
    """A Mul or Add of integers and a whole constant for each channel becomes ChannelwiseOp."""
    affine = read_affine(site, site.entry)
    if affine is None:
        return None
    stream_type(site, affine.source)
    if not is_whole(affine.constant):
        what = "scale" if affine.is_mul else "bias"
        raise Blocked(f"its {what} is not a whole number, and no thresholds can absorb it")
    if varying_axes(affine.constant) - {affine.constant.ndim - 1}:
        raise Blocked("its constant varies along another axis than the last")
    affine = affine._replace(source=decoded(site, affine.source))
    result = narrowest(*affine_range(affine, value_range(site, affine.source)))
    return channelwise(
        site, affine.source, site.entry.kind.lower(), affine.constant, result, site.entry
    )


@rule(
    "Add", "Sub", phases=Phase.LAYERS, rank=650, finn="InferAddStreamsLayer InferStreamingEltwise"
)
def make_adder(site: Site) -> Outcome:
    """An Add of two integer streams becomes AddStreams. A Sub becomes StreamingEltwise, and so
    does an Add of a layer's sums, which minimising may narrow to two different datatypes."""
    if any(site.facts(name).constant for name in site.node.inputs):
        return None
    types = [stream_type(site, name) for name in site.node.inputs]
    if not is_join(site):
        raise Blocked("its inputs differ in shape, and hardware does not broadcast")
    # Both layers choose their output type by one end of the range, which suits INTn and UINTn.
    lowest = min(-(site.entry.kind == "Sub"), *(item.minimum for item in types))
    common = narrowest(lowest, max(item.maximum for item in types))
    is_ready = all(item == narrowest(item.minimum, item.maximum) for item in types)
    if is_ready and types[0].signed == types[1].signed and max(t.bits for t in types) > 1:
        inputs = list(site.node.inputs)
    else:
        inputs = [retyped(site, name, common) for name in site.node.inputs]
    attributes = vector_attributes(site, inputs[0])
    first, second = map(site.datatype, inputs)
    if site.entry.kind == "Add" and first == second and not any(_are_sums(site, n) for n in inputs):
        return layer(site, "AddStreams", *inputs, heir_of=site.entry, **attributes)
    attributes |= {"inputDataType": None, "inputDataType0": first, "inputDataType1": second}
    operation = site.entry.kind
    return layer(
        site, "StreamingEltwise", *inputs, heir_of=site.entry, eltwiseOp=operation, **attributes
    )


def _are_sums(site: Site, tensor: str) -> bool:
    made = {entry.node.outputs[0]: entry for entry in site.patch.entries}
    while entry := made.get(tensor) or site.network.producer(tensor):
        if entry.kind != "ChannelwiseOp":
            return is_nominal(site.datatype(tensor))
        tensor = entry.node.inputs[0]
    return False


@rule("Concat", phases=Phase.LAYERS, rank=660, finn="InferConcatLayer")
def make_concat(site: Site) -> Outcome:
    """A Concat of integer streams becomes StreamingConcat, between Reshapes unless it is along
    the channels."""
    types = [stream_type(site, name) for name in site.node.inputs]
    *vectors, _ = site.shape(site.output)
    inputs = site.node.inputs
    is_reordered = any(follows_layer(site, n, True) and not follows_layer(site, n) for n in inputs)
    if is_reordered and not leads_to_layer(site, site.output):
        raise HostWork("it joins results that the host has laid out, so the host does it")
    if site.node.get("axis") not in (-1, len(vectors)):
        return _concat_of_runs(site)
    common = narrowest(min(item.minimum for item in types), max(item.maximum for item in types))
    common = types[0] if len(set(types)) == 1 else common
    return layer(
        site,
        "StreamingConcat",
        *(retyped(site, name, common) for name in site.node.inputs),
        heir_of=site.entry,
        ElemsPerStream=[site.shape(name)[-1] for name in site.node.inputs],
        inputDataType=common,
        numInputVectors=vectors,
        inFIFODepths=[2] * len(types),
    )


def _concat_of_runs(site: Site) -> str:
    """A Concat along an outer axis, whose inputs each give all that lies within it at a time."""
    if not all(follows_layer(site, name) for name in site.node.inputs):
        raise HostWork("it joins data that the host holds, along another axis than the channels")
    shape = site.shape(site.output)
    axis = site.node.get("axis") % len(shape)
    vectors = [1, prod(shape[:axis])]
    sizes = [prod(site.shape(name)[axis:]) for name in site.node.inputs]
    runs = [
        restreamed(site, decoded(site, name), (*vectors, size))
        for name, size in zip(site.node.inputs, sizes, strict=True)
    ]
    joined = layer(
        site,
        "StreamingConcat",
        *runs,
        heir_of=site.entry,
        SIMD=1,
        ChannelsPerStream=sizes,
        inputDataTypes=[site.datatype(name).name for name in runs],
        numInputVectors=vectors,
        inFIFODepths=[2] * len(runs),
    )
    return restreamed(site, joined, shape)


@rule("TopK", "ArgMax", phases=Phase.LAYERS, rank=670, finn="InferLabelSelectLayer")
def make_label_select(site: Site) -> Outcome:
    """TopK or ArgMax of integer scores becomes LabelSelect."""
    node, is_top_k = site.node, site.entry.kind == "TopK"
    refuse_used_scores(site)
    stream_type(site, site.input)
    shape, labels = site.shape(site.input), site.shape(node.outputs[-1])
    if len(shape) != 2 or len(labels) != 2 or node.get("axis", -is_top_k) not in (1, -1):
        raise Blocked("hardware ranks only the last axis of a 2-D tensor, and keeps that axis")
    if not node.get("largest", 1) or node.get("select_last_index"):
        raise Blocked("hardware gives only the largest scores, and the first label on a tie")
    bits = -(-narrowest(0, shape[1] - 1).bits // 8) * 8  # whole bytes, for the host
    scores = decoded(site, site.input)
    made = layer(
        site,
        "LabelSelect",
        scores,
        heir_of=site.entry,
        Labels=shape[1],
        K=labels[1],
        PE=1,
        numInputVectors=shape[:1],
        inputDataType=site.datatype(scores),
        outputDataType=narrowest(0, 2**bits - 1),
    )
    return {node.outputs[-1]: made}


@rule(phases=Phase.FORKS, rank=690, finn="InferDuplicateStreamsLayer")
def make_duplicate(site: Site) -> Outcome:
    """A stream with several readers gets DuplicateStreams, since each may have only one."""
    network, op = site.network, site.entry.op
    streams = [site.operand(item.port) for item in op.streams_in] if isinstance(op, Layer) else []
    for tensor in filter(network.is_shared, streams):
        ports = network.ports_reading(tensor)
        uses = [(key, port) for key, port in ports if is_layer(network.entries[key])]
        maker, source, replaced = network.producer(tensor), tensor, {}
        # Software and the graph's outputs share one copy, which keeps the tensor's name.
        has_others = tensor in network.pinned or len(uses) < len(network.uses[tensor])
        if maker is not None and maker.kind and is_layer(maker) and has_others:
            replaced = dict(zip(maker.node.outputs, site.again_many(maker), strict=True))
            source = replaced[tensor]
        count = len(uses) + bool(replaced)
        if count < 2 or not site.is_integer(tensor) or len(site.shape(tensor)) < 2:
            continue
        attributes = vector_attributes(site, tensor)
        attributes |= {"backend": BACKEND, "NumOutputStreams": count, OUT_DEPTHS: [2] * count}
        copies = site.emit_many("DuplicateStreams", (source,), count, attributes, DOMAIN)
        site.patch.rewired.update(zip(uses, copies, strict=False))
        return replaced | {tensor: copies[-1]} if replaced else {}
    return None
