"""Dragged cards and collapsed groups in the real window."""

import json

import pytest
from PySide6.QtCore import QPoint, QPointF

from stitchboard.app.features.toolbar import ToolbarFeature
from stitchboard.views.canvas.geometry import box_rect
from stitchboard.views.diagram.arrangement import arrangement_path
from support.builders import model, node
from support.canvas import chain, selected, titles


def scoped():
    names = [
        "/net/stem/a",
        "/net/stem/b",
        *(f"/net/layer.{n}/{p}" for n in (0, 1) for p in ("in/a", "in/b", "c")),
    ]
    nodes = [node("Relu", f"t{n}", f"t{n + 1}", name) for n, name in enumerate(names)]
    return model(nodes, {"t0": [1]}, {"t8": [1]})


ODD_GRAPHS = {"": {"down": {"node:act": [float("nan"), 1], "in": 3}, "collapsed": 4}}
ODD_LAYOUT = json.dumps({"format": "stitchboard-layout", "version": 1, "graphs": ODD_GRAPHS})


def reopen(user, path):
    user.press("Ctrl+W")
    user.open(path)


def test_dragged_positions_survive_edits_and_reopening_until_tidied(user):
    path = user.open(chain())
    tidy = user.place("shift") - user.place("act")
    user.drag(user.place("shift"), user.place("shift") + QPoint(190, -20))
    assert path.read_bytes() == chain().SerializeToString()
    place = user.place("shift")
    user.click_node("scale")
    user.press("B")
    assert user.place("shift") == place
    user.click_node("shift")
    user.type_into("Node name", "last")
    user.press("Ctrl+S")
    reopen(user, path)
    assert user.place("last") - user.place("act") == tidy + QPoint(190, -20)
    user.run_from_palette("tidy layout")
    reopen(user, path)
    assert user.place("last") - user.place("act") == tidy and not arrangement_path(path).exists()


@pytest.mark.parametrize("stored", ["", ODD_LAYOUT], ids=["empty", "odd"])
def test_a_damaged_layout_file_is_passed_over(user, stored):
    path = arrangement_path(user.folder / "model.onnx")
    path.parent.mkdir(parents=True)
    path.write_text(stored)
    user.open(chain())
    assert user.place("act").x() == user.place("scale").x()


def test_a_card_makes_way_for_one_that_is_dropped_on_it(user):
    user.open(chain())
    user.drag(user.place("scale"), user.place("shift"))
    scene = user.canvas.scene
    one, other = (box_rect(scene, scene.card_of[user.node(n).id]) for n in ("scale", "shift"))
    assert not one.intersects(other) and one.contains(
        user.canvas.camera.to_scene(QPointF(user.place("scale")))
    )


def test_groups_collapse_open_level_by_level_and_are_remembered(user):
    path = user.open(scoped())
    user.run_from_palette("show every node")
    user.run_from_palette("close all blocks")
    assert titles(user) == ["t0", "stem", "layer.0", "layer.1", "t8"]
    user.double_click_node("/net/layer.0/c")
    assert titles(user) == ["t0", "stem", "in", "Relu", "layer.1", "t8"]
    reopen(user, path)
    assert titles(user) == ["t0", "stem", "in", "Relu", "layer.1", "t8"]
    user.click(user.canvas, user.place("/net/stem/a"))
    assert selected(user) == ["/net/stem/a", "/net/stem/b"]
    user.press("B")
    assert titles(user) == ["t0", "in", "Relu", "layer.1", "t8"]
    user.type_into(user.window.feature(ToolbarFeature).find_bar.field, "layer.1/in/b")
    assert user.card("/net/layer.1/in/b").title == "Relu"
    user.canvas.setFocus()
    user.press("[")
    assert titles(user) == ["t0", "in", "Relu", "in", "Relu", "t8"]


def test_expand_opens_only_the_selected_group_and_expand_all_the_rest(user):
    user.open(scoped())
    everything, expand = titles(user), user.window.commands.actions["graph.expand"]
    user.run_from_palette("close all blocks")
    assert not expand.isEnabled()
    user.click(user.canvas, user.place("/net/stem/a"))
    user.press("]")
    assert titles(user) == ["t0", "Relu", "Relu", "layer.0", "layer.1", "t8"]
    assert not expand.isEnabled()
    user.run_from_palette("show every node")
    assert titles(user) == everything and not user.document.workspace.is_modified


def test_a_collapsed_group_hides_neither_the_selection_nor_new_nodes(user):
    user.open(scoped())
    user.click_node("/net/stem/b")
    user.press("[")
    assert selected(user) == ["/net/stem/a", "/net/stem/b"]
    user.press("D")
    assert "stem" not in titles(user)
    assert selected(user) == ["/net/stem/a_1", "/net/stem/b_1"]


def test_a_dragged_card_stays_by_its_neighbour_through_cut_and_paste(user):
    names = ["first", "second", "third", "fourth"]
    nodes = [node("Relu", f"t{n}", f"t{n + 1}", name) for n, name in enumerate(names)]
    user.open(model(nodes, {"t0": [1]}, {"t4": [1]}))
    user.canvas.fit()
    user.drag(user.place("first"), user.place("first") + QPoint(-190, 20))
    apart = user.place("third") - user.place("first")
    user.click_node("second")
    user.press("Ctrl+X")
    user.press("Ctrl+V")
    assert (user.place("third") - user.place("first") - apart).manhattanLength() <= 2
