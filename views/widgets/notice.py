"""Messages that do not block the window: a strip with buttons, and a toast."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QLabel, QWidget

from stitchboard.model.support.wording import printable
from stitchboard.views.widgets.controls import Elided, IconButton, button, configured, row

_LOW = 560  # pixels; over a host lower than this, a message would hide too much of the graph


class Notice(QWidget):
    def __init__(self, actions: Mapping[str, Callable[[], object]]) -> None:
        super().__init__()
        configured(self, objectName="strip")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.line = Elided(style="warning")
        buttons = (button(title, action, "small") for title, action in actions.items())
        dismiss = IconButton("close", "Dismiss", self.hide)
        self.setLayout(row(self.line, None, *buttons, dismiss, margins=(12, 3, 4, 4)))
        self.hide()


class Toast(QLabel):
    """A message that shows for a moment and needs no answer."""

    def __init__(self, host: QWidget) -> None:
        super().__init__(host.window(), textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self._host = host
        self._lift = 0
        host.installEventFilter(self)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.hide)
        self.hide()

    def say(self, text: str, is_error: bool = False) -> None:
        self.setObjectName("toast-error" if is_error else "toast")
        self.style().polish(self)
        self.setText(printable(text))
        self._place()
        self.show()
        self.raise_()
        self._timer.start(2000 + 45 * len(text))  # long enough to read

    def keep_clear(self, height: int) -> None:
        """Leaves this much of the window's foot uncovered."""
        self._lift = height
        if self.isVisible():
            self._place()

    def _place(self) -> None:
        """Places the toast at the foot of the canvas or, if that is low, over the status bar."""
        host, window = self._host, self.window()
        is_low = host.height() < _LOW
        self.setMargin(6 if is_low else 10)
        most = window.width() * 2 // 3 if is_low else min(host.width() - 40, 560)
        width = min(self.fontMetrics().horizontalAdvance(self.text()) + 44, most)
        self.resize(width, self.heightForWidth(width))
        if is_low:
            corner = QPoint(window.width() - width - 4, window.height() - 2 - self._lift)
        else:
            corner = host.mapTo(window, QPoint((host.width() - width) // 2, host.height() - 14))
        self.move(corner - QPoint(0, self.height()))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and self.isVisible():
            self._place()
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.hide()
