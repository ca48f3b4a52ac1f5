"""The stage of a panel's running work, with a bar and Cancel."""

from collections.abc import Sequence

from PySide6.QtCore import QSize, QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from stitchboard.model.support.progress import Progress
from stitchboard.views.widgets.controls import Elided, button, configured, row

_MS_APART, _WIDTH = 200, 390


class ProgressStrip(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._running: Sequence[Progress] = ()
        self._stage = Elided(style="muted")
        self._bar = configured(QProgressBar(), textVisible=False, maximum=100)
        self._bar.setFixedSize(90, 6)
        cancel = button("Cancel", self._cancel, "small")
        self.setLayout(row(self._stage, self._bar, cancel, gap=10, stretch=self._stage))
        self.setMaximumWidth(_WIDTH)
        self._ticker = QTimer(self, interval=_MS_APART)
        self._ticker.timeout.connect(self._tick)

    def sizeHint(self) -> QSize:
        """A width that ignores the changing text, so that Cancel stays under the pointer."""
        return QSize(_WIDTH, super().sizeHint().height())

    def follow(self, running: Sequence[Progress]) -> None:
        """Shows the last of these, and hides if there is none. Cancel is for all of them."""
        self._running = running
        self.setVisible(bool(running))
        self._tick()

    def _tick(self) -> None:
        if self._running:
            self._stage.setText(f"{self._running[-1].stage or 'Starting'}…")
            self._bar.setValue(round(100 * self._running[-1].fraction))
            self._ticker.start()
        else:
            self._ticker.stop()

    def _cancel(self) -> None:
        for progress in self._running:
            progress.cancelled = True
