"""Editing in the real window, with mouse and key events."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QWidget,
)

from stitchboard.model.saving.save import to_proto
from stitchboard.views.diagram.cards import CardKind
from support.builders import attributes, branching, calling, dense_pair, node, run_in_onnxruntime
from support.canvas import chain, selected, titles
from support.window_driver import LEFT, PLAIN

X = np.float32([[-1, 2, -3]])


def proto(user):
    return to_proto(user.document.workspace.model)


def result(user):
    return run_in_onnxruntime(proto(user), {"x": X})[0].tolist()


def port(user, label, name=None):
    """The named input of a node, or else its output; of a tensor's card, its only port."""
    canvas = user.canvas
    item = label if label in canvas.scene.card_of else user.node(label).id
    ports = canvas.wire_tool.ports(canvas.scene.card_of[item])
    return canvas.wire_tool.place(
        next(p for p in ports if p.name == name) if name else ports[-1]
    ).toPoint()


def hold(user, start, end):
    QTest.mousePress(user.canvas, LEFT, PLAIN, start)
    for point in ((start + end) / 2, end):
        QTest.mouseEvent(QTest.MouseAction.MouseMove, user.canvas, LEFT, PLAIN, point)


def named(parent, name):
    return next(
        w for w in parent.findChildren(QWidget) if w.accessibleName() == name and w.isVisible()
    )


def answer(user, **fields):
    dialog = user.dialog
    for name, text in fields.items():
        field = named(dialog, name.replace("_", " ") if name[0].isupper() else name)
        if isinstance(field, QComboBox):
            field.setCurrentIndex(field.findText(text, Qt.MatchFlag.MatchStartsWith))
        else:
            field.selectAll()
            QTest.keyClicks(field, text)
    user.click(dialog.go)


def from_menu(user, point, title):
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, user.canvas.mapToGlobal(point))
    QApplication.sendEvent(user.canvas, event)
    menu = QApplication.activePopupWidget()
    actions = [a for top in menu.actions() for a in (top.menu().actions() if top.menu() else [top])]
    chosen = next(action for action in actions if action.text().startswith(title))
    menu.hide()
    chosen.trigger()
    menu.close()
    user.settle()


def click_fix(user, row=0):
    rows = user.window.docks.panels["Problems"].rows
    user.click(rows.viewport(), rows.fix_area(row).center())


def test_an_mlp_is_built_with_the_mouse_and_runs(user):
    user.click(user.button("New model"))
    from_menu(user, QPoint(200, 60), "Add graph input here")
    answer(user, Shape="1x3")
    user.drag(port(user, "x"), QPoint(200, 190))
    answer(user, Search_ops="gemm")
    assert user.place("Gemm_0") == QPoint(200, 190)
    user.drag(port(user, "Gemm_0", "B"), QPoint(40, 400))
    answer(user, Shape="3x2", Numbers="1 0  2 1  0 1")
    user.drag(port(user, "Gemm_0", "C"), QPoint(40, 400))
    answer(user, Shape="2", Numbers="0.5")
    QTest.mouseDClick(user.canvas, LEFT, PLAIN, QPoint(460, 330))
    answer(user, Search_ops="relu")
    assert [card.kind for card in user.canvas.scene.cards].count(CardKind.LOOSE) == 1
    user.drag(port(user, "Gemm_0"), user.place("Relu_0"))
    assert abs(user.place("Relu_0").x() - 460) <= 1 and user.place("Gemm_0").x() == 200
    user.press("A")
    answer(user, Search_ops="matmul")
    user.run_from_palette("make a constant")
    answer(user, Shape="2x1", Numbers="2, 10")
    click_fix(user)
    assert not user.window.docks.panels["Problems"].problems
    onnx.checker.check_model(proto(user), full_check=True)
    assert result(user) == [[7]]  # relu([3.5, -0.5]) @ [2, 10]
    user.press("F5")
    assert user.document.state.run.outputs["MatMul_0_out0"].shape == (1, 1)


def test_a_drag_reconnects_in_either_direction_and_is_one_step(user):
    user.open(chain())
    user.drag(port(user, "x"), port(user, "shift", "B"))
    assert result(user) == [[-1, 6, -3]]
    user.drag(port(user, "shift", "A"), port(user, "scale"))
    assert result(user) == [[-2, 6, -12]]
    user.drag(port(user, "act"), port(user, "y"))
    assert result(user) == [[0, 4, 0]] and proto(user).graph.output[0].name == "y"
    assert len(user.document.state.history.steps) == 4
    user.run_from_palette("show this step's changes")
    assert user.dialog.changes.rows.changes
    user.dialog.reject()


def test_ports_that_fit_light_up_and_a_cycle_is_refused(user):
    source = chain()
    source.graph.input.append(onnx.helper.make_tensor_value_info("n", TensorProto.INT64, [1, 3]))
    user.open(source)
    wire_tool = user.canvas.wire_tool
    hold(user, port(user, "scale", "B"), port(user, "n"))
    assert "int64" in wire_tool.note(user.canvas.scene)[0]
    picture = user.canvas.grab().toImage()
    lit, unlit = (
        picture.pixelColor(port(user, name) * picture.devicePixelRatio()) for name in "xn"
    )
    assert lit.name() == "#1a7f4b" != unlit.name()
    user.press("Escape")
    QTest.mouseRelease(user.canvas, LEFT, PLAIN, port(user, "n"))
    user.drag(port(user, "shift"), port(user, "scale", "B"))
    assert "cycle: shift depends on scale" in user.window.toast.text()
    assert not user.document.state.history.can_undo


