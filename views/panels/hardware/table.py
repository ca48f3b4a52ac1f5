"""The editable table of layers. An edit goes to every selected row that can take it."""

from functools import partial
from itertools import accumulate
from string import Template
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QEvent,
    QItemSelectionModel,
    QPoint,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QContextMenuEvent,
    QFont,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QHeaderView,
    QInputDialog,
    QMenu,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from stitchboard.model.ops.finn.common import IN_DEPTHS
from stitchboard.model.support.wording import printable
from stitchboard.passes.folding import columns, manual_settings
from stitchboard.passes.folding.estimates import NO_ESTIMATE, Row
from stitchboard.passes.folding.manual_settings import DOWN, UP, setting
from stitchboard.passes.hardware.streams import Stage
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.panels.hardware.sheet import (
    COLUMNS,
    LOCK,
    Listing,
    Sheet,
    indented,
    short_value,
)
from stitchboard.views.widgets.controls import configured, icon, tooltip
from stitchboard.views.widgets.rows import Index, selected_rows, selection_of
from stitchboard.views.widgets.theme import theme

_Key, _Select = Qt.Key, QItemSelectionModel.SelectionFlag
_STEPS: dict[int, str] = {_Key.Key_Plus: UP, _Key.Key_Equal: UP, _Key.Key_Minus: DOWN}
_OPENERS = (_Key.Key_Return, _Key.Key_Enter, _Key.Key_Space, _Key.Key_F2)
_NAME_WIDTH, _ROW_HEIGHT, _PADDING = 168, 20, 14

_HEADERS = Template("""
QHeaderView::section, QTableCornerButton::section { background: $panel; border: none; }
QHeaderView::section:vertical { color: $text; padding: 0 6px 0 8px; }
QHeaderView::section:vertical:checked { background: $selected; font-weight: normal; }
QHeaderView::section:horizontal, QTableCornerButton::section {
  color: $muted; border-bottom: 1px solid $border; padding: 3px; }
QHeaderView::up-arrow, QHeaderView::down-arrow { image: none; width: 0; }
QAbstractScrollArea::corner { background: $panel; border: none; }
""")
_Role = Qt.ItemDataRole
_HEADER_ROLES = {
    _Role.DisplayRole,
    _Role.DecorationRole,
    _Role.ToolTipRole,
    _Role.TextAlignmentRole,
}


def _can_lock(row: Row) -> bool:
    return bool(row.layer and row.layer.foldings)


