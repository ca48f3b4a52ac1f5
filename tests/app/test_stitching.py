"""Stitching in the real window, against the stand-in Vivado."""

import sys

import onnx
import psutil
import pytest
from PySide6.QtCore import QPoint, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.model.design_target import TARGET_KEY
from stitchboard.model.ir.edits import RenameNode
from stitchboard.model.parts import find_part
from stitchboard.model.storage.tool_settings import (
    ToolSettings,
    read_tool_settings,
    write_tool_settings,
)
from stitchboard.model.support.log import Level
from stitchboard.model.support.task import TaskState
from support.builders import LAYERS, model, node
from support.stitching import VIVADO, Build, metadata_of, misbehave, needs_tcl, recorded
from support.window_driver import LEFT, PLAIN

pytestmark = needs_tcl
WAIT = (
    "puts {WARNING: [Test 1-1] waiting at /MVAU_hls_0/out_V};"
    "while {![file exists ../../go]} {after 20}"
)


@pytest.fixture
def build(user, tmp_path):
    made = Build(tmp_path)
    write_tool_settings(ToolSettings(vivado=str(VIVADO), finn_root=str(made.finn)))
    made.output = tmp_path / "model_stitched"
    return made


def checked(user):
    dialog = user.dialog
    user.qtbot.waitUntil(lambda: dialog.verdict.text() != "Checking…", timeout=30_000)
    user.settle()
    return dialog


def ask(user):
    user.press("Ctrl+B")
    if user.dialog.part.is_asking:
        user.choose_board()
        user.document.workspace.saved = user.document.workspace.model  # as if it had come with one
    return checked(user)


def start(user):
    """Returns while the task runs."""
    QTest.mouseClick(ask(user).start_button, LEFT)
    panel = user.window.feature(TaskListFeature).panel
    assert panel.is_in_front
    return panel, panel.chosen


def shown_line(user, panel, text):
    def rows():
        return [n for n, line in enumerate(panel.log.rows.lines) if text in line.text]

    user.qtbot.waitUntil(lambda: bool(rows()), timeout=60_000)
    user.qtbot.wait(20)  # for the buttons, which show at the next turn of the loop
    return rows()[0]


def click_row(rows, number):
    index = rows.model().index(number, 0)
    rows.scrollTo(index)
    QTest.mouseClick(rows.viewport(), LEFT, PLAIN, rows.visualRect(index).topLeft() + QPoint(40, 8))


def answer_next_question(user, text):
    def answer():
        box = next(box for box in user.window.findChildren(QMessageBox) if box.isVisible())
        asked.append(box.text())
        user.button(text, box).click()

    asked = []
    QTimer.singleShot(0, answer)
    return asked


def test_a_line_shows_while_vivado_runs_and_success_is_one_undo_step(user, build, monkeypatch):
    misbehave(monkeypatch, "make_wrapper", WAIT)
    path = user.open(build.chain())
    panel, task = start(user)
    number = shown_line(user, panel, "waiting at")
    assert task.state is TaskState.RUNNING and task.progress.stage == "Validating the design"
    assert panel.log.filters[Level.WARNING].text() == "1 warning"
    click_row(panel.log.rows, number)
    assert user.document.state.selection == (user.node("MVAU_hls_0").id,)
    (build.output / "go").touch()
    user.settle()
    user.press("Ctrl+S")
    assert metadata_of(path)["vivado_stitch_proj"] == str(build.output)
    user.document.step_by(-1)
    user.press("Ctrl+S")
    assert metadata_of(path) == {}


def test_a_model_that_changed_meanwhile_is_not_marked(user, build, monkeypatch):
    misbehave(monkeypatch, "make_wrapper", WAIT)
    user.open(build.chain())
    panel, task = start(user)
    shown_line(user, panel, "waiting at")
    user.document.edit(RenameNode(user.node("MVAU_hls_0").id, "renamed"))
    user.qtbot.waitUntil(lambda: user.document.workspace.is_modified)
    (build.output / "go").touch()
    user.settle()
    assert task.state is TaskState.DONE and "changed meanwhile" in user.text_of(panel)
    assert dict(user.document.workspace.model.metadata).keys() == {TARGET_KEY}


