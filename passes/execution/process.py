"""Starts, reuses and ends worker processes. A crash or a cancel costs only the worker."""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Thread

from stitchboard.model.support.plugins import plugin_file_times
from stitchboard.model.support.progress import Progress
from stitchboard.passes.execution.program import (
    Chunk,
    Finished,
    Job,
    Program,
    RunFailure,
    StepReport,
    send_job,
)

_POLL = 0.05  # seconds between looks at the cancel flag
_PIPE_BYTES = 1 << 20
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",  # the batches have threads of their own
    # glibc would give each batch's arrays back to the system, and fault them in anew for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


def _import_path() -> str:
    """The PYTHONPATH with which the worker finds the same packages, plug-ins among them."""
    return os.pathsep.join(str(entry) for entry in sys.path if entry)


class Worker:
    def __init__(self) -> None:
        self.path, self.plugin_times = _import_path(), plugin_file_times()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "stitchboard.passes.execution.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_TUNING, "PYTHONPATH": self.path},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        if sys.platform == "linux" and self.process.stdin is not None:
            import fcntl

            with suppress(OSError):  # the system may allow less
                fcntl.fcntl(self.process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._messages = SimpleQueue[StepReport | Finished | None]()
        Thread(target=self._listen, daemon=True).start()

    @property
    def is_current(self) -> bool:
        """Whether it is alive, and would import the same code as a new one."""
        code = _import_path(), plugin_file_times()
        return self.process.poll() is None and code == (self.path, self.plugin_times)

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with suppress(Exception), self.process.stdout as stream:  # a death leaves half a message
            while True:
                self._messages.put(pickle.load(stream))
        self._messages.put(None)

    def send(self, job: Job, progress: Progress) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # if it has died, the listener says so
            send_job(job, self.process.stdin, progress)

    def run(
        self, chunks: Iterable[Chunk], take: Callable[[StepReport], None], progress: Progress
    ) -> RunFailure | None:
        """Runs the chunks, and sends each while the one before it runs."""
        awaited, failure = 0, None
        for chunk in chunks:
            self.send(chunk, progress)
            if awaited and (failure := self._finish(take, progress)):
                break
            awaited = 1
        last = self._finish(take, progress)
        return failure or last

    def _finish(self, take: Callable[[StepReport], None], progress: Progress) -> RunFailure | None:
        while True:
            progress.report(progress.stage, progress.fraction)
            try:
                message = self._messages.get(timeout=_POLL)
            except Empty:
                continue
            if message is None:
                self._messages.put(None)  # for any other chunk that is awaited
                return RunFailure(None, _exit_message(self.stop()))
            if isinstance(message, Finished):
                return message.failure
            take(message)

    def stop(self) -> int:
        self.process.kill()
        with suppress(OSError):
            assert self.process.stdin is not None
            self.process.stdin.close()
        return self.process.wait()


def _exit_message(status: int) -> str:
    cause = f"crashed (status {status})"
    if status == -9:
        cause = "was killed, most likely for lack of memory"
    return (
        f"The process that runs models {cause}. The model is intact, and the next run starts "
        "a new process. Try a smaller batch or memory budget, or run up to an earlier node."
    )


idle: list[Worker] = []
busy: set[Worker] = set()


@contextmanager
def loaded(program: Program, progress: Progress) -> Iterator[Worker]:
    """A worker that holds the program. An exception ends it, since it may be busy."""
    worker = _available()
    busy.add(worker)
    try:
        worker.send(program, progress)
        yield worker
        worker.send(None, progress)
    except BaseException:
        worker.stop()
        raise
    finally:
        busy.discard(worker)
    idle.append(worker)


def _available() -> Worker:
    with suppress(IndexError):
        while not (worker := idle.pop()).is_current:
            worker.stop()
        return worker
    return Worker()


@atexit.register
def _stop_all() -> None:
    for worker in (*idle, *busy):
        worker.stop()
