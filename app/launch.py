"""Starts Qt, with a display or without, and opens the window."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QThread, QTimer
from PySide6.QtWidgets import QApplication

from stitchboard.app import fault_log
from stitchboard.app.desktop_entry import DESKTOP_NAME
from stitchboard.app.features.recovery import RecoveryFeature
from stitchboard.app.features.registry import build_features
from stitchboard.app.shell.responsiveness import Housekeeping
from stitchboard.app.shell.settings import Settings
from stitchboard.app.shell.window import MainWindow
from stitchboard.app.workspace import Workspace
from stitchboard.model.ops.standard.schemas import NEWEST_OPSET, schema_of
from stitchboard.model.support.errors import Error
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.widgets.theme import choose_font

_NO_DISPLAY = (
    "There is no display to open the window on. Use a desktop or `ssh -X`, or work without "
    "one: `stitchboard --help` lists the commands."
)
_BROKEN_DISPLAY = (
    "The window cannot open on this display. Check DISPLAY, and that Qt's X11 libraries are "
    "installed (on Debian and Ubuntu: libxcb-cursor0 and libxkbcommon-x11-0)."
)
_PAUSE_MS = 40  # between the steps of warming up
_shown: dict[MainWindow, ExitStack] = {}  # windows that outlive the call that opened them


def application(needs_display: bool) -> QApplication:
    existing = QApplication.instance()
    if isinstance(existing, QApplication):
        return existing
    arguments = ["stitchboard"]
    chooses = sys.platform.startswith("linux") and not os.environ.get("QT_QPA_PLATFORM")
    if chooses:
        wanted = (("xcb", "DISPLAY"), ("wayland", "WAYLAND_DISPLAY")) if needs_display else ()
        platforms = [name for name, variable in wanted if os.environ.get(variable)]
        if needs_display and not platforms:
            raise Error(_NO_DISPLAY)
        # With no platform that works, Qt would abort the process, a notebook's kernel too.
        arguments += ["-platform", ";".join([*platforms, "offscreen"])]
    created = QApplication(arguments)
    if chooses and needs_display and created.platformName() == "offscreen":
        created.shutdown()
        raise Error(_BROKEN_DISPLAY)
    created.setApplicationName("Stitchboard")
    created.setDesktopFileName(DESKTOP_NAME)
    created.setStyle("Fusion")
    choose_font()
    return created


def open_window(settings: Settings | None = None) -> MainWindow:
    application(needs_display=True)
    window = MainWindow(settings or Settings(), build_features)
    window.show()
    Housekeeping(window)
    _warm_up(window)
    return window


def _warm_up_steps(window: MainWindow) -> Iterator[None]:
    schema_of("", "Identity", NEWEST_OPSET)  # onnx registers every op at once, holding the GIL
    yield
    for text in CardStyle().usual_fonts():
        text.width("0")  # which loads its font
    yield
    yield from window.docks.warm_up()


def _warm_up(window: MainWindow) -> None:
    """Uses the time on the welcome page to load what the first model would have to wait for."""
    steps, timer = _warm_up_steps(window), QTimer(window, interval=_PAUSE_MS)

    def take_step() -> None:
        if window.documents.controllers or window.tasks.running or next(steps, True):
            timer.stop()

    timer.timeout.connect(take_step)
    timer.start()


@contextmanager
def _attended(window: MainWindow) -> Iterator[None]:
    """Logs crashes, catches exceptions and offers recovery, for a window that has a user."""
    with fault_log.crashes_logged(), window.faults.catching():
        fault_log.note("The window opened.")
        window.feature(RecoveryFeature).offer()
        yield


def _terminate(window: MainWindow, number: int) -> None:
    """Ends the process without a question. It keeps the journals, and stops outside tools."""
    window.feature(RecoveryFeature).journal_thread.flush()
    window.tasks.shut_down()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _on_signal(number: int, action: Callable[[], object]) -> None:
    """Runs `action` from the event loop, since a signal may interrupt code that is half done."""
    signal.signal(number, lambda *_: QTimer.singleShot(0, action))


def run_window(paths: Sequence[Path]) -> None:
    window = open_window()
    _on_signal(signal.SIGINT, window.close)
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            _on_signal(number, partial(_terminate, window, number))
    logging_out = application(needs_display=True).commitDataRequest
    logging_out.connect(lambda _: window.feature(RecoveryFeature).journal_thread.flush())
    with _attended(window):
        window.documents.open_in_order(paths)
        QApplication.exec()


def show_workspace(workspace: Workspace, is_borrowed: bool) -> None:
    window = open_window()
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    window.documents.add(workspace).is_borrowed = is_borrowed
    with ExitStack() as stack:
        stack.enter_context(_attended(window))
        if _has_event_loop():
            _shown[window] = stack.pop_all()
            window.closed.connect(lambda: _shown.pop(window).close())
        else:
            loop = QEventLoop()
            window.closed.connect(loop.quit)
            loop.exec()


def _has_event_loop() -> bool:
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    is_hooked = str(getattr(shell, "active_eventloop", "")).startswith("qt")
    return is_hooked or QThread.currentThread().loopLevel() > 0
