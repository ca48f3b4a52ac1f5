"""convert-dialect and lower:dialect on whole designs."""

import os

import numpy as np
import onnx
import pytest

import stitchboard
from stitchboard.passes.simulation.simulate import SimulationSettings, simulate
from support.branched_networks import Branched
from support.builders import (
    REFERENCE,
    attributes,
    dense_pair,
    layer,
    model,
    needs_reference,
    over_files,
    problems,
    reference_files,
)
from support.circuits import circuit
from support.finn_plus import ask, needs_finn_plus
from support.hardware import Net, outputs
from support.quantised_networks import feeds_for, outputs_of
from support.simulation import needs_verilator

WHOLE_CORPUS = bool(os.environ.get("STITCHBOARD_WHOLE_CORPUS"))


def corpus(*stages):
    files = (file for stage in stages for file in reference_files(f"corpus/*.{stage}.onnx"))
    return [file for file in files if WHOLE_CORPUS or "mobilenet" not in file.name]


def kinds(document):
    return [node.op_type for node in document.to_onnx().graph.node]


def inlined(document):
    if not document._workspace.analyse().main.has_partitions:
        return document.to_onnx()
    document.apply("inline-partitions")
    proto = document.to_onnx()
    document.undo()
    return proto


def assert_finn_plus_agrees(document):
    rows = ask("designs.generate", document.to_onnx().SerializeToString())
    ours = document._workspace.analyse().main
    expected = [(ours.nodes[key].node.op_type, own.cycles) for key, own in ours.layers.items()]
    assert sorted((row["op_type"], row["cycles"]) for row in rows) == sorted(expected)


@needs_finn_plus
@over_files([*reference_files("corpus/*.qonnx.onnx"), *reference_files("networks/res.onnx")])
def test_finn_plus_builds_what_we_lower(path):
    document = stitchboard.open(path)
    document.apply("lower", dialect="finn-plus", verify=False)
    document.apply("specialize")
    document.apply("auto-fold", target_fps=2000)
    document.apply("minimize-bits")
    document.apply("insert-fifos", shallow=True)
    assert_finn_plus_agrees(document)


@needs_finn_plus
@over_files(reference_files("corpus/*.folded.onnx"))
def test_finn_plus_builds_what_other_finns_folded(path):
    document = stitchboard.open(path)
    document.apply("convert-dialect", to="finn-plus")
    assert_finn_plus_agrees(document)


@over_files([f for f in corpus("hw", "specialized", "folded", "child", "parent") if not any(
    mark in f.name for mark in ("_dev", "_plus", "_v09"))])  # fmt: skip
def test_to_finn_plus_and_back_gives_the_same_design(path):
    document = stitchboard.open(path)
    before, estimate = inlined(document), document.estimate(part="ZCU104")
    is_run = WHOLE_CORPUS or path.name in ("cnv_w1a1.folded.onnx", "resnet_w4a4.parent.onnx")
    for dialect in ("finn-plus", "v0.10"):
        document.apply("convert-dialect", to=dialect, verify=is_run)
        assert document.versions()["dialect"] == dialect
    after = inlined(document)
    assert circuit(after) == circuit(before)
    assert [node.name for node in after.graph.node] == [node.name for node in before.graph.node]
    assert dict(document.estimate(part="ZCU104")) == dict(estimate)


@needs_reference
def test_v0_9s_defaults_are_spelt_out():
    document = stitchboard.open(REFERENCE / "corpus" / "tfc_w2a2_topk_v09.folded.onnx")
    cost = document.estimate(part="ZCU104")["total"]
    document.apply("convert-dialect", to="v0.10", verify=True)
    assert document.versions()["dialect"] == "v0.10" and "MVAU_hls" in kinds(document)
    assert document.estimate(part="ZCU104")["total"] == cost


@pytest.mark.parametrize(
    "own, target, named",
    [
        ({"TH": 2}, "dev", "MVAU with TH=2"),
        ({"mem_mode": "external_mem"}, "v0.10", "MVAU with mem_mode=external_mem"),
    ],
)
def test_what_the_target_lacks_is_named_and_nothing_changes(own, target, named):
    document = stitchboard.open(dense_pair(second=own))
    before = document.to_onnx()
    with pytest.raises(stitchboard.PassError, match=rf"second: .* has no {named}.*finn-plus"):
        document.apply("convert-dialect", to=target)
    assert document.to_onnx() == before


