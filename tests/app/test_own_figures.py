"""Colour by the user's own figures, and by onnxruntime's time."""

import json

import numpy as np
import onnxruntime
import pytest

from stitchboard.app.shell.documents import Documents
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.own_figures import read_figures
from support.builders import QONNX, model, node, workspace


def network(*more):
    nodes = [node("Relu", "x", "a", "act"), node("MatMul", "a w", "y", "/fc/MatMul"), *more]
    values = {"w": np.ones((600, 600), np.float32), "s": 1, "z": 0, "b": 4}
    return model(nodes, {"x": [200, 600]}, {"q" if more else "y": [200, 600]}, values)


def figures(path, text):
    path.write_bytes(text.encode())
    space = workspace(network())
    found, nodes = read_figures(path, space.model, Progress()), space.model.graph.nodes
    return {key: [own.get(n.id) for n in nodes] for key, own in found.columns.items()}, found


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mW.csv", "act,1.5\n/fc/MatMul,-2\n"),
        ("f.csv", "\ufeffop;node;mW\r\nRelu;act;1,5\r\n\r\nMatMul;/fc/MatMul;-2\r\n"),
        ("f.tsv", "mW\ttensor\n1.5\ta\n-2\ty\n"),
        ("mW.json", '{"act": 1.5, "/fc/MatMul": -2, "total": 9}'),
        ("f.json", '{"act": {"mW": 1.5, "op": "Relu"}, "y": {"mW": -2}}'),
        ("f.json", '[{"name": "act", "mW": 1.5}, {"name": "/fc/MatMul", "mW": -2}]'),
    ],
)
def test_every_usual_form_gives_the_same_figures(tmp_path, name, text):
    assert figures(tmp_path / name, text)[0] == {"mW": [1.5, -2]}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("f.csv", "conv,1\npool,2\n", "conv, pool, which name no node"),
        ("f.csv", "1,2\n3,4\n", "names no nodes"),
        ("f.csv", "act,1\na,2\n", "two rows"),
        ("f.csv", "node,mW\nact,1\ny,2O\n", "“2O”, which is no number"),
        ("f.json", '{"act": null}', "no number"),
        ("f.json", "7", "names no nodes"),
    ],
)
def test_a_file_that_cannot_be_meant_is_refused(tmp_path, name, text, words):
    with pytest.raises(Error, match=words):
        figures(tmp_path / name, text)


@pytest.mark.parametrize("gap", ["n/a", "", "-", "n.a.", "NaN", "#DIV/0!"])
def test_a_cell_without_a_number_leaves_out_only_itself(tmp_path, gap):
    text = f"node,ms,mW\nact,{gap},1.5\n/fc/MatMul,3,-2\ntotal,{gap},0\n"
    assert figures(tmp_path / "f.csv", text)[0] == {"ms": [None, 3], "mW": [1.5, -2]}


def test_a_profile_of_onnxruntime_gives_seconds(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    session = onnxruntime.InferenceSession(network().SerializeToString(), options)
    session.run(None, {"x": np.ones((200, 600), np.float32)})
    with open(session.end_profiling()) as stream:
        events = json.load(stream)
    wanted = next(item["dur"] for item in events if item["name"] == "/fc/MatMul_kernel_time")
    columns, found = figures(tmp_path / "p.json", json.dumps(events))
    assert found.are_seconds and columns["p"][1] == wanted / 1e6


def test_the_window_asks_which_column_and_names_rows_without_a_node(user, monkeypatch):
    user.open(network())
    (path := user.folder / "f.csv").write_text("node,mW,<b>area\nact,1,30\ny,2,4\nghost,3,3\n")
    monkeypatch.setattr(Documents, "choose_source", lambda *_: path)
    user.run_from_palette("colour by your figures")
    user.dialog.form.itemAt(1).widget().setCurrentIndex(1)
    user.dialog.accept()
    overlay, act = user.document.state.overlay, user.node("act").id
    assert (overlay.title, overlay.texts[act], overlay.tones[act]) == ("<b>area", "30", 1)
    assert "ghost" in user.window.toast.text()


def test_choosing_no_file_leaves_the_colouring_as_it_was(user, monkeypatch):
    user.open(network())
    monkeypatch.setattr(Documents, "choose_source", lambda *_: None)
    before = user.document.state.measure
    user.run_from_palette("colour by your figures")
    assert user.document.state.measure is before


def test_run_time_is_measured_for_standard_nodes_and_dropped_after_a_change(user):
    user.open(network(node("Quant", "y s z b", "q", "quant", domain=QONNX, signed=1, narrow=0)))
    user.run_from_palette("colour by run time")
    overlay = user.document.state.overlay
    assert overlay.texts.keys() == {user.node("act").id, user.node("/fc/MatMul").id}
    assert all(text.endswith(("µs", "ms")) for text in overlay.texts.values())
    user.run_from_palette("infer-shapes")
    assert not user.document.state.overlay.texts
