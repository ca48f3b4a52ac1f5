"""The interpreter's settings while a window is open."""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

from stitchboard.app.window import MainWindow


class Housekeeping(QObject):
    """Keeps the window responsive while Python work runs on other threads.

    Garbage is collected here, on the GUI thread: a collection that a worker set off could
    destroy a widget there, and a full one stalls everything once a large model is open.
    """

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._was_collecting, self._interval = gc.isenabled(), sys.getswitchinterval()
        self._window = window
        gc.disable()
        sys.setswitchinterval(0.0005)
        timer = QTimer(self, interval=2000)
        timer.timeout.connect(self._collect)
        timer.start()
        window.closed.connect(self._restore)

    def _collect(self) -> None:
        if not self._window.tasks.running:
            gc.collect(0 if self._window.documents.controllers else 2)

    def _restore(self) -> None:
        sys.setswitchinterval(self._interval)
        if self._was_collecting:
            gc.enable()
