"""The pictures of the two tutorials."""

from pathlib import Path

from scripts.pictures.studio import capture, child, open_example, save, settle
from stitchboard.app.features.run import RunFeature
from stitchboard.app.shell.window import MainWindow
from stitchboard.model.ir.edits import Assignment, SetAttributes
from stitchboard.resources.examples import expected_attention
from stitchboard.views.dialogs.project import CompileDialog, SummaryDialog


def compile_digits(window: MainWindow) -> None:
    open_example(window, "digits")
    window.commands.run("run.evaluate-again")
    capture(window, "light", "tutorial-export")
    window.commands.run("hardware.compile")
    dialog = child(window, CompileDialog)
    dialog.part.setCurrentText("Pynq-Z2")
    dialog.part.textActivated.emit("Pynq-Z2")
    dialog.speed.setText("20000")
    dialog.accept()
    settle(window, 0.6)
    summary = child(window, SummaryDialog)
    save(summary, "tutorial-summary")
    summary.accept()
    window.docks.bring_forward("Hardware")
    window.docks.bring_forward("History")
    capture(window, "light", "tutorial-design")


def compare_attention(window: MainWindow) -> None:
    document, expected = open_example(window, "attention"), Path("attention_expected.npz")
    expected.write_bytes(expected_attention())
    transpose = document.workspace.find_node("Transpose_0").id
    document.edit(SetAttributes((Assignment(transpose, "perm", (0, 2, 1)),)))
    settle(window)
    document.compare_request = document.compare_request._replace(reference=expected.absolute())
    window.feature(RunFeature).compare(document)
    capture(window, "light", "compare")


def draw(window: MainWindow) -> None:
    window.resize(1360, 900)
    compile_digits(window)
    compare_attention(window)
