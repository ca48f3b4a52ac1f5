"""A tensor's values as a table, in which those of a small constant can be changed."""

import re
from math import prod

import numpy as np
from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QWidget

from stitchboard.model.ir.edits import SetElement
from stitchboard.model.ir.tensor_data import Array, computable
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.wording import printable
from stitchboard.passes.edits.structure.constants import MOST_EDITED
from stitchboard.passes.edits.structure.context import stored_constant
from stitchboard.views.dialogs.constant import ConstantUser, user_choices
from stitchboard.views.panels.tensors.measured_tensor import MeasuredTensor
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    Elided,
    Field,
    column,
    configured,
    dropdown,
    is_enter,
    label,
    row,
)
from stitchboard.views.widgets.theme import theme

_ROW_HEIGHT = 21
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_STEPS = {
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
}
_COLOURS = {"0": "muted", "nan": "error", "inf": "error", "-inf": "error"}
_MOST_STEPS = 2**31 - 1  # of a scroll bar


def cell_text(values: Array, index: tuple[int, ...]) -> str:
    value = computable(np.asarray(values[index]))[()]
    if isinstance(value, np.floating):
        return str(value).removesuffix(".0")
    return printable(str(value))


class _CellField(Field):
    def keyPressEvent(self, event: QKeyEvent) -> None:
        super().keyPressEvent(event)
        if is_enter(event):
            event.accept()  # or the table would open the cell again


