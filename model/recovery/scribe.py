"""The thread that keeps the journals up to date."""

from collections.abc import Callable
from math import inf
from threading import Condition, Thread
from time import monotonic
from typing import NamedTuple

from stitchboard.model.recovery.writing import Draft, JournalWriter

LONGEST_WAIT = 1.0  # seconds for which a change gives way to the analysis that follows it
_LOOK_SECONDS = 2.0  # between looks at the large files that journals refer to
Drafting = Callable[[], Draft]


class _Job(NamedTuple):
    drafting: Drafting | None  # None: remove the journal
    due: float


class Scribe:
    """It keeps its own time, so a change is written even if the window hangs right after it."""

    def __init__(self, failed: Callable[[Exception], object]) -> None:
        self._failed = failed
        self._changed = Condition()
        self._jobs: dict[JournalWriter, _Job] = {}
        self._written: dict[JournalWriter, Drafting] = {}  # for the thread alone
        self._is_writing = self._is_stopping = False
        self._thread = Thread(target=self._work, name="Journal", daemon=True)
        self._thread.start()

    def keep(self, writer: JournalWriter, drafting: Drafting) -> None:
        """A newer state takes the place of one that waits, and its turn too."""
        self._put(writer, drafting, monotonic() + LONGEST_WAIT)

    def drop(self, writer: JournalWriter) -> None:
        self._put(writer, None, 0)

    def _put(self, writer: JournalWriter, drafting: Drafting | None, due: float) -> None:
        with self._changed:
            waiting = self._jobs.get(writer, _Job(None, inf))
            self._jobs[writer] = _Job(drafting, min(due, waiting.due))
            self._changed.notify_all()

    def hurry(self) -> None:
        with self._changed:
            for writer, job in list(self._jobs.items()):
                self._put(writer, job.drafting, monotonic())

    def flush(self) -> None:
        """Returns once the journals have all that was asked for."""
        with self._changed:
            self.hurry()
            self._changed.wait_for(lambda: not (self._jobs or self._is_writing))

    def stop(self) -> None:
        self.flush()
        with self._changed:
            self._is_stopping = True
            self._changed.notify_all()
        self._thread.join()

    def _work(self) -> None:
        while not self._is_stopping:
            if (turn := self._next()) is not None:
                self._carry_out(*turn)
                continue
            for writer, drafting in list(self._written.items()):
                if writer.has_lost_a_file():
                    with self._changed:
                        self._jobs.setdefault(writer, _Job(drafting, 0))

    def _next(self) -> tuple[JournalWriter, Drafting | None] | None:
        """The job that is due; or None, after waiting for a while."""
        with self._changed:
            writer = min(self._jobs, key=lambda item: self._jobs[item].due, default=None)
            wait = _LOOK_SECONDS if writer is None else self._jobs[writer].due - monotonic()
            if writer is not None and wait <= 0:
                self._is_writing = True
                return writer, self._jobs.pop(writer).drafting
            if not self._is_stopping:
                self._changed.wait(wait)
            return None

    def _carry_out(self, writer: JournalWriter, drafting: Drafting | None) -> None:
        self._written.pop(writer, None)
        try:
            if drafting is None:
                writer.journal.discard()
            else:
                writer.write(drafting())
                self._written[writer] = drafting
        except Exception as fault:
            self._failed(fault)
        finally:
            with self._changed:
                self._is_writing = False
                self._changed.notify_all()
