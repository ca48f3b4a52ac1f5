"""Help: what the mouse and the keys do."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QFormLayout, QVBoxLayout, QWidget

from stitchboard.views.widgets import button, column, label, row

_CANVAS = (
    ("Click", "Select a node or a wire"),
    ("Ctrl+click", "Add to the selection"),
    ("Shift+drag", "Select the nodes in a box"),
    ("Drag a node", "Move it"),
    ("Drag, wheel, arrows", "Pan"),
    ("Ctrl+wheel, pinch", "Zoom"),
    ("Double-click, Enter", "Open a body, function or partition"),
    ("Click a dashed stub", "Jump to the wire's other end"),
    ("Esc", "Select nothing, and see the model"),
)


def _table(title: str, rows: Iterable[tuple[str, str]]) -> QVBoxLayout:
    form = QFormLayout()
    form.setHorizontalSpacing(16)
    for control, effect in rows:
        form.addRow(label(control, "muted"), label(effect))
    return column(label(title, "heading"), form, None, gap=10)


class ControlsDialog(QDialog):
    def __init__(self, parent: QWidget, actions: Sequence[QAction]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Mouse and keys")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        native = QKeySequence.SequenceFormat.NativeText
        keys = ((item.shortcut().toString(native), item.text().rstrip("…")) for item in actions)
        tables = row(_table("On the canvas", _CANVAS), _table("Anywhere", keys), gap=40)
        layout = column(tables, row(None, button("Close", self.close, "primary")), gap=14)
        layout.setContentsMargins(20, 16, 20, 16)
        self.setLayout(layout)
