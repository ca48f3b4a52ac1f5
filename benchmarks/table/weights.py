"""Open a model with 1 GB of inline weights, against onnx.load.

The file is in the system's cache, and imports are not counted on either side.
"""

from table import subjects
from table.measuring import Usage, repeated, timed
from table.report import Report
from table.starting import while_running


def by_onnx(path: str) -> Usage:
    import onnx

    return timed(lambda: onnx.load(path))


def by_us(path: str, small: str) -> Usage:
    import stitchboard

    stitchboard.open(small)  # for the imports
    return timed(lambda: stitchboard.open(path))


def measure(report: Report) -> None:
    path, small = subjects.gigabyte(), subjects.generated("transformer", 100)
    ours = {
        "stitchboard.open": repeated(report.repeats, by_us, path, small),
        "the window, until drawn": repeated(report.repeats, while_running, path),
    }
    for title, usage in ours.items():
        report.figure(title, usage)
    if report.with_peers:
        theirs = repeated(report.repeats, by_onnx, path)
        report.figure("onnx.load", theirs)
        for title, usage in ours.items():
            report.at_least(f"{title}, faster", theirs.wall / usage.wall, 10)
            report.at_least(f"{title}, less memory", theirs.megabytes / usage.megabytes, 6)
