"""The pictures of docs/accuracy.md, and of the loss that docs/debugging.md traces."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget

import stitchboard
from scripts.pictures.studio import capture, go_to, settle
from stitchboard.app.features.accuracy import AccuracyFeature
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.window import MainWindow
from stitchboard.model.ir.edits import RunPass
from stitchboard.resources.examples import DIGITS
from stitchboard.views.dialogs.evaluate import EvaluateRequest

QUANTISER = "/stem/stem.5/act_quant/export_handler/Quant"


def evaluated(window: MainWindow, path: Path) -> Controller:
    window.documents.open_path(path)
    settle(window)
    document, feature = window.documents.front, window.feature(AccuracyFeature)
    assert document is not None
    feature.panel.board_of(document.state).use(EvaluateRequest(DIGITS / "digits_test.npz"))
    feature.evaluate(document)
    settle(window)
    dock = feature.panel.parentWidget()
    while dock is not None and not isinstance(dock, QDockWidget):
        dock = dock.parentWidget()
    window.resizeDocks([dock] if dock else [], [290], Qt.Orientation.Vertical)
    return document


def draw(window: MainWindow) -> None:
    window.resize(1360, 860)
    panel = window.feature(AccuracyFeature).panel
    faulty = stitchboard.open(DIGITS / "digits.onnx")
    scale = faulty.node(QUANTISER).inputs[1]
    faulty.set_constant(scale, faulty.run(all_tensors=True)[scale] / 4, node=QUANTISER)
    faulty.save(path := Path("faulty.onnx").absolute())
    document = evaluated(window, path)
    panel.ranking_requested.emit(panel.entry)
    settle(window)
    go_to(document, QUANTISER)
    capture(window, "light", "accuracy-ranking")

    document = evaluated(window, DIGITS / "digits.onnx")
    document.edit(RunPass("tidy"))
    document.edit(RunPass("merge-input-scaling", {"datatype": "BINARY", "divisor": 1}))
    document.edit(RunPass("lower"))
    panel.command_requested.emit("run.evaluate-steps")
    capture(window, "dark", "accuracy")
