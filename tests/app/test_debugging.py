import json

import numpy as np
import onnx
import pytest
from PySide6.QtGui import QColor, QImage
from PySide6.QtTest import QTest

from stitchboard.passes.execution import process
from stitchboard.resources.examples import hardware_cnn
from stitchboard.views.canvas.legend import Legend
from stitchboard.views.diagram.overlay import Measure
from stitchboard.views.panels.tensors.table import ValueGrid
from support.builders import dense_pair, model, node, parent_and_child


def shown(user):
    return user.text_of(user.window.docks.panels["Tensors"])


def test_a_weight_shows_without_a_run_and_an_activation_after_one(user):
    user.open(hardware_cnn())
    panel = user.window.docks.panels["Tensors"]
    user.run_from_palette("tensors panel")
    user.click_node("MVAU_hls_0")
    assert panel.subject.name == "MVAU_hls_0_param0" and "2 bits (TERNARY)" in shown(user)
    user.press("F5")
    user.document.state.select(["MVAU_hls_0_out0"])
    user.settle()
    assert panel.views["Histogram"].histogram.centres.tolist() == [0, 1, 2, 3]
    for name in ("Table", "Staircase", "Heat map"):
        user.click(panel.switches[name])
    picture = panel.views["Heat map"].mosaics[0]
    assert (picture.tile, picture.tiles) == ((14, 14), 16)
    user.run_from_palette("name-nodes")
    user.run_from_palette("infer-shapes")
    assert "Stale" in shown(user)
    user.press("Ctrl+Z")
    assert "Stale" not in shown(user)


@pytest.mark.parametrize(("shape", "channel"), [([1, 3, 4, 6], 1), ([1, 4, 6, 3], 3)])
def test_a_picture_as_input(user, tmp_path, shape, channel):
    picture = QImage(12, 8, QImage.Format.Format_RGB32)
    picture.fill(QColor(255, 0, 51))
    picture.save(str(tmp_path / "p.png"))
    user.open(model([node("Relu", "x", "y")], {"x": shape}, {"y": shape}))
    user.press("Ctrl+R")
    user.dialog.inputs["x"].file.setText(str(tmp_path / "p.png"))
    user.click(user.dialog.go)
    pixel = np.moveaxis(user.document.state.run.values["y"], channel, -1)[0, 0, 0]
    np.testing.assert_allclose(pixel, [1, 0, 0.2], 1e-6)


def test_run_to_a_node_and_a_failure_further_on(user):
    nodes = [node("Log", "x", "a", "log"), node("Thing", "a", "y", "odd", domain="org.example")]
    user.open(model(nodes, {"x": [1, 50]}, {"y": None}))
    user.click_node("log")
    user.press("Shift+F5")
    assert [item.code for item in user.window.docks.panels["Problems"].problems] == [
        "op.not-checked",
        "run.nan",
    ]
    user.press("F5")
    assert user.document.state.selection == (user.node("odd").id,)
    assert user.window.docks.panels["Problems"].problems[0].code == "run.failed"
    assert "a" in user.document.state.run.values


def test_the_window_survives_its_worker(user, monkeypatch):
    user.open(dense_pair())
    with monkeypatch.context() as patch:
        patch.setattr(process, "send_job", lambda *_: [w.process.kill() for w in process.busy])
        user.press("F5")
    assert "model is intact" in user.dismiss_message()
    user.press("F5")
    assert user.document.state.run.failure is None


def test_comparing_with_an_earlier_step_selects_the_node_and_paints_the_error(user):
    user.open(hardware_cnn())
    user.click_node("MVAU_hls_1")
    user.type_into("ActVal", "-1")
    user.click_node("MVAU_hls_0")
    user.press("Ctrl+D")
    user.click(user.dialog.go)
    state = user.document.state
    assert state.selection == (user.node("MVAU_hls_1").id,) and state.measure is Measure.ERROR
    assert [state.overlay.texts[user.node(f"MVAU_hls_{n}").id] for n in (0, 1)] == [
        "agrees",
        "5.6 dB",
    ]
    assert user.window.docks.panels["Tensors"].switches["Difference"].isChecked()
    assert "4,608 of 4,608" in shown(user)


