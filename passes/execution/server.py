"""Runs a program's samples in the worker: in batches where it can, and else one at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from stitchboard.model.support.cores import usable_cores
from stitchboard.passes.execution.batches import BatchedProgram
from stitchboard.passes.execution.interpreter import GraphObserver, NodeFailed, Observer, execute
from stitchboard.passes.execution.program import (
    FEWEST_FOR_BATCHES,
    Chunk,
    Program,
    RunFailure,
    StepReport,
    Stretch,
)
from stitchboard.passes.execution.runtime import time_stretch

_MOST_THREADS = 8
_BYTES_FOR_THREADS = 512 << 20  # of the tensors of all batches that run at once


class Server:
    """A run's first sample always goes alone, and shows how the others can be batched."""

    def __init__(self, program: Program, send: Callable[[StepReport], None]) -> None:
        self._program, self._send = program, send
        self._observer: Observer | None = None  # None after a failure
        self._batched: BatchedProgram | None = None
        self._batched_for: object = None  # the inputs' shapes and types

    def serve(self, chunk: Chunk) -> RunFailure | None:
        try:
            if chunk.is_timed:
                self._time(chunk)
                return None
            if chunk.first == 0:
                self._begin(chunk)
                chunk = chunk.part(1, chunk.size)
            if self._observer is not None:
                self._go_on(chunk, self._observer)
            return None
        except NodeFailed as stop:
            failure = stop.failure
        except MemoryError:
            failure = RunFailure(None, "The run ran out of memory. Try a smaller batch or budget.")
        except Exception as fault:
            failure = RunFailure(None, f"The run met a fault of Stitchboard's own: {fault!r}")
        self._observer = None
        return failure

    def _time(self, chunk: Chunk) -> None:
        """Runs the sample for its tensors, and then each stretch by itself under the profiler."""
        program, observer = self._program, Observer(chunk, lambda _: None)
        observer.trace = {}
        self._in_turn(chunk, observer)
        if observer.trace is None:
            raise MemoryError
        context = {**program.constants, **observer.trace}
        for stretch in (step for step in program.steps if isinstance(step, Stretch)):
            times = time_stretch(stretch, context, program.containers)
            self._send(StepReport(0, 0, {}, {}, [], times=times))

    def _begin(self, chunk: Chunk) -> None:
        self._observer = observer = Observer(chunk, self._send)
        sample = chunk.sample(0)
        kinds = [(name, v.shape, v.dtype) for name, v in sample.items() if hasattr(v, "dtype")]
        if kinds != self._batched_for:
            self._batched = self._batched_for = None
            if chunk.total >= FEWEST_FOR_BATCHES:
                self._batched_for, observer.trace = kinds, {}
        self._in_turn(chunk.part(0, 1), observer)
        trace, observer.trace = observer.trace, None
        if trace is not None:
            self._batched = BatchedProgram.of(self._program, trace, chunk.part(0, 3))

    def _go_on(self, chunk: Chunk, observer: Observer) -> None:
        batched = self._batched
        if batched is None:
            self._in_turn(chunk, observer)
            return
        room = _BYTES_FOR_THREADS // batched.bytes_at_once
        threads = max(1, min(usable_cores(), _MOST_THREADS, room))
        rounds = -(-chunk.size // (batched.size * threads)) or 1
        batches = chunk.parts(-(-chunk.size // (rounds * threads)) or 1)  # as even as can be
        with ThreadPoolExecutor(threads, initializer=partial(np.seterr, all="ignore")) as pool:
            try:
                reports = pool.map(lambda batch: batched.run(batch, observer), batches)
                for batch, report in zip(batches, reports, strict=True):
                    if report is None:  # something new is wrong, and this names it
                        self._in_turn(batch, observer)
                    else:
                        self._send(report)
            finally:
                pool.shutdown(cancel_futures=True)

    def _in_turn(self, chunk: Chunk, observer: Observer) -> None:
        for number in range(chunk.size):
            observer.begin(chunk.first + number)
            execute(self._program, chunk.sample(number), GraphObserver(observer, self._program))
            observer.flush(0)
