"""What the makers of pictures share. They work in a scratch folder, and save there."""

import time
from typing import TypeVar

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QWidget

from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.window import MainWindow
from stitchboard.resources.examples import EXAMPLES
from stitchboard.views.widgets.target import PartBox

W = TypeVar("W", bound=QWidget)
_TURN_SECONDS = 0.01


def settle(window: MainWindow, seconds: float = 0.3) -> None:
    """Waits for quiet turns of the event loop. On a busy machine, one turn may take seconds."""
    quiet_turns = 0
    while quiet_turns * _TURN_SECONDS < seconds:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # else old tab bars linger
        time.sleep(_TURN_SECONDS)
        quiet_turns = 0 if window.tasks.running else quiet_turns + 1


def open_example(window: MainWindow, name: str, node: str = "") -> Controller:
    window.documents.open_example(next(e for e in EXAMPLES if e.file_name == f"{name}.onnx"))
    settle(window)
    document = window.documents.front
    assert document is not None
    if node:
        go_to(document, node)
    return document


def child(window: MainWindow, kind: type[W]) -> W:
    found = window.findChild(kind)
    assert found is not None, f"No {kind.__name__} is open."
    return found


def choose_board(box: PartBox, name: str) -> None:
    box.setEditText(name)
    box.textActivated.emit(name)


def go_to(document: Controller, node: str) -> None:
    document.state.go_to(document.state.graph_id, document.workspace.find_node(node).id)


def save(widget: QWidget, name: str) -> None:
    widget.grab().save(f"{name}.png")


def capture(window: MainWindow, theme: str, name: str) -> None:
    window.settings.theme = theme
    settle(window)
    window.toast.hide()
    save(window, name)
