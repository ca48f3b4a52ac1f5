"""A table of text and figures, which draws only the rows in view."""

from collections.abc import Collection, Mapping, Sequence
from heapq import nlargest
from typing import Any, Generic, Protocol, TypeVar

from PySide6.QtCore import QAbstractTableModel, QItemSelectionModel, QRect, Qt
from PySide6.QtGui import QPainter, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from stitchboard.model.support.wording import printable
from stitchboard.views.widgets.controls import configured, icon, tooltip
from stitchboard.views.widgets.rows import Index, RowView
from stitchboard.views.widgets.theme import theme

_Role = Qt.ItemDataRole
_LEFT = int(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
_RIGHT = int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
_SELECTED = QStyle.StateFlag.State_Selected.value  # as an int: enums are slow, cell by cell
_PADDING, _ICON_WIDTH, _SWATCH_WIDTH = 8, 20, 16  # the padding is also the header's, in widgets.qss
_NARROWEST, _WIDEST = 76, 316
_MEASURED = 8  # of the longest texts in a column


class _Line(Protocol):
    @property
    def cells(self) -> Sequence[str]: ...


L = TypeVar("L", bound=_Line)


class TableModel(QAbstractTableModel):
    """The lines of a `Table`, as Qt asks for them."""

    def __init__(self, table: "Table[Any]") -> None:
        super().__init__(table)
        self._table = table

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self._table.lines)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self._table.headings)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role in (_Role.DisplayRole, _Role.EditRole):
            return self._table.text(index.row(), index.column())
        return tooltip(*self._table.describe(index.row())) if role == _Role.ToolTipRole else None

    def headerData(self, section: int, side: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        table = self._table
        if side is Qt.Orientation.Vertical or not 0 <= section < len(table.headings):
            return None
        heading = table.headings[section]
        if role == _Role.DisplayRole:
            return heading
        if role == _Role.TextAlignmentRole:
            return _LEFT if table.is_text(section) else _RIGHT
        if role == _Role.DecorationRole and heading in table.SWATCHES:
            return icon("square", table.SWATCHES[heading])
        return tooltip(table.HELP.get(heading, "")) if role == _Role.ToolTipRole else None


class _Delegate(QStyledItemDelegate):
    def __init__(self, table: "Table[Any]") -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        table, area, row = self._table, option.rect, index.row()
        if option.state.value & _SELECTED:
            painter.fillRect(area, theme()["selected"])
        elif row == table.hovered_row and table.viewport().underMouse():
            painter.fillRect(area, theme()["hover"])
        table.paint_cell(painter, area.adjusted(_PADDING, 0, -_PADDING, 0), row, index.column())


class Table(RowView, Generic[L]):
    """Lines of cells under a header. Text is aligned to the left, and figures to the right."""

    TEXT_COLUMNS: Collection[str] = ()  # by heading; the first column always holds text
    HELP: Mapping[str, str] = {}  # tooltips, by heading
    SWATCHES: Mapping[str, str] = {}  # the theme colour beside a heading
    LEAST_COLUMN_WIDTH = 0
    MODEL = TableModel

    headings: Sequence[str] = ()
    lines: Sequence[L] = ()

    def __init__(self, name: str, row_height: int = 22) -> None:
        super().__init__(name, row_height)
        self.hovered_row = -1
        self.least_last_width = _NARROWEST  # of a last column of text
        self._widths: list[int] = []
        self._indent = 0
        self.set_model(self.MODEL(self))
        self.setItemDelegate(_Delegate(self))
        self.setSelectionBehavior(RowView.SelectionBehavior.SelectRows)
        header = configured(self.horizontalHeader(), objectName="table", sectionsClickable=False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        # With the table's own, the header would visit every selected cell whenever it is painted.
        header.setSelectionModel(QItemSelectionModel(self.model(), header))
        self.entered.connect(lambda index: setattr(self, "hovered_row", index.row()))
        self.viewportEntered.connect(lambda: setattr(self, "hovered_row", -1))

    def mark_of(self, line: L) -> tuple[str, str] | None:
        """The icon before a line, and its theme colour."""
        return None

    def colour_of(self, row: int, column: int) -> str:
        """The theme colour of a cell's text."""
        return "text"

    def is_text(self, column: int) -> bool:
        return column == 0 or self.headings[column] in self.TEXT_COLUMNS

    def text(self, row: int, column: int) -> str:
        cells = self.lines[row].cells
        return cells[column] if column < len(cells) else ""

    def describe(self, row: int) -> tuple[str, ...]:
        pairs = zip(self.headings, self.lines[row].cells, strict=False)
        return tuple(f"{heading}: {text}" for heading, text in pairs if text)

    def show_lines(self, headings: Sequence[str], lines: Sequence[L]) -> None:
        with self.resetting():
            self.headings, self.lines = headings, lines
            self._indent = _ICON_WIDTH if any(map(self.mark_of, lines)) else 0
            self._widths = [self._width_of(column) for column in range(len(headings))]
        self._fit_columns()

    def text_width(self, column: int) -> int:
        """The width of the longest texts in a column."""
        texts = (line.cells[column] for line in self.lines if column < len(line.cells))
        longest = nlargest(_MEASURED, texts, key=len)
        return max(map(self.fontMetrics().horizontalAdvance, longest), default=0)

    def _width_of(self, column: int) -> int:
        heading = self.headings[column]
        title = self.fontMetrics().horizontalAdvance(heading)
        title += _SWATCH_WIDTH * (heading in self.SWATCHES)
        width = min(max(title, self.text_width(column)) + 2 * _PADDING + 2, _WIDEST)
        return max(width, self.LEAST_COLUMN_WIDTH) + self._indent * (column == 0)

    def _fit_columns(self) -> None:
        """Gives spare room to the last column of text. The first gives way when room is short."""
        if not (widths := list(self._widths)):
            return
        room = self.viewport().width()
        elastic = max(filter(self.is_text, range(len(widths))))
        if elastic == len(widths) - 1:
            widths[elastic] = self.least_last_width
        narrowest = min(widths[0], _NARROWEST + self._indent)
        widths[0] = max(widths[0] + min(room - sum(widths), 0), narrowest)
        widths[elastic] += max(room - sum(widths), 0)
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_columns()
        super().resizeEvent(event)

    def paint_cell(self, painter: QPainter, area: QRect, row: int, column: int) -> None:
        text, colour = self.text(row, column), self.colour_of(row, column)
        if column == 0 and self._indent:
            if mark := self.mark_of(self.lines[row]):
                icon(*mark).paint(painter, QRect(area.left(), area.center().y() - 7, 16, 16))
            area = area.adjusted(self._indent, 0, 0, 0)
        if self.is_text(column):
            self.write(painter, area, text, colour, keep_end=column < len(self.headings) - 1)
        else:
            painter.setPen(theme()[colour])
            painter.drawText(area, _RIGHT, printable(text))
