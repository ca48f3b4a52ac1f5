"""Networks that enlarge, split, gate and rearrange their tensors, from export to hardware."""

import json
import os

import numpy as np
import onnxruntime
import pytest

import stitchboard
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ops.registry import family_name
from stitchboard.passes.partitioning.hardware import hardware_of
from support.builders import (
    REFERENCE,
    ROOT,
    ints,
    layer,
    model,
    needs_reference,
    problems,
    workspace,
)
from support.finn_plus import ask, needs_finn_plus
from support.quantised_networks import Net, agree, feeds_for, is_one_piece, outputs_of, software
from support.shaped_networks import ShapedNet
from support.transforms import applied, op_types

NETWORKS = REFERENCE / "networks"
EXPORTS = sorted((ROOT / "benchmarks" / "exports").glob("*.onnx"))
RANDOM_NETWORKS = int(os.environ.get("STITCHBOARD_RANDOM_NETWORKS", "16"))
PART = "xczu7ev-ffvc1156-2-e"
REPORTED = {
    "resize_roi_reason": "UpsampleNearestNeighbour",
    "upsample_unet": "UpsampleNearestNeighbour",
    "deconv": "FMPadding_Pixel",
    "split_c2f": "StreamingSplit",
    "slice_channels": "StreamingSplit",
    "concat_deadlock": "StreamingConcat",
    "se_gate": "ElementwiseMul",
    "absdiff": "StreamingEltwise",
    "global_max": "StreamingMaxPool",
    "embedding": "Lookup",
    "dense_to_image": "Reshape",
    "causal_chomp": "FMPadding",
    "pixel_shuffle": "StreamingSplit",
}


def warnings_of(document):
    return [item.message for item in document.check() if item.code == "lower.software"]


def in_onnxruntime(proto, feeds):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)


@needs_reference
@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_network_is_one_piece_with_its_outputs(name):
    cases = json.loads((NETWORKS / "cases.json").read_text("utf-8"))
    (stored,) = (np.load(NETWORKS / item["io"]) for item in cases if item["file"] == f"{name}.onnx")
    document = stitchboard.open(NETWORKS / f"{name}.onnx")
    document.apply("lower", verify=False)
    lowered = document.to_onnx()
    assert is_one_piece(lowered) and warnings_of(document) == []
    assert REPORTED[name] in op_types(lowered) and "Crop" not in op_types(lowered)
    for output, values in document.run({"x": stored["in/x"]}).items():
        np.testing.assert_allclose(values, stored[f"out/{output}"], rtol=0, atol=1e-4)


@needs_reference
def test_the_trained_unet_keeps_its_accuracy():
    document, test_set = (
        stitchboard.open(NETWORKS / "unet.onnx"),
        np.load(NETWORKS / "unet_test.npz"),
    )
    document.apply("lower", verify=False)
    assert is_one_piece(document.to_onnx())
    (scores,) = document.run(test_set["inputs"]).values()
    assert round(100 * (scores.argmax(1) == test_set["labels"]).mean(), 1) == 97.6


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
def test_a_brevitas_export_is_one_piece_with_qonnxs_outputs(path):
    document = stitchboard.open(path)
    document.apply("infer-shapes")
    export, feeds = (
        document.to_onnx(),
        {"image": np.random.default_rng(0).random((1, 3, 64, 64), "f")},
    )
    document.apply("lower", verify=False)
    assert is_one_piece(document.to_onnx()) and warnings_of(document) == []
    assert agree(document.run(feeds), outputs_of(applied(export, "tidy")[0], feeds))


@pytest.mark.parametrize("seed", range(RANDOM_NETWORKS))
def test_a_random_network_is_one_piece_and_keeps_its_outputs_when_folded(seed):
    export = ShapedNet(seed).build()
    document, feeds = stitchboard.open(export), feeds_for(export)
    expected = outputs_of(export, feeds)
    if seed % 2:
        document.apply("import-qonnx", verify=False)
        document.apply("streamline", verify=False)
        assert agree(outputs_of(document.to_onnx(), feeds), expected)
    document.apply("lower", verify=False)
    assert is_one_piece(document.to_onnx())
    document.apply("specialize", part=PART)
    document.apply("auto-fold", part=PART, target_cycles=5000, max_weight_bits=0)
    document.apply("minimize-bits")
    document.apply("insert-converters")
    assert agree(document.run(feeds), expected) and problems(document.to_onnx(), "error") == []


