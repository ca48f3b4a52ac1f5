"""The confusion matrix: a row for each label, and a column for each of the model's answers."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from stitchboard.model.support.wording import printable
from stitchboard.passes.evaluation.evaluate import Accuracy
from stitchboard.views.widgets.controls import configured, tooltip
from stitchboard.views.widgets.rows import Index
from stitchboard.views.widgets.theme import theme

_Role = Qt.ItemDataRole
_LOWEST, _HIGHEST, _WIDEST = 17, 30, 96  # pixels, of a cell
_LONGEST_NAME = 24


class _Counts(QAbstractTableModel):
    result: Accuracy | None = None

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.result.score.confusion) if self.result else 0

    columnCount = rowCount

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        assert self.result is not None
        counts, name = self.result.score.confusion[index.row()], self.result.class_name
        count = int(counts[index.column()])
        if role == _Role.DisplayRole:
            return f"{count:,}" if count else ""
        if role == _Role.UserRole:
            return count / max(int(counts.sum()), 1)
        said = f"{count:,} of {int(counts.sum()):,} with the label {name(index.row())}"
        is_asked = role == _Role.ToolTipRole
        return tooltip(f"{said} got the answer {name(index.column())}.") if is_asked else None

    def headerData(self, section: int, side: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        name = printable(self.result.class_name(section)) if self.result else ""
        if role == _Role.ToolTipRole:
            return tooltip(f"{'Label' if side is Qt.Orientation.Vertical else 'Answer'} {name}")
        return name[:_LONGEST_NAME] if role == _Role.DisplayRole else None


class _Cell(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        area = option.rect.adjusted(0, 0, -1, -1)
        share, is_right = index.data(_Role.UserRole), index.row() == index.column()
        fill = QColor(theme()["accent" if is_right else "slowest"])
        # The root keeps a few mistakes visible beside the diagonal.
        fill.setAlphaF(0.1 + 0.45 * share**0.5)
        painter.fillRect(area, fill if share else theme()["window"])
        painter.setPen(theme()["text"])
        painter.drawText(area, Qt.AlignmentFlag.AlignCenter, index.data())
        if option.state & QStyle.StateFlag.State_HasFocus:
            painter.drawRect(area.adjusted(0, 0, -1, -1))


class ConfusionMatrix(QTableView):
    cell_chosen = Signal(int, int)  # a label and an answer

    def __init__(self) -> None:
        super().__init__()
        name = "Confusion matrix, with labels down and answers across"
        configured(self, showGrid=False, accessibleName=name, tabKeyNavigation=False)
        self.setCornerButtonEnabled(False)
        self._counts = _Counts(self)
        self.setModel(self._counts)
        self.setItemDelegate(_Cell(self))
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        for header in (self.horizontalHeader(), self.verticalHeader()):
            configured(header, objectName="matrix", sectionsClickable=False, minimumSectionSize=1)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setTextElideMode(Qt.TextElideMode.ElideRight)
        for signal in (self.clicked, self.activated):
            signal.connect(lambda index: self.cell_chosen.emit(index.row(), index.column()))

    def show_result(self, result: Accuracy) -> None:
        if result is not self._counts.result:
            self._counts.beginResetModel()
            self._counts.result = result
            self._counts.endResetModel()
        self._fit()

    def _fit(self) -> None:
        if (result := self._counts.result) is None or not (count := self._counts.rowCount()):
            return
        room = self.maximumViewportSize()
        figure = self.fontMetrics().horizontalAdvance(f"{int(result.score.confusion.max()):,}") + 10
        across = room.width() - self.verticalScrollBar().sizeHint().width()
        width = max(min(across // count, _WIDEST), figure, _HIGHEST)
        self.horizontalHeader().setDefaultSectionSize(width)
        height = max(min(room.height() // count, _HIGHEST), _LOWEST)
        self.verticalHeader().setDefaultSectionSize(height)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()