def test_a_failure_is_on_top_and_in_problems_and_can_run_again(user, build, monkeypatch):
    misbehave(monkeypatch, "create_bd_pin", "fail {BD 5-390} {IP definition not found}")
    user.open(build.chain())
    panel, _ = start(user)
    user.settle()
    assert panel.outcome.text() == "ERROR: [BD 5-390] IP definition not found"
    assert "vitis_hls.log" in panel.advice.text()
    (problem,) = user.window.docks.panels["Problems"].problems
    assert problem.node == user.node("MVAU_hls_0").id and "5-390" in problem.message
    user.click(panel.log.filters[Level.ERROR])
    assert {line.level for line in panel.log.rows.lines} == {Level.ERROR}
    panel.log.search.setText("390] IP definition not FOUND")
    assert len(panel.log.rows.lines) == 1
    monkeypatch.delenv("STANDIN_AT")
    user.click(user.button("Run again", panel))
    assert (
        panel.chosen.state is TaskState.DONE and user.window.docks.panels["Problems"].problems == []
    )


def test_a_parents_child_is_marked_and_its_lines_lead_into_it(user, build, tmp_path):
    onnx.save(build.chain(), tmp_path / "child.onnx")
    part = node("StreamingDataflowPartition", "x", "y", "part", domain=LAYERS, model="child.onnx")
    user.open(model([part], {"x": [1, 8]}, {"y": None}))
    panel, _ = start(user)
    user.settle()
    user.press("Ctrl+S")
    assert "vivado_stitch_vlnv" in metadata_of(tmp_path / "child.onnx")
    click_row(panel.log.rows, shown_line(user, panel, "Adding MVAU_hls_0"))
    user.settle()
    assert user.document.state.selection == (user.node("MVAU_hls_0").id,)


@pytest.mark.parametrize("way", ["Cancel", "Quit"])
def test_cancelling_or_quitting_leaves_no_process(user, build, monkeypatch, way):
    stubborn = "exec setsid sh -c {trap '' TERM; while :; do sleep 1; done} &"
    misbehave(monkeypatch, "make_wrapper", f"{stubborn}; exec sleep 600 &; {WAIT}")
    user.open(build.chain())
    others = set(psutil.Process().children(recursive=True))
    panel, task = start(user)
    shown_line(user, panel, "waiting at")
    family = set(psutil.Process().children(recursive=True)) - others
    assert len(family) >= 4
    if way == "Cancel":
        user.click(user.button("Cancel", panel))
        assert task.state is TaskState.CANCELLED
    else:
        asked = answer_next_question(user, "Cancel")
        assert not user.window.close() and not task.progress.cancelled
        assert "Still running: Stitch model" in asked[0]
        answer_next_question(user, "Stop and quit")
        assert user.window.close()
    _, alive = psutil.wait_procs(family, timeout=1)
    assert [item for item in alive if item.status() != psutil.STATUS_ZOMBIE] == []


def test_a_million_lines_leave_the_window_alive_and_the_panel_small(user, build, monkeypatch):
    flood = (
        "fconfigure stdout -encoding binary -buffering full; puts {CRITICAL WARNING: early};"
        'for {set n 0} {$n < 1000000} {incr n} {puts "INFO: \\xff\\xfe line $n"}'
    )
    misbehave(monkeypatch, "make_wrapper", flood)
    user.open(build.chain())
    panel, task = start(user)
    seen = set()

    def has_ended():
        seen.add(panel.log.rows.lines[-1].number if panel.log.rows.lines else 0)
        return task.state is TaskState.DONE

    user.qtbot.waitUntil(has_ended, timeout=180_000)
    shown_line(user, panel, "�� line 999999")
    assert len([number for number in seen if 100 < number < 1_000_000]) > 2  # it drew meanwhile
    assert len(panel.log.rows.lines) <= 30_000 and len(task.progress.log.lines()) < 21_000
    assert shown_line(user, panel, "CRITICAL WARNING: early") < 100
    assert (build.output / "stitch.log").read_bytes().count(b"\xff\xfe") == 1_000_000


