"""Makes the pictures in docs/images from the real window: python scripts/screenshots.py"""

import os
import tempfile
import time
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_SCALE_FACTOR", "1.5")

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from stitchboard.app.controller import Controller
from stitchboard.app.launch import open_window
from stitchboard.app.settings import Settings
from stitchboard.app.window import MainWindow
from stitchboard.resources.examples import EXAMPLES

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def settle(window: MainWindow) -> None:
    quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < 0.3:
        QApplication.processEvents()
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
        window.close()


if __name__ == "__main__":
    main()
