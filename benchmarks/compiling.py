"""The cost of `compile` and `update`: python benchmarks/compiling.py [EXPORT RETRAINED DATA]

It runs both commands, the first with an empty cache. CPU time is that of all their processes, with
Verilator and the compiler. It exits with 1 if the target is missed or the folding changes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from stitchboard.resources.examples import DIGITS

_FILES = [DIGITS / name for name in ("digits.onnx", "digits_v2.onnx", "digits_test.npz")]


def measure(*words: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "stitchboard", *map(str, words), "--json"]
    wall, cpu = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise SystemExit(f"{words[0]} failed.")
    wall, cpu = time.perf_counter() - wall, sum(os.times()[2:4]) - cpu
    report: dict[str, Any] = json.loads(done.stdout)
    speed = f"{report['fps']:10,.0f}{report['cycles_per_frame']:8,}"
    print(f"{words[0]:8}{wall:8.1f}{cpu:8.1f}{speed}{report['top1']:8.1%}", flush=True)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=_FILES)
    parser.add_argument("--part", default="Pynq-Z2")
    parser.add_argument("--target-fps", default=20_000, type=float)
    arguments = parser.parse_args()
    if len(arguments.files) != len(_FILES):
        parser.error("give the export, the retrained export and the test set, or none of them")
    export, retrained, data = arguments.files
    print(f"{'':8}{'wall s':>8}{'CPU s':>8}{'frames/s':>10}{'cycles':>8}{'top-1':>8}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"], design = folder, Path(folder, "design.onnx")
        aim = ("--part", arguments.part, "--target-fps", arguments.target_fps)
        measure("compile", export, "-o", design, "--data", data, *aim)
        report = measure("update", design, retrained, "-o", design, "--data", data)
    print(f"Same folding: {report['same_folding']}. Target met: {report['meets_target']}.")
    raise SystemExit(0 if report["same_folding"] and report["meets_target"] else 1)


if __name__ == "__main__":
    main()
