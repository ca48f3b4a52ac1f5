"""MVAU, VVAU and Thresholding."""

from typing import Any

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, BIPOLAR, INT32, LARGEST_INT32, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.ranges import dot_product_bounds, narrowest, padded
from stitchboard.passes.lowering.algebra import RESHAPES, is_whole, type_of
from stitchboard.passes.lowering.layers import layer, stream_type, vector_attributes
from stitchboard.passes.lowering.network import NetworkNode, is_layer
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.threshold_steps import ThresholdSteps, read_steps

PRODUCTS = ("MatMul", "XnorPopcountMatMul")
NOT_CONSTANT = "its second input is not a constant, and hardware stores its weights"
UNQUANTISED = "its weights are not quantised. Train and export them with a quantiser"


def integer_matrix(site: Site, entry: NetworkNode) -> Array:
    name = entry.node.inputs[1]
    weights = site.values(name)
    if not site.facts(name).constant:
        raise Blocked(NOT_CONSTANT)
    if weights is None or (not site.is_integer(name) and is_whole(weights)):
        raise Blocked("its weights are not stored as typed integers")
    if not site.is_integer(name):
        raise Blocked(UNQUANTISED)
    if weights.ndim != 2:
        raise Blocked("its weights are not one matrix")
    return weights


def depthwise_filters(matrix: Array, channels: int) -> Array | None:
    """A row for each channel, if each sum sees only its own channel."""
    if matrix.shape[1] != channels:
        return None
    filters = matrix.reshape(-1, channels, channels).diagonal(axis1=1, axis2=2).T
    return filters if np.count_nonzero(filters) == np.count_nonzero(matrix) else None


def _hardware_steps(site: Site, entry: NetworkNode) -> ThresholdSteps | None:
    """The steps with a row for each channel, if they are integers along the last axis."""
    steps, shape = read_steps(site, entry), site.shape(entry.node.inputs[0])
    if steps is None or not site.is_integer(entry.node.inputs[1]):
        return None
    if len(steps.table) > 1 and steps.axis != len(shape) - 1:
        return None
    return steps._replace(table=np.sort(np.broadcast_to(steps.table, (shape[-1], steps.length))))


def _activation(steps: ThresholdSteps) -> dict[str, Any]:
    return {"outputDataType": steps.datatype, "ActVal": 0 if steps.is_bipolar else int(steps.bias)}


def _accumulate(site: Site, op_type: str, weights: Array, **attributes: Any) -> Outcome:
    """Makes the layer, with the thresholds that follow the product if they can be fused."""
    input_type, is_xnor = stream_type(site, site.input), site.entry.kind != "MatMul"
    weight_type: DataType = site.datatype(site.operand(1))
    if is_xnor and {input_type, weight_type} != {BINARY}:
        raise Blocked("its input and its weights are not both BINARY")
    if input_type == weight_type == BIPOLAR:  # the layer would count matches instead
        weight_type = narrowest(-1, 1)
    filters = weights.T if weights.ndim == 2 else weights.reshape(len(weights), -1)
    low, high = dot_product_bounds(padded(value_range(site, site.input)), filters)
    if low < INT32.minimum or high > INT32.maximum:
        raise Blocked("its sums may need more than 32 bits. Quantise its input to fewer bits")
    inputs, output = [site.input, site.constant(weights, weight_type)], site.output
    attributes |= {"outputDataType": site.datatype(output), "ActVal": 0, "noActivation": True}
    if not (site.choices.standalone_thresholds or site.network.is_shared(output)):
        for reader in site.network.readers(output):
            steps = _hardware_steps(site, reader)
            if steps is not None and INT32.holds(steps.table).all():
                table = steps.table.clip(0) if is_xnor else steps.table  # FINN insists, for counts
                inputs.append(site.constant(table, INT32, rounds_up=True))
                attributes |= _activation(steps) | {"noActivation": False}
                output = reader.node.outputs[0]
    attributes |= {"inputDataType": input_type, "weightDataType": weight_type}
    made = layer(site, op_type, *inputs, heir_of=site.entry, binaryXnorMode=is_xnor, **attributes)
    return {output: made}


