"""The window builds for no board that the user has not chosen."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from stitchboard.model.design_target import stored_target
from stitchboard.model.ir.edits import RunPass
from support.builders import dense_pair
from support.projects import trained


def run(user, command):
    user.window.commands.run(command)
    user.settle()
    return user.dialog


def stored(user):
    return stored_target(user.document.workspace.model)


def store(user, **options):
    user.document.edit(RunPass("set-target", options))
    user.settle()


def test_no_dialog_goes_on_without_a_board(user, tmp_path):
    user.open(dense_pair())
    commands = (
        "passes.specialize", "passes.preview-specialize", "passes.auto-fold", "hardware.compile",
        "hardware.fold", "hardware.synthesise", "hardware.export_finn", "hardware.stitch",
        "hardware.deploy",
    )  # fmt: skip
    for command in commands:
        dialog = run(user, command)
        assert dialog.part.currentText() == "", command
        user.click(getattr(dialog, "go", None) or dialog.export_button)
        assert dialog.isVisible(), command
        dialog.reject()
    assert run(user, "passes.set-target").editors["part"].text() == ""
    user.dialog.reject()
    assert not user.document.workspace.is_modified and not list(tmp_path.glob("model_*"))


@pytest.mark.parametrize("board", ["KV260", "ZCU104"])  # the second is the window's usual one
def test_specialise_asks_once_and_the_design_remembers(user, board):
    user.open(trained(0))
    user.document.edit(RunPass("lower"))
    user.settle()
    dialog = run(user, "passes.specialize")
    user.choose_board(board)
    user.click(dialog.go)
    assert f"for {board}" in user.document.state.history.steps[-1].notes[0]
    assert run(user, "hardware.stitch").part.currentText() == stored(user).board == board
    user.dialog.reject()


def test_choosing_a_clock_chooses_no_board(user):
    user.open(dense_pair())
    user.window.target.choose_clock(5)
    user.settle()
    assert (stored(user).part, stored(user).clock_ns) == (None, 5)


def test_a_typed_option_counts_though_it_is_the_default_and_the_design_has_another(user):
    user.open(dense_pair())
    store(user, part="KV260", clock_ns=5, target_fps=1000, layers="builtin")
    dialog = run(user, "passes.auto-fold")
    assert dialog.editors["layers"].currentText() == "builtin"
    dialog.editors["part"].setText("ZCU104")
    dialog.editors["clock_ns"].setText("10.0")
    user.click(dialog.apply_button)
    assert (stored(user).board, stored(user).clock_ns) == ("ZCU104", 10)


@pytest.mark.parametrize("box", ["part", "clock"])
def test_a_click_after_a_mistyped_target_exports_nothing_for_the_old_one(user, tmp_path, box):
    user.open(dense_pair())
    store(user, part="KV260")
    dialog = run(user, "hardware.export_finn")
    user.qtbot.waitUntil(dialog.isActiveWindow)
    field = getattr(dialog, box)
    field.setFocus()
    QTest.keyClick(field, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(field, "9999")
    user.click(dialog.go)
    assert dialog.refusal.isVisible() and not (tmp_path / "model_finn").exists()
    dialog.reject()
