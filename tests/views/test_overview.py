"""The overview in the real window: blocks, beads and focus, and editing among them."""

import json
from dataclasses import replace

import onnx
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import stitchboard
from stitchboard.views.canvas.brush import Brush
from stitchboard.views.canvas.export import export_picture
from stitchboard.views.canvas.geometry import as_rect, box_rect, frame_title_rect
from stitchboard.views.diagram.arrangement import arrangement_path
from stitchboard.views.diagram.cards import Form
from stitchboard.views.diagram.overlay import Measure
from stitchboard.views.widgets.theme import theme
from support import block_networks as networks
from support.builders import node
from support.canvas import selected, titles
from support.window_driver import LEFT, PLAIN

STAGES = ["Conv 3×3", "Bottleneck", "MaxPool", "Bottleneck", "MaxPool"]


def closed_resnet(user, *more_nodes):
    """Its stem is Conv0 and Relu1, its first block Conv2 to Relu8, and its first pool MaxPool44."""
    proto = networks.resnet()
    proto.graph.node.extend(more_nodes)
    path = user.open(proto)
    user.run_from_palette("close all blocks")
    return path


def frames(user):
    return [frame.title for frame in user.canvas.scene.outline.frames]


def is_whole(user):
    return user.canvas.visible_area.contains(as_rect(user.canvas.scene.bounds))


def port(user, label, is_output):
    tool = user.canvas.wire_tool
    ports = tool.ports(user.canvas.scene.card_of[user.node(label).id])
    return tool.place(next(p for p in ports if p.is_output == is_output)).toPoint()


def test_blocks_open_in_place_by_mouse_keys_and_zoom(user):
    closed_resnet(user)
    canvas, inspector = user.canvas, user.window.docks.panels["Inspector"]
    assert titles(user)[1:-1] == STAGES and is_whole(user)
    stem = user.place("Conv0")
    user.click(canvas, user.place("Conv2"))
    assert "Bottleneck ×6\nblock of 42 nodes" in user.text_of(inspector)
    user.double_click_node("Conv2")
    assert titles(user).count("Bottleneck") == 7 and frames(user) == ["Bottleneck ×6"]
    assert (user.place("Conv0") - stem).manhattanLength() <= 2
    user.click(canvas, user.place("Conv2"))
    user.press("Return")
    assert frames(user) == ["Bottleneck ×6", "Bottleneck"]
    assert "model.onnx\n›\nBottleneck ×6\n›\nBottleneck" in user.text_of(user.document.view)
    canvas.zoom_to(1)
    canvas.scroll_to(user.node("Conv2").id)
    at, phase = QPointF(user.place("Conv2")), Qt.ScrollPhase.NoScrollPhase
    held = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.ControlModifier, phase, False)
    for _ in range(2):
        QApplication.sendEvent(canvas, QWheelEvent(at, at, QPoint(), QPoint(0, 120), *held))
    user.settle()
    assert user.card("Conv2").title == "Conv"
    title = frame_title_rect(canvas.scene.frame_boxes[0]).topLeft() + QPointF(15, 10)
    QTest.mouseDClick(canvas, LEFT, PLAIN, canvas.camera.to_view(title).toPoint())
    user.settle()
    assert titles(user)[1:-1] == STAGES


def test_a_problem_shows_on_its_block_and_leads_into_it(user):
    proto = networks.resnet()
    proto.graph.node[11].attribute[0].ints[:] = [5, 5]  # its weights are 3×3
    user.open(proto)
    user.run_from_palette("close all blocks")
    state, faulty = user.document.state, user.node("Conv11").id
    problem = user.canvas.scene.problems[user.canvas.scene.card_of[faulty]]
    assert problem.node == faulty and user.card("Conv11").form is Form.BLOCK
    state.go_to_problem(problem)
    user.settle()
    assert user.card("Conv11").subtitle == "Conv11"
    assert user.canvas.rect().contains(user.place("Conv11"))


def test_wires_are_dragged_and_nodes_spliced_among_closed_blocks(user):
    closed_resnet(user, node("Tanh", "x", "spare", "spare"))
    user.canvas.zoom_to(0.9)
    user.drag(port(user, "MaxPool44", is_output=True), port(user, "spare", is_output=False))
    assert user.node("spare").inputs == ("MaxPool44_out",)
    assert titles(user).count("Bottleneck") == 2
    user.press("Ctrl+Z")
    pool = user.place("MaxPool44")
    wire = QPoint(pool.x(), port(user, "MaxPool44", is_output=False).y() - 12)
    user.drag(user.place("spare"), wire)
    assert user.node("spare").inputs == ("Relu43_out",)
    assert user.node("MaxPool44").inputs == ("spare",)