def test_colour_by_has_a_legend(user):
    user.open(dense_pair())
    user.run_from_palette("colour by macs")
    assert list(user.document.state.overlay.texts.values()) == ["96", "48"]
    assert "48\n96" in user.text_of(user.canvas.legend)
    user.run_from_palette("colour by share of zeros")
    assert "Run the model" in user.text_of(user.canvas.legend)


def test_the_table_reaches_the_last_of_100_million_values(qtbot):
    cells = ValueGrid()
    qtbot.addWidget(cells)
    cells.show()
    cells.show_values(np.broadcast_to(np.float32(1), (10**4, 10**4, 1)), is_whole=True)
    cells.go_to((9999, 9999, 0))
    QTest.qWait(5)
    assert 10**8 - 1 in cells.visible()[0] and len(cells.visible()[0]) < 100


def test_the_run_and_diff_commands(cli, tmp_path):
    a, b, out, given = (tmp_path / name for name in ("a.onnx", "b.onnx", "out.npz", "in.npz"))
    onnx.save(dense_pair(), a)
    onnx.save(dense_pair(t0=[[-1, 0, 0]] * 12), b)
    np.savez(given, x=np.zeros((2, 8), np.int8))
    assert cli("run", a, "--input", given, "-o", out, "--all")[0] == 0
    assert np.load(out)["a"].tolist() == [[2] * 12] * 2
    status, text, _ = cli("diff", a, b, "--values", "--input", given, "--json")
    expected = {"added": [], "removed": [], "changed": ["first"], "first_divergence": "a"}
    assert (status, {key: json.loads(text)[key] for key in expected}) == (1, expected)
    assert cli("diff", a, a, "--values")[0] == cli("diff", a, out)[0] == 0
    assert "First difference: a, made by first" in cli("diff", b, out)[1]
    np.savez(given, y=np.zeros(3))
    assert cli("run", a, "--input", given, "-o", out)[0] == 2


def test_an_array_is_picked_from_an_archive(user, tmp_path):
    np.savez(tmp_path / "io.npz", first=np.zeros((1, 2), "f"), second=np.array([[3, -4]], "f"))
    user.open(model([node("Relu", "x", "y")], {"x": [1, 2]}, {"y": [1, 2]}))
    user.press("Ctrl+R")
    user.dialog.inputs["x"].file.setText(str(tmp_path / "io.npz"))
    user.dialog.inputs["x"].array.setCurrentText("second")
    user.click(user.dialog.go)
    assert user.document.state.run.values["y"].tolist() == [[3, 0]]


def test_a_partition_drops_no_tensor_within_the_budget(user, tmp_path):
    user.open(parent_and_child(tmp_path))
    user.press("F5")
    assert user.document.state.run.dropped == 0


def test_a_tensor_without_a_finite_value_is_counted(user):
    user.open(model([node("Div", "x zero", "y")], {"x": [1, 6]}, {"y": None}, {"zero": 0}))
    user.press("F5")
    assert "0 NaN, 6 infinite" in shown(user)


def test_the_legend_keeps_its_size_when_it_is_filled_again(user):
    user.open(hardware_cnn())
    for measure in ("colour by bit width", "colour by macs"):
        user.run_from_palette(measure)
        legend = user.window.findChild(Legend)
        assert legend.height() >= 2 * legend.fontMetrics().height()


def test_run_does_not_write_over_a_model_and_diff_doubts_a_file_without_inputs(cli, tmp_path):
    onnx.save(dense_pair(), path := tmp_path / "m.onnx")
    assert cli("run", path, "-o", path)[0] == 2 and onnx.load(path) == dense_pair()
    np.savez(tmp_path / "o.npz", y=np.full((1, 4), 12345, "f"))
    status, _, complaint = cli("diff", path, tmp_path / "o.npz")
    assert status == 1 and "holds no inputs" in complaint
