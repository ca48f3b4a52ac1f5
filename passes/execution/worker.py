"""The worker process: jobs come in on standard input, and reports go out on standard output.

It is started as a module of its own, so it never imports the script that uses it.
"""

import os
import pickle
import signal
import sys
from queue import SimpleQueue
from threading import Thread
from typing import IO

import numpy as np

from stitchboard.passes.execution.program import Chunk, Finished, Job, receive_job
from stitchboard.passes.execution.server import Server


def _receive(stream: IO[bytes], jobs: SimpleQueue[Job]) -> None:
    try:
        while True:
            jobs.put(receive_job(stream))
    finally:
        os._exit(0)  # the parent is gone; this also ends a run that would never finish


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not break a message
    np.seterr(all="ignore")  # NaN and infinity are findings, not faults
    jobs = SimpleQueue[Job]()
    Thread(target=_receive, args=(sys.stdin.buffer, jobs), daemon=True).start()

    def send(message: object) -> None:
        pickle.dump(message, channel, pickle.HIGHEST_PROTOCOL)
        channel.flush()

    server = None
    while True:
        job = jobs.get()
        if isinstance(job, Chunk):
            assert server is not None
            send(Finished(server.serve(job)))
        else:
            server = None if job is None else Server(job, send)
        del job


if __name__ == "__main__":
    main()