@pytest.mark.parametrize(("channels", "warned"), [(1, ["finn.few-beats"]), (4, [])])
def test_a_window_of_two_places_folds_and_warns_only_if_no_folding_suits_finn(channels, warned):
    window = layer(
        "ConvolutionInputGenerator_rtl", "x", "y", "window", ConvKernelDim=[1, 1], Stride=[2, 1],
        Dilation=[1, 1], IFMDim=[3, 1], OFMDim=[2, 1], IFMChannels=channels, SIMD=channels,
        inputDataType="INT2", outputDataType="INT2",
    )  # fmt: skip
    proto = model([window], {"x": [1, 3, 1, channels]}, {"y": None}, {}, {"x": "INT2"})
    document = stitchboard.open(proto)
    document.apply("auto-fold", part=PART, target_cycles=5000)
    assert [item.code for item in document.check() if item.code.endswith("few-beats")] == warned


def generated_by_finn_plus(source):
    """The layers of the folded design, and those for which finn-plus generated code."""
    document = stitchboard.open(source)
    document.apply("lower", dialect="finn-plus", verify=False)
    document.apply("auto-fold", part=PART, target_cycles=10_000)
    document.apply("insert-converters")
    space = workspace(document.to_onnx())
    space.do(RunPass("partition"))
    child = Workspace(hardware_of(space.analyse()).model, None).to_proto()
    rows = ask("designs.generate", child.SerializeToString(), part=PART)
    return op_types(child), [row["op_type"] for row in rows]


@needs_finn_plus
@pytest.mark.parametrize("seed", range(RANDOM_NETWORKS // 4))
def test_finn_plus_generates_code_for_a_random_network(seed):
    ours, theirs = generated_by_finn_plus(ShapedNet(seed).build())
    assert sorted(map(family_name, ours)) == sorted(map(family_name, theirs))


def convolved(net, x, channels=2):
    weights = net.integers(channels, net.shape(x)[1], 1, 1)
    return net.op("Conv", x, weights, kernel_shape=[1, 1])


@pytest.mark.parametrize("factor", [0.5, 2, 3])
@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("places", ["asymmetric", "half_pixel", "align_corners"])
def test_a_resize_lowers_only_where_hardware_picks_the_same_pixels(places, rounding, factor):
    net = Net()
    x = convolved(net, net.input(1, 2, 4, 6, datatype="INT4"))
    modes = {"coordinate_transformation_mode": places, "nearest_mode": rounding}
    convolved(net, net.op("Resize", x, np.zeros(0), [1, 1, factor, factor], **modes))
    export = net.finish()
    document, feeds = stitchboard.open(export), feeds_for(export)
    document.apply("lower", verify=False)
    np.testing.assert_array_equal([*document.run(feeds).values()], in_onnxruntime(export, feeds))
    if (places, rounding) in {("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")}:
        assert is_one_piece(document.to_onnx())
    elif "Resize" in software(document.to_onnx()):
        assert "asymmetric and floor" in warnings_of(document)[0]


@pytest.mark.parametrize(
    ("opset", "op_type", "operands", "attributes"),
    [
        (7, "Upsample", [], {"scales": [1.0, 1.0, 2.0, 3.0]}),
        (9, "Upsample", [[1, 1, 2, 3]], {}),
        (10, "Resize", [[1, 1, 2, 3]], {}),
        (11, "Resize", [np.zeros(0), np.zeros(0), ints(1, 2, 8, 12)], {}),
        (18, "Resize", [np.zeros(0), [2, 3]], {"axes": [3, 2]}),
        (9, "Slice", [], {"starts": [1, 1], "ends": [2, -1], "axes": [1, 3]}),
        (13, "Gather", [np.array(-1)], {"axis": 1}),
        (13, "ConvTranspose", [], {"strides": [2, 3], "output_shape": [8, 19]}),
        (13, "ConvTranspose", [], {"strides": [2, 2], "pads": [3, 0, 0, 4]}),
    ],
)
def test_each_spelling_lowers_whole(opset, op_type, operands, attributes):
    net = Net(opset=opset)
    x = convolved(net, net.input(1, 2, 4, 6, datatype="INT4"))
    operands = [net.integers(2, 2, 3, 3)] if op_type == "ConvTranspose" else operands
    x = net.op(op_type, x, *operands, **attributes)
    convolved(net, net.op("Unsqueeze", x, ints(1)) if op_type == "Gather" else x)
    export = net.finish()
    document, feeds = stitchboard.open(export), feeds_for(export)
    document.apply("lower", verify=False)
    np.testing.assert_array_equal([*document.run(feeds).values()], in_onnxruntime(export, feeds))
    assert is_one_piece(document.to_onnx())
