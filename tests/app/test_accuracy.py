"""The Accuracy panel and the questions about samples, used as a person would."""

import numpy as np
import pytest
from onnx import TensorProto

from stitchboard.model.ir.edits import RunPass
from stitchboard.views.panels.accuracy.panel import Page
from support.builders import model, node
from support.classifiers import labelled, linear

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 1, 8, 8), np.uint8)


def evaluate(user, path):
    user.press("Shift+F7")
    user.dialog.data.setText(str(path))
    user.click(user.dialog.go)
    return user.window.docks.panels["Accuracy"]


def answer(user, value):
    assert not user.dialog.go.isEnabled()
    user.dialog.choices[value].setChecked(True)
    user.click(user.dialog.go)


@pytest.fixture
def pictures(tmp_path):
    np.savez(path := tmp_path / "set.npz", images=PIXELS, labels=labelled(PIXELS / 255))
    return path


def test_a_drop_shows_at_its_step_and_a_click_runs_a_changed_sample(user, pictures):
    user.open(linear([1, 8, 8], unit_quantiser=True))
    user.document.edit(RunPass("name-nodes"))
    user.document.edit(RunPass("quantize-input", {"min": 0, "max": 200}))  # steps of 0.78
    user.settle()
    user.document.state.step_requested.emit(0)
    user.settle()
    panel = evaluate(user, pictures)
    assert panel.pages.tabText(Page.WRONG) == "Wrong (10)"
    user.click(user.button("Every step", panel))
    coarse = np.rint(PIXELS / 255 * 255 / 200) * 200 / 255
    changed = np.flatnonzero(labelled(coarse) != labelled(PIXELS / 255))
    assert [line.cells[1] for line in panel.steps.lines[:2]] == ["75.00%"] * 2
    assert [bool(line.drop) for line in panel.steps.lines] == [False, False, True]
    assert panel.entry.position == 2 and panel.gallery.samples.tolist() == changed.tolist()
    panel.gallery.picture(changed[0])
    user.qtbot.waitUntil(lambda: panel.gallery.picture(changed[0]) is not None)
    assert panel.gallery.picture(changed[0]).pixelColor(3, 2).red() == PIXELS[changed[0], 0, 2, 3]

    first = panel.gallery.visualRect(panel.gallery.model().index(0, 0))
    user.click(panel.gallery.viewport(), first.center())
    state = user.document.state
    assert state.history.position == 2 and state.run.samples == 1
    np.testing.assert_allclose(state.run.values["x_dequantized"][0], coarse[changed[0]], 1e-6)
    assert user.window.docks.panels["Tensors"].is_in_front


def test_a_question_is_asked_once_and_the_matrix_leads_to_its_samples(user, pictures):
    user.open(linear([1, 8, 8]))
    panel = evaluate(user, pictures)
    answer(user, "0..1")
    user.press("F7")
    assert panel.steps.lines[0].cells[1] == "75.00%"
    panel.pages.setCurrentIndex(Page.CONFUSION)
    user.settle()
    expected = [n for n in range(0, 40, 4) if labelled(PIXELS / 255)[n] == 1]
    cell = panel.matrix.model().index(1, 0)
    assert cell.data() == str(len(expected))
    user.click(panel.matrix.viewport(), panel.matrix.visualRect(cell).center())
    assert panel.gallery.isVisible() and panel.gallery.samples.tolist() == expected

    panel.pages.setCurrentIndex(Page.QUANTISERS)
    user.click(user.button("Rank the quantisers", panel))
    assert "quantiser" in user.dismiss_message()
    assert panel.steps.lines[0].cells[1] == "75.00%"


def test_run_asks_too(user, pictures):
    user.open(linear([1, 8, 8]))
    user.press("Ctrl+R")
    user.dialog.inputs["x"].file.setText(str(pictures))
    user.click(user.dialog.go)
    answer(user, "-1..1")
    np.testing.assert_allclose(user.document.state.run.values["x"], PIXELS / 127.5 - 1, atol=1e-6)


def test_one_archive_fills_all_inputs_and_numbers_can_be_typed(user, tmp_path):
    tokens = dict.fromkeys(("ids", "mask"), (TensorProto.INT64, [1, "length"]))
    user.open(model([node("Mul", "ids mask", "y")], tokens, {"y": (TensorProto.INT64, None)}))
    np.savez(path := tmp_path / "in.npz", mask=[[1, 0]], ids=[[3, 4]])
    for name, text, expected in (("ids", str(path), [[3, 0]]), ("ids", "101, 102", [[101, 0]])):
        user.press("Ctrl+R")
        user.dialog.inputs[name].file.setText(text)
        user.click(user.dialog.go)
        assert user.document.state.run.values["y"].tolist() == expected
        user.document.edit(RunPass("name-tensors"))
        user.settle()
        user.press("F5")
        assert [*user.document.state.run.outputs.values()][0].tolist() == expected  # noqa: RUF015
        user.press("Ctrl+Z")
