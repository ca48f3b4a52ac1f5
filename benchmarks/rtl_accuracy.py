"""The cost of `evaluate --rtl`: python benchmarks/rtl_accuracy.py MODEL [--samples N...]

It makes a labelled test set of random samples for the model, and runs the command on it, the first
time with an empty cache. CPU time and memory are those of all its processes together, with
Verilator and the compiler.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from stitchboard.app.workspace import Workspace
from stitchboard.passes.execution.inputs import random_inputs

_SECONDS_APART = 0.5


def write_test_set(model: Path, count: int, path: Path) -> None:
    analysis = Workspace.open(model).analyse()
    samples = [random_inputs(analysis, seed) for seed in range(count)]
    arrays = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
    np.savez(path, allow_pickle=False, labels=np.arange(count) % 2, **arrays)


def measure(model: Path, data: Path) -> str:
    command = [sys.executable, "-m", "stitchboard", "evaluate", str(model), "--data", str(data)]
    wall, cpu, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with subprocess.Popen([*command, "--rtl", "--json"], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = (parent, *parent.children(recursive=True))
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(_SECONDS_APART)
        printed = process.communicate()[0]
    if not printed:
        raise SystemExit("The command failed.")
    wall, cpu = time.perf_counter() - wall, sum(os.times()[2:4]) - cpu
    report = json.loads(printed)
    return f"{report['samples']:8,}{wall:9.1f}{cpu:9.1f}{peak / 1e6:9,.0f}  {report['exact']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--samples", nargs="+", type=int, default=[10_000])
    arguments = parser.parse_args()
    print(f"{'samples':>8}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}  exact")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"], data = folder, Path(folder, "samples.npz")
        for count in arguments.samples:
            write_test_set(arguments.model, count, data)
            print(measure(arguments.model, data), flush=True)


if __name__ == "__main__":
    main()
