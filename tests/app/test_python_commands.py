"""Python does what the commands do, with the same results and the same guards."""

import inspect
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

import stitchboard
from stitchboard.app.cli import app
from stitchboard.app.operations import simulation
from stitchboard.resources.examples import hardware_cnn, planted_faults, quantised_export
from support.builders import ROOT, dense_pair, layer, model, node
from support.stitching import VIVADO, needs_tcl

TARGET = {"part": "KV260", "clock_ns": 5}


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {tools}")


def one_layer():
    converter = layer(
        "StreamingDataWidthConverter_rtl", "x", "y", "converter",
        shape=[1, 4], inWidth=4, outWidth=8, dataType="INT4",
    )  # fmt: skip
    return model([converter], {"x": [1, 4]}, {"y": [1, 4]}, {}, {"x": "INT4", "y": "INT4"})


def scaling(factor=2):
    nodes = [node("Relu", "x", "a", "act"), node("Mul", "a k", "y", "scale")]
    return model(nodes, {"x": [1, 4]}, {"y": [1, 4]}, {"k": np.float32([factor])})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(proto, name="m.onnx"):
    onnx.save(proto, name)
    return stitchboard.open(name)


def assert_attributes(result, printed):
    if isinstance(printed, dict):
        for key, value in printed.items():
            assert_attributes(getattr(result, key), value)
    elif isinstance(printed, list):
        for ours, value in zip(result, printed, strict=True):
            assert_attributes(ours, value)
    else:
        assert result == printed


@pytest.mark.parametrize(
    ("build", "command", "call"),
    [
        (hardware_cnn, "info m.onnx", lambda doc: doc.info()),
        (planted_faults, "check m.onnx", lambda doc: doc.check()),
        (quantised_export, "apply m.onnx -o o.onnx tidy", lambda doc: doc.apply("tidy")),
        (quantised_export, "versions m.onnx", lambda doc: doc.versions()),
        (hardware_cnn, "estimate m.onnx --part KV260 --clock-ns 5", lambda d: d.estimate(**TARGET)),
        (scaling, "diff m.onnx b.onnx", lambda doc: doc.diff("b.onnx")),
        (scaling, "diff m.onnx b.onnx --values", lambda d: d.diff("b.onnx", values=True)),
        (one_layer, "passes", lambda _: stitchboard.list_passes()),
        pytest.param(
            one_layer, "simulate m.onnx --stalls 20", lambda doc: doc.simulate(stalls=20),
            marks=needs("verilator", "g++"),
        ),
        pytest.param(
            one_layer, "synthesize m.onnx", lambda doc: doc.synthesize(), marks=needs("yosys")
        ),
    ],
)  # fmt: skip
def test_a_result_has_the_keys_of_the_commands_json(cli, monkeypatch, build, command, call):
    def once(*arguments, real=simulation.synthesise):  # Yosys takes seconds to start
        made[:] = made or [real(*arguments)]
        return made[0]

    made = []
    monkeypatch.setattr(simulation, "synthesise", once)
    onnx.save(scaling(3), "b.onnx")
    result = call(opened(build()))
    printed = json.loads(cli(*command.split(), "--json")[1])
    assert any(printed.values()) and result.to_dict() == printed
    assert_attributes(result, printed)


def test_each_flag_is_a_keyword():
    elsewhere = {"open": "show", "passes": "list_passes", "examples": "write_examples"}
    calls = {"set": ["set_attributes", "save"], "apply": ["apply", "apply_recipe", "save"]}
    for name, command in typer.main.get_group(app).commands.items():
        keywords = {"json", "outside_data"} | ({"output"} if name in calls else set())
        for word in calls.get(name, [elsewhere.get(name, name.replace("-", "_"))]):
            call = getattr(stitchboard.Document, word, None) or getattr(stitchboard, word)
            keywords |= {key.rstrip("_") for key in inspect.signature(call).parameters}
        flags = {flag for item in command.params for flag in item.opts if flag.startswith("--")}
        assert {flag[2:].replace("-", "_") for flag in flags} <= keywords, name


