"""A dialog applies what it previews, and the palette runs what was meant, with real keys."""

from dataclasses import dataclass

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog

from stitchboard.app.features.passes import PassesFeature
from stitchboard.model.design_target import stored_target
from stitchboard.model.support.errors import ToolError
from stitchboard.passes.core.contract import Pass
from stitchboard.passes.registry import PASSES
from stitchboard.views.dialogs.palette import matching
from stitchboard.views.widgets.target import ClockBox, PartBox
from support.builders import dense_pair, model, node

TAB, ENTER = Qt.Key.Key_Tab, Qt.Key.Key_Return


def keys(*pressed):
    """Each goes where the focus is by then."""
    for item in pressed:
        for key in item if isinstance(item, str) else [item]:
            QTest.keyClick(QApplication.focusWidget(), key)


def opened(user, command):
    user.run_from_palette(command)
    dialog = user.dialog
    dialog.activateWindow()
    user.qtbot.waitUntil(dialog.isActiveWindow)
    return dialog


def retype(box, text):
    box.setFocus()
    QTest.keyClick(box, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    keys(Qt.Key.Key_Delete, text)


def steps(user):
    user.settle()
    return user.document.state.history.steps[1:]


def has_dialog(user):
    user.settle()
    return any(item.isVisible() for item in user.window.findChildren(QDialog))


def negation():
    return model([node("Neg", "x", "y", "neg")], {"x": [1, 4]}, {"y": [1, 4]})


@pytest.fixture
def fold(user):
    user.open(dense_pair())
    dialog = opened(user, "fold")
    user.choose_board()
    return dialog


def test_a_refusal_gets_room_and_goes_once_the_field_is_edited(user):
    user.open(negation())
    dialog = opened(user, "evaluate accuracy")
    field_height = dialog.data.height()
    keys("/no such folder" * 12, ENTER)
    user.settle()
    refusal = dialog.refusal
    assert refusal.height() >= refusal.heightForWidth(refusal.width()) > field_height
    assert dialog.data.height() == field_height
    keys("x")
    assert not refusal.isVisible()
    dialog.reject()


def test_an_error_with_advice_reads_as_sentences(user):
    user.open(negation())
    dialog = opened(user, "preview name nodes")
    dialog.refuse(ToolError("It was not found.", "Install it."))
    assert dialog.explanation.text().endswith("It was not found. Install it.")
    dialog.reject()


@pytest.mark.parametrize("tabs", [0, 1, 2])
def test_fold_keeps_its_choice_when_enter_comes_from_another_field(user, fold, tabs):
    choice = user.button("The cheapest within", fold)
    user.click(choice, choice.rect().topLeft() + choice.rect().center() / 4)
    keys("24", *[TAB] * tabs, ENTER)
    user.qtbot.waitUntil(lambda: bool(steps(user)))
    options = steps(user)[0].edit.options
    assert options["target_cycles"] == 24 and "share" not in options
    assert max(user.document.state.graph_analysis.cycles.values()) == 24


def test_typing_an_amount_chooses_it_even_if_it_is_the_same(user, fold):
    retype(fold.amounts["target_cycles"], "24")
    keys(TAB, "70")
    assert fold.aims.checkedButton().text() == "The fastest that fits in"


def test_a_quick_enter_does_not_close_fold_on_an_impossible_target(user, fold):
    retype(fold.amounts["target_fps"], "9000000000")
    keys(ENTER)
    assert not steps(user) and user.dialog is fold and not fold.go.isEnabled()


@pytest.mark.parametrize(("kind", "text"), [(ClockBox, "5"), (PartBox, "Pynq-Z2"), (PartBox, "no")])
def test_the_enter_that_sets_the_target_only_previews(user, fold, kind, text):
    retype(fold.findChild(kind), text)
    keys(ENTER)
    assert not steps(user) and user.dialog is fold
    user.qtbot.waitUntil(lambda: "frames/s" in fold.outcome.text())
    keys(ENTER)
    options = steps(user)[0].edit.options
    assert options["clock_ns"] == (5 if kind is ClockBox else 10)
    assert options["part"] == ("Pynq-Z2" if text == "Pynq-Z2" else "ZCU104")


@pytest.mark.parametrize("is_accepted", [False, True])
def test_the_target_that_is_chosen_in_fold_stays_only_if_it_folds(user, fold, is_accepted):
    target = user.window.target
    for kind, text in ((ClockBox, "5"), (PartBox, "Pynq-Z2")):
        retype(fold.findChild(kind), text)
        keys(ENTER)
    target.choose_layers("builtin")
    user.qtbot.waitUntil(lambda: "frames/s" in fold.outcome.text())
    user.click(user.button("Fold" if is_accepted else "Cancel", fold))
    assert not has_dialog(user) and len(steps(user)) == is_accepted
    stored = stored_target(user.document.workspace.model)
    assert "nothing to change" not in user.window.toast.text()
    chosen = ("Pynq-Z2", 5, "builtin")
    assert (stored.board, stored.clock_ns, stored.layers) == (
        chosen if is_accepted else (None,) * 3
    )
    shown = (target.part.title, target.clock_ns, target.layers)
    assert shown == (chosen if is_accepted else ("ZCU104", 10, "finn"))
    user.open(negation(), "other.onnx")
    assert target.part.title == shown[0]


def test_enter_on_an_emptied_number_does_not_use_an_older_one(user):
    user.open(negation())
    dialog = opened(user, "run")
    retype(dialog.seed, "")
    keys(ENTER)
    assert has_dialog(user) and user.document.state.run is None
    assert "Seed: give a number from 0" in dialog.refusal.text()


@pytest.mark.parametrize("command", ["fold", "preview name nodes"])
def test_enter_on_cancel_cancels(user, command):
    user.open(dense_pair())
    cancel = user.button("Cancel", opened(user, command))
    for _ in range(20):
        if not cancel.hasFocus():
            keys(TAB)
    assert cancel.hasFocus()
    keys(ENTER)
    assert not has_dialog(user) and not steps(user)


def test_a_test_result_goes_when_the_tools_path_changes(user):
    dialog = opened(user, "tools")
    dialog.show_result("Vivado", "Vivado 2023.2", "success")
    keys("/elsewhere")
    assert "2023.2" not in user.text_of(dialog)


def test_the_palette_ranks_names_then_titles_then_aliases_and_descriptions(user):
    user.open(negation())
    entries = user.window.commands.entries()
    for name in filter(None, (entry.name for entry in entries)):
        assert matching(entries, name)[0].name == name
    found = [entry.name for entry in matching(entries, "batch")]
    assert found[0] == "set-batch-size" and "streamline" in found
    assert [entry.name for entry in matching(entries, "preprocessing")] == ["merge-input-scaling"]


def test_options_that_matter_show_first_and_safe_defaults_run_at_once(user):
    user.open(negation())
    for query, title in [
        ("batch", "Set batch size"),
        ("input scaling", "Merge input scaling"),
        ("topk", "Append TopK"),
        ("auto-fold", "Fold automatically"),
    ]:
        dialog = opened(user, query)
        assert dialog.windowTitle() == title and not steps(user)
        dialog.reject()
    user.run_from_palette("name nodes")
    assert [step.title for step in steps(user)] == ["Name nodes"]
    opened(user, "merge-input-scaling")
    keys(TAB, "2", ENTER)
    assert steps(user)[1].edit.options == {"divisor": "2"} and not has_dialog(user)


@dataclass(frozen=True)
class Spoil(Pass):
    """Changes the outputs."""

    name, title, group = "spoil", "Spoil", "Clean up"
    verifies_by_default = True

    def run(self, context):
        graph = context.model.graph
        context.editor.graph(graph).update_node(graph.nodes[0].id, op_type="Abs")


@pytest.fixture
def spoiling(user, monkeypatch):
    monkeypatch.setitem(PASSES, "spoil", Spoil)
    user.open(negation())
    return user.window.feature(PassesFeature)


def test_a_refusal_by_the_check_offers_to_apply_without_it(user, spoiling):
    def answer():
        if box := QApplication.activeModalWidget():
            said.extend((box.text(), box.buttons()[0].text()))
            timer.stop()
            box.buttons()[0].click()

    said, timer = [], QTimer(interval=10)
    timer.timeout.connect(answer)
    timer.start()
    spoiling.apply(user.document, "spoil")
    assert len(steps(user)) == 1 and user.node("neg").op_type == "Abs"
    assert "changes the output y" in said[0] and said[1] == "Apply without verifying"


def test_a_quick_enter_waits_for_a_preview_that_the_check_refuses(user, spoiling):
    spoiling.ask(user.document, "spoil")
    dialog = user.dialog
    QTest.keyClick(dialog, ENTER)
    assert not steps(user) and user.dialog is dialog
    user.click(user.button("Apply without verifying", dialog))
    assert user.node("neg").op_type == "Abs" and not has_dialog(user)
