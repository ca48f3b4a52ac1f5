"""Designs that FINN's own layers would compute wrongly or refuse."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.model.design_target import BUILTIN_LAYERS, FINN_LAYERS
from stitchboard.model.parts import find_part
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.rtl.preflight import preflight
from stitchboard.passes.stitching.preparation import prepare
from stitchboard.passes.stitching.request import StitchRequest
from support.builders import attributes, dense_pair, layer, model
from support.hardware import settings
from support.quantised_networks import Net, agree, feeds_for, outputs_of

FAULTS = Path(__file__).parents[2] / "data" / "faults"
SAVED = {
    "bipolar_input_mlp": ("error", "finn.bipolar"),
    "bipolar_pool_padded": ("error", "finn.bipolar"),
    "bipolar_residual": ("error", "finn.bipolar"),
    "average_pool": ("warning", "finn.one-bit"),
    "five_thresholds": ("warning", "finn.steps"),
}
# From FINN v0.10.1's code generators: these slice their input as ap_int<1> or ap_uint<1>.
MISREADING = ("Thresholding", "ChannelwiseOp", "AddStreams", "StreamingEltwise", "GlobalAccPool",
              "LabelSelect", "Pool")  # fmt: skip


def finn_faults(proto):
    """The nodes that FINN gets wrong, told from their attributes alone."""
    found = []
    for item in proto.graph.node:
        own, kind = attributes(item), item.op_type.split("_")[0]
        given = {value for name, value in own.items() if name.lower().startswith("inputdatatype")}
        operands = {*given, own.get("weightDataType")}
        is_wrong = kind in MISREADING and b"BIPOLAR" in given
        is_wrong |= (
            kind in ("MVAU", "VVAU") and b"BINARY" in operands and not own.get("binaryXnorMode")
        )
        if kind == "StreamingMaxPool" and 1 in own["ImgDim"]:
            is_wrong = own["dataType"] in (b"BIPOLAR", b"BINARY")
        if item.op_type == "Thresholding_rtl":
            bits = int(own["outputDataType"].decode().lstrip("UINTBARYPOL") or 1)
            is_wrong |= own["numSteps"] < 2**bits - 2
        found += [item.name] * is_wrong
    return found


def complaints(document):
    passing = ("stream.width", "stream.join", "lower.software")
    return {(item.severity, item.code) for item in document.check() if item.code not in passing}


def results(document, frames):
    return [{name: got.tolist() for name, got in document.run(feeds).items()} for feeds in frames]


def fold(document):
    document.apply("auto-fold", part="Pynq-Z2", target_fps=300_000)
    document.apply("insert-fifos", shallow=True)


@pytest.mark.parametrize("state", ["as saved", "with FIFOs", "in a partition"])
@pytest.mark.parametrize("name", SAVED)
def test_the_fix_mends_a_saved_design_and_keeps_its_outputs(name, state):
    document = stitchboard.open(FAULTS / f"{name}.onnx")
    frames = [feeds_for(document.to_onnx(), seed) for seed in range(4)]
    expected = results(document, frames)
    assert complaints(document) == {SAVED[name]} and finn_faults(document.to_onnx())
    if state != "as saved":
        fold(document)
    if state == "in a partition":
        document.apply("partition")
    space = document._workspace
    fixes = {item.fix.edit.name: item.fix for item in space.analyse().diagnostics if item.fix}
    assert complaints(document) == {SAVED[name]}
    space.do(fixes["mend-for-finn"].edit)
    assert complaints(document) == set() and results(document, frames) == expected
    if state == "in a partition":
        document.apply("inline-partitions")
        assert complaints(document) == set()
        document.undo()
    else:
        assert finn_faults(document.to_onnx()) == []
        assert state == "as saved" or "stream.width" not in {p.code for p in document.check()}
        document.undo()
        assert complaints(document) == {SAVED[name]}


def test_the_command_line_and_a_recipe_mend(cli, tmp_path):
    saved, recipe = FAULTS / "bipolar_residual.onnx", tmp_path / "mend.json"
    assert cli("check", saved)[0] == 1
    assert cli("apply", saved, "-o", tmp_path / "m.onnx", "mend-for-finn")[0] == 0
    assert cli("check", tmp_path / "m.onnx")[0] == 0
    steps = [{"pass": "mend-for-finn"}]
    recipe.write_text(json.dumps({"format": "stitchboard-recipe", "version": 1, "steps": steps}))
    document = stitchboard.open(saved)
    document.apply_recipe(recipe)
    assert document.to_onnx().graph == onnx.load(tmp_path / "m.onnx").graph


def test_the_error_stops_only_finns_layers(tmp_path):
    document = stitchboard.open(FAULTS / "bipolar_residual.onnx")
    for name in ("partition", "inline-partitions", "partition"):
        document.apply(name)
    analysis = document._workspace.analyse()

    def obstacles(layers):
        request = StitchRequest(tmp_path / "p", find_part("Pynq-Z2"), 10.0, layers=layers)
        return {item.code for item in prepare(analysis, request, Progress()).errors}

    assert obstacles(BUILTIN_LAYERS) == set() and "finn.bipolar" in obstacles(FINN_LAYERS)
    assert preflight(stitchboard.open(FAULTS / "bipolar_input_mlp.onnx")._workspace.analyse()) == []
    with pytest.raises(PassError, match="misreads its BIPOLAR input"):
        document.apply("generate-ip", part="Pynq-Z2")


def test_an_average_pool_gets_weights_that_finn_cannot_narrow_to_one_bit():
    document = stitchboard.open(FAULTS / "average_pool.onnx")
    document.set_attribute("VVAU_hls_0", "weightDataType", "INT2")
    assert complaints(document) == {("warning", "finn.one-bit")}
    document.apply("mend-for-finn")
    stored = {item.name: item for item in document.to_onnx().graph.initializer}
    assert set(onnx.numpy_helper.to_array(stored["VVAU_0_param0"]).flat) == {2}


def test_a_branch_that_needs_its_bits_keeps_them():
    """Bipolar weights on a bipolar input count matches, so that input must not widen."""
    vector = {"NumChannels": 4, "PE": 2}
    one_step = {"numSteps": 1, "weightDataType": "INT4", **vector}
    nodes = [
        layer("Thresholding_hls", "x t", "s", "sign", inputDataType="INT4",
              outputDataType="BIPOLAR", **one_step),
        layer("DuplicateStreams_hls", "s", "a b", "fork", NumOutputStreams=2,
              inputDataType="BIPOLAR", **vector),
        layer("ChannelwiseOp_hls", "a k", "y", "scale", Func="mul", inputDataType="BIPOLAR",
              paramDataType="INT3", outputDataType="INT3", **vector),
        layer("MVAU_hls", "b w", "z", "count", MW=4, MH=1, PE=1, SIMD=2, noActivation=1,
              inputDataType="BIPOLAR", weightDataType="BIPOLAR", outputDataType="UINT3"),
    ]  # fmt: skip
    constants = {"t": [[0]] * 4, "k": [3, -3, 2, 1], "w": [[1], [1], [-1], [1]]}
    proto = model(nodes, {"x": [1, 4]}, {"y": [1, 4], "z": [1, 1]}, constants, {"x": "INT4"})
    document = stitchboard.open(proto)
    document.apply("mend-for-finn")
    assert complaints(document) == set() and finn_faults(document.to_onnx()) == []
    frame = {"x": np.array([[5, -1, -7, 0]], np.float32)}
    assert results(document, [frame]) == [{"y": [[3, 3, -2, 1]], "z": [[3]]}]
    assert settings(document)["count"]["inputDataType"] == b"BIPOLAR"


def conv(n, x, datatype="INT2", kernel=(3, 3), **own):
    return n.op("Conv", x, n.integers(2, 2, *kernel, datatype=datatype), kernel_shape=kernel, **own)


def signs(n, kernel=(1, 1), sides=(6, 6)):
    """Bipolar values that hardware makes."""
    x = n.input(1, 2, *sides, datatype="INT4")
    return n.custom("BipolarQuant", n.op("Add", conv(n, x, "INT3", kernel), 0.5), 1)


def pooled(n, x, size=2, stride=2, **own):
    return n.op("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, **own)


def bits(n, x):
    return n.custom("MultiThreshold", x, ([[1]], "INT32"), out_dtype="BINARY")


NETWORKS = {
    "pool, then padding": lambda n: conv(n, pooled(n, signs(n)), pads=[1] * 4),
    "overlapping pool": lambda n: conv(n, pooled(n, signs(n), 3, 1)),
    "padded pool": lambda n: pooled(n, signs(n), 3, 2, pads=[1] * 4),
    "pool of a line": lambda n: n.op(
        "MaxPool", signs(n, (1,), (8,)), kernel_shape=[2], strides=[2]
    ),
    "residual": lambda n: n.op(
        "Add", x := signs(n), n.custom("BipolarQuant", conv(n, x, pads=[1] * 4), 1)
    ),
    "fork to XNOR": lambda n: n.op("Add", x := signs(n), conv(n, x, "BIPOLAR", (1, 1))),
    "concat": lambda n: n.op(
        "Concat", x := signs(n), n.quant(conv(n, x, kernel=(1, 1)), 1), axis=1
    ),
    "global average": lambda n: n.op("GlobalAveragePool", signs(n)),
    "input to XNOR": lambda n: n.op(
        "MatMul", n.input(1, 8, datatype="BIPOLAR"), n.integers(8, 4, datatype="BIPOLAR")
    ),
    "input to a sum": lambda n: n.op("Add", *(n.input(1, 8, datatype="BIPOLAR") for _ in "ab")),
    "input to labels": lambda n: n.op("ArgMax", n.input(1, 8, datatype="BIPOLAR"), axis=1),
    "binary activation": lambda n: conv(n, bits(n, conv(n, n.input(1, 2, 6, 6, datatype="INT4")))),
    "binary input": lambda n: conv(n, n.input(1, 2, 4, 4, datatype="BINARY")),
    "binary weights": lambda n: conv(n, n.input(1, 2, 4, 4, datatype="INT4"), "BINARY"),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_lowering_makes_nothing_that_finn_gets_wrong(name):
    NETWORKS[name](net := Net())
    export = net.finish()
    document = stitchboard.open(export)
    for step in ("lower", "specialize", "minimize-bits"):
        document.apply(step)
        assert finn_faults(document.to_onnx()) == [] and complaints(document) == set()
    assert not {"Conv", "MatMul", "MaxPool"} & {n.op_type for n in document.to_onnx().graph.node}
    for feeds in (feeds_for(export, seed) for seed in range(2)):
        assert agree(document.run(feeds), outputs_of(export, feeds))


def test_minimising_leaves_weights_of_one_two_bits():
    document = stitchboard.open(dense_pair({"weightDataType": "UINT8"}))
    document.apply("minimize-bits")
    assert [own["weightDataType"] for own in settings(document).values()] == [b"UINT2", b"INT2"]


@pytest.mark.parametrize("steps, style", [(4, "hls"), (5, "hls"), (6, "rtl"), (7, "rtl")])
def test_rtl_thresholds_are_chosen_only_for_steps_that_finn_takes(steps, style):
    types = {"inputDataType": "INT4", "weightDataType": "INT4", "outputDataType": "UINT3"}
    node = layer("Thresholding", "x t", "y", "t_0", NumChannels=1, PE=1, numSteps=steps, **types)
    proto = model([node], {"x": [1, 1]}, {"y": [1, 1]}, {"t": [[*range(steps)]]}, {"x": "INT4"})
    document = stitchboard.open(proto)
    document.apply("specialize")
    assert document.to_onnx().graph.node[0].op_type == f"Thresholding_{style}"
