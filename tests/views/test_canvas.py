from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication

from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.views.canvas.geometry import box_rect
from stitchboard.views.diagram.cards import CardKind
from support.builders import branching, calling, dense_pair, model, node


def long_model():
    chain = [node("Relu", f"t{n}", f"t{n + 1}", f"n{n}") for n in range(60)]
    return model([*chain, node("Add", "t60 t0", "y", "far")], {"t0": [1]}, {"y": [1]})


def test_dragging_moves_a_node_or_the_view_and_an_edit_moves_neither(user):
    user.open(dense_pair())
    first, second = user.place("first"), user.place("second")
    user.drag(first, first + QPoint(120, 10))
    assert (user.place("first"), user.place("second")) == (first + QPoint(120, 10), second)
    user.drag(QPoint(10, 10), QPoint(40, 30))
    user.run_from_palette("name-tensors")
    assert user.place("first") == first + QPoint(150, 30)
    user.run_from_palette("tidy layout")
    assert user.place("second") - user.place("first") == second - first


def test_a_rubber_band_selects_nodes_and_a_wire_its_tensor(user):
    user.open(dense_pair())
    start, end = user.place("first") - QPoint(150, 0), user.place("second")
    user.drag(start, end, Qt.KeyboardModifier.ShiftModifier)
    assert user.document.state.selection == (user.node("first").id, user.node("second").id)
    user.click(user.canvas, (user.place("first") + user.place("second")) / 2)
    assert user.document.state.selection == ("a",)


def test_a_stub_jumps_to_its_other_end(user):
    user.open(long_model())
    user.run_from_palette("show every node")
    user.canvas.zoom_to(1)
    user.canvas.scroll_to("t0")
    scene = user.canvas.scene
    stub = next(
        n for n, c in enumerate(scene.cards) if c.kind is CardKind.STUB and c.title == "to far"
    )
    user.click(user.canvas, user.canvas.camera.to_view(box_rect(scene, stub).center()).toPoint())
    assert user.document.state.selection == (user.node("far").id,)
    assert user.canvas.rect().contains(user.place("far"))


def test_fit_find_and_direction(user):
    user.open(long_model())
    user.run_from_palette("show every node")
    assert not user.canvas.rect().contains(user.place("far"))
    user.press("F")
    assert all(user.canvas.rect().contains(user.place(name)) for name in ("n0", "far"))
    user.type_into(user.window.feature(ToolbarFeature).find_bar.field, "n4")
    assert user.window.feature(ToolbarFeature).find_bar.count.text() == "1 of 11"
    user.press("F3")
    assert user.document.state.selection == (user.node("n40").id,)
    user.run_from_palette("left to right")
    step = user.place("n41") - user.place("n40")
    assert step.x() > 0 and step.y() == 0


def test_bodies_and_functions_are_entered_and_left(user):
    user.open(branching())
    user.double_click_node("choose")
    QApplication.activePopupWidget().actions()[1].trigger()
    QApplication.activePopupWidget().close()
    user.settle()
    assert [card.title for card in user.canvas.scene.cards] == ["r", "Add", "then_branch_out"]
    assert "choose · then_branch" in user.text_of(user.document.view)
    user.press("Alt+Up")
    assert user.document.state.selection == (user.node("choose").id,)
    user.open(calling(), "other.onnx")
    user.double_click_node("one")
    assert user.canvas.scene.cards[1].lines == (("alpha", "@slope"),)
