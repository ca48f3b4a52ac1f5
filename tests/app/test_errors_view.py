import json

import numpy as np
import onnx
from PySide6.QtCore import QPoint, QPointF

from stitchboard.model.ir.edits import RunPass
from stitchboard.resources.examples import quantised_cnn
from support.quantised_networks import Net


def two_layers(is_quantised):
    net = Net()
    x = net.input(1, 32)
    for scale in (0.01, 0.5):
        x = net.op("MatMul", x, net.normal(32, 32) / 4)
        x = net.quant(x, scale, bits=12) if is_quantised else x
    return net.finish(net.op("Neg", x))


def compare_with(user, path):
    user.press("Ctrl+D")
    user.click(user.dialog.with_file, QPoint(8, 8))
    user.dialog.file.setText(str(path))
    user.click(user.dialog.go)
    return user.window.docks.panels["Tensors"]


def test_the_table_the_plot_and_the_graph_lead_to_the_noisy_layer(user, tmp_path):
    onnx.save(two_layers(False), tmp_path / "float.onnx")
    user.open(two_layers(True))
    panel, state = compare_with(user, tmp_path / "float.onnx"), user.document.state
    table, plot = panel.views["All pairs"].table, panel.views["All pairs"].plot
    assert panel.switches["All pairs"].isChecked() and "SQNR of the output" in user.text_of(panel)
    assert [line.cells[0] for line in table.lines][:2] == ["n3", "n4"]
    noisy, fine = (user.node(name).id for name in ("n3", "n1"))
    assert state.overlay.tones[noisy] == 1 and state.overlay.tones[fine] < 0.1
    assert state.overlay.combined({-1: [fine, noisy]}).texts[-1] == table.lines[0].cells[2]
    header = table.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(1) + 10, 8))
    assert [line.cells[0] for line in table.lines] == ["n0", "n1", "n2", "n3", "n4"]
    user.click(table.viewport(), table.visualRect(table.model().index(2, 0)).center())
    assert state.selection == (user.node("n2").id,) and panel.switches["All pairs"].isChecked()
    dot = plot.points[[error.tensor.label for error in plot.errors].index("n3")]
    place = plot.plot.mapFromScene(plot.plot.getViewBox().mapViewToScene(QPointF(*dot)))
    user.click(plot.plot.viewport(), place)
    assert state.selection == (noisy,) and table.subject().tensor.label == "n3"
    user.click(panel.switches["Difference"])
    assert panel.subject.name == "t3" and "\nProven\n-" in user.text_of(panel)


def test_a_lowered_model_that_agrees_looks_like_success(user):
    user.open(quantised_cnn())
    user.document.edit(RunPass("lower"))
    user.settle()
    user.press("Ctrl+D")
    user.click(user.dialog.go)
    panel, overlay = user.window.docks.panels["Tensors"], user.document.state.overlay
    assert panel.banner.objectName() == "success" and "Agrees with" in panel.banner.text()
    assert set(overlay.tones.values()) == {"success"} and overlay.ends is None
    assert {line.cells[-1] for line in panel.views["All pairs"].table.lines} == {"0.0%"}


def test_the_command_lists_the_noisiest_first(cli, tmp_path):
    paths = [tmp_path / "quantised.onnx", tmp_path / "float.onnx"]
    for path, is_quantised in zip(paths, (True, False), strict=True):
        onnx.save(two_layers(is_quantised), path)
    x = np.random.default_rng(2).normal(size=(40, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    arguments = ("diff", *paths, "--values", "--input", tmp_path / "x.npy")
    listed = {item["name"]: item for item in json.loads(cli(*arguments, "--json")[1])["tensors"]}
    sums = x @ onnx.numpy_helper.to_array(two_layers(False).graph.initializer[0])
    noise = np.square(np.rint(sums / 0.01) * 0.01 - sums).sum()
    assert abs(listed["t1"]["sqnr_db"] - 10 * np.log10(np.square(sums).sum() / noise)) < 0.01
    assert next(iter(listed)) == "t3" and (listed["t0"]["sqnr_db"], listed["t0"]["cosine"]) == (
        None,
        1,
    )
    assert f"{listed['t3']['sqnr_db']:.1f} dB   {listed['t3']['cosine']:.6f}" in cli(*arguments)[1]
