"""Makes the pictures in docs/images from the real window: python scripts/screenshots.py"""

import os
import tempfile
import time
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_SCALE_FACTOR", "1.5")

from PySide6.QtCore import QEvent, QSettings
from PySide6.QtWidgets import QApplication

from stitchboard.app.controller import Controller
from stitchboard.app.launch import open_window
from stitchboard.app.settings import Settings
from stitchboard.app.window import MainWindow
from stitchboard.model.edits import Assignment, SetAttributes
from stitchboard.passes.diagram.overlay import Measure
from stitchboard.resources.examples import EXAMPLES
from stitchboard.views.dialogs.changes import PassDialog

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def settle(window: MainWindow, seconds: float = 0.3) -> None:
    quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < seconds:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # else old tab bars linger
        time.sleep(0.005)
        if window.tasks.running:
            quiet_since = time.monotonic()


def open_example(window: MainWindow, number: int, node: str) -> Controller:
    window.documents.open_example(EXAMPLES[number])
    settle(window)
    document = window.documents.front
    assert document is not None
    document.state.go_to(document.state.graph_id, document.workspace.find_node(node).id)
    return document


def capture(window: MainWindow, theme: str, name: str) -> None:
    window.set_theme(theme)
    settle(window)
    window.toast.hide()
    window.grab().save(str(IMAGES / f"{name}.png"))
    print(IMAGES / f"{name}.png")


def compare(window: MainWindow) -> None:
    document = open_example(window, 1, "MVAU_hls_1")
    document.edit(
        SetAttributes((Assignment(document.workspace.find_node("MVAU_hls_0").id, "ActVal", -1),))
    )
    window.debugging.compare(document)
    capture(window, "light", "compare")
    window.tensors.switches["Heat map"].click()
    window.colour_chooser.choose(Measure.ZEROS)
    capture(window, "dark", "tensors")
    document.step_by(-1)


def preview(window: MainWindow) -> None:
    window.set_theme("light")
    document = open_example(window, 0, "Flatten_0")
    window.transforming.ask(document, "quantize-input")
    dialog = window.findChild(PassDialog)
    assert dialog is not None
    for name, value in (("min", "-1"), ("max", "1")):
        dialog.editors[name].setProperty("text", value)
    settle(window, 0.6)
    dialog.grab().save(str(IMAGES / "preview.png"))
    dialog.reject()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = QSettings(str(Path(folder, "settings.ini")), QSettings.Format.IniFormat)
        window = open_window(Settings(store))
        window.resize(1360, 900)
        open_example(window, 2, "MVAU_hls_0")
        capture(window, "light", "problems")
        open_example(window, 1, "MVAU_hls_1")
        capture(window, "light", "window-light")
        capture(window, "dark", "window-dark")
        compare(window)
        preview(window)
        window.close()


if __name__ == "__main__":
    main()