def test_an_estimate_follows_edits_and_writes_its_files(qapp):
    doc = opened(hardware_cnn())
    assert doc.estimate(part="KV260").max_cycles == 12 * 12 * 144 * 32 // 4
    doc.set_attributes({"MVAU_hls_1": {"PE": 32, "SIMD": 16}})
    found = doc.estimate("KV260", csv="t.csv", export_config="c.json", reports="r", html="p.html")
    assert found.nodes[3].cycles == 12 * 12 * 9 and found.bottleneck == "MVAU_hls_0"
    assert json.loads(Path("c.json").read_text())["MVAU_hls_1"]["PE"] == 32
    assert len(list(Path("r").glob("*.json"))) == 5
    assert all("MVAU_hls_1" in Path(name).read_text("utf-8") for name in ("t.csv", "p.html"))
    assert pickle.loads(pickle.dumps(found)) == found


def test_diff_takes_documents_protos_and_tensors():
    doc, x = opened(scaling(2)), np.float32([[1, -1, 2, 3]])
    assert not doc.diff(doc) and not doc.diff(scaling(2), values=True)
    for other in (stitchboard.open(scaling(3)), scaling(3)):
        found = doc.diff(other, input={"x": x})
        assert found and (found.changed, found.first_divergence) == (["scale"], "y")
    assert not doc.diff({"x": x, "y": [[2, 0, 4, 6]]})
    assert doc.diff({"x": x, "y": [[2, 0, 4, 7]]}).first_divergence == "y"
    assert not doc.diff({"x": x, "y": [[2, 0, 4, 7]]}, atol=1)


def test_extract_gives_a_document_and_keeps_its_source():
    doc = opened(scaling(2))
    piece = doc.extract(from_="a")
    assert piece.run({"a": [[1, -1, 2, 3]]})["y"].tolist() == [[2, -2, 4, 6]]
    doc.extract("head.onnx", to=["a"])
    assert [item.op_type for item in onnx.load("head.onnx").graph.node] == ["Relu"]
    with pytest.raises(stitchboard.UsageError, match="would replace"):
        doc.extract("m.onnx", to="a")
    assert len(onnx.load("m.onnx").graph.node) == len(doc.nodes) == 2


def test_versions_updates_a_tflite_file():
    doc = stitchboard.open(shutil.copy(ROOT / "tests/data/tflite/cnn_int16x8.tflite", "m.tflite"))
    assert any(op.version < op.required_version for op in doc.versions("new.tflite").operators)
    updated = stitchboard.open("new.tflite").versions()
    assert all(op.version >= op.required_version for op in updated.operators)
    assert doc.versions() == updated


@needs_tcl
def test_stitching_and_exporting_write_what_the_commands_write(cli):
    doc = opened(one_layer())
    exported = doc.export_verilog("ours", top="mine")
    assert cli("export-verilog", "m.onnx", "-o", "theirs", "--top", "mine")[0] == 0
    assert "module mine" in Path("ours/mine.v").read_text() and len(exported.files) > 1
    for file in map(Path, exported.files):
        assert file.read_bytes() == Path("theirs", file.name).read_bytes()
    script = doc.stitch("script", script_only=True, **TARGET)
    assert script.ip is None and "create_project" in Path(script.script).read_text()
    stitched = doc.stitch("project", vivado=VIVADO, vitis=True, **TARGET)
    assert Path(stitched.ip, "component.xml").exists() and stitched.total.LUT > 0
    assert "vivado_stitch_proj" in {item.key for item in onnx.load(stitched.model).metadata_props}
    assert doc.history == ()


