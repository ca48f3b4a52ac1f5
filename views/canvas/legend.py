"""The legend of the colours on the canvas."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QLinearGradient, QMouseEvent, QPainter, QPixmap
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QWidget

from stitchboard.model.ops.definition import Family
from stitchboard.model.support.wording import printable
from stitchboard.views.canvas.card_style import SCALE
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.widgets.controls import clear, column, configured, label, row
from stitchboard.views.widgets.theme import theme

_WIDTH = 190


def _swatch(*colours: QColor, width: int = 11) -> QLabel:
    pixmap, fill = QPixmap(width, 11), QLinearGradient(0, 0, width, 0)
    for number, colour in enumerate(colours):
        fill.setColorAt(number / max(len(colours) - 1, 1), colour)
    with QPainter(pixmap) as painter:
        painter.fillRect(pixmap.rect(), fill)
    made = label()
    made.setPixmap(pixmap)
    made.setScaledContents(len(colours) > 1)
    return made


def _key(colour: QColor, text: str) -> QHBoxLayout:
    name = label(printable(text[:200]), "muted", wrap=True)
    return row(_swatch(colour), name, stretch=name)


class Legend(QFrame):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        configured(self, objectName="legend", toolTip="Click to hide")
        self._rows = column(gap=3, margins=(9, 7, 9, 8))
        self.setLayout(self._rows)
        self.move(10, 10)
        self.hide()

    def describe(self, overlay: Overlay | None, families: list[Family], is_stale: bool) -> None:
        self.hide()  # rows added to a visible frame stay hidden, and take no room, until later
        clear(self._rows)
        self._rows.addWidget(label(overlay.title if overlay else "Op family", "strong", wrap=True))
        if overlay is None:
            keys = [(theme().families[family], family.value) for family in families]
        else:
            keys = [(theme()[role], text) for role, text in overlay.keys]
            if overlay.ends is not None:
                self._rows.addWidget(_swatch(*(QColor(*stop) for stop in SCALE), width=_WIDTH))
                low, high = (label(text, "muted") for text in overlay.ends)
                self._rows.addLayout(row(low, None, high))
            if overlay.note:
                self._rows.addWidget(label(overlay.note, "muted", wrap=True))
        for colour, text in keys:
            self._rows.addLayout(_key(colour, text))
        if is_stale:
            self._rows.addWidget(label("Stale: the model has changed.", "warning"))
        for part in self.findChildren(QLabel):
            part.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.show()
        self._rows.invalidate()
        width = _WIDTH + 30 if overlay else self._rows.totalSizeHint().width() + 2
        self.resize(width, self._rows.totalHeightForWidth(width))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.hide()
