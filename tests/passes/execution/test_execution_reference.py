"""Execution against FINN's stored results and ONNX's own node tests."""

import os
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import stitchboard
from stitchboard.model.support.progress import Progress
from stitchboard.passes.comparison.runs import compare_models
from stitchboard.passes.comparison.structure import compare_structure
from stitchboard.passes.comparison.values import Tolerance
from support.builders import (
    REFERENCE,
    cases,
    needs_reference,
    over_files,
    reference_files,
    run_in_onnxruntime,
    workspace,
)

CORPUS = REFERENCE / "corpus"
EXACT = ("child", "specialized", "folded")
DIALECTS = {
    "resnet_w4a4_dev.hw": "resnet_w4a4",
    "tfc_w2a2_topk_plus.hw": "tfc_w2a2_topk",
    "tfc_w2a2_topk_plus.folded": "tfc_w2a2_topk",
    "tfc_w2a2_topk_v09.folded": "tfc_w2a2_topk",
    "mobilenet_w4a4_trunc2.qonnx": "mobilenet_w4a4",
}


def stored_results(path):
    return CORPUS / f"{DIALECTS.get(path.stem, path.stem.split('.')[0])}.io.npz"


@needs_reference
@over_files([path for path in reference_files("corpus/*.onnx") if stored_results(path).exists()])
def test_every_stage_gives_finns_results(path):
    stage, stored = path.stem.split(".")[1], np.load(stored_results(path))
    document = stitchboard.open(path)
    graph = document._workspace.model.graph
    name, output = graph.index.fed_inputs[0], graph.outputs[0].name
    found = document.run({name: stored[f"{stage}.in"]})[output]
    np.testing.assert_allclose(found, stored[f"{stage}.out"], 0, 0 if stage in EXACT else 1e-5)
    traced = [key for key in stored if key.startswith(f"{stage}.trace.")]
    if traced and path.stem not in DIALECTS:
        tensors = document.run({name: stored[f"{stage}.in"][0]}, all_tensors=True)
        for key in traced:
            ours, theirs = tensors[key.removeprefix(f"{stage}.trace.")], stored[key]
            is_integral = np.array_equal(theirs, np.round(theirs))
            assert ours.shape == theirs.shape, key
            np.testing.assert_allclose(ours, theirs, 0, 0 if is_integral else 1e-5, err_msg=key)
    assert [item for item in document.check() if item.severity == "error"] == []


@needs_reference
@pytest.mark.parametrize("case", [c for c in cases() if "io" in c], ids=lambda case: case["file"])
def test_odd_files_run(case):
    stored = np.load(REFERENCE / "cases" / case["io"])
    inputs = {key[3:]: stored[key] for key in stored if key.startswith("in/")}
    found = stitchboard.open(REFERENCE / "cases" / case["file"]).run(inputs)
    assert {f"out/{name}" for name in found} == {key for key in stored if key.startswith("out/")}
    for name, values in found.items():
        np.testing.assert_allclose(values, stored[f"out/{name}"], 0, 1e-5, strict=True)


def compared(first, second, inputs):
    analyses = (workspace(proto).analyse() for proto in (first, second))
    return compare_models(*analyses, inputs, "the other", Tolerance(), Progress())


@needs_reference
@pytest.mark.parametrize("other_stage", ["streamlined", "hw"])
def test_one_changed_threshold_is_traced_to_its_node(other_stage):
    changed, other = (
        onnx.load(CORPUS / f"cnv_w1a1.{s}.onnx") for s in ("streamlined", other_stage)
    )
    inputs = {"global_in": np.load(CORPUS / "cnv_w1a1.io.npz")["streamlined.in"][0]}
    assert compared(changed, other, inputs).first is None
    target = next(node for node in changed.graph.node if node.name == "MultiThreshold_4")
    tensor = next(item for item in changed.graph.initializer if item.name == target.input[1])
    values = numpy_helper.to_array(tensor).copy()
    values[3, 0] += 500
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    assert compared(changed, other, inputs).first == target.output[0]


@needs_reference
@pytest.mark.parametrize("network", ["cnv_w1a1", "resnet_w4a4", "mobilenet_w4a4"])
def test_matching_sees_through_scrambled_names_and_plumbing(network):
    plain, folded = (onnx.load(CORPUS / f"{network}.{s}.onnx") for s in ("specialized", "folded"))
    for number, node in enumerate(reversed(folded.graph.node)):
        node.name = f"MVAU_hls_{number}"
    difference = compare_structure(workspace(plain).analyse(), workspace(folded).analyse())
    plumbing = [n for n in folded.graph.node if "FIFO" in n.op_type or "Converter" in n.op_type]
    assert difference.removed == []
    assert {node.name for node in difference.added} == {node.name for node in plumbing}
    inputs = {plain.graph.input[0].name: np.load(CORPUS / f"{network}.io.npz")["folded.in"][0]}
    assert compared(plain, folded, inputs).first is None


def as_array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def agrees(case, found, expected):
    return len(found) == len(expected) and all(
        ours.shape == theirs.shape
        and (
            np.array_equal(ours, theirs)
            if theirs.dtype.kind in "OSUc"
            else np.allclose(ours.astype(float), theirs.astype(float), case.rtol, case.atol, True)
        )
        for ours, theirs in zip(found, expected, strict=True)
    )


@pytest.mark.filterwarnings("ignore")
def test_onnxs_node_tests_that_onnxruntime_passes():
    """Every seventh; STITCHBOARD_ALL_NODE_TESTS=1 takes them all."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        every = collect_testcases(None)
    tried, failed = 0, []
    for case in every[:: 1 if os.environ.get("STITCHBOARD_ALL_NODE_TESTS") else 7]:
        graph = case.model.graph
        if not all(item.type.HasField("tensor_type") for item in (*graph.input, *graph.output)):
            continue
        given, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
        inputs = dict(zip((item.name for item in graph.input), given, strict=True))
        lowered = onnx.ModelProto.FromString(case.model.SerializeToString())
        lowered.ir_version = min(lowered.ir_version, 10)
        try:
            if not agrees(case, run_in_onnxruntime(lowered, inputs), expected):
                continue
        except Exception:
            continue
        tried += 1
        document = stitchboard.open(case.model)
        try:
            matches = agrees(case, list(document.run(inputs).values()), expected)
        except stitchboard.Error as fault:
            matches = print(case.name, fault)
        errors = [str(item) for item in document.check() if item.severity == "error"]
        if errors or not matches:
            failed.append((case.name, errors))
    print(f"{tried} node tests tried")
    assert tried > 100 and failed == []