class ValueGrid(QAbstractScrollArea):
    """A grid of values with the last axis across. It reads only the cells in view."""

    edited = Signal(object, str)  # an index, and what was typed there

    def __init__(self) -> None:
        super().__init__()
        configured(self, objectName="cells", accessibleName="Values")
        self._values: Array = np.zeros(0)
        self._marked: tuple[int, ...] | None = None
        self._width = 90
        self.is_editable = False
        self.field = configured(_CellField(self.viewport()), accessibleName="Value", visible=False)
        self.field.setStyleSheet("padding: 0 3px; border-radius: 0;")
        self.field.setAlignment(_RIGHT)
        self.field.editingFinished.connect(self._finish)

    @property
    def _leading(self) -> tuple[int, ...]:
        return self._values.shape[:-1]

    def show_values(self, values: Array, is_whole: bool, keeps_place: bool = False) -> None:
        if not keeps_place or np.atleast_1d(values).shape != self._values.shape:
            self._close_field()
            self._marked = None
        self._values = np.atleast_1d(values)
        self._width = 64 if is_whole else 112
        self._set_ranges()
        self.viewport().update()

    def _index_of(self, row: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(row, self._leading))) if self._leading else ()

    def _row_of(self, index: tuple[int, ...]) -> int:
        return int(np.ravel_multi_index(index[:-1], self._leading)) if self._leading else 0

    def area_of(self, index: tuple[int, ...]) -> QRect:
        line = self._row_of(index) - self.verticalScrollBar().value() + 1
        left = self._margin() + (index[-1] - self.horizontalScrollBar().value()) * self._width
        return QRect(left, line * _ROW_HEIGHT, self._width, _ROW_HEIGHT)

    def _mark(self, number: int, last: int) -> None:
        """Marks the cell in that row and column, or the nearest one, and keeps it in view."""
        self._finish()
        bars = (self.verticalScrollBar(), self.horizontalScrollBar())
        number = min(max(number, 0), prod(self._leading) - 1)
        last = min(max(last, 0), self._values.shape[-1] - 1)
        self._marked = (*self._index_of(number), last)
        for bar, place in zip(bars, (number, last), strict=True):
            bar.setValue(min(max(bar.value(), place - bar.pageStep() + 1), place, _MOST_STEPS))
        self.setAccessibleDescription(
            f"{list(self._marked)}: {cell_text(self._values, self._marked)}"
        )
        self.viewport().update()

    def _open_field(self, typed: str = "") -> None:
        if self.is_editable and self._marked is not None:
            self._mark(self._row_of(self._marked), self._marked[-1])
            self.field.setGeometry(self.area_of(self._marked))
            self.field.setText(cell_text(self._values, self._marked))
            self.field.selectAll()
            if typed:
                self.field.insert(typed)
            self.field.show()
            self.field.setFocus()

    def _close_field(self) -> None:
        self.field.setModified(False)
        if self.field.hasFocus():
            self.setFocus()
        self.field.hide()

    def _finish(self) -> None:
        is_changed = self.field.isModified()
        self._close_field()
        if is_changed:
            self.edited.emit(self._marked, self.field.text())

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._finish()
        self.viewport().update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        x, y = int(event.position().x()) - self._margin(), int(event.position().y()) - _ROW_HEIGHT
        if self._values.size and x >= 0 and y >= 0:
            rows, columns = self.visible()
            self._mark(rows.start + y // _ROW_HEIGHT, columns.start + x // self._width)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
        self._open_field()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _STEPS and self._values.size:
            down, across = _STEPS[key] if self._marked else (0, 0)
            here = self._marked or (0,) * self._values.ndim
            self._mark(self._row_of(here) + down, here[-1] + across)
        elif key == Qt.Key.Key_Escape:
            self._close_field()
        elif is_enter(event):
            self._open_field()
        elif event.text() and event.text() in "0123456789+-.":
            self._open_field(event.text())
        else:
            super().keyPressEvent(event)

    def _margin(self) -> int:
        widest = ", ".join("0" * len(str(size)) for size in (*self._leading, 0))
        return self.fontMetrics().horizontalAdvance(widest) + 18

    def _set_ranges(self) -> None:
        size = self.viewport().size()
        rows = size.height() // _ROW_HEIGHT - 1
        columns = (size.width() - self._margin()) // self._width
        bars = (
            (self.verticalScrollBar(), prod(self._leading), rows),
            (self.horizontalScrollBar(), self._values.shape[-1], columns),
        )
        for bar, total, fitting in bars:
            bar.setRange(0, min(max(0, total - max(fitting, 1)), _MOST_STEPS))
            bar.setPageStep(max(fitting, 1))

    def go_to(self, index: tuple[int, ...]) -> None:
        self._marked = index
        self.verticalScrollBar().setValue(min(self._row_of(index) - 1, _MOST_STEPS))
        self.horizontalScrollBar().setValue(min(index[-1] - 1, _MOST_STEPS))
        self.viewport().update()

    def visible(self) -> tuple[range, range]:
        size = self.viewport().size()
        top, left = self.verticalScrollBar().value(), self.horizontalScrollBar().value()
        bottom = min(prod(self._leading), top + size.height() // _ROW_HEIGHT + 1)
        right = min(self._values.shape[-1], left + size.width() // self._width + 1)
        return range(top, bottom), range(left, right)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._set_ranges()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colours, margin = QPainter(self.viewport()), theme(), self._margin()
        whole, (rows, columns) = self.viewport().rect(), self.visible()
        painter.fillRect(whole, colours["panel"])
        painter.fillRect(0, 0, whole.width(), _ROW_HEIGHT, colours["window"])
        painter.fillRect(0, 0, margin, whole.height(), colours["window"])

        def write(area: QRect, text: str, colour: str) -> None:
            painter.setPen(colours[colour])
            fitted = self.fontMetrics().elidedText(
                text, Qt.TextElideMode.ElideMiddle, area.width() - 8
            )
            painter.drawText(area.adjusted(0, 0, -6, 0), _RIGHT, fitted)

        lefts = [margin + place * self._width for place in range(len(columns))]
        for left, last in zip(lefts, columns, strict=True):
            write(QRect(left, 0, self._width, _ROW_HEIGHT), str(last), "muted")
        for line, number in enumerate(rows, start=1):
            leading, top = self._index_of(number), line * _ROW_HEIGHT
            write(QRect(0, top, margin, _ROW_HEIGHT), ", ".join([*map(str, leading), ":"]), "muted")
            for left, last in zip(lefts, columns, strict=True):
                area = QRect(left, top, self._width, _ROW_HEIGHT)
                if (*leading, last) == self._marked:
                    painter.fillRect(area, colours["selected"])
                text = cell_text(self._values, (*leading, last))
                write(area, text, _COLOURS.get(text, "text"))


class ValueTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.cells = ValueGrid()
        self.index = configured(Field(), accessibleName="Go to index", maximumWidth=190)
        self._answer = label(style="muted")
        self._values: Array = np.zeros(1)
        self.index.returnPressed.connect(self._go)
        self._subject: tuple[DocumentState, str, int] | None = None  # with the tensor's rank
        self._choices: list[ConstantUser] = []
        self._how = Elided(style="muted")
        shared = "This constant is shared. Changing it for one user gives that node a copy."
        self.users = dropdown("Change for", (), minimumWidth=120, maximumWidth=190, toolTip=shared)
        self.cells.edited.connect(self._set_element)
        top = row(label("Go to", "muted"), self.index, self._answer, None, self._how, self.users)
        self.setLayout(column(top, self.cells, gap=4))

    def _offer_editing(self, state: DocumentState, subject: MeasuredTensor) -> None:
        is_constant = not state.read_only and stored_constant(state.scope, subject.name) is not None
        self.cells.is_editable = is_constant and subject.values.size <= MOST_EDITED
        choices = user_choices(state, subject.name) if self.cells.is_editable else {}
        if list(choices.values()) != self._choices:
            self._choices = list(choices.values())
            self.users.clear()
            self.users.addItems([printable(title) for title in choices])
        self.users.setVisible(bool(choices))
        how = "Change for" if choices else "Double-click a value to change it."
        self._how.setText(
            how if self.cells.is_editable else "Too large to edit here." * is_constant
        )

    def _set_element(self, index: tuple[int, ...], text: str) -> None:
        assert self._subject is not None
        state, name, rank = self._subject
        only = self._choices[self.users.currentIndex()] if self._choices else (None, 0)
        state.edit_requested.emit(SetElement(state.graph_id, name, index[:rank], text, *only))

    def show_subject(self, state: DocumentState, subject: MeasuredTensor) -> None:
        self._values, found = np.atleast_1d(subject.values), subject.statistics
        shown = (state, subject.name, subject.values.ndim)
        is_same, self._subject = shown == self._subject, shown
        self._offer_editing(state, subject)
        is_short = found is not None and found.needed is not None and found.needed.bits < 18
        self.cells.show_values(subject.values, is_short, is_same)
        self.index.setPlaceholderText(", ".join("0" * self._values.ndim))
        self._answer.clear()

    def _go(self) -> None:
        shape = self._values.shape
        index = tuple(map(int, re.findall("-?[0-9]{1,18}", self.index.text())))
        if len(index) == len(shape) and all(-n <= i < n for i, n in zip(index, shape, strict=True)):
            index = tuple(i % n for i, n in zip(index, shape, strict=True))
            self.cells.go_to(index)
            self._answer.setText(f"= {cell_text(self._values, index)}")
        elif len(index) == len(shape):
            self._answer.setText(f"That lies outside {shape_text(shape)}. Indices start at 0.")
        else:
            self._answer.setText(f"Give one index for each axis of {shape_text(shape)}.")
