"""Measures Stitchboard against its speed targets, side by side with Netron, onnx and qonnx.

Each measurement runs in a process of its own. Ratios are of wall time. It needs Linux, and for
the first row Chromium on PATH. The exit status is 1 if a target is missed or was not measured.
"""

import argparse
import compileall
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from table.measuring import NotMeasured
from table.report import Report

import stitchboard

ROWS = (
    "opening", "overview", "weights", "inference", "growth", "frames", "editing", "stalls", "undo",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--only", default="", help="only the models or cases that match this regex")
    parser.add_argument("--repeats", type=int, default=3, help="for the cheap measurements")
    parser.add_argument("--no-peers", action="store_true", help="leave out Netron, onnx and qonnx")
    parser.add_argument("--on-screen", action="store_true", help="show the windows on DISPLAY")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; the rows are {', '.join(ROWS)}")
    if not arguments.on_screen:
        screen = Path(__file__).parent / "table" / "screen.json"
        os.environ["QT_QPA_PLATFORM"] = f"offscreen:configfile={screen}"
    for folder in Path(stitchboard.__file__).parent.iterdir():  # as pip leaves it
        if folder.is_dir():
            compileall.compile_dir(folder, quiet=1)
    report = Report(arguments.only, max(arguments.repeats, 1), not arguments.no_peers)
    start = time.monotonic()
    for name in arguments.rows or ROWS:
        row = import_module(f"table.{name}")
        report.heading(name, row.__doc__ or "")
        try:
            row.measure(report)
        except NotMeasured as fault:
            report.fail(name, fault)
    report.sum_up(time.monotonic() - start)
    sys.exit(bool(report.missed))


if __name__ == "__main__":
    main()
