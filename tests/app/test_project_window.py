"""A design's target, Compile, Update and the strip's offers, in the window."""

import numpy as np
import onnx
import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QPushButton

import stitchboard
from stitchboard.app.features.reload import ReloadFeature
from stitchboard.app.features.task_list import TaskListFeature
from stitchboard.model.design_target import stored_target
from stitchboard.model.ir.edits import RunPass
from stitchboard.passes.edits.recipes.recipe import record
from stitchboard.passes.flow import updating
from stitchboard.passes.flow.stages import NextStep, flow_status
from stitchboard.resources.examples import quantised_cnn, quantised_unet
from stitchboard.views.panels.accuracy.gallery import Gallery
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.state import Work
from support.builders import branching, dense_pair, workspace
from support.projects import FOLD, trained, write_test_set
from support.simulation import needs_verilator


def shown(user):
    return user.window.target.part.title, user.window.target.clock_ns


def titles(user):
    return [step.title for step in user.document.state.history.steps[1:]]


def do(user, name, **options):
    user.document.edit(RunPass(name, options))
    user.settle()


def finish(user, action):
    """Starts the dialog's work, and waits for as long as a busy machine's compiler may take."""
    user.button(action, user.dialog).click()
    user.qtbot.waitUntil(lambda: not user.window.tasks.running, timeout=300_000)
    user.settle()


def test_a_choice_is_an_undo_step_of_a_design_and_each_tab_shows_its_own(user):
    path, usual = user.open(dense_pair()), shown(user)
    user.window.target.choose_part("KV260")
    user.window.target.choose_clock(5)
    user.settle()
    session = FoldingSession.of(user.document.state, user.window.target)
    session.with_estimate(lambda _: session.toggle_locks([user.node("first").id]))
    user.settle()
    session.choose_fps(1000)
    user.settle()
    user.press("Ctrl+S")
    assert len(titles(user)) == 4 and shown(user) == ("KV260", 5)
    for _ in range(4):
        user.press("Ctrl+Z")
    assert shown(user) == usual and not session.locked and session.goal.fps is None
    user.open(branching(), "plain.onnx")
    user.window.target.choose_part("Pynq-Z2")
    user.settle()
    assert not titles(user)
    user.open(onnx.load(path), "reopened.onnx")
    session = FoldingSession.of(user.document.state, user.window.target)
    assert shown(user) == ("KV260", 5) and not titles(user) and session.goal.fps == 1000
    assert session.locked == {user.node("first").id}
    assert user.window.settings.text("target/part") == "Pynq-Z2"


def test_the_strip_asks_for_the_board_and_says_when_the_target_is_missed(user):
    user.open(trained(0))
    do(user, "lower")
    user.click(user.button("Specialise"))
    user.click(user.button("Cancel", user.dialog))
    assert titles(user) == ["Lower to hardware"]
    user.click(user.button("Specialise"))
    user.choose_board("KV260")
    user.click(user.button("Specialise", user.dialog))
    assert stored_target(user.document.workspace.model).board == "KV260"
    do(user, "auto-fold", **FOLD)
    strip = user.document.view.flow
    assert strip._missed.isHidden()
    user.window.target.choose_clock(50)
    user.settle()
    assert "2,000,000 frames/s is missed" in user.button("Target missed").toolTip()
    user.click(user.button("Target missed"))
    assert user.dialog.windowTitle() == "Fold automatically"
    user.dialog.reject()


def test_advice_has_a_button_and_the_strip_then_lowers_again(user):
    user.open(quantised_cnn())
    assert user.button("Scale input…") and user.button("Add TopK…")
    do(user, "lower")
    user.click(user.button("4 in software"))
    user.click(user.button("Merge input scaling…", QApplication.activePopupWidget()))
    user.dialog.accept()
    user.settle()
    user.click(user.button("Lower again"))
    standing = user.document.view.flow.standing
    assert (standing.move, standing.offers) == (NextStep.SPECIALISE, (NextStep.TOP_K,))
    assert len(standing.reasons) == 3


def test_fifos_are_to_be_sized_where_branches_meet():
    space = workspace(quantised_unet())
    for name in ("lower", "specialize", "minimize-bits"):
        space.do(RunPass(name))
    space.do(RunPass("auto-fold", {"target_cycles": 10_000}))
    space.do(RunPass("insert-converters"))
    found = flow_status(space.analyse())
    assert (found.move, found.offers) == (NextStep.SIZE, ())


