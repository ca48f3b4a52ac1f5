"""The undo steps. A click goes to one."""

from PySide6.QtCore import Qt, SignalInstance
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from stitchboard.model.wording import printable
from stitchboard.views.panels.panel import Panel, hint
from stitchboard.views.state import DocumentState
from stitchboard.views.theme import theme
from stitchboard.views.widgets import column, configured, icon, label, tooltip


class HistoryPanel(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.steps = configured(QListWidget(), accessibleName="History", wordWrap=True)
        self.steps.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.steps.setResizeMode(QListWidget.ResizeMode.Adjust)
        self._notes = label(style="muted", wrap=True)
        self._notes.setMargin(10)
        self._hint = hint("Each edit and pass appears here. Click a step to return to it.")
        layout = column(self.steps, self._notes, self._hint, gap=0)
        layout.setContentsMargins(0, 6, 0, 0)
        self.setLayout(layout)
        self.steps.currentRowChanged.connect(self._jump)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [(state.history_changed, self.refresh)]

    def refresh(self) -> None:
        if self.state is None:
            return
        history, saved = self.state.history, self.state.saved_model
        self.steps.blockSignals(True)
        while self.steps.count() > len(history.steps):
            self.steps.takeItem(self.steps.count() - 1)
        marks = {False: icon("circle-small"), True: icon("content-save-outline")}
        for position, step in enumerate(history.steps):
            item = self.steps.item(position) or QListWidgetItem(self.steps)
            is_saved = step.model is saved
            item.setText(printable(step.title))
            item.setIcon(marks[is_saved])
            item.setToolTip(tooltip(step.title, *step.notes, "As saved." if is_saved else ""))
            item.setForeground(theme()["text" if position <= history.position else "muted"])
            font = item.font()
            font.setItalic(position > history.position)
            item.setFont(font)
        self.steps.setCurrentRow(history.position)
        self.steps.blockSignals(False)
        notes = history.steps[history.position].notes
        self._notes.setText("\n".join(map(printable, notes[:6])))
        self._notes.setVisible(bool(notes))
        self._hint.setVisible(len(history.steps) == 1)

    def _jump(self, position: int) -> None:
        if self.state is not None and position >= 0:
            self.state.step_requested.emit(position)
