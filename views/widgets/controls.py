"""Small widgets and layout helpers. Text from a model is data, so none reads it as markup."""

import html
from collections.abc import Callable, Iterable
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, QSize, Qt, QTimer
from PySide6.QtGui import (
    QFocusEvent,
    QIcon,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from stitchboard.model.ir.diagnostics import Severity
from stitchboard.model.support.progress import foreground
from stitchboard.model.support.wording import printable
from stitchboard.views.widgets import theme
from stitchboard.views.widgets.icons import drawn_icon

W = TypeVar("W", bound=QWidget)
B = TypeVar("B", bound=QBoxLayout)
_Part = QWidget | QLayout | None  # of a row or a column; None is a stretch
_Margins = tuple[int, int, int, int]  # left, top, right, bottom
_FLUSH = (0, 0, 0, 0)
TURN_MS = 6  # long enough for input to come in between
_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
DEFAULT_MARK = " (default)"
SEVERITY_ICONS = {Severity.ERROR: "alert-circle", Severity.WARNING: "alert"}


def configured(widget: W, **properties: object) -> W:
    """Sets Qt properties by name; PySide's stubs allow only some of them in a constructor."""
    for name, value in properties.items():
        if not widget.setProperty(name, value):
            raise TypeError(f"{type(widget).__name__} cannot take {name}={value!r}")
    return widget


def next_turn(owner: QObject, action: Callable[[], object]) -> QTimer:
    """A timer that, once started, calls `action` after the window has handled its events."""
    timer = QTimer(owner, singleShot=True, interval=TURN_MS)
    timer.timeout.connect(foreground.begin)
    timer.timeout.connect(action)
    return timer


def icon(name: str, colour: str = "muted") -> QIcon:
    return drawn_icon(name, colour, theme.theme())


def tooltip(*lines: str) -> str:
    shown = [html.escape(printable(line[:600])) for line in lines if line]
    return f"<qt>{'<br>'.join(shown)}</qt>" if shown else ""


def literal(text: str) -> str:
    """The text with & escaped, since it marks a mnemonic in buttons, tabs and menus."""
    return printable(text).replace("&", "&&")


def label(text: str = "", style: str = "", wrap: bool = False, selectable: bool = False) -> QLabel:
    made = configured(QLabel(), objectName=style, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setText(text)
    if wrap:  # one long word must not widen the panel
        made.setMinimumWidth(40)
    if selectable:
        made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return made


def show_line(line: QLabel, text: str, style: str) -> None:
    """Sets a label's text and style, and hides it if the text is empty."""
    line.setObjectName(style)
    line.style().polish(line)
    line.setText(printable(text.replace("\n", " ")))
    line.setVisible(bool(text))


def is_enter(event: QEvent) -> bool:
    is_press = event.type() == QEvent.Type.KeyPress
    return is_press and isinstance(event, QKeyEvent) and event.key() in _ENTER_KEYS


class _Button(QPushButton):
    """A button that takes Enter from the default button once it has been reached with Tab."""

    _takes_enter = False

    def focusInEvent(self, event: QFocusEvent) -> None:
        reasons = Qt.FocusReason
        if event.reason() is not reasons.ActiveWindowFocusReason:
            is_tab = event.reason() in (reasons.TabFocusReason, reasons.BacktabFocusReason)
            by_key = self.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
            self._takes_enter = is_tab and by_key
        super().focusInEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._takes_enter and is_enter(event):
            self.click()
        else:
            super().keyPressEvent(event)


def button(text: str, action: Callable[[], object], style: str = "") -> QPushButton:
    made = configured(_Button(literal(text)), objectName=style, autoDefault=False)
    made.clicked.connect(lambda: action())
    return made


def _filled(layout: B, parts: Iterable[_Part], gap: int, margins: _Margins, stretch: _Part) -> B:
    layout.setContentsMargins(*margins)
    layout.setSpacing(gap)
    for part in parts:
        if part is None:
            layout.addStretch()
        elif isinstance(part, QLayout):
            layout.addLayout(part, int(part is stretch))
        else:
            layout.addWidget(part, int(part is stretch))
    return layout


def row(
    *parts: _Part, gap: int = 6, margins: _Margins = _FLUSH, stretch: _Part = None
) -> QHBoxLayout:
    """A horizontal layout, in which the part `stretch` takes the spare room."""
    return _filled(QHBoxLayout(), parts, gap, margins, stretch)


def column(
    *parts: _Part, gap: int = 6, margins: _Margins = _FLUSH, stretch: _Part = None
) -> QVBoxLayout:
    return _filled(QVBoxLayout(), parts, gap, margins, stretch)


def container(layout: QLayout, style: str = "") -> QWidget:
    """A widget that only holds a layout. `style` is its name in the style sheet."""
    made = configured(QWidget(), objectName=style)
    made.setLayout(layout)
    return made


def scrolling(content: QWidget) -> QScrollArea:
    """A vertical scroll area that gives `content` the height that it needs."""
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    content.setAutoFillBackground(False)
    area.viewport().setAutoFillBackground(False)
    return area


def clear(layout: QLayout) -> None:
    while (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()
        elif (inner := item.layout()) is not None:
            clear(inner)


class IconButton(QToolButton):
    def __init__(self, name: str, help: str, action: Callable[[], object]) -> None:
        super().__init__()
        configured(self, toolTip=tooltip(help), accessibleName=help)
        self._name = name
        self._recolour()
        self.clicked.connect(lambda: action())
        theme.current.changed.connect(self._recolour)

    def _recolour(self) -> None:
        self.setIcon(icon(self._name))


class Elided(QLabel):
    """A one-line label that is elided when room is short. With an action, it is a link."""

    def __init__(self, text: str = "", style: str = "", action: Callable[[], object] | None = None):
        super().__init__()
        configured(self, objectName=style, textFormat=Qt.TextFormat.PlainText)
        self._action = action
        self.setText(printable(text))
        self.setToolTip(tooltip(text))
        if action is not None:
            self.setCursor(Qt.CursorShape.PointingHandCursor)
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def minimumSizeHint(self) -> QSize:
        return QSize(24, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, area = QPainter(self), self.contentsRect()
        if self._action is not None:
            painter.setPen(theme.theme()["accent"])
            font = painter.font()
            font.setUnderline(self.hasFocus())
            painter.setFont(font)
        text = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideMiddle, area.width() + 1
        )
        painter.drawText(area, int(self.alignment()), text)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._action is not None and event.button() == Qt.MouseButton.LeftButton:
            self._action()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._action is not None and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space):
            self._action()
        else:
            super().keyPressEvent(event)


class Field(QLineEdit):
    """A text field that leaves Undo and Redo to the document unless something has been typed."""

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            keys = QKeySequence.StandardKey
            is_history = event.matches(keys.Undo) or event.matches(keys.Redo)
            is_palette = (
                event.key() == Qt.Key.Key_K
                and event.modifiers() & Qt.KeyboardModifier.ControlModifier
            )
            if is_palette or (is_history and not self.isModified()):
                return False
        return super().event(event)


def search_field(name: str, placeholder: str) -> Field:
    field = Field(placeholderText=placeholder, clearButtonEnabled=True)
    return configured(field, accessibleName=name)


class Dropdown(QComboBox):
    """A combo box that ignores the wheel, so that scrolling a panel never changes a value."""

    def __init__(self) -> None:
        super().__init__(maxVisibleItems=16, minimumContentsLength=4)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Paints as Qt does, but ends text that does not fit in an ellipsis."""
        painter, option = QStylePainter(self), QStyleOptionComboBox()
        self.initStyleOption(option)
        painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
        text = option.currentText if self.currentIndex() >= 0 else self.placeholderText()
        control, field = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        room = self.style().subControlRect(control, option, field, self).width() - 2
        if self.fontMetrics().horizontalAdvance(text) > room:
            text = text.removesuffix(DEFAULT_MARK)
        option.currentText = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()


def dropdown(name: str, texts: Iterable[str], current: str = "", **properties: object) -> Dropdown:
    """A `Dropdown` of these texts. `name` is for screen readers."""
    box = configured(Dropdown(), accessibleName=name, **properties)
    box.addItems([printable(text) for text in texts])
    box.setCurrentText(printable(current))
    return box
