"""Whole networks: FINN's own, and random ones against qonnx."""

import os

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.passes.flow.stages import FlowStage, flow_status
from stitchboard.resources.examples import quantised_cnn, quantised_export, quantised_unet
from support.builders import REFERENCE, needs_reference, problems, workspace
from support.quantised_networks import (
    Jumble,
    RandomNet,
    agree,
    feeds_for,
    is_near_tie,
    islands,
    outputs_of,
    software,
)
from support.transforms import applied, op_types

CORPUS = REFERENCE / "corpus"
NETWORKS = [
    "tfc_w2a2", "tfc_w1a1", "tfc_w2a2_topk", "unsw_nb15", "kws_w3a3", "cnv_w1a1",
    "mobilenet_w4a4", "mobilenet_w4a4_trunc2", "resnet_w4a4",
]  # fmt: skip
RANDOM_NETWORKS = int(os.environ.get("STITCHBOARD_RANDOM_NETWORKS", "16"))


def assert_reference_outputs(proto, name, samples=4):
    stored = np.load(CORPUS / f"{name.removesuffix('_trunc2')}.io.npz")
    for given, expected in list(zip(stored["qonnx.in"], stored["qonnx.out"], strict=True))[
        :samples
    ]:
        (found,) = outputs_of(proto, {proto.graph.input[0].name: given}).values()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@needs_reference
@pytest.mark.parametrize("name", NETWORKS)
def test_an_export_lowers_as_far_as_in_finn(name):
    lowered = applied(onnx.load(CORPUS / f"{name}.qonnx.onnx"), "lower")[0]
    assert problems(lowered) == []
    assert_reference_outputs(lowered, name)
    if (theirs := CORPUS / f"{name.removesuffix('_trunc2')}.hw.onnx").exists():
        assert len(software(lowered)) <= len(software(onnx.load(theirs)))


@needs_reference
@pytest.mark.parametrize("stage", ["tidy", "streamlined"])
@pytest.mark.parametrize("name", ["tfc_w1a1", "tfc_w2a2_topk", "mobilenet_w4a4", "resnet_w4a4"])
def test_lowering_goes_on_from_finns_own_stages(name, stage):
    lowered = applied(onnx.load(CORPUS / f"{name}.{stage}.onnx"), "lower")[0]
    assert_reference_outputs(lowered, name, 1)
    assert len(software(lowered)) <= len(software(onnx.load(CORPUS / f"{name}.hw.onnx")))


@needs_reference
@pytest.mark.parametrize("name", ["tfc_w1a1", "cnv_w1a1", "mobilenet_w4a4_trunc2", "resnet_w4a4"])
def test_a_streamlined_model_runs_in_qonnx(name):
    imported = applied(onnx.load(CORPUS / f"{name}.qonnx.onnx"), "import-qonnx")[0]
    streamlined = applied(imported, "streamline")[0]
    assert_reference_outputs(streamlined, name, 1)
    assert not {"Conv", "BatchNormalization", "Quant", "Trunc"} & set(op_types(streamlined))
    assert op_types(streamlined).count("Transpose") <= 1


@needs_reference
@pytest.mark.parametrize("name", ["tfc_w1a1", "cnv_w1a1", "mobilenet_w4a4", "resnet_w4a4"])
def test_finns_own_stages_are_recognised(name):
    files = ("qonnx", "tidy", "streamlined", "hw", "specialized", "folded")
    spaces = (workspace(onnx.load(CORPUS / f"{name}.{file}.onnx")) for file in files)
    assert [flow_status(space.analyse()).stage for space in spaces] == [
        FlowStage.EXPORT,
        *FlowStage,
    ][:6]


@needs_reference
def test_standalone_thresholds_give_finns_residual_network():
    export = onnx.load(CORPUS / "resnet_w4a4.qonnx.onnx")
    lowered = applied(export, "lower", standalone_thresholds=True)[0]
    assert sorted(op_types(lowered)) == sorted(op_types(onnx.load(CORPUS / "resnet_w4a4.hw.onnx")))


@pytest.mark.parametrize("seed", range(RANDOM_NETWORKS))
def test_a_random_network_keeps_its_outputs_through_the_whole_flow(seed):
    net = RandomNet(seed)
    export = net.build()
    samples = (feeds_for(export, number) for number in range(20))
    feeds = next((item for item in samples if net.is_exact or not is_near_tie(export, item)), None)
    if feeds is None:
        pytest.skip("float32's rounding decides some level for every input")
    expected, document = outputs_of(export, feeds), stitchboard.open(export)
    steps = ["import-qonnx", "streamline", "to-hardware"] if seed % 4 < 2 else ["lower"]
    for step in steps:
        document.apply(step)
        assert agree(outputs_of(document.to_onnx(), feeds), expected), step
    lowered = document.to_onnx()
    assert applied(lowered, "lower")[0].graph.node == lowered.graph.node
    if "Concat" not in software(lowered):  # as stays for lines of a single channel
        assert islands(lowered) == set()
        assert set(software(lowered)) <= {
            "MultiThreshold",
            "Mul",
            "Add",
            "Transpose",
            "Reshape",
            "Flatten",
        }
    document.apply("specialize", part="xczu7ev-ffvc1156-2-e")
    document.apply("minimize-bits")
    document.apply("insert-converters")
    assert agree(document.run(feeds), expected)


@pytest.mark.parametrize("seed", [*range(RANDOM_NETWORKS), 220, 423, 777])  # Transposes in rows
def test_any_jumble_of_ops_keeps_its_outputs(seed):
    jumble = Jumble(seed).build()
    document, feeds = stitchboard.open(jumble), feeds_for(jumble)
    expected = document.run(feeds)
    for step in ("import-qonnx", "streamline", "to-hardware"):
        assert not any("Stopped early" in line for line in document.apply(step))
        assert agree(document.run(feeds), expected), step


@pytest.mark.parametrize("build", [quantised_cnn, quantised_export, quantised_unet])
def test_the_examples_lower_and_use_their_levels(build):
    export = applied(build(), "infer-shapes")[0]
    lowered, feeds = applied(export, "lower")[0], feeds_for(export)
    assert agree(outputs_of(lowered, feeds), outputs_of(export, feeds))
    assert islands(lowered) == set() and len(software(lowered)) <= 4 + (build is quantised_unet)
    assert not agree(outputs_of(lowered, feeds), outputs_of(lowered, feeds_for(export, 1)))
