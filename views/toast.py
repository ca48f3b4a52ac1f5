"""A message that shows over the canvas for a moment and asks for nothing."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QLabel, QWidget

from stitchboard.model.wording import printable


class Toast(QLabel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self._host = parent
        self.setMargin(10)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.hide)
        self.hide()

    def say(self, text: str, is_error: bool = False) -> None:
        self.setObjectName("toast-error" if is_error else "toast")
        self.style().polish(self)
        self.setText(printable(text))
        room = self._host.size()
        width = min(self.fontMetrics().horizontalAdvance(self.text()) + 44, room.width() - 40, 560)
        self.resize(width, self.heightForWidth(width))
        self.move((room.width() - width) // 2, room.height() - self.height() - 14)
        self.show()
        self.raise_()
        self._timer.start(2000 + 45 * len(text))  # long enough to read

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.hide()