def test_a_model_without_layers_or_with_a_lost_partition_is_refused(tmp_path):
    document = stitchboard.open(
        model([onnx.helper.make_node("Neg", "x", "y")], {"x": [1]}, {"y": [1]})
    )
    with pytest.raises(stitchboard.PassError, match="no hardware layers"):
        document.apply("convert-dialect", to="dev")
    document = stitchboard.open(dense_pair())
    document.apply("partition")
    document.save(tmp_path / "parent.onnx")
    next(file for file in tmp_path.glob("*.onnx") if file.name != "parent.onnx").unlink()
    with pytest.raises(stitchboard.PassError, match="its model cannot be opened"):
        stitchboard.open(tmp_path / "parent.onnx").apply("convert-dialect", to="dev")


def pooled(datatype="UINT2"):
    net = Net(5, 4).convolution(4)
    sizes = {"ImgDim": [4, 4], "PoolDim": [2, 2], "NumChannels": 4, "PE": 1}
    net.add("StreamingMaxPool_hls", dataType=datatype, **sizes).side = 2
    return net.convolution(2).open()


def test_windows_are_numbered_as_finn_will_so_that_a_config_comes_back_right(tmp_path):
    document = pooled()
    document.apply("convert-dialect", to="finn-plus")
    windows = [n for n in document.to_onnx().graph.node if n.op_type.startswith("Convolution")]
    assert [(node.name[-1], attributes(node)["depthwise"]) for node in windows] == [
        ("0", 0), ("1", 1), ("2", 0),
    ]  # fmt: skip
    assert all(node.output[0] == f"{node.name}_out0" for node in windows)
    before = circuit(document.to_onnx())
    document.estimate(part="ZCU104", export_config=tmp_path / "folding.json")
    document.apply("apply-config", path=str(tmp_path / "folding.json"))
    assert circuit(document.to_onnx()) == before


def test_a_bipolar_pool_gets_two_bits_since_the_pool_of_today_misreads_one():
    vector = {"NumChannels": 2, "PE": 2, "numInputVectors": [1, 4, 4], "numSteps": 1}
    types = {"inputDataType": "UINT2", "weightDataType": "UINT2", "outputDataType": "BIPOLAR"}
    sizes = {"ImgDim": [4, 4], "PoolDim": [2, 2], "NumChannels": 2, "PE": 1}
    nodes = [
        layer("Thresholding_hls", "x t", "a", "sign", **vector, **types),
        layer("StreamingMaxPool_hls", "a", "y", "pool", dataType="BIPOLAR", **sizes),
    ]
    proto = model(
        nodes, {"x": [1, 4, 4, 2]}, {"y": [1, 2, 2, 2]}, {"t": [[3], [3]]}, {"x": "UINT2"}
    )
    document = stitchboard.open(proto)
    document.apply("insert-fifos", shallow=True)
    expected = outputs(document, (1, 4, 4, 2))
    document.apply("convert-dialect", to="finn-plus")
    assert [item.code for item in document.check()] == []
    assert outputs(document, (1, 4, 4, 2)) == expected and np.unique(expected).tolist() == [-1, 1]


def test_reshapes_go_to_the_host_or_into_an_mvau_and_their_fifos_stay():
    def reshape(given, made, before, after, datatype):
        shapes = {"inp_shape": before, "out_shape": after}
        return layer("Reshape_rtl", given, made, made, dtype=datatype, PE=1, **shapes)

    proto = dense_pair()
    first, second = proto.graph.node
    first.input[0], second.input[0], second.output[0] = "flat", "again", "sums"
    nodes = [
        reshape("x", "flat", [1, 2, 4], [1, 8], "INT4"), first,
        reshape("a", "again", [1, 12], [1, 12], "UINT2"), second,
        reshape("sums", "y", [1, 4], [1, 2, 2], "UINT2"),
    ]  # fmt: skip
    random = np.random.default_rng(0)
    constants = {item.name: onnx.numpy_helper.to_array(item) for item in proto.graph.initializer}
    constants |= {n: np.float32(random.integers(-1, 2, constants[n].shape)) for n in ("w0", "w1")}
    document = stitchboard.open(
        model(nodes, {"x": [1, 2, 4]}, {"y": [1, 2, 2]}, constants, {"x": "INT4"})
    )
    document.apply("insert-fifos", shallow=True)
    fifos = [node.name for node in document.to_onnx().graph.node if "FIFO" in node.op_type]
    document.set_attributes({name: {"depth": 10 + n} for n, name in enumerate(fifos)})
    document.apply("convert-dialect", to="v0.10", verify=True)
    nodes = document.to_onnx().graph.node
    assert [(node.op_type, node.domain) for node in (nodes[0], nodes[-1])] == [("Reshape", "")] * 2
    assert [attributes(n)["depth"] for n in nodes if "FIFO" in n.op_type] == list(range(10, 16))
    assert "Reshape_rtl" not in kinds(document) and problems(document.to_onnx()) == []