def test_a_failed_preflight_names_the_pass_that_helps():
    with pytest.raises(stitchboard.ToolError, match=r"(?s)1 obstacle.*apply\('lower'\)"):
        opened(scaling(2)).stitch("project", **TARGET)
    assert not Path("project").exists()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", lambda doc, name: doc.run(output=name)),
        ("a.npz", lambda doc, name: doc.simulate(name)),
        ("a.vcd", lambda doc, name: doc.simulate(waveform=name)),
        ("a.png", lambda doc, name: doc.render(name)),
        ("a.json", lambda doc, name: doc.recipe(name)),
        ("a.json", lambda doc, name: doc.estimate("KV260", export_config=name)),
        ("a.csv", lambda doc, name: doc.estimate("KV260", csv=name)),
        ("a.html", lambda doc, name: doc.estimate("KV260", html=name)),
    ],
)
def test_a_writer_keeps_a_file_of_another_kind(name, write):
    doc = opened(dense_pair())
    Path(name).write_text("my notes")
    for target, reason in ((name, "exists and is not"), ("m.onnx", "must end in")):
        with pytest.raises(stitchboard.UsageError, match=reason):
            write(doc, target)
    assert Path(name).read_text() == "my notes" and onnx.load("m.onnx") == dense_pair()


def test_a_writer_keeps_a_data_set():
    doc = opened(one_layer())
    np.savez("data.npz", x=np.ones((1, 4), np.float32))
    for write in (doc.run, doc.simulate):
        with pytest.raises(stitchboard.UsageError, match="holds a data set"):
            write(output="data.npz")
        with pytest.raises(stitchboard.UsageError, match="would replace it"):
            write(output="data.npz", input="data.npz")
    doc.run(input="data.npz", output="out.npz")
    assert np.load("out.npz")["y"].tolist() == [[1] * 4] and list(np.load("data.npz")) == ["x"]


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda doc: doc.estimate(), "^part: .*Give one, or store it with set-target"),
        (lambda doc: doc.estimate("KV260", clock=5), "clock_ns"),
        (lambda doc: doc.estimate(260), "part: give text, not 260"),
        (lambda doc: doc.estimate("KV260", clock_ns=0), "clock_ns: .*nanoseconds"),
        (lambda doc: doc.simulate(stalls=100), "from 0 to 95, not 100"),
        (lambda doc: doc.simulate({"x": 1}), "output: give text or a path"),
        (lambda doc: doc.render("a.svg", theme="pink"), "'light' or 'dark'"),
        (lambda doc: doc.diff(3), "Give a path"),
        (lambda doc: doc.diff(doc, atol=-1), "0 or more"),
        (lambda doc: doc.extract(), "from_, to"),
        (lambda doc: doc.save(3), "a path"),
        (lambda doc: doc.node("frist"), "first"),
        (lambda doc: doc.node(None), "a node"),
        (lambda doc: doc.tensor("nothing"), "no tensor nothing"),
        (lambda doc: doc.delete(), "one node or more"),
        (lambda doc: doc.connect("first", "0", "x"), "port: give a whole number"),
        (lambda doc: doc.add_constant("c", [[1], [2, 3]]), "no array"),
        (lambda doc: doc.add_constant("x", [1]), "set_constant"),
        (lambda doc: doc.add_node("Add", ["x", "nothing"]), "nothing"),
        (lambda doc: doc.add_node("Relu", graph="If_0/"), "no single graph"),
    ],
)
def test_a_wrong_argument_raises_an_error_with_the_way_out(call, way_out):
    doc = stitchboard.open(dense_pair())
    with pytest.raises(stitchboard.Error, match=way_out):
        call(doc)
    assert doc.history == ()


def test_a_lone_input_needs_no_name():
    doc, x = stitchboard.open(scaling(3)), np.ones((1, 4), np.float32)
    assert doc.run(x, True)["y"].tolist() == [[3, 3, 3, 3]]


def test_a_shown_diff_begins_with_its_verdict():
    doc, x = stitchboard.open(scaling(3)), np.ones((1, 4), np.float32)
    assert repr(doc.diff(scaling(3))).split() == ["result", "No", "node", "differs."]
    found = doc.diff({"y": x}, input=x)
    for shown in (repr(found), found._repr_html_()):
        assert "4 of 4 values differ, by up to 2" in shown and "holds no inputs" in shown
