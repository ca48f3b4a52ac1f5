"""The live list of errors and warnings, each with its fix if one is obvious."""

from PySide6.QtCore import QRect, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QApplication, QToolButton

from stitchboard.model.diagnostics import Diagnostic, Severity
from stitchboard.model.wording import plural, printable
from stitchboard.views.panels.panel import Panel, hint
from stitchboard.views.panels.rows import Rows
from stitchboard.views.theme import theme
from stitchboard.views.widgets import SEVERITY_ICONS, column, configured, icon, row

_ROW_HEIGHT = 30
_MOST_WRAPPED = 100  # later rows are one line each, since measuring them all would be slow
_WRAPPED = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextWordWrap


class _ProblemRows(Rows):
    def __init__(self, panel: "ProblemsPanel") -> None:
        super().__init__("Problems", _ROW_HEIGHT)
        self.setSelectionMode(Rows.SelectionMode.SingleSelection)
        self._panel = panel
        self.name_width = 0

    def describe(self, row: int) -> tuple[str, ...]:
        problem = self._panel.problems[row]
        return self._panel.where(problem), problem.message, f"{problem.severity} {problem.code}"

    def _area(self, row: int) -> QRect:
        return self.visualRect(self.model().index(row, 0)).adjusted(10, 0, -8, 0)

    def fix_area(self, row: int) -> QRect:
        fix, area = self._panel.problems[row].fix, self._area(row)
        width = min(self.fontMetrics().horizontalAdvance(fix.label) + 22, 240) if fix else 0
        return QRect(area.right() - width, area.center().y() - 10, width, 22)

    def _message_area(self, row: int) -> QRect:
        return self._area(row).adjusted(
            36 + self.name_width, 0, -self.fix_area(row).width() - 10, 0
        )

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        problem = self._panel.problems[row]
        mark = QRect(area.left(), area.center().y() - 7, 16, 16)
        icon(SEVERITY_ICONS[problem.severity], problem.severity.value).paint(painter, mark)
        name = QRect(area.left() + 24, area.top(), self.name_width, area.height())
        self.write(painter, name, self._panel.where(problem), "muted", keep_end=True)
        if row < _MOST_WRAPPED:
            painter.setPen(theme()["text"])
            painter.drawText(self._message_area(row), _WRAPPED, printable(problem.message))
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
        for number, problem in enumerate(self._panel.problems[:_MOST_WRAPPED]):
            room = QRect(0, 0, max(self._message_area(number).width(), 80), 1000)
            text = self.fontMetrics().boundingRect(room, _WRAPPED, printable(problem.message))
            self.setRowHeight(number, max(_ROW_HEIGHT, text.height() + 10))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit_rows()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        point = event.position().toPoint()
        number = self.rowAt(point.y())
        if number >= 0 and event.button() == Qt.MouseButton.LeftButton:
            self._panel.go(number)
            if self.fix_area(number).contains(point):
                self._panel.fix(number)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        chosen = self.chosen()
        if chosen and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._panel.fix(chosen[0])
        elif chosen and event.matches(QKeySequence.StandardKey.Copy):
            QApplication.clipboard().setText(": ".join(self.describe(chosen[0])[:2]))
        else:
            super().keyPressEvent(event)


class ProblemsPanel(Panel):
    count_changed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.problems: list[Diagnostic] = []
        self.rows = _ProblemRows(self)
        self.filters = {severity: self._filter(severity) for severity in Severity}
        self._empty = hint()
        switches = column(*self.filters.values(), None, gap=3)
        switches.setContentsMargins(6, 5, 2, 0)
        layout = row(switches, self.rows, self._empty, gap=2)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.rows.picked.connect(self._go_to_chosen)

    def _filter(self, severity: Severity) -> QToolButton:
        switch = configured(
            QToolButton(), checkable=True, checked=True, toolTip=f"Show or hide {severity}s"
        )
        switch.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        switch.setMinimumWidth(112)
        switch.toggled.connect(self.refresh)
        return switch

    def where(self, problem: Diagnostic) -> str:
        analysis = self.state.analysis if self.state else None
        return (analysis.label(problem) if analysis else None) or problem.tensor or "model"

    def refresh(self) -> None:
        analysis = self.state.analysis if self.state else None
        every = analysis.diagnostics if analysis else ()
        for severity, switch in self.filters.items():
            count = sum(problem.severity is severity for problem in every)
            switch.setText(plural(count, severity.value))
            switch.setIcon(icon(SEVERITY_ICONS[severity], severity.value if count else "muted"))
        shown = {severity for severity, switch in self.filters.items() if switch.isChecked()}
        self.problems = [problem for problem in every if problem.severity in shown]
        widths = map(
            self.fontMetrics().horizontalAdvance, map(self.where, self.problems[:_MOST_WRAPPED])
        )
        self.rows.name_width = min(max(widths, default=0) + 2, 210)
        self.rows.reset_rows(len(self.problems))
        self.rows.setVisible(bool(self.problems))
        self.rows.fit_rows()
        self._empty.setVisible(not self.problems)
        if every:
            self._empty.setText("All problems are hidden. Switch them on at the left.")
        else:
            self._empty.setText(
                "No problems. Every edit is checked again." if analysis else "Checking…"
            )
        self.count_changed.emit(len(every))
        self.follow_selection()

    def follow_selection(self) -> None:
        selected = set(self.state.selection) if self.state else set()
        about = [number for number, item in enumerate(self.problems) if item.node in selected]
        current = [n for n in self.rows.chosen() if n in about or self.problems[n].node is None]
        self.rows.follow(about[:1] if about and not set(current) & set(about) else current)

    def _go_to_chosen(self) -> None:
        for number in self.rows.chosen():
            self.go(number)

    def go(self, number: int) -> None:
        if self.state is not None:
            self.state.go_to_problem(self.problems[number])

    def fix(self, number: int) -> None:
        fix = self.problems[number].fix
        if fix is not None and self.state is not None:
            self.state.edit_requested.emit(fix.edit)