def test_a_closed_block_is_wired_by_its_ports_from_half_size_on(user):
    closed_resnet(user)
    user.canvas.zoom_to(0.5)
    user.drag(port(user, "Conv0", is_output=True), user.place("Conv45"))
    assert user.node("Conv45").inputs[0] == user.node("Add50").inputs[0] == "Relu1_out"
    assert user.card("Conv45").tag == "×9"
    user.press("Ctrl+Z")
    start = port(user, "Conv45", is_output=False)
    user.drag(start, start + QPoint(-200, 0))
    assert "MaxPool44_out" not in user.node("Conv45").inputs + user.node("Add50").inputs


def test_a_wire_that_is_dropped_on_a_block_with_several_inputs_opens_it(user):
    user.open(networks.transformer(3))
    user.run_from_palette("close all blocks")
    before = user.document.workspace.model
    user.drag(port(user, "Neg0", is_output=True), user.place("MatMul1"))
    assert frames(user) == ["Transformer layer ×3"] and user.document.workspace.model is before


def test_the_overview_is_fitted_again_and_clear_of_the_legend(user):
    user.open(networks.resnet((2, 3, 4, 5)))
    user.window.resize(1280, 720)
    canvas = user.canvas
    canvas.zoom_to(2)
    user.press("V")
    assert is_whole(user)

    def covered():
        corners = (user.canvas.camera.to_view(QPointF(*box[:2])) for box in canvas.scene.boxes)
        return any(canvas.legend.geometry().contains(corner.toPoint()) for corner in corners)

    unmoved = replace(canvas.camera)
    user.document.state.choose_measure(Measure.MACS)
    assert canvas.legend.isVisible() and is_whole(user) and not covered()
    canvas.camera = unmoved
    assert covered()


def test_open_blocks_stay_open_across_an_edit_and_its_undo(user):
    user.open(networks.resnet())
    before, said = (frames(user), titles(user)), []
    user.document.said.connect(said.append)
    nodes = user.document.workspace.model.graph.nodes
    user.document.state.select(node.id for node in nodes[3:44:7])  # a Relu of each bottleneck
    user.press("B")
    assert frames(user) == before[0] and user.canvas.scene.outline.frames[0].is_sample
    assert said == ["Done: Bypass 6 nodes, in every block of Bottleneck ×6."]
    user.press("Ctrl+Z")
    user.document.state.select([nodes[3].id])  # the first one then differs from the rest
    user.press("B")
    assert frames(user) == ["Bottleneck", "Bottleneck ×5", "Bottleneck ×9"]
    user.press("Ctrl+Z")
    assert (frames(user), titles(user)) == before


def test_a_dragged_block_stays_moved_at_other_levels_and_in_the_next_session(user):
    path = closed_resnet(user)
    user.drag(user.place("Conv0"), user.place("Conv0") + QPoint(250, 0))
    moved = 250 / user.canvas.camera.zoom

    def offset():
        scene = user.canvas.scene
        return box_rect(scene, 1).center().x() - box_rect(scene, 0).center().x()

    user.double_click_node("Conv2")
    assert round(offset() - moved) == 0
    user.press("Ctrl+W")
    user.open(path)
    assert round(offset() - moved) == 0


def test_deleting_a_closed_block_deletes_its_nodes_and_leaves_the_rest_closed(user):
    closed_resnet(user)
    user.click(user.canvas, user.place("Conv0"))
    user.press("Del")
    assert [n.name for n in user.document.workspace.model.graph.nodes[:1]] == ["Conv2"]
    user.press("Ctrl+Z")
    assert titles(user)[1:-1] == STAGES


def test_a_bead_is_selected_edited_dragged_and_switched_off(user):
    user.open(networks.buffered())
    assert [user.card(name).tag for name in ("fifo", "converter")] == ["depth 32", "8 → 32 bits"]
    user.click_node("fifo")
    user.type_into("depth", "64")
    assert user.card("fifo").tag == "depth 64"
    place = user.place("fifo")
    user.drag(place, place + QPoint(200, 0))
    assert user.place("fifo") == place + QPoint(200, 0)
    user.drag(port(user, "before", is_output=True), port(user, "after", is_output=False))
    assert user.node("after").inputs == ("a",)
    user.run_from_palette("converters as beads")
    assert user.card("fifo").form is Form.CARD


def test_a_folded_node_comes_out_when_it_is_gone_to(user):
    user.open(networks.quantised())
    assert user.card("Quant1").title == "MatMul"
    user.click_node("Quant1")
    assert user.card("Quant1").title == "Quant" and selected(user) == ["Quant1"]
    user.press("[")
    assert user.card("Quant1").title == "MatMul" and selected(user) == ["MatMul2"]


