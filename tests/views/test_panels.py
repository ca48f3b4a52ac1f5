from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QScrollArea

from stitchboard.model.ir.diagnostics import Severity
from stitchboard.resources.examples import planted_faults
from support.builders import dense_pair, model, node


def test_a_refused_value_is_explained_beside_its_field(user):
    user.open(dense_pair())
    user.click_node("first")
    user.type_into("accDataType", "INT")
    assert "accDataType=INT is not a datatype" in user.text_of(
        user.window.docks.panels["Inspector"]
    )
    assert not user.document.workspace.is_modified


def test_a_default_is_shown_as_such_and_can_be_restored(user):
    user.open(dense_pair({"ip_path": "/build"}))
    user.click_node("first")
    assert user.editor("ram_style").currentText() == "auto (default)"
    user.choose("ram_style", "block")
    assert "Cleared" in user.window.toast.text() and user.node("first").get("ip_path") is None
    user.click(user.button("Reset to auto"))
    assert user.node("first").attribute("ram_style") is None


def test_several_nodes_are_edited_in_one_step_with_values_legal_for_all(user):
    user.open(dense_pair())
    user.click_node("first")
    user.click_node("second", Qt.KeyboardModifier.ControlModifier)
    assert user.offered("PE") == ["1 · 96 cycles", "2 · 48 cycles", "4 · 24 cycles"]
    user.choose("PE", "4")
    assert [user.node(name).get("PE") for name in ("first", "second")] == [4, 4]
    assert user.document.state.history.position == 1


def test_a_list_stays_open_when_opening_it_ends_an_edit(user):
    user.open(dense_pair())
    user.click_node("first")
    user.editor("Node name").setFocus()
    QTest.keyClicks(user.editor("Node name"), "s")
    user.click(user.editor("PE"))
    assert user.document.state.history.position == 1
    assert QApplication.activePopupWidget().parentWidget() is user.editor("PE")
    user.editor("PE").hidePopup()


def test_the_inspector_keeps_its_place_through_an_edit(user):
    user.window.resize(1280, 600)
    user.open(dense_pair())
    user.click_node("first")
    bar = user.window.docks.panels["Inspector"].findChild(QScrollArea).verticalScrollBar()
    bar.setValue(300)
    user.type_into("accDataType", "INT16")
    assert bar.value() == 300 and user.editor("accDataType").hasFocus()


def test_a_burst_of_keys_is_one_step_and_save_takes_what_is_being_typed(user):
    user.open(dense_pair())
    user.click_node("first")
    user.editor("PE").setFocus()
    for _ in range(3):
        QTest.keyClick(user.editor("PE"), Qt.Key.Key_Down)
    user.press("Ctrl+S")
    assert [step.title for step in user.document.state.history.steps[1:]] == ["Set PE=4 on first"]
    assert not user.document.workspace.is_modified


def test_an_unknown_ops_attributes_are_added_and_removed(user):
    thing = node("Thing", "x", "y", "<i>n</i>", domain="org.example", blob=b"\xff\x00")
    user.open(model([thing], {"x": [1]}, {"y": [1]}))
    user.click_node("#0")
    assert "hex ff 00" in user.text_of(user.window.docks.panels["Inspector"])
    QTest.keyClicks(user.editor("New attribute's name"), "taps")
    user.type_into("New attribute's value", "5")
    user.click(user.button("Remove this attribute"))
    assert [(item.name, item.value) for item in user.node("#0").attributes] == [("taps", 5)]


def test_a_tensors_datatype_is_edited_and_checked_at_once(user):
    user.open(dense_pair())
    user.document.state.select(["x"])
    user.type_into("Datatype", "uint8")
    assert [item.code for item in user.window.docks.panels["Problems"].problems] == [
        "datatype.stream"
    ]


def test_problems_filter_select_and_fix(user):
    user.open(planted_faults())
    panel = user.window.docks.panels["Problems"]
    user.click(panel.filters[Severity.ERROR])
    assert panel.problems == []
    user.click(panel.filters[Severity.ERROR])
    user.click(
        panel.rows.viewport(), panel.rows.visualRect(panel.rows.model().index(2, 0)).center()
    )
    assert user.document.state.selection == (user.node("MVAU_hls_2").id,)
    for _ in range(4):
        user.click(panel.rows.viewport(), panel.rows.fix_area(0).center())
    assert "No problems" in user.text_of(panel)


def test_the_outline_filters_and_shares_the_selection(user):
    proto = dense_pair()
    proto.graph.node.append(node("Neg", "y", "z", "after"))
    user.open(proto)
    outline = user.window.docks.panels["Outline"]
    user.click_node("second")
    assert outline.rows.chosen() == [1]
    outline.classes.setCurrentText("Non-FINN")
    user.click(
        outline.rows.viewport(), outline.rows.visualRect(outline.rows.model().index(0, 0)).center()
    )
    assert user.document.state.selection == (user.node("after").id,)
    outline.classes.setCurrentText("Hardware layers")
    QTest.keyClicks(outline.filter, "fir")
    assert [entry.subject.name for entry in outline.entries] == ["first"]


def test_a_pass_runs_with_its_options_and_history_jumps_back(user):
    user.open(dense_pair())
    passes, steps = user.window.docks.panels["Passes"], user.window.docks.panels["History"].steps
    user.window.docks.bring_forward("Passes")
    QTest.keyClicks(passes.filter, "name-tensors")
    user.click(
        passes.tree.viewport(),
        passes.tree.visualItemRect(passes.tree.topLevelItem(0).child(0)).center(),
    )
    user.click(passes.preview_button)
    user.dialog.editors["global_names"].click()
    user.click(user.dialog.apply_button)
    assert user.document.workspace.model.graph.inputs[0].name == "global_in"
    user.window.docks.bring_forward("History")
    user.click(steps.viewport(), steps.visualItemRect(steps.item(0)).center())
    assert not user.document.workspace.is_modified and steps.count() == 2