def test_refolding_says_that_the_fifos_need_sizing_and_the_strip_offers_it(user):
    user.open(trained(0))
    for name in ("lower", "specialize", "minimize-bits"):
        do(user, name)
    do(user, "auto-fold", target_cycles=100)
    do(user, "insert-converters")
    do(user, "insert-fifos", shallow=True)
    link, steps = user.document.view.flow._links[NextStep.SIZE], user.document.state.history.steps
    assert link.isHidden() and "Size FIFOs" not in str([step.notes for step in steps])
    do(user, "auto-fold", target_cycles=20)
    assert "Size FIFOs again" in user.window.toast.text() and not link.isHidden()
    user.press("Ctrl+Z")
    assert link.isHidden()


def test_compile_asks_for_the_board_and_keeps_the_entries_of_a_refused_attempt(user):
    user.open(trained(0))
    user.click(user.button("Compile…"))
    user.click(user.button("Compile", user.dialog))
    assert not user.dialog.part.currentText() and "Choose the board" in user.text_of(user.dialog)
    QTest.keyClicks(user.dialog.part, "Pynq-Z2\r")
    user.dialog.target.choose_clock(8)
    user.dialog.speed.setText("900,000,000")
    user.dialog.top_1.setChecked(True)
    finish(user, "Compile")
    assert not titles(user)
    user.dialog.reject()
    user.click(user.button("Compile…"))
    dialog = user.dialog
    assert (dialog.part.currentText(), dialog.clock.value(), dialog.fps) == ("Pynq-Z2", 8, 9e8)
    assert dialog.top_1.isChecked()
    dialog.reject()


@needs_verilator
def test_compile_and_then_update_when_the_export_changes(user):
    export = user.open(trained(0), "export.onnx")
    write_test_set(export, data := user.folder / "test.npz")
    user.click(user.button("Compile…"))
    dialog = user.dialog
    QTest.keyClicks(dialog.part, "Pynq-Z2\r")
    dialog.data.setText(str(data))
    QTest.keyClicks(dialog.speed, "1,5")
    user.click(user.button("Compile", dialog))
    assert "as a number" in user.text_of(dialog)
    dialog.speed.setText("1,000,000")
    finish(user, "Compile")
    assert "compiled 100.00%" in user.text_of(user.dialog)
    user.click(user.button("Close", user.dialog))
    assert titles(user)[0].startswith("Target Pynq-Z2, 10 ns, 1,000,000 frames/s")
    assert {"Lower to hardware", "Fold automatically"} <= set(titles(user))
    assert user.button("Deploy…", user.document.view.flow)
    assert user.document.view.flow._simulate.isHidden()
    user.window.docks.bring_forward("Simulation")
    user.settle()
    assert "fed samples of the test set" in user.text_of(user.window.docks.panels["Simulation"])

    old = user.document
    old.save(user.folder / "design.onnx")
    user.settle()
    onnx.save(trained(1), export)
    for _ in range(2):
        user.window.feature(ReloadFeature).look()
    assert "export.onnx has changed" in user.text_of(old.view)
    user.click(user.button("Update the design…"))
    finish(user, "Update")
    assert "a fall of" in user.text_of(user.dialog)
    user.click(user.button("Save", user.dialog))
    assert user.window.documents.controllers == [old] and not old.workspace.is_modified
    assert titles(user)[-1] == "Update from export.onnx" and shown(user) == ("Pynq-Z2", 10)
    assert "a fall of" in old.state.history.steps[-1].notes[0]
    assert not stitchboard.open(export).diff(trained(1))
    assert_gives(user.folder / "design.onnx", trained(1))
    user.window.feature(ReloadFeature).look()
    assert "has changed" not in user.text_of(old.view)


def assert_gives(design, export):
    x = np.random.default_rng(0).uniform(-1, 1, (8, 1, 24)).astype(np.float32)
    (ours,), (theirs,) = (stitchboard.open(model).run(x).values() for model in (design, export))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def lowered(user, name="export.onnx"):
    path = user.open(trained(0), name)
    do(user, "lower")
    do(user, "specialize", part="Pynq-Z2")
    return path


def update(user, export=None):
    user.window.commands.run("hardware.update")
    offered = user.dialog.export.path
    if export:
        user.dialog.export.setText(str(export))
    finish(user, "Update")
    said = user.text_of(user.dialog)
    user.dialog.accept()
    return offered, said