def test_places_that_the_first_release_stored_still_apply(user):
    path = arrangement_path(user.folder / "model.onnx")
    path.parent.mkdir(parents=True)
    graphs = {"": {"collapsed": [], "down": {"node:Conv11": [400.0, 1500.5]}, "right": {}}}
    path.write_text(json.dumps({"format": "stitchboard-layout", "version": 1, "graphs": graphs}))
    user.open(networks.resnet())

    def corner():
        return user.canvas.scene.boxes[user.canvas.scene.card_of[user.node("Conv11").id], :2]

    assert corner().tolist() == [400, 1500.5] and len(titles(user)) == 111
    user.press("V")
    assert frames(user) and is_whole(user)
    user.press("Shift+V")
    assert corner().tolist() == [400, 1500.5]


def test_the_outline_is_a_tree_of_the_blocks(user):
    closed_resnet(user)
    outline = user.window.docks.panels["Outline"]
    rows = outline.rows

    def listed():
        return [rows.describe(row)[0] for row in range(len(outline.entries))]

    assert listed() == ["Conv 3×3", "Bottleneck ×6", "MaxPool44", "Bottleneck ×9", "MaxPool108"]
    first = rows.visualRect(rows.model().index(0, 0))
    user.click(rows.viewport(), first.center())
    assert selected(user) == ["Conv0", "Relu1"]
    user.click(rows.viewport(), QPoint(12, first.center().y()))
    assert listed()[:3] == ["Conv 3×3", "Conv0", "Relu1"] and not frames(user)
    user.click_node("Conv11")
    assert [listed()[row] for row in rows.chosen()] == ["Conv11"]


def test_a_focus_is_stepped_moved_and_left(user):
    closed_resnet(user)
    user.click_node("MaxPool44")
    before = titles(user)

    def shown():
        return [card.subtitle for card in user.canvas.scene.cards if isinstance(card.item, int)]

    user.press("Shift+F")
    assert shown() == ["Relu43", "MaxPool44", "Conv45", "Add50"] and is_whole(user)
    user.press(".")
    assert set(shown()) >= {"Add42", "Relu46", "Relu51"} and "Focus: 2 steps" in user.text_of(
        user.window
    )
    user.press(",")
    user.click_node("Conv0")
    assert shown() == ["Conv0", "Relu1"]
    user.click(user.button("Leave the focus (Shift+F)"))
    assert titles(user) == before


def test_changes_are_counted_on_closed_blocks_which_open(user):
    closed_resnet(user)
    user.click(user.canvas, user.place("Conv2"))
    user.press("Del")
    user.run_from_palette("this step's changes")
    changes = user.dialog.changes
    user.qtbot.waitUntil(lambda: changes.graph.currentWidget() is changes.view, timeout=60_000)
    canvas = changes.view.canvas
    canvas.navigation.close_all()
    number = next(n for n, card in enumerate(canvas.scene.cards) if card.tag == "×6")
    stage = canvas.scene.cards[number]
    assert canvas.scene.overlaid(changes.view.state.overlay).texts[stage.item] == "42 removed"
    at = canvas.camera.to_view(box_rect(canvas.scene, number).center()).toPoint()
    QTest.mouseDClick(canvas, LEFT, PLAIN, at)
    assert [frame.title for frame in canvas.scene.outline.frames] == ["Bottleneck ×6"]
    user.dialog.close()


def test_the_view_is_fitted_again_after_a_pass_that_remakes_the_graph(user):
    user.open(networks.resnet())
    user.click_node("Conv11")
    assert not is_whole(user)
    user.document.state.select(n.id for n in user.document.workspace.model.graph.nodes[2:])
    user.run_from_palette("wrap into a partition")
    assert len(titles(user)) == 5 and is_whole(user)


def test_the_first_view_stays_whole_and_labelled_in_a_smaller_window(user, monkeypatch):
    user.open(networks.quantised())
    user.window.resize(1280, 720)
    user.settle()
    assert is_whole(user)
    written = []
    monkeypatch.setattr(Brush, "_write", lambda _, area, text, *rest, **more: written.append(text))
    user.canvas.zoom_to(0.32)
    user.canvas.repaint()
    assert {"x", "Reshape7_out", "MatMul"} <= set(written)


def test_exports_draw_the_level_that_is_asked_for(user, cli, tmp_path):
    path = closed_resnet(user)
    export_picture(user.canvas.scene, theme(), None, tmp_path / "window.svg")
    assert cli("render", path, "-o", tmp_path / "all.svg")[0] == 0
    assert cli("render", path, "-o", tmp_path / "command.svg", "--overview")[0] == 0
    stitchboard.open(onnx.load(path)).render(tmp_path / "python.svg", overview=True)
    window, every, command, python = (
        (tmp_path / f"{name}.svg").read_text() for name in ("window", "all", "command", "python")
    )
    assert "×6" in window and "Conv11" not in window
    assert "Conv11" in every and "Bottleneck" not in every
    assert "Bottleneck ×6" in command and python == command
