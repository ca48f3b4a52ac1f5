"""finn-plus as an oracle. Its import is slow, so one process answers every test.

`ask("designs.generate", data)` calls `generate` of `in_finn_plus/designs.py` in that process.
Arguments and results are plain Python values and arrays.
"""

import atexit
import os
import pickle
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

FINN_PYTHON = os.environ.get("STITCHBOARD_FINN_PYTHON", "")
needs_finn_plus = pytest.mark.skipif(
    not FINN_PYTHON, reason="STITCHBOARD_FINN_PYTHON names no finn-plus"
)


class FinnRefused(Exception):
    """What a job raised, with finn-plus's traceback as its text."""


@cache
def _server():
    scratch = tempfile.TemporaryDirectory(prefix="finn-plus-")
    log = Path(scratch.name) / "log.txt"
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [FINN_PYTHON, Path(__file__).parent / "in_finn_plus" / "serve.py", scratch.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        )

    @atexit.register
    def stop():
        process.kill()
        process.wait()
        scratch.cleanup()

    return process, log


def ask(job, *arguments, **keywords):
    process, log = _server()
    try:
        pickle.dump((job, arguments, keywords), process.stdin)
        process.stdin.flush()
        result, fault = pickle.load(process.stdout)
    except (EOFError, BrokenPipeError):
        _server.cache_clear()
        pytest.fail(f"finn-plus ended during {job}:\n{log.read_text('utf-8')[-4000:]}")
    if fault:
        raise FinnRefused(fault)
    return result