def test_a_wire_dragged_off_leaves_a_loose_end_that_problems_mends(user):
    user.open(chain())
    user.drag(port(user, "shift", "A"), QPoint(30, 200))
    assert user.canvas.scene.cards[1].kind is CardKind.LOOSE
    click_fix(user)
    user.canvas.fit()
    user.click(user.canvas, port(user, "scale", "A") - QPoint(0, 14))
    user.press("Del")
    assert proto(user).graph.input[0].name == "x" != proto(user).graph.node[0].input[0]
    click_fix(user)
    assert proto(user) == chain()


def test_a_node_dropped_on_a_wire_is_spliced_in(user):
    user.open(chain())
    from_menu(user, QPoint(120, 300), "Add node here")
    answer(user, Search_ops="neg")
    user.drag(user.place("Neg_0"), (port(user, "scale") + port(user, "act", "X")) / 2)
    assert result(user) == [[2, 2, 12]]
    assert user.place("Neg_0").x() == user.place("act").x()
    user.drag(user.place("act"), (port(user, "x") + port(user, "scale", "A")) / 2)
    assert result(user) == [[2, 2, 12]]  # a node in use is only moved


def test_required_attributes_are_asked_for(user):
    user.open(chain())
    from_menu(user, port(user, "act", "X") - QPoint(0, 12), "Splice a node in")
    answer(user, Search_ops="multithreshold")
    assert "needs a value for out_dtype" in user.dialog.refusal.text()
    assert "out_scale" in user.dialog.text.toPlainText()
    answer(user, out_dtype="uint2")
    added = proto(user).graph.node[1]
    assert (added.input[0], attributes(added)) == ("a", {"out_dtype": b"UINT2"})


def test_the_keyboard_walks_selects_and_edits(user):
    user.open(chain())
    user.click_node("scale")
    walked = []
    for key in ("Up", "Down", "Down", "Down", "Down", "Down", "Up", "Shift+Up"):
        user.press(key)
        walked.append(" ".join(selected(user)))
    assert walked == ["x", "scale", "act", "shift", "y", "y", "shift", "shift act"]
    user.press("Up")
    assert user.canvas.accessibleDescription() == "scale, Mul"
    user.press("D")
    assert selected(user) == ["scale_1"]
    user.press("Left" if user.place("scale").x() < user.place("scale_1").x() else "Right")
    user.press("B")
    user.click_node("shift")
    user.press("C")
    answer(user, Input="B", From="y")
    assert "cycle" in user.dialog.refusal.text()
    answer(user, From="a_1")
    assert result(user) == [[-1, 6, -9]]
    user.run_from_palette("change op type")
    answer(user, Search_ops="sub")
    assert result(user) == [[1, -2, 9]]
    user.press("Del")
    assert "loose ends at the output y" in user.window.toast.text()


def test_names_are_changed_in_place_inside_a_branch_too(user):
    user.open(branching())
    user.double_click_node("act")
    user.type_into(named(user.canvas, "New name"), "abcd")
    assert proto(user).graph.node[0].name == "abcd"
    user.document.state.enter(user.node("choose").get("then_branch").id)
    user.settle()
    user.document.state.select(["r"])
    user.press("F2")
    user.type_into(named(user.canvas, "New name"), "active")
    assert titles(user)[0] == "active" == proto(user).graph.node[0].output[0]
    user.press("F2")
    QTest.keyClicks(named(user.canvas, "New name"), "dropped")
    user.press("Escape")
    assert selected(user) == ["active"] and user.canvas.hasFocus()


def test_nodes_are_cut_and_pasted_between_tabs(user):
    user.open(dense_pair())
    user.press("Ctrl+A")
    user.press("Ctrl+X")
    assert not proto(user).graph.node and not proto(user).graph.initializer
    user.press("Ctrl+N")
    user.press("Ctrl+V")
    assert selected(user) == ["first", "second"]
    for _ in range(2):
        click_fix(user)
    pasted = proto(user).graph
    assert list(pasted.node) == list(dense_pair().graph.node) and len(pasted.initializer) == 4
    assert pasted.quantization_annotation[0].tensor_name == pasted.input[0].name == "x"
    assert not user.document.state.analysis.errors
    user.press("Ctrl+N")
    user.press("Ctrl+W")
    assert user.canvas.hasFocus()


@pytest.mark.parametrize(
    ("command", "clicked", "expected"),
    [
        ("upstream", "act", "scale act"),
        ("downstream", "act", "act shift side"),
        ("between", "shift scale", "scale act shift"),
    ],
)
def test_selections_follow_the_wires(user, command, clicked, expected):
    source = chain()
    source.graph.node.append(node("Neg", "b", "z", "side"))
    user.open(source)
    for label in clicked.split():
        user.click_node(label, Qt.KeyboardModifier.ControlModifier)
    from_menu(user, user.place(label), f"Select {command}")
    assert selected(user) == expected.split()