def test_the_preflight_follows_edits_and_export_works_without_vivado(user, build):
    write_tool_settings(ToolSettings(vivado="/nowhere/vivado", finn_root=str(build.finn)))
    proto = build.chain()
    proto.graph.node[1].name = "a b"
    user.open(proto)
    dialog = ask(user)
    assert [problem.code for problem in dialog.rows.problems] == ["stitch.name"]
    assert not dialog.export_button.isEnabled()
    user.click(dialog.rows.viewport(), dialog.rows.fix_area(0).center())
    checked(user)
    assert (
        dialog.verdict.text().startswith("The script is ready")
        and not dialog.start_button.isEnabled()
    )
    assert "Vivado was not found" in dialog.vivado.text()
    user.click(dialog.export_button)
    assert (build.output / "make_project.tcl").read_text() == dialog.script.toPlainText()


def test_a_part_of_the_users_own_and_a_vitis_run_with_reports(user, build):
    user.open(build.chain())
    user.run_from_palette("Boards and parts")
    parts = user.dialog
    user.click(user.button("Add a part", parts))
    user.click(parts.go)
    assert "needs a part name" in parts.refusal.text()
    for column, text in enumerate(
        ["Bench", "xc7a35tcpg236-1", "20,800", "41600", "100", "0", "90"]
    ):
        parts.table.model().setData(parts.table.model().index(0, column), text)
    user.click(parts.go)
    assert find_part("bench").resources["LUT"] == 20800
    dialog = ask(user)
    dialog.part.textActivated.emit(dialog.part.setCurrentText("Bench") or "Bench")
    user.type_into(dialog.clock, "200 MHz")
    assert user.window.target.clock_ns == 5
    dialog.vitis.click()
    user.click(checked(user).start_button)
    assert recorded(build.output)["project"]["part"] == "xc7a35tcpg236-1"
    assert (
        "Timing fails at 7 endpoints" in user.window.feature(TaskListFeature).panel.outcome.text()
    )
    assert [problem.code for problem in user.window.docks.panels["Problems"].problems] == [
        "stitch.timing"
    ]
    user.click(user.button("Reports", user.window.feature(TaskListFeature).panel))
    table = user.dialog.table
    cells = [table.model().index(1, n).data() for n in range(table.model().columnCount())]
    assert cells == ["MVAU_hls_0", "1,200", "1,700", "5", "0", "4", "-0.250"]


@pytest.mark.parametrize(
    ("field", "text"), [("part", "nonsense"), ("clock", "0.01"), ("clock", "4")]
)
def test_a_click_starts_nothing_while_a_field_shows_another_value(user, build, field, text):
    user.open(build.chain())
    dialog = ask(user)
    box = getattr(dialog, field)
    box.setFocus()
    box.lineEdit().selectAll()
    QTest.keyClicks(box, text)
    dialog.start_button.click()  # as on macOS, this moves no focus
    assert dialog.isVisible() and not build.output.exists()
    checked(user)
    assert dialog.start_button.isEnabled() == (text != "0.01")
    if text == "nonsense":
        assert "nonsense" in dialog.verdict.text() and "is still" in dialog.verdict.text()
    elif text == "4":
        dialog.start_button.click()  # which commits the clock, and checks again
        assert user.window.target.clock_ns == 4 and not build.output.exists()
        user.click(checked(user).start_button)
        assert recorded(build.output)["properties"]["ap_clk"] == {"FREQ_HZ": "250000000"}


def test_a_qonnx_transformation_is_tested_cautioned_once_previewed_and_applied(user):
    user.open(model([node("Sub", "x k", "y")], {"x": [2]}, {"y": [2]}, {"k": [1, 2]}))
    user.run_from_palette("Tools")
    tools = user.dialog
    tools.fields["finn_python"].setText(sys.executable)
    user.click(user.button("Test FINN", tools))
    assert "qonnx 1.0.0" in tools.results["FINN"].text()
    user.click(tools.go)
    assert read_tool_settings().finn_python == sys.executable
    asked, action = (
        answer_next_question(user, "Go on"),
        user.window.commands.actions["hardware.finn"],
    )
    action.trigger()
    assert "files that you trust" in asked[0]
    user.dialog.reject()
    action.trigger()  # would wait for ever if it asked again
    dialog = user.dialog
    dialog.editors["transformation"].setText("ConvertSubToAdd")
    user.qtbot.waitUntil(lambda: bool(user.window.tasks.running))
    user.settle()
    user.click(dialog.apply_button)
    assert user.document.workspace.model.graph.nodes[0].op_type == "Add"
    assert sum(task.runs_a_tool for task in user.window.tasks.noticeable()) == 2  # test and preview
