"""Shows the progress of a long call, in a notebook or a terminal."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from html import escape
from threading import Event, Thread
from time import monotonic

from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import printable

_SECONDS_APART = 0.5  # a call that ends sooner shows nothing

Display = Callable[[str, float], None]  # takes a line and a fraction; an empty line clears it


def _terminal(text: str, fraction: float) -> None:
    line = f"{fraction:4.0%} {text}"[: shutil.get_terminal_size().columns - 1] if text else ""
    print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def _notebook() -> Display:
    handle = sys.modules["IPython.display"].DisplayHandle()
    send = handle.display

    def show(text: str, fraction: float) -> None:
        nonlocal send
        bar = f'<progress value="{fraction:.2f}"></progress> {escape(text)}' if text else ""
        send({"text/html": bar, "text/plain": text}, raw=True)
        send = handle.update

    return show


def _display() -> Display | None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _notebook()
    return _terminal if sys.stderr and sys.stderr.isatty() else None


def _watch(title: str, progress: Progress, display: Display, done: Event) -> None:
    started, is_shown = monotonic(), False
    while not done.wait(_SECONDS_APART):
        seconds = monotonic() - started
        display(printable(f"{progress.stage or title} ({seconds:.0f} s)"), progress.fraction)
        is_shown = True
    if is_shown:
        display("", 0)


@contextmanager
def shown_progress(title: str) -> Iterator[Progress]:
    """A progress for work on the caller's thread, where Ctrl+C unwinds it and ends its tools."""
    progress, done, display = Progress(), Event(), _display()
    if display is None:
        yield progress
        return
    # The context tells a kernel which cell the thread's output belongs to.
    watcher = Thread(target=copy_context().run, args=(_watch, title, progress, display, done))
    try:
        watcher.start()
        yield progress
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()
