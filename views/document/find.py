"""Find: a field in the toolbar, with its list of results."""

from itertools import takewhile

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QPainter
from PySide6.QtWidgets import QFrame, QWidget

from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.search import Match, Rank, SearchIndex
from stitchboard.views.document.view import DocumentView
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import (
    Elided,
    column,
    configured,
    is_enter,
    label,
    row,
    search_field,
)
from stitchboard.views.widgets.rows import Rows

_ROW_HEIGHT, _MOST_ROWS, _LIST_WIDTH = 38, 8, 312
_STEPS = {Qt.Key.Key_Down: 1, Qt.Key.Key_Up: -1, Qt.Key.Key_PageDown: 8, Qt.Key.Key_PageUp: -8}


class _MatchRows(Rows):
    def __init__(self) -> None:
        super().__init__("Matches", _ROW_HEIGHT)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # typing goes on after a click
        self.matches: list[Match] = []

    def describe(self, row: int) -> tuple[str, ...]:
        return self.matches[row].label, self.matches[row].detail

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        name, detail = self.describe(row)
        self.write(painter, area.adjusted(0, 1, 0, -18), name, "text", keep_end=True)
        self.write(painter, area.adjusted(0, 18, 0, -1), detail, "muted", keep_end=True)


class _Results(QFrame):
    """The list under the field. It is no popup, so the canvas stays in reach."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        configured(self, objectName="matches")
        self.rows, self.summary = _MatchRows(), Elided(style="muted")
        self.summary.setContentsMargins(10, 5, 8, 4)
        self.setLayout(column(self.summary, self.rows, gap=0, margins=(1, 1, 1, 4)))
        self.hide()

    def show_under(self, field: QWidget) -> None:
        window = field.window()
        self.setParent(window)
        corner = field.mapTo(window, field.rect().bottomRight()) + QPoint(1 - _LIST_WIDTH, 4)
        rows = min(len(self.rows.matches), _MOST_ROWS)
        self.rows.setVisible(bool(rows))
        height = self.summary.sizeHint().height() + rows * _ROW_HEIGHT + 6
        self.setGeometry(corner.x(), corner.y(), _LIST_WIDTH, height)
        self.show()
        self.raise_()


def _best(matches: list[Match]) -> list[Match]:
    """The matches that are surely meant: if the query is an op's name, its nodes."""
    sure = list(takewhile(lambda match: match.rank <= Rank.OP, matches))
    return sure if sure and sure[-1].rank is Rank.OP else matches


def _summary(matches: list[Match]) -> str:
    if not matches:
        return "Nothing matches."
    others = len(matches) - (best := len(_best(matches)))
    return f"{best:,} of this op, then {others:,} more" if others else plural(best, "result")


class FindBar(QWidget):
    """A field that lists the matches, marks them on the canvas, and steps through them."""

    def __init__(self) -> None:
        super().__init__()
        self.field = search_field("Find", "Find node, op, tensor or PE=16")
        self.field.setToolTip("Enter jumps to the next match, Shift+Enter to the one before")
        self.field.setFixedWidth(250)
        self.count = label(style="muted")
        self.results = _Results(self)
        self.setLayout(row(None, self.count, self.field, gap=8))
        self._view: DocumentView | None = None
        self._index: SearchIndex | None = None
        self._matches: list[Match] = []
        self._position = -1
        self._is_fresh = False
        self._jumps_to_first = False  # once the search is done
        self._typing = QTimer(self, singleShot=True, interval=150)
        self._typing.timeout.connect(self._search_and_go)
        self.field.textChanged.connect(lambda: self._typing.start())
        self.field.installEventFilter(self)
        self.results.rows.clicked.connect(lambda index: self.step(index.row() - self._position))

    def bind(self, view: DocumentView | None) -> None:
        if self._view is not None:
            self._view.state.scene_changed.disconnect(self._search)
            self._view.state.work_withdrawn.emit(self)
        self._view, self._position, self._jumps_to_first = view, -1, False
        self._index, self._matches = None, []
        self.setEnabled(view is not None)
        if view is not None:
            view.state.scene_changed.connect(self._search)
        self._search()

    def begin(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def _search(self) -> None:
        view, text = self._view, self.field.text()
        analysis = view.state.analysis if view else None
        if view is not None:
            view.state.work_withdrawn.emit(self)
        if view is None or analysis is None or not text.strip():
            self._index = None
            self._show_matches([])
            return
        if self._index is None or self._index.model is not analysis.model:
            self._index, self._matches = SearchIndex(analysis.model), []
        index, show = self._index, self._show_matches
        work = Work(self, "Find", lambda _: index.find(text), show, lambda _: show([]))
        view.state.work_requested.emit(work)

    def _show_matches(self, matches: list[Match]) -> None:
        view, jumps = self._view, self._jumps_to_first
        self._matches, self._jumps_to_first = matches, False
        if view is not None:
            shown = view.state.graph_id
            view.canvas.mark_found(m.item for m in _best(matches) if m.graph == shown)
        self.results.rows.matches = matches
        self.results.rows.reset_rows(len(matches))
        self.results.summary.setText(_summary(matches))
        self._show_list()
        self._show_place()
        if jumps and not self._typing.isActive():
            self.step(1)

    def _show_list(self) -> None:
        if self.field.hasFocus() and self.field.text().strip() and self._view is not None:
            self.results.show_under(self.field)
        else:
            self.results.hide()

    def _search_and_go(self) -> None:
        self._typing.stop()
        self._position, self._is_fresh, self._jumps_to_first, self._matches = -1, True, True, []
        self._search()

    def step(self, by: int) -> None:
        if self._typing.isActive():
            self._search_and_go()
        elif self._matches and self._view is not None:
            self._position = (self._position + by) % len(self._matches)
            match = self._matches[self._position]
            self._view.state.go_to(match.graph, match.item)
            self._show_place()

    def _show_place(self) -> None:
        place, best = self._position + 1, len(_best(self._matches))
        total = best if place <= best else len(self._matches)
        is_on_match = 1 <= place <= total
        text = f"{place:,} of {total:,}" if is_on_match else f"{total:,} found"
        self.count.setText(text if self.field.text().strip() and self._view else "")
        self.results.rows.follow([self._position] if is_on_match else [])

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            self._show_list()
        return False

    def resizeEvent(self, event: object) -> None:
        self._show_list()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if is_enter(event):
            back = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            self.step(-1 if back else 0 if self._is_fresh else 1)  # typing has gone to the first
            self._is_fresh = False
        elif key in _STEPS:
            self.step(_STEPS[key])
        elif key == Qt.Key.Key_Escape and self._view is not None:
            self.field.clear()
            self._view.setFocus()
        else:
            super().keyPressEvent(event)
