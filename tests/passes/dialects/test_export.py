"""export-finn, and FINN's builder on what it writes."""

import json

import numpy as np
import onnx
import pytest

import stitchboard
from support.branched_networks import Branched
from support.builders import (
    REFERENCE,
    attributes,
    dense_pair,
    layer,
    model,
    needs_reference,
    node,
    problems,
)
from support.circuits import circuit
from support.finn_plus import ask, needs_finn_plus
from support.hardware import outputs, residual
from support.todays_layers import case_of


def read(folder, name):
    return json.loads((folder / f"{name}_config.json").read_text())


def with_random_depths(document, seed):
    """Gives every stream a FIFO with a depth of its own."""
    document.apply("specialize")
    document.apply("insert-fifos", shallow=True)
    fifos = [item.name for item in document.to_onnx().graph.node if "FIFO" in item.op_type]
    depths = np.random.default_rng(seed).permutation(len(fifos)) + 5000
    document.set_attributes(
        {name: {"depth": int(n)} for name, n in zip(fifos, depths, strict=True)}
    )
    return document


def branched(seed):
    net = Branched(seed)
    document = stitchboard.open(net.build())
    document.apply("lower", verify=False, dialect="finn-plus")
    document.apply("set-folding", values=net.random_folding(document))
    return with_random_depths(document, seed)


def assert_builder_keeps(document, tmp_path):
    document.export_finn(tmp_path / "first", part="ZCU104", dialect="finn-plus")
    folder = (tmp_path / "first").rename(tmp_path / "moved here")
    assert ask("builds.run", str(folder), "step_set_fifo_depths") == 0
    document.apply("convert-dialect", to="finn-plus")
    for step, with_depths in (("hw_codegen", False), ("set_fifo_depths", True)):
        built = folder / "output" / "intermediate_models" / f"step_{step}.onnx"
        assert circuit(onnx.load(built), with_depths) == circuit(document.to_onnx(), with_depths)
    assert "Unused HW configurations" not in (folder / "output" / "build_dataflow.log").read_text()


@needs_finn_plus
@pytest.mark.parametrize("seed", [1, 4])
def test_finn_pluss_builder_ends_with_our_folding_and_fifos(seed, tmp_path):
    assert_builder_keeps(branched(seed), tmp_path)


@needs_finn_plus
@needs_reference
def test_it_does_so_for_a_resnet_that_v0_10_folded(tmp_path):
    document = stitchboard.open(REFERENCE / "corpus" / "resnet_w4a4.folded.onnx")
    assert_builder_keeps(document, tmp_path)


@pytest.mark.parametrize("dialect", ["v0.10", "dev", "finn-plus"])
def test_the_exported_model_computes_the_same(dialect, tmp_path):
    document = residual().open()
    document.apply("auto-fold", target_cycles=200)
    document.apply("insert-fifos")
    document.apply("partition")
    before = document.to_onnx()
    result = document.export_finn(tmp_path, part="KV260", dialect=dialect, clock_ns=4)
    exported = stitchboard.open(tmp_path / "model.onnx")
    assert document.to_onnx() == before and problems(tmp_path / "model.onnx") == []
    assert exported.versions()["dialect"] == result["dialect"] == dialect
    assert outputs(exported, (1, 4, 4, 6)) == outputs(document, (1, 4, 4, 6))
    assert all(str(tmp_path).encode() not in file.read_bytes() for file in tmp_path.iterdir())
    settings = read(tmp_path, "build")
    assert (settings["board"], settings["synth_clk_period_ns"]) == ("KV260_SOM", 4)
    assert settings["steps"][0] == "step_create_dataflow_partition"


