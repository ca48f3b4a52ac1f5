"""The datatypes that FINN's own minimising writes, and the edits that look like them."""

import json

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from support.builders import attributes, layer, model, problems
from support.finn_plus import ask, needs_finn_plus
from support.simulation import needs_verilator

OVERFLOW = "datatype.overflow"
X = np.float32([[0, 1, 2, 3]])


def marked(proto, dialect):
    onnx.helper.set_model_props(proto, {"finn_dialect": dialect})
    return proto


def thresholded(dialect, annotation="UINT5", op_type="MVAU_hls"):
    """Sums of 0 to 12 in UINT4, with a last threshold of 16 that none reaches."""
    sizes, shapes, weights = {"MW": 4, "MH": 1}, ([1, 4], [1, 1]), np.ones((4, 1))
    if op_type == "VVAU_hls":
        sizes = {"Channels": 1, "Kernel": [2, 2], "Dim": [1, 1]}
        shapes, weights = ([1, 1, 1, 4], [1, 1, 1, 1]), np.reshape([1, 1, 2, 0], (1, 1, 2, 2))
    own = layer(
        op_type, "x w t", "y", "product", PE=1, SIMD=1, **sizes, inputDataType="UINT2",
        weightDataType="UINT2", accDataType="UINT4", outputDataType="UINT2",
    )  # fmt: skip
    constants, types = (
        {"w": np.float32(weights), "t": [[2, 5, 16]]},
        {"x": "UINT2", "t": annotation},
    )
    return marked(model([own], {"x": shapes[0]}, {"y": shapes[1]}, constants, types), dialect)


def adding(constants, mode="internal_embedded"):
    own = layer(
        "ElementwiseAdd_hls", "x k", "y", "add", lhs_shape=[1, 4], rhs_shape=[4], out_shape=[1, 4],
        lhs_dtype="UINT2", rhs_dtype="BIPOLAR", out_dtype="INT4", rhs_style="const", mem_mode=mode,
    )  # fmt: skip
    types = {"x": "UINT2", "k": "BIPOLAR"}
    return model([own], {"x": [1, 4]}, {"y": [1, 4]}, {"k": constants}, types)


def matching(depth, held):
    own = layer(
        "MVAU_hls", "x w", "y", "count", MW=depth, MH=1, PE=1, SIMD=1, noActivation=1,
        binaryXnorMode=1, inputDataType="BINARY", weightDataType="BINARY", accDataType=held,
        outputDataType=held,
    )  # fmt: skip
    weights = np.float32(np.arange(depth) % 2).reshape(-1, 1)
    return model([own], {"x": [1, depth]}, {"y": [1, 1]}, {"w": weights}, {"x": "BINARY"})


@pytest.mark.parametrize("op_type", ["MVAU_hls", "VVAU_hls"])
@pytest.mark.parametrize("dialect", ["dev", "finn-plus"])
def test_later_finns_hold_thresholds_in_their_tensors_datatype(dialect, op_type):
    assert not problems(thresholded(dialect, op_type=op_type))
    for faulty in (thresholded(dialect, "UINT4", op_type), thresholded("v0.10", op_type=op_type)):
        assert [code for _, code in problems(faulty)] == ["values.range"]
    document = stitchboard.open(thresholded(dialect, op_type=op_type))
    document.apply("convert-dialect", to="v0.10", verify=True)
    assert attributes(document.to_onnx().graph.node[0])["accDataType"] == b"UINT5"


@pytest.mark.parametrize("constants", [[0, 0, 0, 0], [0, -1, -1, 0]])
def test_a_bipolar_constant_is_a_signed_bit(constants):
    document = stitchboard.open(adding(constants))
    assert not document.check()
    document.apply("convert-dialect", to="v0.10")
    assert not document.check()
    np.testing.assert_array_equal(document.run({"x": X})["y"], X + constants)


@needs_verilator
def test_the_built_in_layer_keeps_the_zeros_of_a_bipolar_constant():
    analysis = stitchboard.open(adding([0, -1, -1, 0]))._workspace.analyse()
    outputs = simulate(analysis, {"x": X}, SimulationSettings()).outputs
    assert outputs["y"].reshape(-1).tolist() == [0, 0, 1, 3]


@pytest.mark.parametrize(
    "proto", [adding([1, -1, -1, 1]), adding([0, -1, 0, 0], "internal_decoupled")]
)
def test_other_bipolar_constants_are_misread_until_mended(proto):
    assert problems(proto) == [("add", "finn.bipolar")]
    document = stitchboard.open(proto)
    document.apply("mend-for-finn", verify=True)
    assert not document.check()
    assert ("add", "values.range") in problems(adding([5, 0, 0, 0]))


@pytest.mark.parametrize(
    ("depth", "held", "severity"),
    [
        (64, "INT7", "warning"),
        (100, "INT7", "error"),
        (64, "INT6", "error"),
        (64, "UINT6", "error"),
    ],
)
def test_a_count_of_matches_may_miss_only_what_finns_own_does(depth, held, severity):
    document = stitchboard.open(matching(depth, held))
    assert [(item.code, item.severity) for item in document.check()] == [(OVERFLOW, severity)]
    document.apply("minimize-bits")
    assert not document.check()


@needs_finn_plus
def test_an_export_keeps_a_count_of_matches_from_finns_minimising(tmp_path):
    proto = matching(300, "INT32")
    stitchboard.open(proto).export_finn(tmp_path, part="ZCU104", dialect="finn-plus")
    steps = json.loads((tmp_path / "build_config.json").read_text())["steps"]
    assert "step_minimize_bit_width" not in steps
    assert ask("builds.run", str(tmp_path), "step_hw_codegen") == 0
    assert not problems(tmp_path / "output" / "intermediate_models" / "step_hw_codegen.onnx")