@pytest.fixture
def unsimulated(monkeypatch):
    monkeypatch.setattr(updating, "_simulation", lambda *_: None)


def test_a_reopened_design_goes_through_two_updates_and_back(user, unsimulated):
    lowered(user)
    do(user, "partition")
    user.document.save(path := user.folder / "design.onnx")
    user.settle()
    user.window.documents.close_document(user.document)
    user.open(path)
    onnx.save(trained(1), export := user.folder / "v2.onnx", save_as_external_data=True,
              location="v2.data", size_threshold=0)  # fmt: skip
    assert update(user, export)[0] is None
    user.press("Ctrl+S")
    assert_gives(path, trained(1))
    assert "has not changed" in update(user)[1]
    onnx.save(trained(2), export)
    offered, said = update(user)
    assert offered == export and "All still apply" in said and "not changed" not in said
    with pytest.raises(stitchboard.RecipeError, match="An update"):
        record(user.document.state.history)
    user.press("Ctrl+S")
    assert_gives(path, trained(2))
    again = stitchboard.open(path).update(trained(3), no_proof=True)
    assert again.same_folding and not again.skipped
    for _ in range(3):
        user.press("Ctrl+Z")
    user.press("Ctrl+S")
    assert_gives(path, trained(0))


def test_an_updated_design_that_was_never_saved_leaves_the_export_alone(user, unsimulated):
    export = lowered(user)
    onnx.save(trained(1), export)
    assert update(user)[0] == export
    assert user.document.workspace.path is None
    assert user.document.state.name == "export_updated.onnx"


@pytest.mark.parametrize("is_edited", [False, True])
def test_saving_over_another_tabs_file_closes_it_unless_it_has_changes(
    user, monkeypatch, is_edited
):
    documents, path = user.window.documents, user.open(trained(0), "first.onnx")
    if is_edited:
        do(user, "lower")
    user.open(trained(1), "second.onnx")
    monkeypatch.setattr(documents, "choose_target", lambda *_: path)
    user.window.commands.run("file.save-as")
    user.settle()
    assert len(documents.controllers) == 1 + is_edited
    assert_gives(path, trained(0 if is_edited else 1))
    if is_edited:
        assert "would be lost" in user.dismiss_message()


def test_one_possible_order_is_a_yes_or_no_question_and_wrong_signals_are_plotted(user):
    user.open(trained(0))
    ramps = np.tile(np.linspace(-1, 1, 24), (8, 1))
    np.savez(data := user.folder / "test.npz", inputs=ramps, labels=np.arange(8) % 4 + 1)
    user.window.commands.run("run.evaluate")
    user.dialog.data.setText(str(data))
    finish(user, "Evaluate")
    assert not any(box.isVisible() for box in user.dialog.choices.values())
    finish(user, "Yes")
    gallery = user.window.docks.panels["Accuracy"].findChild(Gallery)
    gallery.picture(0)
    user.settle()
    (trace,) = gallery.picture(0)
    heights = [point.y() for point in trace]
    assert heights == sorted(heights, reverse=True) and heights[0] > heights[-1]


def test_a_task_is_run_again_only_on_its_own_model_in_front(user):
    user.open(trained(0), "first.onnx")
    first, feature, runs = user.document, user.window.feature(TaskListFeature), []
    task = user.window.tasks.request(Work(None, "Deploy", lambda _: None, lambda _: None))
    feature.show(task, first, runs.append)
    task.outcome, panel = "Proven.", feature.panel

    def seen():
        user.settle()
        panel.refresh()
        user.settle()
        buttons = [item.text() for item in panel.findChildren(QPushButton) if item.isVisible()]
        return panel.outcome.text(), buttons

    assert seen() == ("Proven.", ["Run again"])
    user.open(trained(1), "second.onnx")
    assert seen() == ("Of first.onnx, in another tab: Proven.", ["Go to its tab"])
    user.click(user.button("Go to its tab", panel))
    assert user.document is first and not runs
    do(user, "lower")
    again = "Run on the model as it is now"
    assert seen() == ("Of first.onnx before it changed: Proven.", [again])
    user.click(user.button(again, panel))
    assert runs == [first]
    user.window.documents.remove(first)
    assert seen() == ("Of first.onnx, which is closed: Proven.", [])
