"""A tensor's values as a table. Only the cells in view are touched, whatever its size."""

import re
from math import prod

import numpy as np
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QWidget

from stitchboard.model.tensor_data import Array, computable
from stitchboard.model.value_types import shape_text
from stitchboard.model.wording import printable
from stitchboard.views.panels.tensors.subject import Subject
from stitchboard.views.theme import theme
from stitchboard.views.widgets import Field, column, configured, label, row

_ROW_HEIGHT = 21
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_MOST_STEPS = 2**31 - 1  # of a scroll bar


def cell_text(values: Array, index: tuple[int, ...]) -> str:
    value = computable(np.asarray(values[index]))[()]
    if isinstance(value, np.floating):
        return str(value).removesuffix(".0")
    return printable(str(value))


class Cells(QAbstractScrollArea):
    """The last axis across, and a row for each index of the others."""

    def __init__(self) -> None:
        super().__init__()
        configured(self, objectName="cells", accessibleName="Values")
        self._values: Array = np.zeros(0)
        self._marked: tuple[int, ...] | None = None
        self._width = 90

    @property
    def _leading(self) -> tuple[int, ...]:
        return self._values.shape[:-1]

    def show_values(self, values: Array, is_whole: bool) -> None:
        self._values, self._marked = np.atleast_1d(values), None
        self._width = 64 if is_whole else 112
        self._set_ranges()
        self.viewport().update()

    def _index_of(self, row: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(row, self._leading))) if self._leading else ()

    def _margin(self) -> int:
        widest = ", ".join("0" * len(str(size)) for size in (*self._leading, 0))
        return self.fontMetrics().horizontalAdvance(widest) + 18

    def _set_ranges(self) -> None:
        size = self.viewport().size()
        bars = (
            (self.verticalScrollBar(), prod(self._leading), size.height() // _ROW_HEIGHT - 1),
            (
                self.horizontalScrollBar(),
                self._values.shape[-1],
                (size.width() - self._margin()) // self._width,
            ),
        )
        for bar, total, fitting in bars:
            bar.setRange(0, min(max(0, total - max(fitting, 1)), _MOST_STEPS))
            bar.setPageStep(max(fitting, 1))

    def go_to(self, index: tuple[int, ...]) -> None:
        self._marked = index
        number = int(np.ravel_multi_index(index[:-1], self._leading)) if self._leading else 0
        self.verticalScrollBar().setValue(min(number - 1, _MOST_STEPS))
        self.horizontalScrollBar().setValue(min(index[-1] - 1, _MOST_STEPS))
        self.viewport().update()

    def visible(self) -> tuple[range, range]:
        size, top, left = (
            self.viewport().size(),
            self.verticalScrollBar().value(),
            self.horizontalScrollBar().value(),
        )
        rows = range(top, min(prod(self._leading), top + size.height() // _ROW_HEIGHT + 1))
        return rows, range(
            left, min(self._values.shape[-1], left + size.width() // self._width + 1)
        )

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

        for place, number in enumerate(columns):
            write(
                QRect(margin + place * self._width, 0, self._width, _ROW_HEIGHT),
                str(number),
                "muted",
            )
        for line, number in enumerate(rows, start=1):
            leading = self._index_of(number)
            write(
                QRect(0, line * _ROW_HEIGHT, margin, _ROW_HEIGHT),
                ", ".join([*map(str, leading), ":"]),
                "muted",
            )
            for place, last in enumerate(columns):
                area = QRect(
                    margin + place * self._width, line * _ROW_HEIGHT, self._width, _ROW_HEIGHT
                )
                if (*leading, last) == self._marked:
                    painter.fillRect(area, colours["selected"])
                text = cell_text(self._values, (*leading, last))
                write(
                    area,
                    text,
                    "muted"
                    if text == "0"
                    else "error"
                    if text in ("nan", "inf", "-inf")
                    else "text",
                )


class ValueTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.cells = Cells()
        self.index = configured(Field(), accessibleName="Go to index", maximumWidth=190)
        self._answer = label(style="muted")
        self._values: Array = np.zeros(1)
        self.index.returnPressed.connect(self._go)
        self.setLayout(
            column(row(label("Go to", "muted"), self.index, self._answer, None), self.cells, gap=4)
        )

    def show_subject(self, subject: Subject) -> None:
        self._values, found = np.atleast_1d(subject.values), subject.statistics
        is_short = found is not None and found.needed is not None and found.needed.bits < 18
        self.cells.show_values(subject.values, is_short)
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