@rule("MatMul", phases=Phase.LAYERS, rank=610, finn="InferVectorVectorActivation")
def make_vvau(site: Site) -> Outcome:
    """A depthwise MatMul after a sliding window, with any thresholds after it, becomes a VVAU."""
    feeder = site.feeder(site.input, "ConvolutionInputGenerator")
    window = feeder.op.window_out if feeder and isinstance(feeder.op, Layer) else None
    if feeder is None or window is None or not window.is_depthwise:
        return None
    filters = depthwise_filters(integer_matrix(site, site.entry), window.channels)
    if filters is None:
        return None
    kernel = feeder.node.get("ConvKernelDim")
    sizes = {"Channels": window.channels, "Dim": site.shape(site.input)[1:3], "Kernel": kernel}
    weights = filters.reshape(-1, 1, *kernel)
    return _accumulate(site, "VVAU", weights, PE=window.lanes, SIMD=1, **sizes)


@rule(
    *PRODUCTS,
    phases=Phase.LAYERS,
    rank=620,
    finn="InferQuantizedMatrixVectorActivation InferBinaryMatrixVectorActivation",
)
def make_mvau(site: Site) -> Outcome:
    """A product of integers, with any thresholds after it, becomes an MVAU."""
    weights, vectors = integer_matrix(site, site.entry), site.shape(site.input)[:-1]
    sizes = {"MW": weights.shape[0], "MH": weights.shape[1], "numInputVectors": vectors}
    return _accumulate(site, "MVAU", weights, PE=1, SIMD=1, **sizes)


@rule("MultiThreshold", phases=Phase.LAYERS, rank=630, finn="InferThresholdingLayer")
def make_thresholding(site: Site) -> Outcome:
    """A MultiThreshold on integers becomes a Thresholding layer."""
    datatype, steps = stream_type(site, site.input), _hardware_steps(site, site.entry)
    if steps is None:
        raise Blocked("its thresholds are not constant 32-bit integers along the last axis")
    # FINN's layer compares in the input's signedness, and each further bit costs.
    steps = steps._replace(table=steps.table.clip(datatype.minimum, datatype.maximum + 1))
    if steps.length < 2**steps.datatype.bits - 2:  # FINN's RTL makes up for one missing step only
        beyond = datatype.maximum + 1
        is_within = value_range(site, site.input)[1] < LARGEST_INT32
        steps = steps.filling(datatype.minimum, min(beyond, LARGEST_INT32) if is_within else beyond)
    held_in = type_of(np.append(steps.table, (datatype.minimum, datatype.maximum)))
    return layer(
        site,
        "Thresholding",
        site.input,
        site.constant(steps.table, held_in, rounds_up=True),
        heir_of=site.entry,
        numSteps=steps.length,
        weightDataType=held_in,
        **vector_attributes(site, site.input),
        **_activation(steps),
    )


@rule(
    "MVAU",
    *RESHAPES,
    phases=Phase.FLATTENS,
    rank=680,
    finn="RemoveCNVtoFCFlatten MoveFlattenPastTopK",
)
def remove_flatten(site: Site) -> Outcome:
    """A flatten between a hardware layer and an MVAU goes, since a stream has no shape. So does
    one after an MVAU that keeps its vectors whole."""
    if site.entry.kind == "MVAU":
        flatten = site.network.producer(site.input)
        if flatten is None or flatten.kind not in RESHAPES:
            return None
        source = flatten.node.inputs[0]
        keeps_vectors = site.shape(site.input)[-1] % (site.shape(source) or (1,))[-1] == 0
        if not keeps_vectors or not is_layer(site.network.producer(source)):
            return None
        site.take(site.input)
        return site.again(site.entry, source)
    maker, shape = site.feeder(site.input, "MVAU"), site.shape(site.output)
    if maker is None or len(shape) < 2 or shape[-1] != site.shape(site.input)[-1]:
        return None
    return site.again(maker, numInputVectors=shape[:-1])
