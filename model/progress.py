"""How long work reports its progress and learns that it should stop."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Event, current_thread, main_thread
from time import monotonic
from typing import TypeVar

from stitchboard.model.log import Log

T = TypeVar("T")


class Cancelled(Exception):
    """Raised inside work whose result is no longer wanted."""


class Foreground:
    """Lets the thread that the user is waiting on have the interpreter to itself for a moment."""

    _MOMENT = 0.06  # seconds

    def __init__(self) -> None:
        self.is_busy = False
        self._is_idle = Event()
        self._until = 0.0

    def begin(self) -> None:
        if not self.is_busy:
            self._is_idle.clear()
            self.is_busy, self._until = True, monotonic() + self._MOMENT

    def end(self) -> None:
        self.is_busy = False
        self._is_idle.set()

    def give_way(self) -> None:
        left = self._until - monotonic() if self.is_busy else 0
        if left > 0 and current_thread() is not main_thread():
            self._is_idle.wait(left)


foreground = Foreground()


def paced(items: Iterable[T]) -> Iterator[T]:
    """The same items, for a long loop that has no progress to report."""
    for item in items:
        if foreground.is_busy:
            foreground.give_way()
        yield item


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