def test_a_converter_of_uneven_widths_is_hls_again_and_a_deep_fifo_is_vivados():
    document = stitchboard.open(dense_pair({"PE": 4}, {"SIMD": 3, "inFIFODepths": [999]}))
    document.apply("convert-dialect", to="finn-plus")
    document.apply("insert-fifos")
    proto = document.to_onnx()
    _, converter, fifo, _ = proto.graph.node
    converter.op_type, converter.domain = "StreamingDataWidthConverter_rtl", fifo.domain
    fifo.attribute.append(onnx.helper.make_attribute("ram_style", "block"))
    document = stitchboard.open(proto)
    document.apply("convert-dialect", to="dev")
    _, converter, fifo, _ = document.to_onnx().graph.node
    assert converter.op_type.endswith("_hls") and attributes(fifo)["impl_style"] == b"vivado"


@pytest.mark.parametrize("dialect", ["v0.10", "dev", "finn-plus"])
def test_lowering_and_its_later_passes_keep_to_the_dialect(dialect):
    document = stitchboard.open(Branched(4).build())
    document.apply("import-qonnx", verify=False)
    document.apply("streamline", verify=False)
    document.apply("to-hardware", dialect=dialect, verify=False)
    for name in ("specialize", "minimize-bits", "insert-fifos", "partition"):
        document.apply(name)
    report = document.versions()
    assert report["dialect"] == dialect
    assert {row[dialect] for row in report["hardware"]} == {"yes"}
    for row in report["hardware"]:
        assert all(row["reasons"].get(name) for name in row if row[name] == "convert"), row


def test_lowering_says_once_that_a_model_is_not_quantised():
    nodes = [onnx.helper.make_node(*own) for own in (
        ("MatMul", "xw", "a"), ("Relu", "a", "b"), ("MatMul", "bw", "c"), ("Relu", "c", "y"),
    )]  # fmt: skip
    weights = {"w": np.float32([[0.3, 0.1], [-0.7, 0.2]])}
    document = stitchboard.open(model(nodes, {"x": [1, 2]}, {"y": [1, 2]}, weights))
    said = " ".join(document.apply("lower"))
    assert said.count("is not quantised") == 1 and "stays in software" not in said


@needs_reference
def test_lowering_says_when_it_needs_finn_plus():
    path = REFERENCE / "networks" / "split_c2f.onnx"
    notes = stitchboard.open(path).apply("lower", verify=False)
    assert "The layers are finn-plus's, because FINN v0.10 has no StreamingSplit." in notes
    with pytest.raises(stitchboard.PassError, match=r"StreamingSplit_0: FINN v0\.10 has no"):
        stitchboard.open(path).apply("lower", dialect="v0.10", verify=False)


@needs_verilator
@pytest.mark.parametrize("seed", range(int(os.environ.get("STITCHBOARD_BRANCHED_NETWORKS", 2))))
def test_a_design_with_measured_fifos_simulates_exactly_once_converted(seed):
    """Even seeds go to finn-plus, and odd ones come from it."""
    net, (source, target) = Branched(seed), ("v0.10", "finn-plus")[:: -1 if seed % 2 else 1]
    export = net.build()
    document = stitchboard.open(export)
    document.apply("lower", dialect=source, verify=False)
    document.apply("set-folding", values=net.random_folding(document))
    document.apply("size-fifos" if seed > 1 else "insert-fifos")
    document.apply("convert-dialect", to=target)
    feeds = feeds_for(export, 0)
    result = simulate(document._workspace.analyse(), feeds, SimulationSettings(stall_percent=30))
    assert result.headline == "Exact", result.verdict
    for name, expected in outputs_of(export, feeds).items():
        np.testing.assert_array_equal(result.outputs[name].reshape(expected.shape), expected)