def test_the_inspector_edits_ports_and_the_header(user):
    user.open(chain())
    user.document.state.select(["k"])
    user.settle()
    user.click(user.button("Make an input"))
    user.document.state.select(["x"])
    user.type_into("Shape", "Nx3")
    user.type_into("Tensor name", "image")
    user.run_from_palette("edit metadata")
    QTest.keyClicks(QApplication.focusWidget(), "author")
    user.type_into("New metadata value", "lab")
    user.type_into("Version of ai.onnx", "14")
    user.editor("Move k up").click()
    user.settle()
    user.editor("Model's doc string").setFocus()
    QTest.keyClicks(QApplication.focusWidget(), "Scales.")
    user.press("Ctrl+S")
    saved = onnx.load(user.folder / "model.onnx")
    assert [item.name for item in saved.graph.input] == ["k", "image"]
    assert saved.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "N"
    assert (saved.metadata_props[0].value, saved.opset_import[0].version) == ("lab", 14)
    assert saved.doc_string == "Scales."


def test_a_shared_constant_is_edited_in_the_table_and_replaced_from_a_file(user):
    user.open(chain())
    user.click_node("shift")
    user.run_from_palette("tensors panel")
    panel = user.window.docks.panels["Tensors"]
    user.click(panel.switches["Table"])
    table = panel.views["Table"]

    def type_value(column, text):
        QTest.mouseDClick(
            table.cells.viewport(), LEFT, PLAIN, table.cells.area_of((column,)).center()
        )
        user.type_into(table.cells.field, text)

    type_value(1, "5")
    assert result(user) == [[1, 15, 3]] and selected(user) == ["shift"]
    table.users.setCurrentText("Only shift")
    type_value(0, "-7")
    assert result(user) == [[-7, 15, 3]] and panel.subject.name == "k_1"
    type_value(0, "many")
    assert "not a number" in user.window.toast.text()
    user.click(user.button("Replace…"))
    answer(user, File=str(user.folder / "new.npy"))
    assert "cannot be read" in user.dialog.refusal.text()
    np.save(user.folder / "new.npy", np.array([0.5, 0, 0]))
    answer(user)
    assert result(user) == [[0.5, 10, 0]]
    assert numpy_helper.to_array(proto(user).graph.initializer[1]).dtype == np.float32


def test_keys_are_unique_and_controls_have_names(user):
    user.open(chain())
    actions = user.window.commands.actions.values()
    keys = Counter(key.toString() for action in actions for key in action.shortcuts())
    assert max(keys.values()) == 1

    def unnamed(parent):
        kinds = (QLineEdit, QComboBox, QPlainTextEdit, QAbstractButton)
        controls = [w for kind in kinds for w in parent.findChildren(kind) if w.isVisible()]
        assert controls
        labelled = [w for w in controls if isinstance(w, QAbstractButton) and w.text()]
        inner = [w for w in controls if isinstance(w.parent(), QLineEdit)]
        return [w for w in controls if not w.accessibleName() and w not in labelled + inner]

    for selection in ([], ["x"], ["k"], [user.node("act").id]):
        user.document.state.select(selection)
        user.settle()
        assert not unnamed(user.window.docks.panels["Inspector"])
    for command in ("add node", "connect", "make a constant", "add graph input"):
        user.run_from_palette(command)
        assert not unnamed(user.dialog)
        user.dialog.reject()


def long_call():
    source = calling()
    call = source.graph.node[0]
    call.name, call.op_type = "first", "WIDE_WINDOW_MAXIMUM_WITH_MASK"
    source.functions[0].name = call.op_type
    return source


@pytest.mark.parametrize("source", [dense_pair({"mem_mode": "internal_embedded"}), long_call()])
def test_the_inspector_fits_its_narrowest_width(user, source):
    user.open(source)
    inspector = user.window.docks.panels["Inspector"]
    for selection in ([], ["x"], [user.node("first").id]):
        user.document.state.select(selection)
        user.settle()
        area = inspector.findChild(QScrollArea)
        room = inspector.minimumWidth() - area.verticalScrollBar().sizeHint().width()
        assert area.widget().minimumSizeHint().width() <= room


def test_the_row_for_new_metadata_starts_afresh_and_a_name_being_typed_is_saved(user):
    path = user.open(chain())
    user.run_from_palette("edit metadata")
    QTest.keyClicks(QApplication.focusWidget(), "author")
    user.type_into("New metadata value", "lab")
    assert QApplication.focusWidget() is user.editor("New metadata key")
    assert user.editor("New metadata key").text() == user.editor("New metadata value").text() == ""
    user.type_into("Graph name", "scaler")
    user.click_node("act")
    user.press("F2")
    QTest.keyClicks(QApplication.focusWidget(), "clip")
    user.press("Ctrl+S")
    saved = onnx.load(path).graph
    assert (saved.name, saved.node[1].name) == ("scaler", "clip")
