"""How long work reports its progress and learns that it should stop."""

from pathlib import Path
from threading import Event, current_thread, main_thread
from time import monotonic

from stitchboard.model.log import Log


class Cancelled(Exception):
    """Raised inside work whose result is no longer wanted."""


class Foreground:
    """Lets the thread that the user is waiting on have the interpreter to itself for a moment."""

    _MOMENT = 0.06  # seconds

    def __init__(self) -> None:
        self._is_idle = Event()
        self._until = 0.0

    def begin(self) -> None:
        if not self._until:
            self._is_idle.clear()
            self._until = monotonic() + self._MOMENT

    def end(self) -> None:
        self._until = 0.0
        self._is_idle.set()

    def give_way(self) -> None:
        if self._until and current_thread() is not main_thread():
            self._is_idle.wait(max(self._until - monotonic(), 0))


foreground = Foreground()


class Progress:
    """Shared by the thread that works and the one that watches."""

    def __init__(self) -> None:
        self.stage = ""
        self.fraction = 0.0
        self.cancelled = False
        self.log = Log()
        self.folder: Path | None = None  # where the work leaves its files

    def report(self, stage: str, fraction: float = 0.0) -> None:
        foreground.give_way()
        if self.cancelled:
            raise Cancelled
        self.stage = stage
        self.fraction = fraction