def _alignment(column: columns.Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignLeft if column in columns.WORDS else Qt.AlignmentFlag.AlignRight
    return side | Qt.AlignmentFlag.AlignVCenter


class LayerTableModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.sheet: Sheet | None = None
        self.locked: frozenset[int] = frozenset()
        self._answers: dict[tuple[int, int], dict[int, object]] = {}

    def show_sheet(self, sheet: Sheet | None, locked: frozenset[int]) -> None:
        self.beginResetModel()
        self.sheet, self.locked, self._answers = sheet, locked, {}
        self.rows = sheet.rows if sheet else []
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(COLUMNS)

    def title(self, number: int) -> str:
        title, listing = COLUMNS[number].title, self.sheet.listing if self.sheet else Listing()
        is_key = title and number == listing.sorted_by
        arrow = f" {'▼' if listing.is_falling else '▲'}" if is_key else ""
        return indented(COLUMNS[number], title + arrow)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if role not in _HEADER_ROLES:
            return None
        if orientation is Qt.Orientation.Vertical:
            row = self.rows[section]
            if role == _Role.ToolTipRole:
                return tooltip(row.label, (row.stage or row.node).op_type)
            return printable(row.label) if role == _Role.DisplayRole else None
        column = COLUMNS[section]
        if role == _Role.DecorationRole:
            return icon("lock-outline") if column is LOCK else None
        if role == _Role.ToolTipRole:
            return tooltip(column.help)
        return self.title(section) if role == _Role.DisplayRole else _alignment(column)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        """A cell's value for a role. It is cached, since Qt asks for seven at each paint."""
        place = index.row(), index.column()
        if place not in self._answers:
            assert self.sheet is not None
            row, column = self.rows[place[0]], COLUMNS[place[1]]
            is_lock = column is LOCK
            self._answers[place] = self._lock(row) if is_lock else _cell(self.sheet, row, column)
        return self._answers[place].get(role)

    def _lock(self, row: Row) -> dict[int, object]:
        is_locked = row.node.id in self.locked
        look = ("lock", "accent") if is_locked else ("lock-open-variant-outline", "wire")
        return {_Role.DecorationRole: icon(*look)} if _can_lock(row) else {}


def _cell(sheet: Sheet, row: Row, column: columns.Column) -> dict[int, object]:
    estimate, before = sheet.estimate, sheet.before(row, column)
    value, is_editable = column.value(estimate, row), bool(column.attribute_of(row))
    is_slowest = column is columns.CYCLES and row is estimate.bottleneck
    ink = "slowest" if is_slowest else "muted" if value in (0, NO_ESTIMATE) else "text"
    if is_editable:
        foldings = row.layer.foldings if row.layer else ()
        is_illegal = any(f.attribute == column.attribute and not f.is_legal for f in foldings)
        ink = "error" if is_illegal else "accent"
    has_moved = before not in (None, value) and not isinstance(before, float)
    answers: dict[int, object] = {
        _Role.DisplayRole: sheet.text(row, column),
        _Role.TextAlignmentRole: _alignment(column),
        _Role.ForegroundRole: theme()[ink],
        _Role.ToolTipRole: tooltip(
            "The bottleneck." if is_slowest else "",
            row.doubt if column.kind or column is columns.CYCLES else "",
            column.kind and row.caveat(column.kind if row.has_formula else "LUT"),
            "Enter lists the legal values. + and - step through them." if is_editable else "",
            f"Baseline: {short_value(before)}" if has_moved else "",
        ),
    }
    if is_slowest:
        answers[_Role.FontRole] = font = QFont()
        font.setBold(True)
    return answers


class _CurrentCell(QStyledItemDelegate):
    """Frames the cell that the keys act on, since whole rows are selected."""

    def __init__(self, table: QTableView) -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        current, selection = self._table.currentIndex(), self._table.selectionModel()
        if index.column() == current.column() and selection.isSelected(index):
            painter.save()
            painter.setPen(QPen(theme()["accent" if self._table.hasFocus() else "card_border"]))
            painter.drawRect(option.rect.adjusted(0, 0, -1, -1))
            painter.restore()


class LayerTable(QTableView):
    picked = Signal()  # the user changed the selection
    resorted = Signal()

    def __init__(self) -> None:
        super().__init__()
        configured(self, showGrid=False, accessibleName="Layers", tabKeyNavigation=False)
        self.setWordWrap(False)
        self.setCornerButtonEnabled(False)
        self.setIconSize(QSize(13, 13))
        self.cells = LayerTableModel()
        self.shows_adapters = False
        self._session: FoldingSession | None = None
        self._is_following = False
        self._widths: list[int] = []  # those that the texts need
        self.setModel(self.cells)
        self.setItemDelegate(_CurrentCell(self))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        names, titles = self.verticalHeader(), self.horizontalHeader()
        configured(names, minimumSectionSize=_ROW_HEIGHT, defaultSectionSize=_ROW_HEIGHT)
        names.setFixedWidth(_NAME_WIDTH)
        names.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        names.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        names.sectionDoubleClicked.connect(self._open_partition)
        configured(titles, highlightSections=False, minimumSectionSize=22)
        configured(titles, showSortIndicator=True, sortIndicatorClearable=True)
        titles.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        titles.setSelectionModel(QItemSelectionModel(self.cells, self))  # or it asks after each row
        titles.sectionPressed.disconnect()  # it would select the column
        titles.sortIndicatorChanged.connect(self.resorted)
        self.selectionModel().selectionChanged.connect(self._announce)

    def minimumSizeHint(self) -> QSize:
        return QSize(_NAME_WIDTH + 60, 50)

    @property
    def listing(self) -> Listing:
        titles = self.horizontalHeader()
        is_falling = titles.sortIndicatorOrder() is Qt.SortOrder.DescendingOrder
        return Listing(self.shows_adapters, titles.sortIndicatorSection(), is_falling)

    def show_sheet(self, session: FoldingSession | None, sheet: Sheet | None) -> None:
        chosen, current = self.chosen_ids, self.currentIndex()
        column = current.column() if current.isValid() else COLUMNS.index(columns.PE)
        focus = self.cells.rows[current.row()].node.id if current.isValid() else None
        scrolled = [
            (bar, bar.value()) for bar in (self.horizontalScrollBar(), self.verticalScrollBar())
        ]
        is_same, self._session = session is self._session, session
        self._is_following = True
        self.cells.show_sheet(sheet, session.locked if session else frozenset())
        self._select(chosen if is_same else [], focus, column)
        self._is_following = False
        if sheet is None:
            return
        self._recolour()
        self._fit_columns(sheet)
        self.updateGeometries()
        for bar, value in scrolled:
            bar.setValue(value if is_same else 0)

    def _recolour(self) -> None:
        roles = ("panel", "muted", "text", "border", "selected")
        style = _HEADERS.substitute({role: theme()[role].name() for role in roles})
        if style != self.styleSheet():
            self.setStyleSheet(style)

    def _fit_columns(self, sheet: Sheet) -> None:
        width_of = self.fontMetrics().horizontalAdvance
        self._widths = []
        for number, column in enumerate(COLUMNS):
            texts = sheet.longest_texts[number]
            title = width_of(self.cells.title(number))
            widest = max(map(width_of, texts), default=0)
            widest += widest // 7 if column is columns.CYCLES else 0  # the bottleneck is bold
            self._widths.append(24 if column is LOCK else max(title, widest) + _PADDING)
        self._spread_columns()

    def _spread_columns(self) -> None:
        """Shares the spare room among the columns that fit, so that the edge cuts none."""
        room = self.viewport().width()
        fitting = sum(end <= room for end in accumulate(self._widths))
        spare = room - sum(self._widths[:fitting]) if 1 < fitting < len(self._widths) else 0
        for number, width in enumerate(self._widths):
            extra = spare // (fitting - number) if 0 < number < fitting else 0
            spare -= extra
            self.setColumnWidth(number, width + extra)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._spread_columns()

    @property
    def chosen(self) -> list[Row]:
        return [self.cells.rows[number] for number in sorted(set(selected_rows(self)))]

    @property
    def chosen_ids(self) -> list[int]:
        return [row.node.id for row in self.chosen]

    def _select(self, nodes: list[int], focus: int | None, column: int) -> None:
        places = self.cells.sheet.places if self.cells.sheet else {}
        selection = selection_of(
            self.cells, sorted(places[node] for node in nodes if node in places)
        )
        if focus in places:
            current = self.cells.index(places[focus], column)
            self.selectionModel().setCurrentIndex(current, _Select.NoUpdate)
        self.selectionModel().select(selection, _Select.ClearAndSelect | _Select.Rows)

    def follow(self, nodes: list[int]) -> None:
        """Selects rows without announcing it."""
        wanted = set(nodes)
        shown = [row.node.id for row in self.cells.rows if row.node.id in wanted]
        if shown != self.chosen_ids:
            self._is_following = True
            column = max(self.currentIndex().column(), COLUMNS.index(columns.PE))
            self._select(shown, shown[0] if shown else None, column)
            self._is_following = False

    def _announce(self) -> None:
        if not self._is_following:
            self.picked.emit()

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        self.viewport().update()

    def _open_partition(self) -> None:
        if self._session and (partition := self._session.partition) is not None:
            self._session.state.partition_requested.emit(partition)

    def _subjects(self) -> dict[Stage, str]:
        """The selected layers that can take the current column, and its attribute in each."""
        column = COLUMNS[self.currentIndex().column()]
        return {r.stage: name for r in self.chosen if r.stage and (name := column.attribute_of(r))}

    def _set(self, value: object) -> None:
        session, sheet, subjects = self._session, self.cells.sheet, self._subjects()
        if session and sheet and subjects:
            session.state.edit_requested.emit(setting(sheet.estimate.design, subjects, value))

    def _toggle_locks(self) -> None:
        if self._session is not None:
            self._session.toggle_locks(row.node.id for row in self.chosen if _can_lock(row))

    def _offer_values(self) -> None:
        estimate, subjects = self.cells.sheet and self.cells.sheet.estimate, self._subjects()
        column = COLUMNS[self.currentIndex().column()]
        if column is LOCK:
            self._toggle_locks()
        if not estimate or not subjects:
            return
        first, *others = (
            manual_settings.legal_values(estimate.design, *item) for item in subjects.items()
        )
        now = {column.value(estimate, estimate.by_node[stage.node.id]) for stage in subjects}
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for value in (value for value in first if all(value in own for own in others)):
            effect = manual_settings.effect_text(estimate, subjects, value)
            action = menu.addAction(f"{short_value(value)}\t{effect}", partial(self._set, value))
            action.setCheckable(True)
            action.setChecked(now == {value})
            if action.isChecked():
                menu.setActiveAction(action)
        if column.attribute == IN_DEPTHS:
            menu.addAction("Other…", self._ask_for_depth)
        if menu.isEmpty():
            menu.addAction("No value is legal for all of these").setEnabled(False)
        corner = self.visualRect(self.currentIndex()).bottomLeft()
        menu.popup(self.viewport().mapToGlobal(corner + QPoint(0, 1)))

    def _ask_for_depth(self) -> None:
        depth, is_given = QInputDialog.getInt(self, "FIFO depth", "Beats to hold", 32, 2, 1 << 30)
        if is_given:
            self._set(depth)

    def _click(self, event: QMouseEvent) -> bool:
        """Handles a click on a lock or on a selected row's setting, and says whether it was one."""
        index = self.indexAt(event.position().toPoint())
        if not index.isValid() or event.modifiers() or self._session is None:
            return False
        row, column = self.cells.rows[index.row()], COLUMNS[index.column()]
        is_chosen = self.selectionModel().isSelected(index)
        if column is LOCK and _can_lock(row) and not is_chosen:
            self._session.toggle_locks([row.node.id])
            return True
        if not is_chosen or not (column.attribute_of(row) or (column is LOCK and _can_lock(row))):
            return False
        self.selectionModel().setCurrentIndex(index, _Select.NoUpdate)
        self._offer_values()
        return True

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_left = event.button() is Qt.MouseButton.LeftButton
        if not (is_left and self._click(event)):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._click(event):
            self._open_partition()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if (index := self.indexAt(event.pos())).isValid() and COLUMNS[index.column()] is not LOCK:
            self.selectionModel().setCurrentIndex(index, _Select.NoUpdate)
            self._offer_values()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            is_plain = not event.modifiers() & Qt.KeyboardModifier.ControlModifier
            is_ours = is_plain and event.key() in (*_STEPS, *_OPENERS, _Key.Key_L)
            if is_ours or event.matches(QKeySequence.StandardKey.SelectAll):
                event.accept()
                return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _STEPS:
            self._set(_STEPS[event.key()])
        elif event.key() in _OPENERS:
            self._offer_values()
        elif event.key() == _Key.Key_L:
            self._toggle_locks()
        else:
            super().keyPressEvent(event)
