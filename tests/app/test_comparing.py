import numpy as np
import onnx
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox

from stitchboard import Document
from stitchboard.app.features.finn_build import FinnBuildFeature
from stitchboard.app.features.reload import ReloadFeature
from stitchboard.model.ir.edits import RunPass
from support.builders import attributes, branching, dense_pair, model, node, parent_and_child
from support.finn_builds import write_build

SHIFT = Qt.KeyboardModifier.ShiftModifier


def listed(user):
    return [(c.verb, c.label, c.detail) for c in user.dialog.changes.rows.changes]


def tabs(user):
    documents = user.window.documents
    return [documents.tabText(number) for number in range(documents.count())]


def selected(user):
    nodes = user.document.state.graph_analysis.nodes
    return [nodes[key].node.name for key in user.document.state.selection]


def click_row(user, rows, number):
    user.click(rows.viewport(), rows.visualRect(rows.model().index(number, 0)).center())


def chain(count, first=0):
    nodes = [node("Add", f"t{n} k{n}", f"t{n + 1}", f"add{n - first}") for n in range(first, count)]
    constants = {f"k{n}": [n] * 8 for n in range(first, count)}
    return model(nodes, {f"t{first}": [8]}, {f"t{count}": [8]}, constants)


def notice_changes(user):
    for _ in range(2):  # the second look finds the file at rest
        user.window.feature(ReloadFeature).look()
        user.settle()


def test_comparing_with_a_file_leads_on_to_its_values(user, tmp_path, monkeypatch):
    onnx.save(dense_pair(t1=[[-1, 40, 50]] * 4), tmp_path / "other.onnx")
    user.open(dense_pair())
    user.press("Ctrl+Shift+D")
    assert not user.dialog.values_button.isEnabled()
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (tmp_path / "other.onnx", ""))
    user.click(user.button("To a file…"))
    assert listed(user) == [
        ("changed", "second", "the values of t1 differ (12 of 12, by up to 47)")
    ]
    changes = user.dialog.changes
    click_row(user, changes.rows, 0)
    assert changes.details.toPlainText().startswith("the values of t1")
    assert changes.view.state.overlay.title == "Changes" and len(changes.view.state.selection) == 1
    user.click(user.button("Compare values", user.dialog))
    assert (user.document.state.comparison.first, selected(user)) == ("y", ["second"])


def test_a_file_that_is_no_model_is_explained_in_the_dialog(user, tmp_path, monkeypatch):
    (tmp_path / "notes.onnx").write_text("hello")
    user.open(dense_pair())
    user.press("Ctrl+Shift+D")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (tmp_path / "notes.onnx", ""))
    user.click(user.button("To a file…"))
    assert "it is a text file" in user.text_of(user.dialog)
    assert not user.dialog.values_button.isEnabled()
    user.dialog.reject()


def test_any_two_history_steps_can_be_compared(user):
    user.open(dense_pair())
    for name in ("first", "second"):
        user.click_node(name)
        user.choose("PE", "4")
    user.press("Ctrl+Shift+D")
    assert [label for _, label, _ in listed(user)] == ["first", "second"]
    user.dialog.choose(0, 1)
    user.click(user.button("Later"))
    assert listed(user) == [("changed", "second", "PE: 1 to 4")]
    user.click(user.button("Swap"))
    assert listed(user) == [("changed", "second", "PE: 4 to 1")]
    user.dialog.reject()


def test_two_open_models_are_compared_and_the_list_is_filtered(user):
    user.open(chain(12), "long.onnx")
    user.open(chain(2), "short.onnx")
    user.run_from_palette("compare with")
    assert [verb for verb, _, _ in listed(user)] == ["added"] * 10
    QTest.keyClicks(user.dialog.changes.filter, "add7")
    assert listed(user) == [("added", "add7", "Add")]
    user.dialog.reject()


def test_a_build_is_stepped_through_in_one_tab_and_its_fault_is_found(user, tmp_path):
    write_build(tmp_path)
    user.open(tmp_path)
    panel = user.window.feature(FinnBuildFeature).panel
    assert panel.isVisible() and tabs(user) == ["step_convert_to_hw.onnx"]
    click_row(user, panel.rows, 2)
    user.click_node("first")
    user.press("Alt+PgDown")
    assert (tabs(user), selected(user)) == (["step_apply_folding_config.onnx"], ["first"])
    user.click(user.button("Check outputs"))
    assert panel.verdict.text() == "The outputs first change at step_minimize_bit_width."
    assert tabs(user) == ["step_minimize_bit_width.onnx"]
    user.click(user.button("Changes…", panel))
    assert [label for _, label, _ in listed(user)] == ["second"]
    user.click(user.button("Compare values", user.dialog))
    assert user.document.state.comparison.first == "y"


def test_an_edited_build_step_keeps_its_tab(user, tmp_path):
    write_build(tmp_path)
    user.open(tmp_path)
    user.click_node("first")
    user.choose("PE", "2")
    user.press("Alt+PgDown")
    assert tabs(user) == ["step_convert_to_hw.onnx*", "dataflow_parent.onnx"]


def test_a_changed_file_is_offered_and_reloaded_with_the_view_kept(user):
    path = user.open(chain(40, first=3))
    user.click_node("add20")
    user.canvas.zoom_to(1.3)
    notice_changes(user)
    assert "changed on disk" not in user.text_of(user.document.view)
    onnx.save(chain(40), path)  # three more nodes at the start, and the rest renumbered
    notice_changes(user)
    assert "model.onnx has changed on disk" in user.text_of(user.document.view)
    user.click(user.button("Changes…", user.document.view))
    assert [verb for verb, _, _ in listed(user)] == ["added"] * 3
    user.dialog.reject()
    place = user.place("add20")
    user.click(user.button("Reload"))
    assert (tabs(user), selected(user)) == (["model.onnx"], ["add23"])
    assert user.canvas.camera.zoom == 1.3
    assert (user.place("add23") - place).manhattanLength() <= 1
    assert "changed on disk" not in user.text_of(user.document.view)


