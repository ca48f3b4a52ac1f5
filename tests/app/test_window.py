import os

import onnx
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

import stitchboard
from stitchboard.app.features.files import FilesFeature
from stitchboard.model.ir.edits import RunPass
from stitchboard.resources.examples import FEATURED, hardware_cnn
from stitchboard.views.widgets.theme import theme
from support.builders import attributes, dense_pair, model, node, parent_and_child


def test_fold_a_layer_apply_a_pass_undo_it_and_save(user):
    expected = hardware_cnn()
    path = user.open(expected)
    user.click_node("MVAU_hls_1")
    assert user.card("MVAU_hls_1").cycles == 12 * 12 * 32 * 36
    assert [text.split()[0] for text in user.offered("PE")] == ["1", "2", "4", "8", "16", "32"]
    user.canvas.camera.pan(QPointF(0, -200))  # clear of Problems, which will grow
    place = user.place("MVAU_hls_1")

    user.choose("PE", "16")
    assert user.card("MVAU_hls_1").cycles == 12 * 12 * 2 * 36
    assert "10,368" in user.text_of(user.window.docks.panels["Inspector"])
    assert user.place("MVAU_hls_1") == place
    assert user.window.windowTitle().startswith("model.onnx*")

    user.run_from_palette("infer-shapes")
    assert user.document.workspace.model.graph.value_info
    user.press("Ctrl+Z")
    user.press("Ctrl+S")
    next(item for item in expected.graph.node[3].attribute if item.name == "PE").i = 16
    assert path.read_bytes() == expected.SerializeToString()
    assert "*" not in user.window.windowTitle()


def test_the_welcome_page_opens_examples_and_recent_files(user):
    for example in FEATURED:
        user.click(user.button(example.title))
        assert user.canvas.scene.cards and example.file_name in user.window.windowTitle()
        user.press("Ctrl+W")
    user.open(dense_pair(), "mine.onnx")
    user.press("Ctrl+W")
    assert "mine.onnx" in user.text_of(user.window.feature(FilesFeature).welcome)


def test_the_trained_example_comes_with_its_test_set(user):
    user.click(user.button("Trained digit reader"))
    user.press("F7")
    assert "96.4" in user.text_of(user.window)


def test_the_window_saves_the_examples_and_the_retrained_one_scores_as_stated(user, tmp_path):
    user.window.documents.choose_folder = lambda _: tmp_path / "demo"
    user.run_from_palette("save the examples")
    retrained = stitchboard.open(tmp_path / "demo/digits_v2.onnx")
    assert retrained.evaluate(tmp_path / "demo/digits_test.npz").top1 == 0.96
    assert "LeCun" in (tmp_path / "demo/digits_credit.txt").read_text()


def test_a_bad_file_gets_a_message_and_leaves_the_open_model(user, tmp_path):
    user.open(dense_pair())
    (tmp_path / "empty.onnx").touch()
    user.open(tmp_path / "empty.onnx")
    assert "is empty" in user.dismiss_message()
    assert user.window.documents.count() == 1


def test_a_dropped_file_opens_once(user, tmp_path):
    onnx.save(dense_pair(), tmp_path / "m.onnx")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(tmp_path / "m.onnx")] * 2)
    plain = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    user.window.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, *plain))
    user.settle()
    assert user.window.documents.count() == 1


@pytest.mark.parametrize(
    ("answer", "tabs", "pe"), [("Cancel", 1, 1), ("Don't save", 0, 1), ("Save", 0, 4)]
)
def test_closing_asks_about_unsaved_changes(user, answer, tabs, pe):
    path = user.open(dense_pair())
    user.click_node("first")
    user.choose("PE", "4")
    user.answer_next(answer)
    user.window.close()
    user.settle()
    assert user.window.documents.count() == tabs
    assert user.window.isVisible() == bool(tabs)
    assert attributes(onnx.load(path).graph.node[0])["PE"] == pe


def test_a_failed_save_says_why_and_keeps_the_changes(user, monkeypatch):
    user.open(dense_pair())
    user.run_from_palette("name nodes")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        user.press("Ctrl+S")
    assert "read-only" in user.dismiss_message()
    assert user.document.workspace.is_modified


def test_requests_run_in_order_and_a_cancelled_pass_leaves_nothing(user):
    user.open(dense_pair())
    document = user.document
    document.edit(RunPass("name-nodes"))
    document.edit(RunPass("name-tensors"))
    document.step_by(-1)
    user.settle()
    assert (len(document.state.history.steps), document.state.history.position) == (3, 1)
    document.edit(RunPass("infer-shapes"))
    next(iter(user.window.tasks.running)).cancel()
    user.settle()
    assert document.state.history.position == 1


def test_a_pass_that_cannot_apply_says_why(user):
    user.open(model([node("Relu", "y", "y", "loop")], {}, {"y": [1]}))
    user.run_from_palette("sort")
    assert "cycle" in user.dismiss_message()


def test_a_partitions_child_is_its_own_document(user, tmp_path):
    user.open(parent_and_child(tmp_path, "/gone/child.onnx"))
    user.double_click_node("part")
    assert [title for title, _ in user.document.view.crumbs()] == ["parent.onnx", "child.onnx"]
    user.click_node("second")
    user.type_into("outputDataType", "uint3")
    user.press("Ctrl+S")
    user.press("Alt+Up")
    assert user.document.state.graph_analysis.tensor("mid").datatype.name == "UINT3"
    assert not user.document.workspace.is_modified


def test_the_theme_changes_the_canvas_and_is_remembered(user):
    user.open(dense_pair())
    for name in ("dark", "light"):
        user.run_from_palette(f"{name} theme")
        assert user.canvas.grab().toImage().pixelColor(2, 2) == theme()["canvas"]
        assert theme().name == user.window.settings.theme == name


@pytest.mark.parametrize(("answer", "simd"), [("Cancel", 2), ("Overwrite", 1)])
def test_saving_over_a_file_that_changed_on_disk_asks_first(user, answer, simd):
    path = user.open(dense_pair())
    onnx.save(dense_pair({"SIMD": 2, "slr": 1}), path)
    user.answer_next(answer)
    user.press("Ctrl+S")
    assert attributes(onnx.load(path).graph.node[0])["SIMD"] == simd


def test_opening_a_changed_file_again_reads_it_again(user):
    path = user.open(dense_pair())
    onnx.save(dense_pair({"PE": 4, "slr": 1}), path)
    user.open(path)
    assert (user.window.documents.count(), user.node("first").get("PE")) == (1, 4)
