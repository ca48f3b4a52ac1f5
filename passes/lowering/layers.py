"""Helpers for the rules that make hardware layers."""

from typing import Any

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.common import BACKEND, DOMAIN
from stitchboard.model.ops.finn.parameters import two_bits
from stitchboard.model.ops.ranges import narrowest
from stitchboard.passes.lowering.algebra import type_of
from stitchboard.passes.lowering.network import NetworkNode, is_layer
from stitchboard.passes.lowering.rule import Blocked, Site
from stitchboard.passes.lowering.threshold_steps import ThresholdSteps

NO_BATCH = "its input has no batch axis. Give the model one with set-input-shape"


class FloatInput(Blocked):
    """The obstacle of an input that is no integer. Its cause lies further up the graph."""

    def __init__(self, tensor: str) -> None:
        super().__init__("its input is not an integer")
        self.tensor = tensor


class HostWork(Blocked):
    """The obstacle of a node that only moves values, before the first layer or after the last."""


def refuse_used_scores(site: Site) -> None:
    if site.entry.kind == "TopK" and site.network.is_used(site.node.outputs[0]):
        raise Blocked("its scores are used too, and hardware gives only the labels")


def stream_type(site: Site, tensor: str) -> DataType:
    if site.facts(tensor).constant:
        raise Blocked("it works on a constant where hardware takes a stream")
    if not site.is_integer(tensor):
        raise FloatInput(tensor)
    if len(site.shape(tensor)) < 2:
        raise Blocked(NO_BATCH)
    # A layer can be made to give INT2 instead, which is done once all layers are there.
    is_from_host = not is_layer(site.network.producer(tensor))
    if site.entry.kind == "MultiThreshold" and site.datatype(tensor) == BIPOLAR and is_from_host:
        raise Blocked(
            "its input is BIPOLAR and comes from the host, and FINN's layer misreads that"
        )
    return site.datatype(tensor)


def decoded(site: Site, tensor: str) -> str:
    """The tensor, as INT2 if it is BIPOLAR, which holds no 0 and which FINN's layers misread."""
    if site.datatype(tensor) != BIPOLAR:
        return tensor
    return ThresholdSteps(np.ones((1, 2)), 1, -1).emit(site, tensor)


def layer(
    site: Site, op_type: str, *inputs: str, heir_of: NetworkNode | None = None, **attributes: Any
) -> str:
    return site.emit(
        op_type, *inputs, domain=DOMAIN, heir_of=heir_of, backend=BACKEND, **attributes
    )


def vector_attributes(site: Site, tensor: str) -> dict[str, Any]:
    """The attributes of a layer that takes `tensor` one channel at a time."""
    *vectors, channels = site.shape(tensor)
    return {
        "NumChannels": channels,
        "PE": 1,
        "numInputVectors": vectors,
        "inputDataType": site.datatype(tensor),
    }


def channelwise(
    site: Site,
    tensor: str,
    function: str,
    constant: Array | float,
    result: DataType,
    heir_of: NetworkNode | None = None,
) -> str:
    tensor = decoded(site, tensor)
    values = np.resize(np.asarray(constant, np.float32), site.shape(tensor)[-1])
    return layer(
        site,
        "ChannelwiseOp",
        tensor,
        site.constant(values, type_of(values)),
        heir_of=heir_of,
        Func=function,
        paramDataType=type_of(values),
        outputDataType=result,
        **vector_attributes(site, tensor),
    )


def elementwise(site: Site, operation: str, left: str, right: str | int, result: DataType) -> str:
    """A layer of the shape of the node's output, on two streams or a stream and a number."""
    left, style = decoded(site, left), "input" if isinstance(right, str) else "const"
    if not isinstance(right, str):
        right = site.constant(np.full(1, right, np.float32), two_bits(narrowest(right, right)))
    right = decoded(site, right)
    return layer(
        site,
        f"Elementwise{operation}",
        left,
        right,
        heir_of=site.entry,
        PE=1,
        lhs_shape=site.shape(left),
        lhs_dtype=site.datatype(left),
        lhs_style="input",
        rhs_shape=site.shape(right),
        rhs_dtype=site.datatype(right),
        rhs_style=style,
        out_shape=site.shape(site.output),
        out_dtype=two_bits(result),
    )


def retyped(site: Site, tensor: str, datatype: DataType) -> str:
    """The same values in a wider stream."""
    if site.datatype(tensor) != datatype:
        tensor = decoded(site, tensor)
    if site.datatype(tensor) == datatype:
        return tensor
    if maker := site.feeder(tensor, "ChannelwiseOp"):
        return site.again(maker, outputDataType=datatype)
    return channelwise(site, tensor, "add", 0, datatype)
