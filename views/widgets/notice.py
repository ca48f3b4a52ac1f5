"""Messages that do not block the window: a strip with buttons, and a toast."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, QSize, Qt, QTimer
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
        self._status_line: QWidget | None = None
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

    def share(self, status_line: QWidget) -> None:
        """Lets a short message stand over this line, when the canvas is low."""
        self._status_line = status_line
        status_line.installEventFilter(self)

    def _place(self) -> None:
        """Places the toast at the foot of the canvas or, if that is low, in the status line.

        Only one line fits there. More would cover a panel's last row, or a task's Cancel.
        """
        host, line, window = self._host, self._status_line, self.window()
        is_low = host.height() < _LOW
        width = self.fontMetrics().horizontalAdvance(self.text()) + 44
        if is_low and line is not None and width <= line.width():
            self.setMargin(0)
            corner = line.mapTo(window, QPoint(line.width() - width, 0))
            self.setGeometry(QRect(corner, QSize(width, line.height())))
            return
        self.setMargin(6 if is_low else 10)
        width = min(width, host.width() - 40, window.width() if is_low else 560)
        self.resize(width, self.heightForWidth(width))
        corner = host.mapTo(window, QPoint((host.width() - width) // 2, host.height() - 14))
        self.move(corner - QPoint(0, self.height()))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and self.isVisible():
            self._place()
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.hide()
