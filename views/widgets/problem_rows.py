"""Diagnostics as rows, each with its fix if one is obvious."""

import re
from collections.abc import Callable, Sequence

from PySide6.QtCore import QRect, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QApplication

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.support.wording import printable
from stitchboard.views.widgets.controls import SEVERITY_ICONS, icon, is_enter
from stitchboard.views.widgets.rows import Rows
from stitchboard.views.widgets.theme import theme

_ROW_HEIGHT = 30
_MOST_WRAPPED = 100  # later rows are one line each, since measuring them all would be slow
_WRAPPED = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextWordWrap


def _breakable(message: str) -> str:
    """The message with break points in long words, such as paths, so that it can wrap."""
    return re.sub(r"\S{28,}", lambda word: word[0].replace("_", "_\u200b"), printable(message))


class ProblemRows(Rows):
    chosen_problem = Signal(object)
    fix_wanted = Signal(object)  # an Edit

    def __init__(self, name: str, where: Callable[[Diagnostic], str]) -> None:
        super().__init__(name, _ROW_HEIGHT)
        self.problems: Sequence[Diagnostic] = ()
        self._where = where
        self._widest_name = 0
        self.picked.connect(self._announce_chosen)

    def show_problems(self, problems: Sequence[Diagnostic]) -> None:
        self.problems = problems
        names = map(self._where, problems[:_MOST_WRAPPED])
        self._widest_name = max(map(self.fontMetrics().horizontalAdvance, names), default=0) + 2
        self.reset_rows(len(problems))
        self.setVisible(bool(problems))
        self.fit_rows()

    @property
    def name_width(self) -> int:
        return min(self._widest_name, 210, self.width() // 4)

    def _announce_chosen(self) -> None:
        for number in self.chosen():
            self.chosen_problem.emit(self.problems[number])

    def fix(self, number: int) -> None:
        if (fix := self.problems[number].fix) is not None:
            self.fix_wanted.emit(fix.edit)

    def describe(self, row: int) -> tuple[str, ...]:
        problem = self.problems[row]
        return self._where(problem), problem.message, f"{problem.severity} {problem.code}"

    def _area(self, row: int) -> QRect:
        return self.visualRect(self.model().index(row, 0)).adjusted(10, 0, -8, 0)

    def fix_area(self, row: int) -> QRect:
        fix, area = self.problems[row].fix, self._area(row)
        width = min(self.fontMetrics().horizontalAdvance(fix.label) + 22, 240) if fix else 0
        return QRect(area.right() - width, area.center().y() - 10, width, 22)

    def _message_area(self, row: int) -> QRect:
        return self._area(row).adjusted(
            36 + self.name_width, 0, -self.fix_area(row).width() - 10, 0
        )

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        problem = self.problems[row]
        mark = QRect(area.left(), area.center().y() - 7, 16, 16)
        icon(SEVERITY_ICONS[problem.severity], problem.severity.value).paint(painter, mark)
        name = QRect(area.left() + 24, area.top(), self.name_width, area.height())
        self.write(painter, name, self._where(problem), "muted", keep_end=True)
        if row < _MOST_WRAPPED:
            painter.setPen(theme()["text"])
            painter.drawText(self._message_area(row), _WRAPPED, _breakable(problem.message))
        else:
            self.write(painter, self._message_area(row), problem.message, "text")
        if problem.fix is not None:
            painter.setPen(theme()["accent"])
            painter.setBrush(theme()["panel"])
            painter.drawRoundedRect(QRectF(self.fix_area(row)).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)
            self.write(
                painter, self.fix_area(row).adjusted(10, 0, -9, 0), problem.fix.label, "accent"
            )

    def fit_rows(self) -> None:
        for number, problem in enumerate(self.problems[:_MOST_WRAPPED]):
            room = QRect(0, 0, max(self._message_area(number).width(), 80), 1000)
            text = self.fontMetrics().boundingRect(room, _WRAPPED, _breakable(problem.message))
            self.setRowHeight(number, max(_ROW_HEIGHT, text.height() + 10))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit_rows()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        point = event.position().toPoint()
        number = self.rowAt(point.y())
        if number >= 0 and event.button() == Qt.MouseButton.LeftButton:
            self.chosen_problem.emit(self.problems[number])
            if self.fix_area(number).contains(point):
                self.fix(number)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        chosen = self.chosen()
        if chosen and is_enter(event):
            self.fix(chosen[0])
        elif chosen and event.matches(QKeySequence.StandardKey.Copy):
            QApplication.clipboard().setText(": ".join(self.describe(chosen[0])[:2]))
        else:
            super().keyPressEvent(event)
