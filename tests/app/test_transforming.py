import json
import shutil

import onnx
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from support.builders import ROOT, model, node

STALE_TFLITE = ROOT / "tests" / "data" / "tflite" / "cnn_int16x8.tflite"


def foldable(opset=13):
    nodes = [node("Neg", "w", "a", "one"), node("Neg", "w", "b", "two")]
    nodes += [node("Identity", "x", "i", "same"), node("Sum", "i a b", "y", "sum")]
    return model(nodes, {"x": [1, 2]}, {"y": [1, 2]}, {"w": [1, 2]}, opset=opset)


def previewed(user):
    changes = user.dialog.changes
    user.qtbot.waitUntil(lambda: changes.graph.currentWidget() is changes.view, timeout=60_000)
    user.settle()  # it goes to the first change a turn later
    state = changes.view.state
    return {card.subtitle: state.overlay.texts.get(card.item) for card in state.scene.cards}


def test_a_preview_shows_what_history_shows_afterwards(user):
    user.open(foldable())
    user.click_node("two")
    user.run_from_palette("preview fold constants")
    assert previewed(user)["one"] == "removed"
    user.dialog.selected_only.click()
    expected = {
        "input": None,
        "output": None,
        "one": None,
        "two": "removed",
        "same": None,
        "sum": "changed",
    }
    assert previewed(user) == expected
    assert not user.document.workspace.is_modified
    user.click(user.dialog.apply_button)
    user.run_from_palette("this step's changes")
    assert previewed(user) == expected
    assert "1 node removed, 1 node changed" in user.text_of(user.dialog)
    user.dialog.close()


def test_options_are_explained_as_they_are_typed_and_a_refusal_offers_the_way_out(user):
    user.open(foldable(opset=9))
    user.run_from_palette("quantize-input")
    dialog = user.dialog
    QTest.keyClicks(dialog.editors["min"], "-1")
    QTest.keyClicks(dialog.editors["max"], "1")

    def ways_out():  # a new button shows only on the event loop's next turn
        buttons = dialog.findChildren(type(dialog.dismiss))
        return [b for b in buttons if "opset" in b.text() and b.isVisible()]

    user.qtbot.waitUntil(lambda: bool(ways_out()), timeout=60_000)
    assert "opset" in dialog.explanation.text() and not dialog.apply_button.isEnabled()
    user.click(ways_out()[0])
    assert "128" in dialog.explanation.text()
    assert "added" in previewed(user).values()
    user.click(dialog.apply_button)
    assert user.document.state.graph_analysis.tensor("x").type.element_text == "uint8"


def test_the_verify_switch_and_copying_the_history(user):
    user.open(foldable())
    user.run_from_palette("verify outputs")
    user.run_from_palette("remove-identity")
    assert (
        user.window.docks.panels["Passes"].verify.isChecked()
        and "Verified" in user.window.toast.text()
    )
    user.run_from_palette("history as python")
    assert "doc.apply('remove-identity')" in QApplication.clipboard().text()


def test_the_switch_that_stops_folding_at_a_cast(user):
    nodes = [node("Cast", "w", "c", "cast", to=onnx.TensorProto.FLOAT), node("Add", "x c", "y")]
    user.open(model(nodes, {"x": [2]}, {"y": [2]}, {"w": [1, 2]}))
    user.click_node("cast")
    user.button("Stop propagation").click()
    user.run_from_palette("fold-constants")
    assert user.node("cast").metadata


def test_the_palette_stops_and_allows_propagation(user):
    user.open(model([node("Cast", "x", "y", "cast", to=1)], {"x": [2]}, {"y": [2]}))
    user.click_node("cast")
    for is_stopped in (True, False):
        user.run_from_palette("allow propagation")
        assert bool(user.node("cast").metadata) == is_stopped


def test_a_tflite_file_is_read_only_but_its_versions_update(user, tmp_path, cli):
    path = shutil.copyfile(STALE_TFLITE, tmp_path / "m.tflite")
    user.open(path)
    shown = user.text_of(user.window.docks.panels["Inspector"])
    assert "read-only" in shown and "custom op" not in shown and "no products" not in shown
    assert {item.code for item in user.window.docks.panels["Problems"].problems} == {
        "tflite.version"
    }
    assert not user.window.commands.actions["passes.sort"].isEnabled()
    user.run_from_palette("versions panel")
    user.click(user.window.docks.panels["Versions"].update_button)
    user.press("Ctrl+S")
    assert (
        not user.window.docks.panels["Versions"].update_button.isEnabled()
        and not user.window.docks.panels["Problems"].problems
    )
    assert cli("versions", STALE_TFLITE, "-o", tmp_path / "o.tflite")[0] == 0
    assert path.read_bytes() == (tmp_path / "o.tflite").read_bytes()
    assert json.loads(cli("versions", path, "--json")[1])["min_runtime_version"] == "2.15.0"
    user.press("Ctrl+Z")
    user.press("Ctrl+S")
    assert path.read_bytes() == STALE_TFLITE.read_bytes()
    assert "read-only" in cli("apply", path, "-o", tmp_path / "x.onnx", "sort")[2]
