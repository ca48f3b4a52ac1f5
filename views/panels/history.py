"""The undo steps. A click goes to one."""

import re

from PySide6.QtCore import Qt, Signal, SignalInstance
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QMenu, QPushButton

from stitchboard.model.support.wording import printable
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    button,
    column,
    configured,
    icon,
    label,
    next_turn,
    row,
    scrolling,
    tooltip,
)
from stitchboard.views.widgets.panel import LEFT, Panel, hint
from stitchboard.views.widgets.theme import theme

_MOST_NOTES_HEIGHT = 110
_BREAKS = re.compile(r"(?<=[_/:=])|(?<=[.,])(?!\d)")  # names may wrap, and numbers may not


class HistoryPanel(Panel):
    title, area = "History", LEFT

    changes_requested = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.steps = configured(QListWidget(), accessibleName="History", wordWrap=True)
        self.steps.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.steps.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.steps.setResizeMode(QListWidget.ResizeMode.Adjust)
        # Qt wraps a title without counting the padding at its sides, and would cut its end.
        self.steps.setStyleSheet("QListView { padding-left: 6px; } ::item { padding: 4px 0; }")
        self._notes = label(style="help", wrap=True)
        self._notes_area = configured(scrolling(self._notes), maximumHeight=_MOST_NOTES_HEIGHT)
        self._notes.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._notes.setMargin(10)
        self._hint = hint("Each edit and pass appears here. Click a step to return to it.")
        self._changes = button(
            "Changes…", lambda: self.changes_requested.emit(self.steps.currentRow())
        )
        self._recipe = QPushButton("Recipe")
        buttons = row(self._changes, self._recipe, margins=(10, 2, 10, 8))
        parts = (self.steps, self._notes_area, self._hint, buttons)
        self.setLayout(column(*parts, gap=0, margins=(0, 6, 0, 0)))
        self.steps.currentRowChanged.connect(self._jump)
        self._fitting = next_turn(self, self._fit)  # a panel just brought forward has no size yet

    def set_recipe_actions(self, actions: list[QAction]) -> None:
        menu = QMenu(self)
        menu.addActions(actions)
        self._recipe.setMenu(menu)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [(state.history_changed, self.refresh)]

    def refresh(self) -> None:
        if self.state is None or not self.is_in_front:
            return
        history, saved = self.state.history, self.state.saved_model
        self.steps.blockSignals(True)
        while self.steps.count() > len(history.steps):
            self.steps.takeItem(self.steps.count() - 1)
        marks = {False: icon("circle-small"), True: icon("content-save-outline")}
        for position, step in enumerate(history.steps):
            item = self.steps.item(position) or QListWidgetItem(self.steps)
            is_saved = step.model is saved
            item.setText(_BREAKS.sub("\u200b", printable(step.title)))
            item.setIcon(marks[is_saved])
            item.setToolTip(tooltip(step.title, *step.notes, "As saved." if is_saved else ""))
            item.setForeground(theme()["text" if position <= history.position else "muted"])
            font = item.font()
            font.setItalic(position > history.position)
            item.setFont(font)
        self.steps.setCurrentRow(history.position)
        self.steps.blockSignals(False)
        step = history.steps[history.position]
        notes = [*(item.message for item in step.diagnostics), *step.notes]
        self._changes.setEnabled(history.can_undo)
        self._notes.setText("\n".join(map(printable, notes[:100])))
        self._notes_area.setVisible(bool(notes))
        self._hint.setVisible(len(history.steps) == 1)
        self._fitting.start()

    def _fit(self) -> None:
        """Gives the notes only the height that they need, and shows the current step."""
        needed = self._notes.heightForWidth(self.width())
        self._notes_area.setMaximumHeight(max(0, min(needed, _MOST_NOTES_HEIGHT)))
        if layout := self.layout():
            layout.activate()
        self.steps.scrollTo(self.steps.currentIndex())

    def _jump(self, position: int) -> None:
        if self.state is not None and position >= 0:
            self.state.step_requested.emit(position)
