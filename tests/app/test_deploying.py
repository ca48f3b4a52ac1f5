"""Deploying in the real window, against the stand-in Vivado."""

import pytest
from PySide6.QtTest import QTest

from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.model.design_target import stored_target
from stitchboard.model.storage.tool_settings import ToolSettings, write_tool_settings
from stitchboard.model.support.task import TaskState
from stitchboard.passes.stitching import vivado
from support.builders import dense_pair
from support.deployment import bitfile_in
from support.simulation import dense_chain, needs_verilator
from support.stitching import VIVADO, misbehave, needs_tcl
from support.window_driver import LEFT

pytestmark = needs_tcl


def checked(user):
    dialog = user.dialog
    user.qtbot.waitUntil(lambda: dialog.verdict.text() != "Checking…", timeout=30_000)
    user.settle()
    return dialog


def finished(user, button):
    QTest.mouseClick(button, LEFT)
    task = user.window.feature(TaskListFeature).panel.chosen
    user.qtbot.waitUntil(lambda: task.state is not TaskState.RUNNING, timeout=300_000)
    user.settle()
    return task


@pytest.fixture
def stitched(user):
    """A model whose strip offers Deploy, in a window that has a Vivado."""
    write_tool_settings(ToolSettings(vivado=str(VIVADO)))
    proto = dense_pair()
    proto.metadata_props.add(key="vivado_stitch_proj", value="project")
    user.open(proto)
    strip = user.document.view.flow
    user.qtbot.waitUntil(lambda: strip.standing is not None)
    QTest.mouseClick(strip._next, LEFT)
    user.type_into(checked(user).part.lineEdit(), "ZCU104")
    checked(user).proof.setChecked(False)
    return strip


def test_the_strips_last_step_builds_a_bitfile(user, stitched, tmp_path):
    task = finished(user, checked(user).start_button)
    assert task.state is TaskState.DONE and task.has_warning and "Not proven" in task.outcome
    assert bitfile_in(tmp_path / "model_deployed").is_file() and "for ZCU104" in task.outcome
    assert stitched._stages.accessibleName() == "Stage 7 of 7: Deployed"
    task.offers["Reports"]()
    assert [line.cells[0] for line in user.dialog.table.lines] == ["first", "second"]
    user.dialog.reject()


def test_the_strip_says_why_a_written_folder_is_not_deployed(user, stitched):
    finished(user, checked(user).export_button)
    assert stitched._stages.accessibleName() == "Stage 6 of 7: Stitched"
    assert "Folder written, no bitfile" in user.text_of(stitched.findings)


@pytest.mark.parametrize("board", ["ZCU104", "KV260"])  # the first is the window's own
def test_a_design_is_asked_once_for_a_board_that_can_run_it(user, board):
    user.open(dense_pair())
    user.press("Ctrl+Shift+B")
    dialog = checked(user)
    listed = set(map(dialog.part.itemText, range(dialog.part.count())))
    assert board in listed and not listed & {"U250", "VCK190"}
    user.type_into(dialog.part.lineEdit(), "no board")
    assert "no board" in checked(user).verdict.text() and dialog.part.currentText() == ""
    assert not (dialog.start_button.isEnabled() or dialog.export_button.isEnabled())
    user.type_into(dialog.part.lineEdit(), board)
    assert checked(user).export_button.isEnabled()
    assert stored_target(user.document.workspace.model).board == board
    dialog.reject()
    user.press("Ctrl+Shift+B")
    assert checked(user).part.currentText() == board
    user.dialog.reject()


def test_missed_timing_fails_the_task_on_its_layer(user, stitched, monkeypatch):
    misbehave(monkeypatch, "open_run", "set ::S(wns) -1.5; set ::S(worst) layers/u3_second")
    task = finished(user, checked(user).start_button)
    assert task.state is TaskState.FAILED and task.node == user.node("second").id
    assert "The worst path is in second" in task.outcome and "Reports" in task.offers
    assert "Stitched" in stitched._stages.accessibleName()


@needs_verilator
def test_without_vivado_the_design_is_proven_and_written(user, tmp_path, monkeypatch):
    monkeypatch.setattr(vivado, "_candidates", lambda: iter(()))
    user.open(dense_chain()[0])
    user.press("Ctrl+Shift+B")
    dialog = checked(user)
    user.type_into(dialog.part.lineEdit(), "U250")
    assert not checked(user).start_button.isEnabled() and "1 obstacle" in dialog.verdict.text()
    user.type_into(dialog.part.lineEdit(), "Pynq-Z2")
    task = finished(user, checked(user).start_button)
    assert (
        task.outcome.startswith("Proven, with 8,333,333 frames/s")
        and "vivado -mode batch" in task.advice
    )
    assert (tmp_path / "model_deployed/rtl/accelerator.v").is_file()
