"""The Shortcuts dialog: a searchable list of what the keys and the mouse do."""

from collections.abc import Mapping, Sequence

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from stitchboard.views.dialogs.form import MARGINS, Dialog
from stitchboard.views.widgets.controls import (
    button,
    column,
    configured,
    container,
    label,
    row,
    scrolling,
)
from stitchboard.views.widgets.panel import hint

Controls = Sequence[tuple[str, str]]  # what to press or do, and its effect

# What widgets handle themselves. The keys of commands come from the menus.
_WIDGET_SHORTCUTS: dict[str, Controls] = {
    "Canvas": (
        ("Click", "Select a node or a wire"),
        ("Ctrl+click", "Add to the selection"),
        ("Shift+drag", "Select the nodes in a box"),
        ("Right-click", "Show what can be done here"),
        ("Arrows", "Walk the graph; Shift adds to the selection"),
        ("Drag a node", "Move it, or drop it on a wire to splice it in"),
        ("Drag a port", "Connect it to another port"),
        ("Drag an input away", "Disconnect it, or make a constant"),
        ("Drag an output away", "Add a node there"),
        ("Double-click a name", "Rename the node or tensor"),
        ("Double-click the canvas", "Add a node"),
        ("Drag, wheel, Ctrl+arrows", "Pan"),
        ("Shift+wheel", "Pan across the flow"),
        ("PgUp, PgDown", "Pan up or down in large steps"),
        ("Ctrl+wheel, pinch", "Zoom; past 100%, open the block under the pointer"),
        ("Double-click, Enter", "Open a block, body, function or partition"),
        ("Double-click a frame's title", "Close the block"),
        ("Click a dashed stub", "Jump to the wire's other end"),
        ("Esc", "Let go of a wire, select nothing, or leave the focus"),
    ),
    "Tabs": (("Ctrl+Tab, Ctrl+Shift+Tab", "Go to the next or the previous model"),),
    "Find": (
        ("Enter, Shift+Enter", "Go to the next or the previous match"),
        ("Esc", "Go back to the canvas"),
    ),
    "Inspector": (
        ("Enter", "Apply what was typed"),
        ("Ctrl+Enter", "Apply a text of several lines"),
        ("Esc", "Take back what was typed"),
    ),
    "Problems": (("Enter", "Apply the problem's fix"), ("Ctrl+C", "Copy its message")),
    "Hardware table": (
        ("+, -", "Step to the next larger or smaller legal value"),
        ("Enter, Space, F2", "Choose among the legal values"),
        ("L", "Lock or unlock the selected layers"),
    ),
    "Tensor values": (
        ("Arrows", "Move between the cells"),
        ("Enter, a digit, double-click", "Edit a constant's value"),
    ),
}
_KEYS_WIDTH = 190


class _Section(QWidget):
    def __init__(self, title: str, controls: Controls) -> None:
        super().__init__()
        self._texts = [f"{title} {control} {effect}".lower() for control, effect in controls]
        self._form = QFormLayout(horizontalSpacing=12, verticalSpacing=5)
        for control, effect in controls:
            keys = configured(label(control, "muted"), minimumWidth=_KEYS_WIDTH)
            self._form.addRow(keys, label(effect))
        self.setLayout(column(label(title, "strong"), self._form))

    def narrow_to(self, words: Sequence[str]) -> bool:
        """Shows only the rows with all these words, and returns whether there are any."""
        matches = [all(word in text for word in words) for text in self._texts]
        for number, is_match in enumerate(matches):
            self._form.setRowVisible(number, is_match)
        self.setVisible(any(matches))
        return any(matches)


class ShortcutsDialog(Dialog):
    def __init__(self, parent: QWidget, by_menu: Mapping[str, Controls]) -> None:
        super().__init__(parent, "Shortcuts")
        self.field = QLineEdit(placeholderText="Search by action or key", clearButtonEnabled=True)
        self.field.setAccessibleName("Search the shortcuts")
        self.field.textChanged.connect(self._narrow)
        self._sections = [
            _Section(*part) for part in (*by_menu.items(), *_WIDGET_SHORTCUTS.items())
        ]
        self._empty = hint("No shortcut matches. Ctrl+K finds the commands that have none, too.")
        self._empty.hide()
        sections = column(*self._sections, self._empty, None, gap=16, margins=(14, 12, 14, 12))
        page = container(sections)
        close = button("Close", self.close, "primary")
        self.setLayout(
            column(self.field, scrolling(page), row(None, close), gap=10, margins=MARGINS)
        )
        self.resize(page.sizeHint().width() + 60, min(parent.height() - 60, 720))

    def _narrow(self, query: str) -> None:
        found = [section.narrow_to(query.lower().split()) for section in self._sections]
        self._empty.setVisible(not any(found))