def test_each_finn_gets_the_depths_in_its_own_form(tmp_path):
    first = {"PE": 4, "inFIFODepths": [300], "outFIFODepths": [400]}
    document = stitchboard.open(dense_pair(first, {"inFIFODepths": [17]}))
    for dialect in ("dev", "finn-plus"):
        document.export_finn(tmp_path / dialect, part="xc7z020clg400-1", dialect=dialect)
        assert read(tmp_path / dialect, "build")["auto_fifo_depths"] is False
        assert "bitfile" not in read(tmp_path / dialect, "build")["generate_outputs"]
    names = [f"StreamingFIFO_rtl_{number}" for number in range(4)]
    entries = read(tmp_path / "dev", "fifo")
    assert [(entries[name]["depth"], entries[name]["impl_style"]) for name in names] == [
        (300, "rtl"), (400, "vivado"), (17, "rtl"), (2, "rtl"),
    ]  # fmt: skip
    tables = read(tmp_path / "finn-plus", "fifo")
    assert tables["fifo_depths"] == dict(zip(names, (300, 400, 17, 2), strict=True))
    assert set(tables["impl_style"].values()) == {"rtl"}


def test_a_design_without_depths_is_left_to_finn_and_an_old_fifo_config_goes(tmp_path):
    stitchboard.open(dense_pair({"outFIFODepths": [9]})).export_finn(tmp_path, part="U250")
    assert (tmp_path / "fifo_config.json").exists()
    result = residual().open().export_finn(tmp_path, part="U250")
    settings = read(tmp_path, "build")
    assert (settings["auto_fifo_depths"], settings["shell_flow_type"]) == (True, "vitis_alveo")
    assert not (tmp_path / "fifo_config.json").exists() and "FINN will size" in result["notes"][-1]


@pytest.mark.parametrize("shallow", [False, True])
def test_the_depths_of_insert_fifos_are_no_sizing_until_one_is_set(shallow, tmp_path):
    document = residual().open()
    document.apply("insert-fifos", shallow=shallow)
    notes = document.export_finn(tmp_path, part="U250", dialect="finn-plus")["notes"]
    assert read(tmp_path, "build")["auto_fifo_depths"] and "FINN will size" in " ".join(notes)
    fifos = [item for item in document.to_onnx().graph.node if "FIFO" in item.op_type]
    deepest = max(fifos, key=lambda item: attributes(item)["depth"])
    document.set_attributes({deepest.name: {"depth": 4000}})
    notes = document.export_finn(tmp_path, part="U250", dialect="finn-plus")["notes"]
    assert not read(tmp_path, "build")["auto_fifo_depths"] and "FINN will keep" in " ".join(notes)


@pytest.mark.parametrize("op_type", ["HWWhere", "SelectToken"])
def test_a_datatype_that_a_layer_leaves_unstated_is_no_obstacle(op_type, tmp_path):
    stitchboard.open(case_of(op_type, 0).model()).export_finn(tmp_path, part="VCK190")
    assert problems(tmp_path / "model.onnx") == []


def split_in_two():
    proto = dense_pair()
    proto.graph.node[1].input[0] = "b"
    proto.graph.node.insert(1, node("Identity", "a", "b", "between"))
    return proto


def with_dma():
    sizes = {"NumChannels": 4, "dataType": "UINT8", "streamWidth": 8, "intfWidth": 8}
    return model([layer("IODMA_hls", "x", "y", "dma", **sizes)], {"x": [1, 4]}, {"y": [1, 4]})


@pytest.mark.parametrize(
    "proto, flags, status, said",
    [
        (dense_pair({"PE": 5}), (), 1, "first: PE=5 does not divide"),
        (dense_pair({"TH": 2}), ("--dialect", "v0.10.1"), 1, "FINN v0.10 has no MVAU with TH=2"),
        (dense_pair({"partition_id": 1}), (), 1, "one partition_id"),
        (split_in_two(), (), 1, "between splits the hardware in two"),
        (with_dma(), (), 1, "adds DMAs"),
        (model([node("Neg", "x", "y")], {"x": [1]}, {"y": [1]}), (), 1, "no hardware layers"),
        (dense_pair(), ("--dialect", "v0.9"), 2, "one of v0.10, dev, finn-plus"),
        (dense_pair(), ("--clock-ns", "0"), 2, "a period in nanoseconds"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(cli, tmp_path, proto, flags, status, said):
    onnx.save(proto, tmp_path / "m.onnx")
    out = tmp_path / "out"
    found, _, errors = cli(
        "export-finn", tmp_path / "m.onnx", "-o", out, "--part", "ZCU104", *flags
    )
    assert found == status and said in errors and not out.exists()
