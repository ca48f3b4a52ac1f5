"""The picture of docs/lowering.md."""

from PySide6.QtCore import QPoint
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QApplication, QWidget

from scripts.pictures.studio import go_to, open_example, settle
from stitchboard.app.shell.window import MainWindow
from stitchboard.model.ir.edits import RunPass


def capture_with(window: MainWindow, view: QWidget, popup: QWidget, name: str) -> None:
    """Paints a pop-up, which is a window of its own, onto the view's picture."""
    settle(window)
    window.toast.hide()
    picture = view.grab()
    with QPainter(picture) as painter:
        painter.drawPixmap(view.mapFromGlobal(popup.pos()), popup.grab())
    picture.save(f"{name}.png")
    popup.close()


def draw(window: MainWindow) -> None:
    window.resize(1360, 800)
    document = open_example(window, "quantised_cnn", "Quant_0")
    window.settings.theme = "light"
    view = document.view
    document.edit(RunPass("lower"))
    settle(window)
    go_to(document, "Transpose_0")
    view.flow.show_reasons()
    popup = QApplication.activePopupWidget()
    assert popup is not None
    popup.move(view.mapToGlobal(QPoint(view.width() - popup.width(), view.flow.height())))
    capture_with(window, view, popup, "flow-reasons")
