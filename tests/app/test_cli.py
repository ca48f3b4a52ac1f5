import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper

import stitchboard
from support.builders import dense_pair, model, node


@pytest.fixture
def path(tmp_path):
    onnx.save(dense_pair(), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_info(cli, path):
    status, out, _ = cli("info", path, "--json")
    report = json.loads(out)
    assert (status, report["inputs"], report["outputs"]) == (0, ["x"], ["y"])
    assert (report["nodes"][0]["name"], report["nodes"][0]["cycles"]) == ("first", 96)
    expected = {"shape": [1, 12], "element_type": "float32", "datatype": "UINT2"}
    assert report["tensors"]["a"] == {**expected, "layout": ["N", "C"]}
    assert report["counts"]["param_weight_2b"] == 96 + 48
    assert "Slowest layer: first, 96 cycles" in cli("info", path)[1]


def test_check_exit_statuses(cli, path):
    assert cli("check", path) == (0, "No problems found.\n", "")
    onnx.save(dense_pair({"PE": 5}), path)
    status, out, _ = cli("check", path, "--json")
    (found,) = json.loads(out)["diagnostics"]
    assert (status, found["severity"], found["code"], found["node"]) == (
        1,
        "error",
        "fold.divide",
        "first",
    )
    path.write_bytes(b"")
    status, out, err = cli("check", path, "--json")
    assert (status, out) == (2, "") and "empty" in err


def test_set_takes_several_values_and_names_with_dots(cli, path, tmp_path):
    out = tmp_path / "out.onnx"
    assert cli("set", path, "-o", out, "first.PE=4", "#1.SIMD=4")[0] == 0
    assert onnx.load(out) == dense_pair({"PE": 4}, {"SIMD": 4})
    onnx.save(model([node("Elu", "x", "y", "/a.0/b=c")], {"x": [1]}, {"y": [1]}), path)
    assert cli("set", path, "-o", out, "/a.0/b=c.alpha=0.5")[0] == 0
    assert onnx.load(out).graph.node[0].attribute[0].f == 0.5


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["set", "first.PE=7"], 2, "1, 2, 3, 4, 6, 12"),
        (["set", "PE"], 2, "NODE.ATTR=VALUE"),
        (["apply", "sort", "srot"], 2, "Did you mean sort"),
        (["apply", "name-nodes:keep=maybe"], 2, "true or false"),
        (["render"], 2, ".png, .svg or .pdf"),
    ],
)
def test_a_refusal_writes_nothing(cli, path, tmp_path, arguments, status, words):
    result = cli(arguments[0], path, "-o", tmp_path / "out.onnx", *arguments[1:])
    assert result[0] == status and words in result[2]
    assert list(tmp_path.iterdir()) == [path]


def test_render_writes_each_format_and_keeps_names_as_text(cli, qapp, path, tmp_path):
    onnx.save(model([node("Relu", "x", "y", "<b>&\x01")], {"x": [1]}, {"y": [1]}), path)
    for suffix, start in (("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")):
        assert cli("render", path, "-o", tmp_path / f"g.{suffix}")[0] == 0
        assert (tmp_path / f"g.{suffix}").read_bytes().startswith(start)
    assert "<b>&" in "".join(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())


def python(code, **environment):
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    kept = {key: value for key, value in os.environ.items() if key not in unset}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, capture_output=True, text=True, env=kept | environment, timeout=120
    )


def test_help_imports_neither_qt_nor_onnx():
    result = python(
        "import sys, atexit, stitchboard.app.cli as cli\n"
        "atexit.register(lambda: print({'PySide6', 'onnx'} & set(sys.modules)))\n"
        "cli.main(['--help'])"
    )
    assert "Commands:" in result.stdout and result.stdout.endswith("set()\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_window_says_so():
    result = python("import stitchboard.app.cli as cli; cli.main([])")
    assert result.returncode == 1 and "no display" in result.stderr
    assert "Traceback" not in result.stderr


def test_show_gives_the_windows_edits_back_to_the_script(path, tmp_path):
    result = python(
        f"""
import stitchboard
from PySide6.QtCore import QTimer
from stitchboard.app.launch import application
from stitchboard.model.ir.edits import RunPass

app, doc = application(True), stitchboard.open({str(path)!r})
def use():
    window = next(w for w in app.topLevelWidgets() if hasattr(w, "documents"))
    front = window.documents.front
    front.edit(RunPass("name-nodes"))
    front.save(front.workspace.path, window.close)
QTimer.singleShot(0, use)
stitchboard.show(doc)
print(doc.to_onnx().graph.node[0].name)
""",
        QT_QPA_PLATFORM="offscreen",
        XDG_CONFIG_HOME=str(tmp_path),
    )
    assert (result.returncode, result.stdout) == (0, "MVAU_hls_0\n"), result.stderr


def test_a_model_wrapper_is_copied():
    wrapper = ModelWrapper(dense_pair())
    before = wrapper.model.SerializeToString()
    document = stitchboard.open(wrapper)
    document.set_attribute("first", "PE", 2)
    assert wrapper.model.SerializeToString() == before != document.to_onnx().SerializeToString()
    with pytest.raises(stitchboard.SaveError, match="Give a path"):
        document.save()


def test_a_shape_may_be_given_with_commas_and_a_name_must_suit_the_format(cli, tmp_path):
    onnx.save(
        model([node("Relu", "x", "y")], {"x": [1, 4]}, {"y": None}), path := tmp_path / "m.onnx"
    )
    assert cli("apply", path, "-o", path, "set-input-shape:input=x,shape=2,6")[0] == 0
    assert json.loads(cli("info", path, "--json")[1])["tensors"]["y"]["shape"] == [2, 6]
    assert "does not convert" in cli("apply", path, "-o", tmp_path / "m.tflite", "sort")[2]


def test_a_pass_given_as_a_command_points_to_apply(cli):
    status, *printed = cli("convert-dialect:to=dev", "m.onnx")
    assert status == 2 and "apply FILE -o OUT convert-dialect:to=dev" in "".join(printed)