def test_a_dismissed_offer_returns_only_for_another_change(user):
    path = user.open(chain(2))
    for count in (3, 4):
        onnx.save(chain(count), path)
        notice_changes(user)
        user.click(user.button("Dismiss"))
        notice_changes(user)
        assert "changed on disk" not in user.text_of(user.document.view)


def test_reloading_stays_in_the_subgraph_and_a_damaged_file_loses_nothing(user):
    path = user.open(branching())
    user.document.state.enter(user.node("choose").get("then_branch").id)
    user.settle()
    user.run_from_palette("reload from disk")
    assert user.document.state.scope.title == "then_branch"
    document = user.document
    path.write_bytes(path.read_bytes()[:40])
    user.run_from_palette("reload from disk")
    assert "cut short" in user.dismiss_message() and user.document is document


def test_a_child_that_changes_on_disk_is_followed(user, tmp_path):
    user.open(parent_and_child(tmp_path))
    onnx.save(dense_pair(None, {"outputDataType": "UINT16"}), tmp_path / "child.onnx")
    notice_changes(user)
    assert user.document.state.graph_analysis.tensor("mid").datatype.name == "UINT16"


def test_the_selection_is_extracted_into_a_tab_that_runs(user):
    user.open(chain(5))
    user.click_node("add2")
    user.click_node("add3", SHIFT)
    user.run_from_palette("extract")
    assert tabs(user) == ["model.onnx", "model.extract.onnx*"]
    outputs = Document(user.document.workspace).run({"t2": np.zeros(8, np.float32)})
    assert outputs["t4"].tolist() == [5] * 8


def test_a_wrapped_child_is_edited_in_its_tab_saved_undone_and_inlined(user, tmp_path):
    user.open(dense_pair())
    user.click_node("second")
    user.run_from_palette("wrap into a partition")
    assert selected(user) == ["GenericPartition_0"]
    user.double_click_node("GenericPartition_0")
    user.click_node("second")
    user.choose("PE", "4")
    assert tabs(user) == ["model.onnx*", "partition_0.onnx*"]
    user.press("Ctrl+S")
    assert tabs(user) == ["model.onnx", "model.partition_0.onnx"]
    child = onnx.load(tmp_path / "model.partition_0.onnx")
    assert attributes(child.graph.node[0])["PE"] == 4
    user.press("Ctrl+Z")
    assert user.node("second").get("PE") == 1
    user.press("Alt+Up")
    user.press("Ctrl+Shift+Z")
    user.run_from_palette("inline the partition")
    assert (tabs(user), selected(user)) == (["model.onnx*"], ["second"])
    assert user.node("second").get("PE") == 4


def test_saving_asks_before_it_overwrites_a_child_that_changed_on_disk(user, tmp_path, monkeypatch):
    user.open(parent_and_child(tmp_path))
    user.double_click_node("part")
    user.click_node("first")
    user.choose("PE", "4")
    onnx.save(dense_pair({"SIMD": 2, "slr": 1}), tmp_path / "child.onnx")
    user.choose("PE", "2")  # the History is gone through again, and the new file is read
    asked = []
    monkeypatch.setattr(QMessageBox, "exec", lambda box: asked.append(box.text()) or 0)
    user.press("Ctrl+S")
    assert asked == ["child.onnx has changed on disk since it was opened. Overwrite it?"]
    assert attributes(onnx.load(tmp_path / "child.onnx").graph.node[0])["SIMD"] == 2
    monkeypatch.setattr("stitchboard.app.shell.documents.confirm", lambda *_: True)
    user.press("Ctrl+S")
    assert attributes(onnx.load(tmp_path / "child.onnx").graph.node[0])["PE"] == 2


def test_saving_asks_also_while_an_edit_is_under_way(user, monkeypatch):
    path = user.open(chain(2))
    onnx.save(chain(3), path)
    asked = []
    monkeypatch.setattr(QMessageBox, "exec", lambda box: asked.append(box.text()) or 0)
    user.document.edit(RunPass("name-nodes"))
    assert user.document.has_pending
    user.window.documents.save(user.document)
    user.settle()
    assert len(asked) == 1 and onnx.load(path) == chain(3)


def test_a_child_that_was_saved_here_and_then_changed_is_offered_and_reloaded(user, tmp_path):
    user.open(parent_and_child(tmp_path))
    user.double_click_node("part")
    user.click_node("first")
    user.choose("PE", "4")
    user.press("Ctrl+S")
    onnx.save(dense_pair({"PE": 2, "slr": 1}), tmp_path / "child.onnx")
    notice_changes(user)
    assert "child.onnx has changed on disk" in user.text_of(user.document.view)
    user.click(user.button("Reload"))
    assert (tabs(user), selected(user)) == (["parent.onnx", "child.onnx"], ["first"])
    assert user.node("first").get("PE") == 2


def test_a_rewired_input_names_both_of_its_sources(cli, tmp_path):
    for name, skip in (("a.onnx", "r"), ("b.onnx", "x")):
        nodes = [node("Relu", "x", "r", "act"), node("Neg", "r", "n", "neg")]
        nodes.append(node("Add", f"n {skip}", "y", "add"))
        onnx.save(model(nodes, {"x": [2]}, {"y": [2]}), tmp_path / name)
    _, out, _ = cli("diff", tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert out.splitlines()[0] == "changed add: input 1 comes from the input x, not act"
