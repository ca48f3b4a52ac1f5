"""QuantizeLinear and DequantizeLinear, zero points, and the reported networks."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import stitchboard
from stitchboard.passes.flow.stages import FlowStage, NextStep, flow_status
from support.builders import REFERENCE, needs_reference, run_in_onnxruntime, workspace
from support.quantised_networks import Net, agree, feeds_for, is_one_piece, outputs_of, software
from support.transforms import applied, op_types

REPORTED = (
    "qcdq", "ort_qdq", "zero_point", "per_channel_bits", "residual_scales",
    "hardswish", "hardsigmoid", "silu", "silu_signed", "selu", "prelu",
)  # fmt: skip


@needs_reference
@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_network_becomes_one_piece_with_the_same_outputs(name):
    document = stitchboard.open(REFERENCE / "networks" / f"{name}.onnx")
    document.apply("lower", verify=False)
    stored = np.load(REFERENCE / "networks" / f"{name}.npz")
    found = document.run({key[3:]: stored[key] for key in stored if key.startswith("in/")})
    assert is_one_piece(document.to_onnx())
    for output, values in found.items():
        np.testing.assert_allclose(values, stored[f"out/{output}"], rtol=0, atol=1e-4)


def qcdq():
    net = Net()
    x = net.linear(net.input(1, 6), 0.2, np.uint8(0), (0, 15))
    levels = net.op("Clip", np.int8(net.normal(6, 2) * 3), np.int8(-3), np.int8(3))
    net.op("MatMul", x, net.op("DequantizeLinear", levels, 0.1))
    return net.finish()


def test_wires_show_the_width_that_a_clip_leaves_and_the_flow_begins():
    analysis = workspace(qcdq()).analyse()
    shown = [result.outputs[0].type_text for result in analysis.main.nodes.values()]
    assert shown[:5] == ["UINT8", "UINT4", "scaled UINT4", "INT3", "scaled INT3"]
    found = flow_status(analysis)
    assert (found.stage, found.move) == (FlowStage.EXPORT, NextStep.IMPORT)


def test_the_layer_has_those_widths():
    (layer,) = (n for n in applied(qcdq(), "lower")[0].graph.node if n.op_type == "MVAU")
    types = {item.name: item.s for item in layer.attribute}
    assert (types["inputDataType"], types["weightDataType"]) == (b"UINT4", b"INT3")


@pytest.mark.parametrize("datatype", ["INT5", None])
def test_an_odd_zero_point_is_added_after_rounding_in_qdq_and_before_it_in_qonnx(datatype):
    net, given = Net(), np.float32([[-3, -1, 1, 3]])
    x = net.op("Mul", net.input(1, 4, datatype=datatype), 0.5)
    lowered = applied(net.finish(net.linear(x, 1, np.int8(1)), net.quant(x, 1, zero=1)), "lower")[0]
    after, before = outputs_of(lowered, {"x0": given}).values()
    assert (after.tolist(), before.tolist()) == ([[-2, 0, 0, 2]], [[-1, -1, 1, 1]])


def test_padding_stands_for_real_zero_and_not_for_the_lowest_level():
    net = Net()
    x = net.quant(net.input(1, 1, 1, 2, datatype="INT3"), 1, signed=0, zero=5)
    net.op("Conv", x, net.quant(np.ones((1, 1, 1, 3)), 1), pads=[0, 1, 0, 1])
    lowered = applied(net.finish(), "lower")[0]
    (found,) = outputs_of(lowered, {"x0": np.float32([[[[-4, 1]]]])}).values()
    assert found.ravel().tolist() == [-3, -3] and is_one_piece(lowered)


def test_integers_may_be_pooled_and_flattened_between_the_pair_and_be_the_output():
    net, zero = Net(), np.uint8(7)
    x = net.op("QuantizeLinear", net.input(1, 2, 4, 4, datatype="INT6"), 0.7, zero)
    x = net.op("Flatten", net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    weights = net.op("DequantizeLinear", np.int8(net.normal(8, 3) * 30), 0.01)
    x = net.op("MatMul", net.op("DequantizeLinear", x, 0.7, zero), weights)
    net.op("QuantizeLinear", x, 0.37, np.int8(-5))
    export = net.finish()
    lowered, feeds = applied(export, "lower")[0], feeds_for(export)
    (found,) = outputs_of(lowered, feeds).values()
    assert found.dtype == np.int8 and (found == run_in_onnxruntime(export, feeds)[0]).all()
    assert software(lowered) == ["Transpose", "Cast"]


def test_weights_in_blocks_with_power_of_two_scales_become_one_matrix():
    net = Net(opset=21)
    scales = 0.01 * 2.0 ** net.random.integers(0, 3, (2, 3))
    levels = np.int8(net.random.integers(-8, 8, (8, 3)))
    weights = net.op("DequantizeLinear", levels, scales, axis=0, block_size=4)
    net.op("MatMul", net.input(1, 8, datatype="INT4"), weights)
    export = net.finish()
    lowered, feeds = applied(export, "lower")[0], feeds_for(export)
    assert op_types(lowered) == ["MVAU", "Mul"]
    assert agree(outputs_of(lowered, feeds), outputs_of(export, feeds))


def test_verification_follows_the_ties_of_quantize_linear():
    net = Net()  # sums of tenths, quantised in fifths: half are ties, but only on paper
    x = net.op("Mul", net.input(1, 32, datatype="INT4"), 0.1)
    x = net.op("MatMul", x, net.op("DequantizeLinear", np.int8(net.normal(32, 32)), 1))
    x = net.op("Relu", net.linear(x, 0.2, np.int8(3), (-16, 15)))
    x = net.linear(x, 0.2, np.uint8(0))
    net.op("MatMul", x, net.op("DequantizeLinear", np.int8(net.normal(32, 4) * 9), 0.3))
    said = stitchboard.open(net.finish()).apply("lower")[-1]
    assert "apart from rounding ties" in said and "no fault" in said


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, proto):
        self.samples = (feeds_for(proto, seed) for seed in range(4))

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_what_onnxruntimes_own_quantiser_writes_becomes_one_piece(activations, tmp_path):
    net = Net()

    def conv(x, inputs, kernel):
        weights = net.normal(4, inputs, kernel, kernel) / kernel / inputs**0.5
        return net.op("Conv", x, weights, net.normal(4) / 4, pads=[kernel // 2] * 4)

    x = conv(net.input(1, 3, 6, 6), 3, 3)
    x = net.op("Mul", x, net.op("Sigmoid", x))
    x = net.op("Relu", net.op("Add", x, conv(x, 4, 3)))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = conv(net.op("Concat", x, net.op("LeakyRelu", conv(x, 4, 1)), axis=1), 8, 3)
    net.op("Gemm", net.op("Flatten", net.op("GlobalAveragePool", x)), net.normal(4, 3), [1, 0, -1])
    real, path = net.finish(), tmp_path / "quantised.onnx"
    quantization.quantize_static(
        net.finish(),
        path,
        Calibration(real),
        per_channel=True,
        activation_type=getattr(quantization.QuantType, activations),
    )
    export = onnx.load(path)
    document, feeds = stitchboard.open(export), feeds_for(real)
    assert document.apply("lower")[-1].startswith("Verified")
    assert is_one_piece(document.to_onnx())
    np.testing.assert_allclose(
        *document.run(feeds).values(), *run_in_onnxruntime(export, feeds), 1e-5
    )
